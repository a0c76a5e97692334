"""Webhooks: what can be subscribed to, and putting an event into the outbox."""

import base64
import json
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, Json, computed_field

from evaluation.request import Strict
from storage import webhooks
from storage.records import WebhookRow
from storage.rows import Cursor

SECRET_PREFIX = "whsec_"


class Event(StrEnum):
    RUN_COMPLETED = "run.completed"
    RUN_PAUSED = "run.paused"
    RUN_FAILED = "run.failed"
    RUN_CANCELLED = "run.cancelled"
    GATE_FAILED = "gate.failed"
    DRIFT_DETECTED = "drift.detected"
    SCHEDULE_FAILED = "schedule.failed"


class NewWebhook(Strict):
    url: str = Field(
        pattern=r"^https?://\S+$", max_length=2000, description="Its host must be on the operator's allow-list."
    )
    events: list[Event] = Field(list(Event), min_length=1)


class Webhook(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    url: str
    events: list[Event]
    created_at: datetime

    @computed_field(description="Its receiver answered 410 Gone, which emptied `events`. Create another to go on.")  # type: ignore[prop-decorator]
    @property
    def disabled(self) -> bool:
        return not self.events


class IssuedWebhook(Webhook):
    secret: str = Field(description="For a Standard Webhooks library. Shown this once.")


class Attempt(BaseModel):
    at: datetime
    status: int | None = Field(description="The HTTP status, if there was an answer.")
    error: str | None
    retry_at: datetime | None = Field(None, description="From `Retry-After`. Nothing goes to the webhook until then.")


class Delivery(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str = Field(description="The `webhook-id` header, the same in every attempt.")
    event: Event
    body: Json[Any]
    status: Literal["pending", "delivered", "failed"]
    attempts: list[Attempt]
    next_at: datetime | None
    created_at: datetime


def new_webhook(project: str, new: NewWebhook) -> WebhookRow:
    secret = SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
    return WebhookRow(
        f"hook_{secrets.token_hex(8)}", project, new.url, list(dict.fromkeys(new.events)), secret, datetime.now(UTC)
    )


def announce(cursor: Cursor, project: str, event: Event, data: Mapping[str, Any]) -> None:
    body = {"type": event, "timestamp": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}", "data": data}
    webhooks.enqueue(cursor, project, str(event), json.dumps(body))
