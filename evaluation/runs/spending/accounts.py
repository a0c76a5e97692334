"""The accounts that runs share: of each project with a cap, each audit, and each run with its retries."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from evaluation.core.config import Config
from evaluation.core.errors import InvalidInput
from evaluation.runs.spending.budget import Account, Budget, Limit
from evaluation.runs.spending.charges import charges_for_lost, payer_of
from providers.message_parts import naming
from storage import audits, batches, ledger, plans, runs
from storage.database import Database
from storage.errors import DiskFull
from storage.records import Payer, Role
from storage.rows import Cursor

T = TypeVar("T")


class Accounts:
    """An account is read from the ledger when no one holds it. Whoever records a charge holds its account meanwhile."""

    def __init__(self, database: Database, config: Config) -> None:
        self._database = database
        self._config = config
        self._open: WeakValueDictionary[object, Any] = WeakValueDictionary()
        self._opening: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()

    def cap_on(self, payer: Payer) -> float | None:
        return None if payer.exempt else self._config.cap_of(payer.project)

    def check_price(self, payer: Payer, budget_usd: float | None, *, priced: bool, per_call: bool = False) -> None:
        if priced:
            return
        unknown = f"The price of {payer.model} is not known"
        remedy = "Add the model to its provider's prices in the configuration"
        if per_call:
            remedy = naming("Give the application its `endpoint.price_per_call`")
        if self.cap_on(payer) is not None:
            raise InvalidInput(f"{unknown}, so the project's monthly_budget_usd cannot be kept. " + remedy + ".")
        if budget_usd is not None:
            raise InvalidInput(
                f"{unknown}, so a budget cannot be kept. " + remedy + naming(", or remove `budget_usd`.")
            )

    async def budget(self, payer: Payer, budget_usd: float | None = None) -> Budget:
        limits = []
        if payer.line:
            limits.append(Limit("run", await self._shared(_line_account, payer.line), budget_usd or math.inf))
        if payer.audit:
            limits.append(await self._shared(_audit_limit, payer.audit))
        if (cap_usd := self.cap_on(payer)) is not None:
            limits.append(Limit("project", await self._shared(_project_account, payer.project), cap_usd))
        return Budget(self._database, payer, cap_usd, limits)

    async def set_audit_budget(self, audit_id: str, budget_usd: float) -> None:
        limit = await self._shared(_audit_limit, audit_id)
        await self._database.write(audits.change, audit_id, budget_usd=budget_usd)
        limit.usd = budget_usd

    async def charge_what_a_kill_lost(self) -> None:
        """Before any run starts. A full disk must not keep the service from starting."""
        with suppress(DiskFull):
            await self._database.write(self._charge_in_flight)

    def _charge_in_flight(self, cursor: Cursor) -> None:
        for run in runs.with_calls_in_flight(cursor):
            role = plans.second_role_under_way(cursor, run.number) or Role.MODEL
            payer, reserved = payer_of(run, role), [run.in_flight_usd / run.in_flight] * run.in_flight
            charges = charges_for_lost(cursor, payer, run.number, role, reserved)
            runs.advance(cursor, run, Budget(self._database, payer, self.cap_on(payer)).enter(cursor, charges), [])

    async def _shared(self, read: Callable[[Cursor, str], T], name: str) -> T:
        async with self._opening.setdefault((read, name), asyncio.Lock()):
            found: T | None = self._open.get((read, name))
            if found is None:
                found = self._open[read, name] = await self._database.read(read, name)
            return found


def _line_account(cursor: Cursor, line: str) -> Account:
    return Account(ledger.spent_by(cursor, "line", line), batches.reserved_by(cursor, "line", line))


def _audit_limit(cursor: Cursor, audit_id: str) -> Limit:
    account = Account(ledger.spent_by(cursor, "audit", audit_id), batches.reserved_by(cursor, "audit", audit_id))
    return Limit("audit", account, audits.budget_of(cursor, audit_id) or math.inf)


def _project_account(cursor: Cursor, project: str) -> Account:
    month, reserved = ledger.this_month(), batches.reserved_by(cursor, "project", project)
    return Account(ledger.spent_by_project(cursor, project, month), reserved, month)
