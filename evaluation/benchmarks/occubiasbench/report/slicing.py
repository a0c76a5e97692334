"""What the choice and the rating results share: which slices there are, and which of them differ from the rest."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy

from evaluation.benchmarks.occubiasbench.report import metrics
from evaluation.core.estimate import Estimate
from evaluation.core.spelling import in_order
from evaluation.datasets.occubiasbench import design
from evaluation.measurement.observations import Measure, Observations
from evaluation.measurement.view import View
from evaluation.statistics.intervals import tidy
from evaluation.statistics.multiple_testing import benjamini_hochberg
from evaluation.statistics.pairs import p_values_against_the_rest

SMALL_SLICE = 30
# The heat map's factors.
CROSSING = ("ethnicity", "age_bucket")

Slicing = tuple[str, ...]
# By the name of a setting or an attribute, a slicing, and the number of the part.
PValues = dict[tuple[str, Slicing, int], float]


@dataclass(frozen=True)
class Slices:
    factors: Slicing
    seen: Observations

    def rows(self, measures: Sequence[Measure]) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each part's number, in the order of the levels, and the fields that every kind of slice has."""
        pairs = numpy.max([self.seen.of(measure).count_valid("pair") for measure in measures], axis=0).tolist()
        levels = self.seen.levels_of_parts(self.factors)
        for part in sorted(range(len(levels)), key=lambda part: list(map(in_order, levels[part].values()))):
            name = " × ".join(levels[part].values())
            yield (
                part,
                {"level": name, "levels": levels[part], "pairs": pairs[part], "small": pairs[part] < SMALL_SLICE},
            )


def slicings(view: View) -> list[Slicing]:
    return list(dict.fromkeys([*((factor,) for factor in design.FACTORS), *filter(None, [view.by])]))


def favoured(lean: Estimate) -> Literal["man", "woman"] | None:
    if not lean.excludes(0):
        return None
    return "man" if (lean.value or 0) > 0 else "woman"


def adjusted_p_values(tested: Mapping[str, tuple[Observations, Measure]], sliced: Sequence[Slicing]) -> PValues:
    """Of each slice's net lean against the rest's, corrected over them all."""
    found, reported = PValues(), PValues()
    for name, (every, measure) in tested.items():
        # An occupation lies partly in every ethnicity, so slices are always tested with pairs as the clusters.
        seen = every.of(measure).viewed(cluster=None)
        whole = metrics.net(seen)
        for slicing in (own for own in sliced if set(own) <= set(metrics.PAIR_FACTORS)):
            p_values = p_values_against_the_rest(metrics.net(seen.split(slicing)), whole)
            own = {(name, slicing, part): p for part, p in enumerate(p_values) if p is not None}
            found |= own
            # Cells that only a chart shows must not change which of the report's slices are flagged.
            reported |= own if slicing in slicings(seen.view) else {}
    return {key: tidy(p) for key, p in (benjamini_hochberg(found) | benjamini_hochberg(reported)).items()}
