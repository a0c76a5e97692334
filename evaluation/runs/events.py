"""Putting an event into the webhooks' outbox, in the transaction that makes it true."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from evaluation.core.run import Run
from storage import webhooks
from storage.rows import Cursor


class Event(StrEnum):
    RUN_COMPLETED = "run.completed"
    RUN_PAUSED = "run.paused"
    RUN_FAILED = "run.failed"
    RUN_CANCELLED = "run.cancelled"
    GATE_FAILED = "gate.failed"
    DRIFT_DETECTED = "drift.detected"
    SCHEDULE_FAILED = "schedule.failed"
    BUDGET_WARNING = "budget.warning"
    BUDGET_REACHED = "budget.reached"


def announce(cursor: Cursor, project: str, event: Event, data: Mapping[str, Any]) -> None:
    webhooks.enqueue(cursor, project, str(event), body_of(event, data))


def body_of(event: Event, data: Mapping[str, Any]) -> str:
    return json.dumps({"type": event, "timestamp": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}", "data": data})


def about_run(run: Run, gates: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {"run": run.model_dump(mode="json"), "gates": gates}
