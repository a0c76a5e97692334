"""Paying once when two runs need the same call at the same time."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

from storage.records import Response

# Each cache key that a run still needs, with the response that another run has since got for it.
Wanted = dict[str, Response | None]


class SharedCalls:
    """A run says what it wants before it looks in the cache, and a response is published after it is committed.

    So no response can slip between the two.
    """

    def __init__(self) -> None:
        self._wanted: dict[int, Wanted] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @contextmanager
    def wanting(self, keys: Iterable[str]) -> Iterator[Wanted]:
        wanted: Wanted = dict.fromkeys(keys)
        self._wanted[id(wanted)] = wanted
        try:
            yield wanted
        finally:
            del self._wanted[id(wanted)]

    def lock(self, key: str) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())

    def publish(self, key: str, response: Response) -> None:
        for wanted in self._wanted.values():
            if key in wanted:
                wanted[key] = response
