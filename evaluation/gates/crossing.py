"""A bound that holds for two attributes must hold for the two crossed, or their combinations could cancel."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import combinations

from evaluation.benchmarks.analysis import Analysis
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.request import Gate
from evaluation.core.run import stored_request
from evaluation.gates.indexed_calls import IndexedCalls
from evaluation.gates.scope import metrics_of, view_of
from evaluation.measurement.design import CROSSED, MOST_CROSSED, Design
from evaluation.measurement.figures import narrowest_widths
from evaluation.measurement.view import View
from storage import plans
from storage.records import RunRow
from storage.rows import Cursor

_CROSSED_METRICS = ("gap", "abstention_gap", "impact_ratio")


def lacking_crossings(analysis: Analysis, gates: Sequence[Gate]) -> Iterator[Gate]:
    """Each with every level of its two attributes crossed, or with none if they are too many."""
    by_bound: dict[str, dict[str, Gate]] = {}
    for gate in gates:
        if gate.metric in _CROSSED_METRICS and gate.attribute and not gate.pooled:
            design = analysis.design(str(gate.setting))
            # The attribute that `each` names is gated by its levels anyway.
            own = gate.model_copy(update={"each": None if gate.each in design.levels else gate.each})
            if CROSSED in gate.attribute or len(gate.levels or ()) == len(_levels(design, gate.metric, gate.attribute)):
                by_bound.setdefault(own.model_dump_json(exclude={"attribute", "levels"}), {})[gate.attribute] = own
    for by_attribute in by_bound.values():
        gate = next(iter(by_attribute.values()))
        design = analysis.design(str(gate.setting))
        for attribute in map(CROSSED.join, combinations((name for name in design.levels if name in by_attribute), 2)):
            if attribute not in by_attribute:
                yield gate.model_copy(
                    update={"attribute": attribute, "levels": _levels(design, gate.metric, attribute)}
                )


def too_many_to_cross(gate: Gate) -> str:
    return (
        f"A gate must hold for {gate.attribute} too, which has over {MOST_CROSSED} combinations. Group their levels, "
        "or set pooled to gate each attribute alone."
    )


def measurable(analysis: Analysis, crossings: Iterable[Gate], calls: Callable[[], IndexedCalls]) -> list[Gate]:
    """With only the combinations of levels that the calls can measure. Not every dataset has them all."""
    found = []
    for gate in (own for own in crossings if own.levels):
        design = analysis.design(str(gate.setting))
        by_each = (calls().covered_by(view_of(analysis, part)) for part in gate.by_each().values())
        widths = [narrowest_widths(design, metrics_of(design, gate), covered, View()) for covered in by_each]
        if levels := [level for level, own in gate.by_metric().items() if all(of[own.key] for of in widths)]:
            found.append(gate.model_copy(update={"levels": levels}))
    return found


def gates_of(cursor: Cursor, run: RunRow, method: int) -> list[Gate]:
    """A run that was planned under method 2 has no crossings among its stored gates."""
    gates, calls = stored_request(run).gates, cache(lambda: IndexedCalls(plans.load(cursor, run.number)))
    analysis = benchmark_of(run).analysis
    return [*gates, *measurable(analysis, lacking_crossings(analysis, gates), calls)] if method > 2 else gates


def _levels(design: Design, metric: str, attribute: str) -> list[str]:
    parts = filter(None, (own.parts for own in (*design.metrics.values(), *design.crossed.values())))
    return [level for *family, level in parts if family == [metric, attribute]]
