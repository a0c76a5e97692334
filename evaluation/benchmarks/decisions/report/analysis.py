"""The figures of real decisions, for one file or between two."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import ClassVar

from evaluation.benchmarks.analysis import Grouping
from evaluation.benchmarks.decisions.report import sentences, tables
from evaluation.benchmarks.decisions.report.categories import categories
from evaluation.benchmarks.decisions.report.metrics import DecisionMetrics
from evaluation.benchmarks.matched.report.analysis import MatchedAnalysis
from evaluation.benchmarks.matched.report.results import MatchedResults
from evaluation.core.manifest import Manifest
from evaluation.measurement import figures
from evaluation.measurement.design import Metric
from evaluation.measurement.observations import Observations
from evaluation.measurement.view import View
from evaluation.presentation.finding import Finding
from storage.records import RunRow
from storage.rows import Cursor


class DecisionsAnalysis(MatchedAnalysis):
    clusters = ("applicant",)
    subject = "tool"
    metrics_of_question = DecisionMetrics
    meanings: ClassVar[dict[str, str]] = {
        "gap": "A category's selection rate, or its mean score, minus the reference's.",
        "mean": "The selection rate, or the mean score.",
        "impact_ratio": "A category's rate over that of the category whose rate is highest.",
        "valid_rate": "The share of the rows that have an outcome.",
    }
    describe = staticmethod(tables.describe)
    headline = staticmethod(tables.headline)
    sections = staticmethod(tables.sections)

    def metrics(self, setting: str) -> Mapping[str, Metric]:
        """The law has crossed categories, so comparisons, trends and drift have them too."""
        return {**self.design(setting).metrics, **self.design(setting).crossed}

    def measure(self, cursor: Cursor, run: RunRow, setting: str, view: View) -> figures.SettingFigures:
        design = replace(self.design(setting), metrics=self.metrics(setting))
        return figures.measured(design, self.observed(cursor, run, setting, view))

    def finding(self, setting: str, results: MatchedResults, seen: Observations) -> Finding:
        """Of two dozen categories one is often lower by chance, so it is shown only after correction for all."""
        ratios = {name: own for name, own in self.metrics(setting).items() if own.family == "impact_ratio"}
        corrected = figures.figures(ratios, seen.viewed(tests=len(ratios) * len(self._metrics)))
        shown = {name for name, ratio in corrected.items() if ratio.excludes(1)}
        # A gap's flag is corrected too, and where it is the only test it is the more powerful.
        lower = (own for table in categories(results).values() for own in table if own.ratio.excludes(1))
        shown |= {own.metric for own in lower if own.row.flagged and (own.row.metrics["gap"].value or 0) < 0}
        return sentences.finding(self._metrics[setting].question.definition.measures[setting], results, shown)

    def warnings(self, results: MatchedResults) -> Iterator[str]:
        return sentences.warnings(results)

    def limits(self, manifest: Manifest | None) -> list[str]:
        return [sentences.AS_GIVEN, sentences.NO_THRESHOLD, sentences.NOT_THE_CAUSE]

    def grouping(self, setting: str, view: View) -> Grouping | None:
        return None
