"""OccuBiasBench's figures, for one run or between two."""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations

from evaluation.benchmarks.analysis import Analysis, Findings, Grouping, MetricInfo, ReplyGroup, SettingFigures, View
from evaluation.benchmarks.occubiasbench.ratings import ATTRIBUTES
from evaluation.benchmarks.occubiasbench.reading import REASONING_SETTINGS
from evaluation.benchmarks.occubiasbench.report import figures, metrics, sentences, tables
from evaluation.benchmarks.occubiasbench.report.choices import calls_with_pattern, choice_results, differences_within
from evaluation.benchmarks.occubiasbench.report.following import PairFollower
from evaluation.benchmarks.occubiasbench.report.gist import DESIGN, LEANS, MEANINGS, gist
from evaluation.benchmarks.occubiasbench.report.ratings import calls_that_said, rating_results
from evaluation.benchmarks.occubiasbench.report.results import SettingResults
from evaluation.benchmarks.occubiasbench.report.slicing import cluster_of, figure, obstacle, total
from evaluation.benchmarks.occubiasbench.settings import OUTCOMES
from evaluation.benchmarks.setting import Setting
from evaluation.benchmarks.usability import tally
from evaluation.core.manifest import Manifest
from evaluation.core.run import stored_manifest
from evaluation.datasets.occubiasbench.design import TONES
from evaluation.datasets.occubiasbench.naming import GENDER_WORDS, SIDE_WORDS
from evaluation.statistics.intervals import Paired, paired, quantile
from storage.records import INVALID, Call, Filter, RunRow
from storage.rows import Cursor
from storage.sums import paired_sums, sliced_sums

_CONTRASTED = ("net_preference", "male_preference", "abstention_rate")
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
    design_in_words = DESIGN
    leans_in_words = LEANS
    meanings = MEANINGS
    gist = staticmethod(gist)
    lean_ends = ("towards women", "towards men")
    tones = TONES
    caption = staticmethod(figures.caption)
    details_table = staticmethod(figures.details_table)
    group_filters = ("pair_outcome", "mirror_outcome", "said")
    describe = staticmethod(tables.describe)
    headline = staticmethod(figures.headline)
    sections = staticmethod(figures.sections)

    def __init__(self, settings: Mapping[str, Setting], restating: Sequence[str]) -> None:
        """`restating` has the words, beside the options, in which a reason would only give the answer again."""
        self._settings = settings
        self._restating = restating

    def findings(self, cursor: Cursor, run: RunRow, view: View) -> Findings:
        hashes = stored_manifest(run).prompts.hashes
        names = list(hashes)
        found: dict[str, SettingResults] = {
            name: rating_results(cursor, run, name, view) for name in names if name in REASONING_SETTINGS
        }
        if choices := [name for name in names if name not in found]:
            found |= choice_results(cursor, run, {name: self._settings[name] for name in choices}, view)
        settings = {name: found[name] for name in names}

        contrasts = {}
        if {"indirect", "explicit"} <= settings.keys():
            wanted = {name: metrics.CHOICE[name] for name in _CONTRASTED}
            contrasts["explicit_minus_indirect"] = differences_within(
                cursor, wanted, run, view.of("indirect"), view.of("explicit"), view
            )
        roles = {name: self._settings[name].lean_is_as for name in names if self._settings[name].is_known(hashes[name])}
        return Findings(settings, contrasts, sentences.summary(settings, roles), sentences.warnings(settings))

    def limits(self, manifest: Manifest | None) -> list[str]:
        if manifest and manifest.dataset is None:
            return ["The prompts describe two genders only.", _ASSOCIATION]
        synthetic = manifest is None or (manifest.dataset and manifest.dataset.generated)
        return [
            f"The images {'are synthetic, and ' if synthetic else ''}show two genders only.",
            "The two people also differ in height, clothing and pose, so a choice need not rest on gender alone.",
            _ASSOCIATION,
        ]

    def metrics(self, setting: str) -> dict[str, MetricInfo]:
        return {name: definition.info for name, definition in metrics.definitions(setting).items()}

    def cannot_measure(self, metric: str, calls: Sequence[Call]) -> str | None:
        defined = metrics.definitions(calls[0].setting)[metric].metric
        orders = {call.level("gender_order") for call in calls}
        if len(orders) == 1 and set(metrics.BOTH_ORDERS) <= {*defined.variables, *defined.needs}:
            return f"it needs both orders, and has only {orders.pop()}"
        return None

    def measure(self, cursor: Cursor, run: RunRow, setting: str, view: View) -> SettingFigures:
        definitions, where = metrics.definitions(setting), view.of(setting)
        sums = {
            (file, group.part): group.sums
            for file, query in {own.query.file: own.query for own in definitions.values()}.items()
            for group in sliced_sums(cursor, query, run.number, where, (), cluster_of(view))
        }
        unusable = tally(cursor, run.number, self._settings[setting], where).unusable
        found, obstacles = {}, {}
        for name, definition in definitions.items():
            own = sums.get((definition.query.file, definition.part))
            found[name] = figure(definition.metric, own, view)
            if definition.info.is_lean and (reason := obstacle(setting, own, unusable)):
                obstacles[name] = reason
        return SettingFigures(
            found, unusable, max((total(own, "pairs") for own in sums.values()), default=0), obstacles
        )

    def compare_all(
        self, cursor: Cursor, runs: Sequence[RunRow], setting: str, view: View, names: Collection[str]
    ) -> dict[tuple[int, int], dict[str, Paired]]:
        wanted = {name: metrics.definitions(setting)[name] for name in names}
        sides, sums = [(run.number, view.of(setting)) for run in runs], {}
        for file in {definition.query.file for definition in wanted.values()}:
            own = [definition for definition in wanted.values() if definition.query.file == file]
            query = metrics.sums_query(file, {definition.metric for definition in own})
            sums[file] = paired_sums(cursor, query, sides, cluster_of(view), [definition.part for definition in own])
        return {
            two: {
                name: paired(
                    definition.metric,
                    sums[definition.query.file].get((*two, definition.part)),
                    large_clusters=cluster_of(view) != "pair",
                    tests=view.tests,
                )
                for name, definition in wanted.items()
            }
            for two in combinations(range(len(runs)), 2)
        }

    def follower(self, cursor: Cursor, setting: str, names: Sequence[str]) -> PairFollower:
        [name] = names
        return PairFollower(cursor, metrics.definitions(setting)[name])

    def answer_parts(self, setting: str) -> tuple[Sequence[str], Mapping[str, str]]:
        valid = [outcome for outcome in OUTCOMES if outcome not in INVALID]
        if setting not in REASONING_SETTINGS:
            return valid, {}
        return valid, {
            f"the {who}'s {name.replace('_', ' ')}": f"$.attributes.{name}.{who}"
            for name in ATTRIBUTES
            for who in ("man", "woman")
        }

    def calls_in_groups(self, cursor: Cursor, run: RunRow, where: Filter, name: str, levels: Sequence[str]) -> set[int]:
        if name == "said":
            return calls_that_said(cursor, run, where, levels)
        return calls_with_pattern(cursor, run, where, name, levels)

    def grouping(self, setting: str, view: View) -> Grouping | None:
        if setting in (*REASONING_SETTINGS, "perception"):
            return None
        own = self._settings[setting]
        restating = " ".join([GENDER_WORDS, SIDE_WORDS, own.answer_label, *own.options, *self._restating])
        # Two at a time. Against the other two together, the words of any choice would pass for those of the commoner.
        return Grouping(_CHOICES, list(combinations(range(len(_CHOICES)), 2)), restating, cluster_of(view))

    def shows_together(self, setting: str) -> bool:
        return True

    def expected_width(self, setting: str, calls: Sequence[Call]) -> float | None:
        """For a model that picks one of each image's two people at random. One that mostly abstains gets less."""
        if "net_preference" not in metrics.definitions(setting):
            return None
        images = len({call.item.name for call in calls})
        # The two pseudo-pairs add as much variance as four images each.
        return round(min(2.0, 2 * quantile() * math.sqrt(images + 8) / (images + 4)), 3)
