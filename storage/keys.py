"""API keys. Only their digests are here."""

from storage.records import KeyRow
from storage.rows import Cursor
from storage.tables import Table

_KEYS = Table("api_keys", KeyRow)
add = _KEYS.add


def in_force(cursor: Cursor, digest: str) -> KeyRow | None:
    return _KEYS.first(cursor, "digest = ? AND revoked_at IS NULL", digest)


def of_project(cursor: Cursor, project: str | None) -> list[KeyRow]:
    """With no project, every key."""
    return _KEYS.where(cursor, "project = coalesce(?, project) ORDER BY created_at DESC", project)


def revoke(cursor: Cursor, key_id: str) -> None:
    cursor.execute("UPDATE api_keys SET revoked_at = now(), held = false WHERE id = ? AND revoked_at IS NULL", [key_id])
