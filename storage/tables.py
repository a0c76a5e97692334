"""The one way into and out of the tables that hold what callers wrote, which are those of `long_values.COLUMNS`.

Long values are stored apart and come back whole. A row is checked on its way in, and again on its way out.
"""

import json
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from typing import Any

from storage import long_values
from storage.errors import StorageError
from storage.long_values import COLUMNS, Piece
from storage.rows import Cursor, Parameters, column_types, insert, select, to_json

Row = dict[str, Any]


class Checks:
    """Storage does not know what its JSON means, so the service gives it a subclass. This one accepts any row."""

    def before_writing(self, table: str, row: Mapping[str, Any]) -> None:
        """Raises if the row could not be read back. Of a change, it has only the columns that change."""

    def after_reading(self, table: str, row: Row) -> Row:
        """The row, or if that cannot be read, one that stands in for it and says why in `unreadable`."""
        return row


# Those of the database whose transaction this thread is in.
checks: ContextVar[Checks] = ContextVar("checks", default=Checks())  # noqa: B039 - it has no state


def add(cursor: Cursor, table: str, rows: Iterable[Mapping[str, Any]]) -> None:
    pieces: list[Piece] = []
    insert(cursor, table, [_to_store(cursor, table, row, pieces) for row in rows])
    long_values.save(cursor, pieces)


def change(cursor: Cursor, table: str, key: str, name: str | int, **values: Any) -> None:
    """Set these columns of the row whose `key` is `name`."""
    pieces: list[Piece] = []
    row, types = _to_store(cursor, table, values, pieces), column_types(cursor, table)
    _remove_pieces(cursor, table, values.keys() & COLUMNS[table], f"{key} = ?", [name])
    given = [
        to_json(value) if value is not None and types[column] == "JSON" else value for column, value in row.items()
    ]
    query = f"UPDATE {table} SET {', '.join(f'{column} = ?' for column in row)} WHERE {key} = ? RETURNING 1"
    if cursor.execute(query, [*given, name]).fetchall():
        long_values.save(cursor, pieces)


def remove(cursor: Cursor, table: str, condition: str, parameters: Parameters) -> int:
    """Says how many rows there were."""
    _remove_pieces(cursor, table, COLUMNS[table], condition, parameters)
    return int(cursor.execute(f"DELETE FROM {table} WHERE {condition}", parameters).fetchall()[0][0])


def read(cursor: Cursor, table: str, query: str, parameters: Parameters = ()) -> list[Row]:
    """The query gives rows of the table. Only their own long values are loaded."""
    rows, types = select(cursor, query, parameters, unparsed=COLUMNS[table]), column_types(cursor, table)
    cells = [(row, column, long_values.id_and_size(row[column])) for row in rows for column in COLUMNS[table]]
    texts = long_values.load(cursor, dict(reference for *_, reference in cells if reference))
    for row, column, reference in cells:
        text = row[column] if reference is None else texts.get(reference[0]) or _in_place_of_lost(table)
        row[column] = _parsed(text) if text is not None and types[column] == "JSON" else text
    after_reading = checks.get().after_reading
    return [after_reading(table, row) for row in rows]


def _in_place_of_lost(table: str) -> str:
    """For a value whose pieces are not all there. No check accepts an empty text, and a summary is then made again."""
    if table in ("prompts", "items"):
        raise StorageError(
            f"Some of this run's {table} are damaged in the database. Delete the run, and post it again."
        )
    return "{}" if table == "deliveries" else ""


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text  # no check accepts this, so the row fails alone


def _to_store(cursor: Cursor, table: str, given: Mapping[str, Any], pieces: list[Piece]) -> Row:
    checks.get().before_writing(table, given)
    row, types = dict(given), column_types(cursor, table)
    row.pop("unreadable", None)
    for column, outline_of in COLUMNS[table].items():
        if (value := row.get(column)) is not None:
            is_json = types[column] == "JSON"
            if reference := long_values.reference_to(to_json(value) if is_json else value, outline_of, pieces):
                row[column] = json.loads(reference) if is_json else reference
    return row


def _remove_pieces(cursor: Cursor, table: str, columns: Iterable[str], condition: str, parameters: Parameters) -> None:
    ids = f"SELECT unnest([{', '.join(map(long_values.id_in, columns))}]) FROM {table} WHERE {condition}"
    cursor.execute(f"DELETE FROM value_pieces WHERE id IN ({ids})", parameters)
