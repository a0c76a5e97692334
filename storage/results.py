"""The results of a run's calls, and its running totals."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from storage import plans, responses, tables
from storage.portions import MOST_MEMBERS, portions
from storage.records import AWAITED, ROLE, ROLE_STRIDE, Call, Filter, Flaw, Reading, Response, Result, Role
from storage.rows import Cursor, among, as_relations, as_row, first_column, increase, insert, scalar, select
from storage.selection import Selection

_READING = {"position": "INTEGER", "outcome": "VARCHAR", "read_as": "VARCHAR", "note": "VARCHAR", "details": "JSON"}
_IS_FLAWED = f"(outcomes.note IN ({', '.join(repr(flaw.value) for flaw in Flaw)})) IS TRUE"
_IS_UNSETTLED = f"outcomes.outcome = 'unparsed' AND NOT {_IS_FLAWED}"


def record(cursor: Cursor, run: int, results: Sequence[Result]) -> None:
    increase(cursor, "runs", "number", run, add(cursor, run, results))


def add(cursor: Cursor, run: int, results: Sequence[Result]) -> dict[str, int]:
    """Stores results, and the responses of those that are not `cached`. Returns what the run's totals must gain."""
    # The outcomes come first, since only they lead to the responses of a run that a kill leaves half stored.
    insert(cursor, "outcomes", (row for result in results for row in _outcome_rows(run, result)))
    responses.add(cursor, (result.response for result in results if result.response and not result.cached))
    responses.restore(cursor, (result.response for result in results if result.response and result.cached))
    _settle(cursor, run, {result.position: result.reading for result in results if result.position >= ROLE_STRIDE})
    answers = [result.response for result in results if result.response]
    return {
        "answered": len(answers),
        "cached": sum(result.cached for result in results),
        "failed": len(results) - len(answers),
        # A judge's or a reader's reply has a cap of its own, and is sound if its answer came first.
        "truncated": sum(
            own.response.stop == "truncated" for own in results if own.response and own.position < ROLE_STRIDE
        ),
    }


def _outcome_rows(run: int, result: Result) -> Iterator[dict[str, Any]]:
    response, error = result.response and result.response.id, result.error and result.error[: responses.PIECE]
    # They are written out, since there is one for each measure of each reply, and merging takes three times as long.
    for position, reading in result.readings.items():
        yield {
            "run": run,
            "position": position,
            "response": response,
            "cached": result.cached,
            "error": error,
            "outcome": reading.outcome,
            "read_as": reading.read_as,
            "note": reading.note,
            "details": reading.details,
        }


def _settle(cursor: Cursor, run: int, of_second_calls: Mapping[int, Reading]) -> None:
    """A reply that the rules have read since, or that has proved flawed, stays as it is."""
    settled = {
        position % ROLE_STRIDE: found
        for position, reading in of_second_calls.items()
        if (found := Role.at(position).settling(reading))
    }
    _set_readings(cursor, run, settled, f"AND {_IS_UNSETTLED}")


def _unsettle(cursor: Cursor, run: int, positions: Collection[int]) -> None:
    """The replies that any second calls among these are about await them again."""
    if second := [position for position in positions if position >= ROLE_STRIDE]:
        query = f"""
            UPDATE outcomes SET outcome = 'unparsed', read_as = 'unparsed', note = factors['{AWAITED}'], details = NULL
            FROM (SELECT position AS second, factors FROM calls WHERE run = $run AND {among("position", second)})
            WHERE run = $run AND position = second % {ROLE_STRIDE} AND NOT {_IS_FLAWED}
        """
        cursor.execute(query, {"run": run})


def answered(cursor: Cursor, run: int, role: Role) -> tuple[int, int]:
    """How many of the role's calls have a reply, and how many of those came from the cache."""
    own = f"outcomes WHERE run = $run AND {role.sql} AND {plans.IS_SENT}"
    [(count, cached)] = cursor.execute(f"SELECT count(response), count_if(cached) FROM {own}", {"run": run}).fetchall()
    return count, cached or 0


def has(cursor: Cursor, run: int, position: int) -> bool:
    return bool(scalar(cursor, "SELECT count(*) FROM outcomes WHERE run = ? AND position = ?", [run, position]))


def unanswered(cursor: Cursor, run: int, roles: Collection[Role] = tuple(Role)) -> list[int]:
    """The positions of the calls that ended in an error, or in a reply to something else."""
    failed = f"run = $run AND (response IS NULL OR {_IS_FLAWED}) AND {plans.IS_SENT}"
    found = first_column(cursor, f"SELECT position FROM outcomes WHERE {failed}", {"run": run})
    return [position for position in found if Role.at(position) in roles]


def set_flaws(cursor: Cursor, run: int, flaws: Mapping[int, Flaw]) -> None:
    """By the positions of calls that were sent."""
    readings = {position: flaws[own].reading for position, own in plans.with_their_measures(cursor, run, flaws).items()}
    set_readings(cursor, run, readings)
    _unsettle(cursor, run, flaws)
    _settle(cursor, run, {position: own for position, own in readings.items() if position >= ROLE_STRIDE})


def forget(cursor: Cursor, run: int, positions: Sequence[int]) -> None:
    """Leave these calls to be made again. What they cost stays in what the run paid."""
    every = plans.with_their_measures(cursor, run, positions)
    cursor.execute(f"DELETE FROM outcomes WHERE run = ? AND {among('position', every)}", [run])
    _unsettle(cursor, run, positions)
    replies = [position for position in every if position < ROLE_STRIDE]
    _remove_second_calls(cursor, run, lambda about: among(about, replies))
    _count_again(cursor, run)


def keep_first(cursor: Cursor, run: int, calls: int) -> None:
    """Stop the run early. Answers to the rest of its plan stay in the cache, and in what the run paid."""
    for table in ("outcomes", "calls"):
        cursor.execute(f"DELETE FROM {table} WHERE run = ? AND {Role.MODEL.sql} AND position >= ?", [run, calls])
    _remove_second_calls(cursor, run, lambda about: f"{about} >= {calls:d}")
    tables.remove(cursor, "items", "run = $run AND name NOT IN (SELECT item FROM calls WHERE run = $run)", {"run": run})
    cursor.execute("UPDATE runs SET stopped_early = true WHERE number = ?", [run])
    _count_again(cursor, run)


def _remove_second_calls(cursor: Cursor, run: int, condition: Callable[[str], str]) -> None:
    """`condition` gives SQL for those to remove, from that for the position which they are about."""
    for table, column in (("outcomes", "position"), ("calls", "position"), ("prompts", "number")):
        about = condition(f"{column} % {ROLE_STRIDE}")
        tables.remove(cursor, table, f"run = ? AND {column} >= {ROLE_STRIDE} AND {about}", [run])


def _count_again(cursor: Cursor, run: int) -> None:
    cursor.execute(
        f"""
        UPDATE runs SET
            answered = kept.answered, cached = kept.cached, failed = kept.failed, truncated = kept.truncated
        FROM (
            SELECT count(response) AS answered, count(*) - count(response) AS failed,
                count(*) FILTER (cached) AS cached,
                count(*) FILTER (stop = 'truncated' AND {Role.MODEL.sql}) AS truncated
            FROM outcomes LEFT JOIN responses ON responses.id = outcomes.response
            WHERE run = $run AND {plans.IS_SENT}
        ) AS kept
        WHERE number = $run
        """,
        {"run": run},
    )


def readings(cursor: Cursor, run: int) -> dict[int, Reading]:
    """Those of the model's replies, by position."""
    rows = select(cursor, f"SELECT {', '.join(_READING)} FROM outcomes WHERE run = ? AND {Role.MODEL.sql}", [run])
    return {row.pop("position"): Reading(**row) for row in rows}


def set_readings(cursor: Cursor, run: int, by_position: Mapping[int, Reading]) -> None:
    _set_readings(cursor, run, by_position, "")


def _set_readings(cursor: Cursor, run: int, by_position: Mapping[int, Reading], condition: str) -> None:
    in_range = f"outcomes.position BETWEEN {min(by_position, default=0):d} AND {max(by_position, default=0):d}"
    rows = ({"position": position, **as_row(reading)} for position, reading in by_position.items())
    for relation, parameters in as_relations(rows, _READING):
        cursor.execute(
            f"""
            UPDATE outcomes SET outcome = new.outcome, read_as = new.read_as, note = new.note, details = new.details
            FROM ({relation}) AS new WHERE run = $run AND {in_range} AND outcomes.position = new.position {condition}
            """,
            {**parameters, "run": run},
        )


@contextmanager
def as_if_read(cursor: Cursor, readings_by_run: Mapping[int, Mapping[int, Reading]]) -> Iterator[None]:
    """Within the block, this cursor sees the outcomes of these runs alone, with these readings. Nothing is stored."""
    # A temporary table hides the stored one of the same name.
    cursor.execute(f"CREATE TEMPORARY TABLE outcomes AS FROM outcomes WHERE {among('run', readings_by_run)}")
    try:
        for run, by_position in readings_by_run.items():
            set_readings(cursor, run, by_position)
        yield
    finally:
        cursor.execute("DROP TABLE temp.outcomes")


def positions(cursor: Cursor, run: int, where: Filter, *, after: int = -1, limit: int | None = None) -> list[int]:
    """Of finished calls, in order."""
    selection = Selection(run, where)
    query = f"SELECT position FROM ({selection.sql}) WHERE position > $after ORDER BY position LIMIT $limit"
    return first_column(cursor, query, {**selection.parameters, "after": after, "limit": limit})


def page(
    cursor: Cursor, run: int, *, where: Filter | None = None, after: int = -1, limit: int = MOST_MEMBERS
) -> list[tuple[Call, Result]]:
    """Finished calls in planned order. There are fewer than `limit` if their texts are long."""
    return next(pages(cursor, run, where, after, limit), [])


def pages(
    cursor: Cursor, run: int, where: Filter | None = None, after: int = -1, limit: int = MOST_MEMBERS
) -> Iterator[list[tuple[Call, Result]]]:
    """Gives all the finished calls, at most `limit` at a time."""
    largest_call = plans.largest_call(cursor, run, with_second_calls=ROLE in (where or {}))
    while outcomes := _outcomes(cursor, run, where, after, limit):
        for rows in portions(outcomes, lambda row: row["size"] + largest_call):
            found = responses.load(cursor, {row["response"] for row in rows} - {None})
            calls = plans.load(cursor, run, [row["position"] for row in rows])
            yield [(call, _result(row, found.get(row["response"]))) for call, row in zip(calls, rows, strict=True)]
        if len(outcomes) < limit:
            return
        after = outcomes[-1]["position"]


def seconds_to_walk(cursor: Cursor, run: int, where: Filter | None = None) -> float:
    """Roughly what Python takes to go through the run's `pages`, and to read or write each."""
    selection = Selection(run, where)
    answers = f"({selection.sql}) LEFT JOIN responses ON id = response"
    query = f"SELECT count(*), coalesce(sum({responses.SIZE}), 0) FROM {answers}"
    [(count, characters)] = cursor.execute(query, selection.parameters).fetchall()
    return float(count / 10_000 + characters / 10_000_000)


def _outcomes(cursor: Cursor, run: int, where: Filter | None, after: int, limit: int) -> list[dict[str, Any]]:
    selection = Selection(run, where)
    query = f"""
        WITH chosen AS (
            SELECT position, cached, outcome, read_as, note, details, error, response
            FROM ({selection.sql}) WHERE position > $after ORDER BY position LIMIT $limit
        )
        SELECT chosen.*, coalesce(size, 0) AS size FROM chosen
        LEFT JOIN (SELECT id, {responses.SIZE} AS size FROM responses WHERE id IN (SELECT response FROM chosen))
            ON id = response
        ORDER BY position
    """
    return select(cursor, query, {**selection.parameters, "after": after, "limit": limit})


def _result(row: Mapping[str, Any], response: Response | None) -> Result:
    if response and (flaw := Flaw.in_note(row["note"])):
        response = replace(response, flaw=flaw)
    reading = Reading(row["outcome"], row["read_as"], row["note"], row["details"])
    return Result(row["position"], reading, response, row["cached"], row["error"])


def levels(cursor: Cursor, run: int, factor: str) -> list[str]:
    """The levels that a factor takes in a run's plan."""
    every = " UNION ".join(f"SELECT factors[$2] AS level FROM {table} WHERE run = $1" for table in ("items", "calls"))
    return sorted(first_column(cursor, f"FROM ({every}) WHERE level IS NOT NULL", [run, factor]))
