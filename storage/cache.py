"""The response cache."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from storage.records import Response
from storage.rows import Cursor, as_row, insert, select

# Some stored responses have a finish reason, `$not_answers`, that was taken for an answer when it was none.
_HITS = """
    responses WHERE cache_key IN (SELECT unnest($keys::VARCHAR[]))
    AND (stop IN ('blocked', 'refused') OR regexp_matches(vendor_stop, $not_answers::VARCHAR, 'i') IS NOT TRUE)
"""


def add(cursor: Cursor, responses: Iterable[Response]) -> None:
    insert(cursor, "responses", map(as_row, responses))


def newest(cursor: Cursor, keys: Sequence[str], not_answers: str | None = None) -> dict[str, Response]:
    rows = select(cursor, f"SELECT * FROM {_HITS} ORDER BY id", {"keys": list(keys), "not_answers": not_answers})
    return {row["cache_key"]: Response(**row) for row in rows}


def known(cursor: Cursor, keys: Sequence[str], not_answers: str | None = None) -> set[str]:
    rows = cursor.execute(f"SELECT cache_key FROM {_HITS}", {"keys": list(keys), "not_answers": not_answers}).fetchall()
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
