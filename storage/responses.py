"""The responses table. A long text has its start in the row, and the rest in `text_pieces`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from storage.portions import portions
from storage.records import Response
from storage.rows import Cursor, Parameters, among, as_row, first_column, insert, scalar, select, storable
from storage.selection import Selection

# In characters. Never raise it: a stored text is known to have pieces by being longer.
PIECE = 4000
# SQL for a response's characters, which reads none of them.
SIZE = "text_length + thinking_length"
# A relation of `response` and `size`, which also measures the texts that were stored before there were pieces.
EXACT_SIZES = f"""(
    SELECT id AS response, {SIZE} AS size FROM responses WHERE text_length >= 0
    UNION ALL SELECT id, length(text) + coalesce(length(thinking), 0) FROM responses WHERE text_length < 0
)"""

_TEXTS = ("text", "thinking")


def add(cursor: Cursor, responses: Iterable[Response]) -> None:
    long: list[tuple[int, str, str]] = []

    def row_of(response: Response) -> dict[str, Any]:
        row = as_row(response)
        del row["flaw"]
        for field in _TEXTS:
            text = storable(row[field] or "")
            row[f"{field}_length"] = len(text)
            if len(text) > PIECE:
                long.append((response.id, field, text))
                row[field] = text[:PIECE]
        return row

    insert(cursor, "responses", map(row_of, responses))
    pieces = (
        {"response": number, "field": field, "start": start, "piece": text[start : start + PIECE]}
        for number, field, text in long
        for start in range(PIECE, len(text), PIECE)
    )
    insert(cursor, "text_pieces", pieces)


def load(cursor: Cursor, ids: Collection[int]) -> dict[int, Response]:
    """Whole, by id. The caller bounds their `SIZE`."""
    if not ids:
        return {}
    rows = {row["id"]: row for row in select(cursor, f"FROM responses WHERE {among('id', ids)}")}
    if long := [number for number, row in rows.items() if max(row.pop(f"{name}_length") for name in _TEXTS) > PIECE]:
        rest: dict[tuple[int, str], list[str]] = defaultdict(list)
        query = f"SELECT response, field, start, piece FROM text_pieces WHERE {among('response', long)}"
        for number, field, _, piece in sorted(cursor.execute(query).fetchall()):
            rest[number, field].append(piece)
        for (number, field), pieces in rest.items():
            rows[number][field] = "".join([rows[number][field], *pieces])
    return {number: Response(**row) for number, row in rows.items()}


def restore(cursor: Cursor, found: Iterable[Response]) -> None:
    """Puts back any of these that were pruned between a run's finding them and its recording them."""
    if wanted := {response.id: response for response in found}:
        present = first_column(cursor, f"SELECT id FROM responses WHERE {among('id', wanted)}")
        add(cursor, (wanted[number] for number in sorted(wanted.keys() - present)))


def has_whole_texts(cursor: Cursor) -> bool:
    """Whether any was stored before there were pieces, and so may be of any length."""
    return bool(scalar(cursor, "SELECT count(*) FROM responses WHERE text_length < 0"))


def delete(cursor: Cursor, condition: str, parameters: Parameters) -> None:
    cursor.execute(
        f"DELETE FROM text_pieces WHERE response IN (SELECT id FROM responses WHERE {condition})", parameters
    )
    cursor.execute(f"DELETE FROM responses WHERE {condition}", parameters)


def with_whole_text(cursor: Cursor, selection: Selection) -> Iterator[str]:
    """Gives relations, with the selection's parameters, that together are its answers with their reply as `text`.

    The first has all the short replies, and each of the others a portion of the long ones.
    """
    answers = f"({selection.sql}) AS answers JOIN {{}} AS replies ON replies.id = answers.response"
    yield answers.replace("{}", f"(FROM responses WHERE text_length <= {PIECE})")
    long = answers.replace("{}", f"(FROM responses WHERE text_length > {PIECE})")
    query = f"SELECT DISTINCT id, text_length FROM {long} ORDER BY id"
    for some in portions(cursor.execute(query, selection.parameters).fetchall(), lambda row: row[1]):
        ids = [number for number, _ in some]
        joined = f"""(
            SELECT id, text || rest_of_text AS text FROM (FROM responses WHERE {among("id", ids)})
            JOIN {rests(f"field = 'text' AND {among('response', ids)}")} USING (id)
        )"""
        yield answers.replace("{}", joined)


def rests(condition: str) -> str:
    """A relation of `id`, `rest_of_text` and `rest_of_thinking`, from the pieces that meet the condition."""
    joined = (f"string_agg(piece, '' ORDER BY start) FILTER (field = '{name}') AS rest_of_{name}" for name in _TEXTS)
    return f"(SELECT response AS id, {', '.join(joined)} FROM text_pieces WHERE {condition} GROUP BY response)"
