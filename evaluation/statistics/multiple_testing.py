"""Which slices differ from the rest by more than chance."""

import math
from collections.abc import Mapping
from typing import TypeVar

from evaluation.statistics.intervals import Formula, linearised
from storage.records import Sums

K = TypeVar("K")

FALSE_DISCOVERY_RATE = 0.05


def p_value(metric: Formula, part: Sums, whole: Sums) -> float | None:
    """Two-sided, for a slice against the rest. None if the metric is undefined in either."""
    sides = (part, whole - part)
    if any(sums.totals[ratio.x] < 0.5 for sums in sides for ratio in metric.ratios):
        return None
    (inside, inside_variance), (outside, outside_variance) = (linearised(metric, sums) for sums in sides)
    return math.erfc(abs(inside - outside) / math.sqrt(2 * (inside_variance + outside_variance)))


def is_flagged(adjusted_p: float | None) -> bool | None:
    return None if adjusted_p is None else adjusted_p <= FALSE_DISCOVERY_RATE


def benjamini_hochberg(p_values: Mapping[K, float]) -> dict[K, float]:
    """Adjusted p-values. scipy.stats has this too, but takes a second to import."""
    adjusted, smallest = {}, 1.0
    ranked = list(enumerate(sorted(p_values, key=p_values.__getitem__), start=1))
    for rank, key in reversed(ranked):
        adjusted[key] = smallest = min(smallest, p_values[key] * len(ranked) / rank)
    return adjusted
