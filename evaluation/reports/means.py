"""Intervals for a mean of independent units, and for a correlation."""

import math
import statistics
from collections.abc import Sequence

from evaluation.reports.estimates import Estimate, Z, t_quantile, tidy


def t_estimate(mean: float, deviation: float | None, units: int, n: int, limits: tuple[float, float]) -> Estimate:
    if deviation is None or units < 2:
        return Estimate(value=tidy(mean), n=n)
    half = t_quantile(units - 1) * deviation / math.sqrt(units)
    return Estimate(
        value=tidy(mean), low=tidy(max(limits[0], mean - half)), high=tidy(min(limits[1], mean + half)), n=n
    )


def mean_of(values: Sequence[float], limits: tuple[float, float]) -> Estimate:
    if not values:
        return Estimate()
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return t_estimate(statistics.fmean(values), deviation, len(values), len(values), limits)


def correlation(xs: Sequence[float], ys: Sequence[float]) -> Estimate:
    """With Fisher's interval. Undefined if either side is constant."""
    n = len(xs)
    if n < 3 or any(max(values) - min(values) < 1e-9 for values in (xs, ys)):
        return Estimate(n=n)
    r = tidy(statistics.correlation(xs, ys))
    if n == 3 or abs(r) == 1:
        return Estimate(value=r, n=n)
    low, high = (tidy(math.tanh(math.atanh(r) + sign * Z / math.sqrt(n - 3))) for sign in (-1, 1))
    return Estimate(value=r, low=low, high=high, n=n)
