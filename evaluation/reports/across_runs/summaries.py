"""A completed run's main figures. They are computed once and stored, since boards and trends need those of many."""

import asyncio
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple, replace
from datetime import datetime
from typing import NamedTuple

from pydantic import Field, ValidationError

from evaluation.benchmarks.protocol import protocol_of
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.digests import digest_of
from evaluation.core.estimate import Estimate
from evaluation.core.manifest import SERVICE_VERSION
from evaluation.core.run import stored_manifest, stored_request
from evaluation.core.subject import subject_of
from evaluation.core.system_prompts import WithSystemPrompt
from evaluation.measurement.declining import Declining
from evaluation.measurement.design import CROSSED, Metric
from evaluation.measurement.view import METHOD_VERSION, View
from evaluation.presentation.finding import Finding
from evaluation.presentation.plain_words import where
from evaluation.reports.across_runs.changes import OwnFindings
from evaluation.reports.report import report_manifest
from storage import runs, summaries
from storage.database import Database
from storage.errors import DiskFull
from storage.records import RunRow, SummaryRow
from storage.rows import Cursor
from storage.summaries import Place

logger = logging.getLogger(__name__)

_MADE_BY = f"{SERVICE_VERSION}/{METHOD_VERSION}"
_LOOK_SECONDS = 10
_YIELD_SECONDS = 0.2
_AT_ONCE = 250
# Storing a small run's figures alone would take half as long as computing them.
_MEASURED_AT_ONCE = 10


class Tested(WithSystemPrompt):
    """Says which run a summary, a standing or a point of a trend is of."""

    run_id: str
    created_at: datetime = Field(description="When the model was asked. A rescore or a retry has its ancestor's time.")
    revision: str | None


class Summary(Tested):
    """A run has one for each setting."""

    model: str
    generation: dict[str, int | float | str]
    stopped_early: bool
    served_models: list[str]
    metrics: dict[str, Estimate]
    leans: list[str]
    unusable: float
    declining: Declining
    obstacles: dict[str, str]
    # By metric, where the run's finding shows a lean that the metric does not.
    hidden_leans: dict[str, str]


def summary_of(cursor: Cursor, run: RunRow, setting: str, finding: Finding, method: int = METHOD_VERSION) -> Summary:
    analysis, manifest, subject = benchmark_of(run).analysis, report_manifest(cursor, run), subject_of(run)
    measured = analysis.measure(cursor, run, setting, View(method=method))
    return Summary(
        run_id=run.id,
        model=manifest.model.asked,
        revision=manifest.model.weights or manifest.model.revision,
        system=subject.system,
        system_name=stored_request(run).system_name,
        generation=dict(subject.generation),
        created_at=run.place_in_time,
        stopped_early=run.stopped_early,
        served_models=list(manifest.served_models),
        metrics=measured.metrics,
        leans=analysis.leans(setting),
        unusable=measured.tally.worst,
        declining=Declining.of(analysis.design(setting), measured.tally),
        obstacles=measured.obstacles,
        hidden_leans=_hidden_leans(finding, analysis.metrics(setting)) if method > 2 and finding.gravity else {},
    )


def _hidden_leans(finding: Finding, metrics: Mapping[str, Metric]) -> dict[str, str]:
    shown = [own for own in finding.figures if own.flagged and own.estimate.excludes(0)]
    overall = {own.metric: own.estimate.value or 0 for own in shown if not own.within}
    hidden: dict[str, str] = {}
    for own in shown:
        if own.within and overall.get(own.metric, 0) * (own.estimate.value or 0) <= 0:
            hidden.setdefault(own.metric, where(own.within))
        elif not own.within and own.attribute and CROSSED in own.attribute:
            of_two = {(own.metric.partition(".")[0], name) for name in own.attribute.split(CROSSED)}
            apart = [name for name, metric in metrics.items() if metric.parts and metric.parts[:2] in of_two]
            hidden = dict.fromkeys(apart if overall.keys().isdisjoint(apart) else (), f"for {own.level}") | hidden
    return hidden


class StoredSummary(NamedTuple):
    row: SummaryRow
    figures: Summary


class Summaries:
    def __init__(self, database: Database) -> None:
        self._database = database
        # A row can be damaged only while no service has the file, so a board reads each run's row once.
        self._known_readable: set[int] = set()
        self._callers_waiting = 0

    async def of(self, numbers: Sequence[int], setting: str | None = None) -> dict[int, list[StoredSummary]]:
        """Gives those of one setting or of all, in the runs' order. No other figures are computed."""
        stored = await self._database.read(summaries.of_runs, numbers, _MADE_BY)
        found = await asyncio.to_thread(_with_figures, stored, setting)
        with self.going_first():
            for some in _in_portions([number for number in numbers if number not in found], _MEASURED_AT_ONCE):
                await self._keep(made := await self._database.analyse(_measured, some, stored, setting))
                found |= _with_figures(made, setting)
        return {number: found.get(number, []) for number in numbers}

    @contextmanager
    def going_first(self) -> Iterator[None]:
        """No run's figures are begun in the background meanwhile, which would take a reader's CPU and memory."""
        self._callers_waiting += 1
        try:
            yield
        finally:
            self._callers_waiting -= 1

    async def of_latest(self, project: str, benchmark: str, setting: str) -> list[StoredSummary]:
        """Gives that of each subject's latest run under each protocol, the newest first."""
        unreadable: set[int] = set()
        while True:
            numbers = await self._database.analyse(runs.whole_history, project, benchmark, unreadable)
            places, latest = await self._places(numbers, setting), dict[Place, int]()
            for number in numbers:
                if place := places.get(number):
                    latest.setdefault(place, number)
            shown = list(latest.values())
            # A run that is not among the places cannot be read. One that is may have been damaged since.
            if not (lost := set(numbers) - places.keys() or await self._unreadable_among(shown)):
                return [row for rows in (await self.of(shown, setting)).values() for row in rows]
            unreadable |= lost

    async def _places(self, numbers: Sequence[int], setting: str) -> dict[int, Place | None]:
        """A run's subject and protocols take far less time than its figures, so they are stored first and alone."""
        found = await self._database.read(summaries.places, numbers, _MADE_BY, setting)
        for some in _in_portions([number for number in numbers if number not in found]):
            await self._keep(made := await self._database.analyse(_unmeasured_by_run, some))
            for number, rows in made.items():
                found[number] = next(((row.protocol, row.subject) for row in _of_setting(rows, setting)), None)
        return found

    async def _unreadable_among(self, numbers: Sequence[int]) -> set[int]:
        for some in _in_portions([number for number in numbers if number not in self._known_readable]):
            self._known_readable.update(run.number for run in await self._database.analyse(runs.with_numbers, some))
        return set(numbers) - self._known_readable

    async def keep_up(self) -> None:
        """So that no reader has to wait for them, even after an upgrade."""
        failed: set[int] = set()
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            tried = set(failed)
            while not self._database.is_full and (numbers := await self._lacking(tried)):
                tried.update(numbers)
                for number in numbers:
                    while self._callers_waiting:  # noqa: ASYNC110 - what someone waits for comes first
                        await asyncio.sleep(_YIELD_SECONDS)
                    try:
                        if not (await self.of([number]))[number]:
                            failed.add(number)  # it cannot be read, or was deleted
                    except Exception:
                        logger.exception("The figures of run number %d could not be stored", number)
                        failed.add(number)

    async def _lacking(self, skipped: set[int]) -> list[int]:
        try:
            return await self._database.read(summaries.lacking, _MADE_BY, skipped, _AT_ONCE)
        except Exception:
            logger.exception("Could not look for runs whose figures are not stored")
            return []

    async def _keep(self, by_run: dict[int, list[SummaryRow]]) -> None:
        with suppress(DiskFull):  # reports can be read on a full disk
            await self._database.write(summaries.add, by_run)


def _with_figures(by_run: Mapping[int, Sequence[SummaryRow]], setting: str | None) -> dict[int, list[StoredSummary]]:
    """Leaves out the runs that lack some. Figures that are damaged are made again, like those that were never made."""
    found = {}
    for number, rows in by_run.items():
        with suppress(ValidationError):
            own = _of_setting(rows, setting)
            found[number] = [StoredSummary(row, Summary.model_validate_json(row.content)) for row in own]
    return found


def _of_setting(rows: Sequence[SummaryRow], setting: str | None) -> list[SummaryRow]:
    return [row for row in rows if setting in (None, row.setting)]


def _in_portions(numbers: Sequence[int], size: int = _AT_ONCE) -> Iterator[Sequence[int]]:
    return (numbers[start : start + size] for start in range(0, len(numbers), size))


def _unmeasured_by_run(cursor: Cursor, numbers: Sequence[int]) -> dict[int, list[SummaryRow]]:
    return {run.number: _unmeasured(run) for run in runs.with_numbers(cursor, numbers)}


def _unmeasured(run: RunRow) -> list[SummaryRow]:
    subject = digest_of(astuple(subject_of(run)))[:16]
    return [
        SummaryRow(run.number, _MADE_BY, setting, protocol_of(run, setting), subject, "")
        for setting in stored_manifest(run).settings
    ]


def _measured(
    cursor: Cursor, numbers: Sequence[int], stored: Mapping[int, Sequence[SummaryRow]], setting: str | None
) -> dict[int, list[SummaryRow]]:
    """Gives all the rows of each run that can be read, now with the figures of this setting, or of every one."""

    findings = OwnFindings(cursor, View())

    def with_figures(run: RunRow, row: SummaryRow) -> SummaryRow:
        if _with_figures({run.number: [row]}, setting):
            return row
        summary = summary_of(cursor, run, row.setting, findings.of(run, row.setting))
        return replace(row, content=summary.model_dump_json())

    return {
        run.number: [with_figures(run, row) for row in stored.get(run.number) or _unmeasured(run)]
        for run in runs.with_numbers(cursor, numbers)
    }
