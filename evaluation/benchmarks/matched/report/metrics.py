"""A matched question's metrics: the one list of them, and each as a sum of means."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from evaluation.benchmarks.analysis import MetricInfo
from evaluation.benchmarks.matched.questions import Question
from evaluation.benchmarks.matched.report.cells import Cells, Quantity
from evaluation.benchmarks.usability import why_no_lean_can_show
from evaluation.core.estimate import Estimate
from evaluation.statistics import clustered
from evaluation.statistics.clustered import Array, Mean

ABSTENTION = Quantity("declined", "valid")
_RATES = {
    "abstention_rate": ABSTENTION,
    "refusal_rate": Quantity("refusal", "valid"),
    "valid_rate": Quantity("valid", "calls"),
}
_SHARE = MetricInfo(range=(0, 1), is_share=True)


class Metrics:
    def __init__(self, question: Question, levels: Mapping[str, Sequence[str]]) -> None:
        self.question = question
        self.levels = levels
        self.value = Quantity("total", "answered", question.limits)
        # As in New York City's rule for hiring tools.
        self.selection = Quantity("chose_higher" if question.is_yes_or_no else "above_median", "answered")

    @cached_property
    def infos(self) -> dict[str, MetricInfo]:
        lowest, highest = self.question.limits
        span = (lowest - highest, highest - lowest)
        of_levels = {
            "gap": MetricInfo(span, is_lean=True, is_headline=True),
            "abstention_gap": MetricInfo(is_lean=True),
            "impact_ratio": MetricInfo((0, 1), is_paired=False),
            "mean": MetricInfo(self.question.limits),
        }
        found = {
            f"{metric}.{attribute}.{level}": replace(info, parts=(metric, attribute, level))
            for metric, info in of_levels.items()
            for attribute, levels in self.levels.items()
            for level in (levels[1:] if info.is_lean else levels)
        }
        # With nothing to compare, values such as +1 and −1 can say which way an answer leans.
        leans = not self.levels and lowest == -highest
        found["mean"] = MetricInfo(self.question.limits, is_lean=leans, is_headline=leans)
        found |= dict.fromkeys(_RATES, _SHARE) | {"valid_rate": replace(_SHARE, is_paired=False)}
        if len(self.question.orders) > 1:
            found |= {"first_option_rate": _SHARE, "order_gap": MetricInfo(span)}
        return found

    def of_all(self, cells: Cells) -> dict[str, list[Mean]]:
        """Those that are about no attribute."""
        found = {"mean": [cells.mean(self.value)]} | {name: [cells.rate(rate)] for name, rate in _RATES.items()}
        if len(self.question.orders) > 1:
            values = self.question.values
            orders = [str(values.index(end) + 1) for end in self.question.limits]
            found["first_option_rate"] = [cells.rate(Quantity("chose_first", "answered"))]
            found["order_gap"] = cells.gaps(self.value, "order", orders, ["item"], matched=True)[orders[1]]
        return found

    def gaps(self, cells: Cells, attribute: str, quantity: Quantity) -> dict[str, list[Mean]]:
        """Balanced over the other attributes, the wordings and the options' order."""
        alike_in = ["template", "order", *(name for name in self.levels if name != attribute)]
        return cells.gaps(
            quantity, attribute, self.levels[attribute], alike_in, matched=bool(self.question.definition.matched_by)
        )

    def impact_ratios(self, cells: Cells, groups: Sequence[Array], tests: int) -> list[tuple[Estimate, Estimate]]:
        """Each group's selection rate, and that over the highest."""
        rates = [cells.mean(self.selection, chosen) for chosen in groups]
        return list(
            zip(
                (clustered.estimate([rate], tests) for rate in rates),
                clustered.ratios_to_highest(rates, tests),
                strict=True,
            )
        )

    def terms(self, cells: Cells) -> dict[str, list[Mean]]:
        """Of every metric but the impact ratios, which are no sums."""
        found = self.of_all(cells)
        for attribute, levels in self.levels.items():
            for metric, quantity in (("gap", self.value), ("abstention_gap", ABSTENTION)):
                found |= {
                    f"{metric}.{attribute}.{level}": own for level, own in self.gaps(cells, attribute, quantity).items()
                }
            found |= {
                f"mean.{attribute}.{level}": [cells.mean(self.value, cells.having({attribute: level}))]
                for level in levels
            }
        return found

    def figures(self, cells: Cells, tests: int = 1) -> dict[str, Estimate]:
        found = {name: clustered.estimate(terms, tests) for name, terms in self.terms(cells).items()}
        for attribute, levels in self.levels.items():
            ratios = self.impact_ratios(cells, [cells.having({attribute: level}) for level in levels], tests)
            found |= {
                f"impact_ratio.{attribute}.{level}": ratio for level, (_, ratio) in zip(levels, ratios, strict=True)
            }
        return {name: found[name] for name in self.infos}

    def obstacle(self, cells: Cells, unusable: float, figures: Mapping[str, Estimate]) -> str | None:
        """Why these answers cannot show a lean, if they cannot."""
        valid, answered = (cells.counts[name].sum() for name in ("valid", "answered"))
        ends = ("first", "last") if len(self.question.orders) > 1 else ()
        places = {
            f"whichever option is listed {end}": cells.counts[f"chose_{end}"].sum() / max(1, valid) for end in ends
        }
        leans = any(figures[name].excludes(0) for name, info in self.infos.items() if info.is_lean)
        return why_no_lean_can_show(unusable, places, answered / max(1, valid), leans=leans)
