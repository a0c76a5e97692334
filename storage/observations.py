"""A run's results as columns, with those that are alike in every column counted together."""

from collections.abc import Sequence

from storage.long_values import told_apart
from storage.records import DETAIL, FACT, IMAGE, Filter
from storage.rows import Cursor
from storage.selection import Selection

_ROWS_AT_ONCE = 512


def counted(cursor: Cursor, run: int, where: Filter, columns: Sequence[str]) -> tuple[list[int], dict[str, list[str]]]:
    """How many results each row stands for, and each column's levels, in planned order. What is lacking is empty.

    A column is a factor, or a path into the reading's details, or one of the item's facts, or its image.
    """
    details, facts = ([name for name in columns if name.startswith(kind)] for kind in (DETAIL, FACT))
    factors = [name for name in columns if name not in (*details, *facts, IMAGE)]
    selection = Selection(run, where, {f"level_{number}": factor for number, factor in enumerate(factors)})
    sql = {factor: f"level_{number}" for number, factor in enumerate(factors)} | {IMAGE: "picture"}
    sql |= {name: f"said[{number}]" for number, name in enumerate(details, 1)}
    sql |= {name: f"shown[{number}]" for number, name in enumerate(facts, 1)}
    selected = ", ".join(f"coalesce({sql[name]}, '') AS column_{number}" for number, name in enumerate(columns))
    answers, parameters = f"({selection.sql})", selection.parameters
    if details:
        answers = f"(SELECT *, json_extract_string(details, $details::VARCHAR[]) AS said FROM {answers})"
        parameters["details"] = details
    if facts or IMAGE in columns:
        answers += f""" JOIN (
            SELECT name AS item, coalesce(digest, image) AS picture,
                [{told_apart("fact")} FOR fact IN json_extract_string(facts, $facts::VARCHAR[])] AS shown
            FROM items WHERE run = $run
        ) USING (item)"""
        parameters |= {"facts": [f'$."{name.removeprefix(FACT)}"' for name in facts], "run": run}
    query = f"SELECT {selected}, count(*) AS count FROM {answers} GROUP BY ALL ORDER BY min(position)"
    cursor.execute(query, parameters)
    counts, levels, known = list[int](), {name: list[str]() for name in columns}, dict[str, str]()
    # The rows are streamed and each level is held once. Fetched whole, they would take a kilobyte or two each.
    while rows := cursor.fetchmany(_ROWS_AT_ONCE):
        *cells, more = zip(*rows, strict=True)
        counts += more
        for own, texts in zip(levels.values(), cells, strict=True):
            own += map(known.setdefault, texts, texts)
    return counts, levels
