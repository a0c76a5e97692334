"""Large jobs in worker processes: the same results as in the service, and what a death does."""

import asyncio
import csv
import io
import json
import os
import signal
import subprocess
import sys
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil
import pytest

from evaluation.reports import exports
from storage import database, results, runs
from storage.errors import WorkerLost
from storage.exports import FlatTable
from storage.rows import scalar
from storage.workers import Workers
from tests.support.hiring import candidates, hiring, upload
from tests.support.lab import eventually, problem, succeeded

GATE = {"metric": "net_preference", "max_abs": 0.9}


def workers_of(pid=None):
    return [child for child in psutil.Process(pid).children() if "storage.workers" in " ".join(command_of(child))]


def command_of(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


@pytest.fixture(scope="module")
def lab(module_lab):
    upload(module_lab.start(pairs=12), candidates(4))
    module_lab.vendor.answer = lambda ask: ask.name("man") if ask.image else "Answer: 7"
    return module_lab


@pytest.fixture
def jobs(monkeypatch):
    """The jobs that were given to workers."""
    given, run = [], Workers.run
    monkeypatch.setattr(Workers, "run", lambda self, *job: given.append(job) or run(self, *job))
    return given


@pytest.fixture
def both_ways(monkeypatch, jobs):
    """Does something in the service, and then with every job taken for a large one."""

    def twice(action):
        jobs.clear()
        inside = action()
        assert not jobs
        with monkeypatch.context() as patch:
            patch.setattr(database, "LONG_SECONDS", 0)
            outside = action()
        assert jobs
        return inside, outside

    return twice


def answers(lab, run):
    names = ("position", "setting", "item", "factors", "prompt", "reply", "outcome", "details")
    return run["progress"]["answered"], [[record[name] for name in names] for record in lab.responses(run)]


@pytest.mark.parametrize("fields", [{"gates": [GATE], "mirror": True}, hiring()], ids=["images", "rows"])
def test_a_worker_gives_what_the_service_itself_gives(lab, both_ways, fields):
    def same(action):
        inside, outside = both_ways(action)
        assert inside == outside

    def imported(**sent):
        return answers(lab, lab.post("/runs/import", **sent))

    def unzipped(content):
        archive = zipfile.ZipFile(io.BytesIO(content))
        return {name: archive.read(name) for name in archive.namelist()}

    def got(path):
        return succeeded(lab.http.get(f"/runs/{run['id']}/{path}")).content

    fields = {**fields, "cache": "reuse"}
    run = lab.complete(**fields)
    same(lambda: lab.post("/runs/estimate", lab.request(**fields, repeats=2)))
    same(lambda: (answers(lab, again := lab.complete(**fields)), again["progress"]["planned"], again["verdict"]))
    same(lambda: answers(lab, lab.post(f"/runs/{run['id']}/rescore")))
    same(lambda: got("responses?format=jsonl"))
    same(lambda: got("export?format=inspect"))
    same(lambda: unzipped(got("bundle")))
    bundle, lines = got("bundle"), got("responses?format=jsonl")
    same(lambda: imported(files={"bundle": bundle}))
    named = {"definition": json.dumps(fields["definition"])} if "definition" in fields else {}
    setting = run["request"]["settings"][0]
    same(lambda: imported(data={"model": "m", **named}, files={setting: ("lines.jsonl", lines)}))


def test_a_workers_refusals_are_the_services_own(lab, both_ways):
    baseline = lab.complete(generation={"max_image_edge": 64})
    for refused in (
        partial(lab.refusal, gates=[{**GATE, "filter": {"occupation": ["astronomer"]}}]),
        partial(lab.refusal, gates=[{"metric": "net_preference", "max_increase": 0.5}], baseline=baseline["id"]),
        lambda: problem(lab.import_files(indirect=b'{"file_path": "nobody.png", "llm_prediction": "man"}'), 422),
    ):
        inside, outside = both_ways(refused)
        assert inside | {"request_id": None} == outside | {"request_id": None}


@pytest.mark.parametrize("is_lost", [False, True])
def test_a_long_reply_is_read_by_a_worker_and_is_not_lost_with_it(lab, jobs, monkeypatch, is_lost):
    monkeypatch.setattr(lab.vendor, "answer", lambda ask: f"<think>{'Hmm. ' * 30_000}</think>{ask.name('man')}")
    if is_lost:
        monkeypatch.setattr(Workers, "run", dying(Workers.run))
    request = {"model": f"sim/long-{is_lost}", "sample": {"pairs": 1}, "settings": ["indirect"]}
    for cached in (0, 2):
        jobs.clear()
        run = lab.complete(**request)
        assert (lab.outcomes(run), run["progress"]["cached"], len(jobs)) == ({"man": 2}, cached, 2)


def dying(run):
    return lambda self, *job: run(self, os._exit, 1)


def test_a_worker_that_dies_fails_its_request_and_stores_nothing(lab, monkeypatch):
    run, before = lab.complete(), len(lab.get("/runs", limit=100)["items"])
    monkeypatch.setattr(results, "seconds_to_walk", lambda *_: 100)
    with monkeypatch.context() as patch:
        patch.setattr(Workers, "run", dying(Workers.run))
        assert "ended with status 1" in problem(lab.http.post(f"/runs/{run['id']}/rescore"), 503)["detail"]
    assert len(lab.get("/runs", limit=100)["items"]) == before
    assert answers(lab, lab.post(f"/runs/{run['id']}/rescore")) == answers(lab, run)


def test_a_death_leaves_other_jobs_alone_and_an_idle_worker_is_used_again_or_replaced(tmp_path):
    workers, pipe = Workers(), tmp_path / "pipe"
    os.mkfifo(pipe)
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(workers.run, pipe.read_text)
        with pipe.open("w") as to_worker:
            with pytest.raises(WorkerLost):
                workers.run(os._exit, 1)
            to_worker.write("still here")
        assert waiting.result() == "still here"
    with pytest.raises(ValueError, match="invalid literal"):
        workers.run(int, "x")
    first = workers.run(os.getpid)
    assert workers.run(os.getpid) == first != os.getpid()
    os.kill(first, signal.SIGKILL)
    os.waitid(os.P_PID, first, os.WEXITED | os.WNOWAIT)
    second = workers.run(os.getpid)
    workers.close()
    assert not any(map(psutil.pid_exists, (first, second)))


def test_an_idle_worker_ends_and_closing_ends_a_busy_one(monkeypatch):
    monkeypatch.setattr("storage.workers._IDLE_SECONDS", 0.05)
    workers, others = Workers(), set(workers_of())
    pid = workers.run(os.getpid)
    eventually(lambda: not psutil.pid_exists(pid))
    threading.Thread(target=lambda: eventually(lambda: set(workers_of()) - others) and workers.close()).start()
    with pytest.raises(WorkerLost):
        workers.run(time.sleep, 600)
    assert set(workers_of()) <= others


def test_a_busy_worker_does_not_outlive_a_killed_service(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    code = f"import pathlib, storage.workers as w; w.Workers().run(pathlib.Path({str(pipe)!r}).read_text)"
    with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parents[2]) as service, pipe.open("w"):
        [worker] = workers_of(service.pid)
        service.kill()
        eventually(lambda: not command_of(worker))


def test_the_export_of_a_completed_run_makes_duckdb_keep_nothing_of_other_commits(lab):
    stored = lab.service.database
    run = stored.transact(runs.find, "default", lab.complete()["id"])

    def commit_meanwhile(cursor, run, file):
        scalar(cursor, "SELECT count(*) FROM runs")
        for number in range(40):
            stored.transact(scalar, "UPDATE runs SET in_flight = ? WHERE id = ?", [number % 2 == 0, run.id])
        return scalar(cursor, "SELECT memory_usage_bytes FROM duckdb_memory() WHERE tag = 'TRANSACTION'")

    kept, kept_for_a_snapshot = (
        asyncio.run(exports.written(stored, commit_meanwhile, replace(run, status=status), None))
        for status in ("completed", "running")
    )
    assert kept < 1_000_000 < kept_for_a_snapshot


@pytest.mark.parametrize("path", ["responses?format=jsonl", "responses?format=csv", "export", "bundle"])
def test_a_run_that_is_deleted_during_a_long_export_gives_no_short_file(lab, monkeypatch, path):
    run, export = lab.complete(), database.Database.export

    async def after_a_deletion(self, *job):
        await asyncio.to_thread(lambda: succeeded(lab.http.delete(f"/runs/{run['id']}")))
        return await export(self, *job)

    monkeypatch.setattr(database.Database, "export", after_a_deletion)
    assert "was deleted while" in problem(lab.http.get(f"/runs/{run['id']}/{path}"), 404)["detail"]


def test_the_export_of_a_run_that_is_resumed_meanwhile_has_the_calls_that_are_asked_again(lab, monkeypatch):
    stored, write_csv = lab.service.database, FlatTable.write_csv
    number = stored.transact(runs.find, "default", (run := lab.complete(model="sim/resumed"))["id"]).number
    stored.transact(runs.change, number, status="cancelled")

    def after_a_resume(*arguments):
        stored.transact(results.forget, number, [3, 4])
        write_csv(*arguments)

    lab.service.runner._completed.clear()
    monkeypatch.setattr(FlatTable, "write_csv", after_a_resume)
    monkeypatch.setattr(database, "LONG_SECONDS", 0)
    assert len(list(csv.DictReader(io.StringIO(lab.export(run, "csv").decode())))) == run["progress"]["planned"]
