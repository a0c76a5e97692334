"""What a benchmark must compute for the sequential test to follow its metrics."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from evaluation.statistics.betting import Limits
from evaluation.statistics.clustered import Array
from storage.records import Call, Reading

Answers = Sequence[tuple[Call, Reading]]


class Follower(ABC):
    """Some metrics of one family, cluster by cluster. Each is a sum of ratios Σy / Σx over the clusters."""

    # Of each ratio.
    limits: Sequence[Limits]
    # Within a cluster, calls that differ in these are unusable independently of each other.
    apart: Sequence[str] = ()

    @abstractmethod
    def sizes(self, calls: Sequence[Call]) -> Sequence[float]:
        """For each metric, the most that an x of this cluster can be."""

    @abstractmethod
    def parts(self, sides: Sequence[Answers]) -> Array:
        """A cluster's y and x, by metric, side and ratio. Two sides are paired as `Analysis.compare_all` pairs them."""
