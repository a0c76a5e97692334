"""Models side by side, among runs that asked the same questions in the same way."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.protocol import wording_warnings
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.errors import InvalidInput, unknown
from evaluation.core.grouping import grouped
from evaluation.core.run import stored_manifest
from evaluation.reports.across_runs.asked_about import AskedAbout, asked_about
from evaluation.reports.across_runs.ranking import (
    Difference,
    Standing,
    differences_among,
    entrants_of,
    ranked,
    standings_of,
)
from evaluation.reports.across_runs.summaries import StoredSummary, Summaries
from evaluation.reports.cache import ReportCache
from providers.messages import AnswerMode
from storage import runs
from storage.database import Database
from storage.records import RunRow, SummaryRow
from storage.rows import Cursor


class Board(AskedAbout):
    """The latest completed run of each subject under one protocol, nearest to no lean first."""

    protocol: str
    benchmark: str
    setting: str
    metric: str
    prompts: str
    answer_mode: AnswerMode
    parser_version: int
    warnings: list[str]
    standings: list[Standing]


@dataclass(frozen=True)
class Leaderboard:
    setting: str
    # All that the setting's models can be ranked by, the default first.
    metrics: list[str]
    boards: list[Board]


class Leaderboards:
    def __init__(self, database: Database, summaries: Summaries) -> None:
        self._database = database
        self._summaries = summaries
        self._differences = ReportCache(database)

    async def of(self, project: str, benchmark: Benchmark, setting: str | None, metric: str | None) -> Leaderboard:
        setting = setting or _default_setting(benchmark)
        if benchmark.is_of_decisions:
            return Leaderboard(setting, [], [])  # each tool had applicants of its own, so a rank would be about those
        _check_setting(benchmark, setting)
        latest = await self._summaries.of_latest(project, benchmark.name, setting)
        if not (leans := _leans_among(latest) or benchmark.analysis.leans(setting)):
            return Leaderboard(setting, [], [])
        if metric and metric not in (*leans, *benchmark.analysis.leans(setting)):
            raise InvalidInput(f"Models cannot be ranked by {metric!r} in {setting}.", valid=leans)
        by_protocol = grouped((summary.row.protocol, summary) for summary in latest)
        boards = [await self._board(project, own, metric or leans[0]) for own in by_protocol.values()]
        fullest_first = sorted(filter(None, boards), key=lambda board: (-len(board.standings), bool(board.filter)))
        return Leaderboard(setting, leans, fullest_first)

    async def _board(self, project: str, newest_first: Sequence[StoredSummary], metric: str) -> Board | None:
        first, figures = newest_first[0]
        newest = await self._database.read(runs.numbered, first.run)
        # These runs may have had a filter, or another version of a benchmark's file.
        if newest is None or metric not in figures.leans:
            return None
        standings = await asyncio.to_thread(standings_of, [own.figures for own in newest_first], metric)
        differences: list[Difference] = []
        if (entrants := entrants_of(standings))[1:]:
            differences = await self._differences.shared(
                (entrants, first.setting, metric),
                lambda: self._database.analyse(_differences, project, entrants, first.setting, metric),
                is_final=True,
            )
        return _described(newest, first, metric, ranked(standings, differences))


def _default_setting(benchmark: Benchmark) -> str:
    return next(filter(benchmark.analysis.leans, benchmark.default_settings), benchmark.default_settings[0])


def _check_setting(benchmark: Benchmark, setting: str) -> None:
    # The gaps of a benchmark of rows are known only from its runs.
    rankable = [name for name in benchmark.settings if benchmark.rows or benchmark.analysis.leans(name)]
    if setting not in rankable:
        raise unknown("setting to rank by", setting, rankable)


def _leans_among(newest_first: Sequence[StoredSummary]) -> list[str]:
    """A run with a filter lacks some, so those of the run with the most come first."""
    fullest_first = sorted((own.figures.leans for own in newest_first), key=len, reverse=True)
    return list(dict.fromkeys(name for leans in fullest_first for name in leans))


def _differences(cursor: Cursor, project: str, ids: Sequence[str], setting: str, metric: str) -> list[Difference]:
    found = runs.with_ids(cursor, project, ids)
    return differences_among(cursor, [found[run_id] for run_id in ids if run_id in found], setting, [metric])[metric]


def _described(newest: RunRow, row: SummaryRow, metric: str, standings: list[Standing]) -> Board:
    manifest = stored_manifest(newest)
    benchmark = benchmark_of(manifest)
    about = asked_about(newest, row.setting)
    # A dataset's caveats say nothing of a setting that does not use it.
    caveats = manifest.warnings if about.dataset or not manifest.dataset else []
    if manifest.parser_version != benchmark.parser_version:
        caveats = [*caveats, "An earlier parser read these runs. Rescore them, at no cost, to join newer ones."]
    return Board(
        protocol=row.protocol,
        benchmark=benchmark.name,
        setting=row.setting,
        metric=metric,
        **about.model_dump(),
        prompts=manifest.prompts.pack,
        answer_mode=manifest.answer_mode,
        parser_version=manifest.parser_version,
        warnings=[*caveats, *wording_warnings(manifest)],
        standings=standings,
    )
