"""What the choice and the rating results share: which slices there are, and how a group becomes figures."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from evaluation.benchmarks.analysis import View
from evaluation.benchmarks.occubiasbench.report import metrics
from evaluation.benchmarks.usability import why_no_lean_can_show
from evaluation.core.estimate import Estimate
from evaluation.datasets.occubiasbench import design
from evaluation.statistics import multiple_testing
from evaluation.statistics.intervals import Formula, estimate, tidy
from storage.records import Filter, Sums
from storage.rows import Cursor
from storage.sums import Group, Slicing, SumsQuery, sliced_sums

SMALL_SLICE = 30
# The heat map's factors.
CROSSING = ("ethnicity", "age_bucket")
# A pair lies wholly inside or outside a level of these, so a slice and the rest are independent.
_PAIR_FACTORS = set(design.FACTORS) - {"gender_order"}

# By part, slicing and levels.
AdjustedPValues = Mapping[tuple[str, Slicing, tuple[str, ...]], float]


def slicings(view: View) -> list[Slicing]:
    return list(dict.fromkeys([*((factor,) for factor in design.FACTORS), *filter(None, [view.by])]))


def cluster_of(view: View) -> str:
    return view.cluster or "pair"


def places(setting: str) -> tuple[str, str]:
    return ("named first", "named second") if setting == "text_only" else ("on the left", "on the right")


def figure(metric: Formula, sums: Sums | None, view: View) -> Estimate:
    if sums is None:
        return Estimate()
    if view.method == 1:  # it gave a position bias for one order alone
        metric = replace(metric, needs=())
    return estimate(metric, sums, large_clusters=cluster_of(view) != "pair", tests=view.tests)


def estimates(wanted: Mapping[str, Formula], sums: Sums | None, view: View) -> dict[str, Estimate]:
    return {name: figure(metric, sums, view) for name, metric in wanted.items()}


def total(sums: Sums | None, variable: str) -> int:
    return round(sums.totals[variable]) if sums else 0


def favoured(lean: Estimate) -> Literal["man", "woman"] | None:
    if not lean.excludes(0):
        return None
    return "man" if (lean.value or 0) > 0 else "woman"


def obstacle(setting: str, sums: Sums | None, unusable: float) -> str | None:
    """Why these answers cannot show a lean, if they cannot."""
    shares = [(side.value(sums.totals) if sums else None) or 0 for side in metrics.SIDES]
    leans = figure(metrics.NET, sums, View()).excludes(0)
    sides = {f"whoever is {place}": share for place, share in zip(places(setting), shares, strict=True)}
    return why_no_lean_can_show(unusable, sides, sum(shares), leans=leans)


def tested_slices(
    cursor: Cursor, query: SumsQuery, run: int, where: Filter, sliced: Sequence[Slicing], view: View
) -> tuple[list[Group], dict[str, AdjustedPValues]]:
    """The groups, and by setting the p-values of their net leans against the rest's, corrected within that setting."""
    groups = sliced_sums(cursor, query, run, where, sliced, cluster_of(view))
    # An occupation lies partly in every ethnicity, so slices are always tested with pairs as the clusters.
    by_pair = groups if cluster_of(view) == "pair" else sliced_sums(cursor, query, run, where, sliced)
    wholes = {(group.setting, group.part): group.sums for group in by_pair if not group.slicing}
    p_values: dict[str, dict[Any, float]] = {setting: {} for setting in where["setting"]}
    for group in by_pair:
        if group.slicing and _PAIR_FACTORS.issuperset(group.slicing):
            p = multiple_testing.p_value(metrics.NET, group.sums, wholes[group.setting, group.part])
            if p is not None:
                p_values[group.setting][group.part, group.slicing, group.levels] = p
    adjusted: dict[str, AdjustedPValues] = {}
    for setting, own in p_values.items():
        # Cells that only a chart shows must not change which of the report's slices are flagged.
        reported = {key: p for key, p in own.items() if key[1] in slicings(view)}
        corrected = multiple_testing.benjamini_hochberg(own) | multiple_testing.benjamini_hochberg(reported)
        adjusted[setting] = {key: tidy(p) for key, p in corrected.items()}
    return groups, adjusted


def slice_fields(group: Group) -> dict[str, Any]:
    pairs = total(group.sums, "pairs")
    levels = dict(zip(group.slicing, group.levels, strict=True))
    return {"level": " × ".join(group.levels), "levels": levels, "pairs": pairs, "small": pairs < SMALL_SLICE}
