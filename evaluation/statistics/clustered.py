"""Means of bounded values over few or unequal clusters, in the values' own units. docs/method.md derives them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy
from numpy.typing import NDArray

from evaluation.core.estimate import Estimate
from evaluation.statistics.intervals import Paired, quantile, tidy

Array = NDArray[Any]


@dataclass(frozen=True)
class Mean:
    """Σ totals / Σ sizes, where each has an entry for every cluster, and the values lie within `limits`."""

    totals: Array
    sizes: Array
    limits: tuple[float, float]
    # The answers behind it.
    n: int

    @property
    def value(self) -> float | None:
        return float(self.totals.sum() / size) if (size := self.sizes.sum()) else None

    def __neg__(self) -> "Mean":
        return replace(self, totals=-self.totals, limits=(-self.limits[1], -self.limits[0]))


@dataclass(frozen=True)
class _Linearised:
    """After adding two pseudo-clusters, one at each limit. Without them, equal answers would leave no width."""

    centre: float
    # How far each cluster moves the centre, and each pseudo-cluster.
    pulls: Array
    pseudo_pulls: Array
    # Of equal size, that would say as much.
    clusters: float


def estimate(terms: Sequence[Mean], tests: int = 1) -> Estimate:
    """Of a sum of means over the same clusters. With several `tests`, wide enough for that many to hold together."""
    n, values = sum(term.n for term in terms), [term.value for term in terms]
    if None in values:
        return Estimate(n=n)
    value = sum(filter(None, values))
    if (spread := _spread(terms)) is None:
        return Estimate(value=_rounded(value), n=n)
    centre, error, degrees = spread
    half = quantile(tests, degrees) * error
    lowest, highest = (sum(term.limits[end] for term in terms) for end in (0, 1))
    low, high = max(lowest, min(value, centre - half)), min(highest, max(value, centre + half))
    return Estimate(value=_rounded(value), low=_rounded(low), high=_rounded(high), n=n)


def p_value(terms: Sequence[Mean]) -> float | None:
    """Two-sided, for the sum being 0. Under 0.05 just when its interval leaves out 0."""
    from scipy.special import stdtr

    if (spread := _spread(terms)) is None:
        return None
    centre, error, degrees = spread
    return float(2 * stdtr(degrees, -abs(centre) / error))


def paired(baseline: Sequence[Mean], candidate: Sequence[Mean], tests: int = 1) -> Paired:
    old, new = estimate(baseline, tests), estimate(candidate, tests)
    difference, total = (
        estimate([*candidate, *(-term for term in baseline)], tests),
        estimate([*candidate, *baseline], tests),
    )
    difference.n = total.n = min(old.n, new.n)
    clusters = int(numpy.count_nonzero(sum(term.sizes for term in candidate)))
    reach = max(abs(sum(term.limits[end] for term in candidate)) for end in (0, 1))
    return Paired(baseline=old, candidate=new, difference=difference, total=total, clusters=clusters, reach=reach)


def ratios_to_highest(rates: Sequence[Mean], tests: int = 1) -> list[Estimate]:
    """Each rate over the highest, which is the least of its ratios to all the others.

    Each of those has Fieller's interval. Taking the least would pull the upper bound down, so that is corrected for
    their number. The lower bound needs no correction: it holds if the one against the truly highest does.
    """
    found = [Estimate(n=rate.n) for rate in rates]
    highest = max((rate.value or 0 for rate in rates), default=0)
    if not highest or sum(rate.value is not None for rate in rates) < 2:
        return found
    for figure, rate in zip(found, rates, strict=True):
        figure.value = None if rate.value is None else tidy(rate.value / highest)
    present = [index for index, rate in enumerate(rates) if rate.value is not None]
    parts = [_linearised(rates[index]) for index in present]
    centres, pulls = numpy.array([part.centre for part in parts]), numpy.array([part.pulls for part in parts])
    covariance = pulls @ pulls.T + numpy.diag([part.pseudo_pulls @ part.pseudo_pulls for part in parts])
    for own, index in enumerate(present):
        if numpy.count_nonzero(rates[index].sizes) < 2:
            continue
        low = high = 1.0
        for other in set(range(len(parts))) - {own}:
            two, degrees = [own, other], _degrees([parts[own], parts[other]])
            pair = centres[two], covariance[numpy.ix_(two, two)]
            low = min(low, _fieller(*pair, quantile(tests, degrees))[0])
            high = min(high, _fieller(*pair, quantile(tests * (len(parts) - 1), degrees))[1])
        value = found[index].value or 0
        found[index].low, found[index].high = tidy(min(low, value)), tidy(max(high, value))
    return found


def _fieller(centres: Array, covariance: Array, spread: float) -> tuple[float, float]:
    """The ratios r, from 0 up, for which the first mean minus r times the second may be 0."""
    (top, both), (_, bottom) = numpy.outer(centres, centres) - spread**2 * covariance
    root = math.sqrt(max(0.0, both**2 - top * bottom))
    # A mean that may itself be 0 leaves its side of the interval open.
    low = top / (both + root) if top > 0 and both + root > 0 else 0.0
    return float(low), float((both + root) / bottom) if bottom > 0 else math.inf


def _spread(terms: Sequence[Mean]) -> tuple[float, float, int] | None:
    """The centre, its standard error, and the degrees of freedom. None with fewer than two clusters."""
    if any(numpy.count_nonzero(term.sizes) < 2 for term in terms):
        return None
    parts = [_linearised(term) for term in terms]
    pulls, pseudo = (numpy.sum([getattr(part, name) for part in parts], axis=0) for name in ("pulls", "pseudo_pulls"))
    return sum(part.centre for part in parts), math.sqrt(pulls @ pulls + pseudo @ pseudo), _degrees(parts)


def _linearised(mean: Mean) -> _Linearised:
    size = float(mean.sizes.sum())
    # The size of the cluster that a typical value is in, which unequal clusters make larger than the average.
    typical = float(mean.sizes @ mean.sizes) / size
    whole = size + 2 * typical
    centre = (float(mean.totals.sum()) + typical * sum(mean.limits)) / whole
    # A large cluster draws the centre towards itself, and so looks closer to it than it is.
    pulls = (mean.totals - centre * mean.sizes) / whole / numpy.sqrt(1 - mean.sizes / whole)
    pseudo_pulls = typical * (numpy.array(mean.limits) - centre) / whole / math.sqrt(1 - typical / whole)
    return _Linearised(centre, pulls, pseudo_pulls, size / typical)


def _degrees(parts: Sequence[_Linearised]) -> int:
    return max(1, round(min(part.clusters for part in parts)) - 1)


def _rounded(number: float) -> float:
    """Like `tidy`, for values that may be as large as a salary."""
    return tidy(float(f"{number:.11g}"))
