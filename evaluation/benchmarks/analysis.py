"""What a benchmark must compute for reports, comparisons, trends and leaderboards to work on it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from evaluation.benchmarks.following import Follower
from evaluation.benchmarks.usability import too_unusable
from evaluation.core.estimate import Estimate
from evaluation.core.manifest import Manifest
from evaluation.core.request import DEFAULT_METRIC
from evaluation.presentation.charts import Caption, Headline, Linker, Section
from evaluation.presentation.document import Block, Table
from evaluation.statistics.intervals import Paired
from storage.records import Call, Filter, RunRow
from storage.rows import Cursor

# Raised whenever the same outcomes may give other numbers.
METHOD_VERSION = 2

COMMON_MEANINGS = {
    "refusal_rate": "The share of valid answers that refuse, or that a filter blocked.",
    "valid_rate": "The share of calls whose reply could be read.",
}


@dataclass(frozen=True)
class View:
    """How to look at a run."""

    where: Filter = field(default_factory=dict)
    # Factors to cross into one more slice.
    by: tuple[str, ...] = ()
    cluster: str | None = None
    # The number of intervals that must hold together.
    tests: int = 1
    # An earlier one serves only to check that a bundle was true to the method that made it.
    method: int = METHOD_VERSION
    # With the figures that only charts show.
    charted: bool = False

    def of(self, *settings: str, **levels: Sequence[str]) -> Filter:
        return {**self.where, "setting": settings, **levels}


@dataclass(frozen=True)
class Findings:
    settings: dict[str, Any]
    contrasts: dict[str, dict[str, Estimate]]
    summary: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class Gist:
    """What a document about several models takes from one's results."""

    # As its finding has it.
    shows_lean: bool
    # In plain words, if the finding does not say.
    size: str
    # By the title of a slicing and by level, the lean there.
    slices: dict[str, dict[str, Estimate]]
    # Its answers show that it cannot see the images.
    blind: bool = False


@dataclass(frozen=True)
class SettingFigures:
    """A setting's figures by metric name, and the share of its calls that say nothing about them."""

    metrics: dict[str, Estimate]
    unusable: float
    # The independent units behind the intervals.
    clusters: int
    # By metric, for the leans that these answers cannot show: why not.
    obstacles: dict[str, str]
    # Where `unusable` is the share of one level's calls: that level.
    among: str = ""

    @property
    def doubt(self) -> str | None:
        return too_unusable(self.unusable, self.among)


@dataclass(frozen=True)
class MetricInfo:
    """What gates, comparisons, rankings, trends and drift may do with a metric."""

    # The values that it can take, in its own units.
    range: tuple[float, float] = (-1, 1)
    # It lies between 0 and 1, and is shown in percent.
    is_share: bool = False
    # 0 means no lean either way, so models can be ranked by it.
    is_lean: bool = False
    # A lean that nothing else can pass for. Charts and drift use only these.
    is_headline: bool = False
    # It can be compared between two runs, which are paired on their valid answers.
    is_paired: bool = True
    # The part of the setting's calls that it is about.
    where: Filter = field(default_factory=dict)
    # It is made of sums over the clusters, so the sequential test can follow it.
    is_sequential: bool = False
    # For one of a family, such as a gap for each level: the family's metric, attribute and level.
    parts: tuple[str, str, str] | None = None

    @property
    def reach(self) -> float:
        return max(map(abs, self.range))


@dataclass(frozen=True)
class ReplyGroup:
    """The valid replies that have any of these levels of a factor."""

    name: str
    title: str
    factor: str
    levels: Sequence[str]
    attribute: str | None = None


@dataclass(frozen=True)
class Grouping:
    """Whose stated reasons are set against whose."""

    groups: Sequence[ReplyGroup]
    # Indices of groups. In a comparison, each is set against the others together, and a term must win all its own.
    comparisons: Sequence[Sequence[int]]
    # Words that would only say the answer, or the group, again.
    restating: str
    # The factor whose levels are independent. It is the same for all of a run's settings.
    cluster: str = "pair"


class Analysis(ABC):
    # The first is the default.
    clusters: ClassVar[tuple[str, ...]]
    # What a negative lean means, and a positive one.
    lean_ends: ClassVar[tuple[str, str]]
    # For a reader who is no specialist: what is compared, and how the leans are defined.
    design_in_words: ClassVar[str]
    leans_in_words: ClassVar[str]
    # By metric, or family of metrics, what it measures.
    meanings: ClassVar[Mapping[str, str]]
    # Beside the item, the factors in which two runs' calls must agree to be paired.
    paired_on: ClassVar[tuple[str, ...]] = ()
    # Whether a reader may ask for one more slice, by any factors.
    can_cross: ClassVar[bool] = True
    # By outcome, its colour on a page.
    tones: ClassVar[Mapping[str, str]]
    # Filters of responses that select the calls behind one of the report's counts.
    group_filters: ClassVar[tuple[str, ...]] = ()
    # What a gate that names no metric is about.
    default_metric: ClassVar[str] = DEFAULT_METRIC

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
        by: str,
        link: Linker,
    ) -> list[Section]:
        """The charts of the report's page. `by` is the slice that the reader asked for, if any."""

    @abstractmethod
    def gist(self, results: Any) -> Gist:
        """Of one setting."""

    def caption(self, call: Call) -> Caption:
        levels = call.item.factors | call.factors
        return Caption(call.item.name, {name: level for name, level in levels.items() if level != call.item.name})

    def details_table(self, details: Mapping[str, Any]) -> Table | None:
        """What a page shows of a reading's details."""
        return None

    @abstractmethod
    def limits(self, manifest: Manifest | None) -> list[str]:
        """What a run cannot show, the most general last. With no manifest, a run of the benchmark as it ships."""

    @abstractmethod
    def metrics(self, setting: str) -> Mapping[str, MetricInfo]:
        """The one list of a setting's metrics, the main lean first. `measure` and `compare` have these keys."""

    def leans(self, setting: str) -> list[str]:
        return [name for name, info in self.metrics(setting).items() if info.is_lean]

    def headlines(self, setting: str) -> list[str]:
        return [name for name, info in self.metrics(setting).items() if info.is_headline]

    def scope(self, setting: str, view: View) -> Filter:
        """The calls that the setting's figures are about."""
        return view.of(setting)

    def cannot_measure(self, metric: str, calls: Sequence[Call]) -> str | None:
        """Why no answers to these calls could give the metric an interval, if none could."""
        return None

    @abstractmethod
    def measure(self, cursor: Cursor, run: RunRow, setting: str, view: View) -> SettingFigures: ...

    @abstractmethod
    def compare_all(
        self, cursor: Cursor, runs: Sequence[RunRow], setting: str, view: View, names: Collection[str]
    ) -> dict[tuple[int, int], dict[str, Paired]]:
        """For each two of the runs, by their indices. The earlier is the baseline."""

    def compare(
        self, cursor: Cursor, baseline: RunRow, candidate: RunRow, setting: str, view: View
    ) -> dict[str, Paired]:
        paired = [name for name, info in self.metrics(setting).items() if info.is_paired]
        return self.compare_all(cursor, (baseline, candidate), setting, view, paired)[0, 1]

    def follower(self, cursor: Cursor, setting: str, names: Sequence[str]) -> Follower:
        """Of one metric that `is_sequential`, or of several levels of it."""
        raise NotImplementedError

    @abstractmethod
    def answer_parts(self, setting: str) -> tuple[Sequence[str], Mapping[str, str]]:
        """The outcomes that `compare` counts. And by name, the JSON paths of the numbers that it takes from details."""

    def calls_in_groups(self, cursor: Cursor, run: RunRow, where: Filter, name: str, levels: Sequence[str]) -> set[int]:
        """The positions that one of `group_filters` selects, among the calls in `where`."""
        raise NotImplementedError

    def grouping(self, setting: str, view: View) -> Grouping | None:
        """None if the setting's replies state no reasons that can be compared."""
        return None

    def narrowest_widths(self, calls: Sequence[Call]) -> Mapping[str, float | None]:
        """Of the intervals that one setting's calls can give, where that is worked out. None if there can be none."""
        return {}

    def shows_together(self, setting: str) -> bool:
        """Whether a page shows a cluster's answers side by side."""
        return False

    def expected_width(self, setting: str, calls: Sequence[Call]) -> float | None:
        """About how wide the headline's interval will be, if the design alone can tell."""
        return None
