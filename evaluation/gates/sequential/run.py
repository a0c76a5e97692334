"""A run's gates together, and when they end it."""

from collections import deque
from collections.abc import Mapping, Sequence
from itertools import islice, takewhile

from evaluation.benchmarks.rereading import read_alike
from evaluation.core.run import Verdict
from evaluation.gates.scope import baseline_of
from evaluation.gates.sequential.gate import SequentialGate
from evaluation.gates.sequential.setup import Setup
from evaluation.measurement.view import METHOD_VERSION
from storage import results
from storage.records import Call, Reading, RunRow
from storage.rows import Cursor

_CLUSTERS_AT_ONCE = 200
# A look at all the answers so far takes long, so the next one waits until there are this many times as many.
_NEXT_LOOK = 1.05


class SequentialTest:
    """Takes clusters in planned order, whatever the order in which their answers arrive."""

    def __init__(self, setup: Setup, *, has_calls_to_save: bool) -> None:
        # One for each of the run's gates, unless it needs a baseline that is gone.
        self.gates = [
            SequentialGate(setup, number, gate) if gate.max_increase is None or setup.baseline else None
            for number, gate in enumerate(setup.gates, 1)
        ]
        self._plan_maxima, self._was_cut = setup.plan_maxima, setup.run.stopped_early
        self._may_give_up = has_calls_to_save or self._was_cut
        self._clusters = deque(setup.clusters)
        self._readings: dict[int, Reading] = {}
        self._first_missing, self._next_look = 0, 0.0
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

    def end_of_round(self, start: int, calls: int, items: int) -> int | None:
        """The position after the clusters from `start` that have so many calls and items. None if too few are left."""
        names: set[str] = set()
        for cluster in (own for own in self._clusters if own[0].position >= start):
            names.update(call.item.name for call in cluster)
            if len(names) >= items and cluster[-1].position + 1 >= start + calls:
                return cluster[-1].position + 1
        return None

    @property
    def beyond_the_stop(self) -> dict[str, float]:
        return self._plan_maxima.beyond(self.calls_taken)

    def note(self, readings: Mapping[int, Reading]) -> None:
        """By position."""
        self._readings |= {position: own for position, own in readings.items() if position >= self.calls_taken}
        while self._first_missing in self._readings:
            self._first_missing += 1
        while not self.decided and (ready := self._ready()):
            steps = [gate.follow(ready, self._readings) for gate in filter(None, self.gates)]
            for _ in ready:
                for step in steps:
                    next(step)
                self.calls_taken += len(self._clusters.popleft())
                # A run is cut only once. However its answers are read later, it is judged on all that it kept.
                if not (self._was_cut and self._clusters):
                    self.verdict = self._verdict()
                if self.decided:
                    return
            for call in (call for cluster in ready for call in cluster):
                del self._readings[call.position]

    def _ready(self) -> list[Sequence[Call]]:
        upcoming = islice(self._clusters, _CLUSTERS_AT_ONCE)
        return list(takewhile(lambda cluster: cluster[-1].position < self._first_missing, upcoming))

    def _verdict(self) -> Verdict | None:
        gates = list(filter(None, self.gates))
        are_all = len(gates) == len(self.gates)
        may_pass = are_all and all(gate.may_pass for gate in gates)
        if self.calls_taken >= self._next_look and (looked_at := [gate for gate in gates if may_pass or gate.may_fail]):
            self._next_look = _NEXT_LOOK * self.calls_taken
            verdicts = {decision.verdict for gate in looked_at for decision in gate.decisions.values()}
            if "fail" in verdicts or (may_pass and verdicts == {"pass"}):
                return "fail" if "fail" in verdicts else "pass"
        may_give_up = are_all and self._may_give_up
        if may_give_up and all(gate.will_not_fail for gate in gates) and any(gate.cannot_pass for gate in gates):
            return "inconclusive"
        return None


def replay(cursor: Cursor, run: RunRow, method: int = METHOD_VERSION) -> SequentialTest:
    """The test as far as the stored outcomes take it."""
    old = baseline_of(cursor, run)
    with read_alike(cursor, [old, run] if old else [run]):
        setup, readings = Setup(cursor, run, old, method), results.readings(cursor, run.number)
        test = SequentialTest(setup, has_calls_to_save=len(readings) < sum(map(len, setup.clusters)))
    test.note(readings)
    return test
