"""Restores, and what each holds back until it is confirmed."""

from collections.abc import Collection
from typing import Any

from storage import tables
from storage.records import RestoreRow
from storage.rows import Cursor, scalar, select

# Of the database, with the table.
FIRST_VERSION = 7

_GOES_ON_AT_A_START = "status IN ('queued', 'running') OR (status = 'paused' AND reason_code = 'interrupted')"
_HELD_RUN = "status = 'paused' AND reason_code = 'restored'"

_RESTORES = tables.Table("restores", RestoreRow)
add = _RESTORES.add


def everything(cursor: Cursor) -> list[RestoreRow]:
    return _RESTORES.where(cursor, "true ORDER BY backed_up_at")


def is_held(cursor: Cursor) -> bool:
    return bool(scalar(cursor, "SELECT count(*) FROM restores WHERE confirmed_at IS NULL"))


def runs_under_way(cursor: Cursor) -> list[dict[str, Any]]:
    query = f"""
        SELECT id, project, request ->> 'model' AS model, submitted AS calls_in_batches,
            greatest(planned - answered - failed - submitted, 0) AS calls_left,
            nullif(cost_usd, 0) / nullif(answered - cached, 0) AS usd_each
        FROM runs WHERE {_GOES_ON_AT_A_START} ORDER BY number
    """
    return select(cursor, query)


def hold(cursor: Cursor, reason: str) -> None:
    """Browsers are signed out, since some may have signed out after the backup."""
    cursor.execute(
        f"UPDATE runs SET status = 'paused', reason_code = 'restored', reason = ?, stopped_at = now() "
        f"WHERE {_GOES_ON_AT_A_START}",
        [reason],
    )
    cursor.execute("UPDATE schedules SET held = true, next_at = NULL WHERE next_at IS NOT NULL")
    cursor.execute("UPDATE api_keys SET held = true WHERE revoked_at IS NULL")
    cursor.execute("DELETE FROM sessions")


def held(cursor: Cursor) -> list[dict[str, Any]]:
    """The runs, schedules, keys and webhooks that a confirmation would let go on.

    A schedule's paused run is among them, since the next firing would resume it.
    """
    query = f"""
        SELECT 'run' AS kind, id, project, request ->> 'model' AS name FROM runs
        WHERE {_HELD_RUN} OR (status = 'paused' AND schedule IS NOT NULL)
        UNION ALL SELECT 'schedule', id, project, definition ->> 'name' FROM schedules WHERE held
        UNION ALL SELECT 'key', id, project, name FROM api_keys WHERE held
        UNION ALL SELECT 'webhook', id, project, url FROM webhooks WHERE len(events) > 0
        ORDER BY project, kind, id
    """
    return select(cursor, query)


def add_spending(cursor: Cursor, project: str, label: str, usd: float) -> None:
    """To the ledger, with no calls and no tokens, since those are not known."""
    query = """
        INSERT INTO ledger BY NAME
        SELECT now() AS charged_at, ? AS project, ? AS model, ? AS cost_usd, false AS exempt,
            0 AS attempts, 0 AS input_tokens, 0 AS output_tokens, 0 AS estimated_attempts, 0 AS estimated_usd
    """
    cursor.execute(query, [project, label, usd])


def confirm(cursor: Cursor, entered: Collection[str], reason: str) -> None:
    """The runs become interrupted ones, which a service continues now or at its next start."""
    cursor.execute(f"UPDATE runs SET reason_code = 'interrupted', reason = ? WHERE {_HELD_RUN}", [reason])
    cursor.execute("UPDATE api_keys SET held = false WHERE held")
    cursor.execute("UPDATE schedules SET held = false WHERE held")
    cursor.execute(
        "UPDATE restores SET confirmed_at = now(), entered = ?::VARCHAR[] WHERE confirmed_at IS NULL", [list(entered)]
    )
