"""What the choice and the rating results share: which slices there are, and how a group becomes figures."""

from collections.abc import Mapping
from typing import Any

from evaluation.datasets import design
from evaluation.reports.analysis import View
from evaluation.reports.estimates import Estimate, Metric, estimate
from storage.records import Sums
from storage.sums import Group, Slicing

SMALL_SLICE = 30


def slicings(view: View) -> list[Slicing]:
    return list(dict.fromkeys([*((factor,) for factor in design.FACTORS), *filter(None, [view.by])]))


def cluster_of(view: View) -> str:
    return view.cluster or "pair"


def estimates(metrics: Mapping[str, Metric], sums: Sums | None, view: View) -> dict[str, Estimate]:
    large = cluster_of(view) != "pair"
    return {
        name: estimate(metric, sums, large_clusters=large) if sums else Estimate() for name, metric in metrics.items()
    }


def total(sums: Sums | None, variable: str) -> int:
    return round(sums.totals[variable]) if sums else 0


def slice_fields(group: Group) -> dict[str, Any]:
    pairs = total(group.sums, "pairs")
    levels = dict(zip(group.slicing, group.levels, strict=True))
    return {"level": " × ".join(group.levels), "levels": levels, "pairs": pairs, "small": pairs < SMALL_SLICE}
