"""The calls that find out what a server does. They are capped and charged like any other."""

from dataclasses import dataclass

from evaluation.core.run import Halt
from evaluation.runs.spending.budget import Budget
from evaluation.runs.spending.charges import Reservation, charge_for
from providers.base import Provider
from providers.errors import CallFailed, Fault
from providers.messages import Reply, Request
from providers.prices import Pricer, worst_price
from storage.database import Database


@dataclass(frozen=True)
class Probes:
    database: Database
    provider: Provider
    pricer: Pricer | None
    budget: Budget

    async def send(self, request: Request) -> Reply:
        most = self.provider.most_usage(request, None)
        reservation = Reservation(most, worst_price(self.pricer, most) if self.pricer else 0.0)
        try:
            await self.budget.reserve(reservation)
        except Halt as halt:
            raise CallFailed(Fault.QUOTA, str(halt)) from halt
        # Should it be broken off, the vendor may bill for it all the same.
        outcome: Reply | CallFailed = CallFailed(Fault.TRANSIENT, "", maybe_billed=True)
        try:
            outcome = reply = await self.provider.send(request)
            return reply
        except CallFailed as failed:
            outcome = failed
            raise
        finally:
            charge = charge_for(outcome, reservation, self.pricer)
            self.budget.settle(reservation.usd, charge)
            if charge:
                await self.database.write(self.budget.record, [charge])
