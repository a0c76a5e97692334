"""Taking a stored run from wherever it stands to its end. A start, a resume and a restart are all this."""

import asyncio
import logging
from bisect import bisect_left
from collections import ChainMap
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from evaluation.benchmarks.registry import benchmark_of
from evaluation.core import logs
from evaluation.core.errors import ServiceError
from evaluation.core.manifest import Manifest
from evaluation.core.request import RunRequest
from evaluation.core.run import ACTIVE, Halt, Status, stored_manifest, stored_request
from evaluation.gates.sequential import replay
from evaluation.runs import conclusion, lines, stored_answers
from evaluation.runs.cache import RunCache
from evaluation.runs.execution.active_run import ActiveRun
from evaluation.runs.execution.admission import Admission
from evaluation.runs.execution.backlog import Backlog
from evaluation.runs.execution.batches.dispatch import BatchDispatcher
from evaluation.runs.execution.batches.watchers import BatchWatchers
from evaluation.runs.execution.dispatch import Dispatcher
from evaluation.runs.execution.early_stop import EarlyStop
from evaluation.runs.execution.flaws.check import FlawCheck
from evaluation.runs.execution.image_feed import ImageFeed
from evaluation.runs.execution.journal import Journal
from evaluation.runs.execution.meters import RunMeter
from evaluation.runs.execution.outages import ITEMS_OF_AN_OUTAGE
from evaluation.runs.execution.pinning import pin_images
from evaluation.runs.execution.resources import Resources
from evaluation.runs.execution.sender import Sender
from evaluation.runs.models import missing_secrets
from evaluation.runs.roles import as_asked_of, second_roles_to_ask
from evaluation.runs.second_plan import plan_second_calls
from evaluation.runs.spending.charges import payer_of
from evaluation.runs.spending.reservations import Reservations
from evaluation.runs.target import Target, parameters_of
from evaluation.runs.waiting import MustWait
from providers.batches.registry import batch_api
from providers.credentials import Credentials
from providers.errors import Unsupported
from providers.message_parts import naming
from providers.prices import find_pricer
from storage import batches, plans, results, runs
from storage.errors import DiskFull, StorageError
from storage.records import ROLE_STRIDE, Role, RunRow
from storage.rows import Cursor
from storage.turns import working_for

logger = logging.getLogger(__name__)

_LOOKED_UP_AT_ONCE = 5000
# A round adds this share to the calls before it. Most of the last round may be paid for in vain.
_ROUND_SHARE = 0.15


class Execution:
    def __init__(self, run: RunRow, resources: Resources, watchers: BatchWatchers, credentials: Credentials) -> None:
        """`credentials` are the caller's own, for a run that brings its endpoint."""
        self._run = run
        self._resources = resources
        self._database = resources.database
        self._watchers = watchers
        self._credentials = credentials
        self._request = stored_request(run)
        self._images: ImageFeed | None = None
        self._sender: Sender | None = None
        self._journal: Journal | None = None
        self._batches: BatchDispatcher | None = None
        self._waiting: str | None = None
        # In a run that is asked in rounds, the position before which this round's calls to the model lie.
        self._end: int | None = None
        self._checked: set[Role] = set()

    @property
    def latest(self) -> RunRow | None:
        """The stored run, while only this execution's commits are changing it."""
        return self._journal.latest if self._journal and not self._request.batch else None

    @property
    def live_progress(self) -> dict[str, Any]:
        downloads = self._images.downloads if self._images else None
        delays = [each.delays for each in (self._sender, self._batches) if each]
        return {"downloads": downloads, "waiting": self._waiting, **ChainMap(*delays)}

    async def run(self) -> bool:
        """Says whether the run is completed. If this is cancelled, an active run stays so, and continues later."""
        logs.run_id.set(self._run.id)
        working_for.set(self._run.project)
        try:
            manifest = stored_manifest(self._run)
            if manifest.parser_version != benchmark_of(manifest).parser_version:
                manifest = await stored_answers.read_again(self._database, self._run)
            if not await self._ask_all(manifest):
                return False
            await conclusion.complete(self._database, self._run)
            logger.info("The run is completed")
            return True
        except Halt as stop:
            halt = stop
        except (ServiceError, Unsupported, StorageError) as error:
            if isinstance(error, DiskFull) and self._database.stopping:
                logger.error("The service stopped on a full disk. The answers that waited for room will be asked again")
                return False
            halt = Halt(
                "internal" if isinstance(error, StorageError) else "setup",
                f"{error} Resume the run once that is mended.",
            )
        except Exception as error:
            logger.exception("The run met an unexpected error")
            halt = Halt(
                "internal",
                f"An internal error ({type(error).__name__}) stopped the run; the service's log has the details.",
            )
        await self._database.write_patiently(conclusion.stop_short, self._run, ACTIVE, halt)
        logger.warning("The run is %s", halt.status, extra={"fields": {"reason": str(halt)}})
        return False

    async def _ask_all(self, manifest: Manifest) -> bool:
        """Says whether the run is still active.

        A sequential test cannot follow replies that await a judge or a reader, so such a run is asked in rounds.
        """
        database, number, seconds = self._database, self._run.number, second_roles_to_ask(manifest)
        in_rounds = bool(seconds) and self._request.stop_early
        self._end = 0 if in_rounds else None
        # Second calls that are out come first, so that the reply which they are about cannot change under them.
        while seconds and (role := await database.read(plans.second_role_under_way, number)):
            if not await self._ask(role, manifest):
                return False
        while True:
            has_work = _awaits_check(self._run, manifest) or await database.read(self._has_calls_out)
            if has_work and not await self._ask(Role.MODEL, manifest):
                return False
            for role in seconds:
                await plan_second_calls(database, number, manifest, role)
                if await database.read(self._has_second_calls, role) and not await self._ask(role, manifest):
                    return False
            if self._end is None or not await database.read(plans.pending, number):
                return True
            if (test := await database.analyse(replay, await database.read(runs.reloaded, self._run))).decided:
                return True
            # With fewer items, an outage would be taken for calls that fail.
            start = max(self._end, test.calls_taken)
            self._end = test.end_of_round(start, int(_ROUND_SHARE * start), ITEMS_OF_AN_OUTAGE) or ROLE_STRIDE

    def _pending(self, cursor: Cursor, role: Role) -> list[int]:
        pending = plans.pending(cursor, self._run.number, role)
        return pending if self._end is None or role is not Role.MODEL else pending[: bisect_left(pending, self._end)]

    def _has_calls_out(self, cursor: Cursor) -> bool:
        """The batches of a rescore can only be a judge's or a reader's."""
        has_batches = self._run.origin != "rescore" and batches.of_run(cursor, self._run.id)
        return bool(has_batches or self._pending(cursor, Role.MODEL))

    def _has_second_calls(self, cursor: Cursor, role: Role) -> bool:
        """Also if all have their replies, since the run may have been stopped before it had checked those."""
        is_checked = self._run.stopped_early or role in self._checked
        return bool(self._pending(cursor, role) if is_checked else plans.positions_of(cursor, self._run.number, role))

    async def _ask(self, role: Role, manifest: Manifest) -> bool:
        """Makes the role's pending calls. Says whether the run is still active."""
        if not await self._database.write_patiently(runs.move, self._run.number, ACTIVE, Status.RUNNING):
            return False
        request, own = as_asked_of(role, self._request, manifest)
        logger.info("The run is running", extra={"fields": {"project": self._run.project, "model": request.model}})
        try:
            async with self._connected(role, request, own) as target:
                await self._answer_all(manifest, target)
        except Halt as halt:
            if role is Role.MODEL:
                raise
            reason = f"It was asking its {role}, {request.model}. " + str(halt)
            if halt.code in ("rejected", "flawed_replies") and self._run.origin != "rescore":
                reason += naming(" With `cache=reuse`, a new run does not pay for the model's replies again.")
            raise Halt(halt.code, reason, halt.status) from halt
        self._checked.add(role)
        return True

    @asynccontextmanager
    async def _connected(self, role: Role, request: RunRequest, manifest: Manifest) -> AsyncIterator[Target]:
        if missing := missing_secrets(manifest.model, self._credentials):
            raise Halt(
                "key_needed",
                "The endpoint's secrets are never stored, and the service has restarted. Resume the run with "
                + missing
                + ".",
            )
        project, benchmark = self._run.project, benchmark_of(self._run)
        async with self._resources.models.connect(project, request, self._credentials) as (provider, model):
            pricer = await asyncio.to_thread(find_pricer, provider, model)
            target = Target(project, benchmark, request, manifest, provider, model, pricer, role)
            await _check_unchanged(target)
            payer = payer_of(self._run, role)
            self._resources.accounts.check_price(payer, request.budget_usd, priced=pricer is not None)
            yield target

    async def _answer_all(self, manifest: Manifest, target: Target) -> None:
        resources = self._resources
        files = await pin_images(self._database, resources.datasets, target, self._run.number)
        images = ImageFeed(files, target.manifest.max_image_edge)
        budget = await resources.accounts.budget(payer_of(self._run, target.role), target.request.budget_usd)
        meter = RunMeter(resources.meters, target.project, target.request.model)
        active = ActiveRun(resources, self._run, manifest, target, images, budget, meter)
        check = FlawCheck(active)
        await check.note_in_manifest(checked=False)
        while True:
            try:
                if await self._answer_and_check(active, check):
                    break
            except MustWait as wait:
                await self._wait(wait)
        await check.note_in_manifest(checked=target.provider.paid)

    async def _answer_and_check(self, active: ActiveRun, check: FlawCheck) -> bool:
        """Says whether the role is done. A check may leave calls to be made again, or undo a sequential test's stop."""
        revisions = check.revisions
        try:
            await self._answer_pending(active, check)
        except Halt as halt:
            if halt.code == "flawed_replies":
                await check.now(may_halt=False)  # of the replies that were on their way
            raise
        await check.now(may_halt=False)
        return check.revisions == revisions

    async def _answer_pending(self, active: ActiveRun, check: FlawCheck) -> None:
        database, target, number = self._database, active.target, self._run.number
        # Each measure of a reply has a position of its own.
        measures = 1 + max(len(setting.also_read) for setting in target.benchmark.settings.values())
        early_stop = EarlyStop(target.provider.config.max_concurrency * measures)
        is_followed = target.request.stop_early and self._end is None
        retries = await database.read(lines.other_retries, self._run) if self._run.origin == "retry" else []
        cache = RunCache(database, self._resources.shared, target, number, kin=[retry.number for retry in retries])
        self._journal = journal = Journal(active, early_stop.note)
        dispatcher: Dispatcher | None = None
        try:
            uncached = await _answer_from_cache(await database.read(self._pending, target.role), cache, journal)
            if not (uncached or target.request.batch):
                return
            run = await database.read(runs.reloaded, self._run)
            self._images = active.images
            await active.images.expect(await database.read(plans.unanswered_images, number))
            if is_followed:
                early_stop.follow(await database.analyse(replay, run))
            reservations = await database.read(Reservations, target, target.pricer, run)
            answered, cached = await database.read(results.answered, number, target.role) if run.answered else (0, 0)
            self._sender = Sender(active, journal, Admission(active, reservations))
            dispatcher = Dispatcher(target, self._sender, cache, journal, early_stop, check, answered)
            proven = answered > cached or (run.origin == "retry" and (answered > 0 or target.role is Role.MODEL))
            if not target.request.batch:
                await dispatcher.run(Backlog(cache, uncached, in_order=is_followed), proven=proven)
                return
            api = await asyncio.to_thread(batch_api, target.provider, target.model)
            watcher, queue = self._watchers.of(run.id, self._credentials), self._watchers.queue_of(target)
            await self._watchers.look_at_troubled(run.project)
            watcher.start()
            self._batches = BatchDispatcher(active, watcher, queue, api, cache, journal)
            await self._batches.run(None if proven else lambda first: dispatcher.trials(Backlog(cache, first), False))
        finally:
            self._journal = self._sender = self._batches = None
            cache.release()
            if dispatcher:
                await dispatcher.record_final_errors()
            await journal.drain()

    async def _wait(self, wait: MustWait) -> None:
        await self._watchers.look_at_troubled(self._run.project)
        try:
            async for reason in wait.reasons():
                self._waiting = reason
        finally:
            self._waiting = None


def _awaits_check(run: RunRow, manifest: Manifest) -> bool:
    """A run may have been stopped between its last reply and the check of its replies."""
    is_hosted = manifest.model.provider_kind not in (None, "transformers")
    return is_hosted and run.origin in ("audit", "retry") and not (manifest.replies_checked or run.stopped_early)


async def _check_unchanged(target: Target) -> None:
    """One run must not mix the answers of two models, so the provider must still be what the manifest says."""
    manifest, planned, provider = target.manifest, target.manifest.model, target.provider
    identity = await provider.identify(target.model, planned.weights or planned.revision)
    differences = {
        "kind": provider.config.kind != planned.provider_kind,
        "address": identity.endpoint != planned.endpoint,
        "weights": identity.weights != planned.weights,
        "options": identity.options != planned.options,
        "parameters": any(
            setting.parameters
            != provider.wire_parameters(
                target.model, manifest.answer_mode, parameters_of(target.request.generation, setting.output_cap)
            )
            for setting in manifest.settings.values()
        ),
    }
    if changed := [name for name, differs in differences.items() if differs]:
        raise Halt(
            "setup",
            f"The provider {provider.name} has changed its {' and '.join(changed)} since this run was planned. "
            "Restore it and resume, or post a new run.",
        )


async def _answer_from_cache(positions: Sequence[int], cache: RunCache, journal: Journal) -> list[int]:
    """Returns the positions that are left."""
    left: list[int] = []
    start, count = 0, _LOOKED_UP_AT_ONCE
    while start < len(positions):
        hits, misses = await cache.split(positions[start : start + count])
        start += (seen := len(hits) + len(misses))
        # Where replies are long, few calls are seen at a time, and making the others' keys would be wasted.
        count = min(2 * seen, _LOOKED_UP_AT_ONCE)
        if hits:
            await journal.record(hits)
        left += misses
    return left
