"""The open database: one writing thread, a few reading ones, and nothing on the event loop."""

import asyncio
import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import duckdb

from storage.errors import StorageError
from storage.migrate import migrate
from storage.rows import Cursor, scalar

P = ParamSpec("P")
T = TypeVar("T")


class Database:
    """Runs functions of a cursor, each in a transaction of its own. With no path, the data lives in memory."""

    def __init__(self, path: Path | None, memory_limit: str = "1GB") -> None:
        self._connection = _connect(path, memory_limit)
        try:
            migrate(self._connection)
        except BaseException:
            self._connection.close()
            raise
        last_id: int = scalar(self._connection, "SELECT coalesce(max(id), 0) FROM responses")
        self._response_ids = itertools.count(last_id + 1)
        self._writer = ThreadPoolExecutor(1, "db-write")
        self._readers = ThreadPoolExecutor(4, "db-read")
        self._analysts = ThreadPoolExecutor(2, "db-analyse")

    def new_response_id(self) -> int:
        return next(self._response_ids)

    def transact(self, work: Callable[Concatenate[Cursor, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `work` on the calling thread. It sees one snapshot, and its changes land whole or not at all."""
        try:
            with self._connection.cursor() as cursor:
                cursor.begin()
                try:
                    result = work(cursor, *args, **kwargs)
                except BaseException:
                    with suppress(duckdb.Error):
                        cursor.rollback()
                    raise
                cursor.commit()
                return result
        except (duckdb.OperationalError, duckdb.FatalException) as error:
            raise StorageError(f"The database failed: {error}") from error

    async def read(self, work: Callable[Concatenate[Cursor, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._submit(self._readers, partial(self.transact, work, *args, **kwargs))

    async def analyse(self, work: Callable[Concatenate[Cursor, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """A long read. It has threads of its own, so that status requests never queue behind reports."""
        return await self._submit(self._analysts, partial(self.transact, work, *args, **kwargs))

    async def write(self, work: Callable[Concatenate[Cursor, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        # Shielded: a caller that is cancelled must not take a queued write with it.
        return await asyncio.shield(self._submit(self._writer, partial(self.transact, work, *args, **kwargs)))

    def close(self) -> None:
        for pool in (self._writer, self._readers, self._analysts):
            pool.shutdown()
        self._connection.close()

    @staticmethod
    def _submit(pool: ThreadPoolExecutor, job: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(pool, job)


def _connect(path: Path | None, memory_limit: str) -> Cursor:
    try:
        connection = duckdb.connect(
            str(path) if path else ":memory:",
            config={"memory_limit": memory_limit, "autoinstall_known_extensions": False},
        )
    except duckdb.Error as error:
        if "lock" in str(error).lower():
            raise StorageError(
                f"Another process has {path} open. One service owns a data folder: "
                "talk to that service over HTTP, stop it, or choose another --data-dir."
            ) from error
        raise StorageError(f"Could not open the database {path}: {error}") from error
    connection.execute("SET GLOBAL TimeZone = 'UTC'")
    return connection
