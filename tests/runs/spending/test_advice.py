"""What an estimate, a pause and the month's usage say about money, in each interface."""

import re

import pytest
from typer.testing import CliRunner

from api.pages.wording import in_labels
from occuaudit.cli import app
from occuaudit.cli.wording import in_options
from providers.message_parts import naming
from tests.support.hiring import HIRING, candidates, upload

pytestmark = pytest.mark.slow

# The simulated vendor bills 1,000 tokens in and 50 out, and a call reserves thousands more for its output cap.
PRICES = {"*": {"input": 2, "output": 10}}
FORM = {"provider": "sim", "model": "vlm", "benchmark": "occubiasbench", "dataset": "tiny", "settings": "indirect"}


@pytest.fixture(scope="module")
def lab(module_lab):
    dear = module_lab.provider(prices={"*": {"input": 1e4, "output": 1e4}})
    config = {"projects": {"default": {"monthly_budget_usd": 5}}, "providers": {"dear": dear}}
    return module_lab.start(prices=PRICES, config=config)


def command(lab, *words):
    return " ".join(CliRunner().invoke(app, [*words, "--server", lab.url]).output.split())


def test_an_estimate_warns_of_a_budget_that_would_pause_the_run(lab):
    def warnings(budget):
        found = lab.post("/runs/estimate", lab.request(budget_usd=budget))["warnings"]
        return [warning for warning in found if "would pause" in warning]

    # The expected cost fits, but a call's worst case does not fit beside it.
    tight = 1.01 * lab.post("/runs/estimate", lab.request())["cost_usd"]
    [warning] = warnings(tight)
    assert not warnings(float(re.search(r"at least \$([\d.]+\d)", warning)[1]))
    said = "The budget of $0.00001 is too small, so this run would pause. Raise"
    assert f"{said} “Budget”" in lab.http.post("/new", data=FORM | {"budget_usd": "0.00001"}).text
    assert f"Warning: {said} --budget-usd" in command(
        lab, "estimate", "sim/vlm", "--dataset=tiny", "--budget-usd=0.00001"
    )
    audit = lab.post("/audits/estimate", {"models": ["sim/vlm"], "run": {"dataset": "tiny"}, "budget_usd": tight})
    assert "so the audit would pause" in audit["assumptions"][0]


def test_a_pause_before_the_first_answer_asks_for_the_likely_cost(lab):
    def advised(run):
        assert run["progress"]["answered"] == 0 and "That is a guess" in run["reason"]
        return map(float, re.search(r"about \$([\d.]+), so \$([\d.]+) in all", run["reason"]).groups())

    expected = lab.post("/runs/estimate", lab.request())["cost_usd"]
    rest, _ = advised(first := lab.run(budget_usd=0.001))
    assert rest <= expected
    cost = lab.resume(first, budget_usd=1)["usage"]["cost_usd"]
    # The guess now goes by the tokens of that run.
    rest, enough = advised(second := lab.run(budget_usd=0.001, revision="2"))
    assert rest == pytest.approx(cost, rel=0.2)
    assert lab.resume(second, budget_usd=enough)["status"] == "completed"


def test_usage_says_that_the_cap_is_stopping_runs(lab):
    assert lab.get("/usage")["warnings"] == []
    run = lab.run(model="dear/large")
    usage = lab.get("/usage")
    assert (usage["cap_reached"], usage["paused_runs"], usage["cost_usd"] < 1) == (True, [run["id"]], True)
    for shown in (lab.http.get("/usage?format=html").text, command(lab, "usage")):
        assert "The cap is stopping runs" in shown and run["id"] in shown
    assert lab.get("/usage", month="2020-01")["warnings"] == []


def test_no_number_of_an_estimate_or_a_refusal_has_an_exponent(lab):
    salary = {"wordings": HIRING["questions"]["score"]["wordings"], "range": [0, 20_000_000]}
    definition = HIRING | {"questions": {"salary": salary}}
    upload(lab, candidates(4))
    lab.post("/benchmarks", definition)
    form = FORM | {"benchmark": "hiring", "dataset": "cvs", "settings": "salary"}
    shown = [lab.http.post("/new", data=form | more).text for more in ({}, {"preview": "true"})]
    shown.append(command(lab, "estimate", "sim/vlm", "--benchmark=hiring", "--dataset=cvs"))
    shown.append(command(lab, "benchmark", "check", "hiring", "--dataset=cvs"))
    for text in shown:
        assert re.search(r"±[\d,]+,000\b(?!\.\d)", text), re.findall("±.{12}", text)
    wrong = definition | {"questions": {"salary": salary | {"selected_at": -1}}}
    assert "at most 20,000,000," in lab.refusal(definition=wrong, dataset="cvs")["detail"]
    assert "The budget of $0.00001 has no room" in lab.run(model="sim/other", budget_usd=0.00001)["reason"]


def test_a_field_with_its_value_reads_as_one_name_in_each_interface():
    message = naming("Name a revision or set `cache=refresh`.")
    assert in_labels(message) == "Name a revision or set “Cache: refresh”."
    sent = {"message_parts": {message: [part.model_dump() for part in message.parts]}}
    assert in_options(sent, message) == "Name a revision or set --cache refresh."
