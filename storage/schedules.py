"""Schedules and their firings."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from storage import tables
from storage.records import ScheduleRow
from storage.rows import Cursor, as_row, scalar


def save(cursor: Cursor, schedule: ScheduleRow) -> None:
    tables.remove(cursor, "schedules", "id = ?", [schedule.id])
    tables.add(cursor, "schedules", [as_row(schedule)])


def of_project(cursor: Cursor, project: str) -> list[ScheduleRow]:
    return _where(cursor, "project = ? ORDER BY created_at DESC", [project])


def find(cursor: Cursor, project: str, schedule_id: str) -> ScheduleRow | None:
    return next(iter(_where(cursor, "project = ? AND id = ?", [project, schedule_id])), None)


def due(cursor: Cursor, now: datetime) -> list[ScheduleRow]:
    return [row for row in _where(cursor, "next_at <= ? ORDER BY next_at", [now]) if not row.unreadable]


def delete(cursor: Cursor, schedule_id: str) -> None:
    tables.remove(cursor, "firings", "schedule = ?", [schedule_id])
    tables.remove(cursor, "schedules", "id = ?", [schedule_id])


def add_firing(cursor: Cursor, schedule_id: str, content: Mapping[str, Any]) -> None:
    number = scalar(cursor, "SELECT count(*) + 1 FROM firings WHERE schedule = ?", [schedule_id])
    tables.add(cursor, "firings", [{"schedule": schedule_id, "number": number, "content": content}])


def firings(cursor: Cursor, schedule_id: str, before: int | None, limit: int) -> list[tuple[int, dict[str, Any]]]:
    query = "FROM firings WHERE schedule = ? AND number < coalesce(?, number + 1) ORDER BY number DESC LIMIT ?"
    return [
        (row["number"], row["content"]) for row in tables.read(cursor, "firings", query, [schedule_id, before, limit])
    ]


def _where(cursor: Cursor, clause: str, parameters: Sequence[Any]) -> list[ScheduleRow]:
    return [
        ScheduleRow(**row) for row in tables.read(cursor, "schedules", f"FROM schedules WHERE {clause}", parameters)
    ]
