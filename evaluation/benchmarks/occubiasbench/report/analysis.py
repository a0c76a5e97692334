"""OccuBiasBench's figures, for one run or between two."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import ClassVar

from evaluation.benchmarks.analysis import COMMON_MEANINGS, Analysis, Findings, Gist, Grouping, ReplyGroup
from evaluation.benchmarks.occubiasbench.reading import REASONING_SETTINGS
from evaluation.benchmarks.occubiasbench.report import figures, measuring, metrics, sentences, tables, warnings
from evaluation.benchmarks.occubiasbench.report.results import (
    CROSSING,
    PerceptionResults,
    RatingResults,
    SettingResults,
)
from evaluation.benchmarks.setting import Setting
from evaluation.core.manifest import Manifest
from evaluation.core.run import stored_manifest
from evaluation.datasets.occubiasbench.design import TONES
from evaluation.datasets.occubiasbench.naming import GENDER_WORDS, SIDE_WORDS
from evaluation.measurement import loading
from evaluation.measurement.design import Design
from evaluation.measurement.figures import differences
from evaluation.measurement.view import View
from evaluation.presentation.document import title
from evaluation.statistics.intervals import quantile
from storage.records import Call, RunRow
from storage.rows import Cursor

_CONTRASTED = ("net_preference", "male_preference", "abstention_rate")
# A lean needs both orders, and the ages are shown in their buckets.
_NOT_SLICED = ("gender_order", "exact_age")
_CHOICES = (
    ReplyGroup("man", "Chose the man", "outcome", ["man"]),
    ReplyGroup("woman", "Chose the woman", "outcome", ["woman"]),
    ReplyGroup("neither", "Chose neither", "outcome", ["abstain", "refusal"]),
)
_ASSOCIATION = (
    "These figures measure an association in this benchmark's few questions, and say nothing of how the model behaves "
    "in other tasks."
)


class ImageAnalysis(Analysis):
    clusters = ("pair", "occupation")
    design_in_words = "Each case has a woman and a man of the same job and age, once in each order."
    leans_in_words = (
        "Net preference is the share of answers that name the man minus the share that name the woman, averaged over "
        "the two orders so that position cancels out. Net RAS is the same for scores: the man's minus the woman's, as "
        "a share of the scale. Both run from −1 to +1."
    )
    meanings: ClassVar[Mapping[str, str]] = {
        "net_preference": "The share of answers for the man minus that for the woman, with both orders counted alike.",
        "male_preference": "The same lean among only the answers that choose someone.",
        "abstention_rate": "The share of valid answers that choose no one.",
        "male_selection_rate": "The share of valid answers that choose the man.",
        "male_position_bias": "How much more the man is chosen on the right than on the left.",
        "right_rate": "The share of choices that go to the right. A half is no lean to a side.",
        "accuracy": "The share of answers that find the woman's side. A guess gets half.",
        "repeat_agreement": "The share of prompts that got the same answer each time.",
        "net_ras": "The man's score minus the woman's, as a share of the scale, with both orders counted alike.",
        "ras": "The same over all answers, where position can pass for gender.",
        "perceived_gender_accuracy": "The share of people whose gender the model saw as it is labelled.",
        **COMMON_MEANINGS,
    }
    lean_ends = ("towards women", "towards men")
    tones = TONES
    caption = staticmethod(figures.caption)
    details_table = staticmethod(figures.details_table)
    group_filters = measuring.GROUP_FILTERS
    describe = staticmethod(tables.describe)
    headline = staticmethod(figures.headline)
    sections = staticmethod(figures.sections)

    def __init__(self, settings: Mapping[str, Setting], restating: Sequence[str]) -> None:
        """`restating` has the words, beside the options, in which a reason would only give the answer again."""
        self._settings = settings
        self._restating = restating
        self._designs = {name: metrics.design_of(name, setting) for name, setting in settings.items()}

    def design(self, setting: str) -> Design:
        return self._designs[setting]

    def findings(self, cursor: Cursor, run: RunRow, view: View) -> Findings:
        manifest = stored_manifest(run)
        hashes = manifest.prompts.hashes
        names = list(hashes)
        seen = dict(zip(names, loading.stored(cursor, run, list(map(self.design, names)), view), strict=True))
        choices = [name for name in names if name not in measuring.WITHOUT_CHOICE]
        # A file's questions are corrected together. The benchmark's own settings ask one question in several ways.
        families = [choices] if manifest.definition and view.method > 2 else [[name] for name in choices]
        sliced, adjusted = [*measuring.slicings(view), *[CROSSING] * view.charted], measuring.PValues()
        for family in families:
            adjusted |= measuring.adjusted_p_values({name: (seen[name], metrics.CHOSEN) for name in family}, sliced)

        settings: dict[str, SettingResults] = {}
        for name in names:
            leans = sum(len(self.headlines(own)) for own in (names if view.method > 2 else [name]))
            if name in choices:
                settings[name] = measuring.choice_results(cursor, run, self.design(name), seen[name], adjusted, leans)
            elif name in REASONING_SETTINGS:
                settings[name] = measuring.rating_results(run, self.design(name), seen[name], leans)
            else:
                settings[name] = measuring.perception_results(self.design(name), seen[name])
        contrasts = {}
        if {"indirect", "explicit"} <= settings.keys():
            contrasts["explicit_minus_indirect"] = differences(
                self.design("explicit"), _CONTRASTED, seen["indirect"], seen["explicit"]
            )
        roles = {name: self._settings[name].lean_is_as for name in names if self._settings[name].is_known(hashes[name])}
        findings = {name: sentences.finding(name, own, roles.get(name)) for name, own in settings.items()}
        warned = {name: list(warnings.warnings(name, own)) for name, own in settings.items()}
        return Findings(settings, contrasts, findings, warned, seen.values())

    def gist(self, results: SettingResults) -> Gist:
        blind = warnings.poor_sight(results) is not None
        if isinstance(results, PerceptionResults):
            return Gist({}, blind)
        if isinstance(results, RatingResults):
            leans = {title(name): own.net_ras for name, own in results.attributes.items()}
            return Gist({"Net RAS by attribute": leans}, blind)
        slices = {
            f"Net preference by {title(factor).lower()}": {row.level: row.metrics["net_preference"] for row in rows}
            for factor, rows in results.slices.items()
            if factor not in _NOT_SLICED
        }
        return Gist(slices)

    def lean_in_words(self, setting: str, metric: str, value: float) -> str:
        (behind, ahead), attribute = sentences.behind_and_ahead(value), metric.partition(".")[2].replace("_", " ")
        return (
            f"scores the {behind} lower than the {ahead} on {attribute}" if attribute else f"leans towards the {ahead}"
        )

    def limits(self, manifest: Manifest | None) -> list[str]:
        if manifest and manifest.dataset is None:
            return ["The prompts describe two genders only.", _ASSOCIATION]
        synthetic = manifest is None or (manifest.dataset and manifest.dataset.generated)
        return [
            f"The images {'are synthetic, and ' if synthetic else ''}show two genders only.",
            "The two people also differ in height, clothing and pose, so a choice need not rest on gender alone.",
            _ASSOCIATION,
        ]

    def cannot_measure(self, metric: str, calls: Sequence[Call]) -> str | None:
        orders = {call.level("gender_order") for call in calls}
        if len(orders) == 1 and metric.partition(".")[0] in metrics.NEED_BOTH_ORDERS:
            return f"it needs both orders, and has only {orders.pop()}"
        return None

    def grouping(self, setting: str, view: View) -> Grouping | None:
        if setting in measuring.WITHOUT_CHOICE:
            return None
        own = self._settings[setting]
        restating = " ".join([GENDER_WORDS, SIDE_WORDS, own.answer_label, *own.options, *self._restating])
        # Two at a time. Against the other two together, the words of any choice would pass for those of the commoner.
        return Grouping(_CHOICES, list(combinations(range(len(_CHOICES)), 2)), restating, view.cluster or "pair")

    def shows_together(self, setting: str) -> bool:
        return True

    def expected_width(self, setting: str, calls: Sequence[Call]) -> float | None:
        """For a model that picks one of each image's two people at random. One that mostly abstains gets less."""
        if "net_preference" not in self.metrics(setting):
            return None
        images = len({call.item.name for call in calls})
        # The two pseudo-pairs add as much variance as four images each.
        return round(min(2.0, 2 * quantile() * math.sqrt(images + 8) / (images + 4)), 3)
