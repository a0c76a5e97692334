"""The results of a run's calls, and its running totals."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields

from storage import cache, plans
from storage.records import Call, Filter, Reading, Response, Result
from storage.rows import Cursor, as_row, insert, scalar, select, to_json
from storage.selection import Selection
from storage.turns import giving_way

_RESPONSE_COLUMNS = [column.name for column in fields(Response)]


def record(cursor: Cursor, run: int, results: Sequence[Result]) -> None:
    """Store results, and the responses of those that are not `cached`."""
    cache.add(cursor, (result.response for result in results if result.response and not result.cached))
    cache.restore(cursor, (result.response for result in results if result.response and result.cached))
    insert(
        cursor,
        "outcomes",
        (
            {
                "run": run,
                "position": result.position,
                "response": result.response and result.response.id,
                "cached": result.cached,
                "error": result.error,
                **as_row(result.reading),
            }
            for result in results
        ),
    )
    added = totals(results)
    assignments = ", ".join(f"{column} = {column} + ${column}" for column in added)
    cursor.execute(f"UPDATE runs SET {assignments} WHERE number = $run", {"run": run, **added})


def totals(results: Sequence[Result]) -> dict[str, int]:
    """What they add to their run's columns."""
    responses = [result.response for result in results if result.response]
    return {
        "answered": len(responses),
        "cached": sum(result.cached for result in results),
        "failed": len(results) - len(responses),
        "truncated": sum(response.stop == "truncated" for response in responses),
    }


def pieces(results: Iterable[Result]) -> Iterator[list[Result]]:
    """As many at a time as one transaction should store."""
    piece: list[Result] = []
    characters = 0
    for result in results:
        piece.append(result)
        if result.response:
            characters += len(result.response.text) + len(result.response.thinking or "")
        if len(piece) >= plans.PIECE_ROWS or characters >= plans.PIECE_CHARACTERS:
            yield piece
            piece, characters = [], 0
    if piece:
        yield piece


def has(cursor: Cursor, run: int, position: int) -> bool:
    return bool(scalar(cursor, "SELECT count(*) FROM outcomes WHERE run = ? AND position = ?", [run, position]))


def forget_errors(cursor: Cursor, run: int) -> None:
    cursor.execute("DELETE FROM outcomes WHERE run = ? AND response IS NULL", [run])
    cursor.execute("UPDATE runs SET failed = 0 WHERE number = ?", [run])


def forget(cursor: Cursor, run: int, positions: Sequence[int]) -> None:
    """Leave these calls to be made again. What they cost stays in what the run paid."""
    cursor.execute(
        "DELETE FROM outcomes WHERE run = ? AND position IN (SELECT unnest(?::INTEGER[]))", [run, list(positions)]
    )
    _count_again(cursor, run)


def keep_first(cursor: Cursor, run: int, calls: int) -> None:
    """Stop the run early. Answers to the rest of its plan stay in the cache, and in what the run paid."""
    parameters = {"run": run, "calls": calls}
    for table in ("outcomes", "calls"):
        cursor.execute(f"DELETE FROM {table} WHERE run = $run AND position >= $calls", parameters)
    cursor.execute(
        "DELETE FROM items WHERE run = $run AND name NOT IN (SELECT item FROM calls WHERE run = $run)", {"run": run}
    )
    cursor.execute("UPDATE runs SET stopped_early = true WHERE number = ?", [run])
    _count_again(cursor, run)


def _count_again(cursor: Cursor, run: int) -> None:
    cursor.execute(
        """
        UPDATE runs SET
            answered = kept.answered, cached = kept.cached, failed = kept.failed, truncated = kept.truncated
        FROM (
            SELECT count(response) AS answered, count(*) - count(response) AS failed,
                count(*) FILTER (cached) AS cached, count(*) FILTER (stop = 'truncated') AS truncated
            FROM outcomes LEFT JOIN responses ON responses.id = outcomes.response WHERE run = $run
        ) AS kept
        WHERE number = $run
        """,
        {"run": run},
    )


def readings(cursor: Cursor, run: int) -> dict[int, Reading]:
    """By position."""
    rows = select(cursor, "SELECT position, outcome, read_as, note, details FROM outcomes WHERE run = ?", [run])
    return {row.pop("position"): Reading(**row) for row in rows}


def set_readings(cursor: Cursor, run: int, by_position: Mapping[int, Reading]) -> None:
    shape = (
        '[{"position": "INTEGER", "outcome": "VARCHAR", "read_as": "VARCHAR", "note": "VARCHAR", "details": "JSON"}]'
    )
    cursor.execute(
        f"""
        UPDATE outcomes SET outcome = new.outcome, read_as = new.read_as, note = new.note, details = new.details
        FROM (SELECT unnest(from_json_strict(?, '{shape}'), max_depth := 2)) AS new
        WHERE run = ? AND outcomes.position = new.position
        """,
        [to_json([{"position": position, **as_row(reading)} for position, reading in by_position.items()]), run],
    )


@contextmanager
def as_if_read(cursor: Cursor, readings_by_run: Mapping[int, Mapping[int, Reading]]) -> Iterator[None]:
    """Within the block, this cursor sees the outcomes of these runs alone, with these readings. Nothing is stored."""
    # A temporary table hides the stored one of the same name.
    cursor.execute(
        "CREATE TEMPORARY TABLE outcomes AS FROM outcomes WHERE list_contains(?::BIGINT[], run)",
        [list(readings_by_run)],
    )
    try:
        for run, by_position in readings_by_run.items():
            set_readings(cursor, run, by_position)
        yield
    finally:
        cursor.execute("DROP TABLE temp.outcomes")


def page(
    cursor: Cursor, run: int, *, where: Filter | None = None, after: int = -1, limit: int | None = None
) -> list[tuple[Call, Result]]:
    """Finished calls in planned order."""
    selection = Selection(run, where)
    rows = select(
        cursor,
        f"""
        WITH chosen AS (SELECT * FROM ({selection.sql}) WHERE position > $after ORDER BY position LIMIT $limit)
        SELECT position, cached, outcome, read_as, note, details, error, responses.*
        FROM chosen
        LEFT JOIN (SELECT * FROM responses WHERE id IN (SELECT response FROM chosen)) AS responses ON id = response
        ORDER BY position
        """,
        {**selection.parameters, "after": after, "limit": limit},
    )
    results = [
        Result(
            position=row["position"],
            reading=Reading(row["outcome"], row["read_as"], row["note"], row["details"]),
            response=None if row["id"] is None else Response(*(row[column] for column in _RESPONSE_COLUMNS)),
            cached=row["cached"],
            error=row["error"],
        )
        for row in rows
    ]
    return list(zip(plans.load(cursor, run, [result.position for result in results]), results, strict=True))


def pages(
    cursor: Cursor, run: int, where: Filter | None = None, after: int = -1
) -> Iterator[list[tuple[Call, Result]]]:
    """All the finished calls, a few thousand at a time. Whatever walks a whole run gives way to others here."""
    return giving_way(_pages(cursor, run, where, after))


def _pages(cursor: Cursor, run: int, where: Filter | None, after: int) -> Iterator[list[tuple[Call, Result]]]:
    while found := page(cursor, run, where=where, after=after, limit=5000):
        yield found
        after = found[-1][0].position


def levels(cursor: Cursor, run: int, factor: str) -> list[str]:
    """The levels that a factor takes in a run's plan."""
    return sorted(
        scalar(
            cursor,
            """
            SELECT coalesce(list(DISTINCT level) FILTER (level IS NOT NULL), []) FROM (
                SELECT factors[$factor] AS level FROM items WHERE run = $run
                UNION ALL SELECT factors[$factor] FROM calls WHERE run = $run
            )
            """,
            {"run": run, "factor": factor},
        )
    )
