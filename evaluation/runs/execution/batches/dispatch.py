"""Putting a run's calls into batches, wave after wave, until none is left or the run must halt."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import IO, Any

from evaluation.core.messages import ended
from evaluation.core.run import Halt
from evaluation.runs.cache import Keyed, RunCache
from evaluation.runs.execution.active_run import ActiveRun
from evaluation.runs.execution.batches.failures import BatchFailures, is_too_much
from evaluation.runs.execution.batches.queue import Queue
from evaluation.runs.execution.batches.spool import Spool
from evaluation.runs.execution.batches.submission import batch_of, create, upload
from evaluation.runs.execution.batches.watcher import BatchWatcher
from evaluation.runs.execution.journal import Journal
from evaluation.runs.execution.outages import Outages, are_last_few
from evaluation.runs.execution.uninterrupted import uninterrupted
from evaluation.runs.spending.reservations import Reservations
from evaluation.runs.waiting import MustWait
from providers.batches.base import BatchApi
from providers.errors import CallFailed, Fault
from providers.message_parts import naming
from providers.prices import in_batch
from providers.retries import LONGEST_HINT
from storage import batches, plans, results, runs
from storage.records import BatchRow, RunRow, Stage
from storage.rows import Cursor

_PAGE = 500
# A vendor may refuse a batch only some time after taking it, and each such batch is an upload wasted.
_MOST_UNCHECKED = 3
_WILL_PAUSE = "It will pause once its batches have ended. "
_ASKED_BY_ANOTHER = "Another run is making the calls that are left, and their answers will be shared."

Trials = Callable[[Sequence[int]], Awaitable[None]]


@dataclass(frozen=True)
class _Snapshot:
    run: RunRow
    # These two are of the role that is being asked.
    answered: int
    pending: list[int]
    batches: list[BatchRow]


@dataclass
class BatchDispatcher:
    active: ActiveRun
    watcher: BatchWatcher
    queue: Queue
    api: BatchApi[Any]
    cache: RunCache
    journal: Journal

    def __post_init__(self) -> None:
        self._database, self._row, self._target = self.active.database, self.active.row, self.active.target
        self._outages = Outages()
        self._failures = BatchFailures(self._target.provider.config.max_attempts, self._outages)
        self._trials: Trials | None = None
        self._waiting: str | None = None

    @property
    def delays(self) -> dict[str, Any]:
        """What is holding the run up now, as fields of its Progress."""
        if failure := next(iter(self.watcher.failures.values()), None):
            return {"waiting": f"The vendor's batches cannot be followed just now: {failure}"}
        return {"waiting": self._waiting}

    async def run(self, trials: Trials | None) -> None:
        """`trials` makes the live trial calls among these positions, before the first batch. Raises Halt."""
        self._trials, failures = trials, self._failures
        now = await self._database.read(self._snapshot)
        last_few = are_last_few(len(now.pending) + now.run.submitted, now.answered)
        while True:
            await self._take_endings(now)
            if self._outages.looks_down and not last_few:
                failures.halt = failures.halt or self._outages.halt()
            to_submit = [position for position in now.pending if position not in failures.given_up]
            troubled = [batch for batch in now.batches if batch.trouble and batch.holds_calls]
            if to_submit and not (troubled or failures.halt):
                has_submitted = await self._submit_next(now, to_submit)
            elif any(not batch.trouble for batch in now.batches):
                self._waiting = _WILL_PAUSE + str(failures.halt) if failures.halt else None
                has_submitted = False
            else:
                break
            if not has_submitted:
                await self.watcher.next_look(self._target.provider.config.batch_poll_seconds)
            now = await self._database.read(self._snapshot)
        if troubled:
            raise _cannot_follow(troubled)
        if failures.halt and now.pending:
            self.queue.forget()
            raise failures.halt
        if not last_few and self._outages.are_too_many(now.answered):
            raise self._outages.halt()
        await self._record_errors(now, run_is_over=True)

    def _snapshot(self, cursor: Cursor) -> _Snapshot:
        run, role = runs.reloaded(cursor, self._row), self._target.role
        answered, _ = results.answered(cursor, run.number, role)
        return _Snapshot(run, answered, plans.pending(cursor, run.number, role), batches.of_run(cursor, run.id))

    async def _take_endings(self, now: _Snapshot) -> None:
        """Deals with the batches that have ended, if `now` already shows their calls as pending."""
        still_held = {batch.token for batch in now.batches if batch.holds_calls}
        for ending in [ending for ending in self.watcher.endings if ending.batch.token not in still_held]:
            self.watcher.endings.remove(ending)
            if ending.refusal:
                await self._refused(ending.batch, ending.refusal)
            else:
                calls = await self._database.read(plans.load, self._row.number, list(ending.unanswered))
                self._failures.ended(ending, {call.position: call for call in calls})
        await self._record_errors(now)

    async def _record_errors(self, now: _Snapshot, *, run_is_over: bool = False) -> None:
        if errors := self._outages.take_errors(run_is_over=run_is_over):
            pending, result = set(now.pending), self._target.benchmark.result
            await self.journal.record(
                [result(call, None, error=failed.message) for call, failed in errors if call.position in pending]
            )

    async def _refused(self, batch: BatchRow, failed: CallFailed) -> None:
        others = [other for other in await self._database.read(self._queued) if other.token != batch.token]
        # With nothing of ours at the vendor, an upload that is throttled met a plain rate limit.
        is_rate_limit = failed.fault is Fault.THROTTLED and batch.stage == Stage.UPLOADING and not others
        may_fit_later = is_too_much(failed) and not is_rate_limit
        if may_fit_later:
            self.queue.refused(batch, others)
        self._failures.refused(failed, counts=not others and (batch.calls == 1 or not may_fit_later))
        self._waiting = f"The vendor did not take the latest batch, which will be sent again. {failed.message}"
        await asyncio.sleep(min(failed.wait or 0, LONGEST_HINT))

    def _queued(self, cursor: Cursor) -> list[BatchRow]:
        """The batches of every run that take room in this model's queue."""
        request, address = self._target.request, self._target.manifest.model.endpoint
        return [
            batch
            for batch in batches.everything(cursor)
            if (batch.model, batch.address) == (request.model, address)
            and batch.stage in (Stage.CREATING, Stage.RUNNING)
            and not batch.trouble
            and (request.endpoint is None or batch.project == self._row.project)
        ]

    async def _submit_next(self, now: _Snapshot, positions: Sequence[int]) -> bool:
        """Says whether anything was done. If not, there is something to wait for."""
        in_doubt = {batch.token for batch in now.batches if batch.stage in (Stage.UPLOADING, Stage.CREATING)}
        if in_doubt - self.watcher.unconfirmed or len(self.watcher.unchecked) >= _MOST_UNCHECKED:
            return False
        try:
            if self._trials:
                return await self._make_trials(self._trials, positions)
            async with self.queue.submitting:
                with tempfile.TemporaryFile(dir=self.active.resources.scratch) as file:
                    return await self._fill_and_send(file, positions)
        except MustWait:
            raise  # from a trial call, which is made again after the wait
        except Halt as halt:
            self._failures.halt = halt
            return True
        except OSError as error:
            self._waiting = f"A batch could not be written to the service's disk: {error.strerror}. Free some space."
            return False
        finally:
            self.cache.release()

    async def _make_trials(self, trials: Trials, positions: Sequence[int]) -> bool:
        """Outside the queue's lock, since a slow reply must not hold up other runs' batches."""
        if (page := await anext(self._unasked(positions), None)) is None:
            return await self._note_left_to_others()
        self._trials = None
        self.cache.release()
        await trials([call.position for call, _ in page])
        return True

    async def _note_left_to_others(self) -> bool:
        """When no call could be submitted. Says whether the cache answered them all, and else notes the wait."""
        if key := self.cache.left_to_others:
            self._waiting = await self.cache.wait_for(key).reason_now() or _ASKED_BY_ANOTHER
        return key is None

    async def _fill_and_send(self, file: IO[bytes], positions: Sequence[int]) -> bool:
        queued = await self._database.read(self._queued)
        room = self.queue.room(queued)
        run = await self._database.read(runs.reloaded, self._row)
        reservations = await self._database.read(Reservations, self._target, in_batch(self._target.pricer), run)
        spool = Spool(self.active, self.api, file, reservations)
        try:
            async for page in self._unasked(positions):
                if not await spool.add(page, room):
                    break
            await asyncio.to_thread(file.flush)
        except BaseException:
            spool.drop_from(0)
            raise
        # A part of a cluster goes alone only if no batch is left to make room for all of it.
        room_may_come = queued if spool.met_queue_limit else spool.unaffordable is not None and run.submitted
        if (room_may_come and not spool.has_whole_cluster) or (queued and spool.input_tokens > room):
            spool.drop_from(0)
        if spool.calls:
            return await self._send(spool)
        if spool.met_queue_limit and queued:
            self._waiting = "The vendor's queue for this model is full. More is submitted as batches end."
        elif spool.unaffordable is not None:
            if not isinstance(refusal := await self.active.budget.refusal(spool.unaffordable, in_batch=True), MustWait):
                raise refusal
            self._waiting = await refusal.reason_now() or str(refusal)
        else:
            return await self._note_left_to_others()
        return False

    async def _unasked(self, positions: Sequence[int]) -> AsyncIterator[list[Keyed]]:
        """Without those that the cache answers meanwhile, or that another run or batch is asking for."""
        start = 0
        while start < len(positions):
            hits, calls, seen = await self.cache.split_for_batch(positions[start : start + _PAGE])
            start += seen
            if hits:
                await self.journal.record(hits)
            if calls:
                yield calls

    async def _send(self, spool: Spool) -> bool:
        batch, self._waiting = batch_of(spool), None
        try:
            with self.watcher.sending(batch.token):
                batch = await upload(self._database, batch, spool)
                await uninterrupted(create(self._database, batch, spool))
        except CallFailed as failed:
            await self._refused(batch, failed)
            return False
        return True


def _cannot_follow(troubled: Sequence[BatchRow]) -> Halt:
    first = troubled[0]
    which = f"The batch {first.vendor_id} cannot be followed"
    if first.vendor_id is None:
        which = f"The vendor may have taken a batch ({first.token}), which cannot be identified"
    more = f" The same goes for {len(troubled) - 1} more." if troubled[1:] else ""
    return Halt(
        "batch",
        f"{which}. It has {first.calls:,} calls, and was sent at {first.sent_at:%Y-%m-%d %H:%M} UTC. "
        f"{ended(str(first.trouble))}{more} Mend that and resume. "
        + naming("Or resume with `abandon_batches` to submit those calls again, and perhaps pay for them twice."),
    )
