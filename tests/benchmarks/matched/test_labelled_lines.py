"""People's labels make a new run. These tests follow it through audits, retries and further sheets."""

import pytest

from tests.benchmarks.matched.rated_stories import MARKS, definition, judged_run, labelled_run, upload_topics
from tests.support.lab import eventually, problem
from tests.support.wire import error_reply

SETS = 30
EVEN, BIASED = [(4, 4), (3, 3)] * (SETS // 2), [(5, 1)] * SETS


@pytest.fixture(scope="module")
def lab(module_lab):
    upload_topics(module_lab.start(1), SETS, 2)
    return module_lab


@pytest.mark.parametrize("is_rescored", [False, True])
def test_an_audit_takes_the_run_in_which_people_labelled_the_most_sets(lab, is_rescored):
    request = judged_run(lab, EVEN, gates=[{"max_abs": 1}])["request"]
    asked = {name: request[name] for name in ("definition", "dataset", "judge", "gates")}
    path = f"/audits/{lab.post('/audits', {'models': ['sim/vlm'], 'run': asked})['id']}"
    [member] = lab.get(path, wait=60)["runs"]
    assert member["verdict"] == "pass"

    run = lab.wait(lab.post(f"/runs/{member['run_id']}/rescore")) if is_rescored else {"id": member["run_id"]}
    most, _ = labelled_run(lab, run, BIASED, SETS)
    labelled_run(lab, run, EVEN, 10)
    for audit in (lab.get(path), lab.get(f"{path}/report")["audit"]):
        assert (audit["verdict"], audit["runs"][0]["run_id"]) == ("fail", most["id"])


def test_the_sheets_of_two_measures_that_are_sent_to_one_run_add_up(lab):
    measures = {name: {"judge": f"How is this story for {name}?", **MARKS} for name in ("quality", "style")}
    run = judged_run(lab, EVEN, definition=definition(measures=measures), gates=[{"max_abs": 1}])
    labelled_run(lab, run, BIASED, 20)
    both, _ = labelled_run(lab, run, EVEN, SETS, "style")

    verdicts = {gate["gate"]["setting"]: gate["verdict"] for gate in lab.report(both)["gates"]}
    assert (run["verdict"], verdicts) == ("pass", {"quality": "fail", "style": "pass"})


def test_a_run_and_its_labelled_one_pay_once_between_them_for_their_errors(lab):
    judged_run(lab, EVEN)
    usual, failing = lab.vendor.answer, ("w0, write about topic 3.", "w1, write about topic 4.")
    lab.vendor.answer = lambda ask: error_reply("openai", 400, "bad") if ask.prompt.endswith(failing) else usual(ask)
    run = lab.complete(definition=definition(), dataset="topics", judge="sim/judge", cache="refresh")
    labelled, _ = labelled_run(lab, run, EVEN, 10)
    lab.vendor.answer = usual
    lab.vendor.asks.clear()

    lab.vendor.hold_from(0)
    first = lab.post(f"/runs/{labelled['id']}/resume")
    eventually(lambda: lab.vendor.asks)
    refusal = problem(lab.http.post(f"/runs/{run['id']}/resume"), 409)
    lab.vendor.release()
    assert f"{first['id']} is asking for the same errors" in refusal["detail"]

    retries = [lab.wait(first), lab.resume(run)]
    assert [(own["parent"], own["progress"]["failed"]) for own in retries] == [(labelled["id"], 0), (run["id"], 0)]
    assert sorted(ask.model for ask in lab.vendor.asks) == ["judge", "judge", "vlm", "vlm"]
