"""What the test knows before it sees any answer."""

import math
from collections.abc import Mapping
from itertools import groupby

from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.grouping import grouped
from evaluation.core.run import stored_manifest
from evaluation.gates.crossing import gates_of
from storage import plans, results
from storage.records import RunRow
from storage.rows import Cursor


class PlanMaxima:
    """The greatest of some figures over the whole plan.

    A run that stops early loses the rest of its plan. It keeps the figures that came from there, to be replayed alike.
    """

    def __init__(self, kept: Mapping[str, float]) -> None:
        # Each with the first position that has it.
        self._greatest = {name: (value, math.inf) for name, value in kept.items()}

    def note(self, name: str, value: float, position: float = math.inf) -> None:
        if name not in self._greatest or value > self._greatest[name][0]:
            self._greatest[name] = value, position

    def get(self, name: str) -> float | None:
        return self._greatest[name][0] if name in self._greatest else None

    def beyond(self, calls: int) -> dict[str, float]:
        return {name: value for name, (value, position) in self._greatest.items() if position >= calls}


class Baseline:
    def __init__(self, cursor: Cursor, run: RunRow) -> None:
        self.run, self.readings = run, results.readings(cursor, run.number)
        self.calls_by_item = grouped((call.item.name, call) for call in plans.load(cursor, run.number))


class Setup:
    def __init__(self, cursor: Cursor, run: RunRow, baseline: RunRow | None, method: int) -> None:
        self.cursor, self.run, self.method = cursor, run, method
        self.gates, self.benchmark, manifest = gates_of(cursor, run, method), benchmark_of(run), stored_manifest(run)
        self.clusters = [
            list(own) for _, own in groupby(plans.load(cursor, run.number), lambda call: call.item.cluster)
        ]
        self.baseline = Baseline(cursor, baseline) if baseline else None
        self.plan_maxima = PlanMaxima(manifest.beyond_the_stop)
        # How many shares of unusable answers the gates depend on. Any one of them can rule out a pass.
        self.shares = sum(
            len(gate.by_each()) * (1 + sum(map(len, self.benchmark.settings[str(gate.setting)].levels.values())))
            for gate in self.gates
        )
        # The run began under a release whose bets were all fixed, and goes on with those.
        self.has_first_bets = manifest.betting_version == 1
