"""What the test knows before it sees any answer."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evaluation.benchmarks.base import Benchmark
from storage.records import Call, Reading, RunRow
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


@dataclass(frozen=True)
class Baseline:
    run: RunRow
    calls_by_item: Mapping[str, Sequence[Call]]
    readings: Mapping[int, Reading]


@dataclass(frozen=True)
class Setup:
    cursor: Cursor
    benchmark: Benchmark
    run: RunRow
    clusters: Sequence[Sequence[Call]]
    baseline: Baseline | None
    plan_maxima: PlanMaxima
    # How many shares of unusable answers the gates depend on. Any one of them can rule out a pass.
    shares: int
    method: int
    # The run began under a release whose bets were all fixed, and goes on with those.
    has_first_bets: bool
