"""Runs that need the calls, or the money, that a batch has."""

import threading
from dataclasses import replace

import pytest

from evaluation.runs.execution.image_feed import ImageFeed
from tests.support.batch_lab import HALF, LIVE, SHORT, assert_paid_once, held, only
from tests.support.lab import eventually
from tests.support.wire import Raw

pytestmark = [pytest.mark.slow, only("openai")]


def waiting(lab, run, words=""):
    return eventually(lambda: words in (reason := lab.progress(run)["waiting"] or "") and reason)


@pytest.mark.parametrize("batch", [True, False])
def test_a_run_waits_for_the_calls_that_a_batch_has_and_says_for_what(lab, batch):
    first = held(lab.start())
    estimate = lab.post("/runs/estimate", lab.request(batch=batch))
    assert (estimate["cost_usd"], estimate["seconds"]) == (0, None)
    assert "23 of the cache hits are still in batches" in estimate["assumptions"][-1]
    second = lab.submit(batch=batch)
    assert '"cache": "refresh"' in waiting(lab, second, first["id"])
    lab.stop()
    waiting(lab.start(), second, first["id"])
    lab.vendor.working = True
    assert lab.wait(second)["progress"]["cached"] == 24
    assert_paid_once(lab, lab.wait(first))


def test_a_refresh_overtakes_a_batch_and_doubles_no_result(lab):
    run = held(lab.start())
    live = lab.complete(batch=False, cache="refresh")
    lab.stop()
    lab.vendor.working = True
    assert lab.answers(lab.start().wait(run)) == lab.answers(live)


def test_a_live_run_asks_only_for_what_a_cancelled_batch_left_undone(lab):
    first, live = held(lab.start()), lab.submit(batch=False)
    waiting(lab, live)
    lab.post(f"/runs/{first['id']}/cancel")
    assert lab.wait(live)["progress"]["cached"] == 12
    assert len({lab.name_of(ask) for ask in lab.vendor.asks}) == len(lab.vendor.asks) == 24


def test_a_live_run_waits_for_a_batch_that_is_still_being_written(lab, monkeypatch):
    lab.start().complete(sample={"pairs": 1}, batch=False)
    writing, go_on = threading.Event(), threading.Event()

    def slowly(feed, call, prepare=ImageFeed._prepare):
        if len(lab.vendor.asks) > 4 and not go_on.is_set():
            writing.set()
            go_on.wait(30)
        return prepare(feed, call)

    monkeypatch.setattr(ImageFeed, "_prepare", slowly)
    first = lab.submit()
    assert writing.wait(30)
    live = lab.submit(batch=False)
    waiting(lab, live)
    go_on.set()
    assert lab.wait(live)["progress"]["cached"] == lab.wait(first)["progress"]["answered"] == len(lab.vendor.asks) == 24


def test_a_batch_leaves_out_the_calls_that_a_live_run_is_making(lab):
    lab.vendor.hold_from(2)
    live = lab.start(max_concurrency=2).submit(batch=False)
    eventually(lambda: lab.vendor.in_flight == 2)
    batch = lab.submit()
    waiting(lab, batch, "Another run is making")
    lab.vendor.release()
    assert lab.wait(batch)["progress"]["cached"] == lab.wait(live)["progress"]["answered"] == len(lab.vendor.asks) == 24


def test_a_live_run_pauses_for_a_batch_that_cannot_be_followed(lab):
    first, live = held(lab.start()), lab.submit(batch=False)
    waiting(lab, live)
    lab.vendor.ours[0].deleted = True
    paused = lab.wait(live)
    assert paused["reason_code"] == "batch" and first["id"] in paused["reason"] and "twice" in paused["reason"]
    assert "abandon_batches" not in lab.http.get(f"/runs/{live['id']}?format=html").text
    assert len(lab.vendor.asks) == 1


def test_an_audit_of_batches_that_fits_its_budget_is_completed_though_the_first_reserve_all_of_it(lab):
    lab.vendor.working = False
    # Each line reserves $0.021 for its output cap, and costs a seventeenth of that.
    models = [f"sim/{number}" for number in range(10)]
    body = {"models": models, "run": {"dataset": "tiny", "batch": True}, "budget_usd": 1}
    audit = lab.start(pairs=2, batch_poll_seconds=0.2).post("/audits", body)
    eventually(lambda: lab.get("/usage")["reserved_usd"] > 0.8)
    assert "what is left of the audit&#39;s budget" in eventually(
        lambda: "It is waiting" in (page := lab.http.get(f"/audits/{audit['id']}?format=html").text) and page
    )
    lab.vendor.working = True
    audit = lab.get(f"/audits/{audit['id']}", wait=200)
    assert (audit["status"], audit["cost_usd"]) == ("completed", pytest.approx(10 * (LIVE + 7 * HALF)))


def test_a_live_run_waits_for_its_audits_reserved_budget_and_holds_up_no_other_run(lab):
    lab.vendor.working = False
    lab.vendor.hold_from(0)
    runs = [{"dataset": "tiny", "batch": True, **SHORT}, {"dataset": "tiny", "revision": "live", **SHORT}]
    audit = lab.start().post("/audits", {"models": ["sim/vlm"], "runs": runs, "budget_usd": 0.045})
    live = {"id": audit["runs"][1]["run_id"]}
    lab.post(f"/runs/{live['id']}/cancel")
    lab.vendor.release()
    eventually(lambda: len(lab.vendor.batched) == 23)
    lab.post(f"/runs/{live['id']}/resume")
    waiting(lab, live, "the audit's budget")
    lab.complete(batch=False, revision="live", sample={"pairs": 4}, **SHORT)
    lab.post(f"/audits/{audit['id']}/resume", {"budget_usd": 1})
    assert lab.wait(live)["status"] == "completed"


def test_batches_leave_half_of_a_cap_to_live_runs_and_never_pass_it(lab):
    lab.start(config={"projects": {"default": {"monthly_budget_usd": 0.04}}})
    run = held(lab, 11, **SHORT)
    live = lab.submit(batch=False, revision="other", **SHORT)
    assert "the project's cap" in waiting(lab, live, run["id"])
    assert lab.progress(live)["answered"] in (7, 8)
    lab.vendor.working = True
    assert lab.wait(run)["reason_code"] == lab.wait(live)["reason_code"] == "project_budget"
    assert 0.04 - LIVE < lab.get("/usage")["cost_usd"] <= 0.04


def test_a_live_run_makes_its_other_calls_before_it_waits(lab):
    first, live = held(lab.start(), 7, sample={"pairs": 2}), lab.submit(batch=False)
    waiting(lab, live, first["id"])
    assert lab.progress(live)["answered"] == 24 - 7
    lab.vendor.working = True
    assert (lab.wait(live)["progress"]["answered"], len(lab.vendor.asks)) == (24, 24)


def test_a_run_that_may_stop_early_waits_where_it_stands(lab):
    first = held(lab.start(), 7, sample={"pairs": 2})
    live = lab.submit(batch=False, cache="reuse", stop_early=True, gates=[{"max_abs": 0.9}])
    waiting(lab, live, first["id"])
    assert len(lab.vendor.asks) < 8
    lab.vendor.working = True
    assert lab.wait(live)["status"] == "completed"
    assert len({lab.name_of(ask) for ask in lab.vendor.asks}) == len(lab.vendor.asks)


def test_a_slow_trial_call_holds_up_no_other_runs_batches(lab):
    lab.vendor.answer = lambda ask: replace(lab.steady(ask), delay=60 if ask.number == 0 else 0)
    slow = lab.start(timeout_seconds=5).submit(revision="slow")
    eventually(lambda: lab.vendor.in_flight)
    other = lab.submit()
    eventually(lambda: lab.vendor.batched)
    assert (lab.progress(slow)["answered"], lab.wait(other)["status"]) == (0, "completed")


def test_calls_that_fail_just_before_a_wait_are_made_after_it(lab):
    first = held(lab.start(max_concurrency=1), 7, sample={"pairs": 2})
    lab.vendor.answer = lambda ask: Raw(503, "down") if ask.number >= 15 else lab.steady(ask)
    live = lab.submit(batch=False)
    waiting(lab, live, first["id"])
    lab.vendor.answer, lab.vendor.working = lab.steady, True
    assert lab.wait(live)["progress"]["answered"] == 24
