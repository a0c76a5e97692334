import threading
from contextvars import copy_context
from types import SimpleNamespace

import pytest

from storage import turns
from storage.turns import FairThreads, giving_way, working_for


def as_project(project, function, *arguments):
    context = copy_context()
    context.run(working_for.set, project)
    return context.run(function, *arguments)


def test_projects_take_turns_and_each_ones_jobs_keep_their_order():
    done, go = [], threading.Event()
    with FairThreads("test", 1, each=1) as threads:
        as_project("a", threads.submit, go.wait)
        for job in ("a1", "a2", "a3", "b1", "b2", "c1"):
            as_project(job[0], threads.submit, done.append, job)
        go.set()
    assert done == ["b1", "c1", "a1", "b2", "a2", "a3"]


def test_a_project_leaves_threads_for_the_others_and_a_cancelled_job_never_runs():
    go, done = threading.Event(), []
    with FairThreads("test", 3, each=2) as threads:
        for _ in range(2):
            as_project("a", threads.submit, go.wait)
        cancelled, failing = as_project("a", threads.submit, done.append, 1), as_project("a", threads.submit, int, "x")
        try:
            assert as_project("b", threads.submit, working_for.get).result(30) == "b"
            assert cancelled.cancel()
        finally:
            go.set()
    assert (done, type(failing.exception())) == ([], ValueError)


@pytest.mark.parametrize(
    ("busy", "piece_seconds", "rested"), [("other", 1, 6), ("own", 1, 0), (None, 1, 0), ("other", 0.01, 0)]
)
@pytest.mark.parametrize("holds_the_interpreter", [False, True])
def test_long_work_takes_a_third_of_the_time_only_while_another_project_is_busy(
    monkeypatch, busy, piece_seconds, rested, holds_the_interpreter
):
    clock = SimpleNamespace(now=0, slept=0)

    def pass_time(seconds, *, others_run=True):
        clock.now += seconds
        if busy and others_run:
            turns._last_asked[busy] = clock.now

    def sleep(seconds):
        clock.slept += seconds
        pass_time(seconds)

    def work():
        for _ in giving_way(range(1)):
            for _ in giving_way(range(3)):
                pass_time(piece_seconds, others_run=not holds_the_interpreter)

    monkeypatch.setattr(turns, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep))
    monkeypatch.setattr(turns, "_last_asked", {"gone": -1})
    monkeypatch.setattr(turns, "_this_thread", threading.local())
    pass_time(0)
    as_project("own", work)
    assert clock.slept == pytest.approx(rested)
