"""Who may send now: a call waits for its image, room in the budget, a connection, and the provider's rate limits."""

import asyncio
import time
from contextlib import ExitStack
from dataclasses import dataclass

from evaluation.runs.execution.active_run import ActiveRun
from evaluation.runs.execution.image_feed import CALLS_AHEAD
from evaluation.runs.spending.charges import Reservation
from evaluation.runs.spending.reservations import Reservations
from providers.limits import Cost, Permit
from providers.messages import Request, Usage
from storage.records import Call, Charge


@dataclass(frozen=True)
class Attempt:
    call: Call
    request: Request
    reservation: Reservation
    permit: Permit
    seconds_waited: float


class Admission:
    def __init__(self, run: ActiveRun, reservations: Reservations) -> None:
        self.lane = run.resources.models.lane(run.target)
        self._target = run.target
        self._budget = run.budget
        self._reservations = reservations
        self._images = run.images
        self._starting = run.resources.starting
        self._connections = run.resources.connections
        self._ready = asyncio.Semaphore(CALLS_AHEAD)
        # One place in the lane's queue for each run, which is what makes the runs take turns.
        self._turn = asyncio.Lock()
        self._latest_usage: dict[str, Usage] = {}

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
                queued, most = time.monotonic(), self._reservations.of(call.setting, request)
                await self._budget.reserve(most)
                with ExitStack() as unless_admitted:
                    unless_admitted.callback(self._budget.settle, most.usd, None)
                    await self._connections.take(self._target.project)
                    unless_admitted.callback(self._connections.give_back, self._target.project)
                    permit = await self.lane.admit(
                        lambda: self._target.provider.metered(request, self._latest_usage.get(call.setting, most.usage))
                    )
                    unless_admitted.pop_all()
                return Attempt(call, request, most, permit, time.monotonic() - queued)

    def release(self, attempt: Attempt, usage: Usage | None, limits: Cost, charge: Charge | None) -> None:
        """`usage` and `limits` are as the vendor stated them."""
        self._connections.give_back(self._target.project)
        if usage and usage.input_tokens:
            self._latest_usage[attempt.call.setting] = usage
        self._reservations.learn(attempt.call.setting, usage, charge)
        used = self._target.provider.metered(attempt.request, usage) if usage else None
        self.lane.release(attempt.permit, used, limits)
        self._budget.settle(attempt.reservation.usd, charge)
