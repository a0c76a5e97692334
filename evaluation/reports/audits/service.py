"""Computing an audit's report a piece at a time, so that other readers get their turn at the database."""

import asyncio
from collections.abc import Sequence

from evaluation.core.audit import Audit
from evaluation.core.digests import digest_of
from evaluation.core.run import ACTIVE, Source, Status
from evaluation.measurement.view import View
from evaluation.reports.audits.report import AuditReport, assemble, contests, ranking_of
from evaluation.reports.cache import ReportCache
from evaluation.reports.report import Report, build_report
from evaluation.reports.sources import source_of
from storage.database import Database
from storage.records import RunRow
from storage.rows import Cursor


class AuditReports:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._cache = ReportCache(database)

    async def of(self, audit: Audit, rows: Sequence[RunRow | None]) -> AuditReport:
        key = digest_of(audit.model_dump(mode="json"))
        return await self._cache.shared(key, lambda: self._build(audit, rows), is_final=audit.status not in ACTIVE)

    async def _build(self, audit: Audit, rows: Sequence[RunRow | None]) -> AuditReport:
        completed = [row for row in rows if row and row.status == Status.COMPLETED]
        reports = {row.id: await self._database.analyse(_report_and_source, row) for row in completed}
        rankings = [await self._database.analyse(ranking_of, contest) for contest in contests(completed)]
        return await asyncio.to_thread(assemble, audit, reports, rankings)


def _report_and_source(cursor: Cursor, run: RunRow) -> tuple[Report, Source | None]:
    return build_report(cursor, run, View()), source_of(cursor, run)
