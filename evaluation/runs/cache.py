"""What is already paid for: in the cache, or on its way to another run."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from weakref import WeakSet, WeakValueDictionary

import numpy

from evaluation.runs.reading import read_reply, result_of
from evaluation.runs.target import Target
from evaluation.runs.waiting import MustWait
from providers.message_parts import naming
from providers.wordings import NOT_AN_ANSWER
from storage import batches, cache, plans
from storage.database import Database
from storage.records import BatchRow, Call, Response, Result
from storage.rows import Cursor

Keyed = tuple[Call, str]

_ESTIMATED_AT_ONCE, _LOADED_AT_ONCE = 100_000, 2000


class SharedCalls:
    """What lets two runs that need the same call at the same time pay once."""

    def __init__(self) -> None:
        self.caches: WeakSet[RunCache] = WeakSet()
        self.locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def publish(self, response: Response) -> None:
        for each in self.caches:
            each.offer(response)

    def spooled(self, keys: Collection[str]) -> set[str]:
        """Those that some run is putting into a batch."""
        return set[str]().union(*(each.spooled.intersection(keys) for each in self.caches if each.spooled))

    def unclaimed(self, keys: set[str]) -> set[str]:
        """Those that no run is about to ask for, live or in a batch."""
        return keys.difference(self.spooled(keys), *(each.needed.keys() & keys for each in self.caches))


class RunCache:
    """A run says what it needs before it looks, and a response is published once committed, so none slips between.

    A call that one run has said it needs goes into no other's batch, and a call in a batch is not made live.
    """

    def __init__(self, database: Database, shared: SharedCalls, target: Target, run: int, kin: Sequence[int]) -> None:
        """Even a run that does not reuse the cache takes what its `kin` have paid for."""
        self._database = database
        self._shared = shared
        self._target = target
        self._run = run
        self._reuse = target.request.cache == "reuse"
        self._paid_by = None if self._reuse else kin
        # The calls that the run is about to make live. Two have one key if they have the same image and prompt.
        self.needed: Counter[str] = Counter()
        self._arrived: dict[str, Response] = {}
        self._in_batches: set[str] = set()
        # The keys that are on their way into a batch. Each stays here until the batch is on record.
        self.spooled: set[str] = set()
        # The key of the latest call that was left out of a batch because another run is asking for it.
        self.left_to_others: str | None = None
        shared.caches.add(self)

    async def split(self, positions: Sequence[int]) -> tuple[list[Result], Sequence[int]]:
        """For the first of the calls: the results of those that are cached, and the positions of the others."""
        if not (self._reuse or self._paid_by):
            return [], positions
        hits, misses = await self._database.analyse(lambda cursor: self._split(cursor, self._keyed(cursor, positions)))
        return hits, [call.position for call, _ in misses]

    async def split_for_batch(self, positions: Sequence[int]) -> tuple[list[Result], list[Keyed], int]:
        """For the first of the calls: the results of the cached ones, those to submit, and how many were looked at.

        No other run asks for those to submit until `release`.
        """
        calls = await self._database.analyse(self._keyed, positions)
        if not self._reuse:
            return [], calls, len(calls)
        free = self._shared.unclaimed({key for _, key in calls})
        self.spooled |= free
        # In this order, since a call that leaves a batch is in the cache from then on.
        submitted = await self._database.read(batches.submitted_keys, list(free))
        hits, misses = await self._database.analyse(self._split, calls)
        unused, fresh = set(free), []
        for call, key in misses:
            if key in unused and key not in submitted:
                unused.remove(key)
                fresh.append((call, key))
            else:
                self.left_to_others = key
        self.spooled -= unused
        return hits, fresh, len(hits) + len(misses)

    async def expect(self, positions: Sequence[int]) -> list[Keyed]:
        """The calls, which the run is about to make. Another run may have paid for some since `split`."""
        calls = await self._database.read(self._keyed, positions)
        if self._reuse:
            keys = [key for _, key in calls]
            self.needed.update(keys)
            # In the order in which a call passes through them: a spool, a batch, and the cache.
            self._in_batches |= self._shared.spooled(keys)
            self._in_batches |= await self._database.read(batches.submitted_keys, keys)
            while keys:
                found, seen = await self._database.read(cache.newest, keys, NOT_AN_ANSWER)
                for response in found.values():
                    self.offer(response)
                keys = keys[seen:]
        return calls

    @asynccontextmanager
    async def claim(self, key: str) -> AsyncIterator[Response | None]:
        """The response to an expected call, if one has come. If none has, no other run makes the call meanwhile.

        Raises MustWait if a batch has the call.
        """
        if not self._reuse:
            yield None
            return
        async with self._shared.locks.setdefault(key, asyncio.Lock()):
            try:
                if self.is_in_batch(key):
                    raise self.wait_for(key)
                yield self._arrived.get(key)
            finally:
                self.forget(key)

    async def hit(self, call: Call, response: Response) -> Result:
        """Reads a response that `claim` gave."""
        return await result_of(self._database, self._target.benchmark, call, response, cached=True)

    def is_in_batch(self, key: str) -> bool:
        return key in self._in_batches and key not in self._arrived

    def forget(self, key: str) -> None:
        """One call with this key is no longer expected."""
        self.needed[key] -= 1
        if self.needed[key] <= 0:
            del self.needed[key]
            self._arrived.pop(key, None)
            self._in_batches.discard(key)

    def wait_for(self, key: str) -> MustWait:
        async def in_the_way() -> list[BatchRow] | None:
            is_spooled = self._shared.spooled([key])
            return await self._database.read(batches.holding, key) or ([] if is_spooled else None)

        return MustWait(
            "Calls that it needs are in batches already, and their answers will be shared. To ask for them now, and "
            + naming("pay for them again, post the run with `cache=refresh`."),
            in_the_way,
        )

    def offer(self, response: Response) -> None:
        if response.cache_key and response.cache_key in self.needed:
            self._arrived.setdefault(response.cache_key, response)

    def release(self) -> None:
        """Leave to other runs whatever this one has claimed and not asked for."""
        for claimed in (self.spooled, self.needed, self._arrived, self._in_batches):
            claimed.clear()
        self.left_to_others = None

    def _keyed(self, cursor: Cursor, positions: Sequence[int]) -> list[Keyed]:
        return [(call, self._target.cache_key(call)) for call in plans.load(cursor, self._run, positions)]

    def _split(self, cursor: Cursor, calls: Sequence[Keyed]) -> tuple[list[Result], list[Keyed]]:
        found, seen = cache.newest(cursor, [key for _, key in calls], NOT_AN_ANSWER, self._paid_by)
        calls = calls[:seen]
        read = partial(read_reply, self._database, self._target.benchmark, cached=True)
        hits = [read(call, found[key]) for call, key in calls if key in found]
        return hits, [(call, key) for call, key in calls if key not in found]


def unpaid(
    cursor: Cursor, target: Target, calls: Sequence[Call], digests: Mapping[str, str] | None
) -> tuple[Sequence[Call], int]:
    """The calls that a run would pay for, were it started now, and how many others it would wait for in batches.

    `digests` are those of the images, if it has any.
    """
    if target.request.cache != "reuse":
        return calls, 0

    # Only the start of each key is kept, in 8 bytes. Two calls that share it by chance would count as one.
    starts, is_known = numpy.empty(len(calls), numpy.uint64), numpy.empty(len(calls), bool)
    awaited = 0
    for first in range(0, len(calls), _ESTIMATED_AT_ONCE):
        part = slice(first, first + _ESTIMATED_AT_ONCE)
        keys = [_key_of(target, call, digests) for call in calls[part]]
        cached = cache.known(cursor, keys, NOT_AN_ANSWER)
        known = cached | batches.submitted_keys(cursor, keys)
        awaited += len(known) - len(cached)
        starts[part], is_known[part] = [int(key[:16], 16) for key in keys], [key in known for key in keys]
    distinct = numpy.sort(numpy.unique(starts, return_index=True)[1])
    return [calls[index] for index in distinct[~is_known[distinct]]], awaited


def cached_replies(
    cursor: Cursor, target: Target, calls: Sequence[Call], digests: Mapping[str, str] | None
) -> Iterator[tuple[Call, Response]]:
    """Those that a run would take from the cache, were it started now."""
    start = 0
    while start < len(calls) and target.request.cache == "reuse":
        keys = [_key_of(target, call, digests) for call in calls[start : start + _LOADED_AT_ONCE]]
        found, seen = cache.newest(cursor, keys, NOT_AN_ANSWER)
        yield from ((calls[at], found[key]) for at, key in enumerate(keys[:seen], start) if key in found)
        start += seen


def _key_of(target: Target, call: Call, digests: Mapping[str, str] | None) -> str:
    """For a call that is only planned, and whose item has no digest yet."""
    if digests is not None:
        call = replace(call, item=replace(call.item, digest=digests.get(call.item.image or "")))
    return target.cache_key(call)
