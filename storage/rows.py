"""Moving rows between Python and DuckDB."""

import json
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import duckdb
import pydantic_core

from storage.portions import portions

Cursor = duckdb.DuckDBPyConnection
Parameters = Mapping[str, Any] | Sequence[Any]

_ENCODER = json.JSONEncoder(ensure_ascii=False, default=datetime.isoformat)
_column_types: dict[str, dict[str, str]] = {}
# For each cursor that keeps its plans, the tables whose insertion it has planned.
_planned: WeakKeyDictionary[Cursor, set[str]] = WeakKeyDictionary()
# Longer rows take more time to parse as SQL than their statement takes to plan.
_MOST_QUOTED_CHARACTERS = 200_000


def column_types(cursor: Cursor, table: str) -> dict[str, str]:
    if table not in _column_types:
        _column_types[table] = {name: kind for name, kind, *_ in cursor.execute(f"DESCRIBE {table}").fetchall()}
    return _column_types[table]


def keeping_plans(cursor: Cursor) -> Cursor:
    """Has a long-lived cursor plan each table's insertion once, since planning is most of the cost of a small one."""
    _planned[cursor] = set()
    return cursor


def end_snapshot(cursor: Cursor) -> None:
    """For a long read of what cannot change. Each statement after this sees the latest commit.

    While a snapshot is open, DuckDB keeps 256 kB for each commit of any run. Once those fill its memory, commits crawl.
    """
    cursor.commit()


def insert(cursor: Cursor, table: str, rows: Iterable[Mapping[str, Any]]) -> None:
    planned = _planned.get(cursor)
    for relation, parameters in as_relations(rows, column_types(cursor, table)):
        statement = f"INSERT INTO {table} BY NAME {relation}"
        if planned is None or len(parameters["rows"]) > _MOST_QUOTED_CHARACTERS:
            cursor.execute(statement, parameters)
            continue
        if table not in planned:
            cursor.execute(f"PREPARE insert_{table} AS {statement}")
            planned.add(table)
        # EXECUTE takes no parameters. Only a quote is special in SQL's strings, and JSON has escaped any NUL.
        quoted = parameters["rows"].replace("'", "''")
        cursor.execute(f"EXECUTE insert_{table}(rows := '{quoted}')")


def increase(cursor: Cursor, table: str, key: str, name: object, added: Mapping[str, Any], **replaced: Any) -> None:
    """Adds to columns of the row whose `key` is `name`, and sets those that are `replaced`. A NULL total stays NULL."""
    added = {column: amount for column, amount in added.items() if amount}
    if assignments := [*(f"{column} = {column} + ?" for column in added), *(f"{column} = ?" for column in replaced)]:
        values = [*added.values(), *replaced.values(), name]
        cursor.execute(f"UPDATE {table} SET {', '.join(assignments)} WHERE {key} = ?", values)


def as_relations(rows: Iterable[Mapping[str, Any]], types: Mapping[str, str]) -> Iterator[tuple[str, dict[str, str]]]:
    """SQL for each portion of the rows, and its parameters. They travel as JSON, far faster than by `executemany`."""
    # In steps, since DuckDB would copy the parameter for each column that one expression unpacks from it.
    lines = "SELECT unnest(string_split($rows::VARCHAR, chr(10))) AS line"
    relation = f"SELECT parsed.* FROM (SELECT from_json_strict(line, '{json.dumps(types)}') AS parsed FROM ({lines}))"
    for some in portions(map(_line, rows), len):
        yield relation, {"rows": b"\n".join(some).decode()}


def _line(row: Mapping[str, Any]) -> bytes:
    """Ten times as fast as the standard library, which is still needed for lone surrogates."""
    try:
        return pydantic_core.to_json(row)
    except pydantic_core.PydanticSerializationError:
        return to_json(row).encode()


def select(
    cursor: Cursor, query: str, parameters: Parameters = (), unparsed: Container[str] = ()
) -> list[dict[str, Any]]:
    cursor.execute(query, parameters)
    names = [column[0] for column in cursor.description]
    json_columns = [name for name, kind, *_ in cursor.description if name not in unparsed and str(kind) == "JSON"]
    rows = [dict(zip(names, values, strict=True)) for values in cursor.fetchall()]
    for name in json_columns:
        for row in rows:
            row[name] = row[name] and json.loads(row[name])
    return rows


def scalar(cursor: Cursor, query: str, parameters: Parameters = ()) -> Any:
    return cursor.execute(query, parameters).fetchall()[0][0]


def first_column(cursor: Cursor, query: str, parameters: Parameters = ()) -> list[Any]:
    return [row[0] for row in cursor.execute(query, parameters).fetchall()]


def among(column: str, numbers: Collection[int]) -> str:
    """Gives SQL for whether the column has one of the numbers. Their range lets DuckDB skip the rest of its table."""
    first, last = min(numbers, default=0), max(numbers, default=-1)
    in_range = f"{column} BETWEEN {first:d} AND {last:d}"
    if len(set(numbers)) == last - first + 1:
        return in_range
    # As one text, since DuckDB parses or binds a long list a value at a time.
    listed = ",".join(f"{number:d}" for number in numbers)
    return f"{in_range} AND {column} IN (SELECT unnest(string_split('{listed}', ',')::BIGINT[]))"


def holds(text: str, wanted: str) -> str:
    """Gives SQL for whether one text has another in it, whatever their case and accents."""
    # By way of capitals, since Greek has two small sigmas.
    whole, part = (f"replace(lower(upper(strip_accents({own}))), 'ß', 'ss')" for own in (text, wanted))
    return f"contains({whole}, {part})"


def as_row(record: Any) -> dict[str, Any]:
    """A record's fields, without the deep copy that `asdict` makes."""
    return {name: getattr(record, name) for name in record.__slots__}


def to_json(value: Any) -> str:
    return storable(_ENCODER.encode(value))


def storable(text: str) -> str:
    """Replace lone surrogates, one of which would make DuckDB refuse the whole statement."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


@cache
def sql_file(name: str) -> str:
    return (Path(__file__).parent / "sql" / f"{name}.sql").read_text(encoding="utf-8")
