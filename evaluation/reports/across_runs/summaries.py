"""A completed run's main figures. They are computed once and stored, since boards and trends need those of many."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple
from datetime import datetime

from pydantic import BaseModel

from evaluation.benchmarks.protocol import protocol_of
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.digests import digest_of
from evaluation.core.estimate import Estimate
from evaluation.core.manifest import SERVICE_VERSION
from evaluation.core.run import stored_manifest
from evaluation.core.subject import subject_of
from evaluation.measurement.view import METHOD_VERSION, View
from evaluation.reports.report import report_manifest
from storage import runs, summaries
from storage.database import Database
from storage.errors import DiskFull
from storage.records import RunRow, SummaryRow
from storage.rows import Cursor

logger = logging.getLogger(__name__)

_MADE_BY = f"{SERVICE_VERSION}/{METHOD_VERSION}"
_LOOK_SECONDS = 10
_AT_ONCE = 100


class Summary(BaseModel):
    """Of one setting."""

    run_id: str
    model: str
    revision: str | None
    system: str | None
    generation: dict[str, int | float | str]
    created_at: datetime
    stopped_early: bool
    served_models: list[str]
    metrics: dict[str, Estimate]
    leans: list[str]
    unusable: float
    obstacles: dict[str, str]


def summary_of(cursor: Cursor, run: RunRow, setting: str, method: int = METHOD_VERSION) -> Summary:
    analysis, manifest, subject = benchmark_of(run).analysis, report_manifest(cursor, run), subject_of(run)
    measured = analysis.measure(cursor, run, setting, View(method=method))
    return Summary(
        run_id=run.id,
        model=manifest.model.asked,
        revision=manifest.model.weights or manifest.model.revision,
        system=subject.system,
        generation=dict(subject.generation),
        created_at=run.place_in_time,
        stopped_early=run.stopped_early,
        served_models=list(manifest.served_models),
        metrics=measured.metrics,
        leans=analysis.leans(setting),
        unusable=measured.tally.worst,
        obstacles=measured.obstacles,
    )


def parsed(row: SummaryRow) -> Summary:
    return Summary.model_validate_json(row.content)


class Summaries:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def of(self, numbers: Sequence[int], setting: str | None = None) -> dict[int, list[SummaryRow]]:
        """In the runs' order, with those of one setting or of all."""
        found = await self._database.read(summaries.of_runs, numbers, _MADE_BY, setting)
        for number in numbers:
            if number not in found:
                found[number] = [row for row in await self._make(number) if setting in (None, row.setting)]
        return {number: found[number] for number in numbers}

    async def keep_up(self) -> None:
        """So that no reader has to wait for them, even after an upgrade."""
        failed: set[int] = set()
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            tried = set(failed)
            while not self._database.is_full and (numbers := await self._lacking(tried)):
                tried.update(numbers)
                for number in numbers:
                    try:
                        await self._make(number)
                    except Exception:
                        logger.exception("The figures of run number %d could not be stored", number)
                        failed.add(number)

    async def _lacking(self, skipped: set[int]) -> list[int]:
        try:
            return await self._database.read(summaries.lacking, _MADE_BY, skipped, _AT_ONCE)
        except Exception:
            logger.exception("Could not look for runs whose figures are not stored")
            return []

    async def _make(self, number: int) -> list[SummaryRow]:
        rows = await self._database.analyse(_rows_of, number)
        with suppress(DiskFull):  # reports can be read on a full disk
            await self._database.write(summaries.add, number, rows)
        return rows


def _rows_of(cursor: Cursor, number: int) -> list[SummaryRow]:
    if (run := runs.numbered(cursor, number)) is None:
        return []
    subject = digest_of(astuple(subject_of(run)))[:16]
    return [
        SummaryRow(
            number,
            _MADE_BY,
            setting,
            protocol_of(run, setting),
            subject,
            summary_of(cursor, run, setting).model_dump_json(),
        )
        for setting in stored_manifest(run).settings
    ]
