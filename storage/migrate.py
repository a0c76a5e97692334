"""Forward-only migrations: numbered files in migrations/, each committed together with its ledger row."""

import logging
from pathlib import Path

from storage import long_values
from storage.errors import StorageError
from storage.rows import Cursor, scalar

logger = logging.getLogger(__name__)

MIGRATIONS = Path(__file__).parent / "migrations"
# The steps that SQL alone could not take within the memory limit.
_AFTER_THE_SQL = {7: long_values.move_out_of_rows}


def applied_version(connection: Cursor, folder: Path = MIGRATIONS) -> int:
    """Raises StorageError for one that is newer than this release."""
    if not scalar(connection, "SELECT count(*) FROM duckdb_tables() WHERE table_name = 'migrations'"):
        return 0
    current: int = scalar(connection, "SELECT coalesce(max(version), 0) FROM migrations")
    if current > (known := max(_steps(folder))):
        raise StorageError(
            f"This database has format version {current}, but this OccuAudit knows versions up to {known}. "
            "Upgrade OccuAudit, or choose another --data-dir."
        )
    return current


def migrate(connection: Cursor, folder: Path = MIGRATIONS) -> None:
    steps, current = _steps(folder), applied_version(connection, folder)
    connection.execute("CREATE TABLE IF NOT EXISTS migrations (version INTEGER, name VARCHAR, applied_at TIMESTAMPTZ)")
    pending = sorted(version for version in steps if version > current)
    if not current:
        # With no rows to change, the steps can share one commit and one checkpoint.
        _apply(connection, {version: steps[version] for version in pending}, has_rows=False)
        return
    for version in pending:
        logger.warning("Upgrading the database to format %d. A large one can take minutes.", version)
        _apply(connection, {version: steps[version]}, has_rows=True)


def _apply(connection: Cursor, steps: dict[int, Path], *, has_rows: bool) -> None:
    connection.begin()
    try:
        for version, file in steps.items():
            connection.execute(file.read_text(encoding="utf-8"))
            if has_rows and version in _AFTER_THE_SQL:
                _AFTER_THE_SQL[version](connection)
            connection.execute("INSERT INTO migrations VALUES (?, ?, now())", [version, file.stem])
    except BaseException:
        connection.rollback()
        raise
    connection.commit()
    # A schema change that exists only in the write-ahead log may not replay after a kill.
    connection.execute("CHECKPOINT")


def _steps(folder: Path) -> dict[int, Path]:
    return {int(file.name.partition("_")[0]): file for file in folder.glob("*.sql")}
