"""DuckDB's one connection, opened again whenever a fault has made it unusable."""

import errno
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from storage import restores
from storage.errors import DiskFull, FolderInUse, StorageError
from storage.migrate import applied_version, migrate
from storage.responses import has_whole_texts
from storage.rows import Cursor, keeping_plans

_USUAL_MEMORY = "512MB"
# What the first release had. The replies that it stored may not be readable in less.
_MEMORY_FOR_WHOLE_TEXTS = "1GB"
_IN_USE = ("set lock", "already open", "existing connections")
_OUT_OF_SPACE = (*map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)), "not enough space")


class Connection:
    def __init__(self, path: Path | None, memory_limit: str | None) -> None:
        self._path = path
        self._memory_limit = memory_limit or _MEMORY_FOR_WHOLE_TEXTS
        is_new = path is not None and not check_file(path)
        try:
            self._open = _connect(path, self._memory_limit)
        except DiskFull:
            if path and is_new:
                path.unlink(missing_ok=True)  # half a header would stop every later start
            raise
        try:
            migrate(self._open)
            if memory_limit is None and not has_whole_texts(self._open):
                self._memory_limit = _USUAL_MEMORY
                self._open.execute("SET memory_limit = ?", [_USUAL_MEMORY])
        except BaseException as error:
            self._open.close()
            if isinstance(error, duckdb.Error):
                raise explained(error) from error
            raise
        self._kept: Cursor | None = None
        self._users = 0
        self._broken = False
        self._idle = threading.Condition()

    @contextmanager
    def cursor(self, *, kept: bool = False) -> Iterator[Cursor]:
        """Gives a new cursor, or the one that is `kept` with its plans, which only the writing thread may use."""
        with self._idle:
            self._idle.wait_for(lambda: not (self._broken and self._users))
            if self._broken:
                self.close()
                self._open, self._broken = _connect(self._path, self._memory_limit), False
            self._users += 1
        try:
            if kept:
                self._kept = self._kept or keeping_plans(self._open.cursor())
                yield self._kept
            else:
                with self._open.cursor() as cursor:
                    yield cursor
        except duckdb.FatalException:
            # After a failed checkpoint, DuckDB refuses even reads until the file is opened again.
            self._broken = True
            raise
        finally:
            with self._idle:
                self._users -= 1
                self._idle.notify_all()

    def close(self) -> None:
        self._kept = None
        with suppress(duckdb.Error):
            self._open.close()


def check_file(path: Path) -> bool:
    """Whether there is a database. Raises StorageError, having changed nothing, if this release cannot use it."""
    if not path.exists():
        return False
    # Opened for writing, a newer release's file would have its log merged in before we could refuse it.
    with opened_to_read(path):
        return True


@contextmanager
def opened_to_read(path: Path) -> Iterator[Cursor]:
    with _connect(path, _MEMORY_FOR_WHOLE_TEXTS, read_only=True) as connection:
        applied_version(connection)
        yield connection


def is_restore_unconfirmed(path: Path) -> bool:
    """For a file that `check_file` has found. It is not changed, and so may be of an earlier release."""
    with opened_to_read(path) as probe:
        return applied_version(probe) >= restores.FIRST_VERSION and restores.is_held(probe)


def _connect(path: Path | None, memory_limit: str, *, read_only: bool = False) -> Cursor:
    try:
        connection = duckdb.connect(
            str(path) if path else ":memory:",
            read_only,
            config={"memory_limit": memory_limit, "autoinstall_known_extensions": False},
        )
    except duckdb.Error as error:
        if any(sign in str(error) for sign in _IN_USE):
            raise FolderInUse(
                f"Another process has {path} open. One service owns a data folder: "
                "talk to that service over HTTP, stop it, or choose another --data-dir."
            ) from error
        raise explained(error, f"Could not open the database {path}") from error
    connection.execute("SET GLOBAL TimeZone = 'UTC'")
    return connection


def explained(error: duckdb.Error, what: str = "The database failed") -> StorageError:
    kind = DiskFull if any(sign in str(error) for sign in _OUT_OF_SPACE) else StorageError
    return kind(f"{what}: {error}")
