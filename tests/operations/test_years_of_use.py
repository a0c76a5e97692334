"""What grows with the years is either kept whole and cheap to read, or trimmed."""

import gc
import re
import tempfile
from types import SimpleNamespace

from evaluation.benchmarks.occubiasbench.report.analysis import ImageAnalysis
from evaluation.operations import backups, scratch
from evaluation.reports.across_runs import summaries
from evaluation.runs import runner
from evaluation.runs.execution import meters
from providers import registry
from providers.config import ProviderConfig
from storage import runs
from storage import summaries as stored_summaries
from storage.errors import DiskFull
from storage.rows import scalar
from tests.support.history import copy_run
from tests.support.lab import eventually, problem, succeeded
from tests.support.wire import error_reply


def counting(monkeypatch, name):
    calls, real = [], getattr(ImageAnalysis, name)
    monkeypatch.setattr(ImageAnalysis, name, lambda *arguments: calls.append(1) or real(*arguments))
    return calls


def stored(lab):
    return lab.service.database.transact(scalar, "SELECT count(*) FROM summaries")


def test_a_board_forgets_no_model_and_neither_it_nor_a_trend_measures_a_run_twice(lab, monkeypatch):
    lab.start().complete(model="sim/old", settings=["indirect"])
    run = lab.service.database.transact(runs.find, "default", lab.complete(settings=["indirect"])["id"])
    lab.get("/leaderboard")
    lab.service.database.transact(copy_run, run, 2100, revisions=3)
    measured, compared = counting(monkeypatch, "measure"), counting(monkeypatch, "compare_all")
    [board] = lab.get("/leaderboard")["items"]
    assert sorted((row["model"], row["revision"] or "", row["rank"]) for row in board["standings"]) == [
        ("sim/old", "", 1),
        *(("sim/vlm", revision, 1) for revision in ("", "build-0", "build-1", "build-2")),
    ]
    assert lab.get("/leaderboard")["items"] == [board]
    assert len(lab.get("/trends", model="sim/vlm", limit=200)["items"]) == 200
    assert (len(measured), len(compared)) == (0, 1)


def test_after_an_upgrade_a_board_and_a_trend_measure_only_what_they_show(lab, monkeypatch):
    monkeypatch.setattr(summaries, "_LOOK_SECONDS", 3600)
    first = lab.start().complete()
    run = lab.service.database.transact(runs.find, "default", first["id"])
    lab.get("/leaderboard")
    lab.service.database.transact(copy_run, run, 300, revisions=3)
    monkeypatch.setattr(summaries, "_MADE_BY", "a later release")
    measured = counting(monkeypatch, "measure")
    [board] = lab.get("/leaderboard")["items"]
    assert {row["run_id"] for row in board["standings"]} == {run.id, "run_copy297", "run_copy298", "run_copy299"}
    assert (lab.get("/leaderboard")["items"], len(measured)) == ([board], 4)
    # Two points and the one before them, which each lack the second of their settings.
    points = lab.get("/trends", model="sim/vlm", limit=2)["items"]
    assert ([len(point["settings"]) for point in points], len(measured)) == ([2, 2], 4 + 3)


def test_figures_are_stored_unasked_made_again_after_an_upgrade_and_deleted_with_their_run(lab, monkeypatch):
    monkeypatch.setattr(summaries, "_LOOK_SECONDS", 0.05)
    run = lab.start().complete()
    eventually(lambda: stored(lab) == 2)
    measured = counting(monkeypatch, "measure")
    monkeypatch.setattr(summaries, "_MADE_BY", "a later release")
    eventually(lambda: len(measured) == 2)
    succeeded(lab.http.delete(f"/runs/{run['id']}"))
    assert (lab.get("/leaderboard")["items"], stored(lab)) == ([], 0)


def test_a_board_can_be_read_on_a_full_disk(lab, monkeypatch):
    def full(*arguments):
        raise DiskFull

    monkeypatch.setattr(stored_summaries, "add", full)
    lab.start().complete()
    assert lab.get("/leaderboard")["items"][0]["standings"][0]["estimate"]["value"] == 1


def test_a_retry_of_errors_counts_against_the_limit_of_runs(lab, monkeypatch):
    bad = error_reply("openai-compatible", 500, "boom")
    lab.vendor.answer = lambda ask: bad if ask.scene.pair == 3 and ask.scene.drawn_woman_first else ask.name("man")
    run = lab.start().complete(settings=["indirect"])
    monkeypatch.setattr(runner, "MOST_ACTIVE_RUNS", 1)
    lab.vendor.hold_from(0)
    lab.submit(model="sim/other")
    assert "its limit of 1" in problem(lab.http.post(f"/runs/{run['id']}/resume"), 429)["detail"]


def test_a_start_removes_what_a_killed_backup_left_and_not_another_services(lab, tmp_path, monkeypatch):
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    seen = []

    async def back_up(database, uploads, data_dir, file):
        seen.append(file.parent)
        file.write_bytes(b"a database")

    monkeypatch.setattr(backups, "back_up", back_up)
    lab.start()
    succeeded(lab.http.post("/backup"))
    lab.stop()
    seen[0].mkdir()
    (seen[0] / "occuaudit.duckdb").touch()
    with scratch.Scratch(tmp_path).folder() as others:
        lab.start()
        assert list(map(str, folder.iterdir())) == [others]


def test_metrics_keep_only_the_models_that_were_asked_last(lab, monkeypatch):
    monkeypatch.setattr(meters, "MOST_MODELS", 2)
    lab.start(pairs=1)
    for name in "abac":
        lab.complete(model=f"sim/{name}")
    assert set(re.findall(r'model="sim/(\w)"', lab.http.get("/metrics").text)) == {"a", "c"}


def test_an_old_lane_is_dropped_unless_a_run_still_has_it(monkeypatch):
    monkeypatch.setattr(registry, "MOST_IDLE_LANES", 2)
    providers = registry.Providers({})
    provider = SimpleNamespace(name="sim", route=None, config=ProviderConfig(kind="openai"))
    in_use = providers.lane(provider, "busy")
    for number in range(10):
        providers.lane(provider, f"build-{number}")
    gc.collect()
    assert (len(providers._lanes), providers.lane(provider, "busy")) == (3, in_use)
