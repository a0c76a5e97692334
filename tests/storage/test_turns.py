import threading
from contextvars import copy_context

from storage.turns import FairThreads, working_for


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
