"""Committing a run's results and charges, many at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from evaluation.runs.execution.active_run import ActiveRun
from storage import results, runs
from storage.records import Charge, Result, RunRow
from storage.rows import Cursor

# A commit costs a few milliseconds of CPU however small it is, so a busy run lets results gather for this long.
_GATHER_SECONDS = 0.03


@dataclass
class _Entry:
    results: list[Result] = field(default_factory=list)
    charges: list[Charge] = field(default_factory=list)
    is_urgent: asyncio.Event = field(default_factory=asyncio.Event)
    was_tried: bool = False


class Journal:
    def __init__(self, run: ActiveRun, on_commit: Callable[[Sequence[Result]], Awaitable[None]]) -> None:
        self._database = run.database
        self._run = run.row.number
        self._budget = run.budget
        self._meter = run.meter
        self._on_commit = on_commit
        self._open: tuple[_Entry, asyncio.Task[None]] | None = None
        self._committing = asyncio.Lock()
        # By position, the reservations of the paid attempts that have gone out and are not settled.
        self._in_flight: dict[int, float] = {}
        # The run as of the last commit.
        self.latest: RunRow | None = None
        # The database's count of other changes when the run was last read.
        self._changes_seen = 0

    async def record(self, finished: Sequence[Result]) -> None:
        """Returns once they are committed, with any charge before them. Cancelling the caller does not lose them."""
        entry, commit = self._next()
        entry.results += finished
        await asyncio.shield(commit)

    async def sending(self, position: int, reserved: float) -> None:
        """A kill must not hide a charge. Under a limit the attempt is on record before it leaves, else soon after."""
        entry, commit = self._next()
        self._in_flight[position] = reserved
        if self._budget.is_limited:
            entry.is_urgent.set()
            await asyncio.shield(commit)

    def settled(self, position: int, charge: Charge | None) -> None:
        entry, _ = self._next()
        self._in_flight.pop(position, None)
        if charge:
            entry.charges.append(charge)

    async def drain(self) -> None:
        if self._open:
            await asyncio.wait([self._open[1]])
        async with self._committing:
            pass

    def _next(self) -> tuple[_Entry, asyncio.Task[None]]:
        if self._open is None:
            entry = _Entry()
            self._open = entry, asyncio.create_task(self._commit(entry))
        return self._open

    async def _commit(self, entry: _Entry) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_GATHER_SECONDS):
                await entry.is_urgent.wait()
        async with self._committing:
            self._open = None
            self.latest = await self._database.append(partial(self._write, entry, list(self._in_flight.values())))
            self._meter.cached(sum(result.cached for result in entry.results))
            self._meter.charged(entry.charges)
            await self._on_commit(entry.results)

    def _write(self, entry: _Entry, in_flight: Sequence[float], cursor: Cursor) -> RunRow | None:
        # This may be tried again, since a commit can land and still report a failure.
        is_again, entry.was_tried = entry.was_tried, True
        if is_again and entry.results and results.has(cursor, self._run, entry.results[0].position):
            return None
        run = self.latest
        if run is None or is_again or self._changes_seen != self._database.changes:
            run, self._changes_seen = runs.numbered(cursor, self._run), self._database.changes
        added = results.add(cursor, self._run, entry.results) | self._budget.enter(cursor, entry.charges)
        return run and runs.advance(cursor, run, added, in_flight)
