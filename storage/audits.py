"""The audits table."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from storage import tables
from storage.records import AuditRow
from storage.rows import Cursor, scalar

LACKS_RUNS = "(list_contains(json_type(members, '$[*].run_id'), 'NULL') OR (members ->> 'lacks_runs') = 'true')"

_AUDITS = tables.Table("audits", AuditRow)
find, change = _AUDITS.find, _AUDITS.change


def create(cursor: Cursor, audit: AuditRow) -> AuditRow:
    audit = replace(audit, number=scalar(cursor, "SELECT coalesce(max(number), 0) + 1 FROM audits"))
    _AUDITS.add(cursor, audit)
    return audit


def newest(cursor: Cursor, project: str, *, limit: int, before: int | None, schedule: str | None) -> list[AuditRow]:
    clause = """
        project = $1 AND ($2::BIGINT IS NULL OR number < $2) AND ($3::VARCHAR IS NULL OR schedule = $3)
        ORDER BY number DESC LIMIT $4
    """
    return _AUDITS.where(cursor, clause, project, before, schedule, limit)


def with_untried_runs(cursor: Cursor, project: str | None) -> Iterator[tuple[AuditRow, list[dict[str, Any]]]]:
    """With the requests of the runs that were neither started nor refused. With no project, of every project."""
    for audit in _AUDITS.where(cursor, f"project = coalesce(?, project) AND {LACKS_RUNS} ORDER BY number", project):
        untried = (
            each for each in audit.members if not (each.get("run_id") or each.get("refusal") or audit.unreadable)
        )
        if requests := [each["request"] for each in untried]:
            yield audit, requests


def budget_of(cursor: Cursor, audit_id: str) -> float | None:
    """Also of one that is deleted."""
    every = "SELECT id, budget_usd FROM audits UNION ALL FROM deleted_audits"
    budget: float | None = scalar(cursor, f"SELECT any_value(budget_usd) FROM ({every}) WHERE id = ?", [audit_id])
    return budget


def delete(cursor: Cursor, audit_id: str) -> None:
    cursor.execute("INSERT INTO deleted_audits SELECT id, budget_usd FROM audits WHERE id = ?", [audit_id])
    cursor.execute("UPDATE runs SET audit = NULL WHERE audit = ?", [audit_id])
    tables.remove(cursor, "audits", "id = ?", [audit_id])
