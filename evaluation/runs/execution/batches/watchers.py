"""What the service has at vendors: a watcher for each run with batches, and a queue for each model."""

import asyncio
from weakref import WeakValueDictionary

from evaluation.runs.execution.batches.queue import Queue
from evaluation.runs.execution.batches.watcher import BatchWatcher
from evaluation.runs.execution.resources import Resources
from evaluation.runs.target import Target
from providers.credentials import Credentials
from storage import batches

# How long a caller is kept waiting for a look.
VENDOR_SECONDS = 20


class BatchWatchers:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        # A watcher lives while it works, or while its run's dispatcher has it.
        self._watchers: WeakValueDictionary[str, BatchWatcher] = WeakValueDictionary()
        self._tasks: set[asyncio.Task[None]] = set()
        self._queues: WeakValueDictionary[tuple[str, str], Queue] = WeakValueDictionary()

    def of(self, run_id: str, credentials: Credentials | None = None) -> BatchWatcher:
        watcher = self._watchers.setdefault(run_id, BatchWatcher(run_id, self._resources, self._tasks))
        if credentials and not credentials.is_empty:
            watcher.credentials = credentials
        return watcher

    def queue_of(self, target: Target) -> Queue:
        provider = target.provider
        return self._queues.setdefault((provider.name, target.model), Queue(provider.config.batch_queue_tokens))

    async def start(self) -> None:
        """Follow every batch that is on record."""
        for batch in await self._resources.database.read(batches.everything):
            self.of(batch.run_id).start()

    async def look_at_troubled(self, project: str) -> None:
        """Their trouble may be of an earlier process, and mended since."""
        held = await self._resources.database.read(batches.everything)
        run_ids = {batch.run_id for batch in held if batch.project == project and batch.trouble}
        await asyncio.gather(*(self.of(run_id).look_now(VENDOR_SECONDS) for run_id in run_ids))

    async def stop(self) -> None:
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
