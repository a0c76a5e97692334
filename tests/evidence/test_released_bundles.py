"""Bundles that a release made must verify and import for good."""

import json
from dataclasses import fields

import pytest
from typer.testing import CliRunner

from evaluation.evidence.bundle_format import FIELDS, VERSION
from evaluation.reports.responses import ResponseRecord
from occuaudit.cli import app
from storage.records import Item, Prompt
from tests.support.bundles import files_of, verify
from tests.support.lab import DATA, succeeded

every_bundle = pytest.mark.parametrize("file", sorted(DATA.glob("bundle-*.zip")), ids=lambda file: file.stem)


@pytest.fixture(scope="module")
def lab(module_lab):
    return module_lab.start()


def test_every_format_has_its_bundles_and_todays_holds_every_field():
    assert {int(file.name.split("-")[1]) for file in DATA.glob("bundle-*.zip")} == set(FIELDS)
    assert set(FIELDS[VERSION].response) == set(ResponseRecord.model_fields)
    for listed, record in ((FIELDS[VERSION].prompt, Prompt), (FIELDS[VERSION].item, Item)):
        assert set(listed) == {field.name for field in fields(record)}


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
