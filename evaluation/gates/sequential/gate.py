"""One gate, followed cluster by cluster."""

from collections import defaultdict
from collections.abc import Sequence

from evaluation.benchmarks.analysis import View
from evaluation.core.request import Gate
from evaluation.gates.decision import covers, view_of
from evaluation.gates.sequential.part import Part, Sides, Standing
from evaluation.gates.sequential.setup import Setup
from evaluation.gates.sequential.usable import BarrenTest, grouped
from storage.records import Call, Reading


class SequentialGate:
    """It hands a cluster only to the levels of `each` that are in it."""

    def __init__(self, setup: Setup, number: int, gate: Gate) -> None:
        analysis, setting = setup.benchmark.analysis, str(gate.setting)
        self._each, self._names = gate.each, list(gate.by_level())
        self._baseline = None if gate.max_increase is None else setup.baseline
        self._view = View({name: own for name, own in view_of(analysis, gate).where.items() if name != gate.each})
        self._follower = analysis.follower(setup.cursor, setting, [own.key for own in gate.by_metric().values()])
        self._barren = [BarrenTest(setup.benchmark.settings[setting]) for _side in range(2)]

        parts = gate.by_each()
        self._levels = set(parts)
        planned = defaultdict(list)
        for cluster in setup.clusters:
            for level, sides in self._by_level(cluster).items():
                planned[level].append(sides)
        self._parts = {
            level: Part(setup, f"gate {number} {level}".strip(), own, self._follower, planned[level], len(self._names))
            for level, own in parts.items()
        }

    @property
    def standings(self) -> dict[str, Standing]:
        """Of `Gate.by_level`."""
        return dict(zip(self._names, (own for part in self._parts.values() for own in part.standings), strict=True))

    @property
    def fails(self) -> bool:
        return any(part.fails for part in self._parts.values())

    @property
    def passes(self) -> bool:
        return all(part.passes for part in self._parts.values())

    @property
    def cannot_pass(self) -> bool:
        return self._is_barren or any(part.cannot_pass for part in self._parts.values())

    @property
    def will_not_fail(self) -> bool:
        figures = (figure for part in self._parts.values() for figure in part.figures)
        if self._is_barren:
            return not any(figure.is_outside for figure in figures)
        return all(figure.shown_within for figure in figures)

    @property
    def _is_barren(self) -> bool:
        return any(test.shown for test in self._barren)

    def see(self, cluster: Sequence[Call], readings: dict[int, Reading]) -> None:
        by_side = [readings, self._baseline.readings] if self._baseline else [readings]
        in_all: list[list[tuple[Call, Reading]]] = [[] for _ in self._barren]
        for level, sides in self._by_level(cluster).items():
            answers = [
                [(call, read[call.position]) for call in side] for side, read in zip(sides, by_side, strict=True)
            ]
            self._parts[level].see(answers)
            for index, side in enumerate(answers):
                in_all[index] += side
        for test, side in zip(self._barren, in_all, strict=True):
            test.see(grouped(side, self._follower.apart))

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
