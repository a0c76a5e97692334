"""What an operator asks of a running service: its health, its metrics, a backup, and room."""

import asyncio
from datetime import UTC, datetime, timedelta
from pathlib import Path

from evaluation.datasets.uploads import Uploads
from evaluation.operations.backups import write_backup
from evaluation.runs.execution.meters import Meters
from storage import cache, runs
from storage.database import Database


class Upkeep:
    def __init__(self, database: Database, uploads: Uploads, meters: Meters, data_dir: Path) -> None:
        self._database = database
        self._uploads = uploads
        self._meters = meters
        self._data_dir = data_dir

    async def disk_is_full(self) -> bool:
        """Raises if the database does not answer."""
        await self._database.read(runs.find, "", "")
        return self._database.is_full

    async def metrics(self, project: str | None) -> bytes:
        unfinished = await self._database.read(runs.unfinished)
        return self._meters.exposition(unfinished, project, disk_full=self._database.is_full)

    async def back_up(self, file: Path) -> None:
        async with self._uploads.none_removed:
            await asyncio.to_thread(write_backup, self._database, self._uploads.folder, self._data_dir, file)

    async def prune(self, days: float, *, dry_run: bool) -> tuple[int, float]:
        """How many unused responses were older than this, and what they cost."""
        return await self._database.write(cache.prune, datetime.now(UTC) - timedelta(days=days), dry_run=dry_run)
