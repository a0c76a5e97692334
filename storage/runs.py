"""The runs table.

A run that cannot be read comes back as a failed one that has `unreadable`. Queries for runs to use leave it out.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from storage import long_values, plans, responses, results, tables
from storage.records import AuditRow, Call, Result, RunRow
from storage.rows import Cursor, among, as_row, first_column, increase, scalar, storable

# The row of a long request has only the digests of its labels.
_HAS_LABEL = """(
    TRY_CAST(request -> 'labels' AS MAP(VARCHAR, VARCHAR))[?] = ?
    OR list_contains(TRY_CAST(request -> 'label_digests' AS VARCHAR[]), ?)
)"""
# By name, the filters of `newest` and `history`. Both take `labels` too.
_FILTERS = {
    "statuses": "list_contains(?::VARCHAR[], status)",
    "model": "(request ->> 'model') = ?",
    "named": "contains(lower(concat_ws(' ', request ->> 'model', request ->> 'revision')), lower(?))",
    "benchmark": "(request ->> 'benchmark') = ?",
    "dataset": "(request ->> 'dataset') = ?",
    "verdict": "verdict = ?",
    "stopped_early": "stopped_early = ?",
}
_NEWEST_FILTERS = _FILTERS | {"before": "number < ?", "schedule": "schedule = ?"}
_HISTORY_FILTERS = _FILTERS | {
    "before": """NOT EXISTS (
        FROM (FROM runs WHERE number >= ? ORDER BY number LIMIT 1) AS mark
        WHERE (coalesce(mark.asked_at, mark.created_at), mark.number) <= (entry.place, entry.number)
    )""",
    "until": "entry.place <= ?",
    # Its firing's audit names the schedule of a line whose first run has been deleted.
    "schedule": """coalesce(ancestor, id) IN (
        SELECT coalesce(own.ancestor, own.id) FROM runs AS own LEFT JOIN audits ON audits.id = own.paying_audit
        WHERE coalesce(own.schedule, audits.schedule) = ?
    )""",
}
_NOT_SKIPPED = "NOT list_contains(?::BIGINT[], number)"
# A run's labelled sets, and then when its last sheet came, since a sheet may correct one of its size. Only a derived
# run has labels, so the manifests of the others are not parsed.
_LABELS = """(
    coalesce(if(ancestor IS NULL, 0, list_sum(TRY_CAST(manifest ->> '$.settings.*.labelled.sets' AS BIGINT[]))), 0),
    coalesce(if(ancestor IS NULL, NULL, list_max(
        TRY_CAST(manifest ->> '$.settings.*.labelled.received_at' AS TIMESTAMPTZ[])
    )), 'epoch')
)"""
# Of the runs of one line in an audit, the last in this order takes the place of the others.
_REPLACING_ORDER = f"ORDER BY {_LABELS}, number"
_BEST_FIRST = f"{_LABELS} DESC, failed, number DESC"
# What is made of an audit's run by a rescore, which may have another judge.
_OUTSIDE_ITS_AUDIT = "(paying_audit IS NOT NULL AND audit IS NULL)"

_RUNS = tables.Table("runs", RunRow, key="number")
add, find, change = _RUNS.add, _RUNS.find, _RUNS.change


def create(cursor: Cursor, run: RunRow, calls: Sequence[Call], answers: Iterable[Sequence[Result]] = ()) -> RunRow:
    """Stores a run whole in this one transaction, for a database that serves no one else."""
    run = add_contents(cursor, next_number(cursor), run, calls, answers)
    add(cursor, run)
    return run


def add_contents(
    cursor: Cursor, number: int, run: RunRow, calls: Sequence[Call], answers: Iterable[Sequence[Result]]
) -> RunRow:
    """Stores a new run's plan and results, unless `add` would refuse the run. Returns the row for `add`."""
    tables.checks.get().before_writing("runs", as_row(run))
    plans.save(cursor, number, calls)
    totals = Counter(planned=run.planned + sum(call.read_from is None for call in calls))
    for portion in answers:
        plans.add_second_calls(cursor, number, second := [result.call for result in portion if result.call])
        totals.update(results.add(cursor, number, portion), planned=len(second))
    return replace(run, number=number, **dict[str, Any](totals))


def next_number(cursor: Cursor) -> int:
    return int(scalar(cursor, "SELECT nextval('run_numbers')"))


def half_stored(cursor: Cursor) -> list[int]:
    """The numbers that have rows of a plan, and no run."""
    return first_column(cursor, "SELECT run FROM prompts EXCEPT SELECT number FROM runs")


def discard_if_half_stored(cursor: Cursor, number: int) -> None:
    if not _RUNS.first(cursor, "number = ?", number):
        delete(cursor, number)


def numbered(cursor: Cursor, number: int) -> RunRow | None:
    """None if it has been deleted, or cannot be read."""
    return next(iter(with_numbers(cursor, [number])), None)


def reloaded(cursor: Cursor, run: RunRow) -> RunRow:
    """As it now stands, or as it was if it has been deleted."""
    return find(cursor, run.project, run.id) or run


def of_audit(cursor: Cursor, audit: AuditRow, gathered: Sequence[str]) -> list[RunRow]:
    """Those that it started, their retries and labelled runs, and those with these ids. Later ones replace earlier."""
    clause = f"project = ? AND (audit = ? OR id IN (SELECT unnest(?::VARCHAR[]))) {_REPLACING_ORDER}"
    return _RUNS.where(cursor, clause, audit.project, audit.id, list(gathered))


def in_place_of(cursor: Cursor, project: str, ids: Sequence[str]) -> dict[str, RunRow]:
    """For each of these runs that asked a model, the one that has its place in its audit, or else itself."""
    of_lines = "coalesce(ancestor, id) IN (SELECT unnest(?::VARCHAR[]))"
    clause = f"project = ? AND {of_lines} AND (ancestor IS NULL OR audit IS NOT NULL) {_REPLACING_ORDER}"
    return {run.line: run for run in _RUNS.where(cursor, clause, project, list(ids))}


def of_line(cursor: Cursor, run: RunRow) -> list[RunRow]:
    """Oldest first."""
    return _RUNS.where(cursor, "project = ? AND coalesce(ancestor, id) = ? ORDER BY number", run.project, run.line)


def best_of_line(cursor: Cursor, run: RunRow) -> list[RunRow]:
    """The completed ones, in the order in which they would stand for it in `history`."""
    clause = f"project = ? AND coalesce(ancestor, id) = ? AND status = 'completed' ORDER BY {_BEST_FIRST}"
    return _readable(cursor, clause, run.project, run.line)


def not_completed(cursor: Cursor, owner: Literal["id", "paying_audit"], name: str | None) -> list[RunRow]:
    return _readable(cursor, f"{owner} = ? AND status <> 'completed'", name)


def unfinished(cursor: Cursor, *, readable: bool = True) -> list[RunRow]:
    found = _RUNS.where(cursor, "status IN ('queued', 'running') ORDER BY number")
    return [run for run in found if (run.unreadable is None) == readable]


def with_calls_in_flight(cursor: Cursor) -> list[RunRow]:
    return _RUNS.where(cursor, "in_flight > 0")


def requeue_interrupted(cursor: Cursor) -> list[str]:
    """Returns their ids."""
    query = "SELECT number, id FROM runs WHERE status = 'paused' AND reason_code = 'interrupted'"
    return [name for number, name in cursor.execute(query).fetchall() if move(cursor, number, ["paused"], "queued")]


def paused_by_cap(cursor: Cursor, project: str) -> list[str]:
    """Returns their ids."""
    query = "SELECT id FROM runs WHERE project = ? AND status = 'paused' AND reason_code = 'project_budget'"
    return first_column(cursor, f"{query} ORDER BY number", [project])


def count_unfinished(cursor: Cursor, project: str) -> int:
    query = "SELECT count(*) FROM runs WHERE project = ? AND status IN ('queued', 'running')"
    return int(scalar(cursor, query, [project]))


def newest(cursor: Cursor, /, project: str, *, limit: int, **wanted: Any) -> list[RunRow]:
    """In the order in which the rows were made. For which run came after which, use `history`."""
    conditions, parameters = _conditions(_NEWEST_FILTERS, **wanted)
    query = f"FROM runs WHERE {_NOT_SKIPPED} AND project = ? AND {conditions} ORDER BY number DESC LIMIT ?"
    wants_unreadable = wanted.get("verdict") is None and "failed" in wanted.get("statuses", ["failed"])
    return _filled(cursor, query, [project, *parameters, limit], wants_unreadable=wants_unreadable)


def history(cursor: Cursor, /, project: str, *, limit: int, **wanted: Any) -> list[RunRow]:
    """Completed runs, the one that asked the model last first. The filter `before` is a run's number.

    A run and those derived from it are one entry, at the ancestor's time: the one in which people labelled the most
    sets, and then the one with the fewest errors, made last. A schedule's is one that its audit holds, if any is.
    A line that once passed still has, unless that entry fails: a rescore is inconclusive once its baseline is gone.
    """
    conditions, parameters = _conditions(_HISTORY_FILTERS, **wanted)
    order = f"{_OUTSIDE_ITS_AUDIT}, {_BEST_FIRST}" if wanted.get("schedule") else _BEST_FIRST
    query = f"SELECT * EXCLUDE (place) {_history(conditions, order)} LIMIT ?"
    return _filled(cursor, query, [project, *parameters, limit], wants_unreadable=False)


def whole_history(cursor: Cursor, project: str, benchmark: str, skipped: Collection[int] = ()) -> list[int]:
    """The numbers of all the runs in `history` that did not stop early. None is read, so some may be unreadable."""
    conditions, parameters = _conditions(_FILTERS, benchmark=benchmark, stopped_early=False)
    return first_column(cursor, f"SELECT number {_history(conditions)}", [list(skipped), project, *parameters])


def with_numbers(cursor: Cursor, numbers: Sequence[int]) -> list[RunRow]:
    """Those that can be read."""
    return _readable(cursor, among("number", numbers))


def with_ids(cursor: Cursor, project: str, ids: Sequence[str]) -> dict[str, RunRow]:
    found = _RUNS.where(cursor, "project = ? AND id IN (SELECT unnest(?::VARCHAR[]))", project, list(ids))
    return {run.id: run for run in found}


def _history(conditions: str, order: str = _BEST_FIRST) -> str:
    return f"""
        FROM (
            SELECT * EXCLUDE (verdict), coalesce(asked_at, created_at) AS place,
                if(verdict <> 'fail' AND bool_or(verdict = 'pass') OVER line, 'pass', verdict) AS verdict
            FROM runs WHERE {_NOT_SKIPPED} AND project = ? AND status = 'completed'
            WINDOW line AS (PARTITION BY coalesce(ancestor, id))
            QUALIFY row_number() OVER (line ORDER BY {order}) = 1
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
    query = """
        UPDATE runs SET
            status = $new, reason = $reason, reason_code = $code, reason_parts = $parts,
            started_at = coalesce(started_at, CASE WHEN $new = 'running' THEN now() END),
            stopped_at = CASE WHEN $new NOT IN ('queued', 'running') THEN now() END
        WHERE number = $number AND list_contains($old::VARCHAR[], status)
    """
    why = {"reason": reason and storable(reason), "code": code, "parts": json.dumps(parts) if parts else None}
    return bool(scalar(cursor, query, {"number": number, "old": list(old), "new": new, **why}))


def advance(cursor: Cursor, run: RunRow, added: Mapping[str, Any], in_flight: Sequence[float]) -> RunRow:
    """Adds to the totals of a run that is as `run` says, notes the reservations in flight, and returns its new row."""
    now: dict[str, Any] = {"in_flight": len(in_flight), "in_flight_usd": float(sum(in_flight))}
    increase(cursor, "runs", "number", run.number, added, **now)
    known = [column for column, amount in added.items() if amount and getattr(run, column) is not None]
    return replace(run, **now, **{column: getattr(run, column) + added[column] for column in known})


def set_manifest(cursor: Cursor, number: int, manifest: Mapping[str, Any]) -> None:
    change(cursor, number, manifest=manifest)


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
    for table in ("outcomes", "calls", "prompts", "items", "summaries"):
        tables.remove(cursor, table, "run = ?", [number])
    tables.remove(cursor, "runs", "number = ?", [number])


def _conditions(
    filters: Mapping[str, str], labels: Mapping[str, str] | None = None, **wanted: Any
) -> tuple[str, list[Any]]:
    """A filter whose value is None is left out."""
    given = {filters[name]: value for name, value in wanted.items() if value is not None}
    conditions, parameters = list(given), list(given.values())
    for label in (labels or {}).items():
        conditions.append(_HAS_LABEL)
        parameters += [*label, long_values.label_digest(*label)]
    return " AND ".join(conditions) or "true", parameters


def _readable(cursor: Cursor, clause: str, *parameters: Any) -> list[RunRow]:
    return [run for run in _RUNS.where(cursor, clause, *parameters) if not run.unreadable]


def _filled(cursor: Cursor, query: str, parameters: Sequence[Any], *, wants_unreadable: bool) -> list[RunRow]:
    """A page of a query that begins with `_NOT_SKIPPED`. The next runs take the places of those that are not wanted."""
    skipped: list[int] = []
    while True:
        found = [RunRow(**row) for row in tables.read(cursor, "runs", query, [skipped, *parameters])]
        if wants_unreadable or not (unreadable := [run.number for run in found if run.unreadable]):
            return found
        skipped += unreadable
