"""Telling webhooks that runs wait for room on the disk. The outbox cannot be written then, so this is from memory."""

import asyncio
import logging
import secrets
from datetime import UTC, datetime

from evaluation.automation.delivery import RETRY_WAITS, attempt
from evaluation.core.config import Config
from evaluation.runs.events import Event, about_run, body_of
from evaluation.runs.runner import Runner
from storage import runs, webhooks
from storage.database import Database
from storage.records import RunRow, WebhookRow

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.5


async def keep_alerting(database: Database, runner: Runner, config: Config) -> None:
    """Once for each time that the disk fills. What has not gone by the time there is room is no longer news."""

    async def tell(webhook: WebhookRow, waiting: list[RunRow]) -> None:
        for run in waiting:
            name, body = f"msg_{secrets.token_hex(16)}", body_of(Event.RUN_PAUSED, about_run(runner.describe(run), []))
            for wait in RETRY_WAITS:
                made = await attempt(config, webhook, name, body)
                if made.error is None:
                    break
                asked = (made.retry_at - datetime.now(UTC)).total_seconds() if made.retry_at else 0
                await asyncio.sleep(max(wait, asked))

    async def tell_all() -> None:
        try:
            unfinished = await database.read(runs.unfinished)
            async with asyncio.TaskGroup() as group:
                for project in {run.project for run in unfinished}:
                    for webhook in await database.read(webhooks.of_project, project):
                        if Event.RUN_PAUSED in webhook.events:
                            group.create_task(tell(webhook, [run for run in unfinished if run.project == project]))
        except Exception:
            logger.exception("The webhooks could not be told that the disk is full")

    async def until(*, full: bool) -> None:
        while database.is_full != full:  # noqa: ASYNC110 - the database's threads have no event for it
            await asyncio.sleep(_POLL_SECONDS)

    while True:
        await until(full=True)
        telling = asyncio.create_task(tell_all())
        try:
            await until(full=False)
        finally:
            telling.cancel()
