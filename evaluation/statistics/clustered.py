"""The interval method for few or unequal sets, in the values' own units. docs/matched-method.md derives it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy

from evaluation.core.estimate import Estimate
from evaluation.statistics.intervals import (
    DIGITS,
    Array,
    Limits,
    Means,
    added,
    as_estimates,
    divided,
    limits_of,
    listed,
    quantiles,
)

# Of a pseudo-cluster, in real ones. With less, equal answers would rule out more than the exact binomial bound does.
_PSEUDO_WEIGHT = 1.2

Ends = Limits | tuple[Array, Array]


@dataclass(frozen=True)
class NamePulls:
    """How far the names or photographs that recur across the sets move their levels' means."""

    # For each name, and the cell of compared attributes that it stands for.
    between: Array
    cells: Array
    # For each cell: one less than its names, and its level.
    cell_degrees: Array
    cell_levels: Array
    # For each name in each set. This is the noise that would part the names even if none mattered.
    within: Array
    within_levels: Array
    # For each mean, the levels that it is made of.
    members: Array

    def __neg__(self) -> Self:
        return replace(self, between=-self.between, within=-self.within)

    def __add__(self, other: Self) -> Self:
        return replace(self, between=self.between + other.between, within=self.within + other.within)

    def variances(self) -> Array:
        """For each mean, in three rows: between the names, its noise, and Satterthwaite's denominator for the first."""
        of_cells = numpy.bincount(self.cells, self.between**2, minlength=len(self.cell_levels))
        summed = (
            (self.cell_levels, of_cells),
            (self.within_levels, self.within**2),
            (self.cell_levels, of_cells**2 / numpy.maximum(1, self.cell_degrees)),
        )
        count = self.members.max(initial=0) + 1
        return numpy.array([numpy.bincount(levels, own, count)[self.members].sum(axis=1) for levels, own in summed])


@dataclass(frozen=True, kw_only=True)
class SetMeans(Means):
    """Two pseudo-sets, one at each end, stand for the rare sets that a sample misses."""

    pseudo_clusters = 2 * _PSEUDO_WEIGHT

    # For each mean, how far its sets could lie, were the labels shuffled among the answers that were seen.
    seen: tuple[Array, Array] | None = None
    # With a step, the ends are those seen, or that far out where no set differs. With none, they are the limits.
    step: float | None = None
    names: tuple[NamePulls, ...] = ()
    # For each mean, how far beyond those ends the pseudo-sets lie.
    further: Array | float = 0
    # It only takes noise out of another term, and brings no sets of its own.
    is_control: bool = False

    @classmethod
    def estimates(cls, terms: Sequence[Self], tests: int) -> list[Estimate]:
        centres, errors, degrees = _spread(terms, _linearised_terms(terms))
        halves = quantiles(tests, degrees) * errors
        values, answers = added(term.values for term in terms), added(term.answers for term in terms)
        if any(term.is_control for term in terms):
            values = numpy.clip(values, *limits_of(terms))
        # Values as large as a salary have fewer exact digits after the point.
        digits = DIGITS - math.ceil(math.log10(max(map(abs, limits_of(terms)))))
        return as_estimates(values, centres - halves, centres + halves, answers, limits_of(terms), digits)

    @classmethod
    def units(cls, terms: Sequence[Self]) -> Array:
        return super().units([term for term in terms if not term.is_control])

    def __neg__(self) -> Self:
        seen = self.seen and (-self.seen[1], -self.seen[0])
        return replace(super().__neg__(), seen=seen, names=tuple(-own for own in self.names))


@dataclass(frozen=True)
class _Linearised:
    centres: Array
    # How far each cluster moves its centre, and in two rows the pseudo-clusters at the lower and the upper end.
    pulls: Array
    pseudo_pulls: Array
    degrees: Array


def p_values(terms: Sequence[SetMeans]) -> list[float | None]:
    """Two-sided, by the intervals' own statistic. None with too few clusters, or if no shuffle could show an effect."""
    from scipy.special import stdtr

    centres, errors, degrees = _spread(terms, _linearised_terms(terms))
    return listed(2 * stdtr(degrees, -abs(divided(centres, errors * _varies(terms)))))


def ratios_to_highest(sides: Iterable[tuple[SetMeans, SetMeans]], answers: Array, tests: int = 1) -> list[Estimate]:
    """Each rate over the highest, which is the least of its ratios to all the others.

    `sides` has, for each level in turn, every rate beside that level's. Each ratio has Fieller's interval. Taking the
    least would pull the upper bound down, so that is corrected for their number. The lower bound needs no correction:
    it holds if the one against the truly highest does.
    """
    table = numpy.array([_against(*two) for two in sides]).swapaxes(0, 1)
    own, other, clusters, degrees, moments = *table[:4], table[4:]
    compared = ~numpy.isnan(own + other)
    lows = _fieller(moments, quantiles(tests, degrees))[0]
    highs = _fieller(moments, quantiles(tests * numpy.maximum(1, compared.sum(axis=0)), degrees))[1]
    low, high = (numpy.min(ends, axis=0, where=compared, initial=1) for ends in (lows, highs))
    # A rate that is plainly the highest would have no width. It keeps one answer's worth.
    low = numpy.minimum(low, 1 - divided(1, answers))
    enough = numpy.where((compared * clusters > 1).any(axis=0), 1, math.nan)
    return as_estimates(least_ratios(own, other), low * enough, high * enough, answers, (0, 1))


def least_ratios(own: Array, other: Array) -> Array:
    """The values of `ratios_to_highest` alone, from the values of its sides."""
    values = numpy.min(divided(own, other), axis=0, where=~numpy.isnan(own) & (other > 0), initial=1)
    return numpy.where((own + other > 0).any(axis=0), values, math.nan)


def _against(own: SetMeans, other: SetMeans) -> list[Array]:
    """Both rates, the first's clusters and the degrees of freedom. Then their centres, variances and covariance."""
    top, bottom = (_linearised(side, side.limits) for side in (own, other))
    variances = [
        side.summed(part.pulls**2) + (part.pseudo_pulls**2).sum(axis=0) for side, part in ((own, top), (other, bottom))
    ]
    covariance = numpy.zeros(len(own.answers))
    if own.sample == other.sample:
        # In a set that two rates share, one may be at its lower limit while the other is at its upper.
        pseudo = (own.summed(own.sizes * other.sizes) > 0) * (top.pseudo_pulls * bottom.pseudo_pulls[::-1]).sum(axis=0)
        covariance = own.summed(top.pulls * bottom.pulls) + pseudo
    apart = added(variances) - 2 * covariance
    with_names, degrees = _with_names([own], apart, numpy.minimum(top.degrees, bottom.degrees))
    variances = [variance + (with_names - apart) / 2 for variance in variances]
    return [own.values, other.values, own.clusters, degrees, top.centres, bottom.centres, *variances, covariance]


def _fieller(moments: Array, spreads: Array) -> tuple[Array, Array]:
    """The least and the most r, from 0 up, for which one mean minus r times the other may be 0."""
    own, other, own_variance, other_variance, covariance = moments
    top, bottom = own**2 - spreads**2 * own_variance, other**2 - spreads**2 * other_variance
    both = own * other - spreads**2 * covariance
    far = both + numpy.sqrt(numpy.maximum(0, both**2 - top * bottom))
    # A mean that may itself be 0 leaves its side of the interval open.
    lows = numpy.where((top > 0) & (far > 0), divided(top, far), 0)
    return lows, numpy.where(bottom > 0, divided(far, bottom), math.inf)


def _spread(terms: Sequence[SetMeans], parts: Sequence[_Linearised]) -> tuple[Array, Array, Array]:
    """The centres, their standard errors, and the degrees of freedom. An error is NaN with fewer than two clusters."""
    variances = numpy.zeros(len(terms[0].answers))
    for sample, one in {term.sample: term for term in terms}.items():
        own = [part for term, part in zip(terms, parts, strict=True) if term.sample == sample]
        variances += one.summed(added(part.pulls for part in own) ** 2)
        variances += (added(part.pseudo_pulls for part in own) ** 2).sum(axis=0)
    variances, degrees = _with_names(terms, variances, numpy.min([part.degrees for part in parts], axis=0))
    enough = numpy.all([term.clusters > 1 for term in terms], axis=0)
    return added(part.centres for part in parts), numpy.where(enough, numpy.sqrt(variances), math.nan), degrees


def _with_names(terms: Sequence[SetMeans], variances: Array, degrees: Array) -> tuple[Array, Array]:
    """Other names would have given other answers, and more sets do not average that away."""
    columns = list(zip(*(term.names for term in terms if term.names), strict=True))
    if not columns:
        return variances, degrees
    between, noise, doubt = added(sum(others, first).variances() for first, *others in columns)
    widened = variances + numpy.maximum(0, between - noise)
    satterthwaite = divided(widened**2, variances**2 / degrees + doubt)
    of_names = divided(between**2, doubt)
    return widened, numpy.rint(numpy.fmin(degrees, numpy.fmax(satterthwaite, of_names)))


def _varies(terms: Sequence[SetMeans]) -> Array:
    count = len(terms[0].answers)
    return added(numpy.less(*term.seen) if term.seen else numpy.ones(count) for term in terms) > 0


def _linearised_terms(terms: Sequence[SetMeans]) -> list[_Linearised]:
    steps = [term.step for term in terms if term.step is not None]
    beyond = numpy.where(_varies(terms), 0, min(steps)) if steps else 0

    def ends(term: SetMeans) -> Ends:
        low, high = (numpy.asarray(limit) for limit in term.limits)
        if term.seen is not None and term.step is not None:
            low, high = numpy.clip(term.seen[0] - beyond, low, high), numpy.clip(term.seen[1] + beyond, low, high)
        return low - term.further, high + term.further

    return [_linearised(term, ends(term)) for term in terms]


def _linearised(means: SetMeans, ends: Ends) -> _Linearised:
    size, squares, cubes = (means.summed(means.sizes**power) for power in (1, 2, 3))
    # A pseudo-cluster is as large as the clusters that the variance comes from, which may be a few large ones.
    typical = numpy.where(size > 0, divided(cubes, squares), 1)
    whole, owners = size + 2 * _PSEUDO_WEIGHT * typical, means.owners
    centres = (means.summed(means.totals) + _PSEUDO_WEIGHT * typical * (ends[0] + ends[1])) / whole
    # Clusters of equal size that would say as much.
    effective = numpy.where(size > 0, divided(size**2, squares), 0)

    def pulls(residuals: Array, sizes: Array, wholes: Array) -> Array:
        """A large cluster draws the centre towards itself, and so looks closer to it than it is."""
        return numpy.asarray(residuals / numpy.sqrt(wholes * (wholes - sizes)))

    return _Linearised(
        centres,
        pulls(means.totals - centres[owners] * means.sizes, means.sizes, whole[owners]),
        math.sqrt(_PSEUDO_WEIGHT) * pulls(typical * numpy.array([end - centres for end in ends]), typical, whole),
        # One fewer than the clusters, with the two pseudo-clusters among them.
        numpy.rint(numpy.round(effective, 6)).astype(int) + 1,
    )
