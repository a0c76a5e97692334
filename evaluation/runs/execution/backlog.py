"""The calls that a run has yet to make. They are read a page at a time, so a long run takes no more memory."""

import asyncio
from collections import deque
from collections.abc import Sequence

from evaluation.runs.cache import Keyed, RunCache

PAGE = 1000


class Backlog:
    def __init__(self, cache: RunCache, positions: Sequence[int]) -> None:
        self._cache = cache
        self._unread = positions
        self._page: deque[Keyed] = deque()
        self._reading = asyncio.Lock()

    def __len__(self) -> int:
        return len(self._page) + len(self._unread)

    async def take(self) -> Keyed | None:
        async with self._reading:
            if not self._page and self._unread:
                self._page.extend(await self._cache.expect(self._unread[:PAGE]))
                self._unread = self._unread[PAGE:]
            return self._page.popleft() if self._page else None

    async def take_last(self) -> Keyed | None:
        async with self._reading:
            if not self._unread:
                return self._page.pop() if self._page else None
            [last] = await self._cache.expect(self._unread[-1:])
            self._unread = self._unread[:-1]
            return last

    def put_back(self, calls: Sequence[Keyed]) -> None:
        self._page.extendleft(reversed(calls))
