"""How a run ends. Its status, its verdict and the webhooks that announce them are one transaction."""

from collections.abc import Sequence

from evaluation.manifest import Manifest, item_fields
from evaluation.registry import BENCHMARKS
from evaluation.reports import gates
from evaluation.reports.drift import drift_between
from evaluation.reports.gate_result import GateResult, verdict_of
from evaluation.request import RunRequest
from evaluation.runs.run import ACTIVE, Drift, Halt, Status, run_of
from evaluation.runs.stopping import SequentialGate, replay
from evaluation.runs.webhooks import Event, announce
from storage import plans, results, runs, schedules
from storage.records import RunRow
from storage.rows import Cursor

_SEQUENTIAL_REASONS = {
    "fail": "The sequential test showed net_preference to be beyond the bound, after {pairs:,} complete pairs.",
    "pass": "The sequential test showed net_preference to be within the bound, after {pairs:,} complete pairs.",
    "inconclusive": (
        "Another gate failed and stopped the run, when this one had {pairs:,} complete pairs and no result."
    ),
}


def stop_short(cursor: Cursor, run: RunRow, old: Sequence[Status], halt: Halt) -> None:
    if runs.move(cursor, run.number, old, halt.status, str(halt), halt.code):
        _announce(cursor, run, [Event(f"run.{halt.status}")])


def complete(cursor: Cursor, run: RunRow) -> None:
    if not runs.move(cursor, run.number, ACTIVE, Status.COMPLETED):
        return
    judged, stopped_early = judge(cursor, _reloaded(cursor, run))
    verdict, drift = verdict_of(judged), _drift(cursor, _reloaded(cursor, run))
    stored = [gate.model_dump(mode="json") for gate in judged]
    runs.set_judgement(
        cursor, run.number, verdict, stored, stopped_early, drift.model_dump(mode="json") if drift else None
    )
    events = {
        Event.RUN_COMPLETED: True,
        Event.GATE_FAILED: verdict == "fail",
        Event.DRIFT_DETECTED: drift and drift.flagged,
    }
    _announce(cursor, run, [event for event, happened in events.items() if happened])


def judge(cursor: Cursor, run: RunRow) -> tuple[list[GateResult], bool]:
    """The gates' results, and whether the sequential test decided them. If it did, the run is cut to its pairs."""
    request = RunRequest.model_validate(run.request)
    test = replay(cursor, run.number, request.gates) if request.stop_early else None
    if test and test.decided:
        _cut(cursor, run, test.calls_taken)
        return [_sequential_result(cursor, run, gate) for gate in test.gates], True
    baseline = runs.find(cursor, run.project, request.baseline) if isinstance(request.baseline, str) else None
    return [gates.evaluate(cursor, run, gate, baseline) for gate in request.gates], False


def _sequential_result(cursor: Cursor, run: RunRow, tested: SequentialGate) -> GateResult:
    reason = _SEQUENTIAL_REASONS[tested.verdict].format(pairs=tested.pairs)
    ordinary = gates.evaluate(cursor, run, tested.gate, None)
    return ordinary.model_copy(update={"verdict": tested.verdict, "reason": reason, "more_needed": None})


def _cut(cursor: Cursor, run: RunRow, calls: int) -> None:
    results.keep_first(cursor, run.number, calls)
    manifest = Manifest.model_validate(run.manifest)
    if manifest.dataset:
        settings = BENCHMARKS[manifest.benchmark].settings
        kept = [call for call in plans.load(cursor, run.number) if settings[call.setting].uses_dataset]
        manifest.dataset = manifest.dataset.model_copy(update=item_fields(kept))
        runs.set_manifest(cursor, run.number, manifest.model_dump(mode="json"))


def _drift(cursor: Cursor, run: RunRow) -> Drift | None:
    if run.schedule is None or (schedule := schedules.find(cursor, run.project, run.schedule)) is None:
        return None
    earlier = runs.newest(
        cursor,
        run.project,
        limit=1,
        before=run.number,
        statuses=[Status.COMPLETED],
        schedule=run.schedule,
        model=run.request["model"],
    )
    return drift_between(cursor, earlier[0], run, schedule.definition["drift_threshold"]) if earlier else None


def _announce(cursor: Cursor, run: RunRow, events: Sequence[Event]) -> None:
    run = _reloaded(cursor, run)
    for event in events:
        announce(cursor, run.project, event, {"run": run_of(run).model_dump(mode="json"), "gates": run.gates or []})


def _reloaded(cursor: Cursor, run: RunRow) -> RunRow:
    return runs.find(cursor, run.project, run.id) or run
