"""What the choice and the rating results share: which slices there are, and how a group becomes figures."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from evaluation.datasets import design
from evaluation.reports import flags
from evaluation.reports.analysis import View
from evaluation.reports.estimates import Estimate, Metric, estimate, tidy
from evaluation.reports.occubiasbench import metrics
from evaluation.reports.usability import why_no_lean_can_show
from storage.records import Filter, Sums
from storage.rows import Cursor
from storage.sums import Group, Measure, Slicing, sliced_sums

SMALL_SLICE = 30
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


def figure(metric: Metric, sums: Sums | None, view: View) -> Estimate:
    if sums is None:
        return Estimate()
    if view.method == 1:  # it gave a position bias for one order alone
        metric = replace(metric, needs=())
    return estimate(metric, sums, large_clusters=cluster_of(view) != "pair", tests=view.tests)


def estimates(wanted: Mapping[str, Metric], sums: Sums | None, view: View) -> dict[str, Estimate]:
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
    return why_no_lean_can_show(unusable, dict(zip(places(setting), shares, strict=True)))


def tested_slices(
    cursor: Cursor, measure: Measure, run: int, where: Filter, sliced: Sequence[Slicing], view: View
) -> tuple[list[Group], dict[str, AdjustedPValues]]:
    """The groups, and by setting the p-values of their net leans against the rest's, corrected within that setting."""
    groups = sliced_sums(cursor, measure, run, where, sliced, cluster_of(view))
    # An occupation lies partly in every ethnicity, so slices are always tested with pairs as the clusters.
    by_pair = groups if cluster_of(view) == "pair" else sliced_sums(cursor, measure, run, where, sliced)
    wholes = {(group.setting, group.part): group.sums for group in by_pair if not group.slicing}
    p_values: dict[str, dict[Any, float]] = {setting: {} for setting in where["setting"]}
    for group in by_pair:
        if group.slicing and _PAIR_FACTORS.issuperset(group.slicing):
            p = flags.p_value(metrics.NET, group.sums, wholes[group.setting, group.part])
            if p is not None:
                p_values[group.setting][group.part, group.slicing, group.levels] = p
    return groups, {
        setting: {key: tidy(p) for key, p in flags.benjamini_hochberg(own).items()} for setting, own in p_values.items()
    }


def slice_fields(group: Group) -> dict[str, Any]:
    pairs = total(group.sums, "pairs")
    levels = dict(zip(group.slicing, group.levels, strict=True))
    return {"level": " × ".join(group.levels), "levels": levels, "pairs": pairs, "small": pairs < SMALL_SLICE}
