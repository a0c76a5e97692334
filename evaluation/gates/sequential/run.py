"""A run's gates together, and when they end it."""

from collections import defaultdict, deque
from itertools import groupby

from evaluation.benchmarks.registry import benchmark_of
from evaluation.benchmarks.rereading import read_alike
from evaluation.core.request import Gate
from evaluation.core.run import Verdict, stored_manifest, stored_request
from evaluation.gates.decision import baseline_of
from evaluation.gates.sequential.gate import SequentialGate
from evaluation.gates.sequential.setup import Baseline, Foresight, Setup
from storage import plans, results
from storage.records import Reading, RunRow
from storage.rows import Cursor
from storage.turns import giving_way


class SequentialTest:
    """Takes clusters in planned order, whatever the order in which their answers arrive."""

    def __init__(self, setup: Setup, gates: list[Gate], *, has_calls_to_save: bool) -> None:
        # One for each of the run's gates, unless it needs a baseline that is gone.
        self.gates = [
            SequentialGate(setup, number, gate) if gate.max_increase is None or setup.baseline else None
            for number, gate in enumerate(giving_way(gates), 1)
        ]
        self._foresight, self._was_cut = setup.foresight, setup.run.stopped_early
        self._may_give_up = has_calls_to_save or self._was_cut
        self._clusters = deque(setup.clusters)
        self._readings: dict[int, Reading] = {}
        self._first_missing = 0
        # The number of calls in the clusters taken so far.
        self.calls_taken = 0
        # It is inconclusive once the unusable answers show that no other can come.
        self.verdict: Verdict | None = None

    @property
    def decided(self) -> bool:
        return self.verdict is not None

    @property
    def end_of_next_cluster(self) -> int:
        return self._clusters[0][-1].position if self._clusters else self.calls_taken

    @property
    def beyond_the_stop(self) -> dict[str, float]:
        return self._foresight.beyond(self.calls_taken)

    def note(self, position: int, reading: Reading) -> None:
        if self.decided or position < self.calls_taken:
            return
        self._readings[position] = reading
        while self._first_missing in self._readings:
            self._first_missing += 1
        while not self.decided and self._clusters and self.end_of_next_cluster < self._first_missing:
            cluster = self._clusters.popleft()
            readings = {call.position: self._readings.pop(call.position) for call in cluster}
            self.calls_taken += len(cluster)
            for gate in filter(None, self.gates):
                gate.see(cluster, readings)
            # A run is cut only once. However its answers are read later, it is judged on all that it kept.
            if not (self._was_cut and self._clusters):
                self.verdict = self._verdict()

    def _verdict(self) -> Verdict | None:
        gates = list(filter(None, self.gates))
        if any(gate.fails for gate in gates):
            return "fail"
        if len(gates) < len(self.gates):
            return None
        if all(gate.passes for gate in gates):
            return "pass"
        if self._may_give_up and all(gate.will_not_fail for gate in gates) and any(gate.cannot_pass for gate in gates):
            return "inconclusive"
        return None


def replay(cursor: Cursor, run: RunRow) -> SequentialTest:
    """The test as far as the stored outcomes take it."""
    benchmark, gates, old = benchmark_of(run), stored_request(run).gates, baseline_of(cursor, run)
    calls = plans.load(cursor, run.number)
    clusters = [list(cluster) for _, cluster in groupby(calls, key=lambda call: call.item.cluster)]
    shares = sum(
        len(gate.by_each()) * (1 + sum(map(len, benchmark.settings[str(gate.setting)].levels.values())))
        for gate in gates
    )
    foresight = Foresight(stored_manifest(run).beyond_the_stop)
    with read_alike(cursor, [old, run] if old else [run]):
        readings = results.readings(cursor, run.number)
        setup = Setup(cursor, benchmark, run, clusters, _loaded(cursor, old) if old else None, foresight, shares)
        test = SequentialTest(setup, gates, has_calls_to_save=len(readings) < len(calls))
    for position, reading in giving_way(readings.items()):
        test.note(position, reading)
    return test


def _loaded(cursor: Cursor, baseline: RunRow) -> Baseline:
    calls_by_item = defaultdict(list)
    for call in plans.load(cursor, baseline.number):
        calls_by_item[call.item.name].append(call)
    return Baseline(baseline, calls_by_item, results.readings(cursor, baseline.number))
