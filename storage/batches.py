"""The batches that vendors hold. A planned call has an outcome, or is in one of these, or is pending."""

from collections.abc import Collection, Sequence
from typing import Literal

from storage import tables
from storage.records import BatchRow, Spender, Submitted
from storage.rows import Cursor, among, as_row, first_column, insert, scalar, select

_BATCHES = tables.Table("batches", BatchRow, key="token")
change = _BATCHES.change


def add(cursor: Cursor, batch: BatchRow, calls: Sequence[Submitted]) -> None:
    if not _BATCHES.first(cursor, "token = ?", batch.token):
        _BATCHES.add(cursor, batch)
        insert(cursor, "submitted", ({"batch": batch.token, "run": batch.run, **as_row(call)} for call in calls))
        _count_again(cursor, batch.run)


def save_progress(cursor: Cursor, batch: BatchRow) -> None:
    change(cursor, batch.token, **{name: getattr(batch, name) for name in ("stage", "sent_at", "upload", "vendor_id")})


def remove(cursor: Cursor, token: str) -> None:
    cursor.execute("DELETE FROM batches WHERE token = ?", [token])


def everything(cursor: Cursor) -> list[BatchRow]:
    return _BATCHES.where(cursor, "true ORDER BY sent_at")


def of_run(cursor: Cursor, run_id: str) -> list[BatchRow]:
    return _BATCHES.where(cursor, "run_id = ? ORDER BY sent_at", run_id)


def calls_of(cursor: Cursor, token: str) -> dict[int, Submitted]:
    rows = select(cursor, "SELECT * EXCLUDE (batch, run) FROM submitted WHERE batch = ? ORDER BY position", [token])
    return {row["position"]: Submitted(**row) for row in rows}


def take_back(cursor: Cursor, batch: BatchRow, positions: Collection[int]) -> bool:
    """Says whether the batch still had any of them."""
    had = scalar(cursor, f"DELETE FROM submitted WHERE batch = ? AND {among('position', positions)}", [batch.token])
    _count_again(cursor, batch.run)
    return bool(had)


def submitted_keys(cursor: Cursor, keys: Sequence[str]) -> set[str]:
    query = "SELECT cache_key FROM submitted WHERE cache_key IN (SELECT unnest(?::VARCHAR[]))"
    return set(first_column(cursor, query, [list(keys)]))


def holding(cursor: Cursor, key: str) -> list[BatchRow]:
    return _BATCHES.where(cursor, "token IN (SELECT batch FROM submitted WHERE cache_key = ?) ORDER BY sent_at", key)


def reserved_by(cursor: Cursor, spender: Spender | Literal["project"], name: str) -> float:
    """Of a project's, only what counts against its cap."""
    own = f"SELECT token FROM batches WHERE {spender} = ? {'AND NOT exempt' if spender == 'project' else ''}"
    return float(scalar(cursor, f"SELECT coalesce(sum(usd), 0) FROM submitted WHERE batch IN ({own})", [name]))


def _count_again(cursor: Cursor, run: int) -> None:
    cursor.execute(
        """
        UPDATE runs SET submitted = held.calls, submitted_since = held.since
        FROM (
            SELECT count(*) AS calls, min(sent_at) AS since
            FROM submitted JOIN batches ON batches.token = submitted.batch WHERE submitted.run = $run
        ) AS held
        WHERE number = $run
        """,
        {"run": run},
    )
