"""The ledger of charges."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from storage.records import Charge, Payer, Role, Spender
from storage.rows import Cursor, as_row, insert, scalar, select

_IN_MONTH = "project = $project AND charged_at >= $start AND charged_at < $end"


def this_month() -> str:
    now = time.gmtime()
    return f"{now.tm_year}-{now.tm_mon:02}"


def add(cursor: Cursor, payer: Payer, charges: Sequence[Charge]) -> dict[str, Any]:
    """Returns what the totals of the payer's run must gain."""
    priced = [charge.usd for charge in charges if charge.usd is not None]
    added = {
        "input_tokens": sum(charge.input_tokens for charge in charges),
        "output_tokens": sum(charge.output_tokens for charge in charges),
        "cost_usd": sum(priced) if priced else None,
        "estimated_attempts": sum(charge.estimated for charge in charges),
        "estimated_usd": sum(charge.usd or 0.0 for charge in charges if charge.estimated),
    }
    insert(cursor, "ledger", [{"charged_at": datetime.now(UTC), "attempts": len(charges), **as_row(payer), **added}])
    return added


def spent_by_project(cursor: Cursor, project: str, month: str) -> float:
    """What counts against its cap."""
    query = f"SELECT coalesce(sum(cost_usd), 0) FROM ledger WHERE {_IN_MONTH} AND NOT exempt"
    return float(scalar(cursor, query, _month_of(project, month)))


def spent_by(cursor: Cursor, spender: Spender, name: str) -> float:
    return float(scalar(cursor, f"SELECT coalesce(sum(cost_usd), 0) FROM ledger WHERE {spender} = ?", [name]))


def month_by(cursor: Cursor, project: str, month: str, *keys: str) -> list[dict[str, Any]]:
    """The month's sums for each value of the keys, which are among `day`, `model` and `run_id`."""
    return select(
        cursor,
        f"""
        SELECT {"".join(f"{key}, " for key in keys)}
            round(coalesce(sum(cost_usd) FILTER (NOT exempt), 0), 9) AS cost_usd,
            round(coalesce(sum(estimated_usd) FILTER (NOT exempt), 0), 9) AS estimated_usd,
            round(coalesce(sum(cost_usd) FILTER (exempt), 0), 9) AS exempt_usd,
            coalesce(sum(attempts), 0) AS calls,
            coalesce(sum(attempts) FILTER (cost_usd IS NULL), 0) AS unpriced_calls,
            coalesce(sum(input_tokens), 0) AS input_tokens,
            coalesce(sum(output_tokens), 0) AS output_tokens
        FROM (SELECT *, make_timestamp(epoch_us(charged_at))::DATE AS day FROM ledger WHERE {_IN_MONTH})
        GROUP BY ALL ORDER BY min(charged_at)
        """,
        _month_of(project, month),
    )


def dearest_response(cursor: Cursor, run: int, role: Role) -> float | None:
    own = f"SELECT response FROM outcomes WHERE run = ? AND {role.sql}"
    dearest: float | None = scalar(cursor, f"SELECT max(cost_usd) FROM responses WHERE id IN ({own})", [run])
    return dearest


def usual_call(cursor: Cursor, payer: Payer) -> Charge:
    """The median of the project's latest calls to the model, by the vendor's own count. Nothing, if it made none."""
    query = """
        SELECT coalesce(median(input_tokens / attempts), 0)::BIGINT,
            coalesce(median(output_tokens / attempts), 0)::BIGINT, median(cost_usd / attempts)
        FROM (
            FROM ledger
            WHERE project = ? AND model = ? AND exempt = ? AND run_id IS NOT NULL AND estimated_attempts = 0
            ORDER BY charged_at DESC LIMIT 25
        )
    """
    return Charge(*cursor.execute(query, [payer.project, payer.model, payer.exempt]).fetchall()[0])


def is_first_notice(cursor: Cursor, project: str, month: str, cap: float, event: str) -> bool:
    """If it is, the next one will not be."""
    query = """
        INSERT INTO cap_notices SELECT $1::VARCHAR, $2::VARCHAR, $3::DOUBLE, $4::VARCHAR EXCEPT FROM cap_notices
    """
    return bool(scalar(cursor, query, [project, month, cap, event]))


def has_notice(cursor: Cursor, project: str, month: str, cap: float, event: str) -> bool:
    query = """
        SELECT count(*) FROM (SELECT $1::VARCHAR, $2::VARCHAR, $3::DOUBLE, $4::VARCHAR INTERSECT FROM cap_notices)
    """
    return bool(scalar(cursor, query, [project, month, cap, event]))


def _month_of(project: str, month: str) -> dict[str, Any]:
    year, number = map(int, month.split("-"))
    start, end = datetime(year, number, 1, tzinfo=UTC), datetime(year + number // 12, number % 12 + 1, 1, tzinfo=UTC)
    return {"project": project, "start": start, "end": end}
