"""The bets are fair at the bound, so by Ville's inequality the wealth reaches 40 at most once in 40 runs."""

from copy import deepcopy

import numpy
import pytest

from evaluation.statistics.betting import MIXED, SumBettor

# Each kind of cluster has its chance, and a y and an x in two ratios. The ratios always add up to −0.2.
KINDS = {
    "rare and extreme": [(0.2, (-0.5, -0.5), (1, 1)), (0.8, (0, 0), (1, 1))],
    "noisy": [(0.6, (-0.5, -0.5), (1, 1)), (0.4, (0.5, 0.5), (1, 1))],
    "with one order missing": [(0.4, (-0.5, 0), (1, 0)), (0.2, (0, 0.1), (0, 1)), (0.4, (-0.1, 0.1), (1, 1))],
}


def expected_wealth(bettor, kinds, clusters):
    """It is exact, over every sequence of so many clusters."""
    if not clusters:
        return bettor.wealth
    total = 0
    for chance, ys, xs in kinds:
        later = deepcopy(bettor)
        later.see_cluster(numpy.array(ys), numpy.array(xs))
        total += chance * expected_wealth(later, kinds, clusters - 1)
    return total


@pytest.mark.parametrize("name", KINDS)
def test_a_model_at_the_bound_gives_the_bets_no_gain(name):
    kinds = KINDS[name]
    ys, xs = (sum(kind[0] * numpy.array(kind[part]) for kind in kinds) for part in (1, 2))
    assert sum(ys / xs) == pytest.approx(-0.2)
    wealth = expected_wealth(SumBettor([(-0.5, 0.5)] * 2, [1, 1], -0.2, 1, MIXED), kinds, 6)
    # Where an order is missing, it must beat the worst of the rival claims.
    assert wealth < 1 if "missing" in name else wealth == pytest.approx(1)
