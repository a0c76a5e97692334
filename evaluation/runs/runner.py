"""The life of runs: submit, wait, cancel, resume, rescore, delete."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakSet, WeakValueDictionary

from cachetools import LRUCache

from evaluation.core.digests import digest_of
from evaluation.core.errors import Conflict, InvalidInput, NotFound, TooMany
from evaluation.core.manifest import ModelManifest
from evaluation.core.needs import check_not_needed
from evaluation.core.request import RunRequest
from evaluation.core.run import (
    ACTIVE,
    STOPPED_SHORT,
    Halt,
    Origin,
    Run,
    Status,
    new_row,
    run_of,
    stored_manifest,
    stored_request,
)
from evaluation.gates.scope import baseline_of
from evaluation.reports.sources import is_imported
from evaluation.runs import conclusion, lines, stored_answers
from evaluation.runs.additions import Additions, Labels
from evaluation.runs.as_given import fields_to_keep
from evaluation.runs.execution.batches.watchers import VENDOR_SECONDS, BatchWatchers
from evaluation.runs.execution.execution import Execution
from evaluation.runs.execution.resources import Resources
from evaluation.runs.hold import check_not_held
from evaluation.runs.models import missing_secrets
from evaluation.runs.planning.material import Material
from evaluation.runs.planning.planner import Planner
from evaluation.runs.planning.second_models import Found
from evaluation.runs.roles import roles_to_ask_again, second_roles_to_ask
from evaluation.runs.spending.charges import payer_of
from evaluation.runs.stored_answers import AnsweredRun, Changes
from evaluation.runs.storing import Check, Maker, clear_up, store_in_pieces
from providers.credentials import Credentials
from providers.message_parts import naming
from storage import audits, results, runs
from storage.records import Role, RunRow
from storage.rows import Cursor

_EVENT_SECONDS = 0.2
_CANCEL_SECONDS = 2
_COMPLETED_KEPT = 256
MOST_ACTIVE_RUNS = 200
# Laid over the stored status, which a full disk will not let us change.
_WAITING_FOR_ROOM = {
    "status": Status.PAUSED,
    "reason_code": "disk_full",
    "reason": "The service's disk is full. Free some space, and the run goes on by itself. Do not restart the service "
    "first: answers that are paid for are waiting in its memory.",
}


class Runner:
    def __init__(self, resources: Resources, planner: Planner) -> None:
        self._database = resources.database
        self._resources = resources
        self._planner = planner
        self._watchers = BatchWatchers(resources)
        # Callers' own keys and headers, by run, until it is completed. They are never written anywhere.
        self._credentials: dict[str, Credentials] = {}
        self._active: dict[str, tuple[Execution, asyncio.Task[None]]] = {}
        self._locks: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()
        self._interrupted: WeakSet[asyncio.Task[None]] = WeakSet()
        self._completed: LRUCache[str, RunRow] = LRUCache(_COMPLETED_KEPT)
        self._deletions = 0
        self.is_closing = False

    async def start(self, *, carry_on: bool) -> None:
        """Continue the runs that the last process left, or else pause them for a service that will."""
        await self._resources.accounts.charge_what_a_kill_lost()
        if carry_on:
            await self._database.write(runs.requeue_interrupted)
        await clear_up(self._database)
        await self._watchers.start()
        for row in await self._database.read(runs.unfinished):
            if carry_on:
                self._launch(row)
            else:
                reason = "The process that was making its calls ended. Resume the run to continue."
                await self._database.write(conclusion.stop_short, row, ACTIVE, Halt("interrupted", reason))

    async def continue_interrupted(self) -> None:
        """As a start does, in a service that is running."""
        requeued = await self._database.write(runs.requeue_interrupted)
        await self._watchers.start()
        for row in await self._database.read(runs.unfinished):
            if row.id in requeued and row.id not in self._active:
                self._launch(row)

    async def stop(self) -> None:
        """Send nothing more, and store the answers that are on their way."""
        self.is_closing = self._database.stopping = True
        # Such a run may have been handing a batch to the vendor when it was cancelled.
        cancelled = [run_id for run_id, (_, task) in self._active.items() if task in self._interrupted]
        await asyncio.gather(*map(self._interrupt, list(self._active)))
        await asyncio.gather(*map(self._tell_vendor, cancelled))
        await self._watchers.stop()

    async def check_room(self, project: str, more: int) -> None:
        await self._database.read(_check_room, project, more)

    async def submit(
        self,
        project: str,
        request: RunRequest,
        idempotency_key: str | None = None,
        schedule: str | None = None,
        audit: str | None = None,
    ) -> RunRow:
        digest = await request_digest(request)
        async with self._lock((project, idempotency_key) if idempotency_key else object()):
            if idempotency_key and (
                first := await self._database.read(runs.find, project, idempotency_key, by="idempotency_key")
            ):
                if first.request_digest != digest:
                    raise Conflict(
                        f"This Idempotency-Key belongs to {first.id}, which has another request. Use a new key."
                    )
                return first
            await self.check_room(project, 1)
            plan = await self._planner.plan(project, request, scheduled=schedule is not None)
            row = new_row(
                project,
                "audit",
                plan.target.request,
                plan.target.manifest,
                given=fields_to_keep(request, plan.target.request),
                idempotency_key=idempotency_key,
                request_digest=digest,
                schedule=schedule,
                audit=audit,
                paying_audit=audit,
                cost_usd=0.0 if plan.is_priced else None,
            )
            # Checked again at the end, since other runs may have been planned meanwhile.
            make = partial(_unanswered, row=row, material=plan.material)
            row = await store_in_pieces(self._database, plan.material.seconds, make, _check_can_start)
            self._launch(row, request.credentials)
            return row

    async def find(self, project: str, run_id: str, *, even_unreadable: bool = False) -> RunRow:
        """From memory where that is sure to be right: under load, a turn at the database takes far longer."""
        deletions, row = self._deletions, self._completed.get(run_id) or self._under_way(run_id)
        row = row or await self._database.read(runs.find, project, run_id)
        if row is None or row.project != project:
            raise NotFound(f"There is no run {run_id!r}. " + naming("`GET /runs` lists them."))
        if row.unreadable and not even_unreadable:
            raise Conflict(row.unreadable)
        if row.status == Status.COMPLETED and deletions == self._deletions:
            self._completed[run_id] = row
        return row

    def describe(self, row: RunRow) -> Run:
        execution, _ = self._active.get(row.id, (None, None))
        run = run_of(row, **execution.live_progress) if execution else run_of(row)
        return run.model_copy(update=_WAITING_FOR_ROOM) if self._database.is_full and run.status in ACTIVE else run

    async def newest(self, project: str, *, limit: int, status: Status | None = None, **wanted: Any) -> list[RunRow]:
        """`wanted` are the other filters of `storage.runs.newest`. A status is taken as `describe` gives it."""
        shown_as = dict.fromkeys(ACTIVE, Status.PAUSED) if self._database.is_full else {}
        statuses = [stored for stored in Status if status in (None, shown_as.get(stored, stored))]
        return await self._database.read(runs.newest, project, limit=limit, statuses=statuses, **wanted)

    async def wait(self, row: RunRow, seconds: float) -> RunRow:
        """The run once it has stopped, or once the time is up."""
        if row.status not in ACTIVE or not seconds:
            return row
        deadline = time.monotonic() + seconds
        while row.id in self._active and not self._database.is_full and (left := deadline - time.monotonic()) > 0:
            await asyncio.wait([self._active[row.id][1]], timeout=min(left, 1))
        return await self.find(row.project, row.id)

    async def watch(self, row: RunRow) -> AsyncIterator[Run]:
        """The run now and after each change, until it stops."""
        last = None
        with suppress(NotFound):
            while True:
                if (run := self.describe(row)) != last:
                    yield (last := run)
                if run.status not in ACTIVE or self.is_closing:
                    return
                await asyncio.sleep(_EVENT_SECONDS)
                row = await self.find(row.project, row.id)

    async def cancel(self, row: RunRow, reason: str = "Cancelled on request.") -> RunRow:
        async with self._lock(row.id):
            await self._database.write(
                conclusion.stop_short, row, (*ACTIVE, Status.PAUSED), Halt("cancelled", reason, Status.CANCELLED)
            )
            row = await self.find(row.project, row.id)
            if row.status != Status.CANCELLED:
                raise Conflict(f"The run is already {row.status}, so there is nothing to cancel.")
            await self._interrupt(row.id, _CANCEL_SECONDS)
            if stored_request(row).batch and (why := await self._tell_vendor(row.id)):
                reason += (
                    f" The vendor could not be told at once, and may go on with the run's batches: {why.rstrip('.')}. "
                    "It is tried again whenever a service runs on this data folder."
                )
                await self._database.write(runs.move, row.number, [row.status], row.status, reason, "cancelled")
        return await self.find(row.project, row.id)

    async def can_retry(self, row: RunRow) -> bool:
        """Whether it is a completed run with errors or flawed replies that a resume would ask for again."""
        roles = roles_to_ask_again(row) if row.status == Status.COMPLETED and not row.stopped_early else []
        has_errors = bool(roles and await self._database.read(results.unanswered, row.number, roles))
        return has_errors and await self.retry_of(row) is None

    async def retry_of(self, row: RunRow) -> RunRow | None:
        """The later run that is asking again for this one's errors, or has had answers to some."""
        furthest = await self._database.read(lines.furthest, row)
        return None if furthest.id == row.id else furthest

    async def resume(
        self, row: RunRow, budget_usd: float | None, sent: Credentials, *, abandon_batches: bool, unasked: bool = False
    ) -> RunRow:
        """Continue a run that stopped short. For a completed one, retry its errors and flawed replies anew.

        It keeps people's labels. After a retry it goes on from that, and only returns it if it needs nothing. A run
        that goes on `unasked` keeps its errors and flawed replies, since they may have been paid for.
        """
        async with self._lock(("line", row.line)):
            row = await self._database.read(lines.best_labelled, await self.find(row.project, row.id))
            if retry := await self.retry_of(row):
                is_done = retry.status == Status.COMPLETED and not await self.can_retry(retry)
                if is_done or (retry.status in ACTIVE and budget_usd is None):
                    return retry
            return await self._resume(retry or row, budget_usd, sent, abandon_batches, unasked)

    async def _resume(
        self, row: RunRow, budget_usd: float | None, sent: Credentials, abandon_batches: bool, unasked: bool
    ) -> RunRow:
        async with self._lock(row.id):
            row = await self.find(row.project, row.id)
            if row.status in ACTIVE and self._database.is_full:
                raise Conflict(_WAITING_FOR_ROOM["reason"])
            if row.status in ACTIVE:
                raise Conflict(f"The run is {row.status}, so there is nothing to resume. Wait for it, or cancel it.")
            request = stored_request(row)
            if budget_usd is not None:
                # A schedule that no longer has a budget resumes its run with an infinite one.
                request.budget_usd = budget_usd if math.isfinite(budget_usd) else None
                self._resources.accounts.check_price(payer_of(row), budget_usd, priced=row.cost_usd is not None)
                # No one can raise a deleted audit's budget, so the run's own takes its place.
                if not await self._database.read(audits.find, row.project, row.paying_audit or ""):
                    row = replace(row, paying_audit=None)
            credentials = await self._credentials_to_resume(row, request, sent)
            if row.schedule and (newer := await self._database.read(_active_sibling, row)):
                raise Conflict(
                    f"Its schedule has since started {newer.id}, which is under way. Wait for that, or cancel it."
                )
            if row.origin == "retry" or row.status == Status.COMPLETED:
                await self._database.read(_check_no_retry_is_active, row)
            if row.status in STOPPED_SHORT:
                await self._interrupt(row.id)
                await self._database.write(_requeue, row, request, unasked)
                if request.batch:
                    await self._watchers.of(row.id, credentials).try_again(abandon=abandon_batches)
            elif row.stopped_early:
                raise Conflict("The run stopped early, with its verdict decided. To ask more, post a new run.")
            elif await self.can_retry(row):
                await self._database.read(_check_can_start, row)
                row = await self._derive(row, "retry", request, Changes(), _check_can_start)
            else:
                why = "No call failed" if roles_to_ask_again(row) else "It was imported, so there is no model to ask"
                raise Conflict(f"The run is completed. {why}. To ask again, post a new run.")
            row = await self.find(row.project, row.id)
            self._launch(row, credentials)
            return row

    async def rescore(self, row: RunRow, added: Additions | None = None, *, labels: Labels | None = None) -> RunRow:
        """One that asks a judge or a reader is returned at once, and any other when it is completed."""
        async with self._lock(row.id):
            row = await self.find(row.project, row.id)
            if row.status != Status.COMPLETED:
                raise Conflict(f"Only a completed run can be rescored, and this one is {row.status}.")
            request, found = stored_request(row), {}
            if added:
                added = added.for_run(stored_manifest(row))
                request = added.applied_to(request)
                found = await self._second_models(row, request, added)
            seconds, are_priced = (
                {role: own.manifest for role, own in found.items()},
                all(own.pricer for own in found.values()),
            )
            changes = Changes(added, seconds, are_priced, labels)
            made = await self._derive(row, "rescore", request, changes, _check_has_room if found else None)
        self._launch(made, added.credentials if added and found else None)
        return made if found else await self.wait(made, math.inf)

    async def add(self, seconds: float, make: Maker) -> RunRow:
        """Store and conclude a run that was answered elsewhere."""
        self._launch(row := await store_in_pieces(self._database, seconds, make))
        return await self.wait(row, math.inf)

    async def delete(self, row: RunRow) -> None:
        async with self._lock(row.id):
            await self._database.write(
                runs.move, row.number, ACTIVE, Status.CANCELLED, "Cancelled to be deleted.", "cancelled"
            )
            await self._interrupt(row.id)
            await self._database.write(_delete, row)
            self._deletions += 1
            self._completed.pop(row.id, None)
            if stored_request(row).batch:
                await self._tell_vendor(row.id)
            self._credentials.pop(row.id, None)

    async def _second_models(self, row: RunRow, request: RunRequest, added: Additions) -> dict[Role, Found]:
        """Those that a rescore must ask."""
        # The replies are the same, so an earlier score of one is as good as a new one.
        found, request = {}, request.model_copy(update={"cache": "reuse"})
        # An endpoint in an imported bundle is someone else's, and must get neither the caller's key nor the replies.
        if await self._database.read(is_imported, row):
            request.endpoint = None
        for role in added.roles_to_ask(request):
            await self.check_room(row.project, 1)
            found[role] = own = await self._planner.second_models.find(
                row.project, request, role, added.credentials, may_call=True, probe=False
            )
            if own.manifest.at_endpoint and (missing := missing_secrets(stored_manifest(row).model, added.credentials)):
                raise _secrets_needed(missing)
        return found

    async def _derive(
        self, parent: RunRow, origin: Origin, request: RunRequest, changes: Changes, check: Check | None
    ) -> RunRow:
        seconds = await self._database.read(results.seconds_to_walk, parent.number)
        make = partial(stored_answers.derive, parent=parent, origin=origin, request=request, changes=changes)
        return await store_in_pieces(self._database, seconds, make, check)

    async def _tell_vendor(self, run_id: str) -> str | None:
        """Now, since this service may be about to end."""
        return await self._watchers.of(run_id, self._credentials.get(run_id)).tell_vendor(VENDOR_SECONDS)

    async def _credentials_to_resume(self, row: RunRow, request: RunRequest, sent: Credentials) -> Credentials:
        if not (request.endpoint or sent.is_empty):
            raise InvalidInput(
                naming("`api_key` and `headers` are for a run that brought its own endpoint. Remove them.")
            )
        manifest, credentials = stored_manifest(row), self._credentials.get(row.id, Credentials()).renewed(sent)
        model: ModelManifest = manifest.model
        if (row.status in STOPPED_SHORT and row.origin == "rescore") or model.provider_kind is None:
            # The model itself is not asked again.
            seconds = (own for own in manifest.second_models.values() if own.may_be_asked and own.at_endpoint)
            if (second := next(seconds, None)) is None:
                return Credentials()
            model = second
        if missing := missing_secrets(model, credentials):
            raise _secrets_needed(missing)
        if await _route(request, credentials) != model.options.get("route"):
            raise InvalidInput(
                "These headers differ from the run's, and may reach another model. Only one that is named as a "
                "credential, such as authorization, may change. Send the run's own, or post a new run."
            )
        return credentials

    def _under_way(self, run_id: str) -> RunRow | None:
        execution, task = self._active.get(run_id, (None, None))
        # Whoever cancels or deletes a run holds its lock, and then interrupts it.
        return execution.latest if execution and run_id not in self._locks and task not in self._interrupted else None

    def _launch(self, row: RunRow, credentials: Credentials | None = None) -> None:
        if self.is_closing:
            return
        credentials = credentials or Credentials()
        if not credentials.is_empty:
            self._credentials[row.id] = credentials
        execution = Execution(row, self._resources, self._watchers, credentials)

        async def execute() -> None:
            if await execution.run():
                self._credentials.pop(row.id, None)

        task = asyncio.create_task(execute(), name=row.id)
        self._active[row.id] = (execution, task)
        task.add_done_callback(lambda _: self._active.pop(row.id))

    async def _interrupt(self, run_id: str, seconds: float | None = None) -> None:
        if run_id in self._active:
            task = self._active[run_id][1]
            # Only once: a second cancellation would break off the wait for paid answers.
            if task not in self._interrupted:
                self._interrupted.add(task)
                task.cancel()
            await asyncio.wait([task], timeout=seconds)

    def _lock(self, key: object) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())


async def request_digest(request: RunRequest) -> str:
    """What tells whether an Idempotency-Key comes with the same request again."""
    asked = request.model_dump(mode="json", exclude_defaults=True)
    if route := await _route(request, request.credentials):
        asked["route"] = route
    return digest_of(asked)


async def _route(request: RunRequest, credentials: Credentials) -> str | None:
    return await asyncio.to_thread(credentials.route, request.endpoint.base_url) if request.endpoint else None


def _unanswered(cursor: Cursor, *, row: RunRow, material: Material) -> AnsweredRun:
    """Its judge's calls are counted already, so that its progress is that of the whole."""
    settings = material.benchmark.settings
    return AnsweredRun(
        replace(row, planned=sum(settings[own.setting].is_judged for own in material.calls)), material.calls
    )


def _secrets_needed(missing: str) -> InvalidInput:
    return InvalidInput("The secrets of this run's endpoint are never stored. Send " + missing + " again.")


def _active_sibling(cursor: Cursor, row: RunRow) -> RunRow | None:
    siblings = runs.newest(cursor, row.project, limit=20, schedule=row.schedule, model=stored_request(row).model)
    return next((sibling for sibling in siblings if sibling.status in ACTIVE), None)


def _check_no_retry_is_active(cursor: Cursor, row: RunRow) -> None:
    if active := [other.id for other in lines.other_retries(cursor, row) if other.status in ACTIVE]:
        raise Conflict(f"{active[0]} is asking for the same errors. Resume this run after it, to share its replies.")


def _check_room(cursor: Cursor, project: str, more: int = 1) -> None:
    check_not_held(cursor)
    if (under_way := runs.count_unfinished(cursor, project)) + more > MOST_ACTIVE_RUNS:
        raise TooMany(
            f"This project has {under_way} runs under way, so {more} more would pass its limit of {MOST_ACTIVE_RUNS}. "
            "Wait for some, or cancel some."
        )


def _check_has_room(cursor: Cursor, row: RunRow) -> None:
    _check_room(cursor, row.project)


def _check_can_start(cursor: Cursor, row: RunRow) -> None:
    _check_room(cursor, row.project)
    baseline = stored_request(row).baseline
    if isinstance(baseline, str) and baseline_of(cursor, row) is None:
        raise Conflict(
            f"The baseline {baseline} was deleted or cannot be read, so no verdict could come. "
            "Post a run with another one."
        )


def _delete(cursor: Cursor, row: RunRow) -> None:
    check_not_needed(cursor, row.project, "baseline", row.id)
    runs.delete(cursor, row.number)


def _requeue(cursor: Cursor, row: RunRow, request: RunRequest, unasked: bool) -> None:
    _check_can_start(cursor, row)
    # A rescore never asks the model, and a run that was cut short is judged on the calls that decided it.
    if not (row.stopped_early or unasked):
        roles = second_roles_to_ask(stored_manifest(row)) if row.origin == "rescore" else roles_to_ask_again(row)
        results.forget(cursor, row.number, results.unanswered(cursor, row.number, roles))
    runs.change(cursor, row.number, request=request.model_dump(mode="json"), paying_audit=row.paying_audit)
    runs.move(cursor, row.number, STOPPED_SHORT, Status.QUEUED)
