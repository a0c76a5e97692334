"""A run's plan: its calls, with their items and prompts."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from sys import intern

from storage import long_values, tables
from storage.portions import MOST_MEMBERS
from storage.records import Call, Item, Prompt
from storage.rows import Cursor, among, as_row, insert, scalar

_ASKED = "(SELECT position FROM outcomes WHERE run = $run UNION ALL SELECT position FROM submitted WHERE run = $run)"


def save(cursor: Cursor, run: int, calls: Sequence[Call]) -> None:
    """The prompts come first, which `runs.half_stored` relies on."""
    numbers = {prompt: number for number, prompt in enumerate(dict.fromkeys(call.prompt for call in calls))}
    tables.add(cursor, "prompts", ({"run": run, "number": numbers[prompt], **as_row(prompt)} for prompt in numbers))
    items = {call.item.name: call.item for call in calls}
    tables.add(cursor, "items", ({"run": run, **as_row(item)} for item in items.values()))
    rows = ({**as_row(call), "run": run, "item": call.item.name, "prompt": numbers[call.prompt]} for call in calls)
    insert(cursor, "calls", rows)


def load(cursor: Cursor, run: int, positions: Sequence[int] | None = None) -> list[Call]:
    """The calls at `positions`, or all of them, in planned order."""
    wanted = f"FROM calls WHERE run = $1 AND {'true' if positions is None else among('position', positions)}"
    query = f"SELECT * EXCLUDE run FROM items WHERE run = $1 AND name IN (SELECT item {wanted})"
    items = {row["name"]: Item(**row) for row in tables.read(cursor, "items", query, [run])}
    query = f"SELECT * EXCLUDE run FROM prompts WHERE run = $1 AND number IN (SELECT prompt {wanted})"
    prompts = {row.pop("number"): Prompt(**row) for row in tables.read(cursor, "prompts", query, [run])}
    query = f"SELECT position, setting, item, prompt, factors::JSON, mirrored, repeat {wanted} ORDER BY position"
    cursor.execute(query, [run])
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
    query = f"SELECT list(position ORDER BY position) FROM calls WHERE run = $run AND position NOT IN {_ASKED}"
    return scalar(cursor, query, {"run": run}) or []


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
