"""The life of audits. An audit has no executor: it starts, cancels and resumes ordinary runs."""

import asyncio
import logging
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any
from weakref import WeakValueDictionary

from evaluation.automation.audits.entries import Entry, dumped, start_key, with_runs
from evaluation.automation.audits.estimate import AuditEstimate, added_up
from evaluation.core.audit import Audit, AuditRequest, member_of, status_of, verdict_of
from evaluation.core.digests import digest_of
from evaluation.core.errors import Conflict, InvalidInput, NotFound, ServiceError
from evaluation.core.request import EndpointSecrets, RunRequest
from evaluation.core.run import ACTIVE, Status
from evaluation.runs.hold import check_not_held
from evaluation.runs.planning.planner import Planner
from evaluation.runs.runner import Runner, request_digest
from evaluation.runs.spending.accounts import Accounts
from evaluation.runs.spending.charges import payer_of
from providers.credentials import Credentials
from providers.message_parts import naming
from storage import audits, ledger
from storage.database import Database
from storage.errors import DiskFull, WorkerLost
from storage.records import AuditRow, RunRow
from storage.rows import Cursor

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.2


class Audits:
    def __init__(self, database: Database, planner: Planner, runner: Runner, accounts: Accounts) -> None:
        self._database = database
        self._planner = planner
        self._runner = runner
        self._accounts = accounts
        self._locks: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()
        self._starting: set[str] = set()

    async def estimate(self, project: str, asked: AuditRequest) -> AuditEstimate:
        await self._gathered(project, asked)
        estimates = []
        for request in asked.requests:
            with _about(asked, request):
                estimates.append(await self._planner.estimate(project, request))
        return added_up(estimates, asked.budget_usd)

    async def submit(self, project: str, asked: AuditRequest, key: str | None = None) -> AuditRow:
        requests = asked.requests
        digest = digest_of(
            [asked.title, asked.budget_usd, asked.gathered, [await request_digest(request) for request in requests]]
        )
        async with self._lock((project, key) if key else object()):
            audit = await self.find_by_key(project, key) if key else None
            if audit and audit.request_digest != digest:
                raise Conflict(f"This Idempotency-Key belongs to {audit.id}, which has another request. Use a new key.")
            if audit is None:
                entries = [*map(Entry.to_start, requests), *await self._gathered(project, asked)]
                await self._runner.check_room(project, len(requests))
                await self.check(project, asked)
                for request in requests:
                    with _about(asked, request):
                        await self._planner.check_model(project, request)
                details = {"budget_usd": asked.budget_usd, "idempotency_key": key, "request_digest": digest}
                audit = await self.add(project, asked.title, entries, **details)
            await self.fan_out(audit, requests)
            return audit

    async def check(self, project: str, asked: AuditRequest, *, scheduled: bool = False) -> None:
        """Plan every run, and ask no model anything."""
        for request in asked.requests:
            with _about(asked, request):
                budgeted = request.model_copy(update={"budget_usd": request.budget_usd or asked.budget_usd})
                plan = await self._planner.plan(project, budgeted, may_call=False, scheduled=scheduled)
                if problem := plan.target.provider.missing_setup():
                    raise InvalidInput(problem)

    async def add(self, project: str, title: str | None, entries: Sequence[Entry], **columns: Any) -> AuditRow:
        """Nothing is started until `fan_out`."""
        name, now = f"aud_{secrets.token_hex(8)}", datetime.now(UTC)
        return await self._database.write(
            audits.create, AuditRow(name, project, title, dumped(entries), now, **columns)
        )

    async def fan_out(self, audit: AuditRow, requests: Sequence[RunRequest] = ()) -> list[Entry]:
        """Start the runs that were never tried. `requests` stand for the first entries' own, with their secrets."""
        _check_readable(audit)
        async with self._lock(audit.id):
            entries = [entry for entry, _ in await self._members(audit)]
            untried = {
                place: requests[place] if requests else entry.request
                for place, entry in enumerate(entries)
                if entry.request and not (entry.run_id or entry.refusal)
            }
            await self._start(audit, entries, untried)
            return entries

    async def find(self, project: str, audit_id: str) -> AuditRow:
        if audit := await self._database.read(audits.find, project, audit_id):
            return audit
        raise NotFound(f"There is no audit {audit_id!r}. " + naming("`GET /audits` lists them."))

    async def find_by_key(self, project: str, key: str) -> AuditRow | None:
        return await self._database.read(audits.find, project, key, by="idempotency_key")

    async def describe(self, audit: AuditRow) -> Audit:
        return (await self.with_runs(audit))[0]

    async def with_runs(self, audit: AuditRow, *, to_report: bool = False) -> tuple[Audit, list[RunRow | None]]:
        """As it now stands, with the row of each of its runs."""
        is_starting = audit.id in self._starting
        audit, found, spent = await self._database.read(_standing, audit, to_report)
        members = [
            member_of(self._runner.describe(run), gathered=entry.is_gathered) if run else entry.as_missing()
            for entry, run in found
        ]
        is_priced = all(run.cost_usd is not None for entry, run in found if run and not entry.is_gathered)
        described = Audit(
            id=audit.id,
            title=audit.title,
            status=Status.RUNNING if is_starting else status_of(members),
            verdict=verdict_of(members),
            runs=members,
            budget_usd=audit.budget_usd,
            cost_usd=round(spent, 9) if is_priced else None,
            schedule=audit.schedule,
            created_at=audit.created_at,
        )
        return described, [run for _, run in found]

    async def wait(self, audit: AuditRow, seconds: float) -> Audit:
        """The audit once it has stopped, or once the time is up."""
        deadline = time.monotonic() + seconds
        while True:
            described, rows = await self.with_runs(audit)
            if described.status not in ACTIVE or (left := deadline - time.monotonic()) <= 0 or self._runner.is_closing:
                return described
            await asyncio.sleep(min(left, _POLL_SECONDS))
            if active := next((row for row in rows if row and row.status in ACTIVE), None):
                with suppress(NotFound):
                    await self._runner.wait(active, max(0, deadline - time.monotonic()))

    async def cancel(self, audit: AuditRow) -> None:
        async with self._lock(audit.id):
            cancelled = await self._cancel_own(audit)
        if not (cancelled or (status := (await self.describe(audit)).status) == Status.CANCELLED):
            raise Conflict(
                f"The audit is {status}, and none of the runs that it started is left to cancel."
                + _about_gathered(await self._members(audit), "cancel")
            )

    async def resume(self, audit: AuditRow, budget_usd: float | None, sent: EndpointSecrets, *, abandon: bool) -> None:
        """Go on with whatever stopped short or never started. If nothing did, retry the runs' errors."""
        _check_readable(audit)
        async with self._lock(audit.id):
            found = await self._members(audit)
            own = [run for entry, run in found if run and not entry.is_gathered]
            stopped = [run for run in own if run.status not in (*ACTIVE, Status.COMPLETED)]
            unstarted = {
                place: _with_secrets(entry.request, sent, needed=entry.needs_secrets)
                for place, (entry, _) in enumerate(found)
                if entry.request and not entry.run_id
            }
            is_active = any(run.status in ACTIVE for run in own)
            if not (stopped or unstarted or is_active):
                stopped = [run for run in own if await self._runner.can_retry(run)]
            if not (stopped or unstarted or (is_active and budget_usd)):
                raise Conflict(
                    "None of the runs that this audit started has stopped short or has errors to retry."
                    + _about_gathered(found, "resume")
                )
            with_secrets = {
                run.id if run else place: entry.request.endpoint.base_url
                for place, (entry, run) in enumerate(found)
                if entry.needs_secrets
                and entry.request
                and entry.request.endpoint
                and (run in stopped or place in unstarted)
            }
            if not sent.credentials.is_empty and len(set(with_secrets.values())) > 1:
                raise InvalidInput(
                    "These runs have secrets for different endpoints, and one's must not go to another. "
                    "Resume each run by itself, with its own."
                )
            if budget_usd is not None:
                for run in own:
                    self._accounts.check_price(payer_of(run), budget_usd, priced=run.cost_usd is not None)
                await self._accounts.set_audit_budget(audit.id, budget_usd)
            refusals = []
            for run in stopped:
                credentials = sent.credentials if run.id in with_secrets else Credentials()
                try:
                    await self._runner.resume(run, None, credentials, abandon_batches=abandon)
                except ServiceError as refusal:
                    refusals.append(refusal)
            await self._start(audit, [entry for entry, _ in found], unstarted)
            if refusals and len(refusals) == len(stopped):
                raise refusals[0]

    async def delete(self, audit: AuditRow) -> None:
        """Its runs stay, and one that is resumed is still under its budget."""
        async with self._lock(audit.id):
            await self._cancel_own(audit)
            await self._database.write(audits.delete, audit.id)

    async def _start(self, audit: AuditRow, entries: Sequence[Entry], requests: dict[int, RunRequest]) -> None:
        """One model's failure does not stop the others."""
        if requests:
            await self._database.read(check_not_held)
        self._starting.add(audit.id)
        try:
            for place, request in requests.items():
                entry, key = entries[place], start_key(audit, place)
                try:
                    run = await self._runner.submit(audit.project, request, key, audit.schedule, audit.id)
                    entry.run_id, entry.refusal = run.id, None
                except DiskFull:
                    raise
                except (ServiceError, WorkerLost) as refusal:
                    entry.refusal = str(refusal)
                except Exception:
                    logger.exception("The audit %s could not start %r", audit.id, entry.model)
                    entry.refusal = "An internal error. The service's log has the details."
            if requests:
                await self._database.write(audits.change, audit.id, members=dumped(entries))
        finally:
            self._starting.discard(audit.id)

    async def _cancel_own(self, audit: AuditRow) -> int:
        async def cancel(run: RunRow) -> bool:
            with suppress(Conflict, NotFound):  # it ended meanwhile
                return bool(await self._runner.cancel(run, "Its audit was cancelled."))
            return False

        own = [run for entry, run in await self._members(audit) if run and not entry.is_gathered]
        return sum(await asyncio.gather(*(cancel(run) for run in own if run.status in (*ACTIVE, Status.PAUSED))))

    async def _gathered(self, project: str, asked: AuditRequest) -> list[Entry]:
        try:
            return [Entry.gathering(await self._runner.find(project, run_id)) for run_id in asked.gathered]
        except NotFound as error:
            raise InvalidInput(str(error)) from error

    async def _members(self, audit: AuditRow) -> list[tuple[Entry, RunRow | None]]:
        return await self._database.read(with_runs, await self.find(audit.project, audit.id))

    def _lock(self, key: object) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())


def _standing(
    cursor: Cursor, audit: AuditRow, to_report: bool
) -> tuple[AuditRow, list[tuple[Entry, RunRow | None]], float]:
    audit = audits.find(cursor, audit.project, audit.id) or audit
    return audit, with_runs(cursor, audit, to_report=to_report), ledger.spent_by(cursor, "audit", audit.id)


def _about_gathered(members: Sequence[tuple[Entry, RunRow | None]], verb: str) -> str:
    ids = [run.id for entry, run in members if run and entry.is_gathered and run.status != Status.COMPLETED]
    return f" It only gathers {', '.join(ids)}, which you can {verb} by the run's own id." if ids else ""


def _check_readable(audit: AuditRow) -> None:
    if audit.unreadable:
        raise Conflict(audit.unreadable)


def _with_secrets(request: RunRequest, sent: EndpointSecrets, *, needed: bool) -> RunRequest:
    if not (needed and request.endpoint):
        return request
    if sent.credentials.is_empty:
        raise InvalidInput(
            naming("The secrets of the audit's endpoint are never stored. Send `api_key` or `headers` again.")
        )
    endpoint = request.endpoint.model_copy(update={"api_key": sent.api_key, "headers": sent.headers})
    return request.model_copy(update={"endpoint": endpoint})


@contextmanager
def _about(asked: AuditRequest, request: RunRequest) -> Iterator[None]:
    """A refusal says which of the runs it is about."""
    try:
        yield
    except ServiceError as refusal:
        prompt = f" with the system prompt {request.system_name}" if request.system_name else ""
        refusal.cause = f"{request.model}{prompt} on {Entry.to_start(request).benchmark}: " + refusal.cause
        if refusal.within == ("model",):
            refusal.within = ("models",)
        elif refusal.path != ("budget_usd",) or request.budget_usd:  # else it is the audit's own budget
            refusal.within = asked.path_of(request) + refusal.within
        raise
