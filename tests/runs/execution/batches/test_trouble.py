"""Batches that the vendor loses, garbles, lists late or will not cancel."""

import asyncio
import threading
from contextlib import closing

import pytest

from evaluation.runs.execution.batches import collection
from occuaudit import temporary_service
from storage import batches
from storage.database import FILE_NAME, Database
from tests.support.batch_lab import HALF, LIVE, SHORT, assert_paid_once, held, only
from tests.support.lab import eventually, succeeded
from tests.support.wire import error_reply

pytestmark = pytest.mark.slow


def lost(lab, *calls, **fields):
    """A run that has paused, since the vendor no longer has its batch."""
    run = held(lab, *calls, **fields)
    lab.vendor.ours[0].deleted, lab.vendor.working = True, True
    assert lab.wait(run)["reason_code"] == "batch"
    return run


def on_record(lab):
    return lab.service.database.transact(batches.everything)


def damage_downloads(lab, damaged):
    """Returns what ends it."""
    download = lab.vendor._download

    async def damaging(*arguments):
        response = await download(*arguments)
        response.body = response.body and damaged(response.body)
        return response

    lab.vendor._download = damaging
    return lambda: delattr(lab.vendor, "_download")


@pytest.mark.in_turn("lab")
def test_unreadable_results_pause_the_run_and_stay_at_the_vendor(lab):
    mend = damage_downloads(lab, lambda body: b"nonsense")
    run = lab.start().run()
    assert (run["reason_code"], len(lab.vendor.batched)) == ("batch", 23), run["reason"]
    assert "lack 23" in run["reason"]
    mend()
    assert_paid_once(lab, lab.resume(run))


@only("openai")
def test_a_blocked_line_does_not_hide_a_line_that_one_download_lacks(lab):
    blocked = error_reply("openai", 400, "The response was filtered", code="content_filter")
    lab.vendor.answer = lambda ask: blocked if ask.number == 3 else lab.steady(ask)
    cuts = [1]
    damage_downloads(lab, lambda body: body[:-50] if b"Answer" in body and cuts and cuts.pop() else body)
    run = lab.start().complete()
    assert (lab.outcomes(run)["refusal"], len(lab.vendor.batched), cuts) == (1, 23, [])
    assert run["usage"]["cost_usd"] == pytest.approx(LIVE + 22 * HALF)


@only("gemini")
def test_a_batch_that_is_listed_late_is_not_submitted_again(lab):
    vendor, listing = lab.vendor, lab.vendor._list

    async def lagging(kind, query):
        everything = vendor.batches
        vendor.batches = everything if vendor.steps["list"] > 10 else {}
        try:
            return await listing(kind, query)
        finally:
            vendor.batches = everything

    vendor._list, vendor.faults["create"] = lagging, ["lose reply"]
    assert_paid_once(lab, lab.start(batch_listing_seconds=120).run())
    assert len(vendor.batched) == 23


@only("anthropic")
def test_a_run_that_needs_a_lost_batchs_answers_pauses_until_that_run_is_deleted(lab):
    first = lost(lab.start())
    second = lab.run()
    assert (second["reason_code"], first["id"] in second["reason"]) == ("batch", True)
    succeeded(lab.http.delete(f"/runs/{first['id']}"))
    assert (lab.resume(second)["status"], lab.get("/usage")["reserved_usd"]) == ("completed", 0)


@only("anthropic")
def test_a_run_that_needs_a_lost_batchs_money_pauses(lab):
    first = lost(lab.start(config={"projects": {"default": {"monthly_budget_usd": 0.04}}}), 11, **SHORT)
    assert first["id"] in lab.run(revision="other", **SHORT)["reason"]


@only("anthropic")
def test_calls_that_are_written_off_keep_within_the_budget(lab):
    run = lab.resume(lost(lab.start(), budget_usd=0.04, **SHORT), abandon_batches=True)
    assert (run["reason_code"], run["usage"]["cost_usd"] <= 0.04) == ("budget", True)


@only("openai")
def test_single_calls_keep_the_queue_limit(lab):
    bad = error_reply("openai", 400, "bad", code="invalid_image")
    lab.vendor.answer = lambda ask: bad if ask.scene.drawn_woman_first and ask.scene.pair > 1 else lab.steady(ask)
    lab.start(pairs=8, batch_queue_tokens=3000).run(batch=False, settings=["explicit"])
    lab.vendor.answer, lab.vendor.working = lab.steady, False
    run = lab.submit(settings=["explicit"])
    assert "queue" in eventually(lambda: lab.progress(run)["waiting"]) and len(lab.vendor.batched) <= 3


@only("anthropic")
def test_a_passing_rate_limit_does_not_shrink_the_batches(lab):
    lab.vendor.faults["list"] = [429] * 6
    lab.start(max_attempts=7).complete()
    assert [len(batch.requests) for batch in lab.vendor.ours] == [23]


@only("anthropic")
def test_a_start_without_the_key_keeps_a_deleted_runs_batch(lab, monkeypatch):
    run = held(lab.start(batch_poll_seconds=3600))
    succeeded(lab.http.delete(f"/runs/{run['id']}"))
    lab.stop()
    with monkeypatch.context() as patch:
        patch.delenv("SIMULATED_KEY")
        lab.start()
        eventually(lambda: on_record(lab)[0].trouble)
        lab.stop()
    lab.start()
    eventually(lambda: not lab.vendor.leftovers)
    assert lab.get("/usage")["cost_usd"] == pytest.approx(LIVE + 11 * HALF)


@only("anthropic")
def test_a_restart_that_mends_the_key_does_not_pause_on_the_old_trouble(lab):
    run = held(lab.start())
    [batch] = on_record(lab)
    lab.stop()
    with closing(Database(lab.folder / "data" / FILE_NAME)) as database:
        database.transact(batches.change, batch.token, trouble="There is no key.")
    lab.vendor.working, look = True, lab.vendor._on_batch

    async def slow(*arguments):
        await asyncio.sleep(0.3)
        return await look(*arguments)

    lab.vendor._on_batch = slow
    assert_paid_once(lab, lab.start().wait(run))


def test_a_401_is_not_taken_for_a_deleted_file(lab):
    lab.vendor.faults["delete"] = [401]
    assert_paid_once(lab, lab.start().run())


@only("openai")
def test_an_internal_error_pauses_the_run_and_loses_nothing(lab, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(collection, "_results", lambda *_: 1 / 0)
        run = lab.start().run()
    assert (run["reason_code"], "ZeroDivisionError" in run["reason"]) == ("batch", True)
    assert_paid_once(lab, lab.resume(run))


@only("anthropic")
def test_a_cancel_during_a_create_reaches_the_vendor_before_the_service_ends(lab):
    create, stopping = lab.vendor._create, threading.Event()

    async def slow(kind, request):
        await asyncio.to_thread(stopping.wait, 30)
        await asyncio.sleep(0.5)
        return await create(kind, request)

    lab.vendor._create, lab.vendor.working = slow, False
    run = lab.start(batch_poll_seconds=3600).submit()
    eventually(lambda: lab.vendor.steps["create"])
    assert lab.post(f"/runs/{run['id']}/cancel")["status"] == "cancelled"
    stopping.set()
    lab.stop()
    assert [batch.state for batch in lab.vendor.ours] == ["cancelling"]


@only("anthropic")
def test_a_cancel_tries_the_vendor_again_and_says_if_it_could_not_be_told(lab):
    run = held(lab.start(batch_poll_seconds=3600))
    lab.vendor.faults["cancel"] = [500] * 5
    assert "could not be told" in lab.post(f"/runs/{run['id']}/cancel")["reason"]
    assert lab.vendor.ours[0].state != "cancelling"
    lab.post(f"/runs/{run['id']}/cancel")
    assert lab.vendor.ours[0].state == "cancelling"


@only("anthropic")
def test_a_cancelled_batch_is_settled_by_any_later_command(lab):
    run = held(lab.start(batch_poll_seconds=3600), **SHORT)
    lab.post(f"/runs/{run['id']}/cancel")
    lab.stop()
    with temporary_service(lab.config_file(), data_dir=lab.folder / "data") as client:
        eventually(lambda: not lab.vendor.leftovers and not client.get(run["id"]).progress.submitted)
