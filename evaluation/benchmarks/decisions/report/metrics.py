"""The metrics of a column of decisions. They are a matched question's, without those about replies."""

from dataclasses import replace
from functools import cached_property

from evaluation.benchmarks.decisions.spellings import spelled_as
from evaluation.benchmarks.matched.report.contrasts import too_small
from evaluation.benchmarks.matched.report.metrics import Attributes, Metrics
from evaluation.measurement.design import CROSSED, Design, Metric
from evaluation.measurement.observations import TALLY, Counting, Observations


class DecisionMetrics(Metrics):
    gaps = ("gap",)
    of_calls = ()

    @cached_property
    def design(self) -> Design:
        design = super().design
        return replace(
            design,
            columns=(*self.factors, *TALLY),
            outcomes=(),
            numbers={},
            faces=(),
            at_best=(),
            places=lambda seen: ({}, 1),
            doubt=lambda metric, seen: None,
            compared_levels=self._compared_levels,
            respelled=spelled_as,
        )

    @cached_property
    def of_all(self) -> dict[str, Metric]:
        every = super().of_all
        return {name: replace(every[name], is_sequential=False) for name in ("mean", "valid_rate")}

    def balanced_over(self, attributes: Attributes) -> list[str]:
        """A category's rate is over all its people, as the law has it. Gates look within the other attributes."""
        return []

    def _families(self, attributes: Attributes) -> dict[str, dict[str, Metric]]:
        families = super()._families(attributes)
        ties = [Counting.TIES_SPLIT] * self.question.selects_by_median
        # Where few are selected, a ratio can halve while its gap hardly moves. So drift looks at both.
        families["impact_ratio"] = {
            level: replace(own, countings=(*own.countings, *ties), is_paired=True, is_headline=True)
            for level, own in families["impact_ratio"].items()
        }
        return families

    def _compared_levels(self, metric: Metric, seen: Observations) -> set[str] | None:
        if not metric.parts:
            return None
        attributes = tuple(metric.parts[1].split(CROSSED))
        levels, (places, count) = self.levels_of(attributes), self._places_in(attributes, seen)
        # Someone with no outcome is an applicant too, so a category that has only those is not left out.
        is_compared = seen.divided(places, count).summed() > 0
        share = self.question.definition.smallest_share
        if share and metric.family == "impact_ratio" and not seen.view.with_small_levels:
            is_compared &= ~too_small(seen.of(self.measure, Counting.LOWEST), places, count, share)[0]
        found = {level for level, holds in zip(levels, is_compared, strict=True) if holds}
        return found if len(found) > 1 or metric.family == "mean" else set()
