"""Paying once when two runs need the same call at the same time."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

from storage.records import Response


class Wanted:
    """The cache keys that a run is about to need, and the responses that have since come for them."""

    def __init__(self) -> None:
        # Two of a run's calls have one key if they have the same image and prompt.
        self._calls: Counter[str] = Counter()
        self.responses: dict[str, Response] = {}

    def add(self, keys: Iterable[str]) -> None:
        self._calls.update(keys)

    def offer(self, key: str, response: Response) -> None:
        if key in self._calls:
            self.responses.setdefault(key, response)

    def remove(self, key: str) -> None:
        self._calls[key] -= 1
        if self._calls[key] <= 0:
            del self._calls[key]
            self.responses.pop(key, None)


class SharedCalls:
    """A run says what it wants before it looks in the cache, and a response is published after it is committed.

    So no response can slip between the two.
    """

    def __init__(self) -> None:
        self._wanted: set[Wanted] = set()
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @contextmanager
    def wanting(self) -> Iterator[Wanted]:
        self._wanted.add(wanted := Wanted())
        try:
            yield wanted
        finally:
            self._wanted.remove(wanted)

    def lock(self, key: str) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())

    def publish(self, key: str, response: Response) -> None:
        for wanted in self._wanted:
            wanted.offer(key, response)
