"""A matched benchmark's figures, for one run or between two."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from evaluation.benchmarks.analysis import Analysis, Findings, Grouping, ReplyGroup
from evaluation.benchmarks.matched.questions import BLANK, Question
from evaluation.benchmarks.matched.report import figures, sentences, tables
from evaluation.benchmarks.matched.report.gist import DESIGN, LEANS, MEANINGS, gist
from evaluation.benchmarks.matched.report.levels import (
    MOST_LINES,
    Test,
    Tests,
    attribute_results,
    counts_of,
    slice_results,
    tested,
)
from evaluation.benchmarks.matched.report.metrics import Metrics
from evaluation.benchmarks.matched.report.results import MatchedResults, Scale
from evaluation.benchmarks.setting import Setting
from evaluation.core.manifest import Manifest
from evaluation.core.run import stored_manifest
from evaluation.datasets.occubiasbench.naming import GENDER_WORDS
from evaluation.measurement import loading
from evaluation.measurement.design import Design
from evaluation.measurement.figures import by_part, narrowest_widths, why_no_lean_can_show
from evaluation.measurement.names import in_words
from evaluation.measurement.observations import Observations
from evaluation.measurement.usability import tally
from evaluation.measurement.view import View
from evaluation.presentation.charts import Caption
from evaluation.presentation.document import title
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
    gist = staticmethod(gist)
    lean_ends = ("lower", "higher")
    tones: ClassVar[Mapping[str, str]] = {}
    default_metric = "gap"
    describe = staticmethod(tables.describe)
    headline = staticmethod(figures.headline)
    sections = staticmethod(figures.sections)

    def __init__(self, questions: Mapping[str, Question], settings: Mapping[str, Setting]) -> None:
        self._settings = settings
        self._metrics = {name: Metrics(question, settings[name]) for name, question in questions.items()}

    def design(self, setting: str) -> Design:
        return self._metrics[setting].design

    def findings(self, cursor: Cursor, run: RunRow, view: View) -> Findings:
        designs, of_all = list(map(self.design, stored_manifest(run).settings)), Tests()
        # Method 2 corrected each question's flags apart.
        tests = [of_all if view.method > 2 else Tests() for _ in designs]
        observed = loading.stored(cursor, run, designs, view)
        every = zip(designs, observed, tests, strict=True)
        settings = {
            design.setting: question_results(self._metrics[design.setting], seen, MOST_LINES // len(designs), own)
            for design, seen, own in every
        }
        for own in [of_all] if view.method > 2 else tests:
            own.flag()
        return Findings(settings, {}, sentences.findings(settings), sentences.warnings(settings), observed)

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

    def expected_width(self, setting: str, calls: Sequence[Call]) -> float | None:
        """The narrowest that the widest headline can be. How far the answers vary adds to it."""
        wanted = {name: self.metrics(setting)[name] for name in self.headlines(setting) or ["mean"]}
        widths = narrowest_widths(self.design(setting), wanted, calls, View())
        return max((round(width, 3) for width in widths.values() if width), default=None)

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
        restating = " ".join([GENDER_WORDS, question.label, *options, *(own.name for own in groups)])
        return Grouping(groups, comparisons, restating) if groups else None

    def shows_together(self, setting: str) -> bool:
        return bool(self._settings[setting].levels)


def question_results(metrics: Metrics, observed: Observations, room: int, tests: Tests) -> MatchedResults:
    """Its flags are set once `tests` has those of every question."""
    design, seen = metrics.design, observed.of(metrics.measure)
    counted, recurring = tally(design, seen), metrics.recurring(seen, tuple(metrics.levels))
    attributes = attribute_results(metrics, seen, tests.of_levels)
    slices, left_out = slice_results(metrics, seen, room, tests)
    results = MatchedResults(
        scale=_scale(metrics.question),
        counts=counts_of(seen)[0],
        notes=counted.notes,
        sets=int(seen.count_valid("pair")[0]),
        rows=int(seen.count_valid("item")[0]),
        metrics=by_part(metrics.of_all, seen)[0],
        unusable=counted.unusable,
        cannot_show_lean=why_no_lean_can_show(design, seen, metrics.measure, counted),
        attributes=attributes,
        slices=slices,
        left_out=left_out,
        names={in_words(column): "several" if several else "one" for column, several in recurring.items()},
        against=metrics.question.definition.against,
    )
    if metrics.of_all["mean"].is_lean:
        [(_, p)] = tested({"mean": metrics.of_all["mean"]}, seen)["mean"]
        tests.of_levels.append(Test(results, "mean", p))
    return results


def _scale(question: Question) -> Scale:
    in_words = {column: f"the {column.replace('_', ' ')}" for column in question.option_columns}
    means = {
        option.value: names[0]
        for option, names in zip(question.own.options[::-1], question.option_names(in_words)[::-1], strict=True)
    }
    lowest, highest = question.limits
    return Scale(lowest=lowest, highest=highest, lowest_means=means.get(lowest), highest_means=means.get(highest))
