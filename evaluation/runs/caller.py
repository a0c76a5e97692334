"""One call, from its turn at the vendor to its committed response."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from evaluation.benchmarks.base import Benchmark, read_safely
from evaluation.runs.budget import Budget
from evaluation.runs.image_feed import ImageFeed
from evaluation.runs.journal import Journal
from evaluation.runs.meters import RunMeter
from evaluation.runs.output_caps import OutputCaps
from evaluation.runs.sharing import SharedCalls
from evaluation.runs.target import Target
from providers.errors import CallFailed, Fault
from providers.limits import Cost, Lane, Permit
from providers.messages import Reply, Request, Stop, Usage
from providers.prices import worst_price
from providers.retries import retrying
from storage.records import Call, Charge, Response, Result
from storage.rows import storable

logger = logging.getLogger(__name__)

# Calls that may hold an image while they wait for their turn.
_READY_CALLS = 8


@dataclass(frozen=True)
class _Attempt:
    call: Call
    key: str
    request: Request
    most: Usage
    reserved_usd: float
    permit: Permit


class Caller:
    def __init__(
        self,
        target: Target,
        benchmark: Benchmark,
        lane: Lane,
        turnstile: asyncio.Lock,
        budget: Budget,
        caps: OutputCaps,
        images: ImageFeed,
        journal: Journal,
        meter: RunMeter,
        shared: SharedCalls,
        new_response_id: Callable[[], int],
        known_input: Mapping[str, int],
        record_libraries: Callable[[Mapping[str, str]], Awaitable[None]],
    ) -> None:
        """`known_input` holds the input tokens of a call of each setting that the run has made before."""
        self._target = target
        self._provider = target.provider
        self._benchmark = benchmark
        self._lane = lane
        self._turnstile = turnstile
        self._budget = budget
        self._caps = caps
        self._images = images
        self._journal = journal
        self._meter = meter
        self._shared = shared
        self._new_response_id = new_response_id
        self._record_libraries = record_libraries
        self._ready = asyncio.Semaphore(_READY_CALLS)
        # One place in the lane's queue for each run, which is what makes the runs take turns.
        self._turn = asyncio.Lock()
        self._latest_usage: dict[str, Usage] = {}
        self._largest_input = dict(known_input)
        # An account's settings can move its calls to a dearer tier unasked.
        self._tiers: set[str | None] = {None}
        # The latest failure of each call that is being tried again, by position, oldest first.
        self._retrying: dict[int, CallFailed] = {}
        # When the most recently sent call that was answered left: the endpoint was alive then.
        self.last_alive = float("-inf")

    @property
    def delays(self) -> dict[str, Any]:
        """What is holding the run up now, as fields of its Progress."""
        failures = list(self._retrying.values())
        return {
            "throttled": self._lane.is_throttled or any(failed.fault is Fault.THROTTLED for failed in failures),
            "retrying": len(failures),
            "retry_reason": storable(failures[-1].message) if failures else None,
        }

    async def ask(self, call: Call, key: str, *, trial: bool = False) -> None:
        """Raises CallFailed when the retries are used up."""
        try:
            await self._ask(call, key, trial=trial)
        finally:
            self._retrying.pop(call.position, None)

    async def _ask(self, call: Call, key: str, *, trial: bool) -> None:
        failing_since = None
        async for attempt in retrying(self._provider.config, trial=trial):
            with attempt:
                try:
                    await self._send_in_turn(call, key, retry=failing_since is not None)
                except CallFailed as failed:
                    self._meter.attempted(failed.fault)
                    fields = {"position": call.position, "fault": failed.fault, "detail": failed.message}
                    logger.info("An attempt failed", extra={"fields": fields})
                    failed.failing_since = failing_since = failing_since or failed.failing_since
                    self._retrying.pop(call.position, None)
                    self._retrying[call.position] = failed
                    raise

    def note_shared(self, response: Response) -> None:
        """Another run's answer shows, as one of our own would, when the endpoint was alive."""
        age = (datetime.now(UTC) - response.created_at).total_seconds() + (response.latency_ms or 0) / 1000
        self.last_alive = max(self.last_alive, time.monotonic() - age)

    async def _send_in_turn(self, call: Call, key: str, *, retry: bool) -> None:
        async with self._ready:
            # Images are read side by side, but calls leave in planned order, so a budget buys whole pairs.
            self._images.start_loading(call)
            async with self._turn:
                request = self._target.request_for(call, await self._images.load(call))
                # All runs together start one call for each turn of the event loop. That keeps its turns short, so the
                # API answers at once however many calls are waiting.
                async with self._turnstile:
                    await asyncio.sleep(0)
                queued = time.monotonic()
                attempt = await self._admit(call, key, request)
                self._meter.admitted(time.monotonic() - queued, retry=retry)
        if not self._provider.paid:
            return await self._send(attempt)
        # From here on the call is paid for. Whatever stops the run, its answer is awaited and stored.
        sending = asyncio.create_task(self._send(attempt))
        try:
            return await asyncio.shield(sending)
        except asyncio.CancelledError:
            await asyncio.gather(sending, return_exceptions=True)
            raise

    async def _admit(self, call: Call, key: str, request: Request) -> _Attempt:
        most = self._provider.most_usage(
            request, (request.image.width, request.image.height) if request.image else None
        )
        # Our count of an image's tokens may be short of the vendor's, so what calls really took comes first.
        seen = self._largest_input.get(call.setting) or max(self._largest_input.values(), default=0)
        most = replace(most, input_tokens=max(most.input_tokens, seen))
        reserved = 0.0
        if pricer := self._target.pricer:
            prices = (worst_price(pricer, replace(most, tier=tier)) for tier in {most.tier, *self._tiers})
            reserved = max(self._budget.dearest_call, *prices)
        await self._budget.reserve(reserved)
        try:
            permit = await self._lane.admit(lambda: self._cost(request, self._latest_usage.get(call.setting, most)))
        except BaseException:
            self._budget.settle(reserved, 0)
            raise
        return _Attempt(call, key, request, most, reserved, permit)

    async def _send(self, attempt: _Attempt) -> None:
        started = time.monotonic()
        try:
            reply, cacheable = await self._caps.send(attempt.call.setting, attempt.request)
        except CallFailed as failed:
            if failed.fault is Fault.THROTTLED:
                self._lane.throttled(attempt.permit, failed.wait)
            if charge := self._settle(attempt, failed.usage, failed.limits, billed=failed.maybe_billed):
                await self._journal.record(None, charge)
            raise
        except BaseException:
            self._settle(attempt, None, {}, billed=False)
            raise
        self.last_alive = max(self.last_alive, started)
        self._meter.attempted("answered", time.monotonic() - started)
        # Some servers report zeros for "not counted". A filter that reports no usage stopped the call before the model.
        usage = reply.usage if reply.usage and reply.usage.input_tokens else None
        charge = self._settle(attempt, usage, reply.limits, billed=reply.stop is not Stop.BLOCKED)
        response = self._response(attempt.key if cacheable else None, reply, charge, seconds=time.monotonic() - started)
        reading = read_safely(self._benchmark, attempt.call, response)
        await self._record_libraries(reply.libraries)
        await self._journal.record(Result(attempt.call.position, reading, response), charge)
        self._shared.publish(attempt.key, response)

    def _settle(self, attempt: _Attempt, usage: Usage | None, limits: Cost, *, billed: bool) -> Charge | None:
        pricer, charge, setting = self._target.pricer, None, attempt.call.setting
        if usage:
            charge = Charge(usage.input_tokens, usage.output_tokens, pricer(usage) if pricer else None)
            self._tiers.add(usage.tier)
            if usage.input_tokens:
                self._latest_usage[setting] = usage
                self._largest_input[setting] = max(usage.input_tokens, self._largest_input.get(setting, 0))
        elif billed:
            most = attempt.most
            charge = Charge(
                most.input_tokens, most.output_tokens, attempt.reserved_usd if pricer else None, estimated=True
            )
        self._lane.release(attempt.permit, self._cost(attempt.request, usage) if usage else None, limits)
        self._budget.settle(attempt.reserved_usd, (charge and charge.usd) or 0.0)
        return charge

    def _cost(self, request: Request, usage: Usage) -> Cost:
        tokens = self._provider.metered(usage, request.parameters.max_tokens or 0)
        return {"requests": self._provider.http_requests(request), **tokens}

    def _response(self, key: str | None, reply: Reply, charge: Charge | None, seconds: float) -> Response:
        return Response(
            id=self._new_response_id(),
            cache_key=key,
            created_at=datetime.now(UTC),
            text=storable(reply.text),
            stop=reply.stop,
            vendor_stop=reply.vendor_stop,
            probabilities=reply.probabilities,
            served_model=reply.served_model,
            request_id=reply.request_id,
            input_tokens=reply.usage.input_tokens if reply.usage else None,
            output_tokens=reply.usage.output_tokens if reply.usage else None,
            reasoning_tokens=reply.usage.reasoning_tokens if reply.usage else None,
            cost_usd=charge.usd if charge else None,
            latency_ms=round(seconds * 1000, 1),
            thinking=storable(reply.thinking) if reply.thinking else None,
        )
