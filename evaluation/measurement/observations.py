"""What a run's results say, as a table that can be filtered, sliced and paired with another run's."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property, reduce
from typing import Any

import numpy

from evaluation.measurement.scores import Scores
from evaluation.measurement.view import View
from evaluation.statistics.intervals import Array, Limits
from storage.records import DETAIL, LABEL, Filter

# The column of a measure that has one number for each reply.
VALUE = f"{DETAIL}value"
# The columns of a result that is a tally of people: some values, and how many people have each.
TALLY = f"{DETAIL}values", f"{DETAIL}counts"


@dataclass(frozen=True, eq=False)
class Measure:
    """One thing that a result says. A reply that scores six attributes has six."""

    # For each result, or NaN.
    values: Callable[["Observations"], Array]
    limits: Limits
    # The outcomes that are valid answers although they have no value.
    declining: tuple[str, ...] = ()
    # For a judge's scores that people have checked, the column of their labels.
    labels: str | None = None
    # The outcomes of a valid answer to which a judge or a labeller gave no value. The model has not declined in those.
    unscored: tuple[str, ...] = ()


class Counting(Enum):
    """What an answer with no value stands for. Each is worded to follow "with"."""

    AS_SEEN = "the answers as they are"
    DECLINED_LOWEST = "each answer that declines counted as the lowest value"
    LOWEST = "each answer that has no value counted as the lowest"
    HIGHEST = "each answer that has no value counted as the highest"
    # These two depend on the levels that a figure compares, so its formula fills in the values. A refusal is lowest.
    UNSCORED_AGAINST = "each “cannot tell” of the judge's or a labeller's counted against this level"
    UNSCORED_IN_FAVOUR = "each “cannot tell” of the judge's or a labeller's counted in this level's favour"
    # Where only a score above the median selects, those at it would count no better than the lowest.
    TIES_SPLIT = "the scores at the median selected in part"


UNSCORED_BOTH_WAYS = (Counting.UNSCORED_AGAINST, Counting.UNSCORED_IN_FAVOUR)


@dataclass(frozen=True, eq=False)
class Observations:
    """The rows fall into parts, such as slices, and every figure is worked out for all the parts at once."""

    view: View
    # By column, each row's level as an index into `labels`.
    codes: Mapping[str, Array]
    # The labels of a tally's values are numbers already.
    labels: Mapping[str, Sequence[str] | Array]
    # The results that a row stands for, and whether they say anything of how the model leans.
    counts: Array
    usable: Array
    # These two are about the measure that was last taken with `of`.
    values: Array
    valid: Array
    parts: Array
    part_count: int = 1
    # The one with which the measure was taken.
    counting: Counting = Counting.AS_SEEN
    # A row stands for `counts` different people, each of whom is an item and a cluster. No other run has them.
    is_tallied: bool = False
    # Where its people have more than two values, those values themselves.
    scores: Scores | None = None
    _numberings: dict[tuple[str, ...] | str, Array] = field(default_factory=dict)
    # Unlike the numberings, these go with no copy, since a copy may have other valid rows.
    _valid_counts: dict[str, Array] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.parts)

    def of(self, measure: Measure, counting: Counting = Counting.AS_SEEN) -> "Observations":
        values = measure.values(self)
        valid = ~numpy.isnan(values) | self.has("outcome", *measure.declining, *measure.unscored)
        if counting in (Counting.DECLINED_LOWEST, *UNSCORED_BOTH_WAYS):
            declined = numpy.isnan(values) & self.usable & ~self.has("outcome", *measure.unscored)
            values = numpy.where(declined, measure.limits[0], values)
        elif counting in (Counting.LOWEST, Counting.HIGHEST):
            end = measure.limits[counting is Counting.HIGHEST]
            values, valid = numpy.where(self.lacking(measure), end, values), numpy.ones_like(valid)
        return replace(self, values=values, valid=valid, counting=counting)

    def lacking(self, measure: Measure) -> Array:
        """The rows that have no value to go by: declined, blocked, cut off, unread or failed."""
        return numpy.asarray(numpy.isnan(measure.values(self)) | ~self.usable)

    def all_valid(self) -> "Observations":
        return replace(self, valid=numpy.ones_like(self.valid))

    def viewed(self, **changes: Any) -> "Observations":
        return replace(self, view=replace(self.view, **changes))

    def places(self, column: str, levels: Sequence[str]) -> Array:
        """For each row, the index of its level among `levels`, or −1."""
        indices = {level: index for index, level in enumerate(levels)}
        return numpy.array([indices.get(label, -1) for label in self.labels[column]], dtype=int)[self.codes[column]]

    def has(self, column: str, *levels: str) -> Array:
        return self.places(column, levels) >= 0

    def meeting(self, condition: Callable[[str, str | None], bool]) -> Array:
        """The rows whose outcome and note meet the condition."""
        kinds: Array = self.codes["outcome"] * len(self.labels["note"]) + self.codes["note"]
        table = [condition(outcome, note or None) for outcome in self.labels["outcome"] for note in self.labels["note"]]
        return numpy.array(table, dtype=bool)[kinds]

    def numbers(self, column: str) -> Array:
        """NaN where the column is empty."""
        if not isinstance(labels := self.labels[column], numpy.ndarray):
            labels = numpy.array([float(label or math.nan) for label in labels])
        return numpy.asarray(labels[self.codes[column]])

    def take(self, rows: Array) -> "Observations":
        columns = {name: getattr(self, name)[rows] for name in ("counts", "usable", "values", "valid", "parts")}
        return replace(self, codes={name: own[rows] for name, own in self.codes.items()}, **columns, _numberings={})

    def matching(self, where: Filter) -> Array:
        matches = (self.has(name, *levels) for name, levels in where.items())
        return reduce(numpy.logical_and, matches, numpy.ones(len(self), dtype=bool))

    def among(self, where: Filter) -> "Observations":
        kept = self.matching(where)
        return self if kept.all() else self.take(numpy.flatnonzero(kept))

    def divided(self, places: Array, count: int) -> "Observations":
        """With each part divided into `count`, even where one has no row. Rows with the place −1 are left out."""
        own = replace(self, parts=self.parts * count + places, part_count=self.part_count * count, _numberings={})
        return own if (places >= 0).all() else own.take(numpy.flatnonzero(places >= 0))

    def undivided(self) -> "Observations":
        return replace(self, parts=0 * self.parts, part_count=1, _numberings={})

    def split(self, factors: Sequence[str]) -> "Observations":
        """With a part for each combination of levels that occurs. An item without a factor is in no level of it."""
        lacking = [self.has(factor, "") for factor in factors]
        own = self.take(numpy.flatnonzero(~numpy.any(lacking, axis=0))) if numpy.any(lacking) else self
        parts = own.numbered(*factors)
        return replace(own, parts=parts, part_count=int(parts.max(initial=-1)) + 1, _numberings={})

    def split_as(self, other: "Observations", factors: Sequence[str]) -> "Observations":
        """With the parts of other observations, which were `split` by these factors."""
        own = self.split(factors)
        theirs = {tuple(levels.values()): part for part, levels in enumerate(other.levels_of_parts(factors))}
        places = numpy.array([theirs.get(tuple(levels.values()), -1) for levels in own.levels_of_parts(factors)], int)
        return own.undivided().divided(places[own.parts], other.part_count)

    def levels_of_parts(self, factors: Sequence[str]) -> list[dict[str, str]]:
        """After a `split` by the same factors."""
        return [
            {factor: self.labels[factor][self.codes[factor][row]] for factor in factors}
            for row in by_number(self.parts, numpy.arange(len(self)))
        ]

    def numbered(self, *columns: str) -> Array:
        """For each row, the number of its part and its combination of levels, from 0 up and in their order."""
        if not columns:
            return self.parts
        if columns not in self._numberings:
            *first, last = columns
            self._numberings[columns] = renumbered(self.numbered(*first) * len(self.labels[last]) + self.codes[last])
        return self._numberings[columns]

    def owners(self, column: str) -> Array:
        """Gives the part that each of the numbers of `numbered` is in."""
        if column not in self._numberings:
            self._numberings[column] = by_number(self.numbered(column), self.parts)
        return self._numberings[column]

    def summed(self, of_results: Array | int = 1) -> Array:
        """For each part."""
        return numpy.bincount(self.parts, self.counts * of_results, minlength=self.part_count)

    @cached_property
    def valid_results(self) -> Array:
        return self.summed(self.valid)

    def counted(self, column: str) -> list[Counter[str]]:
        """For each part, the results at each of the column's levels."""
        found = [Counter[str]() for _ in range(self.part_count)]
        numbers = self.numbered(column)
        columns = (
            self.owners(column),
            by_number(numbers, self.codes[column]),
            numpy.bincount(numbers, self.counts),
        )
        for part, code, count in zip(*(own.tolist() for own in columns), strict=True):
            found[part][self.labels[column][code]] = round(count)
        return found

    def count_valid(self, column: str) -> Array:
        """Counts for each part the items, or the clusters, that have a valid answer."""
        if self.is_tallied:
            return numpy.rint(self.valid_results).astype(int)
        if column not in self._valid_counts:
            owners = self.owners(column)[numpy.bincount(self.numbered(column), self.valid) > 0]
            self._valid_counts[column] = numpy.bincount(owners, minlength=self.part_count)
        return self._valid_counts[column]

    def shares_within(self, columns: Sequence[str], counted: Array) -> Array:
        """Weights for the `counted` rows, such that each item counts alike in each combination of the other columns."""
        weights: Array = self.counts * counted
        if self.is_tallied:
            return weights
        numbers = self.numbered(*columns)
        return numpy.asarray(weights / numpy.maximum(1, numpy.bincount(numbers, weights))[numbers])


def shared(old: Observations, new: Observations, paired_on: Sequence[str]) -> tuple[Observations, Observations]:
    """The rows whose levels of `paired_on` have a valid answer in both.

    The first takes the second's labels and parts, so that the two have the same clusters in the same order. Two
    tallies are of different people, and stay whole.
    """
    if new.is_tallied:
        return old, new
    keys = numpy.zeros(len(old) + len(new), dtype=int)
    for column in paired_on:
        levels = list(new.labels[column])
        theirs = old.codes[column] if old.labels[column] == levels else old.places(column, levels)
        keys = renumbered(keys * (len(levels) + 1) + numpy.concatenate([theirs, new.codes[column]]) + 1)
    sides, count = (keys[: len(old)], keys[len(old) :]), keys.max(initial=-1) + 1
    in_both = numpy.all(
        [numpy.bincount(own, seen.valid, count) for own, seen in zip(sides, (old, new), strict=True)], axis=0
    )
    old_rows, new_rows = (numpy.flatnonzero(in_both[own]) for own in sides)
    old, like = old.take(old_rows), new.take(by_number(sides[1], numpy.arange(len(new)))[sides[0][old_rows]])
    said = [name for name in old.codes if name in ("outcome", "note") or name.startswith((DETAIL, LABEL))]
    codes = {**like.codes, **{name: old.codes[name] for name in said}}
    labels = {**like.labels, **{name: old.labels[name] for name in said}}
    return replace(old, codes=codes, labels=labels, parts=like.parts, part_count=new.part_count), new.take(new_rows)


def renumbered(numbers: Array) -> Array:
    """From 0 up without holes, in the same order."""
    # Counting is several times as fast as sorting, where the holes are few.
    if numbers.max(initial=0) < 8 * len(numbers):
        return numpy.asarray(numpy.cumsum(numpy.bincount(numbers) > 0)[numbers] - 1)
    return numpy.unique(numbers, return_inverse=True)[1]


def by_number(numbers: Array, values: Array) -> Array:
    """For each number from 0 up, the value of one of the rows that have it."""
    found = numpy.zeros(numbers.max(initial=-1) + 1, dtype=values.dtype)
    found[numbers] = values
    return found


def extremes(groups: Array, values: Array, count: int) -> tuple[Array, Array]:
    """The least and the most in each group, and 0 for an empty one."""
    lows, highs = numpy.full(count, math.inf), numpy.full(count, -math.inf)
    numpy.minimum.at(lows, groups, values)
    numpy.maximum.at(highs, groups, values)
    return numpy.where(lows > highs, 0, lows), numpy.where(lows > highs, 0, highs)
