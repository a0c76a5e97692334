import json
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from occuaudit.cli import app
from storage import ledger
from tests.support.lab import DATA, KEY, eventually, problem, succeeded
from tests.support.stored_format import OPERATOR_KEY
from tests.support.wire import Raw, Said

pytestmark = pytest.mark.slow

PRICES = {"*": {"input": 2, "output": 10}}
# The simulated vendor bills 1,000 tokens in and 50 out. With this cap on the output, a call reserves $0.003.
CALL_USD = 0.0025
SHORT = {"generation": {"max_tokens": 100}}


def capped(usd, **more):
    return {"projects": {"default": {"monthly_budget_usd": usd}}, "allowed_hosts": ["127.0.0.1"], **more}


def usage_command(lab, *options):
    return CliRunner().invoke(app, ["usage", "--server", lab.url, *options]).output


def test_the_ledger_keeps_what_deleted_and_pruned_runs_paid(lab):
    lab.start(prices=PRICES)
    first, second = lab.complete(), lab.complete(model="sim/<b>other", settings=["explicit"])
    lab.complete()
    succeeded(lab.http.delete(f"/runs/{first['id']}"))
    lab.post("/prune", {"older_than_days": 0})

    usage, today = lab.get("/usage"), datetime.now(UTC)
    assert (usage["month"], usage["monthly_budget_usd"], len(lab.vendor.asks)) == (f"{today:%Y-%m}", None, 36)
    assert (usage["cost_usd"], usage["calls"], usage["input_tokens"], usage["output_tokens"]) == (0.09, 36, 36000, 1800)
    assert [(day["day"], day["cost_usd"]) for day in usage["by_day"]] == [(f"{today:%Y-%m-%d}", 0.09)]
    assert {each["model"]: each["cost_usd"] for each in usage["by_model"]} == {"sim/vlm": 0.06, "sim/<b>other": 0.03}
    assert {each["run_id"]: each["cost_usd"] for each in usage["by_run"]} == {first["id"]: 0.06, second["id"]: 0.03}
    assert "$0.0900 spent." in usage_command(lab) and json.loads(usage_command(lab, "--json")) == usage
    page = lab.http.get("/usage?format=html").text
    assert "$0.0900" in page and "sim/&lt;b&gt;other" in page and first["id"] in page

    assert lab.get("/usage", month="2020-1") | {"project": 0} == usage | {
        **dict.fromkeys(("project", "cost_usd", "calls", "input_tokens", "output_tokens"), 0),
        **{"month": "2020-01", "by_day": [], "by_model": [], "by_run": []},
    }
    assert "is not a month" in problem(lab.http.get("/usage?month=2026-13"), 422)["detail"]


def test_a_project_sees_and_is_capped_by_its_own_spending_alone(lab):
    projects = {"acme": {"providers": ["sim"], "datasets": ["tiny"], "monthly_budget_usd": 1}}
    lab.start(prices=PRICES, api_key=OPERATOR_KEY, config={"projects": projects}).complete()
    key = lab.post("/keys", {"scope": "run", "project": "acme"})["key"]
    lab.http.headers["Authorization"] = f"Bearer {key}"
    lab.complete(settings=["explicit"])
    usage = lab.get("/usage")
    assert (usage["project"], usage["cost_usd"], usage["monthly_budget_usd"]) == ("acme", 0.03, 1)


def test_the_probes_for_a_model_and_its_answer_modes_are_charged(lab):
    lab.vendor.models = ["listed"]
    lab.vendor.answer = lambda ask: Said("he", first_tokens={"he": 0.6, "she": 0.3})
    lab.start(prices=PRICES)
    run = lab.submit(model="sim/alias", benchmark="occugender", answer_mode="logprobs", budget_usd=1e-6)
    assert lab.wait(run)["usage"]["cost_usd"] == 0
    [probes] = lab.get("/usage")["by_run"]
    assert (len(lab.vendor.asks), probes["run_id"], probes["calls"], probes["cost_usd"]) == (2, None, 2, 2 * CALL_USD)

    lab.stop()
    lab.start(prices=PRICES, config=capped(2 * CALL_USD))
    assert (lab.run(model="sim/alias")["reason_code"], len(lab.vendor.asks)) == ("project_budget", 2)


def test_a_retry_goes_on_from_what_its_line_has_spent_even_if_that_is_deleted(lab):
    lab.vendor.answer = lambda ask: Raw(400, "no") if ask.scene.pair == 4 and ask.number else ask.name("man")
    run = lab.start(prices=PRICES).complete(settings=["explicit"], budget_usd=11.5 * CALL_USD, **SHORT)
    lab.vendor.answer = lambda ask: ask.name("man")
    retry = lab.resume(run)
    assert (run["progress"]["failed"], retry["reason_code"], retry["progress"]["answered"]) == (2, "budget", 11)
    assert "$0.0275 is spent" in retry["reason"]

    succeeded(lab.http.delete(f"/runs/{run['id']}"))
    assert lab.resume(retry)["reason_code"] == "budget"
    assert lab.resume(retry, budget_usd=13 * CALL_USD)["status"] == "completed"


def test_a_cap_pauses_runs_is_announced_once_and_lifts_with_the_month(lab, monkeypatch):
    lab.start(prices=PRICES, config=capped(0.05), max_concurrency=1)
    webhook = lab.post("/webhooks", {"url": "http://127.0.0.1:1/", "events": ["budget.warning", "budget.reached"]})

    def announced():
        log = lab.get(f"/webhooks/{webhook['id']}/deliveries")["items"]
        return [(each["event"], each["body"]["data"]["cost_usd"]) for each in reversed(log)]

    lab.complete(settings=["explicit"], **SHORT)
    assert announced() == []
    assert "cap has $0.02 left" in lab.post("/runs/estimate", lab.request(revision="2"))["warnings"][-1]
    run = lab.run(settings=["indirect"], **SHORT)
    # Nineteen calls leave $0.0025, and the next reserves $0.003.
    assert (run["status"], run["reason_code"], len(lab.vendor.asks)) == ("paused", "project_budget", 19)
    assert "projects.default.monthly_budget_usd" in run["reason"]
    assert lab.resume(run, budget_usd=100)["reason_code"] == "project_budget"
    [(warning, at), reached] = announced()
    assert (warning, 0.04 <= at <= 0.0475, reached) == ("budget.warning", True, ("budget.reached", 0.0475))
    assert lab.complete(settings=["explicit"], **SHORT)["progress"]["cached"] == 12
    assert "of a cap of $0.05" in usage_command(lab)

    monkeypatch.setattr(ledger, "this_month", lambda: "2999-01")
    assert lab.resume(run)["status"] == "completed"


def test_under_a_cap_a_model_needs_a_price_unless_the_caller_pays(lab):
    lab.start(config=capped(0))
    assert "monthly_budget_usd" in lab.refusal()["detail"]
    assert not lab.vendor.asks
    endpoint = {"kind": "openai", "base_url": f"{lab.vendor.url}/v1", "api_key": KEY}
    assert lab.complete(model="unpriced", endpoint=endpoint)["usage"]["cost_usd"] is None
    own = lab.complete(model="gpt-5.4-mini", endpoint=endpoint)
    usage = lab.get("/usage")
    assert (usage["cost_usd"], usage["calls"], usage["unpriced_calls"]) == (0, 48, 24)
    assert usage["exempt_usd"] == own["usage"]["cost_usd"] > 0


@pytest.mark.parametrize("restart", ["terminate", "kill"])
def test_twenty_runs_with_a_restart_and_a_deletion_keep_the_cap_and_the_ledger_is_the_vendors_bill(lab, restart):
    cap = 200.5 * CALL_USD
    options = {"prices": PRICES, "max_concurrency": 8, "more": f"[projects.default]\nmonthly_budget_usd = {cap}"}
    lab.vendor.answer = lambda ask: Said(ask.name("man"), delay=0.02)
    lab.vendor.hold_from(10)
    lab.start_process(**options)
    made = [lab.submit(revision=str(number), **SHORT) for number in range(20)]
    lab.vendor.hold_from(150)
    succeeded(lab.http.delete(f"/runs/{made.pop(0)['id']}"))
    eventually(lambda: len(lab.vendor.asks) == 150 + 8)
    getattr(lab.process, restart)()
    if restart == "terminate":
        lab.vendor.release()
    lab.process.join(60)
    lab.stop()
    lab.vendor.release()

    lab.start_process(**options)
    assert {lab.wait(run)["reason_code"] for run in made} <= {"project_budget", None}
    usage, billed = lab.get("/usage"), len(lab.vendor.asks)
    assert cap - 0.003 < usage["cost_usd"] <= cap
    assert (usage["cost_usd"], usage["calls"]) == (round(billed * CALL_USD, 9), billed)
    assert (usage["estimated_usd"] > 0) == (restart == "kill")
    assert (lab.run(revision="late", **SHORT)["reason_code"], len(lab.vendor.asks)) == ("project_budget", billed)


def test_an_upgrade_puts_what_the_stored_runs_paid_into_the_ledger(lab):
    CliRunner().invoke(app, ["restore", str(DATA / "format-1.zip"), "--data-dir", str(lab.folder / "data")])
    then = json.loads((DATA / "format-1.json").read_text())["/runs"]["items"]
    paid = {run["id"]: run["usage"]["cost_usd"] for run in then if run["usage"]["cost_usd"]}
    usage = lab.start(api_key=OPERATOR_KEY).get("/usage", month=then[0]["created_at"][:7])
    assert {each["run_id"]: each["cost_usd"] for each in usage["by_run"]} == paid != {}


def test_a_run_that_is_resumed_still_reserves_for_its_dearest_call(lab):
    # The server thinks beyond the output cap in the first call, for $0.052, and in all once the run is resumed.
    lab.vendor.answer = lambda ask: Said(ask.name("man"), tokens=(1000, 50 if ask.number else 5000))
    run = lab.start(prices=PRICES).run(budget_usd=0.14, **SHORT)
    lab.vendor.answer = lambda ask: Said(ask.name("man"), tokens=(1000, 5000))
    assert run["reason_code"] == "budget"
    assert lab.resume(run)["usage"] == run["usage"]
