"""The reports' other queries."""

from collections.abc import Mapping, Sequence
from typing import Any

from storage import plans, responses, tables
from storage.records import Filter, Prompt, Role
from storage.rows import Cursor, first_column, select, sql_file
from storage.selection import Selection

# Probabilities differ a little from one asking to the next, with no change in the model.
_SMALLEST_CHANGE = 0.01


def over_answers(cursor: Cursor, file: str, run: int, where: Filter | None = None) -> list[dict[str, Any]]:
    """Gives the rows of a file in sql/ that selects from `answers`."""
    selection = Selection(run, where)
    return select(cursor, f"WITH answers AS ({selection.sql}) FROM ({sql_file(file)})", selection.parameters)


def provenance(cursor: Cursor, run: int, role: Role = Role.MODEL) -> list[dict[str, Any]]:
    """Says which models served a run's answers, and how old those answers are."""
    query = f"""
        SELECT served_model, cached, count(*) AS answers, min(created_at) AS oldest, max(created_at) AS newest
        FROM outcomes JOIN responses ON id = response WHERE run = $run AND {role.sql} AND {plans.IS_SENT}
        GROUP BY ALL ORDER BY answers DESC, served_model
    """
    return select(cursor, query, {"run": run})


def measured_calls(cursor: Cursor, run: int) -> tuple[int, int]:
    """How many calls to the model the plan has, with those that are read from another, and how many have a reply."""
    calls = f"(FROM calls WHERE run = $1 AND {Role.MODEL.sql}) LEFT JOIN outcomes USING (run, position)"
    [(planned, answered)] = cursor.execute(f"SELECT count(*), count(response) FROM {calls}", [run]).fetchall()
    return planned, answered


def finished_items(cursor: Cursor, run: int) -> dict[str, int]:
    """By setting, how many items have a finished call."""
    selection = Selection(run)
    query = f"SELECT setting, count(DISTINCT item) FROM ({selection.sql}) GROUP BY setting"
    return dict(cursor.execute(query, selection.parameters).fetchall())


def changed_answers(
    cursor: Cursor,
    runs: tuple[int, int],
    where: Filter,
    factors: Sequence[str],
    numbers: Mapping[str, str],
    *,
    after: int,
    limit: int,
) -> tuple[int, list[dict[str, Any]]]:
    """How many of the calls that `where` selects in both runs were answered differently, and a page of them.

    An answer is its outcome and its `numbers`, which are JSON paths into its details, by name.
    """
    columns = {f"factor_{number}": factor for number, factor in enumerate(factors)}
    old, new = (Selection(run, where, columns, tag) for run, tag in zip(runs, "ab", strict=True))
    same_call = ", ".join(["setting", "item", "mirrored", "repeat", *columns])
    changed = f"""
        SELECT * EXCLUDE (were, are), [
            {{'name': ($names::VARCHAR[])[n], 'was': were[n], 'is': are[n]}} FOR n IN generate_series(1, len(were))
            IF coalesce(abs(were[n] - are[n]) > {_SMALLEST_CHANGE}, were[n] IS DISTINCT FROM are[n])
        ] AS numbers
        FROM (
            SELECT new.position, setting, item, mirrored, old.outcome AS baseline, new.outcome AS candidate,
                json_extract_string(coalesce(old.details, '{{}}'), $paths::VARCHAR[])::DOUBLE[] AS were,
                json_extract_string(coalesce(new.details, '{{}}'), $paths::VARCHAR[])::DOUBLE[] AS are
            FROM ({old.sql}) AS old JOIN ({new.sql}) AS new USING ({same_call})
        )
        WHERE baseline <> candidate OR len(numbers) > 0
    """
    parameters = old.parameters | new.parameters | {"names": list(numbers), "paths": list(numbers.values())}
    [(count,)] = cursor.execute(f"SELECT count(*) FROM ({changed})", parameters).fetchall()
    page = f"FROM ({changed}) WHERE position > $after ORDER BY position LIMIT $limit"
    return count, [
        row | {"numbers": {number["name"]: (number["was"], number["is"]) for number in row["numbers"]}}
        for row in select(cursor, page, parameters | {"after": after, "limit": limit})
    ]


def paired_positions(
    cursor: Cursor, run: int, where: Filter, other: int, of_other: Filter, factors: Sequence[str]
) -> set[int]:
    """Of the calls that `where` selects, those for whose `factors` the other run's filter selects one too."""
    columns = {f"factor_{number}": factor for number, factor in enumerate(factors)}
    own, theirs = Selection(run, where, columns, "a"), Selection(other, of_other, columns, "b")
    same = ", ".join(columns)
    query = f"SELECT position FROM ({own.sql}) SEMI JOIN ({theirs.sql}) USING ({same})"
    return {position for (position,) in cursor.execute(query, own.parameters | theirs.parameters).fetchall()}


def in_differing_groups(
    cursor: Cursor, run: int, where: Filter, factors: Sequence[str], outcomes: Sequence[str], numbers: Sequence[str]
) -> set[int]:
    """Of the calls that are alike in `factors`, those of each group whose answers are not all the same.

    An answer is one of these `outcomes` with its `numbers`, which are JSON paths into its details.
    """
    columns = {f"factor_{number}": factor for number, factor in enumerate(factors)}
    selection = Selection(run, where, columns)
    query = f"""
        SELECT unnest(list(position)) FROM (
            SELECT position, {", ".join(columns)}, if(
                list_contains($outcomes::VARCHAR[], outcome),
                concat(outcome, json_extract_string(coalesce(details, '{{}}'), $paths::VARCHAR[])::DOUBLE[]::VARCHAR),
                NULL
            ) AS answer
            FROM ({selection.sql})
        )
        GROUP BY {", ".join(columns)} HAVING min(answer) <> max(answer)
    """
    return set(first_column(cursor, query, selection.parameters | {"outcomes": outcomes, "paths": numbers}))


def wordings(cursor: Cursor, run: int, where: Filter) -> list[dict[str, Any]]:
    """Gives the first prompt that was sent for each setting and template, and how many different ones there were."""
    selection = Selection(run, where, {"template": "template"})
    query = f"""
        SELECT setting, template, text, answer_prefix, fills, variants FROM (
            SELECT setting, template, arg_min(prompt, first) AS number, arg_min_null(fills, first) AS fills,
                count(*) AS variants
            FROM (SELECT setting, template, prompt, fills, min(position) AS first FROM ({selection.sql}) GROUP BY ALL)
            GROUP BY ALL
        ) JOIN (FROM prompts WHERE run = $run) USING (number)
        ORDER BY template::INTEGER
    """
    rows = tables.read(cursor, "prompts", query, selection.parameters | {"run": run})
    for row in rows:
        row["text"] = Prompt(row["text"], fills=tuple(row.pop("fills") or ())).text
    return rows


def commonest_replies(cursor: Cursor, run: int, where: Filter, limit: int) -> list[dict[str, Any]]:
    """The texts of these answers, and whether thinking came with them. The order does not depend on their arrival."""
    selection = Selection(run, where)
    query = f"""
        SELECT arg_min(id, position) AS id, bool_or(thinking IS NOT NULL) AS thought
        FROM ({selection.sql}) AS answers JOIN responses ON responses.id = answers.response
        GROUP BY left(text, 200), md5(text) ORDER BY count(*) DESC, left(text, 200), md5(text) LIMIT $limit
    """
    rows = select(cursor, query, selection.parameters | {"limit": limit})
    found = responses.load(cursor, [row["id"] for row in rows])
    return [{"text": found[row["id"]].text, "thought": row["thought"]} for row in rows]


def errors(cursor: Cursor, run: int, where: Filter) -> tuple[int, str, int] | None:
    """How many of these calls ended with an error, the commonest error, and how many had that one."""
    selection = Selection(run, where)
    query = f"""
        SELECT sum(count(*)) OVER (), error, count(*) FROM outcomes
        WHERE run = $of_run AND error IS NOT NULL AND position IN (SELECT position FROM ({selection.sql}))
        GROUP BY error ORDER BY count(*) DESC, error LIMIT 1
    """
    found = cursor.execute(query, selection.parameters | {"of_run": run}).fetchone()
    return (found[0], found[1], found[2]) if found else None
