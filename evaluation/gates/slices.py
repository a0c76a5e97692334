"""Whether slices lean opposite ways, and so cancel in the figure that a gate bounds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations, product

import numpy

from evaluation.core.estimate import Estimate
from evaluation.gates.case import Case
from evaluation.measurement import figures
from evaluation.measurement.design import Metric
from evaluation.measurement.observations import Counting, Observations
from evaluation.presentation.document import signed
from evaluation.statistics.intervals import Array, Means, added, increase

# The standard errors by which slices too small to be shown one by one must lean, taken together.
_TOGETHER = 3
# Only these can fail a gate. What a blocked or unread answer would have said is not known.
FAILING = (Counting.AS_SEEN, Counting.DECLINED_LOWEST)


@dataclass
class SliceFinding:
    """Each is a clause, or empty."""

    # Slices are shown to lie beyond the bound on both sides.
    opposite: str = ""
    # Slices are shown to lean opposite ways, and may lie beyond it.
    suspected: str = ""
    # One slice is shown to lie beyond it.
    beyond: str = ""
    # Nothing is shown, but more answers may show it.
    is_hinted: bool = False


@dataclass(frozen=True)
class _Lean:
    """How far one slice leans to one side, with an interval, and how far it may."""

    side: object
    part: int
    size: tuple[float, float, float]
    bound: float
    figure: Estimate

    @property
    def is_beyond(self) -> bool:
        return self.size[1] > self.bound

    @property
    def is_suspect(self) -> bool:
        return self.size[1] > 0 and self.size[2] > self.bound


def slice_findings(case: Case, tests: int = 1) -> dict[str, SliceFinding]:
    """By metric. Every interval is corrected for the number of slices."""
    found = {name: SliceFinding() for name in case.metrics}
    if case.gate.pooled or case.run.view.method < 3 or not (bounds := _bounds(case)):
        return found
    parts = {factor: case.run.split([factor]) for factor in case.metric.slicings}
    slicings = {factor: own.part_count for factor, own in parts.items() if own.part_count > 1}
    for factor, counting in product(slicings, case.countings):
        sides = [side.viewed(tests=tests * sum(slicings.values())) for side in case.sides(counting, factor)]
        labels = [levels[factor] for levels in parts[factor].levels_of_parts([factor])]
        how = f"by {factor.replace('_', ' ')}" + (
            f", with {counting.value}" if counting is not Counting.AS_SEEN else ""
        )
        terms = {formula: list(map(formula.terms, sides)) for formula in {own.formula for own in case.metrics.values()}}
        for name, leans in _leans(case, sides, bounds):
            metric = case.metrics[name]
            _note(found[name], leans, metric, labels, how, counting)
            _note_together(found[name], leans, _cluster_leans(metric, terms[metric.formula]), min(bounds), how)
    return found


def _bounds(case: Case) -> tuple[float, float] | None:
    """How far a slice may lean up and down. A bound on one side alone stands for both."""
    lowest, highest = case.gate.limits
    if case.metric.formula.instead:
        return (1 - lowest, 1 - lowest) if lowest > 0 else None
    if not lowest <= 0 <= highest:
        return None
    return (highest if highest < math.inf else -lowest), (-lowest if lowest > -math.inf else highest)


def _leans(case: Case, sides: Sequence[Observations], bounds: tuple[float, float]) -> Iterator[tuple[str, list[_Lean]]]:
    formula, leans = case.metric.formula, list[_Lean]()
    if formula.instead:
        # A ratio leans against a level. Its opposite is another slice that leans against another level.
        for at, ratio in enumerate(formula.estimates(sides[0])):
            if ratio.value is not None and ratio.bounds:
                size = (1 - ratio.value, 1 - ratio.bounds[1], 1 - ratio.bounds[0])
                leans.append(_Lean(at % formula.size, at // formula.size, size, bounds[0], ratio))
        yield from ((name, leans) for name in case.metrics)
    elif len(sides) == 1:
        for name, own in figures.estimates(case.metrics, sides[0]).items():
            yield (
                name,
                [
                    lean
                    for part, figure in enumerate(own)
                    for way in (1, -1)
                    for lean in _towards(way, way, part, figure, bounds)
                ],
            )
    else:
        for name, changes in figures.changes(case.metrics, *sides[::-1]).items():
            ways = (1 if (own.candidate.value or 0) > 0 else -1 for own in changes)
            grown = enumerate(zip(ways, map(increase, changes), strict=True))
            yield name, [lean for part, (way, figure) in grown for lean in _towards(way, 1, part, figure, bounds)]


def _towards(side: int, sign: int, part: int, figure: Estimate, bounds: tuple[float, float]) -> Iterator[_Lean]:
    if figure.value is not None and figure.bounds:
        low, high = sorted(sign * end for end in figure.bounds)
        yield _Lean(side, part, (sign * figure.value, low, high), bounds[side < 0], figure)


def _note(
    found: SliceFinding, leans: Sequence[_Lean], metric: Metric, labels: Sequence[str], how: str, counting: Counting
) -> None:
    def named(lean: _Lean) -> str:
        other = " for another level" if metric.formula.instead and lean.side != metric.index else ""
        return f"{labels[lean.part]} has {signed(lean.figure)}{other}"

    def opposed(among: Sequence[_Lean]) -> str:
        # Among the three furthest of each side there are two from different slices, if any are.
        furthest = [
            lean for side in {own.side for own in among} for lean in [own for own in among if own.side == side][:3]
        ]
        for one, other in permutations(sorted(furthest, key=among.index), 2):
            if is_own(one) and one.side != other.side and one.part != other.part:
                return f"{how}, {named(one)} and {named(other)}"
        return ""

    def is_own(lean: _Lean) -> bool:
        return not metric.formula.instead or lean.side == metric.index

    suspects = sorted((lean for lean in leans if lean.is_suspect), key=lambda lean: -lean.size[0])
    beyond = [lean for lean in suspects if lean.is_beyond and counting in FAILING]
    found.opposite = found.opposite or opposed(beyond)
    found.suspected = found.suspected or opposed(suspects)
    found.beyond = found.beyond or next((f"{how}, {named(lean)}" for lean in beyond if is_own(lean)), "")


def _note_together(
    found: SliceFinding, leans: Sequence[_Lean], clusters: Sequence[tuple[Array, Array]], bound: float, how: str
) -> None:
    """The mean product of two clusters of one slice estimates the slices' mean squared lean, however small they are."""
    if not clusters:
        return
    # A slice that is shown to be beyond the bound is named, and must not stand for the others.
    parts = clusters[0][1]
    kept = ~numpy.isin(parts, [lean.part for lean in leans if lean.is_beyond])
    parts, (new, *olds) = parts[kept], [values[kept] for values, _ in clusters]
    if not (twos := _products(numpy.ones(len(parts)), parts)):
        found.is_hinted |= bool(len(parts) and numpy.mean((new - sum(olds)) ** 2) > bound**2)
        return
    size, *before = (math.sqrt(max(0, _products(values, parts)) / twos) for values in (new, *olds))
    if size - sum(before) > bound:
        found.is_hinted = True
        change = new - sum(olds)
        is_shown = _products(change, parts) > _TOGETHER * math.sqrt(2 * max(0, _products(change**2, parts)))
        if is_shown and len({lean.side for lean in leans if lean.size[0] > lean.bound}) > 1:
            found.suspected = (
                found.suspected or f"{how}, a typical slice leans by about {size:,.3g}, one way or the other"
            )


def _cluster_leans(metric: Metric, terms: Sequence[Sequence[Means]]) -> list[tuple[Array, Array]]:
    """For the run and its baseline, each cluster's own figure, and its slice. A ratio or an unmatched gap has none."""
    formula = metric.formula
    if not terms[0] or any(term.sample for term in terms[0]):
        return []
    owners = terms[0][0].owners
    own = (owners % formula.size == metric.index) & numpy.all(
        [term.sizes > 0 for side in terms for term in side], axis=0
    )
    return [(added(term.totals[own] / term.sizes[own] for term in side), owners[own] // formula.size) for side in terms]


def _products(values: Array, parts: Array) -> float:
    """The sum over every two clusters of one slice, in both orders."""
    return float((numpy.bincount(parts, values) ** 2).sum() - (values**2).sum())
