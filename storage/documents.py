"""Named, immutable uploads of a project: benchmarks, prompt packs and datasets."""

from datetime import UTC, datetime
from typing import Any

from storage import tables
from storage.rows import Cursor

_DOCUMENTS = tables.Table[tables.Row]("documents", dict)


def of_kind(cursor: Cursor, project: str, kind: str) -> dict[str, Any]:
    """By name, those that can be read."""
    return {row["name"]: row["content"] for row in _rows(cursor, project, kind) if "unreadable" not in row}


def unreadable(cursor: Cursor, project: str, kind: str) -> dict[str, str]:
    """By name, why each of the others cannot."""
    return {row["name"]: row["unreadable"] for row in _rows(cursor, project, kind) if "unreadable" in row}


def find(cursor: Cursor, project: str, kind: str, name: str) -> Any | None:
    """Of one that cannot be read, whatever could be."""
    row = _DOCUMENTS.first(cursor, "project = ? AND kind = ? AND name = ?", project, kind, name)
    return row and row["content"]


def add(cursor: Cursor, project: str, kind: str, name: str, content: Any) -> Any | None:
    """Store a document unless its name is taken. Returns the content that already had the name, if any."""
    existing = find(cursor, project, kind, name)
    if existing is None:
        row = {"project": project, "kind": kind, "name": name, "content": content, "created_at": datetime.now(UTC)}
        tables.add(cursor, "documents", [row])
    return existing


def delete(cursor: Cursor, project: str, kind: str, name: str) -> bool:
    return bool(tables.remove(cursor, "documents", "project = ? AND kind = ? AND name = ?", [project, kind, name]))


def in_every_project(cursor: Cursor, kind: str) -> list[Any]:
    """As `find` gives them."""
    return [row["content"] for row in _DOCUMENTS.where(cursor, "kind = ?", kind)]


def _rows(cursor: Cursor, project: str, kind: str) -> list[tables.Row]:
    return _DOCUMENTS.where(cursor, "project = ? AND kind = ? ORDER BY name", project, kind)
