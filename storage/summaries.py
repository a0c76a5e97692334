"""The stored figures of completed runs."""

from collections.abc import Collection, Sequence

from storage.records import SummaryRow
from storage.rows import Cursor, as_row, insert


def add(cursor: Cursor, run: int, rows: Sequence[SummaryRow]) -> None:
    """In place of the run's earlier ones, unless it has been deleted meanwhile."""
    cursor.execute("DELETE FROM summaries WHERE run = ?", [run])
    if cursor.execute("SELECT 1 FROM runs WHERE number = ?", [run]).fetchall():
        insert(cursor, "summaries", map(as_row, rows))


def of_runs(cursor: Cursor, runs: Sequence[int], made_by: str, setting: str | None) -> dict[int, list[SummaryRow]]:
    """Every run that has any is listed, with the one of this setting, or with no setting all of them."""
    query = """
        SELECT run, made_by, setting, protocol, subject, if(coalesce(setting = ?, true), content, NULL) FROM summaries
        WHERE made_by = ? AND run IN (SELECT unnest(string_split(?, ',')::BIGINT[])) ORDER BY rowid
    """
    found: dict[int, list[SummaryRow]] = {}
    # As text, since DuckDB binds a long list a value at a time.
    for row in cursor.execute(query, [setting, made_by, ",".join(map(str, runs))]).fetchall() if runs else ():
        own = found.setdefault(row[0], [])
        if row[-1] is not None:
            own.append(SummaryRow(*row))
    return found


def lacking(cursor: Cursor, made_by: str, skipped: Collection[int], limit: int) -> list[int]:
    """Completed runs, the newest first."""
    query = """
        SELECT number FROM runs
        WHERE status = 'completed' AND number NOT IN (SELECT run FROM summaries WHERE made_by = ?)
            AND NOT list_contains(?::BIGINT[], number)
        ORDER BY number DESC LIMIT ?
    """
    return [number for (number,) in cursor.execute(query, [made_by, list(skipped), limit]).fetchall()]
