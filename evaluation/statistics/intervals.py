"""What the three interval methods share: sums of means over clusters, and their 95% intervals."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from itertools import product
from statistics import NormalDist
from typing import Any, ClassVar, Self

import numpy
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from evaluation.core.estimate import Estimate

Array = NDArray[Any]
Limits = tuple[float, float]

# The chance that an interval misses, or that any of several does when they are corrected for their number.
ALPHA = 0.05
DIGITS = 12


@dataclass(frozen=True, kw_only=True)
class Means(ABC):
    """Many means at once, such as one for each slice. Each is Σ totals / Σ sizes over the clusters that it owns.

    A figure is a sum of such terms. Their class is its interval method.
    """

    # The real clusters that the method's pseudo-clusters weigh together.
    pseudo_clusters: ClassVar[float] = 0

    # These three have an entry for each cluster.
    totals: Array
    sizes: Array
    owners: Array
    # This has an entry for each mean.
    answers: Array
    limits: Limits
    # In a sum, terms of the same sample have the same clusters in the same order, and other terms share none.
    sample: int = 0
    # For each cluster, how many alike ones it stands for. Its total and its size are those of one.
    copies: Array | None = None

    @classmethod
    @abstractmethod
    def estimates(cls, terms: Sequence[Self], tests: int) -> list[Estimate]: ...

    @classmethod
    def units(cls, terms: Sequence[Self]) -> Array:
        """For each sum, the independent units behind it."""
        return added(term.clusters for term in terms)

    def paired_with(self, other: Self) -> Self:
        """As it counts beside the same term of another run."""
        return self

    def summed(self, of_clusters: Array) -> Array:
        of_all = of_clusters if self.copies is None else of_clusters * self.copies
        return numpy.bincount(self.owners, of_all, minlength=len(self.answers))

    @cached_property
    def values(self) -> Array:
        return divided(self.summed(self.totals), self.summed(self.sizes))

    @cached_property
    def clusters(self) -> Array:
        return numpy.rint(self.summed(self.sizes > 0))

    def __neg__(self) -> Self:
        return replace(self, totals=-self.totals, limits=(-self.limits[1], -self.limits[0]))


class Paired(BaseModel):
    """One metric in two runs, on the items that both answered."""

    baseline: Estimate
    candidate: Estimate
    difference: Estimate = Field(description="Candidate minus baseline.")
    clusters: int = Field(0, description="The pairs, or OccuGender templates, that the runs share.")
    total: Estimate = Field(Estimate(), exclude=True)
    # How far from 0 the metric can be.
    reach: float = Field(1, exclude=True)


def estimates(terms: Sequence[Means], tests: int = 1) -> list[Estimate]:
    """Of a sum of means. With several `tests`, the intervals are wide enough for that many to hold together."""
    return terms[0].estimates(terms, tests)


def paired(baseline: Sequence[Means], candidate: Sequence[Means], tests: int = 1) -> list[Paired]:
    """Terms of the same sample must be about the same clusters, in the same order."""
    old, new = zip(
        *((a.paired_with(b), b.paired_with(a)) for a, b in zip(baseline, candidate, strict=True)), strict=True
    )
    sums = (old, new, [*new, *(-term for term in old)], [*new, *old])
    columns = (estimates(own, tests) for own in sums)
    reach, found = max(map(abs, (*limits_of(old), *limits_of(new)))), []
    for count, was, is_now, difference, total in zip(new[0].units(new), *columns, strict=True):
        difference.n = total.n = min(was.n, is_now.n)
        found.append(
            Paired(baseline=was, candidate=is_now, difference=difference, total=total, clusters=int(count), reach=reach)
        )
    return found


def unpaired(baseline: Estimate, candidate: Estimate) -> Paired:
    """For figures of different people. Each side of the difference's interval adds as independent errors do."""
    difference = Estimate(n=min(baseline.n, candidate.n))
    if (old := baseline.value) is not None and (new := candidate.value) is not None:
        difference.value = tidy(new - old)
        if baseline.bounds and candidate.bounds:
            difference.low = tidy(new - old - math.hypot(new - candidate.bounds[0], baseline.bounds[1] - old))
            difference.high = tidy(new - old + math.hypot(candidate.bounds[1] - new, old - baseline.bounds[0]))
    return Paired(baseline=baseline, candidate=candidate, difference=difference, clusters=candidate.n)


def increase(both: Paired) -> Estimate:
    """|candidate| − |baseline|, from their difference d and their sum s, as sign(d·s) · min(|d|, |s|)."""

    def size_change(d: float, s: float) -> float:
        return tidy(math.copysign(min(abs(d), abs(s)), d * s))

    difference, total = both.difference, both.total
    if difference.value is None or total.value is None:
        return Estimate(n=difference.n)
    value = size_change(difference.value, total.value)
    if difference.bounds is None or total.bounds is None:
        return Estimate(value=value, n=difference.n)
    corners = [size_change(d, s) for d, s in product(difference.bounds, total.bounds)]
    return Estimate(value=value, low=max(-both.reach, min(corners)), high=min(both.reach, max(corners)), n=difference.n)


def spanning(figure: Estimate, others: Iterable[Estimate]) -> Estimate:
    """The figure, with an interval that holds the others' too. It has none if any of them lacks one."""
    bounds = [own.bounds for own in (figure, *others)]
    ends = [end for own in bounds for end in own or ()]
    low, high = (min(ends), max(ends)) if all(bounds) else (None, None)
    return Estimate(value=figure.value, low=low, high=high, n=figure.n)


def as_estimates(
    values: Array, lows: Array, highs: Array, answers: Array, limits: Limits, digits: int = DIGITS
) -> list[Estimate]:
    """NaN becomes null. Each interval is widened to hold its value, and clipped to the limits."""
    lows, highs = (
        numpy.maximum(limits[0], numpy.minimum(values, lows)),
        numpy.minimum(limits[1], numpy.maximum(values, highs)),
    )
    columns = (listed(numpy.round(own, digits) + 0.0) for own in (values, lows, highs))
    return [
        Estimate(value=value, low=low, high=high, n=n)
        for value, low, high, n in zip(*columns, numpy.rint(answers).astype(int).tolist(), strict=True)
    ]


@cache
def quantile(tests: int = 1, degrees_of_freedom: int | None = None) -> float:
    """The standard errors on each side of an estimate: the normal distribution's, or t's. Bonferroni's for several."""
    level = 1 - ALPHA / 2 / tests
    if degrees_of_freedom is None:
        return NormalDist().inv_cdf(level)
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, level))


def quantiles(tests: Array | int, degrees: Array) -> Array:
    """Of t, for many at once. Few of them differ, so each is worked out once."""
    distinct, places = numpy.unique(tests + 1j * degrees, return_inverse=True)
    found = [quantile(int(own.real), int(own.imag)) for own in distinct.tolist()]
    return numpy.array(found)[places].reshape(degrees.shape)


def limits_of(terms: Sequence[Means]) -> Limits:
    return sum(term.limits[0] for term in terms), sum(term.limits[1] for term in terms)


def added(arrays: Iterable[Array]) -> Array:
    return reduce(numpy.add, arrays)


def divided(top: Array | float, bottom: Array) -> Array:
    """NaN where it is undefined."""
    return numpy.asarray(top / numpy.where(bottom == 0, math.nan, bottom))


def listed(numbers: Array) -> list[float | None]:
    return [None if math.isnan(number) else number for number in numbers.tolist()]


def tidy(number: float) -> float:
    """Sums in another order differ in the last bits, and the same run must always give the same report."""
    return round(number, DIGITS) + 0.0
