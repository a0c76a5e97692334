"""Coverage worked out exactly, by weighing every possible sample, or from many thousands of seeded ones.

No interval of counts covers 95% at every true value without being far wider on average, so the dips have a floor.
"""

from dataclasses import replace
from itertools import product

import numpy
import pytest
from scipy.special import binom

from evaluation.statistics import clustered, intervals

SIZES = pytest.mark.parametrize("sets", [10, 20, 50, 200])
CHANCES = numpy.linspace(0.002, 0.998, 499)
GAP = (-1, 1)


def means(values, limits=(0, 1), sizes=None, **fields):
    """A mean for each row of `values`, whose columns are its clusters."""
    values = numpy.asarray(values, dtype=float)
    sizes = numpy.ones_like(values) if sizes is None else sizes
    owners = numpy.repeat(range(len(values)), values.shape[1])
    return clustered.SetMeans(
        totals=(values * sizes).ravel(),
        sizes=sizes.ravel(),
        owners=owners,
        answers=sizes.sum(axis=1),
        limits=limits,
        **fields,
    )


def every_count(sets):
    """Row k has k ones."""
    return numpy.tri(sets + 1, sets, -1)


def binomial(sets, chances):
    counts, chances = numpy.arange(sets + 1), numpy.reshape(chances, (-1, 1))
    return binom(sets, counts) * chances**counts * (1 - chances) ** (sets - counts)


def holds(figures, truths):
    lows, highs = numpy.array([figure.bounds for figure in figures]).T
    truths = numpy.reshape(truths, (-1, 1))
    return (lows <= truths) & (truths <= highs)


def assert_covers(weights, figures, truths):
    covered = (weights * holds(figures, truths)).sum(axis=1)
    assert covered.mean() >= 0.95
    assert covered.min() >= 0.935


@SIZES
@pytest.mark.parametrize("limits", [(0, 1), GAP])
def test_a_mean_and_a_gap_cover_however_rare_the_outcome(sets, limits):
    assert_covers(binomial(sets, CHANCES), intervals.estimates([means(every_count(sets), limits)]), CHANCES)


@SIZES
def test_a_change_covers_when_some_sets_reverse(sets):
    changes = intervals.paired([means(-every_count(sets), GAP)], [means(every_count(sets), GAP)])
    assert_covers(binomial(sets, CHANCES), [change.difference for change in changes], 2 * CHANCES)


@SIZES
def test_sets_without_a_gap_rule_out_about_what_the_binomial_bound_does(sets):
    [figure] = intervals.estimates([means(numpy.zeros((1, sets)), GAP)])
    assert 1 <= figure.high / (1 - 0.05 ** (1 / sets)) <= 1.12
    assert figure.low == -figure.high


def test_a_gap_between_other_rows_covers_and_is_narrower_than_one_within_sets():
    counts = numpy.array(list(product(range(11), range(31))))
    own, reference = means(every_count(10)[counts[:, 0]]), means(every_count(30)[counts[:, 1]], sample=1)
    chances = numpy.array(list(product(CHANCES[::24], repeat=2)))
    weights = binomial(10, chances[:, 0])[:, counts[:, 0]] * binomial(30, chances[:, 1])[:, counts[:, 1]]
    assert_covers(weights, intervals.estimates([own, -reference]), chances[:, 0] - chances[:, 1])

    halves = means([[0.5] * 20])
    [apart], [together] = (intervals.estimates([halves, -replace(halves, sample=other)]) for other in (1, 0))
    assert together.high / apart.high == pytest.approx(2**0.5)


def test_a_mean_covers_when_large_sets_are_answered_otherwise():
    generator = numpy.random.default_rng(0)
    is_large = generator.random((5000, 20)) < 0.15
    answers = generator.random(is_large.shape) < numpy.where(is_large, 0.6, 0.2)
    figures = intervals.estimates([means(answers, sizes=numpy.where(is_large, 6.0, 1.0))])
    assert holds(figures, (0.9 * 0.6 + 0.85 * 0.2) / (0.9 + 0.85)).mean() >= 0.95


def ratio_of_the_last(selected):
    sides = ((means(selected[-1:]), means([other])) for other in selected[:-1])
    return clustered.ratios_to_highest(sides, numpy.array([selected.shape[1]]))[0]


def test_a_ratio_allows_for_having_picked_the_highest_of_equals():
    generator = numpy.random.default_rng(0)
    figures = [ratio_of_the_last(generator.random((20, 100)) < 0.5) for _ in range(300)]
    assert numpy.mean([figure.value for figure in figures]) < 0.87
    assert holds(figures, 1).mean() >= 0.95


def test_a_ratio_covers_when_levels_differ_in_few_of_their_sets():
    """Of 100 sets, the first 50 select the highest level, and each of those selects the other by chance."""
    highest = numpy.arange(100) < 50
    figures = [ratio_of_the_last(numpy.array([highest, numpy.arange(100) < count])) for count in range(51)]
    assert_covers(binomial(50, CHANCES), figures, CHANCES)


@pytest.mark.parametrize("sets", [5, 10, 20, 50])
@pytest.mark.parametrize("level", [0.05, 0.01])
def test_a_p_value_is_seldom_small_without_a_gap(sets, level):
    """Each set differs by chance, one way or the other alike."""
    counts = [(up, down) for up in range(sets + 1) for down in range(sets + 1 - up)]
    gaps = [[1] * up + [-1] * down + [0] * (sets - up - down) for up, down in counts]
    small = numpy.array(clustered.p_values([means(gaps, GAP)])) <= level
    ups, differing = numpy.array([(up, up + down) for up, down in counts]).T
    weights = binomial(sets, CHANCES[:250])[:, differing] * binom(differing, ups) / 2.0**differing
    assert (weights @ small).max() <= 1.1 * level
