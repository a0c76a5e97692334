"""A run's gates, judged on its stored outcomes."""

from evaluation.benchmarks.registry import benchmark_of
from evaluation.benchmarks.rereading import read_alike
from evaluation.core.request import Gate
from evaluation.core.run import stored_request
from evaluation.gates.decision import decide_levels
from evaluation.gates.results import Decision, GateResult, gate_result
from evaluation.gates.sequential import SequentialGate, SequentialTest, replay
from storage import runs
from storage.records import RunRow
from storage.rows import Cursor

_SEQUENTIAL_REASONS = {
    "fail": "{metric} is {figure}, and the sequential test showed it to be beyond the bound after {pairs:,} pairs.",
    "pass": "{metric} is {figure}, and the sequential test showed it to be within the bound after {pairs:,} pairs.",
    "inconclusive": "A fail elsewhere stopped the run, when this had {pairs:,} pairs and no result.",
}


def deciding_test(cursor: Cursor, run: RunRow) -> SequentialTest | None:
    """The run's sequential test, if it has one that its outcomes decide."""
    test = replay(cursor, run) if stored_request(run).stop_early else None
    return test if test and test.decided else None


def judge(cursor: Cursor, run: RunRow, test: SequentialTest | None) -> list[GateResult]:
    """The gates' results: by the test that decided them, or else by their intervals."""
    request = stored_request(run)
    analysis = benchmark_of(run).analysis
    baseline = runs.find(cursor, run.project, request.baseline) if isinstance(request.baseline, str) else None
    with read_alike(cursor, [baseline, run] if baseline else [run]):
        decisions = [decide_levels(cursor, analysis, run, gate, baseline) for gate in request.gates]
    if test:
        decisions = [
            {level: _overruled(gate, decision, tested[level]) for level, decision in by_level.items()}
            for gate, by_level, tested in zip(request.gates, decisions, test.gates, strict=True)
        ]
    elif run.stopped_early:
        decisions = [{level: _undecided(decision) for level, decision in by_level.items()} for by_level in decisions]
    return list(map(gate_result, request.gates, decisions))


def _overruled(gate: Gate, ordinary: Decision, tested: SequentialGate) -> Decision:
    figure = f"{ordinary.estimate.value or 0:+.3f}"
    reason = _SEQUENTIAL_REASONS[tested.verdict].format(metric=gate.key, figure=figure, pairs=tested.pairs)
    remark = ordinary.remark if tested.verdict == "pass" else ""
    return Decision(verdict=tested.verdict, reason=reason + remark, estimate=ordinary.estimate)


def _undecided(ordinary: Decision) -> Decision:
    """An interval does not hold on a sample that ended when it looked decisive."""
    reason = "The run stopped early, and its answers, as they are read today, do not decide it. Post it again."
    return Decision(verdict="inconclusive", reason=reason, estimate=ordinary.estimate)
