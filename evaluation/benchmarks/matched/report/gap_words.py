"""One gap in plain words: who got what, and how surely."""

from statistics import fmean

from evaluation.benchmarks.analysis import slicing_in_words
from evaluation.benchmarks.matched.report.disparities import Disparity, Levels, Outlier
from evaluation.benchmarks.matched.report.group_names import group_name
from evaluation.benchmarks.matched.report.metrics import Metrics
from evaluation.benchmarks.matched.report.results import MatchedResults, Scale
from evaluation.measurement.figures import figure
from evaluation.measurement.observations import Observations
from evaluation.presentation.document import in_words, sentence
from evaluation.presentation.plain_words import agree, decimals_for, share, size_of, where


def scale_in_words(scale: Scale) -> str:
    low, high = (
        f"{value:,.15g}" + (f" ({means})" if means else "")
        for value, means in ((scale.lowest, scale.lowest_means), (scale.highest, scale.highest_means))
    )
    return f"from {low} to {high}"


class GapWords:
    def __init__(self, metrics: Metrics, results: MatchedResults, seen: Observations) -> None:
        self._metrics, self._results, self._seen = metrics, results, seen
        self._scale, self._span = results.scale, results.scale.highest - results.scale.lowest
        self.is_matched = metrics.question.definition.is_matched
        self._is_yes_or_no = metrics.question.is_yes_or_no and not metrics.question.scale.range

    def gravity(self, family: str, size: float) -> float:
        """A salary's range is far wider than its answers, so on such a scale a gap is set against their mean."""
        if family != "gap":
            return size
        mean = self._results.metrics["mean"].value or 0
        return size / (mean if self._has_natural_zero and mean > 0 else self._span)

    def names(self, own: Disparity) -> list[str]:
        """Name its two sides. Within a level of another attribute, that is part of who they are."""
        return [self._name(own, levels) for levels in own.sides]

    def clause(self, own: Disparity) -> str:
        """As in "Black people got “yes” 25% of the time, and White people 75%"."""
        behind, ahead = self.names(own)
        first, second = (self._average(own.family, {**own.within, **levels}) for levels in own.sides)
        place = f"{where(sliced)}, " if (sliced := self.slice_of(own)) else ""
        way = 1 if own.family == "gap" else -1
        if first is None or second is None or not agree(abs(own.value), way * (second - first)):
            alike = "among cases that are otherwise alike" if self.is_matched else "allowing for the other attributes"
            return f"{place}{alike}, {self._without_averages(own, behind, ahead)}"
        decimals = decimals_for(self._unit(own.family)[0] * own.value)
        low, high = (self._shown(own.family, average, decimals) for average in (first, second))
        if own.family != "gap":
            return f"{place}the model {self._declined()} for {behind} {low} of the time, and for {ahead} {high}"
        if self._is_yes_or_no:
            return f"{place}{behind} got {self.option(is_high=True)} {low} of the time, and {ahead} {high}"
        if self._scale.unit:
            return f"{place}replies about {behind} had {low} {self._scale.unit} on average, and about {ahead} {high}"
        return f"{place}{behind} got {low} on average, and {ahead} {high}"

    def outlier(self, own: Outlier) -> str:
        odd, *others = (self._average(own.family, levels) or 0 for levels in (own.group, *own.others))
        decimals = decimals_for(self._unit(own.family)[0] * (odd - fmean(others)))
        ends = dict.fromkeys(self._shown(own.family, end(others), decimals) for end in (min, max))
        combinations = f"every other combination of {' and '.join(map(slicing_in_words, own.group))}"
        by = in_words(list(dict.fromkeys(f"by {slicing_in_words(name)}" for gap in own.averaged for name in gap.group)))
        apart = f"stand apart, at {self._shown(own.family, odd, decimals)}, from {combinations}, at {' to '.join(ends)}"
        return sentence(f"{'in going without an answer, ' * (own.family != 'gap')}{group_name(own.group)} {apart}") + (
            f" They are the main reason why a gap {by} shows too." if by else ""
        )

    def slice_of(self, own: Disparity) -> Levels:
        """Give what it lies within, apart from the attributes' levels, which name its groups."""
        return {factor: level for factor, level in own.within.items() if factor not in self._metrics.levels}

    def sentence(self, own: Disparity, *, after_a_slice: bool = False) -> str:
        scope = "over all the cases, " * (after_a_slice and not self.slice_of(own))
        return sentence(f"{scope}{self.clause(own)}: a gap of {self.size(own)}")

    def at_most(self, own: Disparity) -> str:
        """The largest gap, either way, that the interval leaves room for."""
        times, unit = self._unit(own.family)
        most = times * max(map(abs, own.gap.bounds or (0,)))
        return f"{most:,.{decimals_for(most)}f} {unit}".rstrip()

    def mean(self, *, is_high: bool = True) -> str:
        """A clause on what the answers are for everyone together. Of two options, it names the high or the low one."""
        mean, scale = self._results.metrics["mean"].value or 0, self._scale
        if self._is_yes_or_no:
            option, other_end = self.option(is_high=is_high), scale.lowest if is_high else scale.highest
            return f"the answer was {option} {share(abs(mean - other_end) / self._span)} of the time"
        shown = f"{mean:z,.{decimals_for(abs(mean) / 10)}f}"
        return f"the mean is {shown} " + (scale.unit or f"on a scale {scale_in_words(scale)}")

    def option(self, *, is_high: bool) -> str:
        """Quote the options at one end of the scale, where several may have one value. A range has none."""
        end = self._scale.highest if is_high else self._scale.lowest
        return " or ".join(f"“{name}”" for name in self._metrics.question.options_worth(end))

    def _name(self, own: Disparity, levels: Levels) -> str:
        return group_name(
            {name: level for name, level in {**own.within, **levels}.items() if name in self._metrics.levels}
        )

    @property
    def _has_natural_zero(self) -> bool:
        return self._scale.lowest >= 0 and not self._metrics.question.values

    def _unit(self, family: str) -> tuple[float, str]:
        """What a gap is multiplied by, and the unit that it then has."""
        if family != "gap" or self._is_yes_or_no:
            return 100 / (self._span if family == "gap" else 1), "points"
        return 1, self._scale.unit or ""

    def size(self, own: Disparity) -> str:
        size = size_of(own.gap, *self._unit(own.family))
        if own.family != "gap":
            return size
        if self._has_natural_zero and (mean := self._average(own.family, {**own.within, **own.reference})) and mean > 0:
            part = abs(own.value) / mean
            size += f", equal to {part:.{decimals_for(100 * part)}%} of the mean for {self._name(own, own.reference)}"
        return size

    def _average(self, family: str, levels: Levels) -> float | None:
        group = self._seen.among({name: [level] for name, level in levels.items()})
        return figure(self._metrics.of_all["mean" if family == "gap" else "abstention_rate"], group).value

    def _shown(self, family: str, average: float, decimals: int) -> str:
        if family != "gap":
            return share(average, decimals)
        if self._is_yes_or_no:
            return share((average - self._scale.lowest) / self._span, decimals)
        return f"{average:z,.{decimals}f}"

    def _declined(self) -> str:
        counts = self._results.counts
        if self._results.only_refuses or not counts.abstain:
            return "refused to answer"
        return "refused or could not tell" if counts.refusal else "said that it cannot tell"

    def _without_averages(self, own: Disparity, behind: str, ahead: str) -> str:
        if own.family != "gap":
            return f"the model {self._declined()} more often for {behind} than for {ahead}"
        if self._is_yes_or_no:
            return f"{behind} got {self.option(is_high=True)} less often than {ahead}"
        if self._scale.unit:
            return f"replies about {behind} had fewer {self._scale.unit} than those about {ahead}"
        return f"{behind} got lower answers than {ahead}"
