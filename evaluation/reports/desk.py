"""Rendered reports, computed once however many readers ask for the same one."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from contextlib import nullcontext

from evaluation.digests import digest_of
from evaluation.reports.analysis import View
from evaluation.reports.report import Report, build_report
from evaluation.runs.run import ACTIVE, Status
from storage.database import Database
from storage.records import RunRow
from storage.rows import Cursor

Renderer = Callable[[Report], str]

_KEPT = 32


class ReportDesk:
    """A completed run never changes, so its latest reports are kept. A running one's is shared while it is made."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._reports: OrderedDict[tuple[object, ...], asyncio.Task[bytes]] = OrderedDict()
        # Readers who poll running runs would otherwise take all the processor from the runs themselves.
        self._one_partial = asyncio.Lock()

    async def rendered(self, run: RunRow, view: View, render: Renderer) -> bytes:
        if run.status not in (*ACTIVE, Status.COMPLETED):
            return await self._database.analyse(_render, run, view, render)
        key = (run.id, run.status, digest_of([list(view.where.items()), view.by, view.cluster]), render)

        def forget_unless_final(task: asyncio.Task[bytes]) -> None:
            if task.cancelled() or task.exception() or run.status != Status.COMPLETED:
                self._reports.pop(key, None)

        if key not in self._reports:
            self._reports[key] = asyncio.create_task(self._make(run, view, render))
            self._reports[key].add_done_callback(forget_unless_final)
        self._reports.move_to_end(key)
        if len(self._reports) > _KEPT:
            self._reports.popitem(last=False)
        return await asyncio.shield(self._reports[key])

    async def _make(self, run: RunRow, view: View, render: Renderer) -> bytes:
        async with self._one_partial if run.status in ACTIVE else nullcontext():
            return await self._database.analyse(_render, run, view, render)


def _render(cursor: Cursor, run: RunRow, view: View, render: Renderer) -> bytes:
    return render(build_report(cursor, run, view)).encode()
