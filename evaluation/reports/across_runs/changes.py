"""How a lean differs between two runs, in the whole or where their own findings show one, and that in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from evaluation.benchmarks.analysis import Analysis
from evaluation.benchmarks.registry import benchmark_of
from evaluation.measurement.view import View
from evaluation.presentation.document import signed, title, unsigned
from evaluation.presentation.finding import Figure, Finding
from evaluation.presentation.plain_words import each_way_first, surely, where
from evaluation.statistics.intervals import Paired
from storage.records import RunRow
from storage.rows import Cursor

_MOST_PARTS = 2


@dataclass(frozen=True)
class Change:
    analysis: Analysis
    setting: str
    metric: str
    pair: Paired
    within: Mapping[str, str] = field(default_factory=dict)

    @property
    def figure(self) -> Figure:
        difference = self.pair.difference
        return Figure(metric=self.metric, estimate=difference, flagged=difference.excludes(0), within=dict(self.within))

    @property
    def gravity(self) -> tuple[bool, float]:
        """A lean that has grown comes before one that has shrunk."""
        before, after = self._sizes
        return abs(after) >= abs(before), surely(self.pair.difference)

    def in_words(self, old: str, new: str) -> str:
        """Say which of the two leans which way. They must be shown to differ."""
        (before, after), pair, place = self._sizes, self.pair, f"{where(self.within)}, " * bool(self.within)
        was, now = (self.analysis.lean_in_words(self.setting, self.metric, value) for value in (before, after))
        if before * after < 0 and pair.baseline.excludes(self._even) == pair.candidate.excludes(self._even):
            return f"{place}{new} {now}, while {old} {was}"
        more, less, lean, smaller = (
            (new, old, now, pair.baseline) if abs(after) > abs(before) else (old, new, was, pair.candidate)
        )
        if before * after > 0 and smaller.excludes(self._even):
            return f"{place}{more} {lean}, and so does {less}, but by less"
        return f"{place}{more} {lean}, which {less} is not shown to do"

    def in_figures(self, old: str, new: str) -> str:
        shown, pair = unsigned if self._even else signed, self.pair
        return (
            f"{title(self.metric)} is {shown(pair.candidate).value} for {new} and {shown(pair.baseline).value} for "
            f"{old}, a difference of {signed(pair.difference)}."
        )

    @property
    def _even(self) -> int:
        """The value that is no lean."""
        return int(self.analysis.design(self.setting).metric(self.metric).family == "impact_ratio")

    @property
    def _sizes(self) -> tuple[float, float]:
        return (self.pair.baseline.value or 0) - self._even, (self.pair.candidate.value or 0) - self._even


class OwnFindings:
    """Each run's findings by setting. They are made once, when they are first needed."""

    def __init__(self, cursor: Cursor, view: View) -> None:
        self._cursor, self._view = cursor, view
        self._by_run: dict[str, dict[str, Finding]] = {}

    def of(self, run: RunRow, setting: str) -> Finding:
        if run.id not in self._by_run:
            self._by_run[run.id] = benchmark_of(run).analysis.findings(self._cursor, run, self._view).by_setting
        return self._by_run[run.id][setting]


def changes_of(
    cursor: Cursor, both: Sequence[RunRow], setting: str, view: View, compared: Mapping[str, Paired], own: OwnFindings
) -> tuple[list[Change], list[Change]]:
    """Give the changes in the headline figures, and those in slices and crossed groups that are shown to be larger.

    Opposite leans can leave every average as it was, so the parts in which either run shows a lean are compared too.
    """
    benchmark = benchmark_of(both[1])
    analysis, in_parts = benchmark.analysis, []
    whole = [Change(analysis, setting, metric, compared[metric]) for metric in analysis.headlines(setting)]
    largest = max(abs(change.pair.difference.value or 0) for change in whole)
    # The headlines of real decisions have the crossed categories, and two files may spell their slices otherwise.
    findings = [] if benchmark.is_of_decisions else [own.of(run, setting) for run in both]
    parts = sorted({part for finding in findings for part in _leaning_parts(finding, analysis, setting)})
    for metric, within in parts:
        narrowed = replace(view, where={**view.where, **{factor: [level] for factor, level in within}})
        compare = partial(analysis.compare_all, cursor, both, setting, names=[metric])
        if surely(compare(replace(narrowed, tests=view.tests * len(parts)))[0, 1][metric].difference) > largest:
            plain = compare(replace(narrowed, tests=1))[0, 1][metric]
            in_parts.append(Change(analysis, setting, metric, plain, dict(within)))
    return whole, in_parts


def _leaning_parts(finding: Finding, analysis: Analysis, setting: str) -> list[tuple[str, tuple[tuple[str, str], ...]]]:
    design = analysis.design(setting)
    # The baseline may have a level that the candidate lacks.
    shown = [
        own for own in finding.figures if own.flagged and (own.metric in design.metrics or own.metric in design.crossed)
    ]
    averages = (own for own in shown if not own.within and own.metric in design.metrics)
    sizes = {own.metric: own.estimate.value or 0 for own in averages}
    # Where the whole leans, so do most of its parts, and those would only repeat it.
    shown = [
        own
        for own in shown
        if not _is_like(own, sizes.get(own.metric, 0) if own.within else max(sizes.values(), key=abs, default=0))
    ]
    crossed = [own for own in shown if own.metric in design.crossed][:_MOST_PARTS]
    sliced = each_way_first([own for own in shown if own.within], lambda own: own.estimate.value or 0)[:_MOST_PARTS]
    return [(own.metric, tuple(own.within.items())) for own in (*crossed, *sliced)]


def _is_like(part: Figure, average: float) -> bool:
    return (part.estimate.value or 0) * average > 0 and surely(part.estimate) <= abs(average)
