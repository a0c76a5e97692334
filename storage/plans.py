"""A run's plan: its calls, with their items and prompts."""

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from sys import intern
from typing import Any

from storage import long_values, tables
from storage.portions import MOST_MEMBERS
from storage.records import MARKS, NOT_JUDGED, ROLE_STRIDE, Call, Item, Prompt, Role
from storage.rows import Cursor, among, as_row, first_column, insert, scalar

_ASKED = "(SELECT position FROM outcomes WHERE run = $run UNION ALL SELECT position FROM submitted WHERE run = $run)"
# SQL for whether a position is that of a call which is sent, and not of another measure of its reply.
IS_SENT = "position NOT IN (SELECT position FROM calls WHERE run = $run AND read_from IS NOT NULL)"
# A shorter fact is not worth storing apart from the items that share it.
_SHORTEST_SHARED = 200


def save(cursor: Cursor, run: int, calls: Sequence[Call]) -> None:
    """The prompts come first, which `runs.half_stored` relies on."""
    items = {call.item.name: call.item for call in calls}.values()
    long = (fact for item in items for fact in item.facts.values() if is_long(fact))
    shared = {fact for fact, count in Counter(long).items() if count > 1}
    prompts = ((call.prompt.pattern, call.prompt.answer_prefix) for call in calls)
    numbers = {own: at for at, own in enumerate(dict.fromkeys(chain(prompts, ((fact, "") for fact in sorted(shared)))))}
    texts = (
        {"run": run, "number": at, "text": text, "answer_prefix": prefix} for (text, prefix), at in numbers.items()
    )
    tables.add(cursor, "prompts", texts)

    def item_row(item: Item) -> dict[str, Any]:
        own = {name: fact for name, fact in item.facts.items() if is_long(fact) and fact in shared}
        return as_row(item) | {
            "run": run,
            "facts": item.facts | long_values.outline_of_facts(own),
            "shared_facts": {name: numbers[fact, ""] for name, fact in own.items()} or None,
        }

    tables.add(cursor, "items", map(item_row, items))
    rows = (_call_row(run, call, numbers[call.prompt.pattern, call.prompt.answer_prefix]) for call in calls)
    insert(cursor, "calls", rows)


def _call_row(run: int, call: Call, prompt: int) -> dict[str, Any]:
    return {
        "run": run,
        "position": call.position,
        "setting": call.setting,
        "item": call.item.name,
        "prompt": prompt,
        "fills": call.prompt.fills or None,
        "factors": call.factors,
        "mirrored": call.mirrored,
        "repeat": call.repeat,
        "read_from": call.read_from,
    }


def add_second_calls(cursor: Cursor, run: int, calls: Sequence[Call]) -> None:
    """Each has a prompt of its own, whose number is its position."""
    prompts = ({"run": run, "number": call.position, "text": call.prompt.text, "answer_prefix": ""} for call in calls)
    tables.add(cursor, "prompts", prompts)
    insert(cursor, "calls", (_call_row(run, call, call.position) for call in calls))


def positions_of(cursor: Cursor, run: int, role: Role) -> list[int]:
    return first_column(cursor, f"SELECT position FROM calls WHERE run = ? AND {role.sql} ORDER BY position", [run])


def has(cursor: Cursor, run: int, position: int) -> bool:
    return bool(scalar(cursor, "SELECT count(*) FROM calls WHERE run = ? AND position = ?", [run, position]))


def awaiting(cursor: Cursor, run: int, role: Role, settings: Sequence[str], notes: Sequence[str]) -> list[int]:
    """The positions of the replies with these notes for which no second call is planned."""
    query = f"""
        SELECT position FROM (FROM outcomes WHERE run = $run AND {Role.MODEL.sql} AND outcome = 'unparsed')
        JOIN (FROM calls WHERE run = $run) USING (position)
        WHERE list_contains($notes::VARCHAR[], note) AND list_contains($settings::VARCHAR[], setting)
            AND position + {role.start} NOT IN (SELECT position FROM calls WHERE run = $run AND {role.sql})
        ORDER BY position
    """
    return first_column(cursor, query, {"run": run, "settings": list(settings), "notes": list(notes)})


def count_again(cursor: Cursor, run: int, judged: Sequence[str]) -> None:
    """Sets the run's `planned`. It includes a judge's call for each reply in these settings that is yet to come."""
    query = f"""
        UPDATE runs SET planned = (
            SELECT count(*) FILTER (read_from IS NULL) + count(*) FILTER (
                {Role.MODEL.sql} AND list_contains($judged::VARCHAR[], setting)
                AND (outcome IS NULL OR note = '{NOT_JUDGED}')
                AND position + {Role.JUDGE.start} NOT IN (SELECT position FROM calls WHERE run = $run)
            )
            FROM (FROM calls WHERE run = $run) LEFT JOIN (FROM outcomes WHERE run = $run) USING (position)
        )
        WHERE number = $run
    """
    cursor.execute(query, {"run": run, "judged": list(judged)})


def filled(pattern: str) -> str:
    """Gives SQL for a prompt's text, beside a call's `fills`."""
    for place, mark in enumerate(MARKS, 1):
        pattern = f"replace({pattern}, chr({ord(mark)}), coalesce(fills[{place}], chr({ord(mark)})))"
    return pattern


def load(cursor: Cursor, run: int, positions: Sequence[int] | None = None) -> list[Call]:
    """The calls at `positions`, or all of the model's, in planned order."""
    wanted = f"FROM calls WHERE run = $1 AND {Role.MODEL.sql if positions is None else among('position', positions)}"
    items = {item.name: item for item in _items(cursor, run, f"name IN (SELECT item {wanted})")}
    prompts = _prompts(cursor, run, f"number IN (SELECT prompt {wanted})")
    columns = "position, setting, item, prompt, fills, factors::JSON, mirrored, repeat, read_from"
    query = f"SELECT {columns} {wanted} ORDER BY position"
    cursor.execute(query, [run])
    # Calls share what is equal, as they did when they were planned.
    factors_of = cache(json.loads)
    prompt_of = cache(lambda number, *fills: replace(prompts[number], fills=fills) if fills else prompts[number])
    return [
        Call(position, intern(setting), items[item], prompt_of(prompt, *fills or ()), factors_of(factors), *rest)
        for rows in iter(lambda: cursor.fetchmany(MOST_MEMBERS), [])
        for position, setting, item, prompt, fills, factors, *rest in rows
    ]


def largest_call(cursor: Cursor, run: int, *, with_second_calls: bool = False) -> int:
    """The most bytes that a call's prompt and its item's facts can have."""
    prompts = "prompts WHERE run = $run" + f" AND number < {ROLE_STRIDE}" * (not with_second_calls)
    query = f"""
        SELECT (SELECT coalesce(max({long_values.size_of("text")}), 0) FROM {prompts})
            + (SELECT coalesce(max({long_values.size_of("facts")}), 0) FROM items WHERE run = $run)
    """
    return int(scalar(cursor, query, {"run": run}))


def items(cursor: Cursor, run: int) -> list[Item]:
    return _items(cursor, run, "true")


def items_beside(cursor: Cursor, run: int, positions: Collection[int]) -> list[Item]:
    """All the items of the clusters that these calls are in."""
    own = f"SELECT item FROM calls WHERE run = $1 AND {among('position', positions)}"
    return _items(cursor, run, f"cluster IN (SELECT cluster FROM items WHERE run = $1 AND name IN ({own}))")


def is_long(fact: Any) -> bool:
    return isinstance(fact, str) and len(fact) >= _SHORTEST_SHARED


def _items(cursor: Cursor, run: int, condition: str) -> list[Item]:
    rows = tables.read(cursor, "items", f"SELECT * EXCLUDE run FROM items WHERE run = $1 AND {condition}", [run])
    shared = [row.pop("shared_facts") or {} for row in rows]
    if numbers := {number for own in shared for number in own.values()}:
        texts = _prompts(cursor, run, among("number", numbers))
        for row, own in zip(rows, shared, strict=True):
            row["facts"] |= {name: texts[number].text for name, number in own.items()}
    return [Item(**row) for row in rows]


def _prompts(cursor: Cursor, run: int, condition: str) -> dict[int, Prompt]:
    query = f"SELECT * EXCLUDE run FROM prompts WHERE run = $1 AND {condition}"
    return {
        row["number"]: Prompt(row["text"], row["answer_prefix"]) for row in tables.read(cursor, "prompts", query, [run])
    }


def pending(cursor: Cursor, run: int, role: Role = Role.MODEL) -> list[int]:
    """The positions of the calls to send that have no outcome, and are in no batch."""
    unasked = f"run = $run AND {role.sql} AND read_from IS NULL AND position NOT IN {_ASKED}"
    return scalar(cursor, f"SELECT list(position ORDER BY position) FROM calls WHERE {unasked}", {"run": run}) or []


def second_role_under_way(cursor: Cursor, run: int) -> Role | None:
    """The first of the judge and the reader that has a call with no outcome. A run goes on with that role."""
    unanswered = "position NOT IN (SELECT position FROM outcomes WHERE run = $run)"
    query = f"SELECT min(position) FROM calls WHERE run = $run AND NOT {Role.MODEL.sql} AND {unanswered}"
    return None if (position := scalar(cursor, query, {"run": run})) is None else Role.at(position)


def with_their_measures(cursor: Cursor, run: int, positions: Collection[int]) -> dict[int, int]:
    """These positions and those that are read from them, each with that of the call which is sent."""
    query = f"SELECT position, read_from FROM calls WHERE run = ? AND {among('read_from', positions)}"
    return {position: position for position in positions} | dict(cursor.execute(query, [run]).fetchall())


def calls_by_cluster(cursor: Cursor, run: int, setting: str) -> dict[str, int]:
    """How many of the model's calls each cluster has in the setting."""
    query = f"""
        SELECT cluster, count(*) FROM (SELECT item FROM calls WHERE run = $1 AND setting = $2 AND {Role.MODEL.sql})
        JOIN (SELECT name, cluster FROM items WHERE run = $1) ON name = item GROUP BY cluster
    """
    return dict(cursor.execute(query, [run, setting]).fetchall())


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
