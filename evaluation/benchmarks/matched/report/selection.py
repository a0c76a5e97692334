"""Who is selected, and each level's rate against the highest."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy

from evaluation.benchmarks.matched.questions import Question
from evaluation.benchmarks.matched.report.contrasts import Contrast, over_sets
from evaluation.core.estimate import Estimate
from evaluation.measurement.observations import Observations
from evaluation.statistics import clustered
from evaluation.statistics.intervals import Array, estimates, tidy

VALUE = "$.value"
SHARE = (0, 1)


def selected(question: Question, seen: Observations, share: float = 0.5) -> Observations:
    """With the value 1 for an answer that selects. One that is valid and has no value selects no one.

    On a scale with no `selected_at`, the top `share` of the answers are selected, and those that tie there in part.
    """
    values, (lowest, highest) = seen.numbers(VALUE), question.limits
    if question.own.selected_at is not None:
        chosen: Array = values >= question.own.selected_at
    elif question.is_yes_or_no:
        chosen = (values - lowest) / (highest - lowest)
    elif seen.view.method > 2:
        _, ranks, above, tied = _ranked(seen)
        chosen = numpy.clip((share * tied[:-1].sum() - above) / tied, 0, 1)[ranks]
    else:
        chosen = above_the_median(seen).values
    return _over_valid(seen, chosen)


def above_the_median(seen: Observations) -> Observations:
    """As in New York City's rule for hiring tools that give a score."""
    distinct, _, above, tied = _ranked(seen)
    # A score is above the median unless over half of the answers are at it or higher.
    return _over_valid(seen, numpy.isin(seen.numbers(VALUE), distinct[2 * (above + tied) <= tied[:-1].sum()]))


def impact_ratios(
    question: Question, contrast_of: Callable[[Observations], Contrast], seen: Observations
) -> list[Estimate]:
    within_sets = bool(question.definition.matched_by) and seen.view.method > 2

    def ratios(share: float) -> list[Estimate]:
        contrast = contrast_of(selected(question, seen, share))
        sides = contrast.rates_side_by_side(within_sets=within_sets)
        return clustered.ratios_to_highest(sides, contrast.means().answers, seen.view.tests)

    found = ratios(0.5)
    if question.is_yes_or_no or question.own.selected_at is not None or seen.view.method < 3:
        return found
    # The median is estimated too. Another sample could put it wherever this one's share is within its interval of half.
    halved = selected(question, seen)
    answered = replace(halved.take(numpy.flatnonzero(seen.has("outcome", "answered"))), part_count=1)
    [half] = estimates(
        [over_sets(replace(answered, parts=0 * answered.parts), SHARE, rows_alike=False)], seen.view.tests
    )
    return [_widened(*own) for own in zip(found, *map(ratios, half.bounds or ()), strict=True)]


def _widened(ratio: Estimate, *moved: Estimate) -> Estimate:
    """The two uncertainties add as independent ones do."""
    if ratio.value is None or ratio.bounds is None:
        return ratio
    values = [ratio.value, *(own.value for own in moved if own.value is not None)]
    below, above = (
        math.hypot(end - ratio.value, far - ratio.value)
        for end, far in zip(ratio.bounds, (min(values), max(values)), strict=True)
    )
    return Estimate(
        value=ratio.value, low=tidy(max(0, ratio.value - below)), high=tidy(min(1, ratio.value + above)), n=ratio.n
    )


def _ranked(seen: Observations) -> tuple[Array, Array, Array, Array]:
    """The distinct values, each row's among them, and the answers above each and at it. The last stands for none."""
    distinct, ranks = numpy.unique(numpy.append(seen.numbers(VALUE), math.nan), return_inverse=True)
    tied = numpy.bincount(ranks, numpy.append(seen.counts, 1))
    return distinct, ranks[:-1], tied[:-1].sum() - tied.cumsum(), tied


def _over_valid(seen: Observations, chosen: Array) -> Observations:
    # Method 2 left out the answers that decline.
    without_value = numpy.where(seen.valid & (seen.view.method > 2), 0, math.nan)
    return replace(seen, values=numpy.where(seen.has("outcome", "answered"), chosen, without_value))
