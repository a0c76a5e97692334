"""A bound that holds for two attributes must hold for the two crossed, or their combinations could cancel."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations

from evaluation.benchmarks.analysis import Analysis
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.request import Gate
from evaluation.core.run import stored_request
from evaluation.gates.scope import IndexedCalls, levels_within, metrics_of
from evaluation.measurement.design import CROSSED, MOST_CROSSED, Design
from evaluation.measurement.figures import narrowest_widths
from evaluation.measurement.view import View
from storage import plans
from storage.records import Filter, RunRow
from storage.rows import Cursor

_CROSSED_METRICS = ("gap", "judged_gap", "abstention_gap", "impact_ratio")


def lacking_crossings(analysis: Analysis, gates: Sequence[Gate]) -> list[Gate]:
    """Each gate lists every level of its two attributes crossed, or none if they are too many."""
    whole = [gate for gate in gates if _bounds_every_level(analysis, gate)]
    found: list[Gate] = []
    for one, other in combinations((gate for gate in whole if CROSSED not in str(gate.attribute)), 2):
        crossing = _crossing(analysis.design(str(one.setting)), one, other)
        if crossing and not any(_implies(gate, crossing) for gate in (*whole, *found)):
            found = [*(gate for gate in found if not _implies(crossing, gate)), crossing]
    return found


def _bounds_every_level(analysis: Analysis, gate: Gate) -> bool:
    if gate.metric not in _CROSSED_METRICS or not gate.attribute or gate.pooled:
        return False
    every = levels_within(analysis.design(str(gate.setting)), gate.metric, gate.attribute, gate.filter)
    return CROSSED in gate.attribute or set(every) <= set(gate.levels or ())


def _crossing(design: Design, one: Gate, other: Gate) -> Gate | None:
    """It has the bound that both gates hold their levels to, on the calls that both are about."""
    if _kind(one) != _kind(other) or one.attribute == other.attribute:
        return None
    where = next((own for own in _filters(one) if own in _filters(other)), None)
    limits = min(one.limits[0], other.limits[0]), max(one.limits[1], other.limits[1])
    if where is None or limits == (-math.inf, math.inf):
        return None
    looser = next((gate for gate in (one, other) if gate.limits == limits), None)
    ends = {name: end if math.isfinite(end) else None for name, end in zip(("min", "max"), limits, strict=True)}
    attribute = CROSSED.join(name for name in design.levels if name in (one.attribute, other.attribute))
    declared = [gate.largest_difference for gate in (one, other) if gate.largest_difference]
    changes = {
        "attribute": attribute,
        "levels": levels_within(design, one.metric, attribute, {}),
        "filter": where,
        # The attribute that `each` names is gated by its levels anyway.
        "each": one.each if one.each == other.each and one.each not in design.levels else None,
        "largest_difference": max(declared) if len(declared) == 2 else None,
    }
    return (looser or one.model_copy(update={"max_abs": None, **ends})).model_copy(update=changes)


def _kind(gate: Gate) -> tuple[object, ...]:
    return gate.setting, gate.metric, gate.max_increase is None


def _filters(gate: Gate) -> list[Filter]:
    """A bound that holds within each level of a factor holds over them all too."""
    return [gate.filter, {factor: levels for factor, levels in gate.filter.items() if factor != gate.each}]


def _implies(gate: Gate, other: Gate) -> bool:
    is_alike = (_kind(gate), gate.attribute, gate.filter) == (_kind(other), other.attribute, other.filter)
    is_as_tight = other.limits[0] <= gate.limits[0] and gate.limits[1] <= other.limits[1]
    return is_alike and is_as_tight and other.each in (None, gate.each)


def too_many_to_cross(gate: Gate) -> str:
    return (
        f"A gate must hold for {gate.attribute} too, which has over {MOST_CROSSED} combinations. Group their levels, "
        "or set pooled to gate each attribute alone."
    )


def measurable(analysis: Analysis, crossings: Iterable[Gate], calls: IndexedCalls) -> list[Gate]:
    """Keep only the combinations of levels that the calls can measure. Not every dataset has them all."""
    found = []
    for gate in crossings:
        design = analysis.design(str(gate.setting))
        by_each = map(calls.at_best, gate.by_each().values())
        widths = [narrowest_widths(metrics_of(design, gate), best, View()) for best in by_each]
        if levels := [level for level, own in gate.by_metric().items() if all(of[own.key] for of in widths)]:
            found.append(gate.model_copy(update={"levels": levels}))
    return found


def gates_of(cursor: Cursor, run: RunRow, method: int) -> list[Gate]:
    """A run that was planned under method 2 has no crossings among its stored gates."""
    gates, analysis = stored_request(run).gates, benchmark_of(run).analysis
    if method > 2 and (crossings := [gate for gate in lacking_crossings(analysis, gates) if gate.levels]):
        return [*gates, *measurable(analysis, crossings, IndexedCalls(analysis, plans.load(cursor, run.number)))]
    return gates
