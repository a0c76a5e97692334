"""Committing a run's results in batches."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from evaluation.core.manifest import Manifest
from evaluation.runs.execution.meters import RunMeter
from storage import results, runs
from storage.database import Database
from storage.records import Charge, Reading, Result, RunRow

# A commit costs a few milliseconds of CPU however small it is, so a busy run lets results gather for this long.
_GATHER_SECONDS = 0.03


@dataclass
class _Batch:
    results: list[Result] = field(default_factory=list)
    charges: list[Charge] = field(default_factory=list)


class Journal:
    def __init__(
        self, database: Database, run: int, on_commit: Callable[[int, Reading], None], meter: RunMeter
    ) -> None:
        self._database = database
        self._run = run
        self._meter = meter
        self._on_commit = on_commit
        self._open: tuple[_Batch, asyncio.Task[None]] | None = None
        self._committing = asyncio.Lock()
        # The run as of the last commit.
        self.latest: RunRow | None = None

    async def record(self, finished: Sequence[Result], charge: Charge | None = None) -> None:
        """Returns once they are committed. Cancelling the caller does not lose them."""
        if self._open is None:
            batch = _Batch()
            self._open = batch, asyncio.create_task(self._commit(batch))
        batch, commit = self._open
        batch.results += finished
        if charge:
            batch.charges.append(charge)
        await asyncio.shield(commit)

    async def save_manifest(self, manifest: Manifest) -> None:
        await self._database.write_patiently(runs.set_manifest, self._run, manifest.model_dump(mode="json"))

    async def drain(self) -> None:
        if self._open:
            await asyncio.wait([self._open[1]])
        async with self._committing:
            pass

    async def _commit(self, batch: _Batch) -> None:
        await asyncio.sleep(_GATHER_SECONDS)
        async with self._committing:
            self._open = None
            self.latest = await self._database.write_patiently(
                results.record_once, self._run, batch.results, batch.charges
            )
        self._meter.cached(sum(result.cached for result in batch.results))
        for charge in batch.charges:
            self._meter.charged(charge)
        for result in batch.results:
            self._on_commit(result.position, result.reading)
