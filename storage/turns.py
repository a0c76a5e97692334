"""Sharing threads, and the interpreter, among projects."""

import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

# Whose work this is. A task and a thread's job inherit it. None is the service's own work, such as checking a key.
working_for: ContextVar[str | None] = ContextVar("working_for", default=None)

# Work that is shorter than this never gives way.
_BRIEF_SECONDS = 0.05
# Beside a busy thread the event loop runs at a fraction of its speed, so long work takes a third of the time at most.
_REST_PER_SECOND = 2
_LONGEST_REST_SECONDS = 5
# A project is busy for this long after it asks for a thread. A run that is making calls asks far more often.
_BUSY_SECONDS = 0.2
_last_asked: dict[str, float] = {}
_this_thread = threading.local()

_Job = tuple[Future[Any], Callable[[], Any]]


class FairThreads(ThreadPoolExecutor):
    """A project has at most `each` of the threads. Its jobs start in order, and projects that wait take turns."""

    def __init__(self, name: str, threads: int, *, each: int, gives_way: bool = False) -> None:
        """With `gives_way`, a thread rests after a long job, and counts as its project's meanwhile."""
        super().__init__(threads, name)
        self._each = each
        self._gives_way = gives_way
        self._changing = threading.Lock()
        # The project whose turn it is comes first.
        self._waiting: dict[str | None, deque[_Job]] = {}
        self._held: Counter[str | None] = Counter()

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        job = partial(copy_context().run, partial(fn, *args, **kwargs))
        if (project := working_for.get()) is not None:
            _last_asked[project] = time.monotonic()
        with self._changing:
            super().submit(self._work)
            self._waiting.setdefault(project, deque()).append((future, job))
        return future

    def _work(self) -> None:
        """A job that may not start yet is left to the thread that its project frees next."""
        while turn := self._next_turn():
            project, started, used = turn[0], time.monotonic(), time.thread_time()
            _run(*turn[1])
            del turn  # or its result would be kept through the rest
            if self._gives_way:
                _give_way(project, started, time.thread_time() - used - _BRIEF_SECONDS)
            with self._changing:
                self._held[project] -= 1
                if project in self._waiting:
                    self._waiting[project] = self._waiting.pop(project)

    def _next_turn(self) -> tuple[str | None, _Job] | None:
        with self._changing:
            for project, jobs in self._waiting.items():
                if self._held[project] < self._each:
                    self._held[project] += 1
                    if len(jobs) == 1:
                        del self._waiting[project]
                    return project, jobs.popleft()
        return None


def giving_way(pieces: Iterable[T]) -> Iterator[T]:
    """For a long job, in a thread but never the writer: it rests between pieces while another project is busy."""
    project, started = working_for.get(), time.monotonic()
    for piece in pieces:
        yield piece
        # A loop inside this one may have rested already.
        started = max(started, getattr(_this_thread, "rested_at", 0))
        if (worked := time.monotonic() - started) > _BRIEF_SECONDS:
            _give_way(project, started, worked)
            started = _this_thread.rested_at = time.monotonic()


def _give_way(project: str | None, started: float, worked: float) -> None:
    def latest_of_others() -> float:
        return max((asked for other, asked in _last_asked.copy().items() if other != project), default=-math.inf)

    if latest_of_others() + _BUSY_SECONDS < started:
        return
    # The work may have held the interpreter throughout, so that a busy project had no chance to ask again.
    ended = time.monotonic()
    longest = ended + min(_REST_PER_SECOND * worked, _LONGEST_REST_SECONDS)
    while (left := min(longest, max(ended, latest_of_others()) + _BUSY_SECONDS) - time.monotonic()) > 0:
        time.sleep(left)


def _run(future: Future[T], job: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)
