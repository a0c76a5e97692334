"""Schedules and their firings."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

from storage import tables
from storage.records import ScheduleRow
from storage.rows import Cursor, scalar

_SCHEDULES = tables.Table("schedules", ScheduleRow)
find, of_project = _SCHEDULES.find, _SCHEDULES.of_project


def save(cursor: Cursor, schedule: ScheduleRow) -> None:
    tables.remove(cursor, "schedules", "id = ?", [schedule.id])
    _SCHEDULES.add(cursor, schedule)


def due(cursor: Cursor, now: datetime) -> list[ScheduleRow]:
    return [row for row in _SCHEDULES.where(cursor, "next_at <= ? ORDER BY next_at", now) if not row.unreadable]


def that(cursor: Cursor, state: Literal["fire", "are held"]) -> list[ScheduleRow]:
    clause = "next_at IS NOT NULL" if state == "fire" else "held"
    return [row for row in _SCHEDULES.where(cursor, f"{clause} ORDER BY id") if not row.unreadable]


def delete(cursor: Cursor, schedule_id: str) -> None:
    tables.remove(cursor, "firings", "schedule = ?", [schedule_id])
    tables.remove(cursor, "schedules", "id = ?", [schedule_id])


def add_firing(cursor: Cursor, schedule_id: str, content: Mapping[str, Any]) -> None:
    number = scalar(cursor, "SELECT count(*) + 1 FROM firings WHERE schedule = ?", [schedule_id])
    tables.add(cursor, "firings", [{"schedule": schedule_id, "number": number, "content": content}])


def firings(cursor: Cursor, schedule_id: str, before: int | None, limit: int) -> list[tuple[int, dict[str, Any]]]:
    query = "FROM firings WHERE schedule = ? AND number < coalesce(?, number + 1) ORDER BY number DESC LIMIT ?"
    rows = tables.read(cursor, "firings", query, [schedule_id, before, limit])
    return [(row["number"], row["content"]) for row in rows]
