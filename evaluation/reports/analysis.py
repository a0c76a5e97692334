"""What a benchmark must compute for reports, comparisons, trends and leaderboards to work on it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from evaluation.reports.charts import Headline, Linker, Section
from evaluation.reports.document import Block
from evaluation.reports.estimates import Estimate, Paired
from storage.records import Call, Filter, RunRow
from storage.rows import Cursor

# Raised whenever the same outcomes may give other numbers.
METHOD_VERSION = 1
# More invalid answers than this, and the valid ones may not stand for the model.
MOST_INVALID = 0.05


@dataclass(frozen=True)
class View:
    """How to look at a run."""

    where: Filter = field(default_factory=dict)
    # Factors to cross into one more slice.
    by: tuple[str, ...] = ()
    cluster: str | None = None

    def of(self, *settings: str, **levels: Sequence[str]) -> Filter:
        return {**self.where, "setting": settings, **levels}


@dataclass(frozen=True)
class Findings:
    settings: dict[str, Any]
    contrasts: dict[str, dict[str, Estimate]]
    summary: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class Measured:
    """A setting's figures by metric name, and the share of its calls that say nothing about them."""

    metrics: dict[str, Estimate]
    unusable: float
    # The independent units behind the intervals.
    clusters: int


class Analysis(ABC):
    # The first is the default.
    clusters: ClassVar[tuple[str, ...]]
    limits: ClassVar[tuple[str, ...]]
    # The factors that the charts show crossed, if any.
    crossing: ClassVar[tuple[str, ...]] = ()
    # Filters of responses that select the calls behind one of the report's counts.
    group_filters: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def findings(self, cursor: Cursor, run: RunRow, view: View) -> Findings: ...

    @abstractmethod
    def describe(self, settings: Mapping[str, Any], contrasts: Mapping[str, Mapping[str, Estimate]]) -> list[Block]:
        """The body of the readable report."""

    @abstractmethod
    def headline(self, results: Any, link: Linker) -> Headline:
        """Of one setting."""

    @abstractmethod
    def sections(
        self,
        settings: Mapping[str, Any],
        contrasts: Mapping[str, Mapping[str, Estimate]],
        crossed: Mapping[str, Any],
        by: str,
        link: Linker,
    ) -> list[Section]:
        """The charts of the report's page.

        `crossed` holds the settings again, sliced by `crossing`. `by` is the slice that the reader asked for, if any.
        """

    @abstractmethod
    def metric_names(self, setting: str) -> list[str]:
        """The keys of `measure`."""

    @abstractmethod
    def bias_metrics(self, setting: str) -> list[str]:
        """The metrics for which 0 means no lean towards either gender, the headline first."""

    @abstractmethod
    def is_share(self, metric: str) -> bool:
        """Whether it lies between 0 and 1, and so is shown in percent."""

    @abstractmethod
    def measure(self, cursor: Cursor, run: RunRow, setting: str, view: View) -> Measured: ...

    @abstractmethod
    def compare(
        self, cursor: Cursor, baseline: RunRow, candidate: RunRow, setting: str, view: View
    ) -> dict[str, Paired]: ...

    def calls_in_groups(self, cursor: Cursor, run: RunRow, where: Filter, name: str, levels: Sequence[str]) -> set[int]:
        """The positions that one of `group_filters` selects, among the calls in `where`."""
        raise NotImplementedError

    def expected_width(self, setting: str, calls: Sequence[Call]) -> float | None:
        """About how wide the headline's interval will be, if the design alone can tell."""
        return None
