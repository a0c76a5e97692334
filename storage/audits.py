"""The audits table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from storage import tables
from storage.records import AuditRow
from storage.rows import Cursor, as_row, scalar

LACKS_RUNS = "(list_contains(json_type(members, '$[*].run_id'), 'NULL') OR (members ->> 'lacks_runs') = 'true')"


def create(cursor: Cursor, audit: AuditRow) -> AuditRow:
    audit = replace(audit, number=scalar(cursor, "SELECT coalesce(max(number), 0) + 1 FROM audits"))
    tables.add(cursor, "audits", [as_row(audit)])
    return audit


def find(cursor: Cursor, project: str, audit_id: str) -> AuditRow | None:
    return next(iter(_where(cursor, "project = ? AND id = ?", [project, audit_id])), None)


def find_by_idempotency_key(cursor: Cursor, project: str, key: str) -> AuditRow | None:
    return next(iter(_where(cursor, "project = ? AND idempotency_key = ?", [project, key])), None)


def newest(cursor: Cursor, project: str, *, limit: int, before: int | None, schedule: str | None) -> list[AuditRow]:
    clause = """
        project = $1 AND ($2::BIGINT IS NULL OR number < $2) AND ($3::VARCHAR IS NULL OR schedule = $3)
        ORDER BY number DESC LIMIT $4
    """
    return _where(cursor, clause, [project, before, schedule, limit])


def with_untried_runs(cursor: Cursor, project: str | None) -> Iterator[tuple[AuditRow, list[dict[str, Any]]]]:
    """With the requests of the runs that were neither started nor refused. With no project, of every project."""
    clause = f"project = coalesce(?, project) AND {LACKS_RUNS} ORDER BY number"
    for audit in _where(cursor, clause, [project]):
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


def set_budget(cursor: Cursor, audit_id: str, budget_usd: float) -> None:
    cursor.execute("UPDATE audits SET budget_usd = ? WHERE id = ?", [budget_usd, audit_id])


def set_members(cursor: Cursor, audit_id: str, members: Sequence[Mapping[str, Any]]) -> None:
    tables.change(cursor, "audits", "id", audit_id, members=members)


def delete(cursor: Cursor, audit_id: str) -> None:
    cursor.execute("INSERT INTO deleted_audits SELECT id, budget_usd FROM audits WHERE id = ?", [audit_id])
    cursor.execute("UPDATE runs SET audit = NULL WHERE audit = ?", [audit_id])
    tables.remove(cursor, "audits", "id = ?", [audit_id])


def _where(cursor: Cursor, clause: str, parameters: Sequence[Any]) -> list[AuditRow]:
    return [AuditRow(**row) for row in tables.read(cursor, "audits", f"FROM audits WHERE {clause}", parameters)]
