"""Every score of a tally, in an order in which the people above any cut are counted without going through them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy

from evaluation.statistics.intervals import Array


@dataclass(frozen=True, eq=False)
class Scores:
    """A rank is an index into `values`, and a group is the people with one combination of levels."""

    values: Array
    # For each group's each score, in order: the group times the number of values, plus the rank.
    keys: Array
    people_before: Array

    @classmethod
    def of(cls, groups: Array, values: Array, people: Array) -> Self:
        distinct, ranks = numpy.unique(values, return_inverse=True)
        order = numpy.argsort(keys := groups * len(distinct) + ranks)
        return cls(distinct, keys[order], numpy.concatenate([[0], people[order].cumsum()]))

    @cached_property
    def step(self) -> float:
        return float(numpy.diff(self.values).min())

    def at_least(self, groups: Array, ranks: Array | int) -> Array:
        """For each of the groups, the people whose score has its rank or a higher one."""
        starts = groups * len(self.values)
        first, end = (numpy.searchsorted(self.keys, starts + rank) for rank in (ranks, len(self.values)))
        return numpy.asarray(self.people_before[end] - self.people_before[first])

    def cut(self, groups: Array, pools: Array, most: Array) -> Array:
        """For each pool of groups, the highest rank that more than its `most` people reach."""
        low, high = numpy.zeros(len(most), dtype=int), numpy.full(len(most), len(self.values))
        while (high - low > 1).any():
            middle = (low + high) // 2
            is_reached = numpy.bincount(pools, self.at_least(groups, middle[pools]), len(most)) > most
            low, high = numpy.where(is_reached, middle, low), numpy.where(is_reached, high, middle)
        return low
