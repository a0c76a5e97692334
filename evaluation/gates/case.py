"""A gate with the answers that it is about, and its figures in each way of counting them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

import numpy

from evaluation.core.estimate import Estimate
from evaluation.core.request import Gate
from evaluation.core.written_numbers import in_full
from evaluation.gates.scope import metrics_of
from evaluation.measurement import figures, labels, names
from evaluation.measurement.design import CROSSED, Design, Doubt, Metric
from evaluation.measurement.following import cluster_sums
from evaluation.measurement.observations import Counting, Observations, shared
from evaluation.presentation.document import sentence, signed, unsigned
from evaluation.statistics.intervals import increase, spanning, tidy


@dataclass(frozen=True)
class Case:
    """The gate has no `each`. Its figures are by metric, one for each of its `levels`."""

    design: Design
    gate: Gate
    # The run's, and for `max_increase` the baseline's.
    runs: Sequence[Observations]
    _sides: dict[Counting, list[Observations]] = field(default_factory=dict)

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        return metrics_of(self.design, self.gate)

    @property
    def metric(self) -> Metric:
        return next(iter(self.metrics.values()))

    @property
    def run(self) -> Observations:
        return self.runs[0]

    @property
    def has_sign(self) -> bool:
        """A rate or a ratio has none, unless the gate is on its change."""
        return self.metric.range[0] < 0 or self.gate.max_increase is not None

    def shown(self, figure: Estimate) -> str:
        return signed(figure) if self.has_sign else unsigned(figure)

    @cached_property
    def countings(self) -> tuple[Counting, ...]:
        """Those in which a pass must hold. Most are the same while every answer has a value."""
        measure = self.metric.measure
        lacking = (seen.lacking(measure) | labels.unlabelled(seen, measure) for seen in self.runs)
        differ = self.run.view.method > 2 and any(rows.any() for rows in lacking)
        return (Counting.AS_SEEN, *(own for own in self.metric.countings if differ or own is Counting.TIES_SPLIT))

    @cached_property
    def doubt(self) -> Doubt | None:
        return self.design.doubt(self.metric, self.run)

    @cached_property
    def unchecked(self) -> "Case | None":
        """For a figure of people's, the same gate on the judge's scores of the sets that they did not label."""
        if self.metric.scored_by != "people" or self.run.view.by_judge:
            return None
        rest = [seen.take(numpy.flatnonzero(~labels.drawn(seen, self.metric.measure))) for seen in self.runs]
        return Case(self.design, self.gate, [seen.viewed(by_judge=True) for seen in rest]) if any(rest) else None

    @cached_property
    def labelled_sets(self) -> int | None:
        """How many the figure rests on, if it is people's."""
        if self.metric.scored_by != "people":
            return None
        new = self.sides(Counting.AS_SEEN)[0]
        return len(numpy.unique(new.codes["pair"][labels.drawn(new, self.metric.measure)]))

    def as_compared(self) -> "Case | None":
        """Without the levels that no one in the rows has, or that are too small to count. None if that is all."""
        if (compared := self.design.compared_levels(self.metric, self.run)) is None:
            return self
        levels = [level for level in self.gate.levels or () if level in compared]
        return Case(self.design, self.gate.model_copy(update={"levels": levels}), self.runs) if levels else None

    def sides(self, counting: Counting, by: tuple[str, ...] = ()) -> list[Observations]:
        """The run's observations of the measure, and those of the baseline that pair with them."""
        if not by and counting in self._sides:
            return self._sides[counting]
        new, *olds = (seen.of(self.metric.measure, counting) for seen in self.runs)
        found = [new.split(by) if by else new]
        if olds and new.is_tallied:  # two files of decisions share no one
            found.append(olds[0].split_as(found[0], by) if by else olds[0])
        elif olds:
            # Where the wordings are pooled before pairing, a slice by wording must still be set against its own.
            found = [*shared(olds[0], found[0], [*self.design.paired_on, *["template"] * ("template" in by)])][::-1]
        return found if by else self._sides.setdefault(counting, found)

    def figures(self, counting: Counting = Counting.AS_SEEN, **view: Any) -> dict[str, Estimate]:
        new, *olds = (side.viewed(**view) for side in self.sides(counting))
        if olds:
            return {name: increase(own) for name, [own] in figures.changes(self.metrics, olds[0], new).items()}
        return {name: own for name, [own] in figures.estimates(self.metrics, new).items()}

    def worst_cases(self, tests: int = 1) -> dict[Counting, dict[str, Estimate]]:
        largest, _ = self.assumption
        found = {own: self.figures(own, tests=tests, largest_difference=largest) for own in self.countings}
        # With very few names the reported interval has fewer degrees of freedom, and may be the wider of the two.
        for counting, worst in found.items() if self.names else ():
            reported = self.figures(counting, tests=tests)
            found[counting] = {name: spanning(own, [reported[name]]) for name, own in worst.items()}
        return found

    @cached_property
    def unpaired(self) -> dict[str, str]:
        """By metric, a clause if the clusters that the baseline lacks rule out a pass.

        Those of a random sample are like the paired ones. Where they are shown not to be, the increase must hold with
        what they add to the figure.
        """
        found: dict[str, str] = {}
        if len(self.runs) == 1 or self.run.view.method < 3:
            return found
        if self.run.is_tallied:
            return self._in_new_slices()
        lacked = ~self.run.has("pair", *self.runs[1].counted("pair")[0])
        for counting in self.countings if lacked.any() else ():
            new, increases = self.run.of(self.metric.measure, counting), self.figures(counting)
            whole, halves = (figures.estimates(self.metrics, own) for own in (new, new.divided(lacked.astype(int), 2)))
            for name, (paired, rest) in halves.items():
                if paired.bounds and rest.bounds and (bounds := increases[name].bounds):
                    differ = paired.bounds[0] > rest.bounds[1] or rest.bounds[0] > paired.bounds[1]
                    added = abs(whole[name][0].value or 0) - abs(paired.value or 0)
                    if differ and added > 0 and bounds[1] + added > self.gate.limits[1]:
                        clause = _counted(counting, f"the figure is {signed(rest)} where the baseline has no answers")
                        found.setdefault(name, f"{clause}, and {signed(paired)} where it has")
        return found

    def _in_new_slices(self) -> dict[str, str]:
        """Jobs come and go between two files of decisions. In one that the baseline lacks, all of a lean is new."""
        found: dict[str, str] = {}
        for factor in self.metric.slicings:
            known = self.runs[1].counted(factor)[0]
            new = self.run.among({factor: [level for level in self.run.labels[factor] if level not in known]})
            slices = new.of(self.metric.measure).split([factor])
            slices = slices.viewed(tests=slices.part_count * len(self.metrics))
            for name, leans in figures.estimates(self.metrics, slices).items() if slices.part_count else ():
                for levels, lean in zip(slices.levels_of_parts([factor]), leans, strict=True):
                    if lean.excludes(0) and abs(lean.value or 0) > self.gate.limits[1]:
                        found[name] = f"it is {signed(lean)} for {levels[factor]}, where the baseline has no rows"
        return found

    @cached_property
    def assumption(self) -> tuple[float, str]:
        """How large an unseen set's difference may be, and a sentence on what became of the declared one."""
        if (declared := self.gate.largest_difference) is None:
            return math.inf, ""
        # The declaration is about people's scores. Where they gave none, only the judge can cast doubt on it.
        for counting, seen in product(self.countings, [*self.runs, *(self.unchecked.runs if self.unchecked else ())]):
            sums = cluster_sums(list(self.metrics.values()), seen.of(self.metric.measure, counting).split(["pair"]))
            if (widest := tidy(float(abs(sums[..., 0]).max(initial=0)))) > declared:
                which = "by the judge's scores, a set with no labels" if seen.view.by_judge else "a set"
                refuted = (
                    f"{which} differs by {in_full(widest)}, which refutes largest_difference, so the whole range "
                    "applies"
                )
                return math.inf, f" {sentence(_counted(counting, refuted))}"
        return declared, f" This assumes that no set's difference is larger than {in_full(declared)}."

    @cached_property
    def names(self) -> list[str]:
        """What recurs across the sets and widens the intervals, such as "name" or "image"."""
        attributes = self.metric.parts[1].split(CROSSED) if self.metric.parts else []
        found = names.recurring(self.run, self.design.faces, list(self.design.levels), attributes)
        return [names.in_words(column) for column, several in found.items() if several]


def _counted(counting: Counting, clause: str) -> str:
    return clause if counting is Counting.AS_SEEN else f"with {counting.value}, {clause}"


def is_beyond(gate: Gate, figure: Estimate) -> bool:
    return figure.bounds is not None and (figure.bounds[0] > gate.limits[1] or figure.bounds[1] < gate.limits[0])


def is_within(gate: Gate, figure: Estimate) -> bool:
    return figure.bounds is not None and gate.limits[0] <= figure.bounds[0] and figure.bounds[1] <= gate.limits[1]


def overshoot(gate: Gate, figure: Estimate) -> float:
    """How far its value lies beyond the bound. Within it, that is negative."""
    return math.inf if figure.value is None else max(gate.limits[0] - figure.value, figure.value - gate.limits[1])
