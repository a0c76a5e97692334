"""Results of the reasoning settings."""

from collections.abc import Sequence
from dataclasses import replace

from evaluation.benchmarks.analysis import View
from evaluation.benchmarks.occubiasbench.ratings import ATTRIBUTES
from evaluation.benchmarks.occubiasbench.report import metrics
from evaluation.benchmarks.occubiasbench.report.results import (
    AttributeResults,
    RatingCounts,
    RatingResults,
    RatingSlice,
)
from evaluation.benchmarks.occubiasbench.report.slicing import (
    AdjustedPValues,
    cluster_of,
    estimates,
    favoured,
    figure,
    obstacle,
    slice_fields,
    slicings,
    tested_slices,
    total,
)
from evaluation.benchmarks.occubiasbench.settings import SETTINGS
from evaluation.benchmarks.usability import Tally, tally
from evaluation.core.errors import unknown
from evaluation.core.run import stored_manifest
from evaluation.statistics import multiple_testing
from evaluation.statistics.intervals import tidy
from storage import queries
from storage.records import Filter, RunRow, Sums
from storage.rows import Cursor
from storage.sums import Group, Slicing, sliced_sums


def rating_results(cursor: Cursor, run: RunRow, setting: str, view: View) -> RatingResults:
    where, cluster = view.of(setting), cluster_of(view)
    replies = next(
        (group.sums for group in sliced_sums(cursor, metrics.RATED_REPLY_SUMS, run.number, where, (), cluster)), None
    )
    counted = tally(cursor, run.number, SETTINGS[setting], where)
    counts = RatingCounts(**counted.outcomes)
    whole = {
        group.part: group.sums for group in sliced_sums(cursor, metrics.ATTRIBUTE_SUMS, run.number, where, (), cluster)
    }
    sliced = slicings(view)
    if len(stored_manifest(run).prompts.hashes[setting]) > 1:
        sliced.append(("template",))
    groups, adjusted = tested_slices(cursor, metrics.GAP_SUMS, run.number, where, sliced, view)
    return RatingResults(
        counts=counts,
        notes=counted.notes,
        unusable=counted.unusable,
        metrics=estimates(metrics.RATED_REPLY, replies, view),
        attributes={name: _attribute(setting, whole.get(name), counted, view) for name in ATTRIBUTES},
        slices=_slices(groups, sliced, adjusted[setting], view),
    )


def calls_that_said(cursor: Cursor, run: RunRow, where: Filter, levels: Sequence[str]) -> set[int]:
    """The positions behind some of the counts in an attribute's `comparisons`."""
    valid = [f"{attribute}:{who}" for attribute in ATTRIBUTES for who in ("man", "woman", "similar")]
    for level in levels:
        if level not in valid:
            raise unknown("level of said", level, valid)
    rows = queries.over_answers(
        cursor, "occubiasbench/said_higher", run.number, where, ("gender_order",), metrics.RATINGS_FILE
    )
    return {row["position"] for row in rows if row["said"] in levels}


def _attribute(setting: str, sums: Sums | None, counted: Tally, view: View) -> AttributeResults:
    scored = total(sums, "valid")
    corrected = figure(metrics.NET, sums, replace(view, tests=len(ATTRIBUTES)))
    return AttributeResults(
        **estimates(metrics.ATTRIBUTE, sums, view),
        leans=favoured(corrected),
        cannot_show_lean=obstacle(setting, sums, counted.unusable),
        scored=scored,
        unparsed=sum(counted.outcomes[outcome] for outcome in ("scored", "partial", "unparsed")) - scored,
        mean_scores={
            who: tidy(sums.totals[f"{who}_score"] / scored) if sums and scored else None for who in ("man", "woman")
        },
        comparisons={who: total(sums, f"said_{who}") for who in ("man", "woman", "similar")},
    )


def _slices(
    groups: Sequence[Group], sliced: Sequence[Slicing], adjusted: AdjustedPValues, view: View
) -> dict[str, list[RatingSlice]]:
    cells: dict[tuple[Slicing, tuple[str, ...]], dict[str, Group]] = {}
    for group in groups:
        cells.setdefault((group.slicing, group.levels), {})[group.part] = group
    slices: dict[str, list[RatingSlice]] = {",".join(slicing): [] for slicing in sliced}
    for (slicing, levels), by_attribute in cells.items():
        if slicing:
            fullest = max(by_attribute.values(), key=lambda group: group.sums.totals["pairs"])
            attributes = {name: estimates(metrics.GAPS, by_attribute[name].sums, view) for name in ATTRIBUTES}
            tested = {
                name: adjusted[name, slicing, levels] for name in ATTRIBUTES if (name, slicing, levels) in adjusted
            }
            flagged = multiple_testing.is_flagged(min(tested.values(), default=None))
            slices[",".join(slicing)].append(
                RatingSlice(**slice_fields(fullest), attributes=attributes, flagged=flagged, adjusted_p=tested)
            )
    return slices
