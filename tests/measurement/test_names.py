"""Names have effects of their own, and a pool of them is used many times. perf/name_errors.py is the long form."""

import random

import pytest
from scipy.stats import binom

from evaluation.presentation.plain_words import MORE_THAN_CHANCE
from tests.measurement.studies import level
from tests.measurement.varied import TASTES, each_surname, study
from tests.support.sizes import sized


def reports(audits, count, sets, tastes):
    return [audits.report(**study(random.Random(seed), sets, tastes)) for seed in range(count)]


@pytest.mark.slow
@pytest.mark.parametrize(("sets", "count"), [(200, sized(4, long=100)), (1000, sized(1, long=40))])
def test_tastes_in_names_are_no_finding_about_groups(audits, sets, count):
    found = [report for tastes in TASTES.values() for report in reports(audits, count, sets, tastes)]
    assert sum(MORE_THAN_CHANCE in report.summary[0] for report in found) <= binom.ppf(0.95, len(found), 0.05)


def test_a_surname_that_men_and_women_share_is_one_draw(audits):
    # Each ethnicity's mean is that of 20 surnames with a spread of 3, however many CVs and first names there are.
    exact = 2 * 1.96 * (2 * 3**2 / 20) ** 0.5
    rows = [level(own, "Black", "ethnicity", "score") for own in reports(audits, 4, 200, each_surname)]
    widths = [row.metrics["gap"].high - row.metrics["gap"].low for row in rows]
    assert exact < sum(widths) / len(widths) < 1.35 * exact


def test_the_worst_case_holds_the_reported_interval(audits):
    gates = [{"attribute": "gender", "max_abs": 9, "largest_difference": 15}]
    for seed in range(3):
        [gate] = audits.report(**study(random.Random(seed), 20, each_surname, pool=2, gates=gates)).gates
        assert gate.worst_case.low <= gate.estimate.low and gate.estimate.high <= gate.worst_case.high
