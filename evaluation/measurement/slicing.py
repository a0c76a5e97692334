"""The slices in which a lean can hide. Gates and findings search the same ones."""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from evaluation.core.estimate import Estimate
from evaluation.measurement.figures import Metrics, estimates
from evaluation.measurement.observations import Observations

# Every item has all the levels of these. They are not crossed with other slicings.
OF_CALLS = ("template", "order")
# A search is one more chance to be wrong, so it gets a fifth of the usual error.
_STRICTER = 5
_MOST_FIGURES = 20_000


class SlicedLean(NamedTuple):
    metric: str
    within: dict[str, str]
    estimate: Estimate
    # Its interval allows for the whole search.
    corrected: Estimate

    def goes_beyond(self, average: Estimate) -> bool:
        """Whether it is shown to lean further than an average that it is part of, or the other way."""
        low, high = self.corrected.bounds or (0, 0)
        return low > (average.value or 0) if low > 0 else high < (average.value or 0)


def slicings(seen: Observations, factors: Sequence[str]) -> dict[tuple[str, ...], Observations]:
    """Each factor that divides the answers, and each two that divide them further."""
    alone = {factor: own for factor in factors if (own := seen.split([factor])).part_count > 1}
    found: dict[tuple[str, ...], Observations] = {(factor,): own for factor, own in alone.items()}
    for two in combinations([factor for factor in alone if factor not in OF_CALLS], 2):
        if (own := seen.split(two)).part_count > max(alone[factor].part_count for factor in two):
            found[two] = own
    return found


def unlisted_leans(
    metrics: Metrics, seen: Observations, listed: Collection[str], searches: int
) -> Iterator[SlicedLean]:
    """Yield the leans that are shown in the slices that a report does not list, by Bonferroni's correction.

    The metrics must have the same measure and slicings. `searches` is how many such searches the run's findings make.
    """
    if not metrics or seen.view.method < 3:
        return
    first, searched, count = next(iter(metrics.values())), {}, 0
    factors = [factor for factor in first.slicings if factor not in OF_CALLS]
    for slicing, parts in slicings(seen.of(first.measure), factors).items():
        if ",".join(slicing) not in listed and count + parts.part_count * len(metrics) <= _MOST_FIGURES:
            searched[slicing], count = parts, count + parts.part_count * len(metrics)
    for slicing, parts in searched.items():
        corrected = estimates(metrics, parts.viewed(tests=count * searches * _STRICTER))
        if shown := [(name, at) for name, own in corrected.items() for at, lean in enumerate(own) if lean.excludes(0)]:
            plain, levels = estimates(metrics, parts), parts.levels_of_parts(slicing)
            yield from (SlicedLean(name, levels[at], plain[name][at], corrected[name][at]) for name, at in shown)
