"""A run's gates, judged on its stored outcomes."""

from evaluation.benchmarks.registry import benchmark_of
from evaluation.benchmarks.rereading import read_alike
from evaluation.core.request import Gate
from evaluation.core.run import Verdict, stored_request
from evaluation.gates.decision import ALLOWED, baseline_of, decide_levels, figure_name
from evaluation.gates.results import Decision, GateResult, gate_result
from evaluation.gates.sequential import SequentialTest, Standing, replay
from storage import runs
from storage.records import RunRow
from storage.rows import Cursor
from storage.turns import giving_way

# For a gate that the test had not decided, by the run's verdict.
_UNDECIDED = {
    "fail": "A fail elsewhere stopped the run, when this had {seen} and no result.",
    "inconclusive": "Unusable answers elsewhere stopped the run, when this had {seen} and no result.",
    None: "The run stopped early, and its answers, as they are read today, do not decide it. Post it again.",
}


def deciding_test(cursor: Cursor, run: RunRow) -> SequentialTest | None:
    """The run's sequential test, if that decides it. An interval does not hold on a run that has stopped early."""
    run = runs.reloaded(cursor, run)  # since it started, it may have been cut or read again
    test = replay(cursor, run) if stored_request(run).stop_early else None
    return test if test and (test.decided or run.stopped_early) else None


def judge(cursor: Cursor, run: RunRow, test: SequentialTest | None) -> list[GateResult]:
    """The gates' results: by the test that decided them, or else by their intervals."""
    gates, analysis, baseline = stored_request(run).gates, benchmark_of(run).analysis, baseline_of(cursor, run)
    with read_alike(cursor, [baseline, run] if baseline else [run]):
        decisions = [decide_levels(cursor, analysis, run, gate, baseline) for gate in giving_way(gates)]
    if test:
        for gate, by_level, tested in zip(gates, decisions, test.gates, strict=True):
            own = gate.by_level()
            for level, standing in tested.standings.items() if tested else ():
                by_level[level] = _overruled(own[level], by_level[level], standing, test.verdict, analysis.clusters[0])
    return list(map(gate_result, gates, decisions))


def _overruled(gate: Gate, ordinary: Decision, standing: Standing, of_run: Verdict | None, unit: str) -> Decision:
    seen = f"{standing.clusters:,} {unit}s"
    if standing.verdict != "inconclusive":
        reason = (
            f"{figure_name(gate)} is {ordinary.estimate.value or 0:+.3f}, and the sequential test showed it to be "
            f"{'within' if standing.verdict == 'pass' else 'beyond'} the bound after {seen}.{ordinary.differences}"
        )
    elif of_run == "inconclusive" and standing.doubt:
        reason = f"The run stopped after {seen}, since no verdict could come: {standing.doubt}, {ALLOWED}."
    else:
        reason = _UNDECIDED[of_run].format(seen=seen)
    remark = ordinary.remark if standing.verdict == "pass" else ""
    return Decision(verdict=standing.verdict, reason=reason + remark, estimate=ordinary.estimate)
