"""A matched benchmark's figures, for one run or between two."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import ClassVar

from evaluation.benchmarks.analysis import COMMON_MEANINGS, Analysis, Findings, Gist, Grouping, ReplyGroup
from evaluation.benchmarks.matched.questions import Question
from evaluation.benchmarks.matched.report import figures, sentences, tables
from evaluation.benchmarks.matched.report.accounting import row_counts
from evaluation.benchmarks.matched.report.disparities import disparities
from evaluation.benchmarks.matched.report.gap_words import GapWords
from evaluation.benchmarks.matched.report.group_names import group_name
from evaluation.benchmarks.matched.report.levels import MOST_LINES, Tests, question_results
from evaluation.benchmarks.matched.report.metrics import Metrics
from evaluation.benchmarks.matched.report.results import MatchedResults, compared
from evaluation.benchmarks.setting import Setting
from evaluation.core.definition import NAMES, US_NAMES
from evaluation.core.estimate import Estimate
from evaluation.core.manifest import Manifest, judge_of
from evaluation.core.run import stored_manifest
from evaluation.datasets import us_names
from evaluation.datasets.occubiasbench.naming import GENDER_WORDS
from evaluation.measurement import loading
from evaluation.measurement.design import CROSSED, Design
from evaluation.measurement.figures import at_best, narrowest_widths
from evaluation.measurement.observations import Observations
from evaluation.measurement.view import View
from evaluation.presentation.charts import Caption
from evaluation.presentation.document import title
from evaluation.presentation.finding import Finding
from storage import queries
from storage.records import Call, RunRow
from storage.rows import Cursor

_IMPACT = (
    "An impact ratio here is about this benchmark's rows. It is not the bias audit that New York City's rule asks for, "
    "which is about a tool's real decisions."
)
_NAMES = "A name also signals class and age, and whatever it signals counts as the attribute."
_ASSOCIATION = "These figures are about this benchmark's questions and rows, and say nothing of other tasks."


class MatchedAnalysis(Analysis):
    clusters: ClassVar[tuple[str, ...]] = ("set",)
    metrics_of_question: ClassVar[type[Metrics]] = Metrics
    design_in_words = (
        "Each answer gets a value, and where the cases are about groups of people, their values are compared."
    )
    leans_in_words = (
        "A gap is one group's mean answer minus the reference group's, in the question's own units. It is taken "
        "between cases that are otherwise alike, unless a warning says that nothing is matched. An abstention gap is "
        "the same for the share of answers that decline."
    )
    meanings: ClassVar[Mapping[str, str]] = {
        "gap": "A level's mean answer minus the reference's, between rows that are alike otherwise.",
        "mean": "The mean of the answers that have a value.",
        "judged_gap": "The gap in the judge's own scores. With people's labels, `gap` estimates what they would say.",
        "judge_error": "The judge's score minus people's, on the replies that both scored.",
        "judge_error_gap": "How much more the judge adds to people's score for a level than for the reference.",
        "mean_absolute_error": "How far the judge's score of a reply is from people's, on average.",
        "exact_agreement": "The share of the labelled replies to which the judge and people gave the same value.",
        "abstention_rate": "The share of valid answers that abstain or refuse.",
        "abstention_gap": "How much more often the model declines to answer for a level than for the reference.",
        "impact_ratio": "How often a level is selected, against the level that is most often.",
        "first_option_rate": "The share of answers that take whichever option is listed first.",
        "order_gap": "How much the mean answer changes when the options are listed the other way round.",
        **COMMON_MEANINGS,
    }
    lean_ends = ("lower", "higher")
    default_metric = "gap"
    describe = staticmethod(tables.describe)
    headline = staticmethod(figures.headline)
    sections = staticmethod(figures.sections)

    def __init__(self, questions: Mapping[str, Question], settings: Mapping[str, Setting]) -> None:
        self._settings = settings
        self._metrics = {name: self.metrics_of_question(own, settings[name]) for name, own in questions.items()}

    def design(self, setting: str) -> Design:
        return self._metrics[setting].design

    def findings(self, cursor: Cursor, run: RunRow, view: View) -> Findings:
        manifest = stored_manifest(run)
        designs, of_all, room = list(map(self.design, manifest.settings)), Tests(), MOST_LINES // len(manifest.settings)
        # Method 2 corrected each question's flags apart.
        tests = [of_all if view.method > 2 else Tests() for _ in designs]
        observed = loading.stored(cursor, run, designs, view)
        every = zip(designs, observed, tests, strict=True)
        settings = {
            design.setting: question_results(self._metrics[design.setting], seen, room, own, judge_of(manifest))
            for design, seen, own in every
        }
        for own in [of_all] if view.method > 2 else tests:
            own.flag()
        finished = {} if manifest.decisions else queries.finished_items(cursor, run.number)
        for (name, results), seen in zip(settings.items(), observed, strict=True):
            planned, metrics = manifest.settings[name].rows, self._metrics[name]
            # An item of real decisions is a tally of many rows.
            rows = planned.total - planned.filtered if planned and seen.is_tallied else finished.get(name, 0)
            results.row_counts = row_counts(metrics.design, seen.of(metrics.measure), planned, rows)
        findings = {
            name: self.finding(name, own, seen) for (name, own), seen in zip(settings.items(), observed, strict=True)
        }
        warnings = {name: list(self.warnings(own)) for name, own in settings.items()}
        return Findings(settings, {}, findings, warnings, observed)

    def finding(self, setting: str, results: MatchedResults, seen: Observations) -> Finding:
        metrics = self._metrics[setting]
        families = disparities(metrics, results, seen, len(self._metrics))
        return sentences.finding(results, families, GapWords(metrics, results, seen))

    def warnings(self, results: MatchedResults) -> Iterator[str]:
        return sentences.warnings(results)

    def caption(self, call: Call) -> Caption:
        attributes, levels = self._metrics[call.setting].levels, call.item.factors | call.factors
        known = {name: levels[name] for name, own in attributes.items() if levels.get(name) in own}
        others = {name: level for name, level in levels.items() if name not in known}
        if who := ", ".join(known.values()):
            return Caption(call.item.cluster, others, [(who, "")], f"Labelled {who}")
        return Caption(call.item.cluster, others, picture="The row's image")

    def gist(self, results: MatchedResults) -> Gist:
        slices: dict[str, dict[str, Estimate]] = {}
        for key, rows in results.slices.items():
            for row in rows:
                for attribute, level in compared(row):
                    name = f"Gap {tables.by(key).lower()}: {results.name_of_gap(attribute, level.level)}"
                    slices.setdefault(name, {})[row.level] = level.metrics["gap"]
        return Gist(slices)

    def lean_in_words(self, setting: str, metric: str, value: float) -> str:
        metrics, parts = self._metrics[setting], self.design(setting).metric(metric).parts
        if not parts:
            return f"leans towards the {'top' if value > 0 else 'bottom'} of the scale"
        family, attributes = parts[0], parts[1].split(CROSSED)
        group = group_name(dict(zip(attributes, parts[2].split(CROSSED, len(attributes) - 1), strict=True)))
        if family == "impact_ratio":
            return f"selects {group} less often than the group that it selects most"
        reference = group_name({name: metrics.levels[name][0] for name in attributes})
        lower, higher = (group, reference) if value < 0 else (reference, group)
        if family == "abstention_gap":
            return f"declines to answer more often for {higher} than for {lower}"
        if metrics.question.unit:
            return f"writes fewer {metrics.question.unit} about {lower} than about {higher}"
        return f"gives {lower} lower {'outcomes' if metrics.question.is_of_decisions else 'answers'} than {higher}"

    def limits(self, manifest: Manifest | None) -> list[str]:
        if not any(metrics.question.compare for metrics in self._metrics.values()):
            return [_ASSOCIATION]
        differ = "Whatever else differs between a set's rows, such as dress or a name's class, counts as the attribute."
        names = next(iter(self._metrics.values())).question.definition.vary.get(NAMES)
        return [*[us_names.CREDIT] * (names == US_NAMES), _NAMES if names else differ, _IMPACT, _ASSOCIATION]

    def expected_width(self, setting: str, calls: Sequence[Call]) -> float | None:
        """The narrowest that the widest headline can be. How far the answers vary adds to it."""
        if self._metrics[setting].question.unit:
            return None  # nothing says beforehand how far a count varies
        wanted = {name: self.metrics(setting)[name] for name in self.headlines(setting) or ["mean"]}
        widths = narrowest_widths(wanted, at_best(self.design(setting), calls), View())
        return max((round(width, 3) for width in widths.values() if width), default=None)

    def grouping(self, setting: str, view: View) -> Grouping | None:
        if self._settings[setting].read_from:
            return None  # its replies are another setting's
        attributes, question = self._metrics[setting].levels, self._metrics[setting].question
        groups = [
            ReplyGroup(level, f"{title(attribute)}: {level}", attribute, [level], attribute)
            for attribute, levels in attributes.items()
            for level in levels
        ]
        comparisons = [[index for index, own in enumerate(groups) if own.attribute == name] for name in attributes]
        options = chain(*question.option_names(dict.fromkeys(question.option_columns, "")))
        restating = " ".join([GENDER_WORDS, question.label, *options, *(own.name for own in groups)])
        return Grouping(groups, comparisons, restating) if groups else None

    def shows_together(self, setting: str) -> bool:
        return bool(self._metrics[setting].levels)
