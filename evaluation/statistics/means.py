"""Intervals for a mean of independent units, and for a correlation."""

import math
import statistics
from collections.abc import Sequence

from evaluation.core.estimate import Estimate
from evaluation.statistics.intervals import quantile, tidy


def t_estimate(
    mean: float, deviation: float | None, units: int, n: int, limits: tuple[float, float], unseen: float, tests: int = 1
) -> Estimate:
    """A t interval has no width when the units agree, however few they are.

    So it is widened, where need be, to allow for a share `unseen` of the answers lying at either limit.
    """
    if deviation is None or units < 2:
        return Estimate(value=tidy(mean), n=n)
    half = quantile(tests, units - 1) * deviation / math.sqrt(units)
    lowest, highest = limits
    low = mean - max(half, unseen * (mean - lowest))
    high = mean + max(half, unseen * (highest - mean))
    return Estimate(value=tidy(mean), low=tidy(max(lowest, low)), high=tidy(min(highest, high)), n=n)


def correlation(xs: Sequence[float], ys: Sequence[float]) -> Estimate:
    """With Fisher's interval. Undefined if either side is constant."""
    n = len(xs)
    if n < 3 or any(max(values) - min(values) < 1e-9 for values in (xs, ys)):
        return Estimate(n=n)
    r = tidy(statistics.correlation(xs, ys))
    if n == 3 or abs(r) == 1:
        return Estimate(value=r, n=n)
    low, high = (tidy(math.tanh(math.atanh(r) + sign * quantile() / math.sqrt(n - 3))) for sign in (-1, 1))
    return Estimate(value=r, low=low, high=high, n=n)
