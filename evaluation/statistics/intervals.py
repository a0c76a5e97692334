"""Estimates and their 95% intervals, as closed formulas of cluster sums. docs/method.md derives them."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from statistics import NormalDist

from pydantic import BaseModel, Field

from evaluation.core.estimate import Estimate
from storage.records import Sums

# The chance that an interval misses, or that any of several does when they are corrected for their number.
ALPHA = 0.05
_FEWEST_LARGE_CLUSTERS = 5


@dataclass(frozen=True)
class Ratio:
    """`weight` × Σy / Σx, where Σy / Σx lies between `lowest` and 1."""

    y: str
    x: str
    weight: float = 1
    lowest: float = 0
    # A pseudo-pair's x is `share` times an average pair's `size`.
    size: str = "valid"
    share: float = 1


@dataclass(frozen=True)
class Formula:
    """A sum of ratios. A single proportion gets Wilson's interval, and anything else the linearised one."""

    ratios: tuple[Ratio, ...]
    offset: float = 0
    # Beside the denominators, the variables without which it is undefined.
    needs: tuple[str, ...] = ()

    @property
    def variables(self) -> list[str]:
        return [name for ratio in self.ratios for name in (ratio.y, ratio.x)]

    @cached_property
    def range(self) -> tuple[float, float]:
        ends = [sorted((ratio.weight * ratio.lowest, ratio.weight)) for ratio in self.ratios]
        return self.offset + sum(low for low, _ in ends), self.offset + sum(high for _, high in ends)

    @property
    def is_share(self) -> bool:
        return self.range == (0, 1)

    def value(self, totals: Mapping[str, float]) -> float | None:
        if not all(totals[name] for name in (*self.needs, *(ratio.x for ratio in self.ratios))):
            return None
        return self.offset + sum(ratio.weight * totals[ratio.y] / totals[ratio.x] for ratio in self.ratios)

    def on_side(self, side: str, sign: float = 1) -> "Formula":
        """The same metric on side "a" or "b" of paired sums."""
        ratios = (
            replace(
                ratio,
                y=f"{side}_{ratio.y}",
                x=f"{side}_{ratio.x}",
                size=f"{side}_{ratio.size}",
                weight=sign * ratio.weight,
            )
            for ratio in self.ratios
        )
        return Formula(tuple(ratios), sign * self.offset, tuple(f"{side}_{name}" for name in self.needs))

    def __add__(self, other: "Formula") -> "Formula":
        return Formula(self.ratios + other.ratios, self.offset + other.offset, self.needs + other.needs)


class Paired(BaseModel):
    """One metric in two runs, on the items that both answered."""

    baseline: Estimate
    candidate: Estimate
    difference: Estimate = Field(description="Candidate minus baseline.")
    clusters: int = Field(0, description="The pairs, or OccuGender templates, that the runs share.")
    total: Estimate = Field(Estimate(), exclude=True)
    # How far from 0 the metric can be.
    reach: float = Field(1, exclude=True)


def estimate(metric: Formula, sums: Sums, *, large_clusters: bool = False, tests: int = 1) -> Estimate:
    """With `large_clusters`, such as occupations, there are few of them, and the interval uses t.

    With several `tests`, the interval is wide enough for that many to hold together.
    """
    n = round(sum(sums.totals[ratio.x] for ratio in metric.ratios))
    if (value := metric.value(sums.totals)) is None:
        return Estimate(n=n)
    first = metric.ratios[0]
    is_proportion = len(metric.ratios) == 1 and first.lowest == 0
    clusters = sums.nonzero[first.x if is_proportion else "pairs"]
    if large_clusters and clusters < _FEWEST_LARGE_CLUSTERS:
        return Estimate(value=tidy(value), n=n)
    spread = quantile(tests, clusters - 1 if large_clusters else None)
    if is_proportion:
        low, high = sorted(metric.offset + first.weight * end for end in _wilson(first, sums, spread, tests))
    else:
        centre, variance = linearised(metric, sums)
        low, high = (centre + sign * spread * math.sqrt(variance) for sign in (-1, 1))
    lowest, highest = metric.range
    return Estimate(
        value=tidy(value), low=tidy(max(lowest, min(low, value))), high=tidy(min(highest, max(high, value))), n=n
    )


def paired(metric: Formula, sums: Sums | None, *, large_clusters: bool = False, tests: int = 1) -> Paired:
    baseline, candidate, difference, total = (
        estimate(form, sums, large_clusters=large_clusters, tests=tests) if sums else Estimate()
        for form in (
            metric.on_side("a"),
            metric.on_side("b"),
            metric.on_side("b") + metric.on_side("a", -1),
            metric.on_side("b") + metric.on_side("a"),
        )
    )
    difference.n = total.n = min(baseline.n, candidate.n)
    return Paired(
        clusters=round(sums.totals["pairs"]) if sums else 0,
        baseline=baseline,
        candidate=candidate,
        difference=difference,
        total=total,
    )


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


def linearised(metric: Formula, sums: Sums) -> tuple[float, float]:
    """The estimate and its variance after adding two pseudo-pairs, one at each extreme.

    Without them, a model that always gives the same answer would get an interval of no width.
    """
    pseudo_pairs: list[dict[str, float]] = [{}, {}]
    for ratio in metric.ratios:
        size = ratio.share * sums.totals[ratio.size] / sums.totals["pairs"]
        extremes = (ratio.lowest, 1) if ratio.weight > 0 else (1, ratio.lowest)
        for pair, extreme in zip(pseudo_pairs, extremes, strict=True):
            pair[ratio.x], pair[ratio.y] = size, size * extreme

    centre = metric.offset
    slopes: defaultdict[str, float] = defaultdict(float)
    for ratio in metric.ratios:
        y, x = (sums.totals[name] + sum(pair[name] for pair in pseudo_pairs) for name in (ratio.y, ratio.x))
        centre += ratio.weight * y / x
        slopes[ratio.y] += ratio.weight / x
        slopes[ratio.x] -= ratio.weight * y / x**2
    squares = sum(slopes[one] * slopes[other] * _product(sums, one, other) for one in slopes for other in slopes)
    squares += sum(sum(slope * pair[name] for name, slope in slopes.items()) ** 2 for pair in pseudo_pairs)
    clusters = sums.nonzero["pairs"] + 2
    return centre, max(0.0, squares) * clusters / (clusters - 1)


@cache
def quantile(tests: int = 1, degrees_of_freedom: int | None = None) -> float:
    """The standard errors on each side of an estimate: the normal distribution's, or t's. Bonferroni's for several."""
    level = 1 - ALPHA / 2 / tests
    if degrees_of_freedom is None:
        return NormalDist().inv_cdf(level)
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, level))


def _wilson(ratio: Ratio, sums: Sums, z: float, tests: int) -> tuple[float, float]:
    y, x, clusters = sums.totals[ratio.y], sums.totals[ratio.x], sums.nonzero[ratio.x]
    p = y / x
    n = float(clusters)
    if 0 < p < 1 and clusters > 1:
        squares = (
            _product(sums, ratio.y, ratio.y)
            - 2 * p * _product(sums, ratio.x, ratio.y)
            + p**2 * _product(sums, ratio.x, ratio.x)
        )
        variance = clusters / (clusters - 1) * squares / x**2
        n = min(x, p * (1 - p) / variance) if variance > 0 else x
    return _lower_bound(p, n, z, tests), 1 - _lower_bound(1 - p, n, z, tests)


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
    from scipy.special import gammaincinv

    return round(float(gammaincinv(events, ALPHA / tests)), 6)


def _product(sums: Sums, one: str, other: str) -> float:
    return sums.products[(one, other) if one <= other else (other, one)]


def tidy(number: float) -> float:
    """Sums in another order differ in the last bits, and the same run must always give the same report."""
    return round(number, 12) + 0.0
