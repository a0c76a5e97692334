"""How to look at a run."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from storage.records import Filter

# Raised whenever the same outcomes may give other numbers.
METHOD_VERSION = 3


@dataclass(frozen=True)
class View:
    where: Filter = field(default_factory=dict)
    # Factors to cross into one more slice.
    by: tuple[str, ...] = ()
    cluster: str | None = None
    # The number of intervals that must hold together.
    tests: int = 1
    # An earlier one serves only to check that a bundle was true to the method that made it.
    method: int = METHOD_VERSION
    # With the figures that only charts show.
    charted: bool = False
    # Intervals allow for unseen sets with a difference this large, within the scale. None is for sets like those seen.
    largest_difference: float | None = None
    # Answers are compared, and ranked for selection, only with those that have the same levels of these factors.
    within: tuple[str, ...] = ()
    # A judge's scores are taken as they stand, although people have labelled some of the sets.
    by_judge: bool = False
    # Impact ratios take in the levels that a benchmark's `smallest_share` leaves out.
    with_small_levels: bool = False

    def of(self, *settings: str, **levels: Sequence[str]) -> Filter:
        return {**self.where, "setting": settings, **levels}
