"""Sharing threads among projects."""

import threading
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

# Whose work this is. A task and a thread's job inherit it. None is the service's own work, such as checking a key.
working_for: ContextVar[str | None] = ContextVar("working_for", default=None)

_Job = tuple[Future[Any], Callable[[], Any]]


class FairThreads(ThreadPoolExecutor):
    """A project has at most `each` of the threads. Its jobs start in order, and projects that wait take turns."""

    def __init__(self, name: str, threads: int, *, each: int) -> None:
        super().__init__(threads, name)
        self._each = each
        self._changing = threading.Lock()
        # The project whose turn it is comes first.
        self._waiting: dict[str | None, deque[_Job]] = {}
        self._held: Counter[str | None] = Counter()

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        job = partial(copy_context().run, partial(fn, *args, **kwargs))
        with self._changing:
            super().submit(self._work)
            self._waiting.setdefault(working_for.get(), deque()).append((future, job))
        return future

    def _work(self) -> None:
        """A job that may not start yet is left to the thread that its project frees next."""
        while turn := self._next_turn():
            project, job = turn
            _run(*job)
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


def _run(future: Future[T], job: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)
