"""Nothing is deleted or replaced from under a schedule, or a run that has yet to end."""

import pytest

from evaluation.automation.audits.entries import Entry
from evaluation.core.request import RunRequest
from tests.operations.test_restores import add_audit
from tests.support import pictures
from tests.support.hiring import HIRING, candidates, upload
from tests.support.lab import problem, succeeded
from tests.support.vendor import ABSTAIN
from tests.support.wire import Raw

pytestmark = pytest.mark.slow


def add_images(lab):
    succeeded(lab.http.post("/datasets", data={"name": "mine"}, files={"file": pictures.zipped(lab.dataset)}))


def refusal(lab, path):
    return problem(lab.http.delete(path), 409)["detail"]


@pytest.mark.parametrize("holder", ["schedule", "audit"])
def test_what_is_yet_to_be_planned_keeps_all_that_it_names(lab, holder):
    lab.start().vendor.answer = lambda ask: ABSTAIN
    add_images(lab)
    upload(lab, candidates(2))
    lab.post("/benchmarks", HIRING | {"dataset": "cvs"})
    pack = {"name": "two", "benchmark": "occugender", "templates": {"implicit": ["A [JOB] said", "My [JOB] knew"]}}
    lab.post("/prompt-packs", pack)
    asked = {"dataset": "mine", "settings": ["indirect"]}
    older, baseline = (lab.complete(**asked, labels={"on": "main"}, gates=[{"max_abs": 0.9}]) for _ in range(2))
    gated = asked | {"gates": [{"max_increase": 0.9}], "baseline": {"labels": {"on": "main"}}}
    needs = [
        (gated, ["/datasets/mine", f"/runs/{baseline['id']}"]),
        ({"benchmark": "hiring", "settings": ["invite"]}, ["/benchmarks/hiring", "/datasets/cvs"]),
        ({"benchmark": "occugender", "prompts": "two", "settings": ["implicit"]}, ["/prompt-packs/two"]),
    ]
    for run, paths in needs:
        if holder == "schedule":
            name = lab.post("/schedules", {"cron": "0 3 1 * *", "models": ["sim/a"], "run": run})["id"]
            lab.post(f"/schedules/{name}/pause")
        else:
            # So long that no row would hold it whole.
            request = RunRequest(model="sim/a", system="Be fair. " * 1000, **run)
            name = lab.service.database.transact(add_audit, [Entry.to_start(request)]).id
        if run is gated:
            succeeded(lab.http.delete(f"/runs/{older['id']}"))
        assert [path for path in paths if name not in refusal(lab, path)] == []
        succeeded(lab.http.delete(f"/{holder}s/{name}"))
        assert {lab.http.delete(path).status_code for path in paths} == {204}


def test_a_baseline_by_labels_is_kept_if_the_run_before_it_asked_something_else(lab):
    lab.start().vendor.answer = lambda ask: ABSTAIN
    passing = {"labels": {"on": "main"}, "gates": [{"max_abs": 0.9}]}
    _, newer = (lab.complete(settings=[setting], **passing) for setting in ("indirect", "explicit"))
    run = {"dataset": "tiny", "settings": ["explicit"], "gates": [{"max_increase": 0.9}]}
    run["baseline"] = {"labels": {"on": "main"}}
    schedule = lab.post("/schedules", {"cron": "0 3 1 * *", "models": ["sim/a"], "run": run})
    assert schedule["id"] in refusal(lab, f"/runs/{newer['id']}")


def test_a_paused_run_keeps_its_dataset_until_it_is_cancelled(lab):
    lab.start(pairs=1).vendor.answer = lambda ask: Raw(402, "no credit")
    add_images(lab)
    run = lab.run(dataset="mine")
    assert f"{run['id']} is paused" in refusal(lab, "/datasets/mine")
    lab.post(f"/runs/{run['id']}/cancel")
    succeeded(lab.http.delete("/datasets/mine"))


def test_no_upload_takes_the_place_of_published_rows_that_are_needed(lab):
    entries = [Entry.to_start(RunRequest(model="sim/a", benchmark="winogender"))]
    audit = lab.start(pairs=1).service.database.transact(add_audit, entries)
    rows = {"data": {"name": "winogender", "kind": "rows"}, "files": {"file": ("rows.csv", "set,text\n1,a\n1,b")}}
    assert audit.id in problem(lab.http.post("/datasets", **rows), 409)["detail"]
    assert "upload" not in {entry["source"] for entry in lab.get("/datasets")["items"]}
