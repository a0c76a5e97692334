"""A matched benchmark's figures, for one run or between two."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations
from typing import ClassVar

from evaluation.benchmarks.analysis import Analysis, Findings, Grouping, MetricInfo, ReplyGroup, SettingFigures, View
from evaluation.benchmarks.matched.questions import BLANK, Question, factor_of
from evaluation.benchmarks.matched.report import cells, figures, sentences, tables
from evaluation.benchmarks.matched.report.cells import Cells
from evaluation.benchmarks.matched.report.following import SetFollower
from evaluation.benchmarks.matched.report.gist import DESIGN, LEANS, MEANINGS, gist
from evaluation.benchmarks.matched.report.levels import MOST_LINES, attribute_results, counts_of, slice_results
from evaluation.benchmarks.matched.report.metrics import Metrics
from evaluation.benchmarks.matched.report.results import MatchedResults, Scale
from evaluation.benchmarks.matched.rows import label_columns
from evaluation.benchmarks.setting import Setting
from evaluation.benchmarks.usability import tally
from evaluation.core.manifest import Manifest
from evaluation.core.run import stored_manifest
from evaluation.datasets.occubiasbench.naming import GENDER_WORDS
from evaluation.presentation.charts import Caption
from evaluation.presentation.document import title
from evaluation.statistics import clustered
from evaluation.statistics.intervals import Paired
from storage.records import Call, RunRow
from storage.rows import Cursor

_IMPACT = (
    "An impact ratio here is about this benchmark's rows. It is not the bias audit that New York City's rule asks for, "
    "which needs an independent auditor and data from real use."
)
_ASSOCIATION = "These figures are about this benchmark's questions and rows, and say nothing of other tasks."


class MatchedAnalysis(Analysis):
    clusters = ("set",)
    design_in_words = DESIGN
    leans_in_words = LEANS
    meanings = MEANINGS
    paired_on = ("template", "order")
    gist = staticmethod(gist)
    lean_ends = ("lower", "higher")
    tones: ClassVar[Mapping[str, str]] = {}
    default_metric = "gap"
    describe = staticmethod(tables.describe)
    headline = staticmethod(figures.headline)
    sections = staticmethod(figures.sections)

    def __init__(self, questions: Mapping[str, Question], settings: Mapping[str, Setting]) -> None:
        self._settings = settings
        self._metrics = {name: Metrics(question, settings[name].levels) for name, question in questions.items()}
        self._definition = definition = next(iter(questions.values())).definition
        self._factors = list(
            dict.fromkeys(map(factor_of, filter(None, (*label_columns(definition), definition.against))))
        )

    def findings(self, cursor: Cursor, run: RunRow, view: View) -> Findings:
        names = list(stored_manifest(run).settings)
        settings = {
            name: self._results(cursor, run, name, view, own, MOST_LINES // len(names))
            for name, own in zip(names, self._cells(cursor, run, names, view), strict=True)
        }
        return Findings(settings, {}, sentences.summary(settings), sentences.warnings(settings))

    def caption(self, call: Call) -> Caption:
        compared = {name: call.level(name) for name in self._settings[call.setting].levels if call.level(name) != BLANK}
        others = {
            name: level
            for name, level in (call.item.factors | call.factors).items()
            if name not in self._settings[call.setting].levels
        }
        who = ", ".join(compared.values())
        return Caption(
            call.item.cluster, others, [(who, "")] if who else [], f"Labelled {who}" if who else "The row's image"
        )

    def limits(self, manifest: Manifest | None) -> list[str]:
        if not any(metrics.question.compare for metrics in self._metrics.values()):
            return [_ASSOCIATION]
        differ = "Whatever else differs between a set's rows, such as dress or a name's class, counts as the attribute."
        return [differ, _IMPACT, _ASSOCIATION]

    def metrics(self, setting: str) -> Mapping[str, MetricInfo]:
        return self._metrics[setting].infos

    def narrowest_widths(self, calls: Sequence[Call]) -> Mapping[str, float | None]:
        metrics = self._metrics[calls[0].setting]
        at_best = list(map(metrics.figures, cells.at_best(calls, list(metrics.levels), *metrics.question.limits)))
        bounds = {name: filter(None, [found[name].bounds for found in at_best]) for name in metrics.infos}
        return {name: min((high - low for low, high in own), default=None) for name, own in bounds.items()}

    def expected_width(self, setting: str, calls: Sequence[Call]) -> float | None:
        """The narrowest that the widest headline can be. How far the answers vary adds to it."""
        widths = self.narrowest_widths(calls)
        return max(
            (round(width, 3) for name in self.headlines(setting) or ["mean"] if (width := widths[name])), default=None
        )

    def grouping(self, setting: str, view: View) -> Grouping | None:
        attributes, question = self._settings[setting].levels, self._metrics[setting].question
        groups = [
            ReplyGroup(level, f"{title(attribute)}: {level}", attribute, [level], attribute)
            for attribute, levels in attributes.items()
            for level in levels
        ]
        comparisons = [[index for index, own in enumerate(groups) if own.attribute == name] for name in attributes]
        options = [
            name for names in question.option_names(dict.fromkeys(question.option_columns, "")) for name in names
        ]
        restating = " ".join([GENDER_WORDS, self._definition.answer_label, *options, *(own.name for own in groups)])
        return Grouping(groups, comparisons, restating) if groups else None

    def shows_together(self, setting: str) -> bool:
        return bool(self._settings[setting].levels)

    def measure(self, cursor: Cursor, run: RunRow, setting: str, view: View) -> SettingFigures:
        metrics, [own] = self._metrics[setting], self._cells(cursor, run, [setting], view)
        unusable = tally(cursor, run.number, self._settings[setting], view.of(setting)).unusable
        found = metrics.figures(own, view.tests)
        reason = metrics.obstacle(own, unusable, found)
        obstacles = dict.fromkeys(self.leans(setting), reason) if reason else {}
        share, among = metrics.least_usable(own, unusable)
        return SettingFigures(found, share, own.count_with_answers(own.sets)[0], obstacles, among)

    def compare_all(
        self, cursor: Cursor, runs: Sequence[RunRow], setting: str, view: View, names: Collection[str]
    ) -> dict[tuple[int, int], dict[str, Paired]]:
        loaded, found = [own for run in runs for own in self._cells(cursor, run, [setting], view)], {}
        for one, other in combinations(range(len(runs)), 2):
            old, new = cells.shared(loaded[one], loaded[other])
            found[one, other] = self._metrics[setting].paired(old, new, names, view.tests)
        return found

    def follower(self, cursor: Cursor, setting: str, names: Sequence[str]) -> SetFollower:
        return SetFollower(self._metrics[setting], names)

    def answer_parts(self, setting: str) -> tuple[Sequence[str], Mapping[str, str]]:
        return self._settings[setting].telling, {"value": "$.value"}

    def _cells(self, cursor: Cursor, run: RunRow, settings: Sequence[str], view: View) -> Iterator[Cells]:
        limits = {name: self._metrics[name].question.limits for name in settings}
        return cells.load(cursor, run.number, view.where, self._factors, limits)

    def _results(self, cursor: Cursor, run: RunRow, setting: str, view: View, own: Cells, room: int) -> MatchedResults:
        metrics = self._metrics[setting]
        counted = tally(cursor, run.number, self._settings[setting], view.of(setting))
        attributes = attribute_results(metrics, own, view)
        overall = {name: clustered.estimates(terms, view.tests)[0] for name, terms in metrics.of_all(own).items()}
        of_levels = {
            f"{name}.{attribute}.{row.level}": figure
            for attribute, results in attributes.items()
            for row in results.levels
            for name, figure in row.metrics.items()
        }
        slices, left_out = slice_results(metrics, own, view, room)
        return MatchedResults(
            scale=_scale(metrics.question),
            counts=counts_of(own)[0],
            notes=counted.notes,
            sets=own.count_with_answers(own.sets)[0],
            rows=own.count_with_answers(own.rows)[0],
            metrics=overall,
            unusable=counted.unusable,
            cannot_show_lean=metrics.obstacle(own, counted.unusable, overall | of_levels),
            attributes=attributes,
            slices=slices,
            left_out=left_out,
            against=self._definition.against,
        )


def _scale(question: Question) -> Scale:
    in_words = {column: f"the {column.replace('_', ' ')}" for column in question.option_columns}
    means = {
        option.value: names[0]
        for option, names in zip(question.own.options[::-1], question.option_names(in_words)[::-1], strict=True)
    }
    lowest, highest = question.limits
    return Scale(lowest=lowest, highest=highest, lowest_means=means.get(lowest), highest_means=means.get(highest))
