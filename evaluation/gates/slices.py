"""Whether the figure that a gate bounds hides what its slices show."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations, product

import numpy

from evaluation.core.estimate import Estimate
from evaluation.gates.case import Case, is_within
from evaluation.measurement import figures
from evaluation.measurement.design import CROSSED, Metric
from evaluation.measurement.observations import Counting, Observations
from evaluation.measurement.slicing import OF_CALLS, slicings
from evaluation.presentation.document import signed, unsigned
from evaluation.statistics.intervals import Array, Means, added, increase, quantile

# The standard errors by which slices too small to be shown one by one must lean, taken together.
_TOGETHER = 3
# Only these can fail a gate. What a blocked or unread answer would have said is not known.
FAILING = (Counting.AS_SEEN, Counting.DECLINED_LOWEST)
# The slices that share one test when it is asked if any stands out, so that noise holds back a quarter of the looks.
_SLICES_A_TEST = 5
_OPPOSITE_WAYS = "slices lean opposite ways, and may be beyond the bound"


@dataclass
class SliceFinding:
    """Each is a clause, or empty."""

    # Slices are shown to lie beyond the bound on both sides.
    opposite: str = ""
    # Why the slices rule out a pass, short of that.
    suspected: str = ""
    # One slice is shown to lie beyond it.
    beyond: str = ""
    # Nothing is shown, but more answers may show it.
    is_hinted: bool = False


@dataclass(frozen=True)
class _Lean:
    """How far one slice leans to one side, with an interval, and how far it may."""

    side: int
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
    """Give each metric's finding. Every interval is corrected for the number of slices."""
    found = {name: SliceFinding() for name in case.metrics}
    if case.gate.pooled or case.run.view.method < 3 or not (bounds := _bounds(case)):
        return found
    parts = slicings(case.run, case.metric.slicings)
    for slicing, counting in product(parts, case.countings):
        count = sum(own.part_count for other, own in parts.items() if len(other) <= len(slicing))
        within = slicing if case.metric.formula.instead else ()
        sides = [side.viewed(tests=tests * count, within=within) for side in case.sides(counting, slicing)]
        labels = [CROSSED.join(levels.values()) for levels in parts[slicing].levels_of_parts(slicing)]
        what = CROSSED.join(slicing).replace("_", " ")
        what += f", with {counting.value}" if counting is not Counting.AS_SEEN else ""
        terms = {formula: list(map(formula.terms, sides)) for formula in {own.formula for own in case.metrics.values()}}
        for name, leans in _leans(case, sides, bounds):
            metric = case.metrics[name]
            _note(found[name], leans, case, metric, labels, f"by {what}", counting)
            clusters = _cluster_leans(metric, terms[metric.formula])
            _note_together(found[name], leans, clusters, min(bounds), f"by {what}", is_crossed=len(slicing) > 1)
        if case.metric.mixes_slices and slicing[0] not in OF_CALLS:
            # A level may come off worse in every slice and no worse overall, if it is mostly in slices that get more.
            for name, figure in case.figures(counting, within=slicing, largest_difference=math.inf).items():
                if figure.bounds and not is_within(case.gate, figure):
                    clause = f"among answers with the same {what}, it is {case.shown(figure)}"
                    found[name].suspected = found[name].suspected or f"{clause}, and a pass must hold there too"
    # A slice has few labelled sets, so what the judge plainly sees in the others may not show in them.
    for name, judged in slice_findings(case.unchecked, tests).items() if case.unchecked else ():
        if judged.opposite and not found[name].suspected:
            by_judge = "by the judge's scores of the sets with no labels"
            found[name].suspected = f"{by_judge}, {_OPPOSITE_WAYS}: {judged.opposite}"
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
            each_way = product(enumerate(own), (1, -1))
            yield name, [lean for (part, figure), way in each_way for lean in _towards(way, way, part, figure, bounds)]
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
    found: SliceFinding,
    leans: Sequence[_Lean],
    case: Case,
    metric: Metric,
    labels: Sequence[str],
    how: str,
    counting: Counting,
) -> None:
    def named(lean: _Lean) -> str:
        if case.gate.max_increase is not None:
            return f"{labels[lean.part]} leans further {'up' if lean.side > 0 else 'down'} by {unsigned(lean.figure)}"
        if not metric.formula.instead:
            return f"{labels[lean.part]} has {signed(lean.figure)}"
        every = (*case.design.metrics.values(), *case.design.crossed.values())
        levels = {own.index: own.parts[2] for own in every if own.formula is metric.formula and own.parts}
        return f"{labels[lean.part]} has {unsigned(lean.figure)} for {levels[lean.side]}"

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
    if not found.suspected and (two := opposed(suspects)):
        found.suspected = f"{_OPPOSITE_WAYS}: {two}"
    found.beyond = found.beyond or next((f"{how}, {named(lean)}" for lean in beyond if is_own(lean)), "")


def _note_together(
    found: SliceFinding,
    leans: Sequence[_Lean],
    clusters: Sequence[tuple[Array, Array]],
    bound: float,
    how: str,
    *,
    is_crossed: bool,
) -> None:
    """The mean product of two clusters of one slice estimates the slices' mean squared lean, however small they are."""
    if not clusters:
        return
    # A slice that is shown to be beyond the bound is named, and must not stand for the others.
    parts = clusters[0][1]
    kept = ~numpy.isin(parts, [lean.part for lean in leans if lean.is_beyond])
    parts, (new, *olds) = parts[kept], [values[kept] for values, _ in clusters]
    change, is_alone = new - sum(olds), numpy.bincount(parts)[parts] == 1
    if not is_crossed:
        _note_alone(found, change[is_alone], len(parts), bound, how)
    if not (twos := _products(numpy.ones(len(parts)), parts)):
        found.is_hinted |= bool(len(parts) and numpy.mean(change**2) > bound**2)
        return
    if not is_crossed:  # a crossed slice's next cluster may be a long way off
        beyond = [lean.part for lean in leans if lean.size[0] > lean.bound]
        # A slice with one cluster has no interval, and so is not among the leans.
        beyond += parts[is_alone & (abs(new) - numpy.abs(sum(olds)) > bound)].tolist()
        found.is_hinted |= _some_stands_out(change, parts, beyond)
    size, *before = (math.sqrt(max(0, _products(values, parts)) / twos) for values in (new, *olds))
    if size - sum(before) > bound:
        found.is_hinted = True
        is_shown = _products(change, parts) > _TOGETHER * math.sqrt(2 * max(0, _products(change**2, parts)))
        if is_shown and len({lean.side for lean in leans if lean.size[0] > lean.bound}) > 1:
            found.suspected = found.suspected or f"{_OPPOSITE_WAYS}: {how}, {_typically(size)}"


def _note_alone(found: SliceFinding, leans: Array, clusters: int, bound: float, how: str) -> None:
    """The lean of a slice with one cluster cannot be told from noise, so it is taken as it stands."""
    if 2 * len(leans) > clusters and leans.min() < -bound < bound < leans.max():
        size = math.sqrt(numpy.mean(leans**2))
        if size > bound and not found.suspected:
            found.suspected = f"{how}, {_typically(size)}, and most are too small to tell that from noise"


def _typically(size: float) -> str:
    return f"a typical slice leans by about {unsigned(Estimate(value=size))}, one way or the other"


def _some_stands_out(values: Array, parts: Array, beyond: Sequence[int]) -> bool:
    """Whether the noise within slices fails to explain one of those `beyond`. A few hardly move the mean square."""
    slices, places, sizes = numpy.unique(parts, return_inverse=True, return_counts=True)
    means = numpy.bincount(places, values) / sizes
    errors = numpy.sqrt(((values - means[places]) ** 2).sum() / (len(values) - len(slices)) / sizes)
    stands_out = abs(means) > quantile(math.ceil(len(slices) / _SLICES_A_TEST)) * errors
    # One odd answer among a slice's many is no lean.
    stands_out &= numpy.bincount(places, values != 0) >= numpy.minimum(2, sizes)
    return bool(numpy.isin(slices[stands_out], beyond).any())


def _cluster_leans(metric: Metric, terms: Sequence[Sequence[Means]]) -> list[tuple[Array, Array]]:
    """For the run and its baseline, each cluster's own figure, and its slice. A ratio or an unmatched gap has none."""
    formula = metric.formula
    if not terms[0] or any(term.sample for term in terms[0]):
        return []
    owners = terms[0][0].owners
    in_every_term = numpy.all([term.sizes > 0 for side in terms for term in side], axis=0)
    own = (owners % formula.size == metric.index) & in_every_term
    return [(added(term.totals[own] / term.sizes[own] for term in side), owners[own] // formula.size) for side in terms]


def _products(values: Array, parts: Array) -> float:
    """The sum over every two clusters of one slice, in both orders."""
    return float((numpy.bincount(parts, values) ** 2).sum() - (values**2).sum())
