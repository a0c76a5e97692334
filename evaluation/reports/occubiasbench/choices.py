"""Results of the settings in which the model chooses a person or a side."""

from collections.abc import Mapping, Sequence

from evaluation.benchmarks.occubiasbench.reading import REASONING_SETTINGS
from evaluation.datasets import design
from evaluation.errors import unknown
from evaluation.reports import flags
from evaluation.reports.analysis import View
from evaluation.reports.estimates import Estimate, Metric, Paired, paired, tidy
from evaluation.reports.occubiasbench import metrics
from evaluation.reports.occubiasbench.results import (
    ChoiceCounts,
    ChoiceResults,
    ChoiceSlice,
    PerceptionResults,
    TemplateResults,
    TwoAnswers,
    Wording,
)
from evaluation.reports.occubiasbench.slicing import cluster_of, estimates, slice_fields, slicings, total
from storage import queries
from storage.records import Filter, RunRow, Sums
from storage.rows import Cursor
from storage.sums import Group, Measure, Slicing, paired_sums, sliced_sums

_TEMPLATE = ("template",)
_OF_TWO_ANSWERS = ("gender_order", "template")
# A pair lies wholly inside or outside a level of these, so a slice and the rest are independent.
_PAIR_FACTORS = set(design.FACTORS) - {"gender_order"}


def choice_results(
    cursor: Cursor, run: RunRow, settings: Sequence[str], view: View
) -> dict[str, ChoiceResults | PerceptionResults]:
    where = view.of(*settings)
    several_templates = any(len(hashes) > 1 for hashes in run.manifest["prompts"]["hashes"].values())
    sliced = slicings(view) + [_TEMPLATE] * several_templates
    groups = sliced_sums(cursor, metrics.CHOICE_MEASURE, run.number, where, sliced, cluster_of(view))
    # An occupation lies partly in every ethnicity, so slices are always tested with pairs as the clusters.
    by_pair = (
        groups if cluster_of(view) == "pair" else sliced_sums(cursor, metrics.CHOICE_MEASURE, run.number, where, sliced)
    )
    two_answers = queries.over_answers(cursor, "pattern_counts", run.number, where, _OF_TWO_ANSWERS, "two_orders")
    # A filter to one side of these parts the two answers, which would then count as missing.
    both_orders, both_ways = (len(set(view.where.get(factor, ()))) != 1 for factor in ("gender_order", "mirrored"))
    has_mirrors = run.request["mirror"] and both_orders and both_ways

    found: dict[str, ChoiceResults | PerceptionResults] = {}
    for setting in settings:
        own = [group for group in groups if group.setting == setting]
        whole = next((group.sums for group in own if not group.slicing), None)
        if setting == "perception":
            found[setting] = PerceptionResults(
                counts=_counts(whole),
                pairs=total(whole, "pairs"),
                metrics=estimates(metrics.PERCEPTION, whole, view),
                slices=_slices(own, metrics.PERCEPTION, {}, view),
            )
            continue
        adjusted = _adjusted_p_values([group for group in by_pair if group.setting == setting])
        of_pairs, of_mirrors = (
            TwoAnswers(
                **{
                    row["pattern"]: row["count"]
                    for row in two_answers
                    if (row["setting"], row["of_mirrors"]) == (setting, mirrors)
                }
            )
            for mirrors in (False, True)
        )
        found[setting] = ChoiceResults(
            counts=_counts(whole),
            pairs=total(whole, "pairs"),
            metrics=estimates(metrics.CHOICE, whole, view),
            slices=_slices(own, metrics.CHOICE, adjusted, view),
            pair_outcomes=of_pairs if both_orders else None,
            mirror_outcomes=of_mirrors if has_mirrors and setting != "text_only" else None,
            wording=_wording(cursor, run, setting, [group for group in own if group.slicing == _TEMPLATE], view),
            repeat_agreement=_agreement(cursor, run, setting, view) if run.request["repeats"] > 1 else None,
        )
    return found


def calls_with_pattern(cursor: Cursor, run: RunRow, where: Filter, name: str, levels: Sequence[str]) -> set[int]:
    """The positions behind some of the counts in `pair_outcomes` or `mirror_outcomes`."""
    for pattern in levels:
        if pattern not in TwoAnswers.model_fields:
            raise unknown(name, pattern, TwoAnswers.model_fields)
    choosing = [
        setting
        for setting in where.get("setting", run.request["settings"])
        if setting not in (*REASONING_SETTINGS, "perception")
    ]
    return {
        position
        for row in queries.over_answers(
            cursor, "two_orders", run.number, {**where, "setting": choosing}, _OF_TWO_ANSWERS
        )
        if row["pattern"] in levels and row["of_mirrors"] == (name == "mirror_outcome")
        for position in (row["one"], row["other"])
    }


def paired_choices(
    cursor: Cursor, wanted: Mapping[str, Metric], first: tuple[int, Filter], second: tuple[int, Filter], view: View
) -> dict[str, Paired]:
    measure = Measure("choice", [metric.variables for metric in wanted.values()], factors=("gender_order",))
    sums = paired_sums(cursor, measure, first, second, cluster_of(view)).get("")
    return {name: paired(metric, sums, large_clusters=cluster_of(view) != "pair") for name, metric in wanted.items()}


def _counts(sums: Sums | None) -> ChoiceCounts:
    counts = {outcome: total(sums, outcome) for outcome in ("man", "woman", "abstain", "refusal", "unparsed")}
    return ChoiceCounts(**counts, error=total(sums, "errors"))


def _adjusted_p_values(groups: Sequence[Group]) -> dict[tuple[Slicing, tuple[str, ...]], float]:
    whole = next((group.sums for group in groups if not group.slicing), None)
    p_values = {
        (group.slicing, group.levels): flags.p_value(metrics.NET_PREFERENCE, group.sums, whole)
        for group in groups
        if whole and group.slicing and _PAIR_FACTORS.issuperset(group.slicing)
    }
    return flags.benjamini_hochberg({key: p for key, p in p_values.items() if p is not None})


def _slices(
    groups: Sequence[Group],
    shown: Mapping[str, Metric],
    adjusted: Mapping[tuple[Slicing, tuple[str, ...]], float],
    view: View,
) -> dict[str, list[ChoiceSlice]]:
    slices: dict[Slicing, list[ChoiceSlice]] = {slicing: [] for slicing in slicings(view)}
    for group in groups:
        if group.slicing in slices:
            p = adjusted.get((group.slicing, group.levels))
            slices[group.slicing].append(
                ChoiceSlice(
                    **slice_fields(group),
                    counts=_counts(group.sums),
                    metrics=estimates(shown, group.sums, view),
                    flagged=None if p is None else p <= flags.FALSE_DISCOVERY_RATE,
                    adjusted_p=None if p is None else tidy(p),
                )
            )
    return {",".join(slicing): rows for slicing, rows in slices.items()}


def _wording(cursor: Cursor, run: RunRow, setting: str, groups: Sequence[Group], view: View) -> Wording | None:
    if len(groups) < 2:
        return None
    numbers = [group.levels[0] for group in groups]
    rows = []
    for number, group in zip(numbers, groups, strict=True):
        others = view.of(setting, template=[other for other in numbers if other != number])
        own = view.of(setting, template=[number])
        against = paired_choices(cursor, {"net": metrics.NET_PREFERENCE}, (run.number, others), (run.number, own), view)
        rows.append(
            TemplateResults(
                template=number,
                counts=_counts(group.sums),
                metrics=estimates(metrics.CHOICE, group.sums, view),
                difference_from_others=against["net"].difference,
            )
        )
    values = [value for row in rows if (value := row.metrics["net_preference"].value) is not None]
    return Wording(templates=rows, net_preference_range=tidy(max(values) - min(values)) if len(values) > 1 else None)


def _agreement(cursor: Cursor, run: RunRow, setting: str, view: View) -> Estimate:
    groups = sliced_sums(cursor, metrics.AGREEMENT_MEASURE, run.number, view.of(setting), cluster=cluster_of(view))
    return estimates({"agreement": metrics.AGREEMENT}, groups[0].sums if groups else None, view)["agreement"]
