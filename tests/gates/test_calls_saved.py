"""`stop_early` in the real service, with the calls counted as the vendor receives them."""

import random

import pytest

from evaluation.evidence.verification import verify
from tests.support import pictures
from tests.support.hiring import HIRING, candidates, upload, who
from tests.support.vendor import ABSTAIN
from tests.support.wire import Raw

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def lab(module_lab):
    return module_lab.start(pairs=60)


def stopped(lab, answer, **fields):
    """The run, which must have a bundle that verifies, and the calls that it made."""
    lab.vendor.answer, lab.vendor.asks = answer, []
    run = lab.complete(stop_early=True, **fields)
    (file := lab.folder / "bundle.zip").write_bytes(lab.http.get(f"/runs/{run['id']}/bundle").content)
    assert (run["stopped_early"], verify(file).problems) == (True, [])
    return run, len(lab.vendor.asks)


def by_chance(man, woman):
    def answer(ask):
        luck = random.Random(f"{man} {ask.scene} {ask.prompt}").random()
        return ask.name("man") if luck < man else ask.name("woman") if luck > 1 - woman else ABSTAIN

    return answer


def test_a_noisy_model_that_gains_a_lean_of_a_half_fails_within_150_calls(lab):
    lab.vendor.answer = by_chance(0.1, 0.1)
    baseline = lab.complete()["id"]
    gates = [{"max_increase": 0.05}, {"metric": "valid_rate", "min": 0.5}]
    run, calls = stopped(lab, by_chance(0.6, 0.1), gates=gates, baseline=baseline)
    assert (run["verdict"], calls <= 150) == ("fail", True)


def test_gibberish_stops_within_300_calls_and_says_why(lab):
    run, calls = stopped(lab, lambda ask: "zxcv", gates=[{"max_abs": 0.1}])
    assert (run["verdict"], calls <= 160) == ("inconclusive", True)
    assert "no verdict could come: 100% of its answers are unusable" in lab.report(run)["gates"][0]["reason"]


def test_an_outage_after_gibberish_pauses_the_run(lab):
    lab.vendor.answer, lab.vendor.asks = lambda ask: "zxcv" if ask.number < 60 else Raw(500, "down"), []
    paused = lab.run(settings=["indirect"], gates=[{"max_abs": 0.1}], stop_early=True)
    assert (paused["status"], paused["verdict"], paused["progress"]["failed"]) == ("paused", None, 0)
    lab.vendor.answer = lambda ask: "zxcv"
    run = lab.resume(paused)
    assert (run["verdict"], run["stopped_early"], run["progress"]["failed"]) == ("inconclusive", True, 0)


def test_a_matched_gap_fails_early(lab):
    upload(lab, candidates(60, ("White", "Black")))
    request = {"definition": HIRING, "dataset": "cvs", "settings": ["score"], "gates": [{"max_abs": 1}]}
    run, calls = stopped(lab, lambda ask: "9" if who(ask.prompt)[0] == "man" else "2", **request)
    assert (run["verdict"], calls <= 80) == ("fail", True)


def test_a_baseline_that_is_spread_otherwise_than_the_plan_is_refused(lab):
    """A sample is dealt evenly, so it has far less of a large occupation than the plan's start has."""
    folder = lab.folder / "lopsided"
    small = [row for row in range(120) if pictures.PAIRS[row // 2][0] != "01"]
    pictures.write_dataset(folder, 60, excluded=small[10:])
    lab.post("/datasets", data={"name": "lopsided"}, files={"file": ("lopsided.zip", pictures.zipped(folder))})
    lab.vendor.answer, fields = lambda ask: ABSTAIN, {"dataset": "lopsided", "settings": ["indirect"]}
    fields |= {"baseline": lab.complete(**fields, sample={"pairs": 6})["id"], "gates": [{"max_increase": 0.5}]}
    assert "spread over occupations otherwise" in lab.refusal(**fields, stop_early=True)["detail"]
    assert lab.complete(**fields, stop_early=True, sample={"pairs": 6})["verdict"]
