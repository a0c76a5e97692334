"""Making statements ahead of their transactions, so that the writer only has to run them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from storage.portions import portions, size_of_row
from storage.rows import Cursor
from storage.spill import Spill

Statement = tuple[str, dict[str, Any]]

# Statements with fewer characters than this share a transaction.
_SMALL = 200_000


@dataclass(frozen=True)
class Deferring:
    """Stands in for a cursor. What is read is read now, and what would be inserted is left in `statements`."""

    cursor: Cursor
    statements: Spill[Statement]

    def execute(self, query: str, parameters: Any = ()) -> Cursor | None:
        if query.startswith(("SELECT", "DESCRIBE")):
            return self.cursor.execute(query, parameters)
        self.statements.add((query, parameters))
        return None


def in_transactions(statements: Iterable[Statement]) -> Iterator[list[Statement]]:
    return portions(statements, lambda statement: size_of_row(statement[1]), _SMALL)


def apply(cursor: Cursor, statements: Iterable[Statement]) -> None:
    for query, parameters in statements:
        cursor.execute(query, parameters)
