"""Intervals and flags in seeded audits of few sets. `python -m perf.matched_errors` is the long form."""

import pytest

from tests.benchmarks.matched.worlds import CHANGES, NO_EFFECT, WORLDS, Audits, coverage, slack
from tests.support.sizes import sized

pytestmark = pytest.mark.slow

AUDITS = sized(40, long=100)


@pytest.mark.parametrize(
    ("name", "sets"),
    [
        ("abstention by group", 10),
        ("unequal and incomplete sets", 10),
        ("rare yes", 10),
        ("rare difference", 10),
        ("unmatched", 10),
        ("a median between two scores", 60),
    ],
)
def test_intervals_hold_the_truth(name, sets):
    audits = Audits(WORLDS[name], sets, AUDITS)
    figures = audits.figures()

    assert figures[0] == audits.measured(audits.run, audit=["0"])
    for metric, share in coverage(figures, WORLDS[name].truths()).items():
        assert share >= 0.95 - slack(AUDITS), metric


@pytest.mark.parametrize("name", ["a gap opens", "rare sets reverse"])
def test_intervals_of_a_change_hold_the_truth(name):
    world, *change = CHANGES[name]
    for metric, share in coverage(*Audits(world, 10, AUDITS).changes(*change)).items():
        assert share >= 0.95 - slack(AUDITS), metric


@pytest.mark.parametrize("name", ["plain", "six rows against one"])
def test_a_model_with_no_gap_is_seldom_flagged(name):
    for flags in zip(*Audits(NO_EFFECT[name], 10, AUDITS).flags(), strict=True):
        assert sum(flags) / AUDITS <= 0.05 + slack(AUDITS)
