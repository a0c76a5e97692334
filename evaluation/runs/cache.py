"""What is already paid for: in the cache, or on its way to another run."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from weakref import WeakSet, WeakValueDictionary

import numpy

from evaluation.runs.target import Target
from providers.wordings import NOT_AN_ANSWER
from storage import batches, cache, plans
from storage.database import Database
from storage.records import Call, Response, Result
from storage.rows import Cursor
from storage.turns import giving_way

Keyed = tuple[Call, str]

_ESTIMATED_AT_ONCE = 100_000


class SharedCalls:
    """What lets two runs that need the same call at the same time pay once."""

    def __init__(self) -> None:
        self.caches: WeakSet[RunCache] = WeakSet()
        self.locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def publish(self, response: Response) -> None:
        for each in self.caches:
            each.offer(response)


class RunCache:
    """A run says what it needs before it looks, and a response is published once committed, so none slips between."""

    def __init__(self, database: Database, shared: SharedCalls, target: Target, run: int) -> None:
        self._database = database
        self._shared = shared
        self._target = target
        self._run = run
        self._reuse = target.request.cache == "reuse"
        # Two of a run's calls have one key if they have the same image and prompt.
        self._needed: Counter[str] = Counter()
        self._arrived: dict[str, Response] = {}
        shared.caches.add(self)

    async def split(self, positions: Sequence[int]) -> tuple[list[Result], Sequence[int]]:
        """For the first of the calls: the results of those that are cached, and the positions of the others."""
        if not self._reuse:
            return [], positions
        hits, misses = await self._database.analyse(self._split, positions)
        return hits, [call.position for call, _ in misses]

    async def split_for_batch(self, positions: Sequence[int], taken: set[str]) -> tuple[list[Result], list[Keyed], int]:
        """For the first of the calls: the results of the cached ones, those to submit, and how many were looked at.

        Those to submit have keys that no batch has, nor `taken`.
        """
        return await self._database.analyse(self._split_for_batch, positions, taken)

    async def expect(self, positions: Sequence[int]) -> list[Keyed]:
        """The calls, which the run is about to make. Another run may have paid for some since `split`."""
        calls = await self._database.read(self._keyed, positions)
        if self._reuse:
            self._needed.update(key for _, key in calls)
            unseen = calls
            while unseen:
                found, seen = await self._database.read(_newest, unseen)
                for response in found.values():
                    self.offer(response)
                unseen = unseen[seen:]
        return calls

    @asynccontextmanager
    async def claim(self, key: str) -> AsyncIterator[Response | None]:
        """The response to an expected call, if one has come. If none has, no other run makes the call meanwhile."""
        if not self._reuse:
            yield None
            return
        async with self._shared.locks.setdefault(key, asyncio.Lock()):
            try:
                yield self._arrived.get(key)
            finally:
                self._needed[key] -= 1
                if self._needed[key] <= 0:
                    del self._needed[key]
                    self._arrived.pop(key, None)

    def offer(self, response: Response) -> None:
        if response.cache_key and response.cache_key in self._needed:
            self._arrived.setdefault(response.cache_key, response)

    def _keyed(self, cursor: Cursor, positions: Sequence[int]) -> list[Keyed]:
        return [(call, self._target.cache_key(call)) for call in plans.load(cursor, self._run, positions)]

    def _split(self, cursor: Cursor, positions: Sequence[int]) -> tuple[list[Result], list[Keyed]]:
        calls = self._keyed(cursor, positions)
        found, seen = _newest(cursor, calls)
        del calls[seen:]
        hits = [self._target.benchmark.result(call, found[key], cached=True) for call, key in calls if key in found]
        return hits, [(call, key) for call, key in calls if key not in found]

    def _split_for_batch(
        self, cursor: Cursor, positions: Sequence[int], taken: set[str]
    ) -> tuple[list[Result], list[Keyed], int]:
        if not self._reuse:
            return [], self._keyed(cursor, positions), len(positions)
        hits, misses = self._split(cursor, positions)
        taken |= batches.submitted_keys(cursor, [key for _, key in misses])
        fresh = []
        for call, key in misses:
            if key not in taken:
                taken.add(key)
                fresh.append((call, key))
        return hits, fresh, len(hits) + len(misses)


def unpaid(cursor: Cursor, target: Target, calls: Sequence[Call], digests: Mapping[str, str] | None) -> Sequence[Call]:
    """The calls that a run would pay for, were it started now. `digests` are those of the images, if it has any."""
    if target.request.cache != "reuse":
        return calls

    def key_of(call: Call) -> str:
        if digests is not None:
            call = replace(call, item=replace(call.item, digest=digests.get(call.item.image or "")))
        return target.cache_key(call)

    # Only the start of each key is kept, in 8 bytes. Two calls that share it by chance would count as one.
    starts, is_known = numpy.empty(len(calls), numpy.uint64), numpy.empty(len(calls), bool)
    for first in giving_way(range(0, len(calls), _ESTIMATED_AT_ONCE)):
        part = slice(first, first + _ESTIMATED_AT_ONCE)
        keys = list(map(key_of, calls[part]))
        known = cache.known(cursor, keys, NOT_AN_ANSWER)
        starts[part], is_known[part] = [int(key[:16], 16) for key in keys], [key in known for key in keys]
    distinct = numpy.sort(numpy.unique(starts, return_index=True)[1])
    return [calls[index] for index in distinct[~is_known[distinct]]]


def _newest(cursor: Cursor, calls: Sequence[Keyed]) -> tuple[dict[str, Response], int]:
    return cache.newest(cursor, [key for _, key in calls], NOT_AN_ANSWER)
