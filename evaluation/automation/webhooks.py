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
from storage.database import Database
from storage.records import DeliveryRow, WebhookRow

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


class Webhooks:
    def __init__(self, database: Database, config: Config) -> None:
        self._database = database
        self._config = config

    async def create(self, project: str, new: NewWebhook) -> IssuedWebhook:
        self._config.check_allowed(new.url)
        secret = SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
        row = WebhookRow(
            f"hook_{secrets.token_hex(8)}", project, new.url, list(dict.fromkeys(new.events)), secret, datetime.now(UTC)
        )
        await self._database.write(webhooks.add, row)
        return IssuedWebhook.model_validate(row)

    async def of_project(self, project: str) -> list[Webhook]:
        return [Webhook.model_validate(row) for row in await self._database.read(webhooks.of_project, project)]

    async def find(self, project: str, webhook_id: str) -> Webhook:
        for webhook in await self.of_project(project):
            if webhook.id == webhook_id:
                return webhook
        raise NotFound(f"There is no webhook {webhook_id!r}. GET /webhooks lists them.")

    async def delete(self, webhook: Webhook) -> None:
        await self._database.write(webhooks.delete, webhook.id)

    async def deliveries(self, webhook: Webhook, before: int | None, limit: int) -> list[DeliveryRow]:
        return await self._database.read(webhooks.deliveries, webhook.id, before, limit)
