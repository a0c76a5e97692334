"""Storing a new run in short transactions, so that other runs' commits pass between them.

Its row in `runs` comes last, and nothing reads the other rows without it. So a run appears whole or not at all.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from evaluation.core.run import ACTIVE, Halt, Status
from evaluation.runs import conclusion
from evaluation.runs.stored_answers import AnsweredRun
from storage import deferring, plans, results, runs
from storage.database import Database
from storage.deferring import Statements, changes_of
from storage.errors import DiskFull, StorageError
from storage.records import RunRow
from storage.rows import Cursor
from storage.spill import Spill

# It makes the new run, and may be sent to a worker process.
Maker = Callable[[Cursor], AnsweredRun]
# Raises if the run may not be added. It is asked in the last transaction.
Check = Callable[[Cursor, RunRow], None]


async def store_in_pieces(database: Database, seconds: float, make: Maker, check: Check | None = None) -> RunRow:
    """The run is queued. `seconds` is about how long it takes to make, with its results."""
    number, pieces = await database.write(runs.next_number), Spill[Statements]()
    row = await database.compute(seconds, _prepare, make, number, pieces)
    try:
        waiting = iter(pieces)
        while statements := await asyncio.to_thread(next, waiting, None):
            await database.write(deferring.apply, statements)
        return await database.write(_add, row, check)
    except BaseException:
        with suppress(StorageError):  # then the next start removes them
            await database.write(runs.discard_if_half_stored, number)
        raise


async def discard_what_a_kill_left(database: Database) -> None:
    """Before any run is stored. A full disk must not keep the service from starting."""
    with suppress(DiskFull):
        for number in await database.read(runs.half_stored):
            await database.write(runs.discard_if_half_stored, number)


async def fail_unreadable(database: Database) -> None:
    """At a start. Such runs cannot go on, so they must not hold their project's places, and webhooks should know."""
    with suppress(DiskFull):
        for run in await database.read(runs.unfinished_and_unreadable):
            await database.write(conclusion.stop_short, run, ACTIVE, Halt("unreadable", str(run.reason), Status.FAILED))


def _prepare(cursor: Cursor, make: Maker, number: int, pieces: Spill[Statements]) -> RunRow:
    """Gives the run's row, and leaves the transactions for all its other rows in `pieces`."""
    pieces.clear()  # a read is tried again if its connection breaks
    new = make(cursor)
    runs.check(new.row)
    for rows in plans.in_portions(number, new.calls):
        pieces.add(changes_of(cursor, plans.save, rows))
    totals = Counter(planned=len(new.calls))
    for portion in filter(None, new.results):
        totals.update(results.totals(portion))
        pieces.add(changes_of(cursor, results.add, number, portion))
    counts: dict[str, Any] = dict(totals)
    return replace(new.row, number=number, **counts)


def _add(cursor: Cursor, run: RunRow, check: Check | None) -> RunRow:
    if check:
        check(cursor, run)
    runs.add(cursor, run)
    return run
