"""The response cache."""

from collections.abc import Collection, Sequence
from datetime import datetime

from storage import responses
from storage.portions import portions
from storage.records import Response
from storage.rows import Cursor, among, first_column

# Some stored responses have a finish reason, `$not_answers`, that was taken for an answer when it was none.
_HITS = """
    responses WHERE cache_key IN (SELECT unnest($keys::VARCHAR[]))
    AND (stop IN ('blocked', 'refused') OR regexp_matches(vendor_stop, $not_answers::VARCHAR, 'i') IS NOT TRUE)
"""


def newest(
    cursor: Cursor, keys: Sequence[str], not_answers: str | None = None, paid_by: Collection[int] | None = None
) -> tuple[dict[str, Response], int]:
    """The responses to as many of the first keys as make one portion, and how many keys that is.

    With `paid_by`, only what those runs hold counts.
    """
    hits = _HITS
    if paid_by is not None:
        hits += f"AND id IN (SELECT response FROM outcomes WHERE {among('run', paid_by)})"
    query = f"SELECT cache_key, max(id), arg_max({responses.SIZE}, id) FROM {hits} GROUP BY cache_key"
    rows = cursor.execute(query, {"keys": list(keys), "not_answers": not_answers}).fetchall()
    ids, sizes = {key: number for key, number, _ in rows}, {key: size for key, _, size in rows}
    taken = next(portions(keys, lambda key: sizes.get(key, 0)), [])
    found = responses.load(cursor, {ids[key] for key in taken if key in ids})
    return {key: found[ids[key]] for key in taken if key in ids}, len(taken)


def known(cursor: Cursor, keys: Sequence[str], not_answers: str | None = None) -> set[str]:
    return set(first_column(cursor, f"SELECT cache_key FROM {_HITS}", {"keys": list(keys), "not_answers": not_answers}))


def evict(cursor: Cursor, run: int, positions: Sequence[int]) -> None:
    """The responses to these calls stay stored, and are served to no other."""
    used = f"SELECT response FROM outcomes WHERE run = ? AND {among('position', positions)}"
    cursor.execute(f"UPDATE responses SET cache_key = NULL WHERE id IN ({used})", [run])


def prune(cursor: Cursor, before: datetime, *, dry_run: bool) -> tuple[int, float]:
    """Remove the older responses that no run points at. Returns their number and their cost."""
    unused = "created_at < ? AND id NOT IN (SELECT response FROM outcomes WHERE response IS NOT NULL)"
    query = f"SELECT count(*), coalesce(sum(cost_usd), 0) FROM responses WHERE {unused}"
    [(count, cost)] = cursor.execute(query, [before]).fetchall()
    if not dry_run:
        responses.delete(cursor, unused, [before])
    return count, cost
