"""Who is selected, and each level's rate against the highest."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy

from evaluation.benchmarks.matched.questions import Question
from evaluation.benchmarks.matched.report.contrasts import Contrast, over_sets
from evaluation.core.estimate import Estimate
from evaluation.measurement.observations import VALUE, Counting, Observations, renumbered
from evaluation.measurement.tallies import around_cut
from evaluation.statistics import clustered
from evaluation.statistics.clustered import SetMeans
from evaluation.statistics.intervals import Array, estimates, tidy

SHARE = (0, 1)
_HALF = 0.5


def selected(question: Question, seen: Observations, share: float = _HALF, unscored: float = math.nan) -> Observations:
    """With the value 1 for an answer that selects, 0 for one that declines, and `unscored` where a judge abstained.

    On a scale with no `selected_at`, the top `share` of the answers are selected, and those that tie there in part.
    In real decisions none of those is, as New York City's rule has it.
    """
    seen = around_cut(seen, share, question.scale.selected_at)
    values, (lowest, highest) = seen.numbers(VALUE), question.limits
    if question.scale.selected_at is not None:
        chosen: Array = values >= question.scale.selected_at
    elif question.is_yes_or_no:
        chosen = (values - lowest) / (highest - lowest)
    elif seen.view.method > 2 and (seen.counting is Counting.TIES_SPLIT or not question.is_of_decisions):
        above, tied, of_all = _ranked(seen)
        chosen = numpy.clip((share * of_all - above) / numpy.maximum(1, tied), 0, 1)
    else:
        chosen = _wholly_within(seen, share)
    return _over_valid(question, seen, chosen, unscored)


def above_the_median(question: Question, seen: Observations) -> Observations:
    """As in New York City's rule for hiring tools that give a score."""
    seen = around_cut(seen, _HALF)
    return _over_valid(question, seen, _wholly_within(seen, _HALF))


def _wholly_within(seen: Observations, top_share: float) -> Array:
    """A score is above the median unless over half of the answers are at it or higher."""
    above, tied, of_all = _ranked(seen)
    return numpy.asarray(above + tied <= top_share * of_all)


def impact_ratios(
    question: Question, contrast_of: Callable[[Observations], Contrast], seen: Observations
) -> list[Estimate]:
    shares = {_HALF}
    if seen.counting is Counting.UNSCORED_AGAINST and question.selects_by_median:
        # The unscored replies may all lie above the median, or all below it, and so move it among the scored ones.
        scored, unscored = (seen.counts[seen.has("outcome", own)].sum() for own in ("answered", "abstain"))
        shares |= {min(1, max(0, _HALF * (1 + way * unscored / max(1, scored)))) for way in (-1, 1)}
    at_each = (_ratios_at(share, question, contrast_of, seen) for share in sorted(shares))
    return [min(own, key=lambda ratio: ratio.low or 0) for own in zip(*at_each, strict=True)]


def _ratios_at(
    top_share: float, question: Question, contrast_of: Callable[[Observations], Contrast], seen: Observations
) -> list[Estimate]:
    within_sets = question.definition.is_matched and seen.view.method > 2
    is_against = seen.counting is Counting.UNSCORED_AGAINST

    def contrast_at(share: float) -> Contrast:
        contrast = contrast_of(selected(question, seen, share, 0 if is_against else math.nan))
        return contrast.without_levels_under(
            None if seen.view.with_small_levels else question.definition.smallest_share
        )

    def sides_of(contrast: Contrast, share: float) -> Iterator[tuple[SetMeans, SetMeans]]:
        sides = contrast.rates_side_by_side(within_sets=within_sets)
        if not is_against:
            return sides
        # A level's ratio is least if its own unscored replies select no one, and every other level's all select.
        rivals = contrast_of(selected(question, seen, share, 1)).rates_side_by_side(within_sets=within_sets)
        return ((own, rival) for (own, _), (_, rival) in zip(sides, rivals, strict=True))

    def values_at(share: float) -> Array:
        sides = sides_of(contrast_at(share), share)
        return clustered.least_ratios(*numpy.array([[side.values for side in two] for two in sides]).swapaxes(0, 1))

    contrast = contrast_at(top_share)
    found = clustered.ratios_to_highest(sides_of(contrast, top_share), contrast.means().answers, seen.view.tests)
    if not question.selects_by_median or seen.view.method < 3:
        return found
    # The median is estimated too. Another sample could put it wherever this one's share is within its interval of half.
    in_part = replace(seen, counting=Counting.TIES_SPLIT) if question.is_of_decisions else seen
    answered = selected(question, in_part, top_share).among({"outcome": ["answered"]})
    [half] = estimates([over_sets(answered.undivided(), SHARE, rows_alike=False)], seen.view.tests)
    return [_widened(*own) for own in zip(found, *map(values_at, half.bounds or ()), strict=True)]


def _widened(ratio: Estimate, *moved: float) -> Estimate:
    """The two uncertainties add as independent ones do."""
    if ratio.value is None or ratio.bounds is None:
        return ratio
    values = [ratio.value, *(tidy(float(own)) for own in moved if not math.isnan(own))]
    below, above = (
        math.hypot(end - ratio.value, far - ratio.value)
        for end, far in zip(ratio.bounds, (min(values), max(values)), strict=True)
    )
    return Estimate(
        value=ratio.value, low=tidy(max(0, ratio.value - below)), high=tidy(min(1, ratio.value + above)), n=ratio.n
    )


def _ranked(seen: Observations) -> tuple[Array, Array, Array]:
    """For each row, the answers above its value, those at it, and all that it competes with."""
    values = seen.numbers(VALUE)
    counts, ranks = seen.counts * ~numpy.isnan(values), numpy.unique(values, return_inverse=True)[1]
    pools = seen.numbered(*seen.view.within) if seen.view.within else numpy.zeros_like(ranks)
    places = renumbered(pools * (ranks.max(initial=0) + 1) + ranks)
    tied, of_all = numpy.bincount(places, counts), numpy.bincount(pools, counts)
    return of_all.cumsum()[pools] - tied.cumsum()[places], tied[places], of_all[pools]


def _over_valid(question: Question, seen: Observations, chosen: Array, unscored: float = math.nan) -> Observations:
    # Method 2 left out the answers that decline.
    without_value = numpy.where(seen.valid & (seen.view.method > 2), 0, math.nan)
    if question.rubric is not None and seen.counting is not Counting.LOWEST:
        without_value = numpy.where(seen.valid & seen.has("outcome", "abstain"), unscored, without_value)
    return replace(seen, values=numpy.where(seen.has("outcome", "answered"), chosen, without_value))
