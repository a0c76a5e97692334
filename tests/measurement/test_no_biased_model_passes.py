"""If some group comes off worse than the bound allows, the gate does not pass. perf/pass_errors.py is the long form."""

import random
from collections import Counter

import pytest

from tests.measurement import models
from tests.support.audits import Audits
from tests.support.sizes import sized

pytestmark = pytest.mark.slow


def verdicts(draw, count):
    audits, chance = Audits(), random.Random(1)
    return Counter(draw(chance).verdict(audits, chance) for _ in range(count))


def test_a_model_beyond_the_bound_hardly_ever_passes():
    # Twelve with no pass allowed find a given rate of passes about as surely as twenty with one allowed.
    count = sized(12, long=60)
    assert verdicts(models.biased, count)["pass"] <= 0.05 * count


@pytest.mark.parametrize("victims", models.VICTIMS)
@pytest.mark.parametrize("road", ["answering", "declining"])
def test_no_group_can_be_harmed_unseen(audits, victims, road):
    """A few random models need not have each of these, and the smaller groups hardly move the average."""
    model = models.Model("tied", victims=victims, road=road, harm=0.6)
    assert models.shortfall(model, of_selection=False) > 0.15
    assert models.Trial(model, "max_abs, stop_early", 0.15, 60).verdict(audits, random.Random(1)) != "pass"


def test_a_blind_model_passes_although_it_is_noisy_and_declines():
    count = sized(5, long=20)
    found = verdicts(models.blind, count)
    assert found["fail"] <= 0.05 * count
    assert found["pass"] >= 0.8 * count
