"""Reports, computed once however many readers ask for the same one."""

import asyncio
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Coroutine
from contextlib import nullcontext
from typing import Any, TypeVar

from evaluation.benchmarks.analysis import View
from evaluation.core.digests import digest_of
from evaluation.core.run import ACTIVE, Status
from storage.database import Database
from storage.records import RunRow

T = TypeVar("T")

_KEPT = 32


class ReportCache:
    """A completed run never changes, so its latest reports are kept. A running one's is shared while it is made."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._reports: OrderedDict[object, asyncio.Task[Any]] = OrderedDict()
        # Readers who poll running runs would otherwise take all the processor from the runs themselves.
        self._one_partial_by_project: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def get(self, make: Callable[..., T], run: RunRow, view: View, *more: object) -> T:
        """What `make(cursor, run, view, *more)` gives."""
        if run.status not in (*ACTIVE, Status.COMPLETED):
            return await self._database.analyse(make, run, view, *more)
        key = (make, run.id, run.status, digest_of([list(view.where.items()), view.by, view.cluster]), *more)

        async def compute() -> T:
            async with self._one_partial_by_project[run.project] if run.status in ACTIVE else nullcontext():
                return await self._database.analyse(make, run, view, *more)

        return await self.shared(key, compute, is_final=run.status == Status.COMPLETED)

    async def shared(self, key: object, compute: Callable[[], Coroutine[Any, Any, T]], *, is_final: bool) -> T:
        def forget_unless_final(task: asyncio.Task[T]) -> None:
            if task.cancelled() or task.exception() or not is_final:
                self._reports.pop(key, None)

        if key not in self._reports:
            self._reports[key] = asyncio.create_task(compute())
            self._reports[key].add_done_callback(forget_unless_final)
        self._reports.move_to_end(key)
        if len(self._reports) > _KEPT:
            self._reports.popitem(last=False)
        report: asyncio.Task[T] = self._reports[key]
        return await asyncio.shield(report)
