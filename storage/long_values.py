"""Long values, kept out of their rows.

DuckDB holds 2,048 values of a column at once, so a query for one row would load the long values of its neighbours.
Such a value is stored in pieces. Its row has a reference: a JSON object that begins with the pieces' id, and goes on
with an outline of the value, which has what SQL asks about it.
"""

import hashlib
import itertools
import json
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from storage.portions import portions
from storage.rows import Cursor, among, insert, scalar, storable, to_json

# In bytes.
LONGEST_IN_A_ROW = 4000
# SQL only tells a longer fact of an item apart from the others.
_LONGEST_FACT = 64
# How a reference begins. A short value that begins so too is stored in pieces, and so is never mistaken for one.
_START = '{"$long":'
_REFERENCE = re.compile(r'\{"\$long":\s*\[(\d+),\s*(\d+)')
# A piece ends with a word where it can, so that SQL finds the same words in the pieces as in the whole.
_PIECE = re.compile(r".{1,2000}(?:\Z|(?<=\S)(?=\s))|.{1,2000}", re.ASCII | re.DOTALL)
_MOVED_AT_ONCE = 40_000_000
_MOST_RECENT, _LONGEST_RECENT = 256, 30_000

# They are unique among databases and never used again, so a value can be remembered by its id alone.
_ids = itertools.count(time.time_ns())
# This spares each commit of a run the query for its manifest.
_recent: dict[int, str] = {}

Piece = dict[str, Any]
# A column that SQL looks into has a function that makes its outline.
Outliner = Callable[[Any], dict[str, Any]] | None


def label_digest(name: str, value: str) -> str:
    return hashlib.sha256(to_json([name, value]).encode()).hexdigest()[:24]


def _of_request(request: Mapping[str, Any]) -> dict[str, Any]:
    outline = {
        name: request.get(name) for name in ("model", "revision", "benchmark", "dataset", "baseline", "endpoint")
    }
    return outline | {"label_digests": list(itertools.starmap(label_digest, request.get("labels", {}).items()))}


def _of_manifest(manifest: Mapping[str, Any]) -> dict[str, Any]:
    endpoint = manifest.get("model", {}).get("endpoint")
    outline = {"model": {"endpoint": endpoint}, "replies_checked": manifest.get("replies_checked")}
    settings = manifest.get("settings", {}).items()
    labelled = {name: {"labelled": own["labelled"]} for name, own in settings if own.get("labelled")}
    return outline | ({"settings": labelled} if labelled else {})


def _of_members(members: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    return {"lacks_runs": any(member.get("run_id") is None for member in members)}


def outline_of_facts(facts: Mapping[str, Any]) -> dict[str, Any]:
    """Does for facts that leave their row what `told_apart` does for those that stay, since a run may have both."""

    def shortened(fact: Any) -> Any:
        text = fact if isinstance(fact, str) else json.dumps(fact, ensure_ascii=False, separators=(",", ":"))
        return _digest(text) if len(text) > _LONGEST_FACT else fact

    return {name: shortened(fact) for name, fact in facts.items()}


@lru_cache(maxsize=16)
def _digest(text: str) -> str:
    """The members of a set come together, and often share their long texts."""
    return hashlib.md5(storable(text).encode(), usedforsecurity=False).hexdigest()


def told_apart(fact: str) -> str:
    """Gives SQL for a fact, or for its digest if it is long."""
    return f"if(length({fact}) > {_LONGEST_FACT}, md5({fact}), {fact})"


# The upgrade to format 7 moves these, so they never change. A later format adds its own to `COLUMNS`.
_COLUMNS_OF_FORMAT_7: Mapping[str, Mapping[str, Outliner]] = {
    "runs": {"request": _of_request, "manifest": _of_manifest, "given": None, "gates": None, "drift": None},
    "audits": {"members": _of_members},
    "schedules": {"definition": lambda definition: {"name": definition.get("name")}},
    "firings": {"content": None},
    "deliveries": {"body": None},
    "summaries": {"content": None},
    "documents": {"content": None},
    "prompts": {"text": None},
    "items": {"facts": outline_of_facts},
}
# By table, these are the columns whose values may be long.
COLUMNS = {**_COLUMNS_OF_FORMAT_7}


def is_reference(column: str) -> str:
    """SQL, as are the next three."""
    return f"starts_with({column}::VARCHAR, '{_START}')"


def id_in(column: str) -> str:
    return f"try_cast(if({is_reference(column)}, {column}::VARCHAR, NULL) ->> '$.\"$long\"[0]' AS BIGINT)"


def size_of(column: str) -> str:
    """In bytes, of the whole value."""
    whole = f"(if({is_reference(column)}, {column}::VARCHAR, NULL) ->> '$.\"$long\"[1]')::BIGINT"
    return f"coalesce({whole}, strlen({column}::VARCHAR))"


def in_parts(relation: str, key: str, column: str) -> str:
    """A relation of `key`, `start` and `part`, with one row for a short value, and one for each piece of a long one."""
    return f"""(
        SELECT {key}, 0 AS start, {column} AS part FROM {relation} WHERE NOT {is_reference(column)}
        UNION ALL
        SELECT {key}, start, piece FROM (SELECT {key}, {id_in(column)} AS id FROM {relation})
        JOIN value_pieces USING (id)
    )"""


def in_overlapping_parts(relation: str, key: str, column: str, overlap: int) -> str:
    """Each `part` runs on into the next by so many characters, so that a search finds a text which spans the two."""
    parts = in_parts(relation, key, column)
    return f"""(
        SELECT own.{key}, concat(own.part, left(next.part, {overlap:d})) AS part FROM {parts} AS own
        LEFT JOIN (FROM {parts} WHERE start > 0) AS next
            ON next.{key} = own.{key} AND next.start = own.start + length(own.part)
    )"""


def whole(relation: str, key: str, column: str) -> str:
    """A relation of `key` and the whole `column`. The caller bounds the sizes."""
    parts = in_parts(relation, key, column)
    return f"(SELECT {key}, string_agg(part, '' ORDER BY start) AS {column} FROM {parts} GROUP BY {key})"


def reference_to(text: str, outline_of: Outliner, pieces: list[Piece]) -> str | None:
    """None for a text that can stay in its row. Otherwise its pieces are added to those that the caller must save."""
    text = storable(text)
    if (size := len(text.encode())) <= LONGEST_IN_A_ROW and not text.startswith(_START):
        return None
    number = next(_ids)
    pieces += ({"id": number, "start": found.start(), "piece": found[0]} for found in _PIECE.finditer(text))
    try:
        outline = outline_of(json.loads(text)) if outline_of else {}
    except (AttributeError, TypeError):
        outline = {}  # a value of the wrong shape must not stop an upgrade
    outline.pop("$long", None)
    return to_json({"$long": [number, size], **outline})


def id_and_size(text: str | None) -> tuple[int, int] | None:
    """None if the text is no reference."""
    return (int(found[1]), int(found[2])) if text and (found := _REFERENCE.match(text)) else None


def load(cursor: Cursor, sizes: Mapping[int, int]) -> dict[int, str]:
    """By id, those of the values that are whole."""
    texts = {number: text for number in sizes if (text := _recent.get(number)) is not None}
    if wanted := [number for number in sizes if number not in texts]:
        rows = cursor.execute(f"SELECT id, start, piece FROM value_pieces WHERE {among('id', wanted)}").fetchall()
        for number, own in itertools.groupby(sorted(rows), lambda row: row[0]):
            text = "".join(piece for *_, piece in own)
            if len(text.encode()) != sizes[number]:
                continue
            texts[number] = text
            if len(text) <= _LONGEST_RECENT:
                if len(_recent) >= _MOST_RECENT:
                    _recent.clear()
                _recent[number] = text
    return texts


def move_out_of_rows(cursor: Cursor) -> None:
    """For a database whose rows have them whole. Only one column's long values are ever read at a time."""
    for table, columns in _COLUMNS_OF_FORMAT_7.items():
        long = {column: _long_rows(cursor, table, column) for column in columns}
        if not any(long.values()):
            continue
        for column, rows in long.items():
            query = f"SELECT rowid AS place, {column} FROM {table} WHERE NOT coalesce({_must_move(column)}, false)"
            cursor.execute(f"CREATE TEMPORARY TABLE short_{column} AS {query}")
            for places, references in _moved(cursor, table, column, rows):
                query = f"INSERT INTO short_{column} SELECT unnest(?::BIGINT[]), unnest(?::VARCHAR[])"
                cursor.execute(query, [places, references])
        # The table is made anew, since DuckDB would hold every old value of an UPDATE until the next checkpoint.
        definition = scalar(cursor, "SELECT sql FROM duckdb_tables() WHERE table_name = ?", [table])
        others = f"SELECT rowid AS place, * EXCLUDE ({', '.join(columns)}) FROM {table}"
        joins = " ".join(f"JOIN short_{column} USING (place)" for column in columns)
        cursor.execute(f"CREATE TEMPORARY TABLE shortened AS FROM ({others}) {joins}")
        cursor.execute(f"DROP TABLE {table}; {definition}")
        cursor.execute(f"INSERT INTO {table} BY NAME SELECT * EXCLUDE (place) FROM shortened ORDER BY place")
        for name in ("shortened", *(f"short_{column}" for column in columns)):
            cursor.execute(f"DROP TABLE {name}")


def _must_move(column: str) -> str:
    return f"(strlen({column}::VARCHAR) > {LONGEST_IN_A_ROW} OR {is_reference(column)})"


def _long_rows(cursor: Cursor, table: str, column: str) -> list[tuple[int, int]]:
    """The place and the size of each."""
    query = f"SELECT rowid, strlen({column}::VARCHAR) FROM {table} WHERE {_must_move(column)}"
    return sorted(cursor.execute(query).fetchall())


def _moved(
    cursor: Cursor, table: str, column: str, rows: list[tuple[int, int]]
) -> Iterator[tuple[list[int], list[str | None]]]:
    """Saves the values' pieces, and gives their rows' places and references."""
    for some in portions(rows, lambda row: row[1], _MOVED_AT_ONCE):
        query = f"SELECT rowid, {column} FROM {table} WHERE rowid BETWEEN ? AND ? AND {_must_move(column)}"
        texts = dict(cursor.execute(query, [some[0][0], some[-1][0]]).fetchall())
        pieces: list[Piece] = []
        references = [reference_to(text, _COLUMNS_OF_FORMAT_7[table][column], pieces) for text in texts.values()]
        insert(cursor, "value_pieces", pieces)
        yield list(texts), references
