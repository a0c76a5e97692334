"""The response cache."""

from collections.abc import Iterable, Sequence

from storage.records import Response
from storage.rows import Cursor, as_row, insert, select


def add(cursor: Cursor, responses: Iterable[Response]) -> None:
    insert(cursor, "responses", map(as_row, responses))


def newest(cursor: Cursor, keys: Sequence[str]) -> dict[str, Response]:
    rows = select(
        cursor, "SELECT * FROM responses WHERE cache_key IN (SELECT unnest(?::VARCHAR[])) ORDER BY id", [list(keys)]
    )
    return {row["cache_key"]: Response(**row) for row in rows}


def known(cursor: Cursor, keys: Sequence[str]) -> set[str]:
    rows = cursor.execute(
        "SELECT cache_key FROM responses WHERE cache_key IN (SELECT unnest(?::VARCHAR[]))", [list(keys)]
    ).fetchall()
    return {key for (key,) in rows}
