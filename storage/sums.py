"""Cluster sums, squares and cross-products: everything that an interval needs, computed in SQL.

A `SumsQuery` names a file in sql/. It selects from `answers`, and adds `part` and its variables to each row. One
variable must be `valid`, the number of usable answers in the row.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from pathlib import Path

from storage.records import INVALID, Filter, Sums
from storage.rows import Cursor, select, to_json
from storage.selection import Selection, Side, side_by_side

Slicing = tuple[str, ...]


@dataclass(frozen=True)
class SumsQuery:
    file: str
    # Products are summed within each of these groups of variables.
    crossed: Sequence[Sequence[str]]
    counted: Sequence[str] = ()
    # Factors that the file reads as columns.
    factors: Sequence[str] = ()

    @property
    def variables(self) -> list[str]:
        return sorted({"valid", *self.counted, *(name for group in self.crossed for name in group)})


@dataclass(frozen=True)
class Group:
    setting: str
    part: str
    slicing: Slicing
    levels: tuple[str, ...]
    sums: Sums


@cache
def sql_file(name: str) -> str:
    return (Path(__file__).parent / "sql" / f"{name}.sql").read_text(encoding="utf-8")


def sliced_sums(
    cursor: Cursor, query: SumsQuery, run: int, where: Filter, slicings: Sequence[Slicing] = (), cluster: str = "pair"
) -> list[Group]:
    """One group for each setting as a whole, whose slicing is empty, and one for each level of each slicing."""
    factors = list(dict.fromkeys(factor for slicing in slicings for factor in slicing))
    column = {factor: f"level_{number}" for number, factor in enumerate(factors)}
    columns = {name: factor for factor, name in column.items()} | _own_columns(query, cluster)
    selection = Selection(run, where, columns)
    wanted = {frozenset(slicing): slicing for slicing in ((), *slicings)}
    sets = ", ".join(
        f"({', '.join(['setting', 'part', 'cluster', 'pair', *(column[factor] for factor in key)])})" for key in wanted
    )
    keys = ", ".join(["setting", "part", "present", *column.values()])
    present = ", ".join(f"grouping({name}) = 0" for name in column.values())
    aggregates = _Aggregates(query.variables, query.crossed)
    rows = cursor.execute(
        f"""
        WITH answers AS ({selection.sql}),
        measured AS ({sql_file(query.file)}),
        pairs AS (
            SELECT setting, part, [{present}]::BOOLEAN[] AS present, {"".join(f"{name}, " for name in column.values())}
                   cluster, {_summed(query.variables)}, (sum(valid::DOUBLE) > 0)::INTEGER AS pairs
            FROM measured GROUP BY GROUPING SETS ({sets})
        ),
        clusters AS ({_clusters(keys, aggregates.variables, cluster)})
        SELECT {keys}, {aggregates.sql} FROM clusters GROUP BY {keys}
        """,
        selection.parameters,
    ).fetchall()
    groups = []
    for setting, part, flags, *rest in rows:
        levels = {factor: level for factor, level, flag in zip(factors, rest, flags, strict=False) if flag}
        if None not in levels.values():  # an item without this factor belongs to no level of it
            slicing = wanted[frozenset(levels)]
            sums = aggregates.read(rest[len(factors) :])
            groups.append(Group(setting, part, slicing, tuple(levels[factor] for factor in slicing), sums))
    return sorted(
        groups, key=lambda group: [(len(level), level) if level.isdecimal() else (0, level) for level in group.levels]
    )


def paired_sums(
    cursor: Cursor, query: SumsQuery, sides: Sequence[Side], cluster: str = "pair", parts: Sequence[str] = ("",)
) -> dict[tuple[int, int, str], Sums]:
    """For each two of `sides`, by their indices and the part, over the items that have a valid answer on both.

    Variables gain the prefix `a_` on the earlier side, and `b_` on the later.
    """
    answers, parameters = side_by_side(sides, _own_columns(query, cluster))
    names = [f"{tag}_{name}" for tag in "ab" for name in query.variables]
    aggregates = _Aggregates(names, [[f"{tag}_{name}" for tag in "ab" for name in group] for group in query.crossed])
    summed = ", ".join(f"sum({tag}.{name})::DOUBLE AS {tag}_{name}" for tag in "ab" for name in query.variables)
    rows = cursor.execute(
        f"""
        WITH answers AS ({answers}),
        per_item AS MATERIALIZED (
            SELECT side, part, item, mirrored, cluster, pair, {_summed(query.variables)}
            FROM ({sql_file(query.file)}) WHERE list_contains($parts::VARCHAR[], part)
            GROUP BY ALL HAVING sum(valid::DOUBLE) > 0
        ),
        pairs AS (
            SELECT a.side AS one, b.side AS other, part, a.cluster, a.pair, {summed}, 1 AS pairs
            FROM per_item AS a JOIN per_item AS b USING (part, item, mirrored) WHERE a.side < b.side GROUP BY ALL
        ),
        clusters AS ({_clusters("one, other, part", aggregates.variables, cluster)})
        SELECT one, other, part, {aggregates.sql} FROM clusters GROUP BY one, other, part
        """,
        parameters | {"parts": list(parts)},
    ).fetchall()
    return {(one, other, part): aggregates.read(values) for one, other, part, *values in rows}


def variables_by_kind(
    cursor: Cursor, query: SumsQuery, levels: Filter, details: object
) -> dict[tuple[str, ...], dict[str, float]]:
    """What one answer with these details adds to each variable, for each combination of its outcome and factors."""
    tables = ", ".join(f"(SELECT unnest(?::VARCHAR[]) AS {name})" for name in levels)
    answers = f"SELECT *, outcome NOT IN {INVALID} AS is_valid, ?::JSON AS details FROM {tables}"
    parameters = [to_json(details), *map(list, levels.values())]
    rows = select(cursor, f"WITH answers AS ({answers}) FROM ({sql_file(query.file)})", parameters)
    return {tuple(row[name] for name in levels): {name: row[name] for name in query.variables} for row in rows}


class _Aggregates:
    """The select list that makes a Sums, and the reading of its values."""

    def __init__(self, variables: Sequence[str], crossed: Iterable[Sequence[str]]) -> None:
        self.variables = [*variables, "pairs"]
        self._products = sorted(
            {pair for group in crossed for pair in combinations_with_replacement(sorted(set(group)), 2)}
        )
        self.sql = ", ".join(
            [f"sum({name})::DOUBLE" for name in self.variables]
            + [f"count(nullif({name}, 0))" for name in self.variables]
            + [f"sum({one} * {other})" for one, other in self._products]
        )

    def read(self, values: Sequence[float]) -> Sums:
        count = len(self.variables)
        return Sums(
            dict(zip(self.variables, values[:count], strict=True)),
            dict(zip(self.variables, map(int, values[count : 2 * count]), strict=True)),
            dict(zip(self._products, values[2 * count :], strict=True)),
        )


def _own_columns(query: SumsQuery, cluster: str) -> dict[str, str]:
    return {"cluster": cluster, **{factor: factor for factor in query.factors}}


def _summed(variables: Iterable[str]) -> str:
    return ", ".join(f"sum({name}::DOUBLE) AS {name}" for name in variables)


def _clusters(keys: str, variables: Sequence[str], cluster: str) -> str:
    if cluster == "pair":
        return "FROM pairs"
    return f"SELECT {keys}, {_summed(variables)} FROM pairs GROUP BY {keys}, cluster"
