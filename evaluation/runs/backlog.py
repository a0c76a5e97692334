"""The calls that a run has yet to make. They are read a page at a time, so a long run takes no more memory."""

import asyncio
from collections import deque
from collections.abc import Sequence

from evaluation.runs.sharing import Wanted
from evaluation.runs.target import Target
from providers.wordings import NOT_AN_ANSWER
from storage import cache, plans
from storage.database import Database
from storage.records import Call
from storage.rows import Cursor

Keyed = tuple[Call, str]

PAGE = 1000


class Backlog:
    def __init__(self, database: Database, run: int, target: Target, positions: Sequence[int], wanted: Wanted) -> None:
        self._database = database
        self._run = run
        self._target = target
        self._unread = positions
        self._wanted = wanted
        self._page: deque[Keyed] = deque()
        self._reading = asyncio.Lock()

    def __len__(self) -> int:
        return len(self._page) + len(self._unread)

    async def take(self) -> Keyed | None:
        async with self._reading:
            if not self._page and self._unread:
                self._page.extend(await self._read(self._unread[:PAGE]))
                self._unread = self._unread[PAGE:]
            return self._page.popleft() if self._page else None

    async def take_last(self) -> Keyed | None:
        async with self._reading:
            if not self._unread:
                return self._page.pop() if self._page else None
            [last] = await self._read(self._unread[-1:])
            self._unread = self._unread[:-1]
            return last

    def put_back(self, calls: Sequence[Keyed]) -> None:
        self._page.extendleft(reversed(calls))

    async def _read(self, positions: Sequence[int]) -> list[Keyed]:
        calls = await self._database.read(keyed_calls, self._run, self._target, positions)
        if self._target.request.cache == "reuse":
            # Another run may have paid for some of these since this one began.
            keys = [key for _, key in calls]
            self._wanted.add(keys)
            for key, response in (await self._database.read(cache.newest, keys, NOT_AN_ANSWER)).items():
                self._wanted.offer(key, response)
        return calls


def keyed_calls(cursor: Cursor, run: int, target: Target, positions: Sequence[int]) -> list[Keyed]:
    return [(call, target.cache_key(call)) for call in plans.load(cursor, run, positions)]
