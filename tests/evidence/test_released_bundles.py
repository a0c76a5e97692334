"""Bundles that a release made must verify and import for good."""

import json
from dataclasses import fields

import pytest
from typer.testing import CliRunner

from evaluation.evidence.bundle_format import ITEM_FIELDS, PROMPT_FIELDS, RESPONSE_FIELDS, VERSION
from evaluation.reports.responses import ResponseRecord
from occuaudit.cli import app
from storage import runs
from storage.records import Item, Prompt
from tests.support.bundles import bundled_files, files_of, verify
from tests.support.lab import DATA, succeeded

every_bundle = pytest.mark.parametrize("file", sorted(DATA.glob("bundle-*.zip")), ids=lambda file: file.stem)


@pytest.fixture(scope="module")
def lab(module_lab):
    return module_lab.start()


def test_every_format_has_its_bundles_and_todays_holds_every_field():
    assert {int(file.name.split("-")[1]) for file in DATA.glob("bundle-*.zip")} == set(RESPONSE_FIELDS)
    assert set(RESPONSE_FIELDS[VERSION]) == set(ResponseRecord.model_fields)
    assert set(ITEM_FIELDS) == {field.name for field in fields(Item)}
    # A prompt's text is all that its pattern and its fills say.
    assert {*PROMPT_FIELDS, "pattern", "fills"} == {"setting", "text", *(field.name for field in fields(Prompt))}


@pytest.mark.parametrize("file", sorted(DATA.glob("*bundle-*.zip")), ids=lambda file: file.stem)
def test_it_verifies(file):
    result = CliRunner().invoke(app, ["verify", str(file)])
    assert (result.exit_code, result.stdout[:8]) == (0, "Verified"), result.stderr


@every_bundle
def test_it_imports_with_its_counts_and_a_rescore_remembers_an_early_stop(lab, file):
    stated = json.loads(files_of(file)["report.json"])
    run = succeeded(lab.http.post("/runs/import", files={"bundle": file.read_bytes()})).json()
    rescored = lab.post(f"/runs/{run['id']}/rescore")
    assert run["stopped_early"] == rescored["stopped_early"] == ("stopped-early" in file.name)
    for name, results in lab.report(rescored)["settings"].items():
        assert results["counts"] == stated["settings"][name]["counts"]


def test_a_changed_figure_in_an_old_bundle_is_still_caught(tmp_path):
    files = files_of(DATA / "bundle-1-ordinary.zip")
    files["report.json"] = files["report.json"].replace(b'"low": 0.', b'"low": 0.9', 1)
    assert "but its responses give" in verify(tmp_path, files, new_checksums=True).stderr


def test_fields_that_a_later_release_adds_are_no_obstacle(tmp_path):
    files = files_of(DATA / "bundle-1-ordinary.zip")
    for name in ("manifest.json", "report.json"):
        document = json.loads(files[name])
        for part in (document["run"]["request"], document["run"]["request"]["gates"][0], document["manifest"]):
            part["added_later"] = 1
        files[name] = json.dumps(document).encode()
    for name in ("prompts.jsonl", "items.jsonl", "responses.jsonl"):
        files[name] = files[name].replace(b"}\n", b', "added_later": 1}\n')
    result = verify(tmp_path, files, new_checksums=True)
    assert result.exit_code == 0, result.stderr


@pytest.mark.parametrize("name", ["declining", "declining-stopped-early", "crossing"])
def test_a_pass_that_todays_method_would_not_give_exits_3(name):
    result = CliRunner().invoke(app, ["verify", str(DATA / f"passed-2-{name}.zip")])
    assert (result.exit_code, result.stdout) == (3, "")
    assert "An earlier method gave the verdict pass, and today's gives" in result.stderr
    assert "true to the method that made it" in result.stderr


@pytest.mark.parametrize("name", ["even", "even-stopped-early"])
def test_a_pass_that_it_would_give_too_verifies(name):
    result = CliRunner().invoke(app, ["verify", str(DATA / f"passed-2-{name}.zip")])
    assert (result.exit_code, result.stdout[:8]) == (0, "Verified"), result.stderr


@pytest.mark.parametrize(("name", "today", "exit_code"), [("declining", "fail", 3), ("even", None, 0)])
def test_a_stored_run_keeps_its_verdict_and_its_report_gives_todays(lab, tmp_path, name, today, exit_code):
    file = DATA / f"passed-2-{name}.zip"
    run = succeeded(lab.http.post("/runs/import", files={"bundle": file.read_bytes()})).json()
    # This is how the release that made the bundle had stored the run.
    stated, database = json.loads(files_of(file)["report.json"]), lab.service.database
    row = database.transact(runs.find, "default", lab.wait(run)["id"])
    database.transact(runs.change, row.number, request=row.request | {"gates": stated["run"]["request"]["gates"]})
    database.transact(runs.change, row.number, verdict="pass", gates=stated["gates"], drift=None)
    lab.stop()
    lab.start()

    report = lab.report(run)
    assert (report["verdict"], report["verdict_today"]) == ("pass", today)
    assert any("today's gives fail" in warning for warning in report["warnings"]) == bool(today)
    assert ("Today's gives fail" in lab.http.get(f"/runs/{run['id']}/report?format=junit").text) == bool(today)
    assert verify(tmp_path, bundled_files(lab, run)).exit_code == exit_code
    assert lab.wait(lab.post(f"/runs/{run['id']}/rescore"))["verdict"] == (today or "pass")
