"""Who may send now: a call waits for its image, for room in the budget, and for the provider's rate limits."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from evaluation.runs.execution.budget import Budget, Reservation
from evaluation.runs.execution.image_feed import ImageFeed
from evaluation.runs.target import Target
from providers.limits import Cost, Lane, Permit
from providers.messages import Request, Usage
from providers.prices import worst_price
from storage.records import Call, Charge

# Calls that may hold an image while they wait for their turn.
_READY_CALLS = 8


@dataclass(frozen=True)
class Attempt:
    call: Call
    request: Request
    reservation: Reservation
    permit: Permit
    seconds_waited: float


class Admission:
    def __init__(
        self,
        target: Target,
        lane: Lane,
        budget: Budget,
        images: ImageFeed,
        starting: asyncio.Lock,
        known_input: Mapping[str, int],
    ) -> None:
        """All runs share `starting`. `known_input` has, by setting, the input tokens of the run's earlier calls."""
        self.lane = lane
        self._target = target
        self._budget = budget
        self._images = images
        self._starting = starting
        self._ready = asyncio.Semaphore(_READY_CALLS)
        # One place in the lane's queue for each run, which is what makes the runs take turns.
        self._turn = asyncio.Lock()
        self._latest_usage: dict[str, Usage] = {}
        self._largest_input = dict(known_input)
        # An account's settings can move its calls to a dearer tier unasked.
        self._tiers: set[str | None] = {None}

    async def admit(self, call: Call) -> Attempt:
        """Every attempt must be released."""
        async with self._ready:
            # Images are read side by side, but calls leave in planned order, so a budget buys whole pairs.
            self._images.start_loading(call)
            async with self._turn:
                request = self._target.request_for(call, await self._images.load(call))
                # All runs together start one call for each turn of the event loop. That keeps its turns short, so the
                # API answers at once however many calls are waiting.
                async with self._starting:
                    await asyncio.sleep(0)
                queued, most = time.monotonic(), self._reservation(call, request)
                await self._budget.reserve(most.usd)
                try:
                    permit = await self.lane.admit(
                        lambda: self._cost(request, self._latest_usage.get(call.setting, most.usage))
                    )
                except BaseException:
                    self._budget.settle(most.usd, 0)
                    raise
                return Attempt(call, request, most, permit, time.monotonic() - queued)

    def release(self, attempt: Attempt, usage: Usage | None, limits: Cost, charge: Charge | None) -> None:
        """`usage` and `limits` are as the vendor stated them."""
        if usage and usage.input_tokens:
            setting = attempt.call.setting
            self._tiers.add(usage.tier)
            self._latest_usage[setting] = usage
            self._largest_input[setting] = max(usage.input_tokens, self._largest_input.get(setting, 0))
        self.lane.release(attempt.permit, self._cost(attempt.request, usage) if usage else None, limits)
        self._budget.settle(attempt.reservation.usd, (charge and charge.usd) or 0.0)

    def _reservation(self, call: Call, request: Request) -> Reservation:
        size = (request.image.width, request.image.height) if request.image else None
        most = self._target.provider.most_usage(request, size)
        # Our count of an image's tokens may be short of the vendor's, so what calls really took comes first.
        seen = self._largest_input.get(call.setting) or max(self._largest_input.values(), default=0)
        most = replace(most, input_tokens=max(most.input_tokens, seen))
        if (pricer := self._target.pricer) is None:
            return Reservation(most, 0.0)
        prices = (worst_price(pricer, replace(most, tier=tier)) for tier in {most.tier, *self._tiers})
        return Reservation(most, max(self._budget.dearest_call, *prices))

    def _cost(self, request: Request, usage: Usage) -> Cost:
        provider = self._target.provider
        return {
            "requests": provider.http_requests(request),
            **provider.metered(usage, request.parameters.max_tokens or 0),
        }
