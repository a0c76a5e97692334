"""Keeping a run within `budget_usd`, its audit within its own, and its project within the month's cap."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from evaluation.core.run import Halt
from evaluation.core.written_numbers import in_full
from evaluation.runs.events import Event, announce
from evaluation.runs.spending.charges import Reservation
from evaluation.runs.spending.finishing import advice_to_finish
from evaluation.runs.waiting import MustWait
from providers.message_parts import field, naming
from storage import audits, batches, ledger, runs
from storage.database import Database
from storage.records import BatchRow, Charge, Payer, RunRow
from storage.rows import Cursor, increase

_WARNING_SHARE = 0.8
# Sums of dollars that differ by less are equal.
_ROUNDING = 1e-9
_LIMIT_NAMES = {"run": "the budget", "audit": "the audit's budget", "project": "the project's cap"}


class Account:
    """The dollars that are spent and reserved by all the runs under one limit. With a `month`, each starts anew."""

    def __init__(self, spent: float, submitted: float, month: str | None = None) -> None:
        self._spent = spent
        self._month = month
        self.in_flight: list[float] = []
        self.submitted = submitted
        self.settled = asyncio.Event()

    @property
    def spent(self) -> float:
        if self._month not in (None, month := ledger.this_month()):
            self._month, self._spent = month, 0.0
        return self._spent

    def spend(self, usd: float) -> None:
        self._spent = self.spent + usd
        self.settled.set()


@dataclass(eq=False)
class Limit:
    of: Literal["run", "audit", "project"]
    account: Account
    # An audit's changes while its runs go on.
    usd: float

    def is_spent(self, usd: float) -> bool:
        """Whether this much would not fit even were all that is reserved to cost nothing."""
        return self.account.spent + usd > self.usd + _ROUNDING

    def has_room(self, usd: float, *, in_batch: bool = False) -> bool:
        """A batch holds its reservation for hours, so batches leave half of a cap's room to live runs."""
        account = self.account
        past_half = account.submitted > _ROUNDING and account.submitted + usd > (self.usd - account.spent) / 2
        if in_batch and self.of == "project" and past_half:
            return False
        return not self.is_spent(account.submitted + sum(account.in_flight) + usd)

    def is_shared(self, payer: Payer, other: Payer) -> bool:
        """Whether this limit of the payer's is the other's too."""
        if self.of == "project":
            return other.project == payer.project and not other.exempt
        return other.audit == payer.audit if self.of == "audit" else other.line == payer.line


class Budget:
    """Each attempt reserves the most that it can cost, and settles on what it did cost."""

    def __init__(self, database: Database, payer: Payer, cap_usd: float | None, limits: Sequence[Limit] = ()) -> None:
        self._database = database
        self._payer = payer
        self._limits = limits
        self._accounts = [limit.account for limit in limits]
        self._cap_usd = cap_usd

    @property
    def is_limited(self) -> bool:
        return self.room < math.inf

    @property
    def room(self) -> float:
        """What is not spent, reserved or not."""
        return max(0, min((limit.usd - limit.account.spent for limit in self._limits), default=math.inf))

    async def reserve(self, call: Reservation) -> None:
        """Waits while calls in flight may yet leave room. Then it raises Halt, or MustWait if batches may."""
        while full := self._without_room(call.usd):
            if not full.account.in_flight:
                raise await self.refusal(call)
            full.account.settled.clear()
            await full.account.settled.wait()
        for account in self._accounts:
            account.in_flight.append(call.usd)

    def settle(self, reserved: float, charge: Charge | None) -> None:
        for account in self._accounts:
            account.in_flight.remove(reserved)
            account.spend((charge and charge.usd) or 0.0)

    def reserve_for_batch(self, usd: float) -> bool:
        """Says whether there was room."""
        if self._without_room(usd, in_batch=True):
            return False
        for account in self._accounts:
            account.submitted += usd
        return True

    def settle_batch(self, reserved: float, charges: Sequence[Charge] = ()) -> None:
        for account in self._accounts:
            account.submitted -= reserved
            account.spend(sum(charge.usd or 0.0 for charge in charges))

    async def refusal(self, call: Reservation, *, in_batch: bool = False) -> Halt:
        """For a call that found no room. What is only reserved is a reason to wait, and never to pause."""
        if spent := self._spent(usd := call.usd):
            return await self._halt(spent, call)

        async def in_the_way() -> list[BatchRow] | None:
            full = self._without_room(usd, in_batch=in_batch)
            if not full or self._spent(usd):
                return None
            if full.account.in_flight:
                return []
            held = await self._database.read(batches.everything)
            return [batch for batch in held if batch.holds_calls and full.is_shared(self._payer, batch.payer)]

        limit = self._without_room(usd, in_batch=in_batch)
        what = _LIMIT_NAMES[limit.of if limit else "run"]
        return MustWait(f"Other calls reserve what is left of {what}. There may be room once they end.", in_the_way)

    def record(self, cursor: Cursor, charges: Sequence[Charge]) -> None:
        increase(cursor, "runs", "id", self._payer.run_id, self.enter(cursor, charges))

    def enter(self, cursor: Cursor, charges: Sequence[Charge]) -> dict[str, Any]:
        """Does as `record`, but returns what the run's totals must gain, for a caller that changes them anyway."""
        if not charges:
            return {}
        added = ledger.add(cursor, self._payer, charges)
        if self._cap_usd is not None:
            spent = ledger.spent_by_project(cursor, self._payer.project, ledger.this_month())
            for share, event in ((_WARNING_SHARE, Event.BUDGET_WARNING), (1, Event.BUDGET_REACHED)):
                if spent + _ROUNDING >= share * self._cap_usd:
                    self._announce_once(cursor, event, spent)
        return added

    def _without_room(self, usd: float, *, in_batch: bool = False) -> Limit | None:
        return next((limit for limit in self._limits if not limit.has_room(usd, in_batch=in_batch)), None)

    def _spent(self, usd: float) -> Limit | None:
        return next((limit for limit in self._limits if limit.is_spent(usd)), None)

    async def _halt(self, limit: Limit, call: Reservation) -> Halt:
        spent, amount = limit.account.spent, in_full(limit.usd)
        state = f"has no room for another call: ${spent:.4f} is spent, and a call may cost ${call.usd:.4f}."
        # A project's cap is advised on for this run alone.
        own = limit if limit.of == "audit" else next((each for each in self._limits if each.of == "run"), limit)
        unfinished, stored = await self._database.read(self._progress_under, own)
        if unfinished:
            state += f" {advice_to_finish(unfinished, spent, max(0, own.account.spent - stored), call)}"
        audit = await self._database.read(audits.find, self._payer.project, self._payer.audit or "")
        if limit.of == "audit":
            remedy = naming("That audit is deleted, so resume the run with a `budget_usd` of its own.")
            if audit:
                remedy = f"Resume the audit {audit.id} " + naming("with a larger `budget_usd`.")
            return Halt("budget", f"The audit's budget of ${amount} {state} " + remedy)
        if limit.of == "run":
            which = f" the run {self._payer.run_id}, not its audit," if audit else ""
            remedy = f"Resume{which} with a larger " + field("budget_usd", run=self._payer.run_id) + "."
            return Halt("budget", f"The budget of ${amount} {state} " + remedy)
        await self._database.write_patiently(self._announce_once, Event.BUDGET_REACHED, spent)
        return Halt(
            "project_budget",
            f"The project's cap of ${amount} for {ledger.this_month()} {state} Resume the run next month, or "
            f"once the operator has raised projects.{self._payer.project}.monthly_budget_usd.",
        )

    def _progress_under(self, cursor: Cursor, limit: Limit) -> tuple[list[RunRow], float]:
        """The runs that are not completed, and the dollars that are stored. Both lag behind the account."""
        payer = self._payer
        if limit.of == "audit":
            unfinished = runs.not_completed(cursor, "paying_audit", payer.audit)
            return unfinished, ledger.spent_by(cursor, "audit", payer.audit or "")
        return runs.not_completed(cursor, "id", payer.run_id), ledger.spent_by(cursor, "line", payer.line or "")

    def _announce_once(self, cursor: Cursor, event: Event, spent: float) -> None:
        project, month, cap_usd = self._payer.project, ledger.this_month(), self._cap_usd
        if cap_usd is not None and ledger.is_first_notice(cursor, project, month, cap_usd, event):
            usage = {"project": project, "month": month, "cost_usd": round(spent, 9), "monthly_budget_usd": cap_usd}
            announce(cursor, project, event, usage)
