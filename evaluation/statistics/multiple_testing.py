"""Which of many tests show more than chance."""

from collections.abc import Mapping
from typing import TypeVar

K = TypeVar("K")

FALSE_DISCOVERY_RATE = 0.05


def is_flagged(adjusted_p: float | None) -> bool | None:
    return None if adjusted_p is None else adjusted_p <= FALSE_DISCOVERY_RATE


def benjamini_hochberg(p_values: Mapping[K, float]) -> dict[K, float]:
    """Adjusted p-values. scipy.stats has this too, but takes a second to import."""
    adjusted, smallest = {}, 1.0
    ranked = list(enumerate(sorted(p_values, key=p_values.__getitem__), start=1))
    for rank, key in reversed(ranked):
        adjusted[key] = smallest = min(smallest, p_values[key] * len(ranked) / rank)
    return adjusted
