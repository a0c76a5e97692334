"""Values that wait on disk, since all of them together need not fit in memory."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from typing import Generic, TypeVar

T = TypeVar("T")

_MOST_BYTES_IN_MEMORY = 1_000_000


class Spill(Generic[T]):
    """The file has no name, so no one else can write what is unpickled, and not even a kill leaves it behind."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY)  # noqa: SIM115 - closed with this object
        weakref.finalize(self, self._file.close)
        self._end = 0

    def add(self, value: T) -> None:
        if self._file.tell() != self._end:
            self._file.seek(0, os.SEEK_END)
        self._end += self._file.write(pickle.dumps(value))

    def clear(self) -> None:
        self._file.truncate(0)
        self._end = 0

    def __iter__(self) -> Iterator[T]:
        place = 0
        while place < self._end:
            self._file.seek(place)
            value = pickle.load(self._file)
            place = self._file.tell()
            yield value
