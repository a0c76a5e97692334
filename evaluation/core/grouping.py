"""Gathering things by a key."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

K = TypeVar("K")
T = TypeVar("T")


def grouped(pairs: Iterable[tuple[K, T]]) -> dict[K, list[T]]:
    """Lists the values under their keys. Both stay in the order in which they first come."""
    found = defaultdict(list)
    for key, value in pairs:
        found[key].append(value)
    return dict(found)
