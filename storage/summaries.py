"""The stored figures of completed runs. A row whose `content` is empty only says where its run belongs."""

from collections.abc import Collection, Mapping, Sequence

from storage import tables
from storage.records import SummaryRow
from storage.rows import Cursor, among, as_row, first_column

# A protocol and a subject.
Place = tuple[str, str]


def add(cursor: Cursor, by_run: Mapping[int, Sequence[SummaryRow]]) -> None:
    """In place of each run's earlier ones, unless it has been deleted meanwhile."""
    tables.remove(cursor, "summaries", among("run", by_run), [])
    present = first_column(cursor, f"SELECT number FROM runs WHERE {among('number', by_run)}")
    tables.add(cursor, "summaries", [as_row(row) for number in present for row in by_run[number]])


def of_runs(cursor: Cursor, runs: Sequence[int], made_by: str) -> dict[int, list[SummaryRow]]:
    """Every run that has any is listed."""
    query = f"FROM summaries WHERE made_by = ? AND {among('run', runs)} ORDER BY rowid"
    found: dict[int, list[SummaryRow]] = {}
    for row in tables.read(cursor, "summaries", query, [made_by]):
        found.setdefault(row["run"], []).append(SummaryRow(**row))
    return found


def places(cursor: Cursor, runs: Sequence[int], made_by: str, setting: str) -> dict[int, Place | None]:
    """Every run that has any rows is listed, with None if it lacks this setting."""
    query = f"""
        SELECT run, any_value((protocol, subject)) FILTER (setting = ?) FROM summaries
        WHERE made_by = ? AND {among("run", runs)} GROUP BY run
    """
    return dict(cursor.execute(query, [setting, made_by]).fetchall())


def lacking(cursor: Cursor, made_by: str, skipped: Collection[int], limit: int) -> list[int]:
    """Completed runs that lack some figures, the newest first."""
    query = """
        SELECT number FROM runs
        WHERE status = 'completed' AND NOT list_contains(?::BIGINT[], number) AND number NOT IN (
            SELECT run FROM summaries WHERE made_by = ? GROUP BY run HAVING bool_and(content <> '')
        )
        ORDER BY number DESC LIMIT ?
    """
    return first_column(cursor, query, [list(skipped), made_by, limit])
