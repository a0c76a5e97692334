"""Making a transaction's statements ahead of it, so that the writer only has to run them."""

from collections.abc import Callable
from typing import Any, cast

from storage.rows import Cursor, Parameters

Statements = list[tuple[str, Parameters]]


class _Deferring:
    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self.statements: Statements = []

    def execute(self, query: str, parameters: Parameters = ()) -> Cursor | None:
        if query.lstrip().startswith(("SELECT", "DESCRIBE")):
            return self._cursor.execute(query, parameters)
        self.statements.append((query, parameters))
        return None


def changes_of(cursor: Cursor, write: Callable[..., object], *arguments: Any) -> Statements:
    """The statements by which `write` would change the database. What it reads, it reads now."""
    deferring = _Deferring(cursor)
    write(cast(Cursor, deferring), *arguments)
    return deferring.statements


def apply(cursor: Cursor, statements: Statements) -> None:
    for query, parameters in statements:
        cursor.execute(query, parameters)
