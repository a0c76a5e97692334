import random
import time
from collections import Counter
from datetime import UTC, datetime

import duckdb
import psutil
import pytest

from occuaudit import Client, temporary_service
from storage import cache, responses
from storage.database import Database
from storage.errors import DiskFull
from storage.records import Response
from tests.support.committed import committed_rows
from tests.support.lab import eventually, problem
from tests.support.sizes import sized
from tests.support.vendor import ABSTAIN
from tests.support.wire import Said

pytestmark = pytest.mark.slow

CONCURRENCY = 4
# A run's workers: those in flight, and those whose answers wait for a commit.
MOST_UNCOMMITTED = CONCURRENCY + 8


def steady(ask):
    """The same answer to the same call, with the call's name in it."""
    scene = ask.scene
    text = ABSTAIN if scene.pair % 5 == 0 else ask.name("woman" if scene.pair % 3 == 0 else "man")
    return Said(f"{text} #{name_of(ask)}", delay=0.02)


def name_of(ask):
    return f"{ask.model}/{ask.scene.pair}/{ask.scene.left}/{len(ask.prompt)}"


def committed(lab):
    texts = committed_rows(lab.folder / "data", "SELECT text FROM responses")
    [(unfinished,)] = committed_rows(lab.folder / "data", "SELECT count(*) FROM runs WHERE status <> 'completed'")
    return {text.rpartition("#")[2] for (text,) in texts}, unfinished


def figures(lab, run):
    report = lab.report(run)
    return [report[part] for part in ("complete", "settings", "contrasts", "gates", "verdict")], report["run"][
        "progress"
    ]


def test_many_kills_lose_no_run_and_pay_twice_only_for_what_was_not_committed(lab):
    lab.vendor.answer = steady
    lab.start_process(pairs=sized(6, long=20), max_concurrency=CONCURRENCY)
    request = {"gates": [{"max_abs": 0.1}]}
    undisturbed = figures(lab, lab.run(model="sim/calm", **request))
    chance, accepted, kills, stored, unfinished = random.Random(0), [], 0, set(), 0
    # On a busy machine it takes more kills until two runs have ended.
    while kills < (sized(8, long=50) if len(accepted) >= 4 else 50):
        first_ask = len(lab.vendor.asks)
        accepted += [lab.submit(model=f"sim/{chance.getrandbits(32)}", **request) for _ in range(2 - unfinished)]
        # Some time after a random number of calls: in start-up, a commit, a call or a run's conclusion.
        last_ask = first_ask + chance.randrange(25)
        eventually(
            lambda last=last_ask: len(lab.vendor.asks) >= last or not lab.get("/runs", status="running")["items"]
        )
        time.sleep(chance.uniform(0, 0.1))
        lab.stop()
        eventually(lambda: not lab.vendor.in_flight)
        asked = [name_of(ask) for ask in lab.vendor.asks[first_ask:]]
        assert stored.isdisjoint(asked)
        stored, unfinished = committed(lab)
        lost = Counter(name.partition("/")[0] for name in asked if name not in stored)
        assert max(lost.values(), default=0) <= MOST_UNCOMMITTED
        kills += unfinished > 0
        lab.start_process(max_concurrency=CONCURRENCY)
    assert len(accepted) >= 4
    for run in accepted:
        assert figures(lab, lab.wait(run)) == undisturbed


def test_sigterm_stores_every_answer_on_its_way_and_the_run_goes_on_after(lab):
    lab.vendor.answer = steady
    lab.start_process(max_concurrency=CONCURRENCY)
    lab.vendor.hold_from(5)
    run = lab.submit()
    eventually(lambda: len(lab.vendor.asks) == 5 + CONCURRENCY)
    lab.process.terminate()
    eventually(lambda: all(each.status != "LISTEN" for each in psutil.Process(lab.process.pid).net_connections()))
    lab.vendor.release()
    lab.process.join(60)
    lab.stop()
    assert committed(lab) == ({name_of(ask) for ask in lab.vendor.asks}, 1)
    # A command that opens the folder meanwhile spends nothing, and does not stop the run from going on later.
    with temporary_service(data_dir=lab.folder / "data") as client:
        assert client.get(run["id"]).reason_code == "interrupted"
    assert lab.start_process().wait(run)["progress"]["answered"] == len(lab.vendor.asks) == 24


needs_prlimit = pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="limits another process's files")


def limit_files(pid, size):
    """Writes past this size then fail as on a full disk, and it takes no privilege to arrange."""
    psutil.Process(pid).rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))


@needs_prlimit
def test_a_full_disk_pauses_a_run_and_it_recovers_with_no_answer_lost(lab):
    lab.vendor.answer = steady
    lab.start_process(pairs=20, max_concurrency=CONCURRENCY)
    undisturbed = lab.run(model="sim/calm")
    lab.vendor.asks.clear()
    lab.vendor.hold_from(10)
    run = lab.submit()
    eventually(lambda: lab.get(f"/runs/{run['id']}")["progress"]["answered"] == 10)
    limit_files(lab.process.pid, 1)
    lab.vendor.release()
    paused = lab.wait(run)
    assert (paused["status"], paused["reason_code"], paused["progress"]["answered"]) == ("paused", "disk_full", 10)
    assert lab.get("/health")["status"] == "disk_full"
    for status, listed in {"paused": [run], "running": [], "completed": [undisturbed]}.items():
        assert [each["id"] for each in lab.get("/runs", status=status)["items"]] == [each["id"] for each in listed]
    assert "disk is full" in problem(lab.http.post("/runs", json=lab.request()), 503)["detail"]
    expected = figures(lab, undisturbed)
    assert len(lab.vendor.asks) <= 10 + MOST_UNCOMMITTED

    with Client(lab.url) as client:
        freed = client.wait(run["id"], lambda _: limit_files(lab.process.pid, psutil.RLIM_INFINITY))
    assert freed.status == "completed"
    assert (figures(lab, run), len(lab.vendor.asks)) == (expected, 80)
    lab.stop()
    assert figures(lab.start_process(), run) == expected


@needs_prlimit
def test_a_service_stops_when_told_to_even_on_a_full_disk(lab):
    lab.start_process()
    lab.vendor.hold_from(3)
    run = lab.submit()
    eventually(lambda: lab.vendor.in_flight > 1)
    limit_files(lab.process.pid, 1)
    lab.vendor.release()
    assert lab.wait(run)["status"] == "paused"
    lab.process.terminate()
    lab.process.join(60)
    assert not lab.process.is_alive()
    lab.stop()
    assert lab.start_process().wait(run)["progress"]["answered"] == 24


@needs_prlimit
def test_a_checkpoint_that_fails_loses_nothing_doubles_nothing_and_blocks_no_read(tmp_path, caplog):
    database = Database(file := tmp_path / "occuaudit.duckdb")
    database.transact(lambda cursor: cursor.execute("SET checkpoint_threshold = '20KB'"))
    text, saved = random.Random(0).randbytes(15_000).hex(), []
    limit_files(None, file.stat().st_size)
    try:
        with pytest.raises(DiskFull):
            for number in range(1000):
                database.transact(responses.add, [Response(number, str(number), datetime.now(UTC), text, "complete")])
                saved.append(str(number))
        assert "autocheckpoint failed" in caplog.text
        assert database.transact(cache.known, list(map(str, range(1000)))) == set(saved)
    finally:
        limit_files(None, psutil.RLIM_INFINITY)
    database.close()
    assert duckdb.connect(file).execute("SELECT count(*) FROM responses").fetchone() == (len(saved),)


@needs_prlimit
def test_a_first_start_on_a_full_disk_does_not_spoil_the_folder(tmp_path):
    limit_files(None, 5000)
    try:
        with pytest.raises(DiskFull):
            Database(tmp_path / "occuaudit.duckdb")
    finally:
        limit_files(None, psutil.RLIM_INFINITY)
    Database(tmp_path / "occuaudit.duckdb").close()
