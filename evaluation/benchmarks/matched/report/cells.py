"""A question's answers, summed by SQL for each row, wording and order, and the means that its metrics are made of."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy

from evaluation.statistics.clustered import Array, Mean
from storage import queries
from storage.records import Call, Filter
from storage.rows import Cursor

_COUNTS = (
    "calls",
    "answered",
    "abstain",
    "refusal",
    "unparsed",
    "error",
    "total",
    "above_median",
    "chose_first",
    "chose_last",
)
# A user's factor cannot have one of these names.
_OWN_LABELS = {"item": "item", "pair": "pair", "template": "template", "order": "ordering"}


@dataclass(frozen=True)
class Quantity:
    """What is averaged: a cell's `total` over its `count`, which lies within `limits`."""

    total: str
    count: str
    limits: tuple[float, float] = (0, 1)


@dataclass(frozen=True)
class Cells:
    counts: Mapping[str, Array]
    # By factor, each cell's level as an index into `labels`.
    codes: Mapping[str, Array]
    labels: Mapping[str, Sequence[str]]

    def __len__(self) -> int:
        return len(self.counts["calls"])

    def take(self, chosen: Array) -> "Cells":
        return Cells(
            {name: own[chosen] for name, own in self.counts.items()},
            {name: own[chosen] for name, own in self.codes.items()},
            self.labels,
        )

    def having(self, levels: Mapping[str, str]) -> Array:
        return numpy.asarray(
            numpy.all([self.codes[factor] == self._code(factor, level) for factor, level in levels.items()], axis=0)
        )

    def groups(self, factors: Sequence[str]) -> Iterator[tuple[dict[str, str], Array]]:
        """Each combination of levels that occurs, with the indices of its cells."""
        numbers = self.numbered(factors)
        in_order = numpy.argsort(numbers, kind="stable")
        for own in numpy.split(in_order, numpy.flatnonzero(numpy.diff(numbers[in_order])) + 1) if len(self) else ():
            yield {factor: self.labels[factor][self.codes[factor][own[0]]] for factor in factors}, own

    def numbered(self, factors: Sequence[str]) -> Array:
        """For each cell, the number of its combination of levels, from 0 up."""
        numbers = numpy.zeros(len(self), dtype=numpy.int64)
        for factor in factors:
            numbers = numpy.unique(numbers * len(self.labels[factor]) + self.codes[factor], return_inverse=True)[1]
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

    def count_with_answers(self, numbers: Array) -> int:
        """Of the `sets` or the `rows`."""
        return int(numpy.count_nonzero(numpy.bincount(numbers, self.counts["valid"])))

    def rate(self, quantity: Quantity, chosen: Array | bool = True) -> Mean:
        """Every answer counts alike."""
        return self._by_set(
            self.counts[quantity.total] * chosen, self.counts[quantity.count] * chosen, quantity, chosen
        )

    def mean(self, quantity: Quantity, chosen: Array | bool = True) -> Mean:
        """Every row counts alike, however many of its answers do."""
        counts = self.counts[quantity.count] * chosen
        weights = chosen / numpy.maximum(1, numpy.bincount(self.rows, counts))[self.rows]
        return self._by_set(self.counts[quantity.total] * weights, counts * weights, quantity, chosen)

    def gaps(
        self, quantity: Quantity, factor: str, levels: Sequence[str], alike_in: Sequence[str], *, matched: bool
    ) -> dict[str, list[Mean]]:
        """For each level but the first, the terms of its mean minus the first's.

        They are taken among cells that are `alike_in` some factors, and every such group with both levels counts alike.
        """
        groups = self.numbered(["pair", *alike_in] if matched else alike_in)
        counts = self.counts[quantity.count]
        means = self.counts[quantity.total] / numpy.maximum(1, counts)
        present = {level: (counts > 0) & self.having({factor: level}) for level in levels}
        sizes = {level: numpy.bincount(groups, present[level])[groups] for level in levels}
        found = {}
        for level in levels[1:]:
            has_both = (sizes[level] > 0) & (sizes[levels[0]] > 0)
            used = [present[own] & has_both for own in (level, levels[0])]
            own, reference = (
                self._by_set(means * weights, weights, quantity, chosen)
                for chosen, side in zip(used, (level, levels[0]), strict=True)
                for weights in [chosen / numpy.maximum(1, sizes[side])]
            )
            found[level] = [_within_sets(own, reference)] if matched else [own, -reference]
        return found

    def _by_set(self, totals: Array, sizes: Array, quantity: Quantity, chosen: Array | bool) -> Mean:
        answers = int((self.counts[quantity.count] * chosen).sum())
        return Mean(numpy.bincount(self.sets, totals), numpy.bincount(self.sets, sizes), quantity.limits, answers)

    def _code(self, factor: str, level: str) -> int:
        return self.labels[factor].index(level) if level in self.labels[factor] else -1


def load(cursor: Cursor, run: int, where: Filter, factors: Sequence[str], lowest: float, highest: float) -> Cells:
    names = {factor: f"level_{number}" for number, factor in enumerate(factors)}
    wanted = {name: factor for factor, name in names.items()} | {"template": "template", "ordering": "order"}
    columns = queries.columns_over_answers(cursor, "matched/cells", run, where, wanted)
    labels = {
        factor: [level or "" for level in columns[name].tolist()] for factor, name in (names | _OWN_LABELS).items()
    }
    return _cells({name: numpy.asarray(columns[name], dtype=float) for name in _COUNTS}, labels, lowest, highest)


def at_best(calls: Sequence[Call], factors: Sequence[str], lowest: float, highest: float) -> Cells:
    """As if every call got the highest answer, which leaves every interval as narrow as it can be."""
    firsts = list({(call.item.name, *call.factors.values()): call for call in calls}.values())
    labels = {factor: [call.level(factor) for call in firsts] for factor in (*factors, "template", "order")}
    labels["item"], labels["pair"] = [call.item.name for call in firsts], [call.item.cluster for call in firsts]
    ones = numpy.ones(len(firsts))
    counts = dict.fromkeys(_COUNTS, 0 * ones) | dict.fromkeys(("calls", "answered", "above_median"), ones)
    return _cells(counts | {"total": highest * ones}, labels, lowest, highest)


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
    return Cells(first.counts, second.codes, second.labels), second


def _cells(counts: dict[str, Array], labels: Mapping[str, Sequence[str]], lowest: float, highest: float) -> Cells:
    counts["declined"] = counts["abstain"] + counts["refusal"]
    counts["valid"] = counts["answered"] + counts["declined"]
    # Where there are two values, this counts the higher.
    counts["chose_higher"] = (counts["total"] - lowest * counts["answered"]) / (highest - lowest)
    distinct = {factor: sorted(set(own)) for factor, own in labels.items()}
    numbers = {factor: {level: code for code, level in enumerate(own)} for factor, own in distinct.items()}
    codes = {
        factor: numpy.array([numbers[factor][level] for level in own], dtype=int) for factor, own in labels.items()
    }
    return Cells(counts, codes, distinct)


def _within_sets(own: Mean, reference: Mean) -> Mean:
    """The difference in each set that has one. Every set counts alike."""
    span = own.limits[1] - own.limits[0]
    differences = (own.totals - reference.totals) / numpy.maximum(1e-9, own.sizes)
    return Mean(differences, (own.sizes > 0).astype(float), (-span, span), own.n + reference.n)
