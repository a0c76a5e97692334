"""How a run ends. Its status, its verdict and the webhooks that announce them are one transaction."""

from collections.abc import Sequence
from typing import Any

from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.manifest import item_fields
from evaluation.core.messages import storable_message
from evaluation.core.run import ACTIVE, Drift, Halt, Status, run_of, stored_manifest
from evaluation.gates.judging import deciding_test, judge
from evaluation.gates.results import GateResult, verdict_of
from evaluation.gates.sequential import SequentialTest
from evaluation.reports.across_runs.drift import drift_of
from evaluation.runs.events import Event, about_run, announce
from providers.message_parts import Message
from storage import plans, results, runs
from storage.database import Database
from storage.records import RunRow
from storage.rows import Cursor


def stop_short(cursor: Cursor, run: RunRow, old: Sequence[Status], halt: Halt) -> None:
    reason = storable_message(str(halt))
    parts = [part.model_dump() for part in reason.parts] if isinstance(reason, Message) else []
    if runs.move(cursor, run.number, old, halt.status, reason, halt.code, parts):
        _announce(cursor, run, [Event(f"run.{halt.status}")])


async def complete(database: Database, run: RunRow) -> None:
    """Judging takes long, so it holds up no writer. After a crash on the way, doing all of this again is harmless."""
    if test := await database.analyse(deciding_test, run):
        await database.write_patiently(_cut, run, test, await database.analyse(_items_kept, run, test))
    run = await database.read(runs.reloaded, run)
    gates, drift = await database.analyse(judge, run, test), await database.analyse(drift_of, run)
    await database.write_patiently(_record, run, gates, drift)


def _items_kept(cursor: Cursor, run: RunRow, test: SequentialTest) -> dict[str, Any]:
    settings = benchmark_of(run).settings
    kept = plans.load(cursor, run.number, range(test.calls_taken))
    return item_fields([call for call in kept if settings[call.setting].uses_dataset])


def _cut(cursor: Cursor, run: RunRow, test: SequentialTest, items_kept: dict[str, Any]) -> None:
    if (run := runs.reloaded(cursor, run)).status not in ACTIVE:
        return  # cancelled meanwhile, and a resume may want the rest
    results.keep_first(cursor, run.number, test.calls_taken)
    manifest = stored_manifest(run)
    manifest.beyond_the_stop = test.beyond_the_stop
    if manifest.dataset:
        manifest.dataset = manifest.dataset.model_copy(update=items_kept)
    runs.set_manifest(cursor, run.number, manifest.model_dump(mode="json"))


def _record(cursor: Cursor, run: RunRow, gates: Sequence[GateResult], drift: Drift | None) -> None:
    if not runs.move(cursor, run.number, ACTIVE, Status.COMPLETED):
        return
    verdict, events = verdict_of(gates), [Event.RUN_COMPLETED]
    judged = [gate.model_dump(mode="json") for gate in gates]
    runs.change(cursor, run.number, verdict=verdict, gates=judged, drift=drift and drift.model_dump(mode="json"))
    if verdict == "fail":
        events.append(Event.GATE_FAILED)
    if drift and drift.flagged:
        events.append(Event.DRIFT_DETECTED)
    _announce(cursor, run, events)


def _announce(cursor: Cursor, run: RunRow, events: Sequence[Event]) -> None:
    run = runs.reloaded(cursor, run)
    for event in events:
        announce(cursor, run.project, event, about_run(run_of(run), run.gates or []))
