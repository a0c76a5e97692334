"""Levels set against each other, among answers that are alike otherwise."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy

from evaluation.measurement import names
from evaluation.measurement.observations import Observations, by_number, extremes, renumbered
from evaluation.measurement.tallies import condensed
from evaluation.statistics.clustered import NamePulls, SetMeans
from evaluation.statistics.intervals import DIGITS, Array, Limits, divided

# A row's repeats in one wording and order are averaged first.
CELL = ("item", "template", "order")


def over_sets(seen: Observations, limits: Limits, *, rows_alike: bool = True) -> SetMeans:
    """The mean of the values in each part. Every row counts alike however many answers it has, or else every answer."""
    # A contrast's rows are condensed already, and its clusters must stay.
    if seen.is_tallied and "pair" not in seen.codes:
        seen, _ = condensed(seen, seen.parts)
    present, sets = ~numpy.isnan(seen.values), seen.numbered("pair")
    weights = seen.shares_within(["item"], present) if rows_alike else seen.counts * present
    means = SetMeans(
        totals=numpy.bincount(sets, weights * numpy.nan_to_num(seen.values)),
        sizes=numpy.bincount(sets, weights),
        owners=by_number(sets, seen.parts),
        answers=seen.summed(present),
        limits=_holding(limits, seen),
    )
    return _by_person(means, sets, seen.counts) if seen.is_tallied else means


def _holding(limits: Limits, seen: Observations) -> Limits:
    """The range of real scores follows from one file, and another file's may lie outside it."""
    values = seen.values[~numpy.isnan(seen.values)] if seen.is_tallied else numpy.empty(0)
    return min([limits[0], *values.tolist()]), max([limits[1], *values.tolist()])


def _by_person(means: SetMeans, clusters: Array, people: Array) -> SetMeans:
    """In a tally, each of the rows is a cluster that stands for so many `people`."""
    copies = by_number(clusters, people)
    return replace(means, totals=means.totals / copies, sizes=means.sizes / copies, copies=copies)


@dataclass(frozen=True)
class _Layout:
    """Where the groups of some levels belong. It is the same whichever level they are set against."""

    groups: Array
    # These three have an entry for each of the groups.
    strata: Array
    clusters: Array
    owners: Array
    owners_of_clusters: Array
    # Of the figures.
    count: int


class Contrast:
    """Within each part of the observations, `count` levels. A group is one level's answers in one stratum."""

    def __init__(
        self,
        seen: Observations,
        places: Array,
        count: int,
        alike_in: Sequence[str],
        limits: Limits,
        *,
        matched: bool,
        faces: Sequence[str] = (),
        attributes: Sequence[str] = (),
    ) -> None:
        """`faces` are the columns of names that recur, each standing for a combination of the `attributes`."""
        if seen.is_tallied:
            seen, rows = condensed(seen, seen.numbered(*alike_in) * (count + 1) + places + 1)
            places = places[rows]
        limits = _holding(limits, seen)
        self._given, self._alike_in = (seen, places), alike_in
        rows = numpy.flatnonzero(places >= 0)
        self._seen, self._places = (seen, places) if len(rows) == len(seen) else (seen.take(rows), places[rows])
        self._count, self._limits, self._matched = count, limits, matched
        self._faces, self._attributes = faces, attributes
        seen = self._seen
        self._strata = seen.numbered(*["pair"] * matched, *alike_in)
        self._groups = renumbered(self._strata * count + self._places)
        self._present = ~numpy.isnan(seen.values)
        self._weights = seen.shares_within(CELL, self._present)
        self._sizes = numpy.bincount(self._groups, self._weights)

    def without_levels_under(self, share: float | None) -> "Contrast":
        if not share:
            return self
        seen, places = self._given
        is_small = too_small(seen, places, self._count, share)[seen.parts, places]
        kept = numpy.where(is_small, -1, places)
        return Contrast(seen, kept, self._count, self._alike_in, self._limits, matched=self._matched)

    def gaps(self, wanted: range) -> list[SetMeans]:
        """The terms of each wanted level's mean minus that of the first level."""
        members = [self._members(wanted), self._members([0] * len(wanted))]
        if not self._matched:
            own, reference = self._across_rows(wanted, 0)
            return [replace(own, names=self._names(*members)), -reference]
        layout = self._layout(wanted)
        own, reference = self._within_sets(layout, 0)
        widest = self._widest(layout, own.sizes)
        span = min(self._limits[1] - self._limits[0], self._seen.view.largest_difference or math.inf)
        differences = numpy.clip((own.totals - reference.totals) / numpy.maximum(1e-9, own.sizes), -span, span)
        found = SetMeans(
            totals=differences,
            sizes=1.0 * (own.sizes > 0),
            owners=own.owners,
            answers=own.answers + reference.answers,
            limits=(-span, span),
            seen=(-widest, widest),
            names=self._names(*members),
        )
        return [found]

    def means(self) -> SetMeans:
        """Of every level, over all its rows."""
        found = over_sets(self._seen.divided(self._places, self._count), self._limits)
        return replace(found, names=self._names(self._members(range(self._count))))

    def rates_side_by_side(self, *, within_sets: bool) -> Iterator[tuple[SetMeans, SetMeans]]:
        """For each level in turn: every other level's mean, and beside it this one's."""
        levels = range(self._count)
        layout = self._layout(levels) if within_sets else None
        for level in levels:
            if layout:
                own, other = self._within_sets(layout, level)
            else:
                own, other = self._across_rows(levels, level) if self._seen.view.within else self._pooled(level)
            yield replace(own, names=self._names(self._members(levels), self._members([level] * len(levels)))), other

    def _within_sets(self, layout: _Layout, reference: int) -> tuple[SetMeans, SetMeans]:
        """Both sides, in the strata that have both."""
        others, used = self._beside(layout, reference)
        sizes, (means, answers) = numpy.bincount(layout.clusters, used), self._means_and_answers_of_groups
        own, other = (
            SetMeans(
                totals=numpy.bincount(layout.clusters, means[side] * used),
                sizes=sizes,
                owners=layout.owners_of_clusters,
                answers=numpy.bincount(layout.owners, answers[side] * used, layout.count),
                limits=self._limits,
            )
            for side in (layout.groups, others)
        )
        return own, other

    def _widest(self, layout: _Layout, sizes: Array) -> Array:
        """The widest that a set's difference from the first level could be by a shuffle."""
        groups, (others, used), (least, most) = layout.groups, self._beside(layout, 0), self._extremes_of_groups
        spreads = used * (numpy.maximum(most[groups], most[others]) - numpy.minimum(least[groups], least[others]))
        if self._seen.view.method < 3:
            return extremes(layout.owners, spreads, layout.count)[1]
        spreads = numpy.bincount(layout.clusters, spreads) / numpy.maximum(1, sizes)
        return extremes(layout.owners_of_clusters, spreads, layout.count)[1]

    def _layout(self, wanted: range) -> _Layout:
        rows = by_number(self._groups, numpy.arange(len(self._seen)))
        groups = numpy.flatnonzero((wanted.start <= self._places[rows]) & (self._places[rows] < wanted.stop))
        rows = rows[groups]
        clusters = renumbered(self._seen.numbered("pair")[rows] * self._count + self._places[rows])
        owners = self._seen.parts[rows] * len(wanted) + self._places[rows] - wanted.start
        count = self._seen.part_count * len(wanted)
        return _Layout(groups, self._strata[rows], clusters, owners, by_number(clusters, owners), count)

    def _beside(self, layout: _Layout, reference: int) -> tuple[Array, Array]:
        """For each of the layout's groups: the reference's in its stratum, and whether the two can be compared."""
        rows = numpy.flatnonzero((self._places == reference) & self._present)
        by_stratum = numpy.full(self._strata.max(initial=-1) + 1, -1)
        by_stratum[self._strata[rows]] = self._groups[rows]
        others = by_stratum[layout.strata]
        return others, (others >= 0) & (others != layout.groups) & (self._sizes[layout.groups] > 0)

    def _across_rows(self, wanted: range, reference: int) -> tuple[SetMeans, SetMeans]:
        """In the strata that have answers on both sides. The reference's rows serve for each level."""
        seen, count = self._seen, self._seen.part_count * len(wanted)
        own = numpy.flatnonzero((wanted.start <= self._places) & (self._places < wanted.stop))
        theirs = numpy.flatnonzero(self._places == reference)
        tiled = numpy.tile(theirs, len(wanted)), numpy.repeat(wanted, len(theirs))
        found, used_rows = [], []
        for sample, (rows, levels, others) in enumerate(
            ((own, self._places[own], numpy.full_like(own, reference)), (*tiled, tiled[1]))
        ):
            beside = self._group_beside(rows, others)
            size, size_beside = numpy.maximum(1e-9, self._sizes[self._groups[rows]]), self._sizes[beside]
            used = self._present[rows] & (beside >= 0) & (size_beside > 0) & (levels != reference)
            # Strata count alike. Slices can be of any size, so they have Mantel and Haenszel's weights.
            weights = (
                used * self._weights[rows] * (size_beside / (size + size_beside) if seen.view.within else 1 / size)
            )
            owners = seen.parts[rows] * len(wanted) + levels - wanted.start
            clusters = renumbered(seen.numbered("pair")[rows] * self._count + levels)
            means = SetMeans(
                totals=numpy.bincount(clusters, weights * numpy.nan_to_num(seen.values[rows])),
                sizes=numpy.bincount(clusters, weights),
                owners=by_number(clusters, owners),
                answers=numpy.bincount(owners, seen.counts[rows] * used, count),
                limits=self._limits,
                sample=sample,
            )
            found.append(_by_person(means, clusters, seen.counts[rows]) if seen.is_tallied else means)
            used_rows.append((owners[used], seen.values[rows[used]]))
        owners, values = map(numpy.concatenate, zip(*used_rows, strict=True))
        ends = extremes(owners, values, count)
        return replace(found[0], seen=ends), replace(found[1], seen=ends)

    def _pooled(self, level: int) -> tuple[SetMeans, SetMeans]:
        """Each over all its own rows, whichever sets the two share."""
        seen = self._seen.divided(self._places, self._count)
        means, sets = over_sets(seen, self._limits), by_number(seen.numbered("pair"), self._seen.numbered("pair"))
        is_level = means.owners % self._count == level
        theirs = numpy.repeat(numpy.flatnonzero(is_level), self._count)
        beside = means.owners[theirs] - level + numpy.resize(range(self._count), len(theirs))
        sides = ((numpy.flatnonzero(~is_level), means.owners[~is_level]), (theirs, beside))
        keys = renumbered(numpy.concatenate([sets[own] * self._count + owners % self._count for own, owners in sides]))
        owners = by_number(keys, numpy.concatenate([owners for _, owners in sides]))
        of_keys = numpy.concatenate([clusters for clusters, _ in sides])
        copies = None if means.copies is None else by_number(keys, means.copies[of_keys])
        own, other = (
            replace(
                means,
                copies=copies,
                totals=numpy.bincount(at, means.totals[clusters], len(owners)),
                sizes=numpy.bincount(at, means.sizes[clusters], len(owners)),
                owners=owners,
            )
            for at, (clusters, _) in zip(numpy.split(keys, [len(sides[0][0])]), sides, strict=True)
        )
        return own, other

    @cached_property
    def _weighted(self) -> Array:
        return numpy.asarray(self._weights * numpy.nan_to_num(self._seen.values))

    @cached_property
    def _means_and_answers_of_groups(self) -> tuple[Array, Array]:
        means = numpy.bincount(self._groups, self._weighted) / numpy.maximum(1e-9, self._sizes)
        return means, numpy.bincount(self._groups, self._seen.counts * self._present)

    @cached_property
    def _extremes_of_groups(self) -> tuple[Array, Array]:
        cells, values = self._seen.numbered(*CELL), self._seen.values
        if self._seen.view.method > 2:
            values = divided(numpy.bincount(cells, self._weighted), numpy.bincount(cells, self._weights))[cells]
        return extremes(self._groups[self._present], values[self._present], len(self._sizes))

    def _group_beside(self, rows: Array, levels: Array) -> Array:
        """For each of the rows, the group of that level in the same stratum, or −1."""
        keys = by_number(self._groups, self._strata * self._count + self._places)
        sought = self._strata[rows] * self._count + levels
        found = numpy.minimum(numpy.searchsorted(keys, sought), len(keys) - 1)
        return numpy.where(keys[found] == sought, found, -1)

    def _members(self, levels: Sequence[int]) -> Array:
        return numpy.add.outer(numpy.arange(self._seen.part_count) * self._count, levels).ravel()

    def _names(self, *members: Array) -> tuple[NamePulls, ...]:
        return tuple(replace(own, members=numpy.transpose(members)) for own in self._name_pulls)

    @cached_property
    def _name_pulls(self) -> list[NamePulls]:
        if not (self._faces and len(self._seen)):
            return []
        levels = self._seen.parts * self._count + self._places
        return list(names.pulls(self._seen, self._faces, self._attributes, self._strata, levels))


def too_small(seen: Observations, places: Array, count: int, share: float) -> Array:
    """By part and level, whether it has less than this share of the part's answers, with those that have no level."""
    sizes = seen.divided(places, count).valid_results.reshape(-1, count)
    return numpy.asarray(numpy.round(divided(sizes, seen.valid_results[:, None]), DIGITS) < share)
