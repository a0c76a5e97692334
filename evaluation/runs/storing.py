"""Storing a new run in short transactions, so that other runs' commits pass between them.

Its row in `runs` comes last, and nothing reads the other rows without it. So a run appears whole or not at all.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from evaluation.core.computing import compute
from evaluation.core.run import ACTIVE, Halt, Status
from evaluation.runs import conclusion
from evaluation.runs.stored_answers import AnsweredRun
from storage import plans, results, runs
from storage.database import Database
from storage.errors import DiskFull, StorageError
from storage.records import RunRow
from storage.rows import Cursor
from storage.turns import giving_way

# Raises if the run may not be added. It is asked in the last transaction.
Check = Callable[[Cursor, RunRow], None]


async def store_in_pieces(database: Database, new: AnsweredRun, check: Check | None = None) -> RunRow:
    """The run is queued. Its pages of results are made off the writer, so making them may take long."""
    number = await database.write(runs.number_for, new.row)
    totals: Counter[str] = Counter()
    writes = giving_way(_writes(number, new, totals))
    try:
        while write := await compute(next, writes, None):
            await database.write(write)
        counts: dict[str, Any] = {"planned": len(new.calls), **totals}
        return await database.write(_add, replace(new.row, number=number, **counts), check)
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


def _writes(number: int, new: AnsweredRun, totals: Counter[str]) -> Iterator[Callable[[Cursor], None]]:
    for rows in plans.in_portions(number, new.calls):
        yield partial(plans.save, rows=rows)
    for portion in new.results:
        totals.update(results.totals(portion))
        yield partial(results.record, run=number, results=portion)


def _add(cursor: Cursor, run: RunRow, check: Check | None) -> RunRow:
    if check:
        check(cursor, run)
    runs.add(cursor, run)
    return run
