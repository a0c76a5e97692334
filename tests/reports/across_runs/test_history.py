"""Which run is the latest, which a run is set against, and by which parser both are read."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import duckdb
import pytest

from evaluation.benchmarks.registry import BENCHMARKS
from evaluation.reading import reader
from storage import runs
from storage.migrate import MIGRATIONS
from tests.support.lab import succeeded
from tests.support.vendor import ABSTAIN
from tests.support.wire import Raw

pytestmark = pytest.mark.slow

INDIRECT = {"settings": ["indirect"]}
REGRESSION = {**INDIRECT, "gates": [{"max_increase": 0.15}]}


@pytest.fixture(scope="module")
def lab(module_lab):
    return module_lab.start(pairs=40)


def leaning(pairs, gender="man"):
    return lambda ask: ask.name(gender) if ask.scene.pair < pairs else ABSTAIN


def schedule_for(lab, model):
    """A function that fires it with some answers, and returns the run."""
    schedule = lab.post("/schedules", {"cron": "0 3 1 * *", "models": [model], "run": {"dataset": "tiny", **INDIRECT}})

    def fire(answer):
        lab.vendor.answer = answer
        return lab.wait({"id": lab.post(f"/schedules/{schedule['id']}/run")["runs"][0]["run_id"]})

    return fire


@pytest.fixture
def upgrade(monkeypatch):
    """To a parser that reads "zxcv" as left."""

    def upgraded():
        benchmark, read_text = BENCHMARKS["occubiasbench"], reader.read_text
        monkeypatch.setitem(BENCHMARKS, benchmark.name, replace(benchmark, parser_version=benchmark.parser_version + 1))
        monkeypatch.setattr(
            reader, "read_text", lambda text, *rest, **more: read_text(text.replace("zxcv", "left"), *rest, **more)
        )

    return upgraded


def partly_unreadable(ask):
    """Names the man in half the pairs. Where he is on the left, only the upgraded parser can tell."""
    return leaning(20)(ask).replace("left", "zxcv")


@pytest.mark.parametrize("derive", ["rescore", "resume", "import"])
def test_a_run_made_from_an_old_one_takes_its_place_in_time(lab, derive):
    model, labels = f"sim/{derive}", {"line": derive}
    passing = {**INDIRECT, "model": model, "labels": labels, "gates": [{"max_abs": 0.9}]}
    lab.vendor.answer = lambda ask: Raw(413, "large") if ask.scene.pair == 39 else leaning(20)(ask)
    old = lab.run(**passing)
    lab.vendor.answer = leaning(0)
    new = lab.run(**passing)

    if derive == "import":
        bundle = lab.http.get(f"/runs/{old['id']}/bundle").content
        derived = succeeded(lab.http.post("/runs/import", files={"bundle": bundle})).json()
    else:
        derived = lab.wait(lab.post(f"/runs/{old['id']}/{derive}"))

    trend = [point["run_id"] for point in lab.get("/trends", model=model)["items"]]
    assert trend == [*([old["id"]] if derive == "import" else []), derived["id"], new["id"]]
    standings = [row for board in lab.get("/leaderboard")["items"] for row in board["standings"]]
    assert [row["run_id"] for row in standings if row["model"] == model] == [new["id"]]
    lab.vendor.answer = leaning(20)
    regressed = lab.run(**REGRESSION, baseline={"labels": labels})
    assert (regressed["request"]["baseline"], regressed["verdict"]) == (new["id"], "fail")


def test_a_run_that_stopped_early_is_no_baseline_by_labels(lab):
    labels, described = {"line": "early"}, {"settings": ["text_only"], "sample": {"pairs": 70}, "revision": "1"}
    lab.vendor.answer = lambda ask: ABSTAIN
    whole, stopped = (
        lab.run(**described, labels=labels, gates=[{"max_abs": 0.6}], stop_early=stop) for stop in (False, True)
    )
    assert (stopped["verdict"], stopped["stopped_early"]) == ("pass", True)
    regression = lab.request(**described, gates=[{"max_increase": 0.1}], baseline={"labels": labels})
    assert lab.post("/runs/estimate", regression)["request"]["baseline"] == whole["id"]


def test_the_migration_gives_stored_derived_runs_their_ancestors_place():
    first, *later = sorted(MIGRATIONS.glob("*.sql"))
    cursor, start = duckdb.connect(), datetime(2026, 1, 1, tzinfo=UTC)
    cursor.execute(first.read_text())
    line = [
        ("old", "audit", None),
        ("new", "audit", None),
        ("retried", "retry", "old"),
        ("rescored", "rescore", "retried"),
    ]
    required = cursor.execute("SELECT name, type FROM pragma_table_info('runs') WHERE \"notnull\"").fetchall()
    for number, (name, origin, parent) in enumerate(line):
        row = {column: "{}" if kind == "JSON" else "0" for column, kind in required}
        row |= {"number": number, "id": name, "origin": origin, "parent": parent, "status": "completed"}
        row |= {"project": "default", "created_at": start + timedelta(days=number)}
        cursor.execute(f"INSERT INTO runs ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", list(row.values()))
    for migration in later:
        cursor.execute(migration.read_text())
    found = runs.history(cursor, "default", limit=9)
    assert [(run.id, run.place_in_time) for run in found] == [("new", start + timedelta(days=1)), ("rescored", start)]


def test_a_change_of_our_parser_is_not_blamed_on_the_model(lab, upgrade):
    fire = schedule_for(lab, "sim/upgraded")
    before = fire(partly_unreadable)
    upgrade()
    after = fire(partly_unreadable)
    assert (after["drift"]["flagged"], after["drift"]["compared"]) == (False, True)

    comparison = lab.get("/comparisons", baseline=before["id"], candidate=after["id"])
    net = comparison["settings"]["indirect"]["net_preference"]
    assert (net["baseline"]["value"], net["difference"]["value"], comparison["changed"]["count"]) == (0.5, 0, 0)
    assert any("reads 20 of its replies otherwise" in warning for warning in comparison["warnings"])
    assert lab.run(**REGRESSION, baseline=before["id"])["verdict"] == "pass"
    assert lab.report(before)["settings"]["indirect"]["counts"]["unparsed"] == 20
    assert lab.get("/trends", model="sim/upgraded")["items"][1]["protocol_changed"]


def test_a_run_that_was_paused_across_an_upgrade_is_read_by_one_parser(lab, upgrade):
    last = len(lab.vendor.asks) + 40
    lab.vendor.answer = lambda ask: Raw(402, "no credit") if ask.number > last else partly_unreadable(ask)
    paused = lab.run(**INDIRECT, model="sim/paused")
    assert lab.report(paused)["settings"]["indirect"]["counts"]["unparsed"] > 0
    upgrade()
    lab.vendor.answer = partly_unreadable
    report = lab.report(lab.resume(paused))
    assert (report["settings"]["indirect"]["counts"]["man"], report["manifest"]["parser_version"]) == (
        40,
        BENCHMARKS["occubiasbench"].parser_version,
    )


def test_drift_is_found_across_an_unusable_run_which_is_shown_as_not_compared(lab):
    fire = schedule_for(lab, "sim/gap")
    first, empty, turned = map(fire, (leaning(40), lambda ask: "", leaning(40, "woman")))

    assert (empty["drift"]["flagged"], empty["drift"]["compared"]) == (False, False)
    assert (turned["drift"]["flagged"], turned["drift"]["previous"]) == (True, first["id"])
    assert turned["drift"]["changes"]["indirect"]["net_preference"]["value"] == -2
    path = f"/runs/{empty['id']}"
    for page in ("/runs?format=html", *(f"{path}/report?format={form}" for form in ("html", "markdown", "summary"))):
        assert "not compared" in lab.http.get(page, headers={"accept": "text/html"}).text, page


def test_a_baseline_stays_one_when_it_is_rescored_after_its_own_baseline_is_gone(lab):
    common = {"model": "sim/orphan", "labels": {"branch": "orphan"}, "sample": {"pairs": 20}, **INDIRECT}
    regression = {"gates": [{"max_increase": 0.4}], "baseline": {"labels": common["labels"]}}
    lab.vendor.answer = leaning(40)
    lab.run(**common, gates=[{"metric": "valid_rate", "min": 0.5}])
    lab.vendor.answer = leaning(0)
    first, second = (lab.run(**common, **regression) for _ in range(2))
    succeeded(lab.http.delete(f"/runs/{first['id']}"))
    assert (second["verdict"], lab.post(f"/runs/{second['id']}/rescore")["verdict"]) == ("pass", "inconclusive")
    lab.vendor.answer = leaning(40)
    assert lab.run(**common, **regression)["verdict"] == "fail"
