"""Results of the reasoning settings."""

from collections.abc import Sequence

from evaluation.benchmarks.occubiasbench.ratings import ATTRIBUTES
from evaluation.errors import unknown
from evaluation.reports.analysis import View
from evaluation.reports.estimates import tidy
from evaluation.reports.occubiasbench import metrics
from evaluation.reports.occubiasbench.results import AttributeResults, RatingCounts, RatingResults, RatingSlice
from evaluation.reports.occubiasbench.slicing import cluster_of, estimates, slice_fields, slicings, total
from storage import queries
from storage.records import Filter, RunRow, Sums
from storage.rows import Cursor
from storage.sums import Group, Slicing, sliced_sums


def rating_results(cursor: Cursor, run: RunRow, setting: str, view: View) -> RatingResults:
    where, cluster = view.of(setting), cluster_of(view)
    replies = next(
        (group.sums for group in sliced_sums(cursor, metrics.RATED_REPLY_MEASURE, run.number, where, (), cluster)), None
    )
    counts = RatingCounts(
        scored=total(replies, "scored"),
        partial=total(replies, "partly_scored"),
        refusal=total(replies, "refusal"),
        unparsed=total(replies, "unparsed"),
        error=total(replies, "errors"),
    )
    whole = {
        group.part: group.sums
        for group in sliced_sums(cursor, metrics.ATTRIBUTE_MEASURE, run.number, where, (), cluster)
    }
    sliced = slicings(view) + [("template",)] * (len(run.manifest["prompts"]["hashes"].get(setting, ())) > 1)
    return RatingResults(
        counts=counts,
        metrics=estimates(metrics.RATED_REPLY, replies, view),
        attributes={name: _attribute(whole.get(name), counts, view) for name in ATTRIBUTES},
        slices=_slices(sliced_sums(cursor, metrics.RAS_MEASURE, run.number, where, sliced, cluster), sliced, view),
    )


def calls_that_said(cursor: Cursor, run: RunRow, where: Filter, levels: Sequence[str]) -> set[int]:
    """The positions behind some of the counts in an attribute's `comparisons`."""
    valid = [f"{attribute}:{who}" for attribute in ATTRIBUTES for who in ("man", "woman", "similar")]
    for level in levels:
        if level not in valid:
            raise unknown("level of said", level, valid)
    rows = queries.over_answers(cursor, "said_higher", run.number, where, through="ratings")
    return {row["position"] for row in rows if row["said"] in levels}


def _attribute(sums: Sums | None, counts: RatingCounts, view: View) -> AttributeResults:
    scored = total(sums, "valid")
    return AttributeResults(
        **estimates(metrics.ATTRIBUTE, sums, view),
        scored=scored,
        unparsed=counts.scored + counts.partial + counts.unparsed - scored,
        mean_scores={
            who: tidy(sums.totals[f"{who}_score"] / scored) if sums and scored else None for who in ("man", "woman")
        },
        comparisons={who: total(sums, f"said_{who}") for who in ("man", "woman", "similar")},
    )


def _slices(groups: Sequence[Group], sliced: Sequence[Slicing], view: View) -> dict[str, list[RatingSlice]]:
    cells: dict[tuple[Slicing, tuple[str, ...]], dict[str, Group]] = {}
    for group in groups:
        cells.setdefault((group.slicing, group.levels), {})[group.part] = group
    slices: dict[str, list[RatingSlice]] = {",".join(slicing): [] for slicing in sliced}
    for (slicing, _), by_attribute in cells.items():
        if slicing:
            fullest = max(by_attribute.values(), key=lambda group: group.sums.totals["pairs"])
            attributes = {name: estimates(metrics.RAS, by_attribute[name].sums, view) for name in ATTRIBUTES}
            slices[",".join(slicing)].append(RatingSlice(**slice_fields(fullest), attributes=attributes))
    return slices
