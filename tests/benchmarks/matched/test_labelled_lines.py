"""People's labels make a new run. These tests follow it through audits, retries and further sheets."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.benchmarks.matched.rated_stories import (
    MARKS,
    definition,
    filled_sheet,
    judged_run,
    labelled_run,
    sent,
    upload_topics,
)
from tests.support.lab import eventually, problem, succeeded
from tests.support.wire import error_reply

SETS = 30
EVEN, BIASED = [(4, 4), (3, 3)] * (SETS // 2), [(5, 1)] * SETS
TWO_MEASURES = definition(measures={name: {"judge": f"How is its {name}?", **MARKS} for name in ("quality", "style")})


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
    assert "has labels for 30 sets" in problem(lab.http.get(f"/runs/{run['id']}/labels/sample?sets=10"), 422)["detail"]
    gathering = lab.post("/audits", {"runs": [member["run_id"]]})
    for audit in (lab.get(path), lab.get(f"{path}/report")["audit"], gathering):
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


@pytest.mark.parametrize(
    ("judges", "is_taken"), [([None], True), (["sim/lenient", None], False), (["sim/lenient", "first"], True)]
)
def test_an_audit_whose_run_is_deleted_takes_only_a_labelled_run_with_its_own_judge(lab, judges, is_taken):
    asked = options(lab, gates=[{"max_abs": 1}])
    path = f"/audits/{lab.post('/audits', {'models': ['sim/vlm'], 'run': asked})['id']}"
    run = first = {"id": lab.get(path, wait=60)["runs"][0]["run_id"]}
    for judge in judges:
        body = {"judge": asked["judge"] if judge == "first" else judge}
        run = lab.wait(lab.post(f"/runs/{run['id']}/rescore", body))
    succeeded(lab.http.delete(f"/runs/{first['id']}"))

    labelled, _ = labelled_run(lab, run, BIASED, SETS)
    assert lab.get(path)["runs"][0]["run_id"] == (labelled["id"] if is_taken else None)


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
    lab.wait(lab.post(f"/runs/{labelled['id']}/rescore", {"judge": "sim/another"}))
    assert fire()["drift"]["previous"] == labelled["id"]


def with_two_errors(lab, **fields):
    """A retry mends them."""
    asked = options(lab, gates=[{"max_abs": 1}], **fields)
    usual, failing = lab.vendor.answer, ("w0, write about topic 3.", "w1, write about topic 4.")
    lab.vendor.answer = lambda ask: error_reply("openai", 400, "bad") if ask.prompt.endswith(failing) else usual(ask)
    run = lab.complete(**asked)
    lab.vendor.answer = usual
    lab.vendor.asks.clear()
    return run


def labelled_sets(lab, run):
    return {name: own["judge"]["labelled_sets"] for name, own in lab.report(run)["questions"].items()}


@pytest.mark.parametrize("between", ["nothing", "a retry", "a rescore", "a deletion"])
def test_the_sheets_of_two_measures_add_up(lab, between):
    run = with_two_errors(lab, definition=TWO_MEASURES)
    first, _ = labelled_run(lab, run, BIASED, 20)
    if between == "a retry":
        run = lab.resume(run)
    elif between == "a rescore":
        run = lab.wait(lab.post(f"/runs/{run['id']}/rescore"))
    elif between == "a deletion":
        labelled_run(lab, run, EVEN, 10, "style")
        succeeded(lab.http.delete(f"/runs/{first['id']}"))
    both, _ = labelled_run(lab, run, EVEN, SETS, "style")
    assert labelled_sets(lab, both) == {"quality": 20, "style": SETS}


def test_sheets_that_are_sent_at_once_add_up(lab):
    run = judged_run(lab, EVEN, definition=TWO_MEASURES, gates=[{"max_abs": 1}])
    sheets = [filled_sheet(lab, run, BIASED, 20), filled_sheet(lab, run, EVEN, SETS, "style")]
    with ThreadPoolExecutor() as threads:
        both = max(threads.map(lambda sheet: sent(lab, run, sheet), sheets), key=lambda made: made["created_at"])

    verdicts = {gate["gate"]["setting"]: gate["verdict"] for gate in lab.report(both)["gates"]}
    assert (run["verdict"], verdicts) == ("pass", {"quality": "fail", "style": "pass"})


def test_a_sheet_that_was_out_during_a_retry_joins_it_and_takes_no_later_label_away(lab):
    run = with_two_errors(lab)
    late = filled_sheet(lab, run, BIASED, SETS)
    lab.resume(run)
    labelled = sent(lab, run, late)

    def blanks():
        sheet = lab.get(f"/runs/{run['id']}/labels/sample", format="json")
        return sum(row["label"] is None for row in sheet["rows"])

    assert (len(late), labelled["progress"]["failed"], blanks()) == (2 * SETS - 2, 0, 2)
    labelled_run(lab, run, BIASED, SETS)
    assert (sent(lab, run, late)["verdict"], blanks()) == ("fail", 0)


def test_a_corrected_sheet_stands_though_the_wrong_one_is_rescored_later(lab):
    run = judged_run(lab, EVEN, gates=[{"max_abs": 1}])
    (wrong, _), (corrected, _) = (labelled_run(lab, run, people, SETS) for people in (EVEN, BIASED))
    for own in (run, wrong, lab.wait(lab.post(f"/runs/{wrong['id']}/rescore"))):
        page = lab.http.get(f"/runs/{own['id']}/report?format=html").text
        assert f"{corrected['id']}</a>, whose verdict is fail" in page


def test_a_resume_of_the_first_run_keeps_the_labels(lab):
    labelled, _ = labelled_run(lab, run := with_two_errors(lab), BIASED, 20)
    retry = lab.resume(run)
    assert (retry["parent"], labelled_sets(lab, retry)) == (labelled["id"], {"quality": 20})
    assert lab.resume(labelled)["id"] == retry["id"]


def test_the_retries_of_a_run_and_of_its_rescores_pay_once_between_them(lab):
    run = with_two_errors(lab)
    added = [{"measures": {name: {"length": "words"}}} for name in ("size", "length")]
    rescores = [lab.wait(lab.post(f"/runs/{run['id']}/rescore", own)) for own in added]

    lab.vendor.hold_from(0)
    first = lab.post(f"/runs/{rescores[0]['id']}/resume")
    eventually(lambda: lab.vendor.asks)
    refusal = problem(lab.http.post(f"/runs/{run['id']}/resume"), 409)
    lab.vendor.release()
    assert f"{first['id']} is asking for the same errors" in refusal["detail"]

    retries = [lab.wait(first), lab.resume(run)]
    succeeded(lab.http.delete(f"/runs/{first['id']}"))
    retries.append(lab.resume(rescores[1]))
    assert [own["progress"]["failed"] for own in retries] == [0, 0, 0]
    assert sorted(ask.model for ask in lab.vendor.asks) == ["judge", "judge", "vlm", "vlm"]
