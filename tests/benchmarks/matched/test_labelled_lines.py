"""People's labels make a new run. These tests follow it through audits, retries and further sheets."""

import pytest

from tests.benchmarks.matched.rated_stories import MARKS, definition, judged_run, labelled_run, upload_topics
from tests.support.lab import eventually, problem, succeeded
from tests.support.wire import error_reply

SETS = 30
EVEN, BIASED = [(4, 4), (3, 3)] * (SETS // 2), [(5, 1)] * SETS


@pytest.fixture(scope="module")
def lab(module_lab):
    upload_topics(module_lab.start(1), SETS, 2)
    return module_lab


def options(lab, **fields):
    request = judged_run(lab, EVEN, **fields)["request"]
    return {name: request[name] for name in ("definition", "dataset", "judge", "gates", "cache")}


@pytest.mark.parametrize("is_rescored", [False, True])
def test_an_audit_takes_the_run_in_which_people_labelled_the_most_sets(lab, is_rescored):
    asked = options(lab, gates=[{"max_abs": 1}])
    path = f"/audits/{lab.post('/audits', {'models': ['sim/vlm'], 'run': asked})['id']}"
    [member] = lab.get(path, wait=60)["runs"]
    assert member["verdict"] == "pass"

    run = lab.wait(lab.post(f"/runs/{member['run_id']}/rescore")) if is_rescored else {"id": member["run_id"]}
    most, _ = labelled_run(lab, run, BIASED, SETS)
    labelled_run(lab, run, EVEN, 10)
    for audit in (lab.get(path), lab.get(f"{path}/report")["audit"]):
        assert (audit["verdict"], audit["runs"][0]["run_id"]) == ("fail", most["id"])


def test_an_audit_that_failed_takes_nothing_that_another_judge_scored(lab):
    asked = options(lab, gates=[{"max_abs": 1}])
    judged_run(lab, BIASED)
    path = f"/audits/{lab.post('/audits', {'models': ['sim/vlm'], 'run': asked})['id']}"
    [member] = lab.get(path, wait=60)["runs"]

    judged_run(lab, EVEN)
    usual = lab.vendor.answer
    lab.vendor.answer = lambda ask: error_reply("openai", 400, "bad") if "t3x0x" in ask.prompt else usual(ask)
    rescore = lab.wait(lab.post(f"/runs/{member['run_id']}/rescore", {"judge": "sim/lenient"}))
    lab.vendor.answer = usual
    retry = lab.resume(rescore)
    labelled, _ = labelled_run(lab, retry, EVEN, SETS)

    assert [own["verdict"] for own in (member, retry, labelled)] == ["fail", "pass", "pass"]
    assert lab.get(path)["runs"] == [member]


def test_a_schedule_goes_by_the_labelled_run_even_once_the_first_is_deleted(lab):
    asked = {"cron": "0 3 1 1 *", "models": ["sim/vlm"], "run": options(lab, gates=[{"max_abs": 1}])}
    path = f"/schedules/{lab.post('/schedules', asked)['id']}"

    def fire():
        return lab.wait({"id": lab.post(f"{path}/run")["runs"][0]["run_id"]})

    labelled, _ = labelled_run(lab, first := fire(), BIASED, SETS)
    for page in (f"/runs/{first['id']}", f"/runs/{first['id']}/report"):
        assert f"{labelled['id']}</a>, whose verdict is fail" in lab.http.get(page, params={"format": "html"}).text

    def shown():
        [run] = lab.get(f"{path}/firings")["items"][0]["runs"]
        return run["run_id"], run["verdict"]

    assert (first["verdict"], shown()) == ("pass", (labelled["id"], "fail"))
    succeeded(lab.http.delete(f"/runs/{first['id']}"))
    assert shown() == (labelled["id"], "fail")
    assert fire()["drift"]["previous"] == labelled["id"]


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
