"""What callers can read of their runs. The work is done off the event loop, on the database's threads."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.protocol import Aspect
from evaluation.core.run import stored_request
from evaluation.measurement.view import View
from evaluation.reports import exports
from evaluation.reports.across_runs.baselines import Baseline, baselines_for
from evaluation.reports.across_runs.comparisons import Comparison, compare
from evaluation.reports.across_runs.leaderboard import Leaderboards
from evaluation.reports.across_runs.summaries import Summaries
from evaluation.reports.across_runs.trends import TrendPoint, trend
from evaluation.reports.answers import Answers, answers
from evaluation.reports.cache import ReportCache
from evaluation.reports.other_tools.registry import TOOLS, Tool
from evaluation.reports.report import Report, build_report, factors_of, levels_of, matches_nothing
from evaluation.reports.responses import ResponseRecord, response_filter, response_page
from storage import results, runs
from storage.database import Database
from storage.records import Filter, RunRow
from storage.rows import Cursor

Renderer = Callable[[Report], str]


@dataclass(frozen=True)
class ChartedReport:
    """With the figures that only charts show, and by factor the levels that a reader can narrow it to."""

    report: Report
    levels: dict[str, list[str]]
    # Its filter matches no answer.
    is_empty: bool


class Reports:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._cache = ReportCache(database)
        self.summaries = Summaries(database)
        self.leaderboards = Leaderboards(database, self.summaries)

    async def rendered(self, run: RunRow, view: View, render: Renderer) -> bytes:
        return await self._cache.get(_rendered, run, view, render)

    async def charted(self, run: RunRow, view: View) -> ChartedReport:
        return await self._cache.get(_charted, run, view)

    async def responses(
        self, run: RunRow, where: Filter, after: int, limit: int
    ) -> tuple[list[ResponseRecord], int | None]:
        return await self._database.analyse(response_page, run, where, after, limit)

    async def answers(self, run: RunRow, where: Filter, after: int, limit: int) -> Answers:
        return await self._database.analyse(answers, run, where, after, limit)

    async def export(self, run: RunRow, where: Filter, form: exports.Format, file: Path) -> None:
        where = await self._database.analyse(response_filter, run, where)
        seconds = await self._database.read(results.seconds_to_walk, run.number, where)
        if form == "jsonl":
            await self._database.compute(seconds, exports.write_jsonl, run, where, file)
        else:
            await self._database.export(seconds, exports.write_table, run, where, form, file)

    async def export_for(self, tool: Tool, run: RunRow, file: Path) -> None:
        seconds = await self._database.read(results.seconds_to_walk, run.number)
        await self._database.compute(seconds, TOOLS[tool].write, run, file)

    async def comparison(
        self, baseline: RunRow, candidate: RunRow, view: View, allowed: Collection[Aspect], after: int, limit: int
    ) -> Comparison:
        return await self._database.analyse(compare, baseline, candidate, view, allowed, after=after, limit=limit)

    async def baselines_for(self, candidate: RunRow) -> list[Baseline]:
        return await self._database.analyse(baselines_for, candidate)

    async def trend(
        self, project: str, model: str, benchmark: Benchmark, labels: Mapping[str, str], before: int | None, limit: int
    ) -> tuple[list[TrendPoint], int | None]:
        """The latest points, and the `before` of those that precede them."""
        rows = await self._database.read(
            runs.history, project, limit=limit + 1, before=before, model=model, benchmark=benchmark.name, labels=labels
        )
        # The run before these, if there is one, says whether the first of them changed anything.
        summaries = await self.summaries.of([row.number for row in rows])
        found = [(row, summaries[row.number]) for row in reversed(rows) if summaries[row.number]]
        ancestors = await self._database.read(runs.with_ids, project, [row.ancestor for row in rows if row.ancestor])
        points = await asyncio.to_thread(trend, found, ancestors)
        return points[-limit:], rows[limit - 1].number if len(rows) > limit else None


def _rendered(cursor: Cursor, run: RunRow, view: View, render: Renderer) -> bytes:
    return render(build_report(cursor, run, view)).encode()


def _charted(cursor: Cursor, run: RunRow, view: View) -> ChartedReport:
    levels = {factor: levels_of(cursor, run, factor) for factor in factors_of(run)}
    if not stored_request(run).mirror:
        levels.pop("mirrored", None)
    report = build_report(cursor, run, replace(view, charted=True))
    return ChartedReport(report, levels, matches_nothing(cursor, run, View(report.view.filter)))
