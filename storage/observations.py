"""A run's results as columns, with those that are alike in every column counted together."""

from collections.abc import Sequence

import numpy

from storage.records import DETAIL, FACT, IMAGE, LONGEST_FACT, Filter
from storage.rows import Cursor
from storage.selection import Selection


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
    query = f"""
        SELECT {selected}, count(*) AS count
        FROM (SELECT *, json_extract_string(details, $details::VARCHAR[]) AS said FROM ({selection.sql}))
        JOIN (
            SELECT name AS item, coalesce(digest, image) AS picture, [
                if(length(fact) > {LONGEST_FACT}, md5(fact), fact)
                FOR fact IN json_extract_string(facts, $facts::VARCHAR[])
            ] AS shown
            FROM items WHERE run = $run
        ) USING (item)
        GROUP BY ALL ORDER BY min(position)
    """
    paths = {"details": details, "facts": [f'$."{name.removeprefix(FACT)}"' for name in facts], "run": run}
    found = cursor.execute(query, selection.parameters | paths).fetchnumpy()
    levels = {name: numpy.asarray(found[f"column_{number}"]).tolist() for number, name in enumerate(columns)}
    return found["count"].tolist(), levels
