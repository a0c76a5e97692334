"""The test behind `stop_early`, which follows the gates pair by pair."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.registry import benchmark_of
from evaluation.benchmarks.usability import MOST_UNUSABLE, too_unusable
from evaluation.core.request import Gate
from evaluation.core.run import Verdict, stored_request
from evaluation.gates.decision import covers, view_of
from evaluation.statistics.betting import Bettor, MeanOfTwoBettor
from storage import plans, results
from storage.records import Call, Reading, RunRow
from storage.rows import Cursor
from storage.sums import variables_by_kind

Answers = Sequence[tuple[Call, Reading]]


class SequentialGate:
    """Tests the very figure that the report gives: its metric, and each answer's part in it by the report's SQL."""

    def __init__(self, cursor: Cursor, benchmark: Benchmark, gate: Gate, tests: int, calls: Sequence[Call]) -> None:
        analysis = benchmark.analysis
        definition = analysis.metrics(str(gate.setting))[gate.key].sequential
        assert definition, "planning refuses any other gate"
        query, self._metric = definition
        self._factors = query.factors
        levels = {factor: list({call.level(factor) for call in calls}) for factor in self._factors}
        self._variables = variables_by_kind(cursor, query, {"outcome": benchmark.outcomes, **levels})
        self._setting = benchmark.settings[str(gate.setting)]
        self._view = view_of(analysis, gate)
        self._limits = gate.limits

        bounds = [
            (outwards, bound) for outwards, bound in zip((-1, 1), gate.limits, strict=True) if math.isfinite(bound)
        ]
        self._beyond = [MeanOfTwoBettor(outwards, bound, tests) for outwards, bound in bounds]
        self._within = [MeanOfTwoBettor(-outwards, bound) for outwards, bound in bounds]
        # Looked at again and again, a share of unusable answers just over the limit would sooner or later dip under it.
        self._mostly_usable = Bettor()
        self._totals = dict.fromkeys(query.variables, 0.0)
        self._calls = self._unusable = self._most_in_an_order = self.pairs = 0

    @property
    def verdict(self) -> Verdict:
        """A bet stays won, so the figure as it now stands must agree with it."""
        if (value := self._metric.value(self._totals)) is None:
            return "inconclusive"
        if not self._limits[0] <= value <= self._limits[1]:
            return "fail" if any(bettor.won for bettor in self._beyond) else "inconclusive"
        shown = self._mostly_usable.won and all(bettor.won for bettor in self._within)
        return "pass" if shown and not too_unusable(self._unusable / self._calls) else "inconclusive"

    def see_pair(self, answers: Answers) -> None:
        by_order: dict[tuple[str, ...], list[Reading]] = {}
        for call, reading in answers:
            if covers(self._view, call):
                by_order.setdefault(tuple(map(call.level, self._factors)), []).append(reading)
        if not by_order:
            return
        self.pairs += 1
        self._most_in_an_order = max(self._most_in_an_order, *map(len, by_order.values()))
        sums: Counter[str] = Counter()
        for order, readings in by_order.items():
            self._see_usability(readings)
            for reading in readings:
                sums.update(self._variables[reading.outcome, *order])
        self._see_sums(sums)

    def _see_usability(self, readings: Sequence[Reading]) -> None:
        """Repeats and templates on one image tend to fail together, so they make one bet."""
        unusable = sum(not self._setting.is_usable(reading.outcome, reading.note) for reading in readings)
        self._calls += len(readings)
        self._unusable += unusable
        self._mostly_usable.see(
            [(MOST_UNUSABLE * len(readings) - unusable) / (1 - MOST_UNUSABLE) / self._most_in_an_order]
        )

    def _see_sums(self, sums: Mapping[str, float]) -> None:
        # Any weights that are fixed beforehand keep the bets fair. These even out the orders, to win sooner.
        seen = [self._totals[ratio.x] + self._most_in_an_order for ratio in self._metric.ratios]
        weights = [min(seen) / own / self._most_in_an_order for own in seen]
        ys = [weight * sums[ratio.y] for weight, ratio in zip(weights, self._metric.ratios, strict=True)]
        xs = [weight * sums[ratio.x] for weight, ratio in zip(weights, self._metric.ratios, strict=True)]
        for bettor in (*self._beyond, *self._within):
            bettor.see(ys, xs)
        for name in self._totals:
            self._totals[name] += sums[name]


class SequentialTest:
    """Takes pairs in planned order, whatever the order in which their answers arrive."""

    def __init__(self, gates: Sequence[Mapping[str, SequentialGate]], calls: Sequence[Call]) -> None:
        # For each of the run's gates, by level.
        self.gates = gates
        self._pairs = [list(pair) for _, pair in groupby(calls, key=lambda call: call.item.cluster)][::-1]
        self._readings: dict[int, Reading] = {}
        # The number of calls in the pairs taken so far.
        self.calls_taken = 0
        self.decided = False

    @property
    def end_of_next_pair(self) -> int:
        return self._pairs[-1][-1].position if self._pairs else self.calls_taken

    def note(self, position: int, reading: Reading) -> None:
        self._readings[position] = reading
        while not self.decided and self._pairs and all(call.position in self._readings for call in self._pairs[-1]):
            pair = [(call, self._readings.pop(call.position)) for call in self._pairs.pop()]
            self.calls_taken += len(pair)
            verdicts = set()
            for levels in self.gates:
                for gate in levels.values():
                    gate.see_pair(pair)
                    verdicts.add(gate.verdict)
            self.decided = "fail" in verdicts or verdicts == {"pass"}


def replay(cursor: Cursor, run: RunRow) -> SequentialTest:
    """The test as far as the stored outcomes take it."""
    benchmark, calls = benchmark_of(run), plans.load(cursor, run.number)
    gates = [
        {level: SequentialGate(cursor, benchmark, own, len(levels), calls) for level, own in levels.items()}
        for levels in map(Gate.by_level, stored_request(run).gates)
    ]
    test = SequentialTest(gates, calls)
    for position, reading in results.readings(cursor, run.number).items():
        test.note(position, reading)
    return test
