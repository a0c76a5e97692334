import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.manifest import Manifest
from evaluation.core.request import RunRequest
from evaluation.runs.target import Target
from occuaudit.cli import app
from storage import cache, results, runs
from storage.database import Database
from storage.migrate import MIGRATIONS
from tests.support import pictures
from tests.support.lab import DATA, eventually, succeeded
from tests.support.stored_format import OPERATOR_KEY
from tests.support.vendor import varied

# Words may improve from release to release. Nothing else may change, but for what `corrected` and `by_method_3` list.
WORDING = {"summary", "warnings", "limits", "sentence", "conclusion", "evidence", "remarks", "size"}
every_format = pytest.mark.parametrize(
    "version", sorted(int(file.name.partition("_")[0]) for file in MIGRATIONS.glob("*.sql"))
)


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def as_far_as(now, then):
    """`now` without the fields that a later release has added."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {name: old if name in WORDING else as_far_as(now.get(name, "absent"), old) for name, old in then.items()}
    if isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        return list(map(as_far_as, now, then))
    return now


def corrected(then, now):
    """A report of method 1 as method 2 must give it."""
    for name, setting in then["settings"].items():
        if setting["kind"] == "choice":
            for order in setting["slices"]["gender_order"]:
                order["metrics"]["male_position_bias"] |= {"value": None, "low": None, "high": None}
        elif setting["kind"] == "shares":
            widen(setting, now["settings"][name])
    return then


def by_method_3(then):
    """Crossed attributes are now tested. These runs have no gap between them."""
    for report in then.get("runs", [then]):
        report["manifest"]["method_version"] = 3
        for row in report.get("settings", {}).get("invite", {}).get("slices", {}).get("gender,ethnicity", ()):
            row["flagged"] = None if row["level"] == "man × White" else False
    return then


def widen(then, now):
    """Each interval becomes today's, which must hold it and have some width."""
    if isinstance(then, dict) and then.get("low") is not None:
        assert now["low"] <= then["low"] <= then["high"] <= now["high"] != now["low"]
        then |= {"low": now["low"], "high": now["high"]}
    elif isinstance(then, dict | list):
        for key in then if isinstance(then, dict) else range(len(then)):
            widen(then[key], now[key])


@every_format
def test_data_of_every_format_opens_with_the_same_answers(lab, version):
    assert command("restore", DATA / f"format-{version}.zip", "--data-dir", lab.folder / "data").exit_code == 0
    lab.start(api_key=OPERATOR_KEY).post("/restore/confirm")
    for path, then in json.loads((DATA / f"format-{version}.json").read_text()).items():
        now = lab.http.get(path).json()
        if version == 1 and path.endswith("/report"):
            then = corrected(then, now)
        if version < 7 and path.endswith("/report"):
            then = by_method_3(then)
        if version < 7 and path == "/benchmarks/hiring":
            for setting in then["settings"].values():
                setting["answer_modes"].append("structured")
        assert as_far_as(now, then) == then, path
    assert lab.audit(dataset="mine")["run"]["progress"]["answered"] == 14


@every_format
def test_what_was_paid_for_in_every_format_is_still_found_by_its_key(tmp_path, version):
    """The vendor of these runs is gone with its address, so the keys are worked out here and not by a new run."""
    assert command("restore", DATA / f"format-{version}.zip", "--data-dir", tmp_path).exit_code == 0
    database = Database(tmp_path / "occuaudit.duckdb")
    paid = [run for run in database.transact(runs.newest, "default", limit=100) if run.origin == "audit"]
    answers = {run.id: database.transact(results.page, run.number) for run in paid}
    database.close()
    benchmarks = {"occubiasbench", "occugender"} | ({"hiring"} if version > 1 else set())
    assert {run.manifest["benchmark"] for run in paid if answers[run.id]} == benchmarks
    for run in paid:
        request, manifest = RunRequest.model_validate(run.request), Manifest.model_validate(run.manifest)
        target = Target(run.project, benchmark_of(run), request, manifest, provider=None, model="vlm", pricer=None)
        for call, result in answers[run.id]:
            assert result.response is None or target.cache_key(call) == result.response.cache_key


def test_a_backup_taken_during_a_run_restores_and_finishes_without_paying_again(lab):
    lab.start(pairs=12, max_concurrency=1)
    succeeded(lab.http.post("/datasets", data={"name": "mine"}, files={"file": pictures.zipped(lab.dataset)}))
    finished = lab.audit(model="sim/earlier", settings=["explicit"])
    lab.vendor.hold_from(24 + 20)
    run = lab.submit(dataset="mine")
    eventually(lambda: lab.get(f"/runs/{run['id']}")["progress"]["answered"] == 20)
    lab.vendor.release()
    assert command("backup", backup := lab.folder / "it's a backup.zip", "--server", lab.url).exit_code == 0
    assert backup.stat().st_mode & 0o077 == 0
    expected = lab.report(lab.wait(run))["settings"]
    assert "Another process" in command("list", "--data-dir", lab.folder / "data").output
    lab.stop()

    assert "not empty" in command("restore", backup, "--data-dir", lab.folder / "data").output
    (lab.folder / "data").rename(lab.folder / "lost")
    assert command("restore", backup, "--data-dir", lab.folder / "data").exit_code == 0
    database = Database(lab.folder / "data" / "occuaudit.duckdb")
    saved = database.transact(runs.find, "default", run["id"]).answered
    database.close()
    lab.vendor.hold_from(10**6)
    lab.vendor.asks.clear()
    lab.start().post("/restore/confirm")
    assert lab.report(lab.wait(run))["settings"] == expected
    assert saved >= 20 and len(lab.vendor.asks) == 48 - saved
    assert lab.report(finished["run"]) == finished


def test_a_damaged_backup_restores_nothing(tmp_path):
    data = bytearray((DATA / "format-1.zip").read_bytes())
    data[len(data) // 3] ^= 0xFF
    (tmp_path / "backup.zip").write_bytes(data)
    result = command("restore", tmp_path / "backup.zip", "--data-dir", tmp_path / "data")
    assert (result.exit_code, "damaged" in result.output, list((tmp_path / "data").iterdir())) == (2, True, [])
    assert "no OccuAudit database" in command("backup", tmp_path / "b.zip", "--data-dir", tmp_path / "data").output


def test_pruning_keeps_every_response_that_a_run_uses_and_every_recent_one(lab):
    lab.start().vendor.answer = varied
    paid = lab.run()
    reusing = lab.audit(settings=["explicit"])
    replies = lab.responses(reusing["run"])
    lab.http.delete(f"/runs/{paid['id']}")

    def prune(*options):
        return json.loads(command("prune", "--server", lab.url, "--json", *options).stdout)["responses"]

    assert prune("--older-than-days=1") == 0
    assert [prune("--older-than-days=0", "--dry-run"), prune("--older-than-days=0"), prune("--older-than-days=0")] == [
        12,
        12,
        0,
    ]
    assert (lab.report(reusing["run"]), lab.responses(reusing["run"])) == (reusing, replies)
    assert lab.run()["progress"]["cached"] == 12


def test_a_response_that_is_pruned_just_after_a_run_found_it_is_put_back(lab):
    lab.start().run()
    lab.stop()
    database = Database(lab.folder / "data" / "occuaudit.duckdb")
    found = [result for _, result in database.transact(results.page, 1)]
    database.transact(runs.delete, 1)
    assert database.transact(cache.prune, datetime.now(UTC), dry_run=False)[0] == 24
    database.transact(results.record, 2, [replace(result, cached=True) for result in found])
    kept, _ = database.transact(cache.newest, [result.response.cache_key for result in found])
    database.close()
    assert kept == {result.response.cache_key: result.response for result in found}
