"""Seeing a run's batches through to their end, whether the run is under way, paused, cancelled or deleted."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from evaluation.core import logs
from evaluation.core.errors import ServiceError
from evaluation.core.grouping import grouped
from evaluation.core.request import RunRequest
from evaluation.core.run import ACTIVE, Status
from evaluation.core.validation import stored
from evaluation.runs.execution.batches.collection import Collector, Ending, ticket_of
from evaluation.runs.execution.resources import Resources
from providers.batches.base import BatchApi, NotYetKnown, Phase
from providers.batches.registry import batch_api
from providers.credentials import Credentials
from providers.errors import CallFailed, Fault, Unsupported
from providers.prices import Pricer, find_pricer, in_batch
from providers.retries import is_passing
from storage import batches, restores, runs
from storage.records import BatchRow, RunRow, Stage
from storage.rows import Cursor, storable
from storage.turns import working_for

logger = logging.getLogger(__name__)

# A vendor's list and its results can lag. It takes this many looks to believe that they lack a thing.
_LOOKS = 3
# Calls that the results lack are paid for again. More than this share of a batch, and the user must say so.
_MOST_LOST = 0.01
# A batch in trouble mostly waits for a person.
_SLOWER_IN_TROUBLE = 10
# Vendors end a batch within two days, except Azure, and except when it is stuck. A cancel keeps what is done.
_CANCELLED_AFTER = timedelta(days=3)
_STUCK_AFTER = timedelta(days=4)
_RETRY_SECONDS = 30


class BatchWatcher:
    def __init__(self, run_id: str, resources: Resources, tasks: set[asyncio.Task[None]]) -> None:
        """Its task is among `tasks` while it works."""
        self.credentials = Credentials()
        # For the run's dispatcher to take.
        self.endings: list[Ending] = []
        # Batches that the vendor may yet refuse, and those that only their results can show to be ours.
        self.unchecked: set[str] = set()
        self.unconfirmed: set[str] = set()
        # Why the latest look failed, by batch.
        self.failures: dict[str, str] = {}
        self._run_id = run_id
        self._resources = resources
        self._database = resources.database
        self._sending: str | None = None
        self._not_to_touch: set[str | None] = set()
        self._failed_looks: Counter[str] = Counter()
        self._fruitless_looks: Counter[str] = Counter()
        self._to_abandon: set[str] = set()
        self._has_news = False
        self._hurry = asyncio.Event()
        self._looking = asyncio.Lock()
        self._looked = asyncio.Event()
        self._tasks = tasks
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._has_news = True
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._watch(), name=f"batches of {self._run_id}")
            self._tasks.add(self._task)
            self._task.add_done_callback(self._tasks.discard)

    @contextmanager
    def sending(self, token: str) -> Iterator[None]:
        """Meanwhile the batch is the sender's. Afterwards it is taken from whatever stage it has reached."""
        self._sending = token
        self._not_to_touch.add(token)
        self.unchecked.add(token)
        try:
            yield
        finally:
            self._sending = None
            self.start()

    async def next_look(self, seconds: float) -> None:
        """Until one has ended, or the time is up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._looked.wait()

    async def look_now(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                async with self._looking:
                    looked = self._looked
                    self._hurry.set()
                    self.start()
                await looked.wait()

    async def tell_vendor(self, seconds: float) -> str | None:
        """That the run is cancelled or deleted. Returns why it could not be told."""
        for _ in range(_LOOKS):
            await self.look_now(seconds / _LOOKS)
            if not self.failures:
                break
        return next(iter(self.failures.values()), None)

    async def try_again(self, *, abandon: bool) -> None:
        """With the batches that could not be followed, or else write them off."""
        for batch in await self._database.read(batches.of_run, self._run_id):
            if batch.trouble:
                async with self._looking:
                    self._failed_looks.pop(batch.token, None)
                    if abandon:
                        self._to_abandon.add(batch.token)
                    await self._database.write(batches.change, batch.token, trouble=None)
        self._hurry.set()
        self.start()

    async def _watch(self) -> None:
        logs.run_id.set(self._run_id)
        while self._has_news:
            async with self._looking:
                self._has_news, self._not_to_touch = False, {self._sending}
                self._hurry.clear()
                try:
                    pause = await self._look()
                except Exception:
                    logger.exception("The run's batches could not be followed")
                    pause = _RETRY_SECONDS
                self._looked.set()
                self._looked = asyncio.Event()
            if pause is not None:
                self._has_news = True
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await self._hurry.wait()

    async def _look(self) -> float | None:
        """The seconds until the next one, if one is needed."""
        held, run = await self._database.read(_state, self._run_id)
        if not held:
            return None
        working_for.set(held[0].project)
        # A judge's batches may be with another vendor than the model's.
        by_model = grouped(((batch.model, batch.address), batch) for batch in held)
        pauses = [await self._look_at_all(own, run) for own in by_model.values()]
        return min((pause for pause in pauses if pause is not None), default=None)

    async def _look_at_all(self, held: Sequence[BatchRow], run: RunRow | None) -> float | None:
        async with AsyncExitStack() as stack:
            try:
                api = await stack.enter_async_context(self._connected(held[0]))
            except (ServiceError, Unsupported) as error:
                for batch in held:
                    await self._out_of_reach(await self._collector(batch, None), batch, run, str(error))
                return None
            pricer = in_batch(await asyncio.to_thread(find_pricer, api.provider, api.model))
            for batch in held:
                if batch.token not in self._not_to_touch:
                    await self._look_at(api, await self._collector(batch, pricer), batch, run)
            poll: float = api.provider.config.batch_poll_seconds
            return poll * _SLOWER_IN_TROUBLE if all(batch.trouble for batch in held) else poll

    async def _collector(self, batch: BatchRow, pricer: Pricer | None) -> Collector:
        """A batch settles with the accounts in which it was reserved, though its run may have left one since."""
        return Collector(self._resources, await self._resources.accounts.budget(batch.payer), pricer, batch.payer)

    @asynccontextmanager
    async def _connected(self, batch: BatchRow) -> AsyncIterator[BatchApi[Any]]:
        if batch.needs_secrets and self.credentials.is_empty:
            raise Unsupported("The endpoint's secrets are never stored, and the service has restarted.")
        request = stored(RunRequest, {"model": batch.model, "endpoint": batch.endpoint})
        async with self._resources.models.connect(batch.project, request, self.credentials) as (provider, model):
            if problem := provider.missing_setup():
                raise Unsupported(problem)
            if (await provider.identify(model, None)).endpoint != batch.address:
                raise Unsupported(f"It was sent to {batch.address}, which is no longer the provider's address.")
            yield await asyncio.to_thread(batch_api, provider, model)

    async def _out_of_reach(self, collector: Collector, batch: BatchRow, run: RunRow | None, why: str) -> None:
        # A later start may have the key, but no one can send a deleted run's own secrets again.
        is_hopeless = run is None and (batch.needs_secrets or _is_stuck(batch))
        if is_hopeless or batch.token in self._to_abandon:
            self.failures.pop(batch.token, None)
            await collector.write_off(batch)
            await self._database.write_patiently(batches.remove, batch.token)
        else:
            self.failures[batch.token] = why
            await self._database.write_patiently(batches.change, batch.token, trouble=why)

    async def _look_at(self, api: BatchApi[Any], collector: Collector, batch: BatchRow, run: RunRow | None) -> None:
        token = batch.token
        try:
            if batch.holds_calls and token in self._to_abandon:
                batch = await collector.write_off(batch)
            await self._advance(api, collector, batch, run)
        except (CallFailed, OSError) as error:
            logger.info("A batch could not be followed", extra={"fields": {"batch": token, "detail": str(error)}})
            # An outage only delays a batch whose id is known.
            will_pass = batch.stage == Stage.RUNNING and (isinstance(error, OSError) or is_passing(error))
            await self._failed(api, batch, run, str(error), will_pass=will_pass)
        except Exception as error:
            logger.exception("A batch could not be followed", extra={"fields": {"batch": token}})
            why = f"An internal error ({type(error).__name__}) occurred; the service's log has the details"
            await self._failed(api, batch, run, why, will_pass=False)
        else:
            self.failures.pop(token, None)
            self._failed_looks.pop(token, None)
            if batch.trouble:
                await self._database.write_patiently(batches.change, token, trouble=None)

    async def _failed(
        self, api: BatchApi[Any], batch: BatchRow, run: RunRow | None, why: str, *, will_pass: bool
    ) -> None:
        token = batch.token
        self.failures[token] = storable(why)
        self._failed_looks[token] += 1
        if self._failed_looks[token] < api.provider.config.max_attempts or (will_pass and not _is_stuck(batch)):
            return
        if not batch.holds_calls and _is_stuck(batch):
            await self._database.write_patiently(batches.remove, token)  # the vendor's own expiry must do
        elif batch.holds_calls and run is None:
            self._to_abandon.add(token)  # no one is left to mend the trouble
            self._hurry.set()
        else:
            await self._database.write_patiently(batches.change, token, trouble=why)

    async def _advance(self, api: BatchApi[Any], collector: Collector, batch: BatchRow, run: RunRow | None) -> None:
        if batch.stage == Stage.CREATING:
            batch = await self._identified(api, batch)
        if batch.stage == Stage.UPLOADING:
            batch = await collector.close(Ending(batch))
        if batch.stage == Stage.RUNNING:
            batch = await self._followed(api, collector, batch, run)
        if batch.stage == Stage.REMOVING:
            self.unchecked.discard(batch.token)
            await api.remove(ticket_of(batch))
            await self._database.write_patiently(batches.remove, batch.token)

    async def _identified(self, api: BatchApi[Any], batch: BatchRow) -> BatchRow:
        known = {other.vendor_id for other in await self._database.read(batches.everything) if other.vendor_id}
        try:
            found = await api.find(ticket_of(batch), known)
        except NotYetKnown:
            if _is_stuck(batch):
                raise CallFailed(Fault.REJECTED, "A batch that may be this one has not ended in four days") from None
            self.unconfirmed.add(batch.token)
            self.unchecked.discard(batch.token)
            return batch
        self.unconfirmed.discard(batch.token)
        if found:
            batch = replace(batch, stage=Stage.RUNNING, vendor_id=found)
            await self._database.write_patiently(batches.save_progress, batch)
        elif self._has_looked_enough(batch) and _age(batch).total_seconds() > api.provider.config.batch_listing_seconds:
            batch = replace(batch, stage=Stage.UPLOADING)
        return batch

    async def _followed(
        self, api: BatchApi[Any], collector: Collector, batch: BatchRow, run: RunRow | None
    ) -> BatchRow:
        state = await api.state(str(batch.vendor_id))
        if state.phase is Phase.ENDED:
            ending = await collector.store_replies(api, batch, state)
            if ending.lost and not self._has_looked_enough(batch):
                return batch
            if len(ending.lost) > max(1, _MOST_LOST * batch.calls):
                raise CallFailed(Fault.REJECTED, f"Its results lack {len(ending.lost):,} of the answered calls")
            # Before its calls are pending again, so that the dispatcher knows which not to repeat.
            if run and run.status in ACTIVE:
                self.endings.append(ending)
            return await collector.close(ending)
        if state.phase is not Phase.CHECKING:
            self.unchecked.discard(batch.token)
        is_unwanted = run is None or run.status == Status.CANCELLED or _age(batch) > _CANCELLED_AFTER
        if is_unwanted and state.phase is not Phase.CANCELLING:
            await api.cancel(str(batch.vendor_id))
        if _is_stuck(batch):
            raise CallFailed(Fault.REJECTED, "It has not ended in four days, though it was cancelled")
        return batch

    def _has_looked_enough(self, batch: BatchRow) -> bool:
        self._fruitless_looks[key := f"{batch.token} {batch.stage}"] += 1
        return self._fruitless_looks[key] >= _LOOKS


def _state(cursor: Cursor, run_id: str) -> tuple[list[BatchRow], RunRow | None]:
    # Until a restore is confirmed, the batches may be the old service's to follow.
    held = [] if restores.is_held(cursor) else batches.of_run(cursor, run_id)
    return held, runs.numbered(cursor, held[0].run) if held else None


def _age(batch: BatchRow) -> timedelta:
    return datetime.now(UTC) - batch.sent_at


def _is_stuck(batch: BatchRow) -> bool:
    return _age(batch) > _STUCK_AFTER
