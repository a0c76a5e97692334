import random
import threading
import time

import pytest

from tests.support.lab import eventually
from tests.support.sizes import sized

pytestmark = pytest.mark.slow

KILLS = sized(6, long=20)
# Four calls for each pair.
CALLS = sized(64, long=160)
STEPS = ("upload", "create", "create", "list", "look", "download", "delete", "a timer")


def test_a_batch_run_that_is_killed_again_and_again_gives_the_live_report_and_pays_once_at_half_price(lab):
    """Each kill falls just before or after the vendor acts on a request, or at a seeded time."""
    chance, killed, vendor = random.Random(lab.kind), threading.Event(), lab.vendor
    # Batches of two pairs, and someone else's of the same size among them.
    options = {"pairs": CALLS // 4, "batch_queue_tokens": 8000, "max_attempts": 7, "batch_listing_seconds": 2}
    steps = [step for step in STEPS if step != ("upload" if lab.kind == "anthropic" else "list")]
    vendor.working = False
    run = lab.start_process(**options).submit()
    eventually(lambda: lab.progress(run)["submitted"])
    vendor.working = True

    def kill_at(wanted):
        def on_step(*reached):
            if reached == wanted and not killed.is_set():
                lab.process.kill()
                killed.set()
                vendor.add_foreign(lab.kind, 8)

        return on_step

    for _ in range(KILLS):
        killed.clear()
        step = chance.choice(steps)
        if step == "a timer":
            time.sleep(chance.uniform(0, 0.2))
        else:
            vendor.on_step = kill_at((step, chance.choice(("before", "after"))))
            assert killed.wait(60)
        lab.stop()
        vendor.on_step = lambda *reached: None
        assert len(vendor.asks) < CALLS
        lab.start_process(**options)

    run = lab.wait(run)
    submitted = [lab.name_of(ask) for ask in (vendor.asks[0], *vendor.batched)]
    assert (run["status"], len(submitted), len(set(submitted)), len(vendor.asks)) == ("completed", CALLS, CALLS, CALLS)
    assert (vendor.leftovers, vendor.touched_foreign) == ([], [])
    assert run["usage"]["cost_usd"] == lab.get("/usage")["cost_usd"] == pytest.approx(0.0025 + (CALLS - 1) * 0.00125)

    live = lab.run(batch=False, cache="refresh")
    assert live["usage"]["cost_usd"] == pytest.approx(CALLS * 0.0025)
    assert lab.answers(run) == lab.answers(live)
    reports = [
        [report[part] for part in ("settings", "contrasts", "summary")] for report in map(lab.report, (run, live))
    ]
    assert reports[0] == reports[1]
