"""A user's own rows: a table, alone or beside the images that it names."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from sys import getsizeof
from typing import IO, Any

from evaluation.core import tables, workbooks
from evaluation.core.errors import InvalidInput
from evaluation.core.textfiles import Row, base_name, field_name
from evaluation.datasets import names
from evaluation.datasets.exclusions import EXCLUSION_FILES
from storage.records import Item
from storage.rows import storable

MOST_ROWS = 200_000
MOST_BYTES = 200_000_000
MOST_HELD_BYTES = 400_000_000
# What Python takes for each beside its text.
_ROW_BYTES, _CELL_BYTES = 300, 60
SUFFIXES = (".jsonl", ".csv", ".tsv", ".json", ".parquet", *workbooks.SUFFIXES)
METADATA_FILES = tuple(f"metadata{suffix}" for suffix in SUFFIXES)
IMAGE_COLUMN = "file_name"
# Enough to tell what a table is.
FIRST_ROWS = 100
# Of a nested field, so that a list of a thousand numbers does not become a thousand columns.
MOST_ENTRIES, _DEEPEST = 20, 6
LABELLED_NOTE = re.compile(r"(notes?|footnotes?|sources?)( \d+)? ?(:.*)?", re.IGNORECASE | re.DOTALL)
_SPLIT = re.compile(r"(?:.*/)?(?:train(?:ing)?|test(?:ing)?|val(?:id|idation)?|dev|eval(?:uation)?)", re.IGNORECASE)


def tables_in(paths: Collection[str]) -> list[str]:
    """The metadata at the top of a folder, or all its Parquet files, or its only table, or the metadata below."""
    if metadata := names.first_of(METADATA_FILES, paths):
        return [metadata]
    if shards := sorted(filter(is_parquet, paths)):
        return shards
    only = only_table([path for path in paths if "/" not in path])
    # Beside splits, a JSON file at the top describes the dataset.
    return only if only and not only[0].lower().endswith(".json") else metadata_below(paths) or only


def only_table(paths: Iterable[str]) -> list[str]:
    """A workbook counts only where there is no other table, which is often saved from it."""
    found = [
        path
        for path in paths
        # Excel keeps a file that starts with ~$ beside a workbook that is open.
        if (name := base_name(path).lower()).endswith(SUFFIXES) and name not in EXCLUSION_FILES and name[:2] != "~$"
    ]
    found = [path for path in found if not path.lower().endswith(workbooks.SUFFIXES)] or found
    return found if len(found) == 1 else []


def metadata_below(paths: Iterable[str]) -> list[str]:
    """That of the one folder that has any, or of each split, such as train/ and test/."""
    by_folder: dict[str, list[str]] = {}
    for folder, _, name in (path.rpartition("/") for path in sorted(paths)):
        if folder and name.lower() in METADATA_FILES:
            by_folder.setdefault(folder, []).append(name)
    if len(by_folder) > 1 and not all(map(is_split, by_folder)):
        raise InvalidInput(
            f"The dataset has metadata in {len(by_folder)} folders: {', '.join(list(by_folder)[:5])}. Give one of "
            "them, or put one table for all at the top."
        )
    return [f"{folder}/{names.first_of(METADATA_FILES, own)}" for folder, own in by_folder.items()]


def is_split(folder: str) -> bool:
    return bool(_SPLIT.fullmatch(folder))


def is_parquet(path: str) -> bool:
    return path.lower().endswith(".parquet")


def read_rows(file: IO[bytes], source: str, columns: Sequence[str] = (), most: int | None = None) -> list[Row]:
    """By default it stops one row past the limit, so that `items_of` can refuse a long table without the rest."""
    return held(islice(each_row(file, source, columns), most or MOST_ROWS + 1), source)


def each_row(file: IO[bytes], source: str, columns: Sequence[str]) -> Iterator[Row]:
    if file.seek(0, os.SEEK_END) > MOST_BYTES:
        raise too_large(source)
    return map(with_nested, tables.records(file, source, tables.having(columns)))


def held(rows: Iterable[Row], source: str) -> list[Row]:
    """Refuses them as soon as they would take too much memory, as a table of very many short cells does."""
    kept, room = [], MOST_HELD_BYTES
    texts: dict[str, str] = {}
    for row in rows:
        kept.append(row)
        if (room := room - _shrink(row, texts)) < 0:
            raise InvalidInput(
                f"{source} takes more than the limit of {MOST_HELD_BYTES // 10**6} MB once it is read. "
                "Remove the columns that no question uses, or split the dataset."
            )
    return kept


def without_footer(rows: list[Row]) -> tuple[list[Row], list[str]]:
    """Notes under the table start with a label such as "Source:", or after an empty row. Also gives a warning."""
    end = len(rows)
    for at in range(len(rows) - 1, 0, -1):
        cells = list(filter(None, map(rows[at].text, rows[at].fields))) or [""]
        labelled = LABELLED_NOTE.fullmatch(cells[0])
        if 2 * len(cells) > len(rows[0].fields) or (cells[1:] and not labelled):
            break
        if labelled or rows[at].line > rows[at - 1].line + 1:
            end = at
    return rows[:end], [f"From {row.place} on, the rows were left out as notes." for row in rows[end : end + 1]]


def with_nested(row: Row) -> Row:
    """`result.score` becomes the column result_score. If another has that name, it keeps its dots."""
    fields = row.fields
    for name in [name for name, value in fields.items() if isinstance(value, (list, dict))]:
        for path, value in _nested(name, fields[name], _DEEPEST):
            text = text_of(value)
            if text_of(fields.setdefault(field_name(path), text)) != text:
                fields[path.casefold()] = text
        fields[name] = text_of(fields[name])
    return row


def _nested(path: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if depth and isinstance(value, list | dict):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value[:MOST_ENTRIES]):
            yield f"{path}.{key}", inner
            yield from _nested(f"{path}.{key}", inner, depth - 1)


def _shrink(row: Row, texts: dict[str, str]) -> int:
    """Has it share the cells that are in `texts` already. Gives the bytes that it adds, with an item made of it."""
    size = _ROW_BYTES + 2 * getsizeof(row.fields)
    for name, value in row.fields.items():
        if not isinstance(value, str):
            size += _CELL_BYTES + (_CELL_BYTES // 4 * len(str(value)) if isinstance(value, list | dict) else 0)
        elif value in texts:
            row.fields[name] = texts[value]
        else:
            texts[value] = value
            size += _CELL_BYTES + getsizeof(value)
    return size


def too_large(source: str) -> InvalidInput:
    return InvalidInput(f"{source} has more text than the limit of {MOST_BYTES // 10**6} MB. Split the dataset.")


def items_of(rows: Sequence[Row]) -> list[Item]:
    """An item for each row, which is named for its place and has no image yet."""
    if not 0 < len(rows) <= MOST_ROWS:
        many = f"over {MOST_ROWS:,}" if rows else "no"
        raise InvalidInput(f"The dataset has {many} rows. It needs from 1 to {MOST_ROWS:,}.")
    # Each needs a place of its own, though a JSON array may have them all on one line.
    if len({(row.source, row.line) for row in rows}) < len(rows):
        rows = [as_record(row, number) for number, row in enumerate(rows, start=1)]
    items = []
    # Most cells repeat, and a large table should hold each text once.
    texts: dict[str, str] = {}
    for row in rows:
        cells = {name: texts.setdefault(text := text_of(value), text) for name, value in row.fields.items()}
        if any(cells.values()):
            items.append(Item(place := row.place, place, cells))
    return items


def as_record(row: Row, number: int) -> Row:
    return replace(row, line=number, unit="record")


def text_of(value: Any) -> str:
    if isinstance(value, str):
        return storable(value.strip())
    if value is None or value != value:  # pandas writes an empty cell as NaN
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else json.dumps(value, ensure_ascii=False)
