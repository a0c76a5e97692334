"""The runs table.

A run that cannot be read comes back as a failed one that has `unreadable`. Queries for runs to use leave it out.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from storage import long_values, plans, responses, tables
from storage.records import AuditRow, Call, RunRow
from storage.rows import Cursor, as_row, increase, scalar, storable

_NOT_SKIPPED = "NOT list_contains(?::BIGINT[], number)"
# The row of a long request has only the digests of its labels.
_HAS_LABEL = """(
    TRY_CAST(request -> 'labels' AS MAP(VARCHAR, VARCHAR))[?] = ?
    OR list_contains(TRY_CAST(request -> 'label_digests' AS VARCHAR[]), ?)
)"""


def create(cursor: Cursor, run: RunRow, calls: Sequence[Call]) -> RunRow:
    """With its whole plan, in this one transaction."""
    run = replace(run, number=next_number(cursor), planned=len(calls))
    for rows in plans.in_portions(run.number, calls):
        plans.save(cursor, rows)
    add(cursor, run)
    return run


def check(run: RunRow) -> None:
    """A run that `add` would refuse is refused now, before its plan is stored."""
    tables.checks.get().before_writing("runs", as_row(run))


def next_number(cursor: Cursor) -> int:
    return int(scalar(cursor, "SELECT nextval('run_numbers')"))


def add(cursor: Cursor, run: RunRow) -> None:
    tables.add(cursor, "runs", [as_row(run)])


def half_stored(cursor: Cursor) -> list[int]:
    """The numbers that have rows of a plan, and no run."""
    return [number for (number,) in cursor.execute("SELECT run FROM prompts EXCEPT SELECT number FROM runs").fetchall()]


def discard_if_half_stored(cursor: Cursor, number: int) -> None:
    if not _where(cursor, "number = ?", [number]):
        delete(cursor, number)


def find(cursor: Cursor, project: str, run_id: str) -> RunRow | None:
    return next(iter(_where(cursor, "project = ? AND id = ?", [project, run_id])), None)


def numbered(cursor: Cursor, number: int) -> RunRow | None:
    """None if it has been deleted, or cannot be read."""
    return next(iter(_readable(cursor, "number = ?", [number])), None)


def reloaded(cursor: Cursor, run: RunRow) -> RunRow:
    """As it now stands, or as it was if it has been deleted."""
    return find(cursor, run.project, run.id) or run


def find_by_idempotency_key(cursor: Cursor, project: str, key: str) -> RunRow | None:
    return next(iter(_where(cursor, "project = ? AND idempotency_key = ?", [project, key])), None)


def of_audit(cursor: Cursor, audit: AuditRow, gathered: Sequence[str]) -> list[RunRow]:
    """Those that it started, their retries, and those with these ids. Oldest first."""
    clause = "project = ? AND (audit = ? OR id IN (SELECT unnest(?::VARCHAR[]))) ORDER BY number"
    return _where(cursor, clause, [audit.project, audit.id, list(gathered)])


def of_line(cursor: Cursor, run: RunRow) -> list[RunRow]:
    """Oldest first."""
    return _where(cursor, "project = ? AND coalesce(ancestor, id) = ? ORDER BY number", [run.project, run.line])


def not_completed(cursor: Cursor, owner: Literal["id", "paying_audit"], name: str | None) -> list[RunRow]:
    return _readable(cursor, f"{owner} = ? AND status <> 'completed'", [name])


def unfinished(cursor: Cursor) -> list[RunRow]:
    return _readable(cursor, "status IN ('queued', 'running') ORDER BY number", [])


def unfinished_and_unreadable(cursor: Cursor) -> list[RunRow]:
    return [run for run in _where(cursor, "status IN ('queued', 'running')", []) if run.unreadable]


def with_calls_in_flight(cursor: Cursor) -> list[RunRow]:
    return _where(cursor, "in_flight > 0", [])


def requeue_interrupted(cursor: Cursor) -> list[str]:
    """Returns their ids."""
    query = "SELECT number, id FROM runs WHERE status = 'paused' AND reason_code = 'interrupted'"
    return [name for number, name in cursor.execute(query).fetchall() if move(cursor, number, ["paused"], "queued")]


def count_unfinished(cursor: Cursor, project: str) -> int:
    return int(
        scalar(cursor, "SELECT count(*) FROM runs WHERE project = ? AND status IN ('queued', 'running')", [project])
    )


def newest(
    cursor: Cursor,
    project: str,
    *,
    limit: int,
    before: int | None = None,
    statuses: Sequence[str] | None = None,
    model: str | None = None,
    named: str | None = None,
    benchmark: str | None = None,
    verdict: str | None = None,
    schedule: str | None = None,
    labels: Mapping[str, str] | None = None,
) -> list[RunRow]:
    """In the order in which the rows were made. For which run came after which, use `history`."""
    conditions, parameters = _conditions(
        model,
        benchmark,
        verdict,
        labels,
        ("project = ?", project),
        ("number < ?", before),
        ("list_contains(?::VARCHAR[], status)", None if statuses is None else list(map(str, statuses))),
        ("schedule = ?", schedule),
        ("contains(lower(concat_ws(' ', request ->> 'model', request ->> 'revision')), lower(?))", named),
    )
    query = f"FROM runs WHERE {_NOT_SKIPPED} AND {conditions} ORDER BY number DESC LIMIT ?"
    wants_unreadable = verdict is None and (statuses is None or "failed" in statuses)
    return _filled(cursor, query, [*parameters, limit], wants_unreadable=wants_unreadable)


def history(
    cursor: Cursor,
    project: str,
    *,
    limit: int,
    before: int | None = None,
    model: str | None = None,
    benchmark: str | None = None,
    verdict: str | None = None,
    schedule: str | None = None,
    labels: Mapping[str, str] | None = None,
    stopped_early: bool | None = None,
) -> list[RunRow]:
    """Completed runs, the one that asked the model last first. `before` is a run's number.

    A run and those derived from it are one entry, at the ancestor's time: the one with the fewest errors, made last.
    A line that once passed still has, unless that entry fails: a rescore is inconclusive once its baseline is gone.
    """
    earlier = """
        NOT EXISTS (
            FROM (FROM runs WHERE number >= ? ORDER BY number LIMIT 1) AS mark
            WHERE (coalesce(mark.asked_at, mark.created_at), mark.number) <= (entry.place, entry.number)
        )
    """
    conditions, parameters = _conditions(
        model,
        benchmark,
        verdict,
        labels,
        (earlier, before),
        ("coalesce(ancestor, id) IN (SELECT id FROM runs WHERE schedule = ?)", schedule),
        ("stopped_early = ?", stopped_early),
    )
    query = f"SELECT * EXCLUDE (place) {_history(conditions)} LIMIT ?"
    return _filled(cursor, query, [project, *parameters, limit], wants_unreadable=False)


def whole_history(cursor: Cursor, project: str, benchmark: str, skipped: Collection[int] = ()) -> list[int]:
    """The numbers of all the runs in `history` that did not stop early. None is read, so some may be unreadable."""
    conditions, parameters = _conditions(None, benchmark, None, None, ("stopped_early = ?", False))
    rows = cursor.execute(f"SELECT number {_history(conditions)}", [list(skipped), project, *parameters]).fetchall()
    return [number for (number,) in rows]


def with_numbers(cursor: Cursor, numbers: Sequence[int]) -> list[RunRow]:
    """Those that can be read."""
    return _readable(cursor, "number IN (SELECT unnest(?::BIGINT[]))", [list(numbers)])


def with_ids(cursor: Cursor, project: str, ids: Sequence[str]) -> dict[str, RunRow]:
    found = _where(cursor, "project = ? AND id IN (SELECT unnest(?::VARCHAR[]))", [project, list(ids)])
    return {run.id: run for run in found}


def _history(conditions: str) -> str:
    return f"""
        FROM (
            SELECT * EXCLUDE (verdict), coalesce(asked_at, created_at) AS place,
                if(verdict <> 'fail' AND bool_or(verdict = 'pass') OVER line, 'pass', verdict) AS verdict
            FROM runs WHERE {_NOT_SKIPPED} AND project = ? AND status = 'completed'
            WINDOW line AS (PARTITION BY coalesce(ancestor, id))
            QUALIFY row_number() OVER (line ORDER BY failed, number DESC) = 1
        ) AS entry
        WHERE {conditions} ORDER BY place DESC, number DESC
    """


def move(
    cursor: Cursor,
    number: int,
    old: Sequence[str],
    new: str,
    reason: str | None = None,
    code: str | None = None,
    parts: Sequence[Mapping[str, Any]] = (),
) -> bool:
    """Change a run's status if it is one of `old`, and say whether it was."""
    changed = scalar(
        cursor,
        """
        UPDATE runs SET
            status = $new,
            reason = $reason,
            reason_code = $code,
            reason_parts = $parts,
            started_at = coalesce(started_at, CASE WHEN $new = 'running' THEN now() END),
            stopped_at = CASE WHEN $new NOT IN ('queued', 'running') THEN now() END
        WHERE number = $number AND list_contains($old::VARCHAR[], status)
        """,
        {
            "number": number,
            "old": list(map(str, old)),
            "new": str(new),
            "reason": reason and storable(reason),
            "code": code,
            "parts": json.dumps(parts) if parts else None,
        },
    )
    return bool(changed)


def set_judgement(
    cursor: Cursor,
    number: int,
    verdict: str | None,
    gates: Sequence[Mapping[str, Any]],
    drift: Mapping[str, Any] | None,
) -> None:
    tables.change(cursor, "runs", "number", number, verdict=verdict, gates=gates, drift=drift)


def advance(cursor: Cursor, run: RunRow, added: Mapping[str, Any], in_flight: Sequence[float]) -> RunRow:
    """Adds to the totals of a run that is as `run` says, notes the reservations in flight, and returns its new row."""
    now: dict[str, Any] = {"in_flight": len(in_flight), "in_flight_usd": float(sum(in_flight))}
    increase(cursor, "runs", "number", run.number, added, **now)
    known = [column for column, amount in added.items() if amount and getattr(run, column) is not None]
    return replace(run, **now, **{column: getattr(run, column) + added[column] for column in known})


def set_request(cursor: Cursor, number: int, request: Mapping[str, Any]) -> None:
    tables.change(cursor, "runs", "number", number, request=request)


def set_paying_audit(cursor: Cursor, number: int, audit: str | None) -> None:
    cursor.execute("UPDATE runs SET paying_audit = ? WHERE number = ?", [audit, number])


def set_manifest(cursor: Cursor, number: int, manifest: Mapping[str, Any]) -> None:
    tables.change(cursor, "runs", "number", number, manifest=manifest)


def delete(cursor: Cursor, number: int) -> None:
    """Remove a run. Its cached responses stay, since they were paid for and other runs may point at them."""
    responses.delete(
        cursor,
        """
        cache_key IS NULL
          AND id IN (SELECT response FROM outcomes WHERE run = $run)
          AND id NOT IN (SELECT response FROM outcomes WHERE run <> $run AND response IS NOT NULL)
        """,
        {"run": number},
    )
    for table in ("outcomes", "calls"):
        cursor.execute(f"DELETE FROM {table} WHERE run = ?", [number])
    for table in ("prompts", "items", "summaries"):
        tables.remove(cursor, table, "run = ?", [number])
    tables.remove(cursor, "runs", "number = ?", [number])


def _conditions(
    model: str | None,
    benchmark: str | None,
    verdict: str | None,
    labels: Mapping[str, str] | None,
    *more: tuple[str, Any],
) -> tuple[str, list[Any]]:
    """A condition whose value is None is left out."""
    wanted = [
        *more,
        ("verdict = ?", verdict),
        ("(request ->> 'model') = ?", model),
        ("(request ->> 'benchmark') = ?", benchmark),
    ]
    conditions = [condition for condition, value in wanted if value is not None]
    parameters = [value for _, value in wanted if value is not None]
    for label in (labels or {}).items():
        conditions.append(_HAS_LABEL)
        parameters += [*label, long_values.label_digest(*label)]
    return " AND ".join(conditions) or "true", parameters


def _where(cursor: Cursor, clause: str, parameters: Sequence[Any]) -> list[RunRow]:
    return [RunRow(**row) for row in tables.read(cursor, "runs", f"FROM runs WHERE {clause}", parameters)]


def _readable(cursor: Cursor, clause: str, parameters: Sequence[Any]) -> list[RunRow]:
    return [run for run in _where(cursor, clause, parameters) if not run.unreadable]


def _filled(cursor: Cursor, query: str, parameters: Sequence[Any], *, wants_unreadable: bool) -> list[RunRow]:
    """A page of a query that begins with `_NOT_SKIPPED`. The next runs take the places of those that are not wanted."""
    skipped: list[int] = []
    while True:
        found = [RunRow(**row) for row in tables.read(cursor, "runs", query, [skipped, *parameters])]
        if wants_unreadable or not (unreadable := [run.number for run in found if run.unreadable]):
            return found
        skipped += unreadable
