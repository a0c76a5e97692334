"""Named, immutable uploads of a project: prompt packs and datasets."""

from datetime import UTC, datetime
from typing import Any

from storage.rows import Cursor, insert, scalar, select


def of_kind(cursor: Cursor, project: str, kind: str) -> dict[str, Any]:
    rows = select(
        cursor, "SELECT name, content FROM documents WHERE project = ? AND kind = ? ORDER BY name", [project, kind]
    )
    return {row["name"]: row["content"] for row in rows}


def add(cursor: Cursor, project: str, kind: str, name: str, content: Any) -> Any | None:
    """Store a document unless its name is taken. Returns the content that already had the name, if any."""
    existing = of_kind(cursor, project, kind).get(name)
    if existing is None:
        row = {"project": project, "kind": kind, "name": name, "content": content, "created_at": datetime.now(UTC)}
        insert(cursor, "documents", [row])
    return existing


def delete(cursor: Cursor, project: str, kind: str, name: str) -> bool:
    query = "DELETE FROM documents WHERE project = ? AND kind = ? AND name = ?"
    return bool(scalar(cursor, query, [project, kind, name]))


def in_every_project(cursor: Cursor, kind: str) -> list[Any]:
    return [row["content"] for row in select(cursor, "SELECT content FROM documents WHERE kind = ?", [kind])]
