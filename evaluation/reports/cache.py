"""Reports, computed once however many readers ask for the same one."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, TypeVar, cast

from cachetools import LRUCache

from evaluation.core.digests import digest_of
from evaluation.core.run import ACTIVE, Status
from evaluation.measurement.view import View
from storage.database import Database
from storage.records import RunRow

T = TypeVar("T")
Compute = Callable[[], Coroutine[Any, Any, T]]

_KEPT = 32
OLDEST_EDITION_SECONDS = 60


class ReportCache:
    """A completed run never changes, so its latest reports are kept. A running one's is shared while it is made."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._reports: LRUCache[object, asyncio.Task[Any]] = LRUCache(_KEPT)
        # Readers who poll running runs would otherwise take all the processor from the runs themselves.
        self._one_partial_by_project: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        # The last partial report of each, after the time at which it was begun.
        self._editions: LRUCache[object, tuple[float, Any]] = LRUCache(_KEPT)

    async def get(self, make: Callable[..., T], run: RunRow, view: View, *more: object) -> T:
        """What `make(cursor, run, view, *more)` gives."""
        key = (make, run.id, run.status, digest_of([list(view.where.items()), view.by, view.cluster]), *more)
        compute: Compute[T] = partial(self._database.analyse, make, run, view, *more)
        if run.status in ACTIVE:
            return await self._partial(key, compute, self._one_partial_by_project[run.project])
        return await (self.shared(key, compute, is_final=True) if run.status == Status.COMPLETED else compute())

    async def shared(self, key: object, compute: Compute[T], *, is_final: bool) -> T:
        return await asyncio.shield(self._making(key, compute, is_final=is_final))

    async def _partial(self, key: object, compute: Compute[T], turn: asyncio.Lock) -> T:
        """A reader who would have to queue gets the last edition instead, and the next one is made meanwhile."""

        async def next_edition() -> T:
            async with turn:
                begun, report = time.monotonic(), await compute()
            self._editions[key] = begun, report
            return report

        making, last = self._making(key, next_edition, is_final=False), self._editions.get(key)
        if turn.locked() and last and time.monotonic() - last[0] < OLDEST_EDITION_SECONDS:
            return cast(T, last[1])
        return await asyncio.shield(making)

    def _making(self, key: object, compute: Compute[T], *, is_final: bool) -> asyncio.Task[T]:
        def forget_unless_final(task: asyncio.Task[T]) -> None:
            if task.cancelled() or task.exception() or not is_final:
                self._reports.pop(key, None)

        if (task := self._reports.get(key)) is None:
            task = self._reports[key] = asyncio.create_task(compute())
            task.add_done_callback(forget_unless_final)
        return task
