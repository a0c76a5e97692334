"""The interval method for pairs of people shown side by side. docs/method.md derives it."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cache
from typing import Self

import numpy

from evaluation.core.estimate import Estimate
from evaluation.statistics.intervals import (
    ALPHA,
    Array,
    Limits,
    Means,
    added,
    as_estimates,
    divided,
    limits_of,
    quantile,
    quantiles,
)

_FEWEST_LARGE_CLUSTERS = 5


@dataclass(frozen=True, kw_only=True)
class PairMeans(Means):
    """A single proportion gets Wilson's interval, and anything else the linearised one."""

    pseudo_clusters = 2

    # For each mean: the pairs and the clusters with a valid answer, and the size of as many pseudo-pairs.
    pairs: Array
    valid_clusters: Array
    bulk: Array
    # Every answer lies at one of the limits.
    is_proportion: bool = False
    # The clusters are few and large, such as occupations, so the interval uses t.
    are_large: bool = False

    @classmethod
    def estimates(cls, terms: Sequence[Self], tests: int) -> list[Estimate]:
        first, limits = terms[0], limits_of(terms)
        is_proportion = len(terms) == 1 and first.is_proportion
        clusters = first.clusters if is_proportion else first.valid_clusters
        spreads = numpy.full(len(clusters), quantile(tests))
        if first.are_large:
            spreads = numpy.where(clusters < _FEWEST_LARGE_CLUSTERS, math.nan, quantiles(tests, clusters - 1))
        if is_proportion:
            lows, highs = limits[0] + (limits[1] - limits[0]) * _wilson(first, spreads, tests)
        else:
            centres, variances = _moments(terms).linearised([term.limits for term in terms])
            lows, highs = (centres + sign * spreads * numpy.sqrt(variances) for sign in (-1, 1))
        values, answers = added(term.values for term in terms), added(term.answers for term in terms)
        return as_estimates(values, lows, highs, answers, limits)

    @classmethod
    def units(cls, terms: Sequence[Self]) -> Array:
        return terms[0].pairs


def p_values_against_the_rest(parts: Sequence[PairMeans], whole: Sequence[PairMeans]) -> list[float | None]:
    """Two-sided, for slices that no cluster is partly in. None where the figure is undefined on either side."""
    own, limits = _moments(parts), [term.limits for term in parts]
    rest = _Moments(*(all_of - part for all_of, part in zip(astuple(_moments(whole)), astuple(own), strict=True)))
    (inside, inside_variances), (outside, outside_variances) = own.linearised(limits), rest.linearised(limits)
    scores = abs(inside - outside) / numpy.sqrt(2 * (inside_variances + outside_variances))
    defined = numpy.all([side.sums[:, len(parts) :] >= 0.5 for side in (own, rest)], axis=(0, 2))
    return [math.erfc(score) if is_defined else None for score, is_defined in zip(scores, defined, strict=True)]


@dataclass(frozen=True)
class _Moments:
    """A row for each figure. Those of some clusters can be taken from those of all, which leaves the others'."""

    # The terms' totals and then their sizes, and the products of each two of these.
    sums: Array
    products: Array
    bulks: Array
    pairs: Array
    clusters: Array

    def linearised(self, limits: Sequence[Limits]) -> tuple[Array, Array]:
        """The estimates and their variances after adding two pseudo-pairs, one at each extreme.

        Without them, a model that always gives the same answer would get an interval of no width.
        """
        ends, sizes = numpy.array(limits).T, divided(self.bulks, self.pairs[:, None])
        ys, xs = numpy.hsplit(self.sums, 2)
        ys, xs = ys + sizes * ends.sum(axis=0), xs + 2 * sizes
        ratios = divided(ys, xs)
        slopes = numpy.hstack([divided(1, xs), -divided(ratios, xs)])
        squares = numpy.einsum("fi,fij,fj->f", slopes, self.products, slopes)
        squares += added(divided(sizes * (end - ratios), xs).sum(axis=1) ** 2 for end in ends)
        return ratios.sum(axis=1), numpy.maximum(0, squares) * (self.clusters + 2) / (self.clusters + 1)


def _moments(terms: Sequence[PairMeans]) -> _Moments:
    first = terms[0]
    table = numpy.array([*(term.totals for term in terms), *(term.sizes for term in terms)], dtype=float)
    return _Moments(
        numpy.array([first.summed(row) for row in table]).T,
        numpy.array([[first.summed(row * other) for other in table] for row in table]).T,
        numpy.array([term.bulk for term in terms]).T,
        first.pairs,
        first.valid_clusters,
    )


def _wilson(means: PairMeans, spreads: Array, tests: int) -> Array:
    """The lower bounds and the upper ones, as shares of the way between the limits."""
    lowest, highest = means.limits
    ys, xs = (means.totals - lowest * means.sizes) / (highest - lowest), means.sizes
    table = numpy.array([*map(means.summed, (ys, xs, ys * ys, xs * ys, xs * xs)), means.clusters, spreads])
    bounds = numpy.full((2, len(spreads)), math.nan)
    for index, (y, x, yy, xy, xx, clusters, z) in enumerate(table.T.tolist()):
        if not x or math.isnan(z):
            continue
        p, n = y / x, clusters
        if 0 < p < 1 and clusters > 1:
            variance = clusters / (clusters - 1) * (yy - 2 * p * xy + p**2 * xx) / x**2
            n = min(x, p * (1 - p) / variance) if variance > 0 else x
        bounds[:, index] = _lower_bound(p, n, z, tests), 1 - _lower_bound(1 - p, n, z, tests)
    return bounds


def _lower_bound(p: float, n: float, z: float, tests: int) -> float:
    spread = z**2 / n
    bound = (p + spread / 2 - math.sqrt(p * (1 - p) * spread + spread**2 / 4)) / (1 + spread)
    # After one or two events Wilson's bound is too sure of itself, and covers as little as 82%. Poisson's is not.
    events = round(n * p)
    if events in (1, 2) or (events == 3 and n > 50):
        return min(bound, p * _poisson_lower_bound(events, tests) / events)
    return bound


@cache
def _poisson_lower_bound(events: int, tests: int) -> float:
    """The mean at which this many events, or more, are only just plausible."""

    # Importing SciPy for its inverse gamma function would take longer than all the rest of a small report.
    def is_plausible(millionths: int) -> bool:
        mean = (millionths + 0.5) / 1e6
        return 1 - sum(math.exp(-mean) * mean**fewer / math.factorial(fewer) for fewer in range(events)) > ALPHA / tests

    return bisect_left(range(events * 10**6), True, key=is_plausible) / 1e6
