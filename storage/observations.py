"""A run's results as columns, with those that are alike in every column counted together."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import numpy
from numpy.typing import NDArray

from storage.long_values import told_apart
from storage.records import DETAIL, FACT, IMAGE, Filter
from storage.rows import Cursor
from storage.selection import Selection

_ROWS_AT_ONCE = 1024

Numbers = NDArray[numpy.int_]
# Its levels in sorted order, and for each row an index into them.
Column = tuple[list[str], Numbers]


class _Codes:
    """Numbers a column's levels as they come."""

    def __init__(self) -> None:
        self._numbers = defaultdict[str, int](count().__next__)

    def of(self, texts: Sequence[str]) -> Numbers:
        return numpy.fromiter(map(self._numbers.__getitem__, texts), int, len(texts))

    def sorted(self, numbers: Numbers) -> Column:
        levels = sorted(self._numbers)
        return levels, numpy.argsort(self.of(levels))[numbers]


def counted(cursor: Cursor, run: int, where: Filter, columns: Sequence[str]) -> tuple[Numbers, dict[str, Column]]:
    """How many results each row stands for, and each column, in planned order. What is lacking is empty.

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
    cursor.execute(f"SELECT {selected}, count(*), min(position) FROM {answers} GROUP BY ALL", parameters)
    # The rows are streamed, and sorted only as numbers. As texts they would take a kilobyte or two each.
    codes, blocks = [_Codes() for _ in columns], [numpy.empty((len(columns) + 2, 0), numpy.int32)]
    while rows := cursor.fetchmany(_ROWS_AT_ONCE):
        *texts, counts, firsts = zip(*rows, strict=True)
        blocks.append(numpy.array([*map(_Codes.of, codes, texts), counts, firsts], numpy.int32))
    table = numpy.concatenate(blocks, axis=1)
    *coded, counts_in_order, _ = table[:, numpy.argsort(table[-1])]
    return counts_in_order.astype(int), dict(zip(columns, map(_Codes.sorted, codes, coded), strict=True))


def as_column(texts: Sequence[str]) -> Column:
    codes = _Codes()
    return codes.sorted(codes.of(texts))
