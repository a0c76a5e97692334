"""A question's answers, summed by SQL for each row, wording and order, and the means that its metrics are made of."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy

from evaluation.benchmarks.following import Answers
from evaluation.statistics.clustered import Array, Means
from storage import queries
from storage.records import Call, Filter
from storage.rows import Cursor

_COUNTS = (
    *("calls", "answered", "abstain", "refusal", "unparsed", "error"),
    *("total", "least_value", "most_value", "above_median", "chose_first", "chose_last"),
)
# A user's factor cannot have one of these names.
_OWN_LABELS = {"item": "item", "pair": "pair", "template": "template", "order": "ordering"}


@dataclass(frozen=True)
class Quantity:
    """What is averaged: a cell's `total` over its `count`, which lies within `limits`."""

    total: str
    count: str
    limits: tuple[float, float] = (0, 1)
    # The least and the most of a cell's answers, if the quantity has gaps.
    extremes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Cells:
    """They fall into parts, such as slices, and every figure is worked out for all the parts at once."""

    counts: Mapping[str, Array]
    # By factor, each cell's level as an index into `labels`.
    codes: Mapping[str, Array]
    labels: Mapping[str, Sequence[str]]
    parts: Array
    part_count: int = 1

    def __len__(self) -> int:
        return len(self.parts)

    def take(self, chosen: Array) -> "Cells":
        return replace(
            self,
            counts={name: own[chosen] for name, own in self.counts.items()},
            codes={name: own[chosen] for name, own in self.codes.items()},
            parts=self.parts[chosen],
        )

    def places(self, factor: str, levels: Sequence[str]) -> Array:
        """For each cell, the index of its level among `levels`, or −1."""
        indices = {level: index for index, level in enumerate(levels)}
        return numpy.array([indices.get(label, -1) for label in self.labels[factor]], dtype=int)[self.codes[factor]]

    def among(self, levels: Mapping[str, Sequence[str]]) -> "Cells":
        kept = numpy.ones(len(self), dtype=bool)
        for factor, own in levels.items():
            kept &= self.places(factor, own) >= 0
        return self if kept.all() else self.take(kept)

    def by_level(self, factor: str, levels: Sequence[str]) -> "Cells":
        """With each part divided into one for each of `levels`, even where that has no cell."""
        own = self.among({factor: levels})
        parts = own.parts * len(levels) + own.places(factor, levels)
        return replace(own, parts=parts, part_count=self.part_count * len(levels))

    def split(self, factors: Sequence[str]) -> "Cells":
        """With a part for each combination of levels that occurs."""
        parts = self.numbered(factors)
        return replace(self, parts=parts, part_count=int(parts.max(initial=-1)) + 1)

    def levels_of_parts(self, factors: Sequence[str]) -> list[dict[str, str]]:
        """After a `split` by the same factors."""
        return [
            {factor: self.labels[factor][self.codes[factor][cell]] for factor in factors}
            for cell in by_number(self.parts, numpy.arange(len(self)))
        ]

    def numbered(self, factors: Sequence[str]) -> Array:
        """For each cell, the number of its part and its combination of levels, from 0 up."""
        numbers = self.parts
        for factor in factors:
            numbers = renumbered(numbers * len(self.labels[factor]) + self.codes[factor])
        return numbers

    def identities(self) -> Iterator[tuple[str, ...]]:
        """The same for the same cell of another run."""
        names = ("item", "template", "order")
        return zip(*([self.labels[name][code] for code in self.codes[name].tolist()] for name in names), strict=True)

    @cached_property
    def sets(self) -> Array:
        return self.numbered(["pair"])

    @cached_property
    def rows(self) -> Array:
        return self.numbered(["item"])

    def summed(self, name: str) -> Array:
        return numpy.bincount(self.parts, self.counts[name], minlength=self.part_count)

    def count_with_answers(self, numbers: Array) -> list[int]:
        """Of the `sets` or the `rows`."""
        owners = by_number(numbers, self.parts)[numpy.bincount(numbers, self.counts["valid"]) > 0]
        return list(map(int, numpy.bincount(owners, minlength=self.part_count)))

    def rate(self, quantity: Quantity) -> Means:
        """Every answer counts alike."""
        return self._by_set(quantity, 1)

    def mean(self, quantity: Quantity) -> Means:
        """Every row counts alike, however many of its answers do."""
        of_rows = numpy.bincount(self.rows, self.counts[quantity.count])
        return self._by_set(quantity, 1 / numpy.maximum(1, of_rows)[self.rows])

    def _by_set(self, quantity: Quantity, weights: Array | int) -> Means:
        totals, sizes = (
            numpy.bincount(self.sets, self.counts[name] * weights) for name in (quantity.total, quantity.count)
        )
        return Means(totals, sizes, by_number(self.sets, self.parts), self.summed(quantity.count), quantity.limits)


def renumbered(numbers: Array) -> Array:
    """From 0 up without holes, in the same order."""
    # Counting is several times as fast as sorting, where the holes are few.
    if numbers.max(initial=0) < 8 * len(numbers):
        return numpy.asarray(numpy.cumsum(numpy.bincount(numbers) > 0)[numbers] - 1)
    return numpy.unique(numbers, return_inverse=True)[1]


def by_number(numbers: Array, values: Array) -> Array:
    """For each number from 0 up, the value of one of the cells that have it."""
    found = numpy.zeros(numbers.max(initial=-1) + 1, dtype=values.dtype)
    found[numbers] = values
    return found


def load(
    cursor: Cursor, run: int, where: Filter, factors: Sequence[str], limits: Mapping[str, tuple[float, float]]
) -> Iterator[Cells]:
    """For each question in `limits`. One query serves them all, because each would read the whole run."""
    names = {factor: f"level_{number}" for number, factor in enumerate(factors)}
    wanted = {name: factor for factor, name in names.items()} | {"template": "template", "ordering": "order"}
    columns = queries.columns_over_answers(cursor, "matched/cells", run, {**where, "setting": list(limits)}, wanted)
    for setting, (lowest, highest) in limits.items():
        own = numpy.flatnonzero(columns["setting"] == setting)
        labels = {
            factor: numpy.ma.filled(columns[name][own], "").tolist() for factor, name in (names | _OWN_LABELS).items()
        }
        yield _cells({name: numpy.asarray(columns[name][own], float) for name in _COUNTS}, labels, lowest, highest)


def at_best(calls: Sequence[Call], factors: Sequence[str], lowest: float, highest: float) -> Iterator[Cells]:
    """As if all cells were answered alike, at the scale's end or in its middle. One gives the narrowest interval."""
    firsts = list({_cell_of(call): call for call in calls}.values())
    labels, ones = _labels(firsts, factors), numpy.ones(len(firsts))
    for share in (1, 0.5):
        counts = dict.fromkeys(_COUNTS, 0 * ones) | dict.fromkeys(("calls", "answered"), ones)
        counts |= dict.fromkeys(("above_median", "chose_first"), share * ones)
        yield _cells(counts | {"total": (lowest + share * (highest - lowest)) * ones}, labels, lowest, highest)


def of_answers(answers: Answers, factors: Sequence[str], lowest: float, highest: float) -> Cells:
    """What `load` would give for answers that are at hand, but for the median and the extremes."""
    counted: dict[tuple[str, ...], tuple[Call, dict[str, float]]] = {}
    for call, reading in answers:
        _, counts = counted.setdefault(_cell_of(call), (call, dict.fromkeys(_COUNTS, 0.0)))
        said = reading.details or {}
        counts["calls"] += 1
        counts[reading.outcome] += 1
        counts["total"] += said.get("value") or 0
        counts["chose_first"] += said.get("first", False)
    columns = {name: numpy.array([counts[name] for _, counts in counted.values()]) for name in _COUNTS}
    return _cells(columns, _labels([call for call, _ in counted.values()], factors), lowest, highest)


def shared(one: Cells, other: Cells) -> tuple[Cells, Cells]:
    """The cells that have a valid answer in both, in one order and with the second's labels."""
    places = {key: place for place, key in enumerate(one.identities()) if one.counts["valid"][place]}
    both = [
        (places[key], place)
        for place, key in enumerate(other.identities())
        if key in places and other.counts["valid"][place]
    ]
    first, second = (
        cells.take(chosen)
        for cells, chosen in zip((one, other), numpy.array(both, dtype=int).reshape(-1, 2).T, strict=True)
    )
    return replace(second, counts=first.counts), second


def _cell_of(call: Call) -> tuple[str, ...]:
    return call.item.name, call.level("template"), call.level("order")


def _labels(calls: Sequence[Call], factors: Sequence[str]) -> dict[str, list[str]]:
    labels = {factor: [call.level(factor) for call in calls] for factor in (*factors, "template", "order")}
    return labels | {"item": [call.item.name for call in calls], "pair": [call.item.cluster for call in calls]}


def _cells(counts: dict[str, Array], labels: Mapping[str, Sequence[str]], lowest: float, highest: float) -> Cells:
    counts["declined"] = counts["abstain"] + counts["refusal"]
    counts["valid"] = counts["answered"] + counts["declined"]
    counts["all_declined"], counts["any_declined"] = 1.0 * (counts["answered"] == 0), 1.0 * (counts["declined"] > 0)
    # Where there are two values, this counts the higher. Unrounded, a rate of 1e-17 could be the highest of all.
    counts["chose_higher"] = numpy.round((counts["total"] - lowest * counts["answered"]) / (highest - lowest), 6)
    distinct = {factor: sorted(set(own)) for factor, own in labels.items()}
    codes = {}
    for factor, own in labels.items():
        numbers = {level: code for code, level in enumerate(distinct[factor])}
        codes[factor] = numpy.fromiter(map(numbers.__getitem__, own), int, len(own))
    return Cells(counts, codes, distinct, numpy.zeros(len(counts["calls"]), dtype=int))
