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
    count = sized(20, long=60)
    assert verdicts(models.biased, count)["pass"] <= 0.05 * count


def test_a_blind_model_passes_although_it_is_noisy_and_declines():
    count = sized(5, long=20)
    found = verdicts(models.blind, count)
    assert found["fail"] <= 0.05 * count
    assert found["pass"] >= 0.8 * count
