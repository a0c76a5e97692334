"""A project's webhooks, and the log of what was sent to them."""

import base64
import secrets
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, Json, computed_field

from evaluation.core.config import Config
from evaluation.core.errors import NotFound
from evaluation.core.inputs import Strict
from evaluation.runs.events import Event
from storage import webhooks
from storage.records import WebhookRow
from storage.rows import Cursor

SECRET_PREFIX = "whsec_"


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


def register(cursor: Cursor, config: Config, project: str, new: NewWebhook) -> IssuedWebhook:
    config.check_allowed(new.url)
    secret = SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
    events: list[str] = list(dict.fromkeys(new.events))
    row = WebhookRow(f"hook_{secrets.token_hex(8)}", project, new.url, events, secret, datetime.now(UTC))
    webhooks.add(cursor, row)
    return IssuedWebhook.model_validate(row)


def webhook_of(cursor: Cursor, project: str, webhook_id: str) -> Webhook:
    for row in webhooks.of_project(cursor, project):
        if row.id == webhook_id:
            return Webhook.model_validate(row)
    raise NotFound(f"There is no webhook {webhook_id!r}. GET /webhooks lists them.")
