"""A user's own rows: a table, alone or beside the images that it names."""

import json
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from sys import getsizeof
from typing import IO, Any

from evaluation.core import textfiles
from evaluation.core.errors import InvalidInput
from evaluation.core.spelling import comparable
from evaluation.core.textfiles import Row
from evaluation.datasets import names
from storage.records import Item
from storage.rows import storable

MOST_ROWS = 200_000
MOST_BYTES = 200_000_000
MOST_HELD_BYTES = 400_000_000
# What Python takes for each beside its text.
_ROW_BYTES, _CELL_BYTES = 300, 60
SUFFIXES = (".jsonl", ".csv", ".tsv", ".json", ".parquet")
METADATA_FILES = tuple(f"metadata{suffix}" for suffix in SUFFIXES)
IMAGE_COLUMN = "file_name"
_OTHER_IMAGE_COLUMNS = ("filename", "file", "file_path", "path", "image", "image_path", "photo", "picture")
# Enough to tell what a table is.
FIRST_ROWS = 100


def tables_in(paths: Collection[str]) -> list[str]:
    """The metadata at the top of a folder, or else all its Parquet files, or else the only table at its top."""
    if metadata := names.first_of(METADATA_FILES, paths):
        return [metadata]
    tables = [path for path in paths if "/" not in path and path.lower().endswith(SUFFIXES)]
    return sorted(filter(is_parquet, paths)) or (tables if len(tables) == 1 else [])


def is_parquet(path: str) -> bool:
    return path.lower().endswith(".parquet")


def read_rows(file: IO[bytes], source: str, columns: Sequence[str] = (), most: int | None = None) -> list[Row]:
    """By default it stops one row past the limit, so that `items_of` can refuse a long table without the rest."""
    if file.seek(0, os.SEEK_END) > MOST_BYTES:
        raise too_large(source)
    return held(islice(textfiles.any_records(file, source, columns), most or MOST_ROWS + 1), source)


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


def items_of(rows: Sequence[Row], paths: Collection[str] | None) -> tuple[list[Item], dict[str, str]]:
    """An item for each row, and by item why its image is missing. With no `paths`, no image is looked for."""
    if not 0 < len(rows) <= MOST_ROWS:
        many = f"over {MOST_ROWS:,}" if rows else "no"
        raise InvalidInput(f"The dataset has {many} rows. It needs from 1 to {MOST_ROWS:,}.")
    finder, items, missing = _Finder(paths or ()), [], {}
    # Most cells repeat, and a large table should hold each text once.
    texts: dict[str, str] = {}
    column = _image_column(rows)
    for row in told_apart(rows):
        cells = {name: texts.setdefault(text := _text(value), text) for name, value in row.fields.items()}
        if not any(cells.values()):
            continue
        place, image = row.place, cells.get(column) or None
        if image and paths is not None:
            image, why_not = finder.find(image)
            if why_not:
                missing[place] = f"{place}: the image {image} {why_not}."
        items.append(Item(place, place, cells, image=image))
    return items, missing


def told_apart(rows: Sequence[Row]) -> list[Row]:
    """Each with a place of its own, though a JSON array may have them all on one line."""
    if len({(row.source, row.line) for row in rows}) == len(rows):
        return list(rows)
    return [as_record(row, number) for number, row in enumerate(rows, start=1)]


def as_record(row: Row, number: int) -> Row:
    return replace(row, line=number, unit="record")


def names_images(rows: Sequence[Row]) -> bool:
    column = _image_column(rows)
    return any(row.text(column) for row in rows)


def _image_column(rows: Sequence[Row]) -> str:
    """Under another heading than `file_name`, the cells must look like images' names."""
    if any(IMAGE_COLUMN in row.fields for row in rows):
        return IMAGE_COLUMN
    others = (name for name in _OTHER_IMAGE_COLUMNS if any(names.is_image(row.text(name)) for row in rows[:FIRST_ROWS]))
    return next(others, IMAGE_COLUMN)


class _Finder:
    """An image is known by its whole path. A shorter or an absolute one will do if only one image can be meant."""

    def __init__(self, paths: Collection[str]) -> None:
        self._paths = paths
        self._by_name: dict[str, dict[str, list[str]]] = {}
        self._written_as: dict[str, str] = {}

    def find(self, written: str) -> tuple[str, str | None]:
        """Its path in the dataset; or the path as written, and why it is not found."""
        found = self._fitting(written)
        if len(found) != 1:
            return written, f"could be any of {', '.join(found[:3])}" if found else "is missing"
        # /photos/old/1.png and /photos/young/1.png cannot both be the dataset's 1.png.
        if (other := self._written_as.setdefault(found[0], written)) != written:
            shorter, longer = sorted((_parts(written), _parts(other)), key=len)
            if longer[-len(shorter) :] != shorter:
                return written, f"and {other} would both be {found[0]}. Give each path from the dataset's folder"
        return found[0], None

    def _fitting(self, written: str) -> list[str]:
        if written in self._paths:
            return [written]
        if not self._by_name:
            for path in self._paths:
                self._by_name.setdefault(_parts(path)[-1], {})[path] = _parts(path)
        wanted = _parts(written)
        namesakes: Mapping[str, list[str]] = self._by_name.get(wanted[-1], {})
        if names.leads_outside(written):
            fits = [path for path, own in namesakes.items() if wanted[-len(own) :] == own]
            return sorted(fits, key=len)[-1:]
        whole = [path for path, own in namesakes.items() if own == wanted]
        return whole or sorted(path for path, own in namesakes.items() if own[-len(wanted) :] == wanted)


def _parts(path: str) -> list[str]:
    return [part.strip() for part in re.split(r"[/\\]", comparable(path)) if part not in ("", ".")] or [""]


def _text(value: Any) -> str:
    if isinstance(value, str):
        return storable(value.strip())
    if value is None or value != value:  # pandas writes an empty cell as NaN
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else json.dumps(value, ensure_ascii=False)
