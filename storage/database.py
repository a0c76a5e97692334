"""The open database: one writing thread, a few reading ones, and nothing on the event loop."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import duckdb

from storage import tables
from storage.connection import Connection, explained
from storage.errors import DiskFull, StorageError
from storage.rows import Cursor, scalar
from storage.turns import FairThreads
from storage.workers import Workers

P = ParamSpec("P")
T = TypeVar("T")

FILE_NAME = "occuaudit.duckdb"

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 1
# A worker takes over a second to start, so shorter work is done sooner in a thread.
LONG_SECONDS = 2


class Database:
    """Runs functions of a cursor, each in a transaction of its own. With no path, the data lives in memory."""

    def __init__(self, path: Path | None, memory_limit: str | None = None, checks: tables.Checks | None = None) -> None:
        self._checks = checks or tables.Checks()
        self._connection = Connection(path, memory_limit)
        self._next_response_id: int = self.transact(scalar, "SELECT coalesce(max(id), 0) + 1 FROM responses")
        self._writer = FairThreads("db-write", 1, each=1)
        self._readers = FairThreads("db-read", 16, each=4)
        self._analysts = FairThreads("db-analyse", 8, each=2)
        self._long_jobs = FairThreads("db-long", 4, each=1)
        self.workers = Workers()
        self._waiting_writes = 0
        # How many changes have been begun other than by `append`. Only the writing thread counts them.
        self.changes = 0
        # Once this is set, writes that wait for room get one last try.
        self.stopping = False

    @property
    def is_full(self) -> bool:
        return self._waiting_writes > 0

    def new_response_id(self, count: int = 1) -> int:
        """The first of `count` ids in a row, which no one else is given. Only the event loop may ask."""
        first, self._next_response_id = self._next_response_id, self._next_response_id + count
        return first

    def transact(self, work: Callable[Concatenate[Cursor, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `work` on the calling thread. It sees one snapshot, and its changes land whole or not at all."""
        return self._transact(lambda cursor: work(cursor, *args, **kwargs))

    def _transact(self, work: Callable[[Cursor], T], *, kept: bool = False) -> T:
        results: list[T] = []
        outer_checks = tables.checks.set(self._checks)
        try:
            with self._connection.cursor(kept=kept) as cursor:
                cursor.begin()
                try:
                    results.append(work(cursor))
                except BaseException:
                    with suppress(duckdb.Error):
                        cursor.rollback()
                    raise
                cursor.commit()
        except (duckdb.OperationalError, duckdb.FatalException) as error:
            # Only the checkpoint after this commit failed. Later failures quote the same words, but do not start so.
            if not (results and str(error).startswith("FATAL Error: Transaction COMMIT succeeded")):
                raise explained(error) from error
            logger.warning("%s", error)
        finally:
            tables.checks.reset(outer_checks)
        return results[0]

    async def read(self, work: Callable[Concatenate[Cursor, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._look(self._readers, partial(self.transact, work, *args, **kwargs))

    async def analyse(self, work: Callable[Concatenate[Cursor, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """A long read. It has threads of its own, so that status requests never queue behind reports."""
        return await self._look(self._analysts, partial(self.transact, work, *args, **kwargs))

    async def export(
        self, seconds: float, work: Callable[Concatenate[Cursor, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """A read that takes about `seconds`. Long ones have their own threads, so reports never queue behind them."""
        pool = self._analysts if seconds < LONG_SECONDS else self._long_jobs
        return await self._look(pool, partial(self.transact, work, *args, **kwargs))

    async def compute(
        self, seconds: float, work: Callable[Concatenate[Cursor, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """As `export`, for work that is mostly Python's. A worker process does long work, so it must be picklable."""

        def where_it_belongs(cursor: Cursor) -> T:
            job = partial(work, cursor, *args, **kwargs)
            return job() if seconds < LONG_SECONDS else self.workers.run(_checked_by, self._checks, job)

        return await self.export(seconds, where_it_belongs)

    async def write(self, work: Callable[Concatenate[Cursor, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        def change() -> T:
            self.changes += 1
            return self.transact(work, *args, **kwargs)

        return await self._on_the_writer(change)

    async def _on_the_writer(self, job: Callable[[], T]) -> T:
        # Shielded: a caller that is cancelled must not take a queued write with it.
        return await asyncio.shield(asyncio.get_running_loop().run_in_executor(self._writer, job))

    async def write_patiently(
        self, work: Callable[Concatenate[Cursor, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """On a full disk, try again until there is room. Doing `work` twice must be harmless."""
        return await self._patiently(lambda: self.write(work, *args, **kwargs))

    async def append(self, work: Callable[[Cursor], T]) -> T:
        """Writes patiently on a cursor that keeps its plans. It is for a run's many small commits of results."""
        return await self._patiently(lambda: self._on_the_writer(partial(self._transact, work, kept=True)))

    async def _patiently(self, write: Callable[[], Awaitable[T]]) -> T:
        try:
            return await write()
        except DiskFull as error:
            if not self.is_full:
                logger.error("Runs wait until the disk has room. %s", error)
        self._waiting_writes += 1
        try:
            while not self.stopping:
                await asyncio.sleep(_RETRY_SECONDS)
                with suppress(DiskFull):
                    return await write()
            return await write()
        finally:
            self._waiting_writes -= 1

    def copy_to(self, file: Path) -> None:
        """One snapshot, while others go on writing. Reading the live file itself would drop its lock."""
        alias = f"copy_{secrets.token_hex(4)}"
        try:
            with self._connection.cursor() as cursor:
                source = scalar(cursor, "SELECT current_database()")
                cursor.execute(f"""ATTACH '{str(file).replace("'", "''")}' AS {alias}""")
                try:
                    cursor.execute(f'BEGIN; COPY FROM DATABASE "{source}" TO {alias}; COMMIT; CHECKPOINT {alias}')
                finally:
                    with suppress(duckdb.Error):
                        cursor.rollback()
                    cursor.execute(f"DETACH {alias}")
        except duckdb.Error as error:
            raise explained(error, "The database could not be copied") from error

    def close(self) -> None:
        self.workers.close()
        for pool in (self._long_jobs, self._analysts, self._readers, self._writer):
            pool.shutdown()
        self._connection.close()

    @staticmethod
    async def _look(pool: FairThreads, job: Callable[[], T]) -> T:
        loop = asyncio.get_running_loop()
        try:
            return await loop.run_in_executor(pool, job)
        except StorageError as error:
            if not isinstance(error.__cause__, duckdb.FatalException):
                raise
        # Someone else's write broke the connection during this read, and the next one is fresh.
        return await loop.run_in_executor(pool, job)


def _checked_by(checks: tables.Checks, job: Callable[[], T]) -> T:
    tables.checks.set(checks)
    return job()
