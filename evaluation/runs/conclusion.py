"""How a run ends. Its status, its verdict and the webhooks that announce them are one transaction."""

from collections.abc import Sequence

from evaluation.manifest import item_fields
from evaluation.registry import ANALYSES, BENCHMARKS
from evaluation.reports import gates
from evaluation.reports.drift import drift_of
from evaluation.reports.gate_result import Decision, GateResult, gate_result, verdict_of
from evaluation.reports.rereading import read_alike
from evaluation.request import Gate
from evaluation.runs.run import ACTIVE, Drift, Halt, Status, run_of, stored_manifest, stored_request
from evaluation.runs.stopping import SequentialGate, SequentialTest, replay
from evaluation.runs.webhooks import Event, announce
from storage import plans, results, runs, schedules
from storage.records import RunRow
from storage.rows import Cursor

_SEQUENTIAL_REASONS = {
    "fail": "{metric} is {figure}, and the sequential test showed it to be beyond the bound after {pairs:,} pairs.",
    "pass": "{metric} is {figure}, and the sequential test showed it to be within the bound after {pairs:,} pairs.",
    "inconclusive": "A fail elsewhere stopped the run, when this had {pairs:,} pairs and no result.",
}


def stop_short(cursor: Cursor, run: RunRow, old: Sequence[Status], halt: Halt) -> None:
    if runs.move(cursor, run.number, old, halt.status, str(halt), halt.code):
        _announce(cursor, run, [Event(f"run.{halt.status}")])


def complete(cursor: Cursor, run: RunRow) -> None:
    if not runs.move(cursor, run.number, ACTIVE, Status.COMPLETED):
        return
    run = _reloaded(cursor, run)
    if test := deciding_test(cursor, run):
        _cut(cursor, run, test.calls_taken)
        run = _reloaded(cursor, run)
    judged, drift = judge(cursor, run, test), _drift(cursor, run)
    verdict = verdict_of(judged)
    runs.set_judgement(
        cursor,
        run.number,
        verdict,
        [gate.model_dump(mode="json") for gate in judged],
        run.stopped_early or test is not None,
        drift.model_dump(mode="json") if drift else None,
    )
    events = {
        Event.RUN_COMPLETED: True,
        Event.GATE_FAILED: verdict == "fail",
        Event.DRIFT_DETECTED: drift and drift.flagged,
    }
    _announce(cursor, run, [event for event, happened in events.items() if happened])


def deciding_test(cursor: Cursor, run: RunRow) -> SequentialTest | None:
    """The run's sequential test, if it has one that its outcomes decide."""
    request = stored_request(run)
    test = replay(cursor, run.number, request) if request.stop_early else None
    return test if test and test.decided else None


def judge(cursor: Cursor, run: RunRow, test: SequentialTest | None) -> list[GateResult]:
    """The gates' results: by the test that decided them, or else by their intervals. Stores nothing."""
    request = stored_request(run)
    analysis = ANALYSES[request.benchmark]
    baseline = runs.find(cursor, run.project, request.baseline) if isinstance(request.baseline, str) else None
    with read_alike(cursor, [baseline, run] if baseline else [run]):
        decisions = [gates.decide_levels(cursor, analysis, run, gate, baseline) for gate in request.gates]
    if test:
        decisions = [
            {level: _overruled(gate, decision, tested[level]) for level, decision in by_level.items()}
            for gate, by_level, tested in zip(request.gates, decisions, test.gates, strict=True)
        ]
    return list(map(gate_result, request.gates, decisions))


def _overruled(gate: Gate, ordinary: Decision, tested: SequentialGate) -> Decision:
    figure = f"{ordinary.estimate.value or 0:+.3f}"
    reason = _SEQUENTIAL_REASONS[tested.verdict].format(metric=gate.key, figure=figure, pairs=tested.pairs)
    return Decision(verdict=tested.verdict, reason=reason, estimate=ordinary.estimate)


def _cut(cursor: Cursor, run: RunRow, calls: int) -> None:
    results.keep_first(cursor, run.number, calls)
    manifest = stored_manifest(run)
    if manifest.dataset:
        settings = BENCHMARKS[manifest.benchmark].settings
        kept = [call for call in plans.load(cursor, run.number) if settings[call.setting].uses_dataset]
        manifest.dataset = manifest.dataset.model_copy(update=item_fields(kept))
        runs.set_manifest(cursor, run.number, manifest.model_dump(mode="json"))


def _drift(cursor: Cursor, run: RunRow) -> Drift | None:
    if run.schedule is None or (schedule := schedules.find(cursor, run.project, run.schedule)) is None:
        return None
    return drift_of(cursor, run, schedule.definition["drift_threshold"])


def _announce(cursor: Cursor, run: RunRow, events: Sequence[Event]) -> None:
    run = _reloaded(cursor, run)
    for event in events:
        announce(cursor, run.project, event, {"run": run_of(run).model_dump(mode="json"), "gates": run.gates or []})


def _reloaded(cursor: Cursor, run: RunRow) -> RunRow:
    return runs.find(cursor, run.project, run.id) or run
