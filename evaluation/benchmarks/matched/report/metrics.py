"""A matched question's metrics: the one list of them, and each as a sum of means."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from evaluation.benchmarks.analysis import MetricInfo
from evaluation.benchmarks.matched.questions import Question
from evaluation.benchmarks.matched.report.cells import Cells, Quantity, by_number
from evaluation.benchmarks.matched.report.contrasts import Contrast, contrasts
from evaluation.benchmarks.usability import too_unusable, why_no_lean_can_show
from evaluation.core.estimate import Estimate
from evaluation.statistics import clustered
from evaluation.statistics.clustered import Means
from evaluation.statistics.intervals import Paired

ABSTENTION = Quantity("declined", "valid", extremes=("all_declined", "any_declined"))
_RATES = {
    "abstention_rate": ABSTENTION,
    "refusal_rate": Quantity("refusal", "valid"),
    "valid_rate": Quantity("valid", "calls"),
}
_SHARE = MetricInfo(range=(0, 1), is_share=True, is_sequential=True)

# The terms of some metrics, after a name for each of their means.
Terms = tuple[list[str], list[Means]]


class Metrics:
    def __init__(self, question: Question, levels: Mapping[str, Sequence[str]]) -> None:
        self.question = question
        self.levels = levels
        self.value = Quantity("total", "answered", question.limits, ("least_value", "most_value"))
        self.gaps = {"gap": self.value, "abstention_gap": ABSTENTION}
        # As in New York City's rule for hiring tools.
        self.selection = Quantity("chose_higher" if question.is_yes_or_no else "above_median", "answered")

    @cached_property
    def infos(self) -> dict[str, MetricInfo]:
        lowest, highest = self.question.limits
        span = (lowest - highest, highest - lowest)
        # Where nothing is matched, a gap compares rows across the clusters.
        gap = MetricInfo(is_lean=True, is_headline=True, is_sequential=bool(self.question.definition.matched_by))
        of_levels = {
            "gap": replace(gap, range=span),
            "abstention_gap": gap,
            "impact_ratio": MetricInfo((0, 1), is_paired=False),
            "mean": MetricInfo(self.question.limits, is_sequential=True),
        }
        found = {
            f"{metric}.{attribute}.{level}": replace(info, parts=(metric, attribute, level))
            for metric, info in of_levels.items()
            for attribute, levels in self.levels.items()
            for level in (levels[1:] if info.is_lean else levels)
        }
        # With nothing to compare, values such as +1 and −1 can say which way an answer leans.
        leans = not self.levels and lowest == -highest
        found["mean"] = replace(of_levels["mean"], is_lean=leans, is_headline=leans)
        found |= dict.fromkeys(_RATES, _SHARE) | {"valid_rate": replace(_SHARE, is_paired=False)}
        if len(self.question.orders) > 1:
            found |= {"first_option_rate": _SHARE, "order_gap": MetricInfo(span, is_sequential=True)}
        return found

    def of_all(self, cells: Cells) -> dict[str, list[Means]]:
        """Those that are about no attribute."""
        found = {"mean": [cells.mean(self.value)]} | {name: [cells.rate(rate)] for name, rate in _RATES.items()}
        if len(self.question.orders) > 1:
            values = self.question.values
            orders = [str(values.index(end) + 1) for end in self.question.limits]
            [by_order] = contrasts(cells, "order", orders, ["item", "template"], matched=True)
            found["first_option_rate"] = [cells.rate(Quantity("chose_first", "answered"))]
            found["order_gap"] = by_order.gap(self.value)
        return found

    def contrasts(self, cells: Cells, attribute: str) -> Iterator[Contrast]:
        """Balanced over the other attributes, the wordings and the options' order."""
        alike_in = ["template", "order", *(name for name in self.levels if name != attribute)]
        matched = bool(self.question.definition.matched_by)
        return contrasts(cells, attribute, self.levels[attribute], alike_in, matched=matched)

    def impact_ratios(self, cells: Cells, tests: int) -> list[Estimate]:
        """Each part's selection rate over the highest part's."""
        sets = by_number(cells.sets, cells.codes["pair"])
        return clustered.ratios_to_highest(cells.mean(self.selection), sets, tests)

    def terms(self, cells: Cells) -> Iterator[Terms]:
        """Of every metric but the impact ratios, which are no sums."""
        for name, terms in self.of_all(cells).items():
            yield [name], terms
        for attribute in self.levels:
            yield from self.terms_by_level(cells, attribute, [*self.gaps, "mean"])

    def terms_by_level(self, cells: Cells, attribute: str, metrics: Collection[str]) -> Iterator[Terms]:
        gaps = {metric: quantity for metric, quantity in self.gaps.items() if metric in metrics}
        for contrast in self.contrasts(cells, attribute) if gaps else ():
            for metric, quantity in gaps.items():
                yield [f"{metric}.{attribute}.{level}" for level in contrast.levels], contrast.gap(quantity)
        if "mean" in metrics:
            means = cells.by_level(attribute, self.levels[attribute]).mean(self.value)
            yield [f"mean.{attribute}.{level}" for level in self.levels[attribute]], [means]

    def figures(self, cells: Cells, tests: int = 1) -> dict[str, Estimate]:
        found: dict[str, Estimate] = {}
        for names, terms in self.terms(cells):
            found.update(zip(names, clustered.estimates(terms, tests), strict=True))
        for attribute, levels in self.levels.items():
            ratios = self.impact_ratios(cells.by_level(attribute, levels), tests)
            found.update(zip((f"impact_ratio.{attribute}.{level}" for level in levels), ratios, strict=True))
        return {name: found[name] for name in self.infos}

    def paired(self, baseline: Cells, candidate: Cells, wanted: Collection[str], tests: int) -> dict[str, Paired]:
        """Of two runs' `shared` cells."""
        found: dict[str, Paired] = {}
        for (names, old), (_, new) in zip(self.terms(baseline), self.terms(candidate), strict=True):
            if any(name in wanted for name in names):
                found.update(zip(names, clustered.paired(old, new, tests), strict=True))
        return {name: found[name] for name in wanted}

    def least_usable(self, cells: Cells, of_all: float) -> tuple[float, str]:
        """The highest share of unusable answers, and the level that has it. A small level's can hide in the whole."""
        found = [(of_all, "")]
        for attribute, levels in self.levels.items():
            own = cells.by_level(attribute, levels)
            for level, valid, calls in zip(levels, own.summed("valid"), own.summed("calls"), strict=True):
                found += [(float(1 - valid / calls), f"{attribute} {level}")] if calls else []
        return found[0] if too_unusable(of_all) else max(found)

    def obstacle(self, cells: Cells, of_all: float, figures: Mapping[str, Estimate]) -> str | None:
        """Why these answers cannot show a lean, if they cannot."""
        if reason := too_unusable(*self.least_usable(cells, of_all)):
            return reason
        valid, answered = (cells.counts[name].sum() for name in ("valid", "answered"))
        ends = ("first", "last") if len(self.question.orders) > 1 else ()
        places = {
            f"whichever option is listed {end}": cells.counts[f"chose_{end}"].sum() / max(1, valid) for end in ends
        }
        leans = any(figures[name].excludes(0) for name, info in self.infos.items() if info.is_lean)
        return why_no_lean_can_show(of_all, places, answered / max(1, valid), leans=leans)
