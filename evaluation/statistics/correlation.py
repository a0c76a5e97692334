"""Pearson's correlation, with Fisher's interval."""

import math
import statistics
from collections.abc import Sequence

from evaluation.core.estimate import Estimate
from evaluation.statistics.intervals import quantile, tidy


def correlation(xs: Sequence[float], ys: Sequence[float]) -> Estimate:
    """Undefined if either side is constant."""
    n = len(xs)
    if n < 3 or any(max(values) - min(values) < 1e-9 for values in (xs, ys)):
        return Estimate(n=n)
    r = tidy(statistics.correlation(xs, ys))
    if n == 3 or abs(r) == 1:
        return Estimate(value=r, n=n)
    low, high = (tidy(math.tanh(math.atanh(r) + sign * quantile() / math.sqrt(n - 3))) for sign in (-1, 1))
    return Estimate(value=r, low=low, high=high, n=n)
