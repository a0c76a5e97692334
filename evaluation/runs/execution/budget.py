"""Keeping a run within `budget_usd`."""

import asyncio
from dataclasses import dataclass

from evaluation.core.run import Halt
from providers.messages import Usage


@dataclass(frozen=True)
class Reservation:
    """The most that an attempt can take."""

    usage: Usage
    usd: float


class Budget:
    """Each attempt reserves the most that it can cost, and settles on what it did cost."""

    def __init__(self, limit: float | None, spent: float, paid_calls: int = 0) -> None:
        self._limit = limit
        self._spent = spent
        # Some servers think beyond the output cap, so a call may cost as much as any before it.
        self.dearest_call = spent / paid_calls if paid_calls else 0.0
        self._reserved: list[float] = []
        self._settled = asyncio.Event()

    async def reserve(self, usd: float) -> None:
        """Waits while calls in flight may yet leave room. Halts only when none is left to do so."""
        while self._limit is not None and self._spent + sum(self._reserved) + usd > self._limit + 1e-12:
            if not self._reserved:
                raise Halt(
                    "budget",
                    f"The budget of ${self._limit:g} has no room for another call: ${self._spent:.4f} is spent, and a "
                    f"call may cost ${usd:.4f}. Resume with a larger budget_usd.",
                )
            self._settled.clear()
            await self._settled.wait()
        self._reserved.append(usd)

    def settle(self, reserved: float, cost: float) -> None:
        self._reserved.remove(reserved)
        self._spent += cost
        self.dearest_call = max(self.dearest_call, cost)
        self._settled.set()
