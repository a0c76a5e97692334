"""A run's plan: its calls, with their items and prompts."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from sys import intern
from typing import Any

from storage import long_values, tables
from storage.portions import MOST_MEMBERS, portions, size_of_row
from storage.records import Call, Item, Prompt
from storage.rows import Cursor, as_row, insert, scalar

# Rows, each after the name of its table.
Rows = list[tuple[str, dict[str, Any]]]

_ASKED = "(SELECT position FROM outcomes WHERE run = $run UNION ALL SELECT position FROM submitted WHERE run = $run)"


def in_portions(run: int, calls: Sequence[Call]) -> Iterator[Rows]:
    return portions(_rows(run, calls), lambda named: size_of_row(named[1]))


def save(cursor: Cursor, rows: Rows) -> None:
    for table, add in (("prompts", tables.add), ("items", tables.add), ("calls", insert)):
        add(cursor, table, (row for name, row in rows if name == table))


def _rows(run: int, calls: Sequence[Call]) -> Iterator[tuple[str, dict[str, Any]]]:
    """A call follows its prompt and its item. So the first row is a prompt, which `runs.half_stored` relies on."""
    unsaved = {call.item.name: call.item for call in calls}
    numbers: dict[Prompt, int] = {}
    for call in calls:
        if (number := numbers.get(call.prompt)) is None:
            number = numbers[call.prompt] = len(numbers)
            yield "prompts", {"run": run, "number": number, **as_row(call.prompt)}
        if item := unsaved.pop(call.item.name, None):
            yield "items", {"run": run, **as_row(item)}
        yield "calls", {**as_row(call), "run": run, "item": call.item.name, "prompt": number}


def load(cursor: Cursor, run: int, positions: Sequence[int] | None = None) -> list[Call]:
    """The calls at `positions`, or all of them, in planned order."""
    if positions is None:
        wanted, parameters = "FROM calls WHERE run = $run", dict[str, object](run=run)
    else:
        # The range lets DuckDB skip the rest of a long plan.
        among = "position BETWEEN $first AND $last AND position IN (SELECT unnest($positions::INTEGER[]))"
        wanted = f"FROM calls WHERE run = $run AND {among}"
        first, last = min(positions, default=0), max(positions, default=0)
        parameters = {"run": run, "first": first, "last": last, "positions": list(positions)}
    query = f"SELECT * EXCLUDE run FROM items WHERE run = $run AND name IN (SELECT item {wanted})"
    items = {row["name"]: Item(**row) for row in tables.read(cursor, "items", query, parameters)}
    query = f"SELECT * EXCLUDE run FROM prompts WHERE run = $run AND number IN (SELECT prompt {wanted})"
    prompts = {
        row["number"]: Prompt(row["text"], row["answer_prefix"])
        for row in tables.read(cursor, "prompts", query, parameters)
    }
    cursor.execute(
        f"SELECT position, setting, item, prompt, factors::JSON, mirrored, repeat {wanted} ORDER BY position",
        parameters,
    )
    # Calls share what is equal, as they did when they were planned.
    factors_of = cache(json.loads)
    return [
        Call(position, intern(setting), items[item], prompts[prompt], factors_of(factors), *rest)
        for rows in iter(lambda: cursor.fetchmany(MOST_MEMBERS), [])
        for position, setting, item, prompt, factors, *rest in rows
    ]


def largest_call(cursor: Cursor, run: int) -> int:
    """The most bytes that a call's prompt and its item's facts can have."""
    query = f"""
        SELECT (SELECT coalesce(max({long_values.size_of("text")}), 0) FROM prompts WHERE run = $run)
            + (SELECT coalesce(max({long_values.size_of("facts")}), 0) FROM items WHERE run = $run)
    """
    return int(scalar(cursor, query, {"run": run}))


def items(cursor: Cursor, run: int) -> list[Item]:
    return [Item(**row) for row in tables.read(cursor, "items", "SELECT * EXCLUDE run FROM items WHERE run = ?", [run])]


def pending(cursor: Cursor, run: int) -> list[int]:
    """The positions that have no outcome, and are in no batch."""
    query = f"SELECT position FROM calls WHERE run = $run EXCEPT {_ASKED}"
    positions: list[int] = scalar(
        cursor, f"SELECT coalesce(list(position ORDER BY position), []) FROM ({query})", {"run": run}
    )
    return positions


def images(cursor: Cursor, run: int) -> dict[str, str | None]:
    """Each with the digest on record."""
    return dict(cursor.execute("SELECT image, digest FROM items WHERE run = ? AND image IS NOT NULL", [run]).fetchall())


def unanswered_images(cursor: Cursor, run: int) -> dict[str, str | None]:
    """The images that have no answer yet and are in no batch, each with the digest on record."""
    rows = cursor.execute(
        f"""
        SELECT image, digest FROM items
        WHERE run = $run AND image IS NOT NULL
        GROUP BY image, digest
        HAVING NOT bool_or(name IN (SELECT item FROM calls WHERE run = $run AND position IN {_ASKED}))
        """,
        {"run": run},
    ).fetchall()
    return dict(rows)


def set_digests(cursor: Cursor, run: int, digests: Mapping[str, str]) -> None:
    cursor.execute(
        """
        UPDATE items SET digest = fresh.digest
        FROM (SELECT unnest($images::VARCHAR[]) AS image, unnest($digests::VARCHAR[]) AS digest) AS fresh
        WHERE run = $run AND items.image = fresh.image
        """,
        {"run": run, "images": list(digests), "digests": list(digests.values())},
    )


def image_digests(cursor: Cursor, run: int) -> dict[str, str]:
    """Item name to the digest of its image."""
    return dict(cursor.execute("SELECT name, digest FROM items WHERE run = ? AND digest IS NOT NULL", [run]).fetchall())
