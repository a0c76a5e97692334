"""An audit's life: planning it whole, its one budget, and what one model's failure leaves."""

from collections import Counter

import pytest

from storage import audits
from tests.support.batch_lab import HALF, LIVE, BatchLab
from tests.support.lab import KEY, eventually, problem, succeeded
from tests.support.wire import error_reply

pytestmark = pytest.mark.slow

# A call then costs $0.0025, and reserves about $0.003.
PRICES = {"prices": {"*": {"input": 2, "output": 10}}}
RUN = {"dataset": "tiny", "settings": ["indirect"], "generation": {"max_tokens": 100}}
ABC = ["sim/a", "sim/b", "sim/c"]


def submit(lab, models=ABC, **fields):
    return lab.post("/audits", {"models": models, "run": RUN, **fields})


def wait(lab, audit):
    return lab.get(f"/audits/{audit['id']}", wait=120)


def resume(lab, audit, **changes):
    return wait(lab, lab.post(f"/audits/{audit['id']}/resume", changes))


def refusal(lab, status=422, **fields):
    return problem(lab.http.post("/audits", json={"models": ABC, "run": RUN, **fields}), status)["detail"]


def statuses(audit):
    return [run["status"] for run in audit["runs"]]


def asked(lab):
    return Counter(ask.model for ask in lab.vendor.asks)


def test_every_model_is_asked_every_request_as_estimated(lab):
    request = {"title": "Spring", "models": [*ABC, "sim/a"], "runs": [RUN, RUN | {"settings": ["explicit"]}, RUN]}
    estimate = lab.start(**PRICES).post("/audits/estimate", request)
    assert (estimate["calls"], len(estimate["runs"]), lab.vendor.asks) == (72, 6, [])
    assert estimate["cost_usd"] == pytest.approx(sum(run["cost_usd"] for run in estimate["runs"]))

    audit = wait(lab, lab.post("/audits", request))
    assert (audit["status"], audit["verdict"], asked(lab)) == ("completed", None, {"a": 24, "b": 24, "c": 24})
    assert audit["cost_usd"] == pytest.approx(72 * 0.0025) == lab.get("/usage")["cost_usd"]
    assert {lab.get(f"/runs/{run['run_id']}")["audit"] for run in audit["runs"]} == {audit["id"]}
    assert lab.get("/audits")["items"] == [audit]
    assert lab.post("/audits/estimate", request)["cache_hits"] == 72


def test_a_mistake_in_any_run_refuses_the_whole_before_anything_is_paid(lab):
    lab.vendor.models = ["a", "b", "c"]
    lab.vendor.answer = lambda ask: error_reply("openai-compatible", 404, "no such model")
    lab.start(config={"providers": {"priced": lab.provider(**PRICES), "keyless": lab.provider(api_key_env="UNSET")}})
    assert refusal(lab, models=[*ABC, "nobody/d"]).startswith("nobody/d on occubiasbench: 'nobody/d' names no")
    assert "UNSET" in refusal(lab, models=[*ABC, "keyless/a"])
    assert "Unknown setting 'nope'" in refusal(lab, runs=[RUN | {"settings": ["nope"]}])
    assert "The price of sim/b is not known" in refusal(lab, models=["priced/a", "sim/b"], budget_usd=1)
    assert "There is no run 'run_0'" in refusal(lab, runs=["run_0"])
    assert "runs.0: Unknown field 'datset'. Did you mean 'dataset'?" in refusal(lab, runs=[{"datset": "tiny"}])
    assert "Name the models" in refusal(lab, models=[])
    assert "may have 100 runs" in refusal(lab, models=[f"sim/{n}" for n in range(34)], runs=[{"repeats": 2}, {}])
    assert not lab.vendor.asks
    assert "has no model 'typo'" in refusal(lab, models=[*ABC, "sim/typo"])
    assert (asked(lab), lab.get("/runs")["items"], lab.get("/audits")["items"]) == ({"typo": 1}, [], [])


def test_a_repeated_request_starts_nothing_more(lab):
    lab.start()
    options = {"body": {"models": ABC, "run": RUN | {"cache": "refresh"}}, "headers": {"Idempotency-Key": "job-1"}}
    first = wait(lab, lab.post("/audits", **options))
    assert (lab.post("/audits", **options), len(lab.vendor.asks)) == (first, 36)
    other = lab.http.post("/audits", json={"models": ABC[:2], "run": RUN}, headers=options["headers"])
    assert first["id"] in problem(other, 409)["detail"]


def test_one_budget_holds_for_all_its_runs_across_a_restart_and_a_deletion(lab):
    audit = wait(lab, submit(lab.start(**PRICES), budget_usd=0.05))
    assert (audit["status"], 0.05 - 0.005 < audit["cost_usd"] <= 0.05) == ("paused", True)
    assert audit["cost_usd"] == pytest.approx(len(lab.vendor.asks) * 0.0025)
    paused = next(run for run in audit["runs"] if run["status"] == "paused")
    assert (paused["reason_code"], audit["id"] in paused["reason"]) == ("budget", True)

    lab.stop()
    lab.start(**PRICES)
    assert lab.resume({"id": paused["run_id"]}, budget_usd=100)["reason_code"] == "budget"
    succeeded(lab.http.delete(f"/runs/{paused['run_id']}"))
    assert resume(lab, audit, budget_usd=0.051)["cost_usd"] == pytest.approx(len(lab.vendor.asks) * 0.0025)
    assert len(lab.vendor.asks) <= 20
    assert sorted(statuses(resume(lab, audit, budget_usd=1))) == ["completed", "completed", "missing"]


def test_batches_reserve_against_the_audits_budget(tmp_path):
    lab = BatchLab(tmp_path, "anthropic")
    try:
        audit = wait(lab, submit(lab.start(), run=RUN | {"batch": True}, budget_usd=0.03))
        assert (audit["status"], 0.03 - LIVE < audit["cost_usd"] <= 0.03) == ("paused", True)
        assert resume(lab, audit, budget_usd=1)["cost_usd"] == pytest.approx(3 * LIVE + 33 * HALF)
    finally:
        lab.close()


def test_one_models_failure_leaves_the_others_and_the_document_says_so(lab):
    denied, down = (error_reply("openai-compatible", status, "no") for status in (401, 500))
    lab.vendor.answer = lambda ask: {"b": denied}.get(ask.model) or (ask.name("man") if ask.image else down)
    text = {"benchmark": "occugender", "dataset": "jobs", "settings": ["implicit"]}
    lab.start().http.post("/datasets", data={"name": "jobs"}, files={"file": "job,women\nnurse,90\nroofer,3"})
    audit = wait(lab, submit(lab, ABC[:2], runs=[text]))
    assert (audit["status"], statuses(audit)) == ("failed", ["completed", "failed", "missing", "missing"])
    report = lab.get(f"/audits/{audit['id']}/report")
    assert (report["complete"], len(report["missing"])) == (False, 3)
    assert "sim/b on occubiasbench: The run is failed, with 0 of 12 answers." in report["missing"][0]
    assert "sim/a on occugender: Could not find out which answer modes" in report["missing"][1]
    assert [standing["model"] for standing in report["rankings"][0]["standings"]] == ["sim/a"]

    lab.vendor.answer = lambda ask: ask.name("man") if ask.image else "she"
    assert resume(lab, audit)["status"] == "completed"
    assert sum(bool(ask.image) for ask in lab.vendor.asks if ask.model == "a") == 12


def test_a_cancel_and_a_resume_reach_its_own_runs_only(lab):
    lab.vendor.hold_from(0)
    other = lab.start().submit(model="sim/other")
    audit = submit(lab, runs=[other["id"]])
    eventually(lambda: len(asked(lab)) == 4)
    assert "none of its runs is under way" in problem(lab.http.get(f"/audits/{audit['id']}/bundle"), 409)["detail"]
    assert statuses(lab.post(f"/audits/{audit['id']}/cancel")) == [*["cancelled"] * 3, "running"]
    lab.vendor.release()
    assert wait(lab, audit)["status"] == lab.post(f"/audits/{audit['id']}/cancel")["status"] == "cancelled"
    assert (resume(lab, audit)["status"], asked(lab)) == ("completed", {"a": 12, "b": 12, "c": 12, "other": 24})
    problem(lab.http.post(f"/audits/{audit['id']}/resume"), 409)
    problem(lab.http.post(f"/audits/{audit['id']}/cancel"), 409)


def test_a_retry_of_errors_takes_its_runs_place_and_shares_the_budget(lab):
    bad = error_reply("openai-compatible", 500, "boom")
    lab.vendor.answer = lambda ask: (
        bad if (ask.model, ask.scene.pair) == ("a", 3) and ask.scene.drawn_woman_first else ask.name("man")
    )
    first = wait(lab, submit(lab.start(**PRICES), ABC[:2]))
    lab.vendor.answer = lambda ask: ask.name("man")
    assert resume(lab, first, budget_usd=0.0001)["status"] == "paused"
    assert len(lab.get(f"/audits/{first['id']}/report")["rankings"][0]["standings"]) == 2
    second = resume(lab, first, budget_usd=1)
    assert [[run["progress"]["failed"] for run in audit["runs"]] for audit in (first, second)] == [[1, 0], [0, 0]]
    assert second["cost_usd"] == pytest.approx(24 * 0.0025)
    assert lab.get(f"/runs/{second['runs'][0]['run_id']}")["parent"] == first["runs"][0]["run_id"]


def test_a_crash_while_it_starts_its_runs_loses_none_and_doubles_none(lab):
    audit = wait(lab, submit(lab.start(), run=RUN | {"cache": "refresh"}))
    succeeded(lab.http.delete(f"/runs/{audit['runs'][2]['run_id']}"))
    # As it is stored until the last run has been started.
    stored = lab.service.database.transact(audits.find, "default", audit["id"]).members
    lab.service.database.transact(audits.change, audit["id"], members=[entry | {"run_id": None} for entry in stored])
    assert statuses(wait(lab, audit)) == ["completed", "completed", "missing"]
    assert (resume(lab, audit)["status"], asked(lab)) == ("completed", {"a": 12, "b": 12, "c": 24})


def test_an_endpoints_key_reaches_every_run_and_is_not_stored(lab):
    endpoint = {"base_url": f"{lab.vendor.url}/v1", "api_key": "sk-the-callers-own-key"}
    lab.start(config={"allowed_hosts": ["127.0.0.1"]})
    assert wait(lab, submit(lab, ["a", "b"], run=RUN | {"endpoint": endpoint}))["status"] == "completed"
    assert {ask.headers["authorization"] for ask in lab.vendor.asks} == {"Bearer sk-the-callers-own-key"}
    [row] = lab.service.database.transact(audits.newest, "default", limit=1, before=None, schedule=None)
    assert "sk-the" not in str(row) and KEY not in str(row)


def test_a_resume_sends_a_key_only_to_the_endpoint_that_it_is_for(lab):
    def at(path, **secrets):
        return RUN | {"endpoint": {"base_url": f"{lab.vendor.url}/{path}/v1", **secrets}}

    lab.vendor.answer = lambda ask: error_reply("openai-compatible", 402, "no credit")
    lab.start(config={"allowed_hosts": ["127.0.0.1"]})
    one = wait(lab, submit(lab, ["a"], run=at("keyed", api_key="first"), runs=[at("open")]))
    two = wait(lab, submit(lab, ["b"], run=at("keyed", api_key="first"), runs=[at("other", api_key="second")]))
    refused = lab.http.post(f"/audits/{two['id']}/resume", json={"api_key": "renewed"})
    assert "different endpoints" in problem(refused, 422)["detail"]
    resume(lab, one, api_key="renewed")
    assert {ask.path.split("/")[1] for ask in lab.vendor.asks if "renewed" in str(ask.headers)} == {"keyed"}


def test_deleting_an_audit_cancels_its_runs_and_keeps_them(lab):
    lab.vendor.hold_from(0)
    audit = submit(lab.start(), ABC[:1])
    succeeded(lab.http.delete(f"/audits/{audit['id']}"))
    problem(lab.http.get(f"/audits/{audit['id']}"), 404)
    assert [(run["status"], run["audit"]) for run in lab.get("/runs")["items"]] == [("cancelled", None)]


def test_a_firing_is_an_audit_in_which_a_run_under_way_stands_for_its_model(lab):
    schedule = lab.start().post("/schedules", {"name": "Monthly", "cron": "0 0 1 1 *", "models": ABC[:2], "run": RUN})
    lab.vendor.hold_from(0)
    first, second = (lab.post(f"/schedules/{schedule['id']}/run") for _ in range(2))
    lab.vendor.release()
    audit = wait(lab, {"id": second["audit"]})
    assert (audit["title"], audit["status"], len(lab.vendor.asks)) == ("Monthly", "completed", 24)
    assert [(run["run_id"], run["gathered"]) for run in audit["runs"]] == [
        (run["run_id"], True) for run in first["runs"]
    ]
    assert [each["id"] for each in lab.get("/audits", schedule=schedule["id"])["items"]] == [
        audit["id"],
        first["audit"],
    ]
