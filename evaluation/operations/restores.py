"""The hold on a restored service.

A backup does not know what its service did afterwards: what it paid for, and what was cancelled or revoked. So a
restore pauses everything that would go on by itself, in the database, and only the operator's confirmation ends that.
"""

import asyncio
import logging
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice, takewhile
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from evaluation.automation.cron import times_after
from evaluation.automation.schedules import now
from evaluation.core.config import Config
from evaluation.core.errors import Conflict, InvalidInput, unknown
from evaluation.core.inputs import Name, Strict, Text
from evaluation.core.run import Halt, Status
from evaluation.runs import conclusion
from evaluation.runs.hold import HELD
from evaluation.runs.runner import Runner
from storage import audits, keys, ledger, restores, runs, schedules, webhooks
from storage.database import Database
from storage.records import Payer, RestoreRow
from storage.rows import Cursor

logger = logging.getLogger(__name__)

# What the ledger has in place of a model, for spending that the operator entered.
_ENTERED = "(spent after a backup)"
_MOST_TIMES_COUNTED = 1000


class Confirmation(Strict):
    spent_usd: dict[Name, Annotated[float, Field(ge=0, le=1e9)]] = Field(
        {}, description="By project, what it has spent this month that the ledger lacks. Its cap then counts that."
    )
    without: list[Text] = Field(
        [],
        max_length=10_000,
        description="Ids in `held` that must not go on. A run is cancelled, a schedule stays paused, a key is "
        "revoked, and a webhook is disabled.",
    )


class Held(BaseModel):
    kind: Literal["run", "schedule", "key", "webhook"]
    id: str
    project: str
    name: str | None = Field(description="A run's model, a webhook's address, or the name that it was given.")


class Gap(BaseModel):
    """A run, a schedule or an audit for which the old service may have gone on paying."""

    id: str
    project: str
    detail: str
    cost_usd: float | None = Field(None, description="For a run, about what its other calls cost, if that is known.")


class Restore(BaseModel):
    backed_up_at: datetime
    confirmed_at: datetime | None
    gaps: list[Gap] = Field(description="What the ledger may lack, besides all that was started after the backup.")
    held: list[Held] = Field(description="What goes on once it is confirmed.")
    summary: str = Field(description="The backup's time and the gaps, in words.")


class Restores:
    def __init__(self, database: Database, runner: Runner, config: Config, *, unattended: bool) -> None:
        self._database = database
        self._runner = runner
        self._projects = config.project_names
        self._unattended = unattended
        # Only a confirmation changes this, since nothing is restored into a running service.
        self.is_held: bool = database.transact(restores.is_held)
        if self.is_held:
            logger.warning("%s", database.transact(unconfirmed).summary)

    async def confirm(self, confirmation: Confirmation) -> Restore:
        """Its `held` is what now goes on."""
        for project in confirmation.spent_usd:
            if project not in self._projects:
                raise unknown("project", project, self._projects)
        # A caller that hangs up must not leave the restore confirmed and its runs waiting.
        return await asyncio.shield(self._confirm(confirmation))

    async def _confirm(self, confirmation: Confirmation) -> Restore:
        confirmed = await self._database.write(_confirm, confirmation)
        self.is_held = False
        logger.info("The restore is confirmed", extra={"fields": confirmation.model_dump()})
        if self._unattended:
            await self._runner.continue_interrupted()
        return confirmed


def hold(cursor: Cursor, backed_up_at: datetime) -> Restore:
    """A backup of a service that was still held keeps the first backup's time and gaps, since those still stand."""
    if not restores.is_held(cursor):
        under_way = {
            "gaps": [gap.model_dump() for gap in (*_runs_under_way(cursor), *_audits_half_started(cursor))],
            "schedules": [
                {"id": row.id, "project": row.project, "next_at": row.next_at}
                | {name: row.definition[name] for name in ("cron", "timezone")}
                for row in schedules.that(cursor, "fire")
            ],
        }
        restores.add(cursor, RestoreRow(backed_up_at, under_way))
    restores.hold(cursor, HELD)
    return unconfirmed(cursor)


def unconfirmed(cursor: Cursor, confirmed_at: datetime | None = None) -> Restore:
    """Describe the restore that is waiting. With `confirmed_at`, it is as a confirmation at that time leaves it."""
    if not (row := next((row for row in restores.everything(cursor) if row.confirmed_at is None), None)):
        raise Conflict("No restore is waiting to be confirmed: this service is not held.")
    row = replace(row, confirmed_at=confirmed_at)
    gaps, held = _gaps(row), [Held(**each) for each in restores.held(cursor)]
    summary = _in_words(row, gaps)
    return Restore(backed_up_at=row.backed_up_at, confirmed_at=confirmed_at, gaps=gaps, held=held, summary=summary)


def ledger_warnings(cursor: Cursor, project: str, month: str) -> list[str]:
    """They outlast the confirmation, unless the operator entered the project's spending, which is that month's."""
    return [
        _in_words(row, [gap for gap in _gaps(row) if gap.project == project])
        for row in restores.everything(cursor)
        if _month(row.backed_up_at) <= month <= _month(row.confirmed_at or datetime.now(UTC))
        and not (row.confirmed_at and _month(row.confirmed_at) == month and project in row.entered)
    ]


def _confirm(cursor: Cursor, confirmation: Confirmation) -> Restore:
    confirmed = unconfirmed(cursor, now())
    held = {each.id: each for each in confirmed.held}
    for name in dict.fromkeys(confirmation.without):
        if name not in held:
            raise InvalidInput(f"The restore holds nothing with the id {name!r}. Nothing was changed.", valid=held)
        _withdraw(cursor, held.pop(name))
    for schedule in schedules.that(cursor, "are held"):
        if schedule.id in held:
            later = times_after(schedule.definition["cron"], schedule.definition["timezone"], now())
            schedules.save(cursor, replace(schedule, next_at=next(later)))
    for project, usd in confirmation.spent_usd.items():
        if usd:
            restores.add_spending(cursor, project, _ENTERED, usd)
    reason = "The restore is confirmed. The run goes on when `occuaudit serve` starts, or when it is resumed."
    restores.confirm(cursor, confirmation.spent_usd, reason)
    return confirmed.model_copy(update={"held": list(held.values())})


def _withdraw(cursor: Cursor, held: Held) -> None:
    """A schedule needs nothing, since it is paused already."""
    if held.kind == "key":
        keys.revoke(cursor, held.id)
    elif held.kind == "webhook":
        webhooks.disable(cursor, held.id)
    elif held.kind == "run" and (run := runs.find(cursor, held.project, held.id)):
        halt = Halt("cancelled", "Cancelled by the operator after a restore.", Status.CANCELLED)
        conclusion.stop_short(cursor, run, [Status.PAUSED], halt)


def _runs_under_way(cursor: Cursor) -> list[Gap]:
    gaps = []
    for run in restores.runs_under_way(cursor):
        each = run["usd_each"] or ledger.usual_call(cursor, Payer(run["project"], run["model"], exempt=False)).usd
        usd = None if each is None else round(each * run["calls_left"], 9)
        detail = f"had {run['calls_left']:,} calls to {run['model']} left, "
        detail += "at a cost that is not known" if usd is None else f"which may have cost about ${usd:,.4f}"
        if run["calls_in_batches"]:
            detail += f", and {run['calls_in_batches']:,} in batches, which the old service may have collected"
        gaps.append(Gap(id=run["id"], project=run["project"], detail=detail, cost_usd=usd))
    return gaps


def _audits_half_started(cursor: Cursor) -> list[Gap]:
    detail = "had runs yet to start, which start here only if the audit is resumed"
    return [
        Gap(id=audit.id, project=audit.project, detail=detail) for audit, _ in audits.with_untried_runs(cursor, None)
    ]


def _gaps(row: RestoreRow) -> list[Gap]:
    """The old service may have run until the confirmation, so the schedules' times are counted up to then."""
    gaps, until = [Gap(**gap) for gap in row.under_way["gaps"]], row.confirmed_at or now()
    for schedule in row.under_way["schedules"]:
        if (first := datetime.fromisoformat(schedule["next_at"])) <= until:
            later = takewhile(lambda time: time <= until, times_after(schedule["cron"], schedule["timezone"], first))
            more = sum(1 for _ in islice(later, _MOST_TIMES_COUNTED))
            detail = f"fell due at {_moment(first)}"
            if more:
                detail += f" and {more:,}{' or more' * (more == _MOST_TIMES_COUNTED)} later time{'s' * (more > 1)}"
            gaps.append(Gap(id=schedule["id"], project=schedule["project"], detail=detail))
    return gaps


def _in_words(row: RestoreRow, gaps: list[Gap]) -> str:
    opening = f"A restore was confirmed at {_moment(row.confirmed_at)}." if row.confirmed_at else HELD
    lack = f"The backup is of {_moment(row.backed_up_at)}, and its ledger lacks whatever was spent after that."
    return "\n".join([opening, lack, *(f"- {gap.id} of the project {gap.project} {gap.detail}." for gap in gaps)])


def _moment(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _month(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m}"
