"""Means of bounded values over few or unequal clusters, in the values' own units. docs/matched-method.md derives them.

Each function works on many means at once, such as one for each slice, and returns a figure for each.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy
from numpy.typing import NDArray

from evaluation.core.estimate import Estimate
from evaluation.statistics.intervals import Paired, quantile

Array = NDArray[Any]

# Of a pseudo-cluster, in real ones. With less, equal answers would rule out more than the exact binomial bound does.
_PSEUDO_WEIGHT = 1.2


@dataclass(frozen=True)
class Means:
    """Each is Σ totals / Σ sizes over the clusters that it owns, and its values lie within `limits`."""

    # For each cluster.
    totals: Array
    sizes: Array
    owners: Array
    # For each mean.
    answers: Array
    limits: tuple[float, float]
    # In a sum, terms of the same sample have the same clusters in the same order, and other terms share none.
    sample: int = 0
    # For a test: each mean's limits, were the labels shuffled among the answers that were seen.
    seen: tuple[Array, Array] | None = None

    def summed(self, of_clusters: Array) -> Array:
        return numpy.bincount(self.owners, of_clusters, minlength=len(self.answers))

    @cached_property
    def values(self) -> Array:
        return _divided(self.summed(self.totals), self.summed(self.sizes))

    @cached_property
    def clusters(self) -> Array:
        return self.summed(self.sizes > 0)

    def __neg__(self) -> "Means":
        seen = self.seen and (-self.seen[1], -self.seen[0])
        return replace(self, totals=-self.totals, limits=(-self.limits[1], -self.limits[0]), seen=seen)


@dataclass(frozen=True)
class _Linearised:
    """After adding two pseudo-clusters, one at each limit. They stand for the rare sets that a sample misses."""

    centres: Array
    # How far each cluster moves its centre, and in two rows the pseudo-clusters at the lower and the upper limit.
    pulls: Array
    pseudo_pulls: Array
    degrees: Array


def estimates(terms: Sequence[Means], tests: int = 1) -> list[Estimate]:
    """Of a sum of means. With several `tests`, wide enough for that many to hold together."""
    values = _added(term.values for term in terms)
    centres, errors, degrees = _spread(terms, [_linearised(term, term.limits) for term in terms])
    halves = _quantiles(tests, degrees) * errors
    lowest, highest = _limits(terms)
    lows = numpy.maximum(lowest, numpy.minimum(values, centres - halves))
    highs = numpy.minimum(highest, numpy.maximum(values, centres + halves))
    answers = _added(term.answers for term in terms)
    return _estimates(values, lows, highs, answers, max(-lowest, highest))


def p_values(terms: Sequence[Means]) -> list[float | None]:
    """Two-sided, for the labels having no effect. None with too few clusters, or if no shuffle could show one.

    With no effect the labels are as good as shuffled, so no unseen answer need be allowed for.
    """
    from scipy.special import stdtr

    seen = [term.seen or term.limits for term in terms]
    centres, errors, degrees = _spread(terms, list(map(_linearised, terms, seen)))
    varies = numpy.any([numpy.less(*limits) for limits in seen], axis=0)
    return _listed(2 * stdtr(degrees, -abs(_divided(centres, errors * varies))))


def paired(baseline: Sequence[Means], candidate: Sequence[Means], tests: int = 1) -> list[Paired]:
    sums = (baseline, candidate, [*candidate, *(-term for term in baseline)], [*candidate, *baseline])
    clusters = _added(term.clusters for term in candidate)
    reach, found = max(map(abs, _limits(candidate))), []
    for count, old, new, difference, total in zip(clusters, *(estimates(own, tests) for own in sums), strict=True):
        difference.n = total.n = min(old.n, new.n)
        found.append(
            Paired(baseline=old, candidate=new, difference=difference, total=total, clusters=int(count), reach=reach)
        )
    return found


def ratios_to_highest(rates: Means, sets: Array, tests: int = 1) -> list[Estimate]:
    """Each rate over the highest, which is the least of its ratios to all the others.

    Each of those has Fieller's interval. Taking the least would pull the upper bound down, so that is corrected for
    their number. The lower bound needs no correction: it holds if the one against the truly highest does.
    `sets` numbers the clusters, alike where two rates have the same one.
    """
    present = rates.clusters > 0
    if present.sum() < 2 or not (highest := rates.values[present].max()):
        return [Estimate(n=int(count)) for count in rates.answers]
    values, part = rates.values / highest, _linearised(rates, rates.limits)
    covariance = _covariance(rates, part, sets)
    degrees = numpy.minimum.outer(part.degrees, part.degrees)
    others = present & ~numpy.eye(len(present), dtype=bool)
    lows = _fieller(part.centres, covariance, _quantiles(tests, degrees))[0]
    highs = _fieller(part.centres, covariance, _quantiles(tests * int(present.sum() - 1), degrees))[1]
    low = numpy.minimum(values, lows.min(axis=1, where=others, initial=1))
    # A rate that is plainly the highest would have no width. It keeps one answer's worth.
    low = numpy.minimum(low, 1 - _divided(numpy.ones_like(low), rates.answers))
    high = numpy.maximum(values, highs.min(axis=1, where=others, initial=1))
    enough = rates.clusters > 1
    return _estimates(values, numpy.where(enough, low, math.nan), numpy.where(enough, high, math.nan), rates.answers, 1)


def _covariance(rates: Means, part: _Linearised, sets: Array) -> Array:
    from scipy.sparse import csr_array

    def crossed(of_clusters: Array) -> Array:
        table = csr_array((of_clusters, (rates.owners, sets)), shape=(len(rates.answers), sets.max() + 1))
        return numpy.asarray((table @ table.T).toarray())

    # In a set that two rates share, one may be at its lower limit while the other is at its upper.
    pseudo = (crossed(rates.sizes) > 0) * (part.pseudo_pulls.T @ part.pseudo_pulls[::-1])
    numpy.fill_diagonal(pseudo, (part.pseudo_pulls**2).sum(axis=0))
    return numpy.asarray(crossed(part.pulls) + pseudo)


def _fieller(centres: Array, covariance: Array, spreads: Array) -> tuple[Array, Array]:
    """The least and the most r, from 0 up, for which a row's mean minus r times a column's may be 0."""
    variances = covariance.diagonal()
    top = centres[:, None] ** 2 - spreads**2 * variances[:, None]
    bottom = centres**2 - spreads**2 * variances
    both = numpy.outer(centres, centres) - spreads**2 * covariance
    far = both + numpy.sqrt(numpy.maximum(0, both**2 - top * bottom))
    # A mean that may itself be 0 leaves its side of the interval open.
    lows = numpy.where((top > 0) & (far > 0), _divided(top, far), 0)
    return lows, numpy.where(bottom > 0, _divided(far, bottom), math.inf)


def _spread(terms: Sequence[Means], parts: Sequence[_Linearised]) -> tuple[Array, Array, Array]:
    """The centres, their standard errors, and the degrees of freedom. An error is NaN with fewer than two clusters."""
    variances = numpy.zeros(len(terms[0].answers))
    for sample, one in {term.sample: term for term in terms}.items():
        own = [part for term, part in zip(terms, parts, strict=True) if term.sample == sample]
        variances += one.summed(_added(part.pulls for part in own) ** 2)
        variances += (_added(part.pseudo_pulls for part in own) ** 2).sum(axis=0)
    enough = numpy.all([term.clusters > 1 for term in terms], axis=0)
    return (
        _added(part.centres for part in parts),
        numpy.where(enough, numpy.sqrt(variances), math.nan),
        numpy.min([part.degrees for part in parts], axis=0),
    )


def _linearised(means: Means, limits: tuple[float, float] | tuple[Array, Array]) -> _Linearised:
    size, squares, cubes = (means.summed(means.sizes**power) for power in (1, 2, 3))
    # A pseudo-cluster is as large as the clusters that the variance comes from, which may be a few large ones.
    typical = numpy.where(size > 0, _divided(cubes, squares), 1)
    whole, owners = size + 2 * _PSEUDO_WEIGHT * typical, means.owners
    centres = (means.summed(means.totals) + _PSEUDO_WEIGHT * typical * (limits[0] + limits[1])) / whole
    # Clusters of equal size that would say as much.
    effective = numpy.where(size > 0, _divided(size**2, squares), 0)

    def pulls(residuals: Array, sizes: Array, wholes: Array) -> Array:
        """A large cluster draws the centre towards itself, and so looks closer to it than it is."""
        return numpy.asarray(residuals / numpy.sqrt(wholes * (wholes - sizes)))

    return _Linearised(
        centres,
        pulls(means.totals - centres[owners] * means.sizes, means.sizes, whole[owners]),
        math.sqrt(_PSEUDO_WEIGHT) * pulls(typical * numpy.array([end - centres for end in limits]), typical, whole),
        # One fewer than the clusters, with the two pseudo-clusters among them.
        numpy.rint(numpy.round(effective, 6)).astype(int) + 1,
    )


def _limits(terms: Sequence[Means]) -> tuple[float, float]:
    return sum(term.limits[0] for term in terms), sum(term.limits[1] for term in terms)


def _quantiles(tests: int, degrees: Array) -> Array:
    distinct, places = numpy.unique(degrees, return_inverse=True)
    return numpy.array([quantile(tests, own) for own in distinct.tolist()])[places].reshape(degrees.shape)


def _added(arrays: Iterable[Array]) -> Array:
    return reduce(numpy.add, arrays)


def _divided(top: Array, bottom: Array) -> Array:
    """NaN where it is undefined."""
    return numpy.asarray(top / numpy.where(bottom == 0, math.nan, bottom))


def _estimates(values: Array, lows: Array, highs: Array, answers: Array, reach: float) -> list[Estimate]:
    # Like `tidy`, for values that may be as large as a salary.
    digits = 12 - math.ceil(math.log10(reach))
    columns = (_listed(numpy.round(own, digits) + 0.0) for own in (values, lows, highs))
    return [
        Estimate(value=value, low=low, high=high, n=n)
        for value, low, high, n in zip(*columns, answers.astype(int).tolist(), strict=True)
    ]


def _listed(numbers: Array) -> list[float | None]:
    return [None if math.isnan(number) else number for number in numbers.tolist()]
