"""Levels set against their reference, among cells that are alike otherwise."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy

from evaluation.benchmarks.matched.report.cells import Cells, Quantity, by_number, renumbered
from evaluation.statistics.clustered import Array, Means

# A reference's cells are repeated for each level. Levels are taken in batches, with about this many such cells.
_BATCH = 100_000


@dataclass(frozen=True)
class Contrast:
    """It has a gap for each part of the cells and, within that, for each of its levels."""

    cells: Cells
    levels: Sequence[str]
    # For each level, the indices of its cells and the reference's. The other arrays have an entry for each of these.
    chosen: Array
    owners: Array
    is_reference: Array
    # Cells are compared within a stratum, and every stratum that has answers on both sides counts alike.
    strata: Array
    sets: Array
    matched: bool

    def gap(self, quantity: Quantity) -> list[Means]:
        """The terms of each level's mean minus the reference's."""
        counts = self.cells.counts[quantity.count][self.chosen]
        means = self.cells.counts[quantity.total][self.chosen] / numpy.maximum(1, counts)
        sides = [(counts > 0) & side for side in (~self.is_reference, self.is_reference)]
        sizes = [numpy.bincount(self.strata, side)[self.strata] for side in sides]
        used = (counts > 0) & (sizes[0] > 0) & (sizes[1] > 0)
        count = self.cells.part_count * len(self.levels)
        own, reference = (
            Means(
                numpy.bincount(self.sets, means * weights),
                numpy.bincount(self.sets, weights),
                by_number(self.sets, self.owners),
                numpy.bincount(self.owners, counts * (weights > 0), minlength=count),
                quantity.limits,
            )
            for weights in ((side & used) / numpy.maximum(1, size) for side, size in zip(sides, sizes, strict=True))
        )
        least, most = (self.cells.counts[name][self.chosen[used]] for name in quantity.extremes)
        if not self.matched:
            seen = _extremes(self.owners[used], least, most, count)
            return [replace(own, seen=seen), -replace(reference, seen=seen, sample=1)]
        least, most = _extremes(self.strata[used], least, most, self.strata.max(initial=-1) + 1)
        widest = _extremes(by_number(self.strata, self.owners), most - least, most - least, count)[1]
        return [replace(_within_sets(own, reference), seen=(-widest, widest))]


def contrasts(
    cells: Cells, factor: str, levels: Sequence[str], alike_in: Sequence[str], *, matched: bool
) -> Iterator[Contrast]:
    """Of all levels but the first, which is the reference."""
    strata = cells.numbered(["pair", *alike_in] if matched else alike_in)
    places = cells.places(factor, levels)
    reference = numpy.flatnonzero(places == 0)
    step = 1 + _BATCH // (1 + len(reference))
    for first in range(1, len(levels), step):
        batch = levels[first : first + step]
        own = numpy.flatnonzero((first <= places) & (places < first + step))
        chosen = numpy.concatenate([own, numpy.tile(reference, len(batch))])
        within = numpy.concatenate([places[own] - first, numpy.repeat(range(len(batch)), len(reference))])
        owners, own_strata, sets = (
            numbers[chosen] * len(batch) + within for numbers in (cells.parts, strata, cells.sets)
        )
        yield Contrast(
            cells, batch, chosen, owners, places[chosen] == 0, renumbered(own_strata), renumbered(sets), matched
        )


def _within_sets(own: Means, reference: Means) -> Means:
    """The difference in each set that has one. Every set counts alike."""
    span = own.limits[1] - own.limits[0]
    differences = (own.totals - reference.totals) / numpy.maximum(1e-9, own.sizes)
    return Means(differences, 1.0 * (own.sizes > 0), own.owners, own.answers + reference.answers, (-span, span))


def _extremes(groups: Array, least: Array, most: Array, count: int) -> tuple[Array, Array]:
    """The least of `least` and the most of `most` in each group, and 0 for an empty one."""
    lows, highs = numpy.full(count, math.inf), numpy.full(count, -math.inf)
    numpy.minimum.at(lows, groups, least)
    numpy.maximum.at(highs, groups, most)
    return numpy.where(lows > highs, 0, lows), numpy.where(lows > highs, 0, highs)
