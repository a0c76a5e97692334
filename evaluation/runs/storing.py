"""Storing a new run in short transactions, so that other runs' commits pass between them.

Its row in `runs` comes last, and nothing reads the other rows without it. So a run appears whole or not at all.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from evaluation.core.run import ACTIVE, Halt, Status
from evaluation.runs import conclusion
from evaluation.runs.stored_answers import AnsweredRun
from storage import deferring, runs
from storage.database import Database
from storage.deferring import Deferring, Statement
from storage.errors import DiskFull, StorageError
from storage.records import RunRow
from storage.rows import Cursor, end_snapshot
from storage.spill import Spill

# It makes the new run, and may be sent to a worker process.
Maker = Callable[[Cursor], AnsweredRun]
# Raises if the run may not be added. It is asked in the last transaction.
Check = Callable[[Cursor, RunRow], None]


async def store_in_pieces(database: Database, seconds: float, make: Maker, check: Check | None = None) -> RunRow:
    """The run is queued. `seconds` is about how long it takes to make, with its results."""
    number, pieces = await database.write(runs.next_number), Spill[Statement]()
    row = await database.compute(seconds, _prepare, make, number, pieces)
    try:
        waiting = deferring.in_transactions(pieces)
        while statements := await asyncio.to_thread(next, waiting, None):
            await database.write(deferring.apply, statements)
        return await database.write(_add, row, check)
    except BaseException:
        with suppress(StorageError):  # then the next start removes them
            await database.write(runs.discard_if_half_stored, number)
        raise


async def clear_up(database: Database) -> None:
    """This is for a start, before any run is stored. A full disk must not keep the service from starting."""
    with suppress(DiskFull):
        for number in await database.read(runs.half_stored):
            await database.write(runs.delete, number)
        # Such runs cannot go on, so they must not hold their project's places, and webhooks should know.
        for run in await database.read(runs.unfinished, readable=False):
            await database.write(conclusion.stop_short, run, ACTIVE, Halt("unreadable", str(run.reason), Status.FAILED))


def _prepare(cursor: Cursor, make: Maker, number: int, pieces: Spill[Statement]) -> RunRow:
    """Gives the run's row, and leaves the statements for all its other rows in `pieces`."""
    end_snapshot(cursor)
    pieces.clear()  # a read is tried again if its connection breaks
    return runs.add_contents(cast(Cursor, Deferring(cursor, pieces)), number, *make(cursor))


def _add(cursor: Cursor, run: RunRow, check: Check | None) -> RunRow:
    if check:
        check(cursor, run)
    runs.add(cursor, run)
    return run
