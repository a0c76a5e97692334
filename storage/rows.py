"""Moving rows between Python and DuckDB."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import Any

import duckdb

Cursor = duckdb.DuckDBPyConnection
Parameters = Mapping[str, Any] | Sequence[Any]

_INSERT_BATCH = 5000
_column_types: dict[str, dict[str, str]] = {}


def insert(
    cursor: Cursor, table: str, rows: Iterable[Mapping[str, Any]], types: Mapping[str, str] | None = None
) -> None:
    """Append rows as JSON documents, which is far faster than `executemany`. A temporary table needs `types`."""
    if types is None and table not in _column_types:
        _column_types[table] = {name: kind for name, kind, *_ in cursor.execute(f"DESCRIBE {table}").fetchall()}
    shape = json.dumps([types or _column_types[table]])
    remaining = iter(rows)
    while batch := list(islice(remaining, _INSERT_BATCH)):
        query = f"INSERT INTO {table} BY NAME SELECT unnest(from_json_strict(?, '{shape}'), max_depth := 2)"
        cursor.execute(query, [to_json(batch)])


def select(cursor: Cursor, query: str, parameters: Parameters = ()) -> list[dict[str, Any]]:
    cursor.execute(query, parameters)
    names = [column[0] for column in cursor.description]
    json_columns = [column[0] for column in cursor.description if str(column[1]) == "JSON"]
    rows = [dict(zip(names, values, strict=True)) for values in cursor.fetchall()]
    for name in json_columns:
        for row in rows:
            row[name] = row[name] and json.loads(row[name])
    return rows


def scalar(cursor: Cursor, query: str, parameters: Parameters = ()) -> Any:
    return cursor.execute(query, parameters).fetchall()[0][0]


def as_row(record: Any) -> dict[str, Any]:
    """A record's fields, without the deep copy that `asdict` makes."""
    return {name: getattr(record, name) for name in record.__slots__}


def to_json(value: Any) -> str:
    return storable(json.dumps(value, ensure_ascii=False, default=datetime.isoformat))


def storable(text: str) -> str:
    """Replace lone surrogates, one of which would make DuckDB refuse the whole statement."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
