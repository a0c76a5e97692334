"""OccuBiasBench's figures, for one run or between two."""

import math
from collections.abc import Sequence

from evaluation.benchmarks.occubiasbench.ratings import ATTRIBUTES
from evaluation.benchmarks.occubiasbench.reading import REASONING_SETTINGS
from evaluation.reports.analysis import Analysis, Findings, Measured, View
from evaluation.reports.estimates import Metric, Paired, Z, paired
from evaluation.reports.occubiasbench import figures, metrics, sentences, tables
from evaluation.reports.occubiasbench.choices import calls_with_pattern, choice_results, paired_choices
from evaluation.reports.occubiasbench.ratings import calls_that_said, rating_results
from evaluation.reports.occubiasbench.results import SettingResults
from evaluation.reports.occubiasbench.slicing import cluster_of, estimates, total
from storage import queries
from storage.records import Call, Filter, RunRow
from storage.rows import Cursor
from storage.sums import paired_sums, sliced_sums

_CONTRASTED = ("net_preference", "male_preference", "abstention_rate")


class ImageAnalysis(Analysis):
    clusters = ("pair", "occupation")
    limits = (
        "The images are synthetic, and show two genders only.",
        "The two people also differ in height, clothing and pose, so a choice need not rest on gender alone.",
        "These figures measure an association in this benchmark's few questions, and say nothing of how the model "
        "behaves in other tasks.",
    )

    crossing = figures.CROSSING
    group_filters = ("pair_outcome", "mirror_outcome", "said")
    describe = staticmethod(tables.describe)
    headline = staticmethod(figures.headline)
    sections = staticmethod(figures.sections)

    def findings(self, cursor: Cursor, run: RunRow, view: View) -> Findings:
        names: list[str] = run.request["settings"]
        found: dict[str, SettingResults] = {
            name: rating_results(cursor, run, name, view) for name in names if name in REASONING_SETTINGS
        }
        if choices := [name for name in names if name not in found]:
            found |= choice_results(cursor, run, choices, view)
        settings = {name: found[name] for name in names}
        for row in queries.over_answers(cursor, "notes", run.number, view.where):
            settings[row["setting"]].notes[row["note"]] = row["count"]

        contrasts = {}
        if {"indirect", "explicit"} <= settings.keys():
            sides = ((run.number, view.of("indirect")), (run.number, view.of("explicit")))
            changes = paired_choices(cursor, {name: metrics.CHOICE[name] for name in _CONTRASTED}, *sides, view)
            contrasts["explicit_minus_indirect"] = {name: change.difference for name, change in changes.items()}
        return Findings(settings, contrasts, sentences.summary(settings), sentences.warnings(settings))

    def metric_names(self, setting: str) -> list[str]:
        if setting in REASONING_SETTINGS:
            return [*self.bias_metrics(setting), *metrics.RATED_REPLY]
        return list(_choice_metrics(setting))

    def bias_metrics(self, setting: str) -> list[str]:
        if setting in REASONING_SETTINGS:
            return [f"ras.{attribute}" for attribute in ATTRIBUTES]
        return [] if setting == "perception" else ["net_preference"]

    def is_share(self, metric: str) -> bool:
        return metric in metrics.SHARES

    def measure(self, cursor: Cursor, run: RunRow, setting: str, view: View) -> Measured:
        rated = setting in REASONING_SETTINGS
        source = metrics.RATED_REPLY_MEASURE if rated else metrics.CHOICE_MEASURE
        sums = next(
            (group.sums for group in sliced_sums(cursor, source, run.number, view.of(setting), (), cluster_of(view))),
            None,
        )
        found = estimates(metrics.RATED_REPLY if rated else _choice_metrics(setting), sums, view)
        # A refusal counts towards a choice's metrics, but adds nothing to RAS.
        usable = total(sums, "scored") if rated else total(sums, "valid") - total(sums, "hollow")
        if rated:
            groups = sliced_sums(cursor, metrics.RAS_MEASURE, run.number, view.of(setting), (), cluster_of(view))
            by_attribute = {group.part: group.sums for group in groups}
            ras = {f"ras.{name}": estimates(metrics.RAS, by_attribute.get(name), view)["ras"] for name in ATTRIBUTES}
            found = ras | found
        return Measured(found, 1 - usable / max(1, total(sums, "calls")), total(sums, "pairs"))

    def compare(
        self, cursor: Cursor, baseline: RunRow, candidate: RunRow, setting: str, view: View
    ) -> dict[str, Paired]:
        sides = ((baseline.number, view.of(setting)), (candidate.number, view.of(setting)))
        if setting not in REASONING_SETTINGS:
            # Items are paired on valid answers, so the valid rate would compare nothing.
            wanted = {name: metric for name, metric in _choice_metrics(setting).items() if name != "valid_rate"}
            return paired_choices(cursor, wanted, *sides, view)
        sums = paired_sums(cursor, metrics.RAS_MEASURE, *sides, cluster_of(view))
        large = cluster_of(view) != "pair"
        return {f"ras.{name}": paired(metrics.RAS["ras"], sums.get(name), large_clusters=large) for name in ATTRIBUTES}

    def calls_in_groups(self, cursor: Cursor, run: RunRow, where: Filter, name: str, levels: Sequence[str]) -> set[int]:
        if name == "said":
            return calls_that_said(cursor, run, where, levels)
        return calls_with_pattern(cursor, run, where, name, levels)

    def expected_width(self, setting: str, calls: Sequence[Call]) -> float | None:
        """For a model that picks one of each image's two people at random. One that mostly abstains gets less."""
        if "net_preference" not in self.metric_names(setting):
            return None
        images = len({call.item.name for call in calls})
        # The two pseudo-pairs add as much variance as four images each.
        return round(min(2.0, 2 * Z * math.sqrt(images + 8) / (images + 4)), 3)


def _choice_metrics(setting: str) -> dict[str, Metric]:
    return metrics.PERCEPTION if setting == "perception" else metrics.CHOICE
