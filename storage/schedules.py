"""Schedules and their firings."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from storage.records import ScheduleRow
from storage.rows import Cursor, as_row, insert, scalar, select


def save(cursor: Cursor, schedule: ScheduleRow) -> None:
    cursor.execute("DELETE FROM schedules WHERE id = ?", [schedule.id])
    insert(cursor, "schedules", [as_row(schedule)])


def of_project(cursor: Cursor, project: str) -> list[ScheduleRow]:
    return [
        ScheduleRow(**row)
        for row in select(cursor, "FROM schedules WHERE project = ? ORDER BY created_at DESC", [project])
    ]


def find(cursor: Cursor, project: str, schedule_id: str) -> ScheduleRow | None:
    rows = select(cursor, "FROM schedules WHERE project = ? AND id = ?", [project, schedule_id])
    return ScheduleRow(**rows[0]) if rows else None


def due(cursor: Cursor, now: datetime) -> list[ScheduleRow]:
    return [ScheduleRow(**row) for row in select(cursor, "FROM schedules WHERE next_at <= ? ORDER BY next_at", [now])]


def delete(cursor: Cursor, schedule_id: str) -> None:
    cursor.execute("DELETE FROM firings WHERE schedule = ?", [schedule_id])
    cursor.execute("DELETE FROM schedules WHERE id = ?", [schedule_id])


def add_firing(cursor: Cursor, schedule_id: str, content: Mapping[str, Any]) -> None:
    number = scalar(cursor, "SELECT count(*) + 1 FROM firings WHERE schedule = ?", [schedule_id])
    insert(cursor, "firings", [{"schedule": schedule_id, "number": number, "content": content}])


def firings(cursor: Cursor, schedule_id: str, before: int | None, limit: int) -> list[tuple[int, dict[str, Any]]]:
    query = "FROM firings WHERE schedule = ? AND number < coalesce(?, number + 1) ORDER BY number DESC LIMIT ?"
    return [(row["number"], row["content"]) for row in select(cursor, query, [schedule_id, before, limit])]
