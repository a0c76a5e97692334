"""Working on several files at once. The calls nest, so each has a pool of its own: a shared one could deadlock."""

from collections.abc import Callable, Collection, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def in_threads(work: Callable[[str], T], files: Collection[str], threads: int = 4) -> Generator[tuple[str, T]]:
    """Give each file with its result, in order. A failure, or closing this early, cancels what has not begun."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield from zip(files, pool.map(work, files), strict=True)
    finally:
        pool.shutdown(cancel_futures=True)
