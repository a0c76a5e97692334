"""The one way into and out of the tables of records, and of any other table that holds what callers wrote.

Long values are stored apart and come back whole. A row is checked on its way in, and again on its way out.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from storage import long_values
from storage.errors import StorageError
from storage.long_values import COLUMNS, Piece
from storage.portions import portions, size_of_row
from storage.rows import Cursor, Parameters, as_row, column_types, insert, scalar, select, storable, to_json

Row = dict[str, Any]
R = TypeVar("R")


class Checks:
    """Storage does not know what its JSON means, so the service gives it a subclass. This one accepts any row."""

    def before_writing(self, table: str, row: Mapping[str, Any]) -> None:
        """Raises if the row could not be read back. Of a change, it has only the columns that change."""

    def after_reading(self, table: str, row: Row) -> Row:
        """The row, or if that cannot be read, one that stands in for it and says why in `unreadable`."""
        return row


# Those of the database whose transaction this thread is in.
checks: ContextVar[Checks] = ContextVar("checks", default=Checks())  # noqa: B039 - it has no state


@dataclass(frozen=True)
class Table(Generic[R]):
    """Each of its rows is a `record`, and is known by its `key`."""

    name: str
    record: Callable[..., R]
    key: str = "id"

    def add(self, cursor: Cursor, record: R) -> None:
        add(cursor, self.name, [as_row(record)])

    def where(self, cursor: Cursor, clause: str = "true", *parameters: Any) -> list[R]:
        return [self.record(**row) for row in read(cursor, self.name, f"FROM {self.name} WHERE {clause}", parameters)]

    def first(self, cursor: Cursor, clause: str, *parameters: Any) -> R | None:
        return next(iter(self.where(cursor, clause, *parameters)), None)

    def find(self, cursor: Cursor, project: str, name: str, by: str = "id") -> R | None:
        return self.first(cursor, f"project = ? AND {by} = ?", project, name)

    def of_project(self, cursor: Cursor, project: str) -> list[R]:
        return self.where(cursor, "project = ? ORDER BY created_at DESC", project)

    def change(self, cursor: Cursor, name: str | int, /, **values: Any) -> None:
        """Sets these columns of the row whose key is `name`."""
        pieces: list[Piece] = []
        row, types = _to_store(cursor, self.name, values, pieces), column_types(cursor, self.name)
        _remove_pieces(cursor, self.name, values.keys() & COLUMNS.get(self.name, ()), f"{self.key} = ?", [name])
        given = [to_json(value) if value is not None and types[key] == "JSON" else value for key, value in row.items()]
        query = f"UPDATE {self.name} SET {', '.join(f'{column} = ?' for column in row)} WHERE {self.key} = ?"
        if scalar(cursor, query, [*(storable(value) if isinstance(value, str) else value for value in given), name]):
            insert(cursor, "value_pieces", pieces)


def add(cursor: Cursor, table: str, rows: Iterable[Mapping[str, Any]]) -> None:
    for some in portions(rows, size_of_row):
        pieces: list[Piece] = []
        insert(cursor, table, [_to_store(cursor, table, row, pieces) for row in some])
        insert(cursor, "value_pieces", pieces)


def remove(cursor: Cursor, table: str, condition: str, parameters: Parameters) -> int:
    """Says how many rows there were."""
    _remove_pieces(cursor, table, COLUMNS.get(table, ()), condition, parameters)
    return int(scalar(cursor, f"DELETE FROM {table} WHERE {condition}", parameters))


def read(cursor: Cursor, table: str, query: str, parameters: Parameters = ()) -> list[Row]:
    """The query gives rows of the table. Only their own long values are loaded."""
    rows = select(cursor, query, parameters, unparsed=(may_be_long := COLUMNS.get(table, {})))
    cells = [(row, column, long_values.id_and_size(row[column])) for row in rows for column in may_be_long]
    texts = long_values.load(cursor, dict(reference for *_, reference in cells if reference))
    for row, column, reference in cells:
        text = row[column] if reference is None else texts.get(reference[0]) or _in_place_of_lost(table)
        row[column] = _parsed(text) if text is not None and column_types(cursor, table)[column] == "JSON" else text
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
    for column, outline_of in COLUMNS.get(table, {}).items():
        if (value := row.get(column)) is not None:
            is_json = types[column] == "JSON"
            if reference := long_values.reference_to(to_json(value) if is_json else value, outline_of, pieces):
                row[column] = json.loads(reference) if is_json else reference
    return row


def _remove_pieces(cursor: Cursor, table: str, columns: Iterable[str], condition: str, parameters: Parameters) -> None:
    if listed := ", ".join(map(long_values.id_in, columns)):
        ids = f"SELECT unnest([{listed}]) FROM {table} WHERE {condition}"
        cursor.execute(f"DELETE FROM value_pieces WHERE id IN ({ids})", parameters)
