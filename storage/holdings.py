"""What a data folder holds that would be a loss, read while no service has it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from storage.audits import LACKS_RUNS
from storage.connection import explained, opened_to_read
from storage.database import FILE_NAME
from storage.rows import select

DATABASE_FILES = (FILE_NAME, f"{FILE_NAME}.wal", f"{FILE_NAME}.tmp")
# These columns are in every format that a kept folder can have, so a folder is read without being migrated.
_HOLDINGS = f"""
    SELECT
        (SELECT count(*) FROM runs WHERE origin = 'audit') AS asked_runs,
        (SELECT count(*) FROM runs WHERE status <> 'completed') AS unfinished_runs,
        (SELECT count(*) FROM audits WHERE {LACKS_RUNS}) AS unstarted_audits,
        (SELECT count(*) FROM batches) AS batches,
        (SELECT count(*) FROM schedules) AS schedules,
        coalesce(sum(attempts), 0) AS calls,
        sum(cost_usd) AS cost_usd
    FROM ledger WHERE run_id IS NOT NULL
"""


@dataclass(frozen=True)
class Holdings:
    # Those that were to ask a model, as an import is not.
    asked_runs: int
    unfinished_runs: int
    # Those with a run that has not been started, which a resume would start.
    unstarted_audits: int
    batches: int
    schedules: int
    # The runs' charged attempts, with a price or without. Planning's probes leave no reply to keep.
    calls: int
    cost_usd: float | None

    @property
    def is_unfinished(self) -> bool:
        return bool(self.unfinished_runs or self.unstarted_audits)

    @property
    def is_worth_keeping(self) -> bool:
        return bool(self.calls or self.asked_runs or self.batches or self.is_unfinished)


@contextmanager
def holdings_of(data_dir: Path) -> Iterator[Holdings]:
    """No service can start on the folder within this. Raises FolderInUse if one has it, or another StorageError."""
    with opened_to_read(data_dir / FILE_NAME) as connection:
        try:
            [row] = select(connection, _HOLDINGS)
        except duckdb.Error as error:
            raise explained(error, f"Could not read the database in {data_dir}") from error
        yield Holdings(**row)
