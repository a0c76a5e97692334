"""Webhooks, their outbox and its log."""

from datetime import UTC, datetime

from storage import restores, tables
from storage.records import DeliveryRow, WebhookRow
from storage.rows import Cursor, select

_WEBHOOKS = tables.Table("webhooks", WebhookRow)
_DELIVERIES = tables.Table("deliveries", DeliveryRow, key="number")
add, of_project = _WEBHOOKS.add, _WEBHOOKS.of_project


def delete(cursor: Cursor, webhook_id: str) -> None:
    tables.remove(cursor, "deliveries", "webhook = ?", [webhook_id])
    cursor.execute("DELETE FROM webhooks WHERE id = ?", [webhook_id])


def disable(cursor: Cursor, webhook_id: str) -> None:
    """It keeps its log, and is subscribed to nothing."""
    cursor.execute("UPDATE webhooks SET events = [] WHERE id = ?", [webhook_id])
    cursor.execute(
        "UPDATE deliveries SET status = 'failed', next_at = NULL WHERE webhook = ? AND status = 'pending'", [webhook_id]
    )


def enqueue(cursor: Cursor, project: str, event: str, body: str) -> None:
    query = """
        SELECT nextval('delivery_numbers') AS number, 'msg_' || replace(uuid()::VARCHAR, '-', '') AS id,
            webhooks.id AS webhook
        FROM webhooks WHERE project = ? AND list_contains(events, ?)
    """
    now = datetime.now(UTC)
    pending = {"event": event, "body": body, "status": "pending", "attempts": [], "next_at": now, "created_at": now}
    tables.add(cursor, "deliveries", [row | pending for row in select(cursor, query, [project, event])])


def next_due(cursor: Cursor, now: datetime) -> list[tuple[WebhookRow, DeliveryRow]]:
    """For each webhook, the oldest delivery that is due, unless its receiver has asked for a wait."""
    if restores.is_held(cursor):
        return []  # the webhook may have been deleted since the backup
    query = """
        SELECT DISTINCT ON (webhook) * FROM deliveries
        WHERE next_at <= ? AND webhook NOT IN (
            SELECT webhook FROM deliveries WHERE next_at > ? AND (attempts ->> '$[#-1].retry_at')::TIMESTAMPTZ > ?
        )
        ORDER BY number
    """
    targets = {webhook.id: webhook for webhook in _WEBHOOKS.where(cursor)}
    rows = tables.read(cursor, "deliveries", query, [now, now, now]) if targets else []
    return [(targets[row["webhook"]], DeliveryRow(**row)) for row in rows]


def record_attempt(cursor: Cursor, delivery: DeliveryRow) -> None:
    _DELIVERIES.change(
        cursor, delivery.number, status=delivery.status, attempts=delivery.attempts, next_at=delivery.next_at
    )


def trim_log(cursor: Cursor, webhook_id: str, kept: int) -> None:
    oldest = "SELECT number FROM deliveries WHERE webhook = ? AND status <> 'pending' ORDER BY number DESC OFFSET ?"
    tables.remove(cursor, "deliveries", f"number IN ({oldest})", [webhook_id, kept])


def deliveries(cursor: Cursor, webhook_id: str, before: int | None, limit: int) -> list[DeliveryRow]:
    clause = "webhook = ? AND number < coalesce(?, number + 1) ORDER BY number DESC LIMIT ?"
    return _DELIVERIES.where(cursor, clause, webhook_id, before, limit)
