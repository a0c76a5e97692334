"""Schedules: an audit of a list of models, made at set times."""

import asyncio
import logging
import math
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice, takewhile
from typing import Annotated, Literal
from weakref import WeakValueDictionary

from pydantic import AfterValidator, BaseModel, Field

from evaluation.automation.audits.entries import Entry, with_runs
from evaluation.automation.audits.service import Audits
from evaluation.automation.cron import checked_cron, checked_timezone, times_after
from evaluation.core.audit import AuditRequest, Models, asked_of
from evaluation.core.errors import Conflict, InvalidInput, NotFound, ServiceError
from evaluation.core.inputs import Strict, Text
from evaluation.core.messages import MessageText, WithMessages
from evaluation.core.request import RunOptions, RunRequest
from evaluation.core.run import ACTIVE, Drift, Status, Verdict, stored_reason, stored_request
from evaluation.core.validation import stored
from evaluation.reports.across_runs.drift import USUAL_THRESHOLD
from evaluation.runs.events import Event, announce
from evaluation.runs.hold import check_not_held
from evaluation.runs.runner import Runner
from providers.credentials import Credentials
from providers.message_parts import naming
from storage import audits, restores, runs, schedules
from storage.database import Database
from storage.records import RunRow, ScheduleRow
from storage.rows import Cursor
from storage.turns import working_for

logger = logging.getLogger(__name__)

_POLL_SECONDS = 1
_RETRY_SECONDS = 15
# How long a firing waits to see whether a run that it resumed goes on.
_RESUME_SECONDS = 15
_UPCOMING_SHOWN = 5
_MISSED_SHOWN = 100
_UNDER_WAY = "Its last run is still under way."

_Result = Literal["started", "resumed", "skipped", "refused"]


class NewSchedule(Strict):
    name: Text | None = None
    cron: Annotated[Text, AfterValidator(checked_cron)] = Field(examples=["0 3 1 * *"])
    timezone: Annotated[Text, AfterValidator(checked_timezone)] = "UTC"
    models: Models = Field(min_length=1)
    run: RunOptions = Field(RunOptions(), description="A run request without its model.")
    drift_threshold: float = Field(
        USUAL_THRESHOLD,
        ge=0,
        le=2,
        description="The smallest change in a headline metric that is drift, as a share of the most that it can be.",
    )


class Schedule(NewSchedule):
    id: str
    paused: bool
    held: bool = Field(False, description="A restore paused it, and it goes on once that is confirmed.")
    unreadable: str | None = Field(
        None,
        description="Why its stored definition cannot be read. It then never fires, and some fields are stand-ins.",
    )
    next_firings: list[datetime]
    created_at: datetime


class Started(WithMessages):
    model: str
    result: _Result
    run_id: str | None = None
    reason: MessageText | None = None
    status: Status | None = Field(
        None, description="Its run's, as it is now. Null if there is none, or it was deleted."
    )
    verdict: Verdict | None = None
    drift: Drift | None = Field(None, description="Its run's, against the schedule's run before.")


class Firing(BaseModel):
    trigger: Literal["cron", "manual"]
    due_at: datetime
    fired_at: datetime
    missed: int = Field(description="Earlier times that passed while the service was down, and that this stands for.")
    missed_times: list[datetime] = Field(description=f"The latest {_MISSED_SHOWN} of them.")
    runs: list[Started]
    audit: str | None = Field(None, description="The audit that holds these runs. Null for the first release's.")


class Schedules:
    def __init__(self, database: Database, audits: Audits, runner: Runner) -> None:
        self._database = database
        self._audits = audits
        self._runner = runner
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def create(self, project: str, new: NewSchedule) -> ScheduleRow:
        await self._check(project, new)
        row = ScheduleRow(f"sch_{secrets.token_hex(8)}", project, new.model_dump(mode="json"), _next_time(new), now())
        return await self._database.write(_save, row)

    async def find(self, project: str, schedule_id: str) -> ScheduleRow:
        if row := await self._database.read(schedules.find, project, schedule_id):
            return row
        raise NotFound(f"There is no schedule {schedule_id!r}. " + naming("`GET /schedules` lists them."))

    async def firings(self, row: ScheduleRow, before: int | None, limit: int) -> list[tuple[int, Firing]]:
        """Newest first, each with its number."""
        found = await self._database.read(schedules.firings, row.id, before, limit)
        firings = [(number, stored(Firing, content)) for number, content in found]
        await self._add_statuses(row, [started for _, firing in firings for started in firing.runs])
        return firings

    async def change(self, row: ScheduleRow, new: NewSchedule | None = None, paused: bool | None = None) -> ScheduleRow:
        """Times that pass during a pause are not made up for."""
        if new:
            await self._check(row.project, new)
        async with self._lock(row):
            row = await self.find(row.project, row.id)
            old = stored(NewSchedule, row.definition)
            new = new or old
            if paused or (paused is None and row.next_at is None and not row.held):
                next_at = None
            else:
                next_at = ((new.cron, new.timezone) == (old.cron, old.timezone) and row.next_at) or _next_time(new)
            row = replace(row, definition=new.model_dump(mode="json"), next_at=next_at)
            return await self._database.write(_save, row)

    async def delete(self, row: ScheduleRow) -> None:
        async with self._lock(row):
            await self._database.write(schedules.delete, row.id)

    async def run_now(self, row: ScheduleRow) -> Firing:
        await self._database.read(check_not_held)
        async with self._lock(row):
            firing = await self._fire(await self.find(row.project, row.id), "manual", [now()])
        await self._add_statuses(row, firing.runs)
        return firing

    async def keep_firing(self) -> None:
        """Each schedule fires in a task of its own, so that a slow or failing one holds up no other."""
        firing: set[str] = set()

        async def fire(row: ScheduleRow) -> None:
            working_for.set(row.project)
            async with _pausing_on_failure():
                await self._fire_if_due(row)
            firing.remove(row.id)

        async with asyncio.TaskGroup() as tasks:
            while True:
                async with _pausing_on_failure():
                    for row in await self._database.read(schedules.due, now()):
                        if row.id not in firing:
                            firing.add(row.id)
                            tasks.create_task(fire(row))
                await asyncio.sleep(_POLL_SECONDS)

    async def _add_statuses(self, row: ScheduleRow, entries: Sequence[Started]) -> None:
        started = [each.run_id for each in entries if each.run_id]
        found = await self._database.read(runs.in_place_of, row.project, started)
        for entry in entries:
            if entry.run_id in found:
                run = self._runner.describe(found[entry.run_id])
                entry.run_id, entry.status, entry.verdict, entry.drift = run.id, run.status, run.verdict, run.drift
                if run.reason and entry.result != "refused":
                    entry.reason = run.reason

    async def _fire_if_due(self, row: ScheduleRow) -> None:
        async with self._lock(row):
            row, moment = await self.find(row.project, row.id), now()
            if row.next_at is None or row.next_at > moment:
                return
            timing = (row.definition["cron"], row.definition["timezone"])
            passed = await asyncio.to_thread(
                list, takewhile(lambda time: time <= moment, times_after(*timing, row.next_at))
            )
            times = [row.next_at, *passed]
            await self._fire(replace(row, next_at=next(times_after(*timing, times[-1]), None)), "cron", times)

    async def _fire(self, row: ScheduleRow, trigger: Literal["cron", "manual"], times: list[datetime]) -> Firing:
        """The runs start before the firing is recorded. After a crash in between, the audit's key finds them again."""
        if row.unreadable:
            raise Conflict(row.unreadable)
        definition, key = stored(NewSchedule, row.definition), f"{row.id}/{times[0].timestamp()}"
        settled: dict[str, Started] = {}
        if not (audit := await self._audits.find_by_key(row.project, key)):
            asked = asked_of(definition.models, definition.run)
            prepared = await asyncio.gather(*(self._entry(row, request) for request in asked))
            entries, settled = [entry for entry, _ in prepared], {own.model: own for _, own in prepared if own}
            audit = await self._audits.add(row.project, definition.name, entries, schedule=row.id, idempotency_key=key)
        started = [settled.get(entry.model) or _started(entry) for entry in await self._audits.fan_out(audit)]
        missed = times[:-1]
        firing = Firing(
            trigger=trigger,
            due_at=times[-1],
            fired_at=now(),
            missed=len(missed),
            missed_times=missed[-_MISSED_SHOWN:],
            runs=started,
            audit=audit.id,
        )
        await self._database.write(_record, row, firing)
        return firing

    async def _entry(self, row: ScheduleRow, request: RunRequest) -> tuple[Entry, Started | None]:
        """No run starts beside one that is under way. If the last is paused on this request, it is resumed instead."""
        before = await self._database.read(runs.newest, row.project, limit=20, schedule=row.id, model=request.model)
        if active := next((earlier for earlier in before if earlier.status in ACTIVE), None):
            return _in_place_of(request, active, "skipped", _UNDER_WAY)
        if not (before and (first := await self._database.read(_paused_as_asked, before[0], request))):
            return Entry.to_start(request), None
        last = before[0]
        if obstacle := await self._resume(last, first.budget_usd, request.budget_usd):
            reason = (
                "Its last run is paused, and cannot go on. "
                + obstacle
                + " To start anew at the next firing, cancel it."
            )
            return _in_place_of(request, last, "refused", reason)
        reason = f"Its last run was paused at {last.stopped_at:%Y-%m-%d %H:%M} UTC, and now goes on. It had "
        reason += f"{last.answered:,} answers and {last.failed:,} errors, of {last.planned:,} calls."
        return _in_place_of(request, last, "resumed", reason)

    async def _resume(self, run: RunRow, first_budget: float | None, budget: float | None) -> str | None:
        """Returns why the run cannot go on. It keeps its own budget, unless the schedule's has changed."""
        own = stored_request(run).budget_usd or math.inf
        new = own if budget == first_budget else budget or math.inf
        # Flawed replies would be paid for again, from the same server.
        if run.reason_code == "flawed_replies" or (run.reason_code == "budget" and new <= own):
            return stored_reason(run)
        try:
            changed = None if new == own else new
            run = await self._runner.resume(run, changed, Credentials(), abandon_batches=False, unasked=True)
        except ServiceError as refusal:
            return str(refusal)
        # Whatever else is still wrong, such as a spent cap or quota, stops it again before its first answer.
        with suppress(TimeoutError):
            async with asyncio.timeout(_RESUME_SECONDS):
                async for state in self._runner.watch(run):
                    if state.progress.answered > run.answered or state.progress.submitted > run.submitted:
                        break
                    if state.status in (Status.PAUSED, Status.FAILED):
                        return state.reason
        return None

    async def _check(self, project: str, new: NewSchedule) -> None:
        """A mistake should show today, not at the first firing next month."""
        if not new.run.credentials.is_empty:
            raise InvalidInput(
                "A caller's key and headers are never stored, so a schedule cannot hold them. "
                "Ask the operator for a provider."
            )
        await self._audits.check(project, AuditRequest(models=new.models, run=new.run), scheduled=True)

    def _lock(self, row: ScheduleRow) -> asyncio.Lock:
        return self._locks.setdefault(row.id, asyncio.Lock())


def schedule_of(row: ScheduleRow) -> Schedule:
    later = times_after(row.definition["cron"], row.definition["timezone"], row.next_at) if row.next_at else ()
    upcoming = [row.next_at, *islice(later, _UPCOMING_SHOWN - 1)] if row.next_at else []
    state = {name: getattr(row, name) for name in ("id", "created_at", "held", "unreadable")}
    return stored(Schedule, row.definition | state | {"paused": row.next_at is None, "next_firings": upcoming})


def now() -> datetime:
    return datetime.now(UTC)


@asynccontextmanager
async def _pausing_on_failure() -> AsyncIterator[None]:
    try:
        yield
    except NotFound:
        pass  # deleted since it fell due
    except Exception:
        logger.exception("A schedule could not fire")
        await asyncio.sleep(_RETRY_SECONDS)


def _next_time(definition: NewSchedule) -> datetime:
    return next(times_after(definition.cron, definition.timezone, now()))


def _in_place_of(request: RunRequest, earlier: RunRow, result: _Result, reason: str) -> tuple[Entry, Started]:
    """The earlier run stands for this firing, unless its stale answers could then pass today's model."""
    asked = stored_request(earlier)
    if not (earlier.answered and (asked.gates or request.gates) and asked.cache == "refresh"):
        return Entry.gathering(earlier), Started(model=request.model, result=result, run_id=earlier.id, reason=reason)
    entry = Entry.to_start(request)
    entry.refusal = (
        reason + f" That is {earlier.id}, whose older answers cannot pass today's model. For a verdict, fire again "
        "once it has ended."
    )
    return entry, Started(model=request.model, result=result, reason=entry.refusal)


def _started(entry: Entry) -> Started:
    if entry.is_gathered:
        return Started(model=entry.model, result="skipped", run_id=entry.run_id, reason=_UNDER_WAY)
    result: _Result = "started" if entry.run_id else "refused"
    return Started(model=entry.model, result=result, run_id=entry.run_id, reason=entry.refusal)


def _paused_as_asked(cursor: Cursor, run: RunRow, request: RunRequest) -> RunRequest | None:
    """What a paused run's own firing asked, if that is this request but for its budget."""
    if run.status != Status.PAUSED or not (audit := audits.find(cursor, run.project, run.audit or "")):
        return None
    first = next((entry.request for entry, found in with_runs(cursor, audit) if found and found.id == run.id), None)
    same = request.model_copy(update={"budget_usd": first and first.budget_usd})
    return first if first and first.model_dump(mode="json") == same.model_dump(mode="json") else None


def _save(cursor: Cursor, row: ScheduleRow) -> ScheduleRow:
    """Until a restore is confirmed, a schedule that would fire is held with the others."""
    held = row.next_at is not None and restores.is_held(cursor)
    row = replace(row, held=held, next_at=None if held else row.next_at)
    schedules.save(cursor, row)
    return row


def _record(cursor: Cursor, row: ScheduleRow, firing: Firing) -> None:
    content = firing.model_dump(mode="json")
    schedules.save(cursor, row)
    schedules.add_firing(cursor, row.id, content)
    if any(started.result == "refused" for started in firing.runs):
        announce(cursor, row.project, Event.SCHEDULE_FAILED, {"schedule": row.id, "firing": content})
