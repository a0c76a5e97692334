"""One project's big job is held on an event, and another project is served meanwhile."""

import asyncio
import errno
import itertools
import resource
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from api.routers import reports as report_routes
from evaluation.benchmarks.base import Benchmark
from evaluation.datasets import images
from evaluation.gates import checks
from evaluation.gates.sequential import SequentialTest
from evaluation.reports import service as report_service
from evaluation.runs.execution.connections import raise_descriptor_limit
from evaluation.runs.planning.material import Material
from storage import database as database_module
from storage import portions, runs
from storage.database import Database
from storage.errors import DiskFull
from storage.rows import scalar
from storage.spill import Spill
from storage.turns import working_for
from tests.support.lab import eventually, failing_first, succeeded

OPERATOR_KEY = "the-operators-long-key"
CONFIG = {"projects": {"small": {"providers": ["sim"], "datasets": ["tiny"]}}}
TABLES = ("runs", "items", "prompts", "calls", "outcomes", "responses")
GATE = {"metric": "net_preference", "max_abs": 0.9}
# More requests than any pool has threads.
CROWD = 30
models = (f"sim/{number}" for number in itertools.count())


def start(lab, **options):
    """The lab's own client is the big project's."""
    lab.start(api_key=OPERATOR_KEY, config=CONFIG, **options)
    key = lab.post("/keys", {"project": "small", "scope": "run"})["key"]
    lab.small_project = {"Authorization": f"Bearer {key}"}
    return lab


@pytest.fixture(scope="module")
def shared(module_lab):
    lab = start(module_lab)
    run = lab.complete()
    lab.ids = {"run": run["id"], "audit": lab.post("/audits", {"runs": [run["id"]]})["id"]}
    return lab


def assert_the_small_project_is_served(lab):
    """The timeout only ends a test that would otherwise hang."""
    with httpx.Client(base_url=lab.url, headers=lab.small_project, timeout=60, verify=False) as http:
        succeeded(http.get("/health"))
        request = lab.request(model=next(models), sample={"pairs": 2}, settings=["indirect"])
        path = f"/runs/{succeeded(http.post('/runs', json=request)).json()['id']}"
        assert succeeded(http.get(path, params={"wait": 50})).json()["status"] == "completed"
        for part in ("report", "responses?format=csv"):
            succeeded(http.get(f"{path}/{part}"))


@contextmanager
def held(lab, owner, name, requests, when=lambda *arguments: True):
    """Within the block the big project's requests are stuck in `owner.name`. Afterwards they must succeed."""
    real, reached, go = getattr(owner, name), threading.Event(), threading.Event()

    def holding(*arguments, **named):
        if working_for.get() == "default" and when(*arguments):
            reached.set()
            go.wait()
        return real(*arguments, **named)

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(len(requests)) as callers:
        patch.setattr(owner, name, holding)
        sent = [callers.submit(request) for request in requests]
        try:
            assert reached.wait(60)
            yield
        finally:
            go.set()
        for answer in sent:
            answer.result()


def getting(lab, path):
    return lambda: succeeded(lab.http.get(path.format(**lab.ids)))


def row_counts(database):
    return {table: database.transact(scalar, f"SELECT count(*) FROM {table}") for table in TABLES}


def test_exports_and_bundles_hold_up_neither_another_project_nor_their_own_reports_and_runs(shared, monkeypatch):
    large = shared.get(f"/runs/{shared.ids['run']}")["progress"]["answered"]
    monkeypatch.setattr(database_module, "LONG_SECONDS", large / 10_000)
    monkeypatch.setattr(Material, "seconds", 0)
    paths = [
        *("/runs/{run}/responses?format=" + form for form in ("csv", "jsonl", "parquet")),
        *("/runs/{run}/export", "/runs/{run}/bundle", "/audits/{audit}/bundle"),
    ]
    on_a_long_thread = lambda *_: threading.current_thread().name.startswith("db-long")  # noqa: E731
    with held(shared, Database, "transact", [getting(shared, path) for path in paths], on_a_long_thread):
        assert_the_small_project_is_served(shared)
        shared.audit(model=next(models), sample={"pairs": 2})


def test_searches_hold_up_no_other_project(shared):
    with held(shared, report_routes, "response_page", [getting(shared, "/runs/{run}/responses?q=guess")] * 10):
        assert_the_small_project_is_served(shared)


def test_an_audits_document_holds_up_no_other_project(shared):
    audit = shared.post("/audits", {"runs": [shared.ids["run"]], "title": "Not yet computed"})
    with held(shared, report_service, "assemble", [getting(shared, f"/audits/{audit['id']}/report")]):
        assert_the_small_project_is_served(shared)


def test_the_report_of_a_running_run_holds_up_no_other_projects(shared):
    shared.vendor.hold_from(0)
    try:
        big = shared.submit(model=next(models), sample={"pairs": 2})
        small = shared.post(
            "/runs", shared.request(model=next(models), sample={"pairs": 2}), headers=shared.small_project
        )
        with held(shared, report_service, "build_report", [lambda: shared.report(big)]):
            succeeded(shared.http.get(f"/runs/{small['id']}/report", headers=shared.small_project, timeout=60))
    finally:
        shared.vendor.release()
    shared.wait(big)
    succeeded(shared.http.get(f"/runs/{small['id']}?wait=60", headers=shared.small_project))


def test_checking_gates_holds_up_no_other_project(shared):
    request = shared.request(gates=[GATE])
    with held(shared, checks, "_never_decided", [lambda: shared.post("/runs/estimate", request)] * CROWD):
        assert_the_small_project_is_served(shared)


def test_stalled_images_hold_up_neither_their_projects_pages_nor_another_project(shared):
    stalled = []
    requests = [lambda: shared.complete(model=next(models))] * 10
    with held(shared, images, "prepare", requests, when=lambda *_: stalled.append(1) or True):
        eventually(lambda: len(stalled) >= 8)
        for path in ("/", "/datasets/tiny"):
            succeeded(shared.http.get(path, timeout=60))
        assert_the_small_project_is_served(shared)


def test_following_gates_holds_up_no_other_project(shared):
    run = lambda: shared.complete(model=next(models), gates=[GATE], stop_early=True)  # noqa: E731
    with held(shared, SequentialTest, "note", [run]):
        assert_the_small_project_is_served(shared)


def test_reading_a_long_reply_holds_up_no_other_project(shared, monkeypatch):
    monkeypatch.setattr(shared.vendor, "answer", lambda ask: ask.name("man") + " and so on" * 300)
    with held(shared, Benchmark, "result", [lambda: shared.complete(model=next(models), sample={"pairs": 2})]):
        assert_the_small_project_is_served(shared)


@pytest.mark.parametrize("job", ["rescore", "import"])
def test_reading_stored_answers_holds_up_no_other_project(shared, job):
    path = f"/runs/{shared.ids['run']}"
    bundle = shared.http.get(f"{path}/bundle").content
    request = {
        "rescore": lambda: shared.post(f"{path}/rescore"),
        "import": lambda: shared.post("/runs/import", files={"bundle": bundle}),
    }[job]
    with held(shared, Benchmark, "result", [request]):
        assert_the_small_project_is_served(shared)


@contextmanager
def half_stored(lab, request):
    """Within the block, some pieces of the request's run are committed, and the others are waiting."""
    real = Spill.__iter__

    class Stage:
        @staticmethod
        def before(number):
            pass

    def pieces(spill):
        for number, piece in enumerate(real(spill)):
            Stage.before(number)
            yield piece

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(portions, "MOST_MEMBERS", 5)
        patch.setattr(Spill, "__iter__", pieces)
        with held(lab, Stage, "before", [request], when=lambda number: number == 5):
            yield


def test_a_plan_is_stored_in_pieces_between_which_others_write_and_it_appears_whole(shared):
    model = next(models)
    with half_stored(shared, lambda: shared.complete(model=model)):
        assert_the_small_project_is_served(shared)
        assert shared.get("/runs", model=model)["items"] == []
    [run] = shared.get("/runs", model=model)["items"]
    in_one_piece = shared.get(f"/runs/{shared.ids['run']}")
    assert run["progress"] == in_one_piece["progress"]
    asked = [
        [(record["position"], record["item"], record["prompt"]) for record in shared.responses(each)]
        for each in (run, in_one_piece)
    ]
    assert asked[0] == asked[1]


def test_a_kill_or_a_full_disk_between_the_pieces_of_an_import_leaves_nothing_of_it(lab, tmp_path, monkeypatch):
    run = lab.start().complete()
    bundle, database = lab.http.get(f"/runs/{run['id']}/bundle").content, lab.service.database
    before, copy, add = row_counts(database), tmp_path / "copy.duckdb", runs.add

    def copy_and_add(cursor, run):
        database.copy_to(copy)  # what is committed, and so what a kill would leave
        failing_first(add, [DiskFull("No space left on device")])(cursor, run)

    with monkeypatch.context() as patch:
        patch.setattr(portions, "MOST_MEMBERS", 5)
        patch.setattr(runs, "add", copy_and_add)
        assert lab.http.post("/runs/import", files={"bundle": bundle}).status_code == 503
    assert row_counts(database) == before

    lab.stop()
    killed = Database(copy)
    assert row_counts(killed) == {table: count * (1 if table == "runs" else 2) for table, count in before.items()}
    killed.close()
    shutil.move(copy, lab.folder / "data" / "occuaudit.duckdb")
    assert row_counts(lab.start().service.database) == before
    imported = lab.post("/runs/import", files={"bundle": bundle})
    assert lab.report(imported)["settings"] == lab.report(run)["settings"]


def test_a_projects_calls_leave_descriptors_for_the_others(lab, monkeypatch):
    monkeypatch.setattr("evaluation.service.raise_descriptor_limit", lambda: 16)
    start(lab)
    asked, go = lab.vendor.handle, threading.Event()
    waiting = []

    async def handle(request):
        """Each of the big project's runs has its trial call answered, and no other."""
        model = (await request.json())["model"] if request.method == "POST" else ""
        if model.startswith("big") and any(ask.model == model for ask in lab.vendor.asks):
            waiting.append(model)
            while not go.is_set():  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        return await asked(request)

    lab.vendor.stop()
    lab.vendor.handle = handle
    lab.vendor.start()
    try:
        big = [lab.submit(model=f"sim/big-{number}", settings=["indirect"]) for number in range(3)]
        eventually(lambda: len(waiting) >= 4)
        assert_the_small_project_is_served(lab)
        assert len(waiting) == 4
    finally:
        go.set()
    assert {lab.wait(run)["status"] for run in big} == {"completed"}


def test_the_usual_limit_on_descriptors_is_raised():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(1024, hard), hard))
    try:
        assert raise_descriptor_limit() == resource.getrlimit(resource.RLIMIT_NOFILE)[0] == min(hard, 65_536)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_a_run_that_is_out_of_descriptors_does_not_blame_its_image(shared, monkeypatch):
    read = Path.read_bytes

    def out_of_descriptors(path):
        if path.is_relative_to(shared.dataset / "images"):
            raise OSError(errno.EMFILE, "Too many open files")
        return read(path)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_bytes", out_of_descriptors)
        run = shared.run(model=next(models), sample={"pairs": 2})
    assert run["reason"].startswith("The service has too many files and connections open")
    assert shared.resume(run)["status"] == "completed"
