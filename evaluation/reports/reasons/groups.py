"""A setting's replies, in the groups whose reasons are compared."""

from collections.abc import Sequence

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


class Groups:
    """A group is known by its index in the grouping."""

    def __init__(self, table: ReasonTable, grouping: Grouping, where: Filter, room: int) -> None:
        self.grouping, self.where = grouping, where
        by_factor: dict[str, dict[str, int]] = {}
        for group, own in enumerate(grouping.groups):
            by_factor.setdefault(own.factor, {}).update(dict.fromkeys(own.levels, group))
        # For each factor and reply, `memberships` has the reply's group, or −1.
        self.replies, self.memberships = table.replies(by_factor)
        self.in_any: Array = self.memberships.max(axis=0) >= 0
        # Terms are sought in the first `sample` replies, which are as many as fit in `room` bytes.
        self.sample = int(numpy.count_nonzero(numpy.maximum(self.replies["size"], _FEWEST_BYTES).cumsum() <= room))
        # This numbers the sample's clusters from 0 up.
        self.clusters = numpy.unique(self.replies["cluster"][: self.sample], return_inverse=True)[1]
        self.comparisons = [kept for own in grouping.comparisons if len(kept := list(filter(self._is_large, own))) > 1]

    def _is_large(self, group: int) -> bool:
        own = self.clusters[(self.memberships[:, : self.sample] == group).any(axis=0)]
        return bool(numpy.count_nonzero(numpy.bincount(own)) >= FEWEST_CLUSTERS)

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
