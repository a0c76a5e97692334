"""Putting an event into the webhooks' outbox, in the transaction that makes it true."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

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
    body = {"type": event, "timestamp": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}", "data": data}
    webhooks.enqueue(cursor, project, str(event), json.dumps(body))
