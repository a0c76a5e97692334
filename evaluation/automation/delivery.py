"""Emptying the webhooks' outbox. Each event is delivered at least once."""

import asyncio
import base64
import hmac
import logging
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import httpx

from evaluation.automation.webhooks import SECRET_PREFIX, Attempt
from evaluation.core.config import Config
from evaluation.core.connections import NETWORK_ERRORS, Route
from evaluation.core.errors import ServiceError
from providers.headers import wait_hint
from storage import webhooks
from storage.database import Database
from storage.records import DeliveryRow, WebhookRow
from storage.rows import Cursor

logger = logging.getLogger(__name__)

# The waits between attempts, in seconds: about two days in all. They outlast the process, so they are stored.
RETRY_WAITS = (5, 60, 300, 1800, 7200, 18000, 36000, 86400)
# For each webhook. A delivery that is pending is never dropped.
MOST_LOGGED = 1000
_LONGEST_RETRY_AFTER = 86400
_ANSWER_SECONDS = 15
_POLL_SECONDS = 0.5


async def keep_delivering(database: Database, config: Config) -> None:
    """Each webhook has one attempt in flight at most, so a slow receiver holds up no other."""
    busy: set[str] = set()
    finished = asyncio.Event()

    async def deliver(webhook: WebhookRow, delivery: DeliveryRow) -> None:
        try:
            await database.write_patiently(
                _record, delivery, await attempt(config, webhook, delivery.id, delivery.body)
            )
            finished.set()
        except Exception:
            logger.exception("Could not deliver %s", delivery.id)
        finally:
            busy.discard(webhook.id)

    async with asyncio.TaskGroup() as attempts:
        while True:
            finished.clear()
            # Taken before the read: an attempt that ends during it may still appear as due.
            skipped = set(busy)
            try:
                due = await database.read(webhooks.next_due, datetime.now(UTC))
            except Exception:
                logger.exception("Could not read the outbox")
                due = []
            for webhook, delivery in due:
                if webhook.id not in skipped:
                    busy.add(webhook.id)
                    attempts.create_task(deliver(webhook, delivery))
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await finished.wait()


async def attempt(config: Config, webhook: WebhookRow, message_id: str, body: str) -> Attempt:
    now = datetime.now(UTC)
    timestamp = str(int(now.timestamp()))
    key = base64.b64decode(webhook.secret.removeprefix(SECRET_PREFIX))
    signature = hmac.digest(key, f"{message_id}.{timestamp}.{body}".encode(), "sha256")
    headers = {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    try:
        config.check_allowed(webhook.url)
        route = Route(webhook.url)
    except ServiceError as refusal:
        return Attempt(at=now, status=None, error=str(refusal))
    try:
        # A client of its own, so that no cookie passes between projects. The answer's body is never read.
        client = await asyncio.to_thread(
            lambda: httpx.AsyncClient(follow_redirects=False, timeout=_ANSWER_SECONDS, **route.client_options())
        )
        async with (
            client,
            asyncio.timeout(_ANSWER_SECONDS),
            client.stream("POST", webhook.url, content=body, headers=headers) as answer,
        ):
            if answer.is_success:
                return Attempt(at=now, status=answer.status_code, error=None)
            cause = route.blame_proxy(answer) or f"HTTP {answer.status_code}"
            return Attempt(at=now, status=answer.status_code, error=cause, retry_at=_retry_at(answer))
    except (*NETWORK_ERRORS, TimeoutError) as error:
        return Attempt(at=now, status=None, error=route.blame_proxy(error) or str(error) or "No answer in time")


def _retry_at(answer: httpx.Response) -> datetime | None:
    wait = wait_hint(answer.headers)
    return datetime.now(UTC) + timedelta(seconds=min(wait, _LONGEST_RETRY_AFTER)) if wait else None


def _record(cursor: Cursor, delivery: DeliveryRow, latest: Attempt) -> None:
    webhooks.record_attempt(cursor, _after(delivery, latest))
    webhooks.trim_log(cursor, delivery.webhook, MOST_LOGGED)
    if latest.status == httpx.codes.GONE:
        webhooks.disable(cursor, delivery.webhook)
        logger.warning("The webhook %s is disabled, since its receiver answered 410 Gone", delivery.webhook)


def _after(delivery: DeliveryRow, latest: Attempt) -> DeliveryRow:
    made = len(delivery.attempts)
    delivery = replace(delivery, attempts=[*delivery.attempts, latest.model_dump(mode="json")], next_at=None)
    if latest.error is None:
        return replace(delivery, status="delivered")
    if made >= len(RETRY_WAITS):
        return replace(delivery, status="failed")
    scheduled = latest.at + timedelta(seconds=RETRY_WAITS[made])
    return replace(delivery, next_at=max(scheduled, latest.retry_at or scheduled))
