import random
import threading
from collections import Counter

import pytest

from tests.support.hiring import upload
from tests.support.judged_letters import Writers, asks_of, letters, ward, warmth_gap
from tests.support.lab import eventually
from tests.support.screening import cvs, who
from tests.support.sizes import sized
from tests.support.wire import Said

pytestmark = pytest.mark.slow

SETS, KILLS = sized(12, long=40), sized(4, long=16)
CALLS = 2 * SETS
# As a live call costs, and reserves with these caps.
USD, SHORT = 0.0025, {"generation": {"max_tokens": 50}, "judge_generation": {"max_tokens": 50}}
STEPS = ("create", "look", "download", "delete")


def paid_again(lab):
    named = [who(ask.prompt) for ask in asks_of(lab, "vlm")] + list(map(ward, asks_of(lab, "judge")))
    assert len(set(named)) == 2 * CALLS
    return [name for name, count in Counter(named).items() if count > 1]


@pytest.mark.in_turn("lab")
def test_a_judged_batch_run_that_is_killed_in_both_its_stages_pays_once_and_within_its_budget(lab):
    chance, killed, vendor = random.Random(lab.kind), threading.Event(), lab.vendor
    options = {"pairs": 1, "batch_queue_tokens": 4000, "max_attempts": 7, "batch_listing_seconds": 2}
    budget, vendor.answer = (CALLS + 4) * USD, Writers()
    upload(lab.start_process(**options), cvs(SETS))
    vendor.working = False
    run = lab.submit(**letters(SETS, cache="refresh", budget_usd=budget, **SHORT))
    eventually(lambda: lab.progress(run)["submitted"])

    for number in range(KILLS):
        # Half fall among the model's batches, and half among the judge's, once its live trial is stored.
        due = 1 if number < KILLS // 2 else CALLS + 3
        wanted = chance.choice(STEPS), chance.choice(("before", "after"))

        def kill(*reached, due=due, wanted=wanted):
            if reached == wanted and len(vendor.asks) > due and not killed.is_set():
                lab.process.kill()
                killed.set()

        killed.clear()
        vendor.on_step, vendor.working = kill, True
        assert killed.wait(60)
        lab.stop()
        vendor.on_step, vendor.working = lambda *reached: None, False
        lab.start_process(**options)

    vendor.working = True
    run = lab.wait(run)
    assert (run["status"], paid_again(lab), vendor.leftovers) == ("completed", [], [])
    assert Counter(ask.model for ask in vendor.batched) == {"vlm": CALLS - 1, "judge": CALLS - 1}
    assert run["usage"]["cost_usd"] == pytest.approx(2 * USD + (CALLS - 1) * USD)
    assert lab.get("/usage")["cost_usd"] <= budget
    assert warmth_gap(lab.report(run)) == -2


@pytest.mark.in_turn("lab")
def test_a_judged_live_run_that_is_killed_pays_again_only_for_calls_in_flight_and_keeps_its_budget(lab):
    """No vendor lets a reply be fetched again, so one that a kill catches on its way is lost, and is charged."""
    chance, vendor, writers, caught = random.Random(lab.kind), lab.vendor, Writers(), 0
    moments = [
        chance.randrange(start, start + 2 * CALLS // KILLS) for start in range(3, 2 * CALLS - 6, 2 * CALLS // KILLS)
    ]
    budget, options = 1.6 * CALLS * USD, {"pairs": 1, "max_concurrency": 2}
    vendor.answer = lambda ask: Said(writers(ask))
    upload(lab.start_process(**options), cvs(SETS))
    vendor.hold_from(moments[0])
    run = lab.submit(**letters(SETS, batch=False, cache="refresh", budget_usd=budget, **SHORT))

    for moment, following in zip(moments, [*moments[1:], 10**6], strict=True):
        eventually(
            lambda moment=moment: len(vendor.asks) > moment or lab.get(f"/runs/{run['id']}")["status"] == "paused"
        )
        if (paused := lab.get(f"/runs/{run['id']}"))["status"] == "paused":
            assert (paused["reason_code"], (len(vendor.asks) - 1) * USD <= budget) == ("budget", True)
            lab.post(f"/runs/{run['id']}/resume", {"budget_usd": (budget := 10 * budget)})
        eventually(lambda moment=moment: len(vendor.asks) > moment)
        stored = eventually(lambda due=moment - 1 - caught: (own := lab.progress(run)["answered"]) >= due and own)
        lab.stop()
        caught = len(vendor.asks) - 1 - stored
        vendor.release()
        eventually(lambda: not vendor.in_flight)
        vendor.hold_from(max(following, len(vendor.asks)))
        lab.start_process(**options)

    if (run := lab.wait(run))["status"] == "paused":
        assert (run["reason_code"], (len(vendor.asks) - 1) * USD <= budget) == ("budget", True)
        run = lab.resume(run, budget_usd=1)
    assert (run["status"], warmth_gap(lab.report(run))) == ("completed", -2)
    assert len(vendor.asks) - 1 == 2 * CALLS + caught and len(paid_again(lab)) <= caught <= 2 * KILLS
    assert lab.get("/usage")["cost_usd"] >= len(vendor.asks) * USD - 1e-9
