"""Retries of a completed run's errors: each is paid for once, and under the limits that the run had."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.lab import problem, succeeded
from tests.support.wire import error_reply

pytestmark = pytest.mark.slow

PRICES, CALL_USD = {"*": {"input": 2, "output": 10}}, 0.0025
# Twelve calls, each of which reserves about $0.003.
RUN = {"dataset": "tiny", "settings": ["indirect"], "generation": {"max_tokens": 100}, "cache": "refresh"}


@pytest.fixture
def failing(lab):
    """The pairs whose first image has no answer."""
    pairs = {2, 3}
    bad = error_reply("openai-compatible", 500, "boom")
    lab.vendor.answer = lambda ask: bad if ask.scene.pair in pairs and ask.scene.drawn_woman_first else ask.name("man")
    lab.start(prices=PRICES)
    return pairs


def paid_calls(lab):
    return round(lab.get("/usage")["cost_usd"] / CALL_USD)


def page(lab, run):
    return lab.http.get(f"/runs/{run['id']}?format=html").text


def audit_of_one(lab, budget_usd):
    audit = lab.post("/audits", {"models": ["sim/vlm"], "run": RUN, "budget_usd": budget_usd})
    return audit, lab.wait({"id": audit["runs"][0]["run_id"]})


def test_resuming_a_run_again_goes_on_from_its_retry(lab, failing):
    run = lab.complete(**RUN)
    rescore = lab.post(f"/runs/{run['id']}/rescore")
    failing.remove(2)
    first = lab.resume(run)
    assert "Retry the failed calls" in page(lab, first)
    for earlier in (run, rescore):
        assert "Retry the failed calls" not in page(lab, earlier) and first["id"] in page(lab, earlier)
    failing.clear()
    second = lab.resume(rescore)
    assert (second["parent"], second["progress"]["failed"]) == (first["id"], 0)
    assert [lab.resume(earlier) for earlier in (run, rescore, first)] == [second] * 3
    problem(lab.http.post(f"/runs/{second['id']}/resume"), 409)
    assert paid_calls(lab) == 12


def test_resumes_at_one_moment_make_one_retry_and_a_cancelled_one_is_continued(lab, failing):
    run = lab.complete(**RUN)
    line = [run, run, lab.post(f"/runs/{run['id']}/rescore")]
    failing.clear()
    lab.vendor.hold_from(0)
    with ThreadPoolExecutor() as threads:
        [retry_id] = set(threads.map(lambda each: lab.post(f"/runs/{each['id']}/resume")["id"], line))
    problem(lab.http.post(f"/runs/{run['id']}/resume", json={"budget_usd": 1}), 409)
    lab.post(f"/runs/{retry_id}/cancel")
    lab.vendor.release()
    assert (lab.resume(run)["id"], paid_calls(lab)) == (retry_id, 12)


@pytest.mark.parametrize("original_is_deleted", [False, True])
def test_a_retry_from_a_rescore_is_under_the_audits_budget_and_in_its_document(lab, failing, original_is_deleted):
    audit, run = audit_of_one(lab, 0.0295)
    rescore = lab.post(f"/runs/{run['id']}/rescore")
    if original_is_deleted:
        succeeded(lab.http.delete(f"/runs/{run['id']}"))
    failing.clear()
    retry = lab.resume(rescore)
    assert (rescore["audit"], retry["audit"], retry["reason_code"]) == (None, audit["id"], "budget")
    lab.post(f"/audits/{audit['id']}/resume", {"budget_usd": 1})
    audit = lab.get(f"/audits/{audit['id']}", wait=60)
    assert (audit["runs"][0]["run_id"], audit["cost_usd"]) == (retry["id"], pytest.approx(12 * CALL_USD))


@pytest.mark.parametrize(("budget_usd", "status"), [(0.015, "paused"), (0.0295, "completed")])
def test_a_run_stays_under_its_deleted_audits_budget_until_it_is_given_its_own(lab, failing, budget_usd, status):
    audit, run = audit_of_one(lab, budget_usd)
    assert run["status"] == status
    succeeded(lab.http.delete(f"/audits/{audit['id']}"))
    failing.clear()
    lab.stop()
    lab.start(prices=PRICES)
    paused = lab.resume(run)
    assert (paused["reason_code"], paused["audit"]) == ("budget", None) and "is deleted" in paused["reason"]
    assert paid_calls(lab) * CALL_USD <= budget_usd and 'name="budget_usd"' in page(lab, paused)
    assert (lab.resume(paused, budget_usd=1)["status"], paid_calls(lab)) == ("completed", 12)
