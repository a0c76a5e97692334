"""Taking a long sequence a portion at a time, so that what is held at once is bounded by its size."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

T = TypeVar("T")

# In characters. A portion is copied several times on its way, several are under way at once, and other
# runs' commits wait while one is stored.
MOST_SIZE = 4_000_000
MOST_MEMBERS = 5000


def portions(members: Iterable[T], size_of: Callable[[T], int], most_size: int | None = None) -> Iterator[list[T]]:
    """In order. A portion ends with the member that fills it, so that no member is taken before it is wanted."""
    portion: list[T] = []
    size = 0
    for member in members:
        portion.append(member)
        size += size_of(member)
        if size >= (most_size or MOST_SIZE) or len(portion) >= MOST_MEMBERS:
            yield portion
            portion, size = [], 0
    if portion:
        yield portion


def size_of_row(row: Mapping[str, object]) -> int:
    """The characters of its texts, and of those in its maps."""
    return sum(
        len(value) if isinstance(value, str) else size_of_row(value)
        for value in row.values()
        if isinstance(value, str | dict)
    )
