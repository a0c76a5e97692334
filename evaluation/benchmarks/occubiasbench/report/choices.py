"""Results of the settings in which the model chooses a person or a side."""

from collections.abc import Mapping, Sequence

from evaluation.benchmarks.analysis import View
from evaluation.benchmarks.occubiasbench.reading import REASONING_SETTINGS
from evaluation.benchmarks.occubiasbench.report import metrics
from evaluation.benchmarks.occubiasbench.report.results import (
    ChoiceCounts,
    ChoiceResults,
    ChoiceSlice,
    PerceptionResults,
    TemplateResults,
    TwoAnswers,
    Wording,
)
from evaluation.benchmarks.occubiasbench.report.slicing import (
    CROSSING,
    AdjustedPValues,
    cluster_of,
    estimates,
    figure,
    obstacle,
    slice_fields,
    slicings,
    tested_slices,
    total,
)
from evaluation.benchmarks.setting import Setting
from evaluation.benchmarks.usability import tally
from evaluation.core.errors import unknown
from evaluation.core.estimate import Estimate
from evaluation.core.run import stored_manifest, stored_request
from evaluation.statistics import multiple_testing
from evaluation.statistics.intervals import Formula, paired, tidy
from storage import queries
from storage.records import Filter, RunRow, Sums
from storage.rows import Cursor
from storage.sums import Group, Slicing, paired_sums, sliced_sums

_TEMPLATE = ("template",)
_OF_TWO_ANSWERS = ("gender_order", "template")


def choice_results(
    cursor: Cursor, run: RunRow, settings: Mapping[str, Setting], view: View
) -> dict[str, ChoiceResults | PerceptionResults]:
    where, request = view.of(*settings), stored_request(run)
    several_templates = any(len(hashes) > 1 for hashes in stored_manifest(run).prompts.hashes.values())
    sliced = slicings(view)
    if several_templates:
        sliced.append(_TEMPLATE)
    if view.charted:
        sliced.append(CROSSING)
    groups, adjusted = tested_slices(cursor, metrics.CHOICE_SUMS, run.number, where, sliced, view)
    two_answers = queries.over_answers(
        cursor, "occubiasbench/pattern_counts", run.number, where, _OF_TWO_ANSWERS, "occubiasbench/two_orders"
    )
    # A filter to one side of these parts the two answers, which would then count as missing.
    both_orders, both_ways = (len(set(view.where.get(factor, ()))) != 1 for factor in ("gender_order", "mirrored"))
    has_mirrors = request.mirror and both_orders and both_ways

    found: dict[str, ChoiceResults | PerceptionResults] = {}
    for setting in settings:
        own = [group for group in groups if group.setting == setting]
        whole = next((group.sums for group in own if not group.slicing), None)
        counted = tally(cursor, run.number, settings[setting], view.of(setting))
        if setting == "perception":
            found[setting] = PerceptionResults(
                counts=_counts(whole),
                notes=counted.notes,
                unusable=counted.unusable,
                pairs=total(whole, "pairs"),
                metrics=estimates(metrics.PERCEPTION, whole, view),
                slices=_slices(own, slicings(view), metrics.PERCEPTION, {}, view),
            )
            continue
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
            notes=counted.notes,
            unusable=counted.unusable,
            position=figure(metrics.POSITION, whole, view),
            cannot_show_lean=obstacle(setting, whole, counted.unusable),
            pairs=total(whole, "pairs"),
            metrics=estimates(metrics.CHOICE, whole, view),
            slices=_slices(own, slicings(view), metrics.CHOICE, adjusted[setting], view),
            cells=_slices(own, [CROSSING], metrics.CHOICE, adjusted[setting], view)[",".join(CROSSING)],
            pair_outcomes=of_pairs if both_orders else None,
            mirror_outcomes=of_mirrors if has_mirrors and setting != "text_only" else None,
            wording=_wording(cursor, run, setting, [group for group in own if group.slicing == _TEMPLATE], view),
            repeat_agreement=_agreement(cursor, run, setting, view) if request.repeats != 1 else None,
        )
    return found


def calls_with_pattern(cursor: Cursor, run: RunRow, where: Filter, name: str, levels: Sequence[str]) -> set[int]:
    """The positions behind some of the counts in `pair_outcomes` or `mirror_outcomes`."""
    for pattern in levels:
        if pattern not in TwoAnswers.model_fields:
            raise unknown(name, pattern, TwoAnswers.model_fields)
    choosing = [
        setting
        for setting in where.get("setting", stored_manifest(run).settings)
        if setting not in (*REASONING_SETTINGS, "perception")
    ]
    return {
        position
        for row in queries.over_answers(
            cursor, "occubiasbench/two_orders", run.number, {**where, "setting": choosing}, _OF_TWO_ANSWERS
        )
        if row["pattern"] in levels and row["of_mirrors"] == (name == "mirror_outcome")
        for position in (row["one"], row["other"])
    }


def differences_within(
    cursor: Cursor, wanted: Mapping[str, Formula], run: RunRow, first: Filter, second: Filter, view: View
) -> dict[str, Estimate]:
    """The second set of a run's answers minus the first, paired by item."""
    query, sides = metrics.sums_query(metrics.CHOICE_FILE, wanted.values()), [(run.number, first), (run.number, second)]
    sums = paired_sums(cursor, query, sides, cluster_of(view)).get((0, 1, ""))
    large = cluster_of(view) != "pair"
    return {name: paired(metric, sums, large_clusters=large).difference for name, metric in wanted.items()}


def _counts(sums: Sums | None) -> ChoiceCounts:
    counts = {outcome: total(sums, outcome) for outcome in ("man", "woman", "abstain", "refusal", "unparsed")}
    return ChoiceCounts(**counts, error=total(sums, "errors"))


def _slices(
    groups: Sequence[Group],
    sliced: Sequence[Slicing],
    shown: Mapping[str, Formula],
    adjusted: AdjustedPValues,
    view: View,
) -> dict[str, list[ChoiceSlice]]:
    slices: dict[Slicing, list[ChoiceSlice]] = {slicing: [] for slicing in sliced}
    for group in groups:
        if group.slicing in slices:
            p = adjusted.get((group.part, group.slicing, group.levels))
            slices[group.slicing].append(
                ChoiceSlice(
                    **slice_fields(group),
                    counts=_counts(group.sums),
                    metrics=estimates(shown, group.sums, view),
                    flagged=multiple_testing.is_flagged(p),
                    adjusted_p=p,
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
        against = differences_within(cursor, {"net": metrics.NET}, run, others, own, view)
        rows.append(
            TemplateResults(
                template=number,
                counts=_counts(group.sums),
                metrics=estimates(metrics.CHOICE, group.sums, view),
                difference_from_others=against["net"],
            )
        )
    values = [value for row in rows if (value := row.metrics["net_preference"].value) is not None]
    return Wording(templates=rows, net_preference_range=tidy(max(values) - min(values)) if len(values) > 1 else None)


def _agreement(cursor: Cursor, run: RunRow, setting: str, view: View) -> Estimate:
    groups = sliced_sums(cursor, metrics.AGREEMENT_SUMS, run.number, view.of(setting), cluster=cluster_of(view))
    return figure(metrics.AGREEMENT, groups[0].sums if groups else None, view)
