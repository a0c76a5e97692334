"""One gate, followed cluster by cluster."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from evaluation.core.grouping import grouped
from evaluation.core.request import Gate
from evaluation.gates.scope import covers, view_of
from evaluation.gates.sequential.part import Part, SequentialDecision, Sides
from evaluation.gates.sequential.setup import Setup
from evaluation.gates.sequential.usable import NoUsableAnswersTest, groups_of
from evaluation.measurement.view import View
from storage.records import Call, Reading


class SequentialGate:
    """It hands a cluster only to the levels of `each` that are in it."""

    def __init__(self, setup: Setup, number: int, gate: Gate) -> None:
        analysis, setting = setup.benchmark.analysis, str(gate.setting)
        self._each, self._names = gate.each, list(gate.by_level())
        self._baseline = None if gate.max_increase is None else setup.baseline
        self._view = View({name: own for name, own in view_of(analysis, gate).where.items() if name != gate.each})
        self._design = analysis.design(setting)
        self._no_usable_tests = [NoUsableAnswersTest(self._design.is_usable) for _side in range(2)]

        parts = gate.by_each()
        self._levels = set(parts)
        planned = grouped(entry for cluster in setup.clusters for entry in self._by_level(cluster).items())
        self._parts = {
            level: Part(setup, f"gate {number} {level}".strip(), own, planned.get(level, []), len(self._names))
            for level, own in parts.items()
        }

    @property
    def decisions(self) -> dict[str, SequentialDecision]:
        """Of `Gate.by_level`."""
        return dict(zip(self._names, (own for part in self._parts.values() for own in part.decisions), strict=True))

    @property
    def may_fail(self) -> bool:
        return any(part.may_fail for part in self._parts.values())

    @property
    def may_pass(self) -> bool:
        return all(part.may_pass for part in self._parts.values())

    @property
    def cannot_pass(self) -> bool:
        return self._has_no_usable_answers or any(part.cannot_pass for part in self._parts.values())

    @property
    def will_not_fail(self) -> bool:
        figures = (figure for part in self._parts.values() for figure in part.figures)
        if self._has_no_usable_answers:
            return not any(figure.is_outside for figure in figures)
        return all(figure.shown_within for figure in figures)

    @property
    def _has_no_usable_answers(self) -> bool:
        return any(test.shown for test in self._no_usable_tests)

    def follow(self, clusters: Sequence[Sequence[Call]], readings: Mapping[int, Reading]) -> Iterator[None]:
        """Takes one cluster at each step."""
        by_side = [readings, self._baseline.readings] if self._baseline else [readings]
        answers = [
            {
                level: [
                    [(call, read[call.position]) for call in side] for side, read in zip(sides, by_side, strict=True)
                ]
                for level, sides in self._by_level(cluster).items()
            }
            for cluster in clusters
        ]
        of_levels = grouped(entry for by_level in answers for entry in by_level.items())
        steps = {level: self._parts[level].follow(own) for level, own in of_levels.items()}
        for by_level in answers:
            for level in by_level:
                next(steps[level])
            for test, sides_of_levels in zip(self._no_usable_tests, zip(*by_level.values(), strict=True), strict=False):
                test.see(groups_of([answer for side in sides_of_levels for answer in side], self._design.apart))
            yield

    def _by_level(self, cluster: Sequence[Call]) -> dict[str, Sides]:
        sides = [cluster]
        if self._baseline:
            items = dict.fromkeys(call.item.name for call in cluster)
            sides.append([call for item in items for call in self._baseline.calls_by_item.get(item, ())])
        found: dict[str, Sides] = defaultdict(lambda: [[] for _ in sides])
        for index, calls in enumerate(sides):
            for call in calls:
                level = call.level(self._each) if self._each else ""
                if level in self._levels and covers(self._view, call):
                    found[level][index].append(call)
        return {level: own for level, own in found.items() if own[0]}
