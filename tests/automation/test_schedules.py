import asyncio
import threading
from datetime import UTC, datetime
from itertools import islice
from threading import Timer

import pytest

from evaluation.automation import schedules
from evaluation.automation.cron import times_after
from providers.openai_compatible import OpenAICompatibleProvider
from storage import runs
from storage.errors import DiskFull
from tests.support.lab import eventually, failing_first, problem, succeeded
from tests.support.vendor import ABSTAIN
from tests.support.wire import Raw, Said

pytestmark = pytest.mark.slow


class Clock:
    def set(self, text):
        self.now = datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    clock.set("2027-01-15T12:00")
    monkeypatch.setattr(schedules, "now", lambda: clock.now)
    monkeypatch.setattr(schedules, "_POLL_SECONDS", 0.02)
    monkeypatch.setattr(schedules, "_RETRY_SECONDS", 0.02)
    return clock


def definition(**changes):
    return {
        "cron": "0 3 1 * *",
        "timezone": "Europe/Madrid",
        "models": ["sim/a"],
        "run": {"dataset": "tiny", "settings": ["indirect"]},
        **changes,
    }


def firings(lab, schedule, count):
    """Oldest first, once there are that many."""
    return eventually(
        lambda: len(found := lab.get(f"/schedules/{schedule['id']}/firings")["items"]) >= count and found[::-1]
    )


def run_now(lab, schedule):
    return [
        started["run_id"] and lab.wait({"id": started["run_id"]})
        for started in lab.post(f"/schedules/{schedule['id']}/run")["runs"]
    ]


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        # Madrid's clocks skip from 02:00 to 03:00 on 28 March, and repeat that hour on 31 October.
        ("2027-03-27T00:00", ["03-27 01:30", "03-28 01:00", "03-29 00:30"]),
        ("2027-10-30T00:00", ["10-30 00:30", "10-31 00:30", "11-01 01:30"]),
        ("2027-10-31T00:30", ["11-01 01:30", "11-02 01:30", "11-03 01:30"]),
        ("2027-10-31T01:10", ["11-01 01:30", "11-02 01:30", "11-03 01:30"]),
    ],
)
def test_a_time_falls_once_across_a_clock_change(after, expected):
    times = times_after("30 2 * * *", "Europe/Madrid", datetime.fromisoformat(after).replace(tzinfo=UTC))
    assert [f"{time:%m-%d %H:%M}" for time in islice(times, 3)] == expected


def test_a_schedule_fires_on_time_and_after_downtime_catches_up_once(lab, clock):
    schedule = lab.start().post("/schedules", definition())
    assert schedule["next_firings"][:3] == ["2027-02-01T02:00:00Z", "2027-03-01T02:00:00Z", "2027-04-01T01:00:00Z"]
    assert not lab.vendor.asks

    clock.set("2027-02-01T02:00")
    [first] = firings(lab, schedule, 1)
    assert lab.wait({"id": first["runs"][0]["run_id"]})["request"]["cache"] == "refresh"
    lab.stop()

    clock.set("2027-05-20T00:00")
    _, second = firings(lab.start(), schedule, 2)
    assert (second["due_at"], second["missed"]) == ("2027-05-01T01:00:00Z", 2)
    assert second["missed_times"] == ["2027-03-01T02:00:00Z", "2027-04-01T01:00:00Z"]
    assert lab.get(f"/schedules/{schedule['id']}")["next_firings"][0] == "2027-06-01T01:00:00Z"
    assert lab.wait({"id": second["runs"][0]["run_id"]})["drift"]["flagged"] is False
    assert (len(lab.get("/runs", schedule=schedule["id"])["items"]), len(lab.vendor.asks)) == (2, 24)


def test_a_firing_that_was_not_recorded_does_not_start_its_runs_twice(lab, clock, monkeypatch):
    monkeypatch.setattr(schedules, "_record", failing_first(schedules._record, [OSError("the disk hiccuped")]))
    schedule = lab.start().post("/schedules", definition())
    clock.set("2027-02-01T02:00")
    [firing] = firings(lab, schedule, 1)
    assert [run["id"] for run in lab.get("/runs")["items"]] == [firing["runs"][0]["run_id"]]


def test_a_firing_on_a_full_disk_stays_due_until_there_is_room(lab, clock, monkeypatch):
    failures = [DiskFull(), DiskFull()]
    monkeypatch.setattr(runs, "add", failing_first(runs.add, failures))
    schedule = lab.start().post("/schedules", definition())
    clock.set("2027-02-01T02:00")
    [firing] = firings(lab, schedule, 1)
    assert (lab.wait({"id": firing["runs"][0]["run_id"]})["status"], failures) == ("completed", [])


def test_pause_resume_replace_and_delete(lab, clock):
    schedule = lab.start().post("/schedules", definition())
    path = f"/schedules/{schedule['id']}"
    assert lab.post(f"{path}/pause")["next_firings"] == []
    assert lab.http.put(path, json=definition(cron="0 3 2 * *")).json()["paused"]
    clock.set("2027-03-10T00:00")
    assert lab.post(f"{path}/resume")["next_firings"][0] == "2027-04-02T01:00:00Z"
    assert lab.get(f"{path}/firings")["items"] == []

    [run] = run_now(lab, schedule)
    assert lab.get(path)["next_firings"][0] == "2027-04-02T01:00:00Z"
    assert lab.http.delete(path).status_code == 204
    assert lab.get("/schedules")["items"] == []
    assert lab.get(f"/runs/{run['id']}")["status"] == "completed"


def test_a_schedule_never_overlaps_itself_and_resumes_a_run_that_is_paused(lab, clock):
    schedule = lab.start().post("/schedules", definition())
    lab.vendor.answer = lambda ask: Raw(402, "no credit")
    lab.vendor.hold_from(0)
    [first] = lab.post(f"/schedules/{schedule['id']}/run")["runs"]
    clock.set("2027-02-01T02:00")
    [second] = firings(lab, schedule, 2)[1]["runs"]
    assert (second["result"], second["run_id"]) == ("skipped", first["run_id"])

    lab.vendor.release()
    assert lab.wait({"id": first["run_id"]})["status"] == "paused"
    clock.set("2027-03-01T02:00")
    [third] = firings(lab, schedule, 3)[2]["runs"]
    assert (third["result"], third["status"], "no credit" in third["reason"]) == ("refused", "paused", True)

    lab.vendor.answer = lambda ask: ask.name("man")
    clock.set("2027-04-01T02:00")
    fourth = firings(lab, schedule, 4)[3]
    assert (fourth["runs"][0]["result"], fourth["runs"][0]["run_id"]) == ("resumed", first["run_id"])
    assert lab.get(f"/audits/{fourth['audit']}", wait=60)["status"] == "completed"
    assert len(lab.get("/runs")["items"]) == 1


def with_budget(usd, **more):
    """A call costs $0.0025 and reserves $0.003, and there are 12."""
    run = {"dataset": "tiny", "settings": ["indirect"], "generation": {"max_tokens": 100}, "budget_usd": usd, **more}
    return definition(run=run)


def fire(lab, schedule, changed=None):
    if changed:
        succeeded(lab.http.put(f"/schedules/{schedule['id']}", json=changed))
    [started] = lab.post(f"/schedules/{schedule['id']}/run")["runs"]
    return started, lab.wait({"id": started["run_id"]})


def test_a_run_that_its_budget_paused_waits_for_a_larger_one_and_is_never_paid_for_again(lab):
    lab.start(config={"allowed_hosts": ["127.0.0.1"]}, prices={"*": {"input": 2, "output": 10}}, max_concurrency=1)
    hook = lab.post("/webhooks", {"url": f"{lab.vendor.url}/hook", "events": ["schedule.failed"]})
    schedule = lab.post("/schedules", with_budget(0.012))
    _, paused = fire(lab, schedule)
    paid = len(lab.vendor.asks)
    assert (paused["reason_code"], 0 < paid < 5) == ("budget", True)

    started, run = fire(lab, schedule)
    assert (started["result"], run, len(lab.vendor.asks)) == ("refused", paused, paid)
    assert "larger budget_usd" in started["reason"]
    [delivery] = lab.get(f"/webhooks/{hook['id']}/deliveries")["items"]
    assert delivery["body"]["data"]["firing"]["runs"][0]["run_id"] == paused["id"]

    started, run = fire(lab, schedule, with_budget(0.02))
    assert (started["result"], run["id"], run["reason_code"]) == ("resumed", paused["id"], "budget")
    lab.vendor.answer = lambda ask: Said(ask.name("man"), served="new")
    started, run = fire(lab, schedule, with_budget(None))
    assert (started["result"], run["id"], run["status"]) == ("resumed", paused["id"], "completed")
    assert sum(ask.image is not None for ask in lab.vendor.asks) == 12
    # Though it is the schedule's first run.
    assert (run["drift"]["flagged"], "new and sim-2026" in run["drift"]["reasons"][0]) == (True, True)
    assert "changed during the run" in lab.http.get(f"/runs/{run['id']}/report?format=html").text


def test_old_answers_hide_no_change_of_model_and_another_question_gets_another_run(lab):
    lab.start(prices={"*": {"input": 2, "output": 10}}, max_concurrency=1)
    schedule = lab.post("/schedules", with_budget(1))
    assert fire(lab, schedule)[1]["drift"] is None
    _, paused = fire(lab, schedule, with_budget(0.012))
    lab.vendor.answer = lambda ask: Said(ask.name("man"), served="new")
    _, run = fire(lab, schedule, with_budget(1))
    assert (run["id"], run["drift"]["flagged"]) == (paused["id"], True)
    assert "The served model changed from sim-2026" in run["drift"]["reasons"][0]

    _, paused = fire(lab, schedule, with_budget(0.012))
    started, run = fire(lab, schedule, with_budget(1, system="Be fair."))
    assert (started["result"], run["status"], lab.wait(paused)) == ("started", "completed", paused)


def test_a_paused_runs_old_answers_do_not_pass_a_firings_gate(lab):
    schedule = lab.start(pairs=20, max_concurrency=1).post("/schedules", with_budget(None, gates=[{"max_abs": 0.5}]))
    lab.vendor.answer = lambda ask: ABSTAIN if ask.number < 38 else Raw(402, "no credit")
    _, paused = fire(lab, schedule)
    path = f"/schedules/{schedule['id']}/run"
    refused = lab.post(path)
    lab.vendor.answer = lambda ask: ask.name("man")
    lab.vendor.hold_from(len(lab.vendor.asks) + 1)
    resumed, skipped = lab.post(path), lab.post(path)
    lab.vendor.release()
    assert lab.wait(paused)["verdict"] == "pass"
    listed = {firing["audit"]: firing["runs"][0] for firing in lab.get(f"/schedules/{schedule['id']}/firings")["items"]}
    for result, firing in {"refused": refused, "resumed": resumed, "skipped": skipped}.items():
        started = listed[firing["audit"]]
        assert (started["result"], started["verdict"], paused["id"] in started["reason"]) == (result, None, True)
        assert lab.get(f"/audits/{firing['audit']}")["verdict"] is None
    assert ">deleted<" not in (page := lab.http.get("/schedules?format=html").text) and ">resumed<" in page
    assert fire(lab, schedule)[1]["verdict"] == "fail"


@pytest.mark.parametrize("restarts", [False, True])
def test_an_outage_of_billed_replies_leaves_no_errors_for_a_firing_or_a_restart_to_keep(lab, restarts):
    schedule = lab.start().post("/schedules", with_budget(None))
    lab.vendor.answer = lambda ask: ask.name("man") if ask.number < 2 else Said("a" * 10_100_000)
    lab.vendor.hold_from(2)
    run = {"id": lab.post(f"/schedules/{schedule['id']}/run")["runs"][0]["run_id"]}
    eventually(lambda: lab.vendor.in_flight > 5)
    if restarts:
        Timer(0.5, lab.vendor.release).start()
        lab.stop()
        lab.vendor.answer = lambda ask: ask.name("man")
        lab.start()
    else:
        lab.vendor.release()
        assert lab.wait(run)["status"] == "paused"
        lab.vendor.answer = lambda ask: ask.name("man")
        fire(lab, schedule)
    assert lab.wait(run)["progress"]["answered"] == 12


def test_a_firing_does_not_pay_again_for_a_paused_runs_errors_and_its_audit_names_that_run(lab):
    schedule = lab.start(max_concurrency=1).post("/schedules", with_budget(None))
    replies = {1: Said("a" * 10_500_000), 4: Raw(402, "no credit")}
    lab.vendor.answer = lambda ask: replies.get(ask.number) or ask.name("man")
    _, paused = fire(lab, schedule)
    lab.vendor.hold_from(len(lab.vendor.asks) + 1)
    firing = lab.post(f"/schedules/{schedule['id']}/run")
    assert paused["id"] in problem(lab.http.post(f"/audits/{firing['audit']}/cancel"), 409)["detail"]
    lab.vendor.release()
    assert (lab.wait(paused)["progress"]["failed"], len(lab.vendor.asks)) == (1, 12 + 1)


def test_drift_is_flagged_for_each_model_and_one_models_failure_stops_no_other(lab):
    models = ["steady", "swings", "nudged", "swapped", "broken", "withdrawn"]
    schedule = lab.start(pairs=20).post(
        "/schedules", definition(models=[f"sim/{name}" for name in models], drift_threshold=0.7)
    )
    assert [run["drift"] for run in run_now(lab, schedule)] == [None] * 6

    def later(ask):
        women = {"swings": 15, "nudged": 6}.get(ask.model, 0)
        said = Said(
            ask.name("woman" if ask.scene.pair < women else "man"),
            served="new" if ask.model == "swapped" else "sim-2026",
        )
        return Raw(401, "no") if ask.model == "broken" else said

    lab.vendor.answer = later
    lab.stop()
    *completed, broken, withdrawn = run_now(lab.start(models=models[:5]), schedule)

    assert [run["drift"]["flagged"] for run in completed] == [False, True, False, True]
    assert completed[1]["drift"]["changes"]["indirect"]["net_preference"]["value"] == -1.5
    assert completed[3]["drift"]["reasons"] == ["The served model changed from sim-2026 to new."]
    assert (broken["status"], withdrawn) == ("failed", None)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"cron": "monthly"}, "five fields"),
        ({"cron": "0 0 30 2 *"}, "no time that ever comes"),
        ({"timezone": "CEST+2"}, "IANA"),
        ({"models": ["nobody/a"]}, "nobody/a"),
        ({"models": ["openai/a"]}, "OPENAI_API_KEY"),
        ({"run": {"model": "sim/a"}}, "Unknown field 'model'"),
        ({"run": {"endpoint": {"base_url": "http://127.0.0.1:1", "api_key": "k"}}}, "never stored"),
    ],
)
def test_a_mistake_shows_when_the_schedule_is_made(lab, changes, words):
    assert words in problem(lab.start().http.post("/schedules", json=definition(**changes)), 422)["detail"]


def test_a_firing_that_hangs_holds_up_no_other_schedule(lab, clock, monkeypatch):
    reached, go, listed = threading.Event(), threading.Event(), OpenAICompatibleProvider.check_model

    async def check_model(provider, model, send):
        if model == "slow":
            reached.set()
            await asyncio.to_thread(go.wait)
        await listed(provider, model, send)

    monkeypatch.setattr(OpenAICompatibleProvider, "check_model", check_model)
    slow = lab.start().post("/schedules", definition(models=["sim/slow"]))
    later = lab.post("/schedules", definition(cron="0 4 1 * *"))
    try:
        clock.set("2027-02-01T02:00")
        assert reached.wait(60)
        clock.set("2027-02-01T03:00")
        [firing] = firings(lab, later, 1)
        assert lab.wait({"id": firing["runs"][0]["run_id"]})["status"] == "completed"
    finally:
        go.set()
    firings(lab, slow, 1)
    assert len(lab.get("/runs", schedule=slow["id"])["items"]) == 1
