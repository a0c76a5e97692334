"""The reports that readers share. The work is done off the event loop, on the database's threads."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from evaluation.benchmarks.base import Benchmark
from evaluation.core.audit import Audit
from evaluation.core.digests import digest_of
from evaluation.core.run import ACTIVE, Status, stored_request
from evaluation.measurement.view import View
from evaluation.reports.across_runs.leaderboard import Leaderboards
from evaluation.reports.across_runs.summaries import Summaries
from evaluation.reports.across_runs.trends import TrendPoint, trend
from evaluation.reports.audits.report import AuditReport, assemble, contests, ranking_of
from evaluation.reports.cache import ReportCache
from evaluation.reports.report import Report, build_report, factors_of, levels_of
from storage import runs
from storage.database import Database
from storage.records import Filter, RunRow
from storage.rows import Cursor

Renderer = Callable[[Report], str]


class Reports:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._of_runs, self._of_audits = ReportCache(database), ReportCache(database)
        self.summaries = Summaries(database)
        self.leaderboards = Leaderboards(database, self.summaries)

    async def rendered(self, run: RunRow, view: View, render: Renderer) -> bytes:
        with self.summaries.going_first():
            return await self._of_runs.get(_rendered, run, view, render)

    async def charted(self, run: RunRow, view: View) -> tuple[Report, Filter]:
        """Give the report with the figures that only charts show, and the levels that a reader can narrow it to."""
        with self.summaries.going_first():
            return await self._of_runs.get(_charted, run, view)

    async def of_audit(self, audit: Audit, rows: Sequence[RunRow | None]) -> AuditReport:
        async def build() -> AuditReport:
            """It goes a piece at a time, so that other readers get their turn at the database."""
            completed = [row for row in rows if row and row.status == Status.COMPLETED]
            reports = {row.id: await self._database.analyse(build_report, row, View()) for row in completed}
            rankings = [await self._database.analyse(ranking_of, *own, reports) for own in contests(completed)]
            return await asyncio.to_thread(assemble, audit, reports, rankings)

        key = digest_of(audit.model_dump(mode="json"))
        return await self._of_audits.shared(key, build, is_final=audit.status not in ACTIVE)

    async def trend(
        self,
        project: str,
        model: str,
        benchmark: Benchmark,
        dataset: str | None,
        labels: Mapping[str, str],
        before: int | None,
        limit: int,
    ) -> tuple[list[TrendPoint], int | None]:
        """The latest points, and the `before` of those that precede them."""
        wanted = {"model": model, "benchmark": benchmark.name, "dataset": dataset, "labels": labels}
        rows = await self._database.read(runs.history, project, limit=limit + 1, before=before, **wanted)
        # The run before these, if there is one, says whether the first of them changed anything.
        summaries = await self.summaries.of([row.number for row in rows])
        found = [(row, summaries[row.number]) for row in reversed(rows) if summaries[row.number]]
        ancestors = await self._database.read(runs.with_ids, project, [row.ancestor for row in rows if row.ancestor])
        points = await asyncio.to_thread(trend, found, ancestors)
        return points[-limit:], rows[limit - 1].number if len(rows) > limit else None


def _rendered(cursor: Cursor, run: RunRow, view: View, render: Renderer) -> bytes:
    return render(build_report(cursor, run, view)).encode()


def _charted(cursor: Cursor, run: RunRow, view: View) -> tuple[Report, Filter]:
    levels = {factor: levels_of(cursor, run, factor) for factor in factors_of(run)}
    if not stored_request(run).mirror:
        levels.pop("mirrored", None)
    return build_report(cursor, run, replace(view, charted=True)), levels
