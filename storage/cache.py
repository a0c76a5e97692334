"""The response cache."""

from collections.abc import Iterable, Sequence
from datetime import datetime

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


def restore(cursor: Cursor, responses: Iterable[Response]) -> None:
    """Put back any of these that were pruned between a run's finding them and its recording them."""
    if wanted := {response.id: response for response in responses}:
        query = "SELECT id FROM responses WHERE id BETWEEN ? AND ? AND id IN (SELECT unnest(?::BIGINT[]))"
        present = {found for (found,) in cursor.execute(query, [min(wanted), max(wanted), list(wanted)]).fetchall()}
        add(cursor, (wanted[number] for number in sorted(wanted.keys() - present)))


def prune(cursor: Cursor, before: datetime, *, dry_run: bool) -> tuple[int, float]:
    """Remove the older responses that no run points at. Returns their number and their cost."""
    unused = "responses WHERE created_at < ? AND id NOT IN (SELECT response FROM outcomes WHERE response IS NOT NULL)"
    [(count, cost)] = cursor.execute(f"SELECT count(*), coalesce(sum(cost_usd), 0) FROM {unused}", [before]).fetchall()
    if not dry_run:
        cursor.execute(f"DELETE FROM {unused}", [before])
    return count, cost
