"""The accounts that runs share: one for each project with a cap, and one for each run with its retries."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakValueDictionary

from evaluation.core.config import Config
from evaluation.core.errors import InvalidInput
from evaluation.runs.spending.budget import Account, Budget, record_charges
from evaluation.runs.spending.charges import charges_for_lost, payer_of
from storage import batches, ledger, runs
from storage.database import Database
from storage.errors import DiskFull
from storage.records import Payer
from storage.rows import Cursor


class Accounts:
    """An account is read from the ledger when no one holds it. Whoever records a charge holds its account meanwhile."""

    def __init__(self, database: Database, config: Config) -> None:
        self._database = database
        self._config = config
        self._open: WeakValueDictionary[object, Account] = WeakValueDictionary()
        self._opening = asyncio.Lock()

    def cap_on(self, payer: Payer) -> float | None:
        return None if payer.exempt else self._config.cap_of(payer.project)

    def check_price(self, payer: Payer, budget_usd: float | None, *, priced: bool) -> None:
        if priced:
            return
        unknown = f"The price of {payer.model} is not known"
        remedy = "Add the model to its provider's prices in the configuration"
        if self.cap_on(payer) is not None:
            raise InvalidInput(f"{unknown}, so the project's monthly_budget_usd cannot be kept. {remedy}.")
        if budget_usd is not None:
            raise InvalidInput(f"{unknown}, so a budget cannot be kept. {remedy}, or remove budget_usd.")

    async def budget(self, payer: Payer, budget_usd: float | None = None) -> Budget:
        cap_usd = self.cap_on(payer)
        line = await self._account(_line_account, payer.line) if payer.line else Account(0, 0)
        project = Account(0, 0) if cap_usd is None else await self._account(_project_account, payer.project)
        return Budget(self._database, payer, line, budget_usd, project, cap_usd)

    async def charge_what_a_kill_lost(self) -> None:
        """Before any run starts. A full disk must not keep the service from starting."""
        with suppress(DiskFull):
            await self._database.write(self._charge_in_flight)

    def _charge_in_flight(self, cursor: Cursor) -> None:
        for run in runs.with_calls_in_flight(cursor):
            payer, reserved = payer_of(run), [run.in_flight_usd / run.in_flight] * run.in_flight
            record_charges(cursor, payer, self.cap_on(payer), charges_for_lost(cursor, payer, run.number, reserved))
            runs.set_in_flight(cursor, run.number, [])

    async def _account(self, read: Callable[[Cursor, str], Account], name: str) -> Account:
        async with self._opening:
            if (account := self._open.get((read, name))) is None:
                account = self._open[read, name] = await self._database.read(read, name)
            return account


def _line_account(cursor: Cursor, line: str) -> Account:
    return Account(ledger.spent_by_line(cursor, line), batches.reserved_by_line(cursor, line))


def _project_account(cursor: Cursor, project: str) -> Account:
    month = ledger.this_month()
    return Account(ledger.spent_by_project(cursor, project, month), batches.reserved_by_project(cursor, project), month)
