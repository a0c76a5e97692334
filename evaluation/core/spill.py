"""Values that wait on disk, since all of them together need not fit in memory."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from typing import Generic, TypeVar

T = TypeVar("T")


class Spill(Generic[T]):
    """The file has no name, so no one else can write what is unpickled, and not even a kill leaves it behind."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed with this object
        weakref.finalize(self, self._file.close)
        self._end = 0

    def add(self, value: T) -> int:
        """Gives its place."""
        place = self._end
        if self._file.tell() != place:
            self._file.seek(0, os.SEEK_END)
        self._end += self._file.write(pickle.dumps(value))
        return place

    def __getitem__(self, place: int) -> T:
        self._file.seek(place)
        value: T = pickle.load(self._file)
        return value

    def __iter__(self) -> Iterator[T]:
        place = 0
        while place < self._end:
            value = self[place]
            place = self._file.tell()
            yield value
