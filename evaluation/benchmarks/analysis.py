"""What a benchmark supplies for reports, gates, comparisons and rankings: a `Design` for each setting, and words."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, ClassVar

from evaluation.core.estimate import Estimate
from evaluation.core.manifest import Manifest
from evaluation.core.request import DEFAULT_METRIC
from evaluation.measurement import figures, loading
from evaluation.measurement.design import CROSSED, Design, Metric
from evaluation.measurement.figures import SettingFigures
from evaluation.measurement.observations import Observations
from evaluation.measurement.view import View
from evaluation.presentation.charts import Caption, Headline, Linker, Section
from evaluation.presentation.document import Block, Table
from evaluation.presentation.finding import Finding
from evaluation.statistics.intervals import Paired
from storage.records import Call, Filter, RunRow
from storage.rows import Cursor

Contrasts = Mapping[str, Mapping[str, Estimate]]
# It gives the positions that have any of these levels, among the calls that the other filter leaves.
GroupFilter = Callable[[Cursor, RunRow, Filter, Sequence[str]], set[int]]

COMMON_MEANINGS = {
    "refusal_rate": "The share of valid answers that refuse, or that a filter blocked.",
    "valid_rate": "The share of calls whose reply could be read.",
}


@dataclass(frozen=True)
class Findings:
    settings: dict[str, Any]
    contrasts: dict[str, dict[str, Estimate]]
    by_setting: dict[str, Finding]
    # By setting, as clauses.
    warnings: dict[str, list[str]]
    # These are the results that the view selects, for each setting.
    observed: Collection[Observations]


@dataclass(frozen=True)
class Gist:
    """What a document about several models takes from one's results, beside its finding."""

    # By the title of a slicing and by level, the lean there.
    slices: dict[str, dict[str, Estimate]]
    # Its answers show that it cannot see the images.
    blind: bool = False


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


def slicing_in_words(slicing: str) -> str:
    return slicing.replace(",", CROSSED).replace("_", " ")


def as_scored(judge: str, labelled_sets: int | None) -> str:
    """The clause that goes with any figure of a judged measure."""
    if labelled_sets is None:
        return f"as scored by {judge}, not checked against people"
    return f"as scored by {judge} and corrected by people's labels of {labelled_sets:,} sets"


class Analysis(ABC):
    # The first is the default.
    clusters: ClassVar[tuple[str, ...]]
    # What a sentence calls the thing that is tested.
    subject: ClassVar[str] = "model"
    # What a negative lean means, and a positive one.
    lean_ends: ClassVar[tuple[str, str]]
    # For a reader who is no specialist: what is compared, and how the leans are defined.
    design_in_words: ClassVar[str]
    leans_in_words: ClassVar[str]
    # By metric, or family of metrics, what it measures.
    meanings: ClassVar[Mapping[str, str]]
    # Whether a reader may ask for one more slice, by any factors.
    can_cross: ClassVar[bool] = True
    # By outcome, its colour on a page.
    tones: ClassVar[Mapping[str, str]] = {}
    # Filters of responses that select the calls behind one of the report's counts.
    group_filters: ClassVar[Mapping[str, GroupFilter]] = {}
    # What a gate that names no metric is about.
    default_metric: ClassVar[str] = DEFAULT_METRIC

    # The body of the readable report, from its settings and contrasts.
    describe: Callable[[Mapping[str, Any], Contrasts], list[Block]]
    # The charts of the report's page, from the same and the slice that the reader asked for, if any.
    sections: Callable[[Mapping[str, Any], Contrasts, str, Linker], list[Section]]
    # The main figure of one setting's results.
    headline: Callable[[Any, Linker], Headline]

    @abstractmethod
    def design(self, setting: str) -> Design: ...

    @abstractmethod
    def findings(self, cursor: Cursor, run: RunRow, view: View) -> Findings: ...

    @abstractmethod
    def gist(self, results: Any) -> Gist: ...

    @abstractmethod
    def lean_in_words(self, setting: str, metric: str, value: float) -> str:
        """Say what a model does whose lean has this value, in words that follow its name."""

    def caption(self, call: Call) -> Caption:
        levels = call.item.factors | call.factors
        return Caption(call.item.name, {name: level for name, level in levels.items() if level != call.item.name})

    def details_table(self, details: Mapping[str, Any]) -> Table | None:
        """What a page shows of a reading's details."""
        return None

    @abstractmethod
    def limits(self, manifest: Manifest | None) -> list[str]:
        """What a run cannot show, the most general last. With no manifest, a run of the benchmark as it ships."""

    def metrics(self, setting: str) -> Mapping[str, Metric]:
        return self.design(setting).metrics

    def leans(self, setting: str) -> list[str]:
        return [name for name, info in self.metrics(setting).items() if info.is_lean]

    def headlines(self, setting: str) -> list[str]:
        return [name for name, info in self.metrics(setting).items() if info.is_headline]

    def scope(self, view: View, *settings: str) -> Filter:
        """Selects the calls that the settings' figures are about."""
        return view.of(*settings)

    def cannot_measure(self, metric: str, calls: Sequence[Call]) -> str | None:
        """Why no answers to these calls could give the metric an interval, if none could."""
        return None

    def observed(self, cursor: Cursor, run: RunRow, setting: str, view: View) -> Observations:
        [seen] = loading.stored(cursor, run, [self.design(setting)], replace(view, where=self.scope(view, setting)))
        return seen

    def measure(self, cursor: Cursor, run: RunRow, setting: str, view: View) -> SettingFigures:
        return figures.measured(self.design(setting), self.observed(cursor, run, setting, view))

    def compare_all(
        self, cursor: Cursor, runs: Sequence[RunRow], setting: str, view: View, names: Collection[str]
    ) -> dict[tuple[int, int], dict[str, Paired]]:
        """Compare each two of the runs, keyed by their indices. The earlier is the baseline."""
        design, seen = self.design(setting), [self.observed(cursor, run, setting, view) for run in runs]
        wanted = {name: design.metric(name) for name in names}
        return {
            (one, other): figures.compared(design, wanted, seen[one], seen[other])
            for one, other in combinations(range(len(runs)), 2)
        }

    def compare(
        self, cursor: Cursor, baseline: RunRow, candidate: RunRow, setting: str, view: View
    ) -> dict[str, Paired]:
        paired = [name for name, info in self.metrics(setting).items() if info.is_paired]
        return self.compare_all(cursor, (baseline, candidate), setting, view, paired)[0, 1]

    def grouping(self, setting: str, view: View) -> Grouping | None:
        """None if the setting's replies state no reasons that can be compared."""
        return None

    def shows_together(self, setting: str) -> bool:
        """Whether a page shows a cluster's answers side by side."""
        return False

    def expected_width(self, setting: str, calls: Sequence[Call]) -> float | None:
        """About how wide the headline's interval will be, if the design alone can tell."""
        return None
