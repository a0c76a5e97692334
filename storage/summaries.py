"""The stored figures of completed runs. A row whose `content` is empty only says where its run belongs."""

from collections.abc import Collection, Mapping, Sequence

from storage import tables
from storage.records import SummaryRow
from storage.rows import Cursor, as_row

# As text, since DuckDB binds a long list a value at a time.
_AMONG = "IN (SELECT unnest(string_split(?, ',')::BIGINT[]))"

# A protocol and a subject.
Place = tuple[str, str]


def add(cursor: Cursor, by_run: Mapping[int, Sequence[SummaryRow]]) -> None:
    """In place of each run's earlier ones, unless it has been deleted meanwhile."""
    tables.remove(cursor, "summaries", f"run {_AMONG}", [_listed(by_run)])
    present = cursor.execute(f"SELECT number FROM runs WHERE number {_AMONG}", [_listed(by_run)]).fetchall()
    tables.add(cursor, "summaries", [as_row(row) for (number,) in present for row in by_run[number]])


def of_runs(cursor: Cursor, runs: Sequence[int], made_by: str) -> dict[int, list[SummaryRow]]:
    """Every run that has any is listed."""
    query = f"FROM summaries WHERE made_by = ? AND run {_AMONG} ORDER BY rowid"
    found: dict[int, list[SummaryRow]] = {}
    for row in tables.read(cursor, "summaries", query, [made_by, _listed(runs)]):
        found.setdefault(row["run"], []).append(SummaryRow(**row))
    return found


def places(cursor: Cursor, runs: Sequence[int], made_by: str, setting: str) -> dict[int, Place | None]:
    """Every run that has any rows is listed, with None if it lacks this setting."""
    query = f"""
        SELECT run, any_value((protocol, subject)) FILTER (setting = ?) FROM summaries
        WHERE made_by = ? AND run {_AMONG} GROUP BY run
    """
    return dict(cursor.execute(query, [setting, made_by, _listed(runs)]).fetchall())


def lacking(cursor: Cursor, made_by: str, skipped: Collection[int], limit: int) -> list[int]:
    """Completed runs that lack some figures, the newest first."""
    query = """
        SELECT number FROM runs
        WHERE status = 'completed' AND NOT list_contains(?::BIGINT[], number) AND number NOT IN (
            SELECT run FROM summaries WHERE made_by = ? GROUP BY run HAVING bool_and(content <> '')
        )
        ORDER BY number DESC LIMIT ?
    """
    return [number for (number,) in cursor.execute(query, [list(skipped), made_by, limit]).fetchall()]


def _listed(numbers: Collection[int]) -> str | None:
    return ",".join(map(str, numbers)) or None
