"""API keys. Only their digests are here."""

from storage.records import KeyRow
from storage.rows import Cursor, as_row, insert, select


def add(cursor: Cursor, key: KeyRow) -> None:
    insert(cursor, "api_keys", [as_row(key)])


def in_force(cursor: Cursor, digest: str) -> KeyRow | None:
    rows = select(cursor, "FROM api_keys WHERE digest = ? AND revoked_at IS NULL", [digest])
    return KeyRow(**rows[0]) if rows else None


def of_project(cursor: Cursor, project: str | None) -> list[KeyRow]:
    """With no project, every key."""
    query = "FROM api_keys WHERE project = coalesce(?, project) ORDER BY created_at DESC"
    return [KeyRow(**row) for row in select(cursor, query, [project])]


def revoke(cursor: Cursor, key_id: str) -> None:
    cursor.execute("UPDATE api_keys SET revoked_at = now(), held = false WHERE id = ? AND revoked_at IS NULL", [key_id])
