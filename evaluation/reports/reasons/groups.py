"""A setting's replies, in the groups whose reasons are compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy

from evaluation.benchmarks.analysis import Grouping
from evaluation.statistics.intervals import Array
from storage.reasons import ReasonTable
from storage.records import Filter

# Of a group that is compared, and of a term that is tried. With fewer, a test could hardly pass the correction.
FEWEST_CLUSTERS = 10
# Even the shortest reason takes this much of the sample's room.
_FEWEST_BYTES = 100
# The name under which a level's terms are compared with those of all the other levels together.
_REST = "the others"


@dataclass(frozen=True)
class Groups:
    """A group is known by its index in the grouping."""

    grouping: Grouping
    where: Filter
    # These are the columns of `ReasonTable.replies`. Terms are sought in the first `sample` replies.
    replies: Mapping[str, Array]
    sample: int
    # For each factor and reply, this has the reply's group, or −1.
    memberships: Array
    # This numbers the sample's clusters from 0 up.
    clusters: Array
    # These are the grouping's own, without the groups that are too small.
    comparisons: list[list[int]]

    @classmethod
    def of(cls, table: ReasonTable, grouping: Grouping, where: Filter, room: int) -> Self:
        """The sample has as many of the reasons as fit in `room` bytes."""
        by_factor: dict[str, dict[str, int]] = {}
        for group, own in enumerate(grouping.groups):
            by_factor.setdefault(own.factor, {}).update(dict.fromkeys(own.levels, group))
        replies, memberships = table.replies(by_factor)
        sample = int(numpy.count_nonzero(numpy.maximum(replies["size"], _FEWEST_BYTES).cumsum() <= room))
        clusters = numpy.unique(replies["cluster"][:sample], return_inverse=True)[1]

        def is_large(group: int) -> bool:
            own = clusters[(memberships[:, :sample] == group).any(axis=0)]
            return bool(numpy.count_nonzero(numpy.bincount(own)) >= FEWEST_CLUSTERS)

        comparisons = [large for own in grouping.comparisons if len(large := list(filter(is_large, own))) > 1]
        return cls(grouping, where, replies, sample, memberships, clusters, comparisons)

    @cached_property
    def in_any(self) -> Array:
        return numpy.asarray(self.memberships.max(axis=0) >= 0)

    def members(self, group: int) -> Array:
        return numpy.asarray((self.memberships == group).any(axis=0))

    def sizes(self, among: Array) -> Array:
        """Counts each group's replies among these."""
        return numpy.bincount(self.memberships[:, among].ravel() + 1, minlength=len(self.grouping.groups) + 1)[1:]

    def sides(self, comparison: Sequence[int]) -> Array:
        """Gives for each reply of the sample the index of its group in the comparison, or −1."""
        indices = numpy.full(len(self.grouping.groups) + 1, -1)
        indices[comparison] = range(len(comparison))
        return numpy.asarray(indices[self.memberships[:, : self.sample]].max(axis=0))

    def rivals(self, group: int) -> dict[str, list[int]]:
        """Names each thing that the group is compared with."""
        rests = ([other for other in own if other != group] for own in self.comparisons if group in own)
        return {self.grouping.groups[rest[0]].name if len(rest) == 1 else _REST: rest for rest in rests}

    def filter(self, group: int, term: str) -> dict[str, list[str]]:
        own = self.grouping.groups[group]
        return {name: list(levels) for name, levels in {**self.where, own.factor: own.levels, "reason": [term]}.items()}
