"""The calls that a run has yet to make. They are read a page at a time, so a long run takes no more memory."""

import asyncio
from collections import deque
from collections.abc import Sequence

from evaluation.runs.cache import Keyed, RunCache

PAGE = 1000


class Backlog:
    def __init__(self, cache: RunCache, positions: Sequence[int], *, in_order: bool = True) -> None:
        """Unless they must be made `in_order`, the calls that a batch has are passed over."""
        self._in_order = in_order
        # The key of the latest of those.
        self.left_in_batch: str | None = None
        self._cache = cache
        self._unread = positions
        self._page: deque[Keyed] = deque()
        self._reading = asyncio.Lock()

    def __len__(self) -> int:
        return len(self._page) + len(self._unread)

    async def take(self) -> Keyed | None:
        async with self._reading:
            while self._page or self._unread:
                if not self._page:
                    self._page.extend(await self._cache.expect(self._unread[:PAGE]))
                    self._unread = self._unread[PAGE:]
                call, key = self._page.popleft()
                if self._in_order or not self._cache.is_in_batch(key):
                    return call, key
                self._cache.forget(key)
                self.left_in_batch = key
            return None

    async def take_last(self) -> Keyed | None:
        async with self._reading:
            if not self._unread:
                return self._page.pop() if self._page else None
            [last] = await self._cache.expect(self._unread[-1:])
            self._unread = self._unread[:-1]
            return last

    def put_back(self, calls: Sequence[Keyed]) -> None:
        self._page.extendleft(reversed(calls))
