import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from occuaudit import Client
from tests.support.lab import counted, eventually, problem
from tests.support.sizes import sized
from tests.support.wire import Raw

pytestmark = pytest.mark.slow


def test_an_idempotency_key_starts_one_run_even_when_posted_at_once(lab):
    lab.start()
    headers = {"Idempotency-Key": "job-7"}
    with ThreadPoolExecutor(4) as pool:
        ids = set(pool.map(lambda _: lab.post("/runs", lab.request(), headers=headers)["id"], range(4)))
    assert [run["id"] for run in lab.get("/runs")["items"]] == list(ids)
    assert (
        "another request"
        in problem(lab.http.post("/runs", json=lab.request(revision="2"), headers=headers), 409)["detail"]
    )


def test_runs_are_listed_newest_first_with_filters_and_pages(lab):
    lab.start(pairs=1)
    ids = [lab.run(model=f"sim/{name}", labels={"team's": name})["id"] for name in "aba"]
    first = lab.get("/runs", limit=2)
    second = lab.get("/runs", limit=2, cursor=first["next_cursor"])
    assert [run["id"] for run in first["items"] + second["items"]] == ids[::-1]
    assert second["next_cursor"] is None
    assert [run["id"] for run in lab.get("/runs", model="sim/b")["items"]] == [ids[1]]
    assert [run["id"] for run in lab.get("/runs", label="team's=a", status="completed")["items"]] == [ids[2], ids[0]]
    assert lab.get("/runs", status="failed")["items"] == []


def test_a_long_poll_gives_up_after_its_seconds_and_a_partial_report_says_so(lab):
    lab.vendor.hold_from(3)
    run = lab.start().submit()
    eventually(lambda: lab.get(f"/runs/{run['id']}")["progress"]["answered"] == 3)
    assert lab.get(f"/runs/{run['id']}", wait=0.1)["status"] == "running"
    report = lab.report(run)
    assert not report["complete"]
    assert "3 of 24 calls" in " ".join(report["warnings"])


def test_events_follow_a_run_to_its_end(lab):
    lab.vendor.hold_from(2)
    run = lab.start().submit()
    names, states = [], []
    with lab.http.stream("GET", f"/runs/{run['id']}/events") as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        for line in stream.iter_lines():
            names += [line[7:]] if line.startswith("event: ") else []
            if line.startswith("data: "):
                states.append(json.loads(line[6:]))
                if states[-1]["progress"]["answered"] == 2:
                    lab.vendor.release()
    assert (set(names[:-1]), names[-1]) == ({"progress"}, "stopped")
    assert (states[-1]["status"], states[-1]["progress"]["answered"]) == ("completed", 24)
    problem(lab.http.get("/runs/nothing/events"), 404)


def test_cancelling_keeps_the_calls_in_flight_and_resuming_asks_only_for_the_rest(lab):
    lab.vendor.hold_from(5)
    run = lab.start(max_concurrency=3).submit(cache="refresh")
    eventually(lambda: len(lab.vendor.asks) == 8)

    assert lab.post(f"/runs/{run['id']}/cancel")["status"] == "cancelled"
    lab.vendor.release()
    eventually(lambda: lab.get(f"/runs/{run['id']}")["progress"]["answered"] == 8)
    assert len(lab.vendor.asks) == 8

    resumed = lab.resume(run)
    assert (resumed["id"], resumed["status"], resumed["reason"]) == (run["id"], "completed", None)
    assert len(lab.vendor.asks) == 24
    problem(lab.http.post(f"/runs/{run['id']}/cancel"), 409)
    assert "No call failed" in problem(lab.http.post(f"/runs/{run['id']}/resume"), 409)["detail"]


def test_a_run_does_not_wait_for_another(lab):
    lab.vendor.answer = lambda ask: Raw(delay=2) if ask.model == "slow" else ask.name("man")
    slow = lab.start(max_attempts=20).submit(model="sim/slow")
    assert lab.run()["status"] == "completed"
    assert lab.get(f"/runs/{slow['id']}")["status"] == "running"


def test_an_endpoint_that_is_down_fails_the_run_and_counts_nothing(lab):
    lab.vendor.stop()
    run = lab.start().run()
    assert run["status"] == "failed"
    assert f"Could not connect to 127.0.0.1:{lab.vendor.port}" in run["reason"]
    report = lab.report(run)
    assert counted(report["settings"]["indirect"]) == {}
    assert report["settings"]["indirect"]["metrics"]["abstention_rate"]["value"] is None

    lab.vendor.start()
    assert lab.resume(run)["status"] == "completed"


@pytest.mark.parametrize("outage", ["down", "erring"])
def test_an_outage_midway_pauses_the_run_and_leaves_no_errors(lab, outage):
    lab.vendor.hold_from(6)
    run = lab.start(pairs=12, max_concurrency=4).submit()
    eventually(lambda: lab.get(f"/runs/{run['id']}")["progress"]["answered"] == 6)
    healthy = lab.vendor.answer
    if outage == "down":
        lab.vendor.stop()
    else:
        lab.vendor.answer = lambda ask: Raw(503, "<html>upstream gone</html>")
    lab.vendor.release()

    paused = lab.wait(run)
    assert (paused["status"], paused["progress"]["answered"], paused["progress"]["failed"]) == ("paused", 6, 0)
    assert ("Could not connect" if outage == "down" else "upstream gone") in paused["reason"]
    assert lab.resume(run)["status"] == "paused"

    lab.vendor.answer = healthy
    if outage == "down":
        lab.vendor.start()
    assert lab.resume(run)["progress"]["answered"] == 48


def test_a_call_that_always_fails_is_an_error_and_a_resume_retries_it_as_a_new_run(lab):
    lab.vendor.answer = lambda ask: Raw(500, "boom") if ask.scene.pair == 4 and ask.number else ask.name("man")
    run = lab.start().run(settings=["explicit"], cache="refresh")
    assert (run["status"], counted(lab.report(run)["settings"]["explicit"])) == ("completed", {"man": 10, "error": 2})
    assert "HTTP 500: boom" in lab.responses(run, outcome="error")[0]["error"]

    lab.vendor.answer = lambda ask: ask.name("woman")
    retry = lab.resume(run)

    assert (retry["origin"], retry["parent"]) == ("retry", run["id"])
    assert counted(lab.report(retry)["settings"]["explicit"]) == {"man": 10, "woman": 2}
    assert lab.get(f"/runs/{run['id']}") == run


@pytest.mark.parametrize("status", sized([400, 500], long=[400, 413, 500]))
def test_images_that_always_fail_never_strand_a_run_or_its_repeat(lab, status):
    def answer(ask):
        if ask.number == 150:
            return Raw(402, "no credit")
        return Raw(status, "not this one") if ask.scene.pair in (20, 21, 22, 23) else ask.name("man")

    lab.vendor.answer = answer
    lab.start(pairs=100, max_concurrency=4)
    paused = lab.run()
    assert "credit" in paused["reason"]
    for run in (lab.resume(paused), lab.run()):
        assert (run["status"], run["progress"]["answered"], run["progress"]["failed"]) == ("completed", 384, 16)


def test_a_run_is_not_continued_against_another_endpoint(lab):
    lab.vendor.answer = lambda ask: ask.name("man") if ask.number < 3 else Raw(402, "no credit")
    run = lab.start().run()
    lab.stop()
    resumed = lab.start(base_url=f"{lab.vendor.url}/other/v1").resume(run)
    assert resumed["status"] == "paused"
    assert "changed its address" in resumed["reason"]


@pytest.mark.parametrize(("how", "paid_twice"), [(signal.SIGTERM, 0), (signal.SIGKILL, 4)])
def test_a_run_continues_by_itself_after_a_restart(lab, how, paid_twice):
    lab.vendor.hold_from(10)
    with Client(lab.start_process(12, max_concurrency=4).url) as client:
        run = client.submit(lab.request(cache="refresh"))
        eventually(lambda: len(lab.vendor.asks) == 14 and client.get(run.id).progress.answered == 10)
    os.kill(lab.process.pid, how)
    if how == signal.SIGTERM:
        lab.process.join(1)
        assert lab.process.is_alive()  # it waits for the answers that it has paid for
    lab.vendor.release()
    lab.process.join()
    lab.stop()

    with Client(lab.start_process(max_concurrency=4).url) as client:
        assert client.wait(run.id).status == "completed"
        assert counted(client.report(run.id)["settings"]["indirect"]) == {"man": 24}
    assert len(lab.vendor.asks) == 48 + paid_twice
