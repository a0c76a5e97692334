"""Browsers that have signed in."""

from datetime import datetime

from storage.rows import Cursor, insert


def add(cursor: Cursor, token_digest: str, key_digest: str, project: str, expires_at: datetime, most: int) -> None:
    """The expired ones go, and the project's oldest beyond `most`."""
    row = {"token_digest": token_digest, "key_digest": key_digest, "project": project, "expires_at": expires_at}
    insert(cursor, "sessions", [row])
    oldest = "SELECT token_digest FROM sessions WHERE project = ? ORDER BY expires_at DESC OFFSET ?"
    cursor.execute(f"DELETE FROM sessions WHERE expires_at < now() OR token_digest IN ({oldest})", [project, most])


def key_digest_of(cursor: Cursor, token_digest: str) -> str | None:
    query = "SELECT key_digest FROM sessions WHERE token_digest = ? AND expires_at > now()"
    return next((str(digest) for (digest,) in cursor.execute(query, [token_digest]).fetchall()), None)


def delete(cursor: Cursor, token_digest: str) -> None:
    cursor.execute("DELETE FROM sessions WHERE token_digest = ?", [token_digest])
