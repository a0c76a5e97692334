"""A user's own rows: a table, alone or beside the images that it names."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from evaluation.core import textfiles
from evaluation.core.errors import InvalidInput
from evaluation.core.spelling import comparable
from evaluation.core.textfiles import Row
from evaluation.datasets import names
from storage.records import Item

MOST_ROWS = 200_000
MOST_BYTES = 200_000_000
SUFFIXES = (".jsonl", ".csv", ".tsv", ".json", ".parquet")
METADATA_FILES = tuple(f"metadata{suffix}" for suffix in SUFFIXES)
IMAGE_COLUMN = "file_name"
_OTHER_IMAGE_COLUMNS = ("filename", "file", "file_path", "path", "image", "image_path", "photo", "picture")
_HINT = "Give it a row of headings."
_LONGEST_HEADING = 64


def table_in(paths: Collection[str]) -> str | None:
    """The metadata at the top of a folder, or else its only table."""
    tables = [path for path in paths if "/" not in path and path.lower().endswith(SUFFIXES)]
    return names.first_of(METADATA_FILES, paths) or (tables[0] if len(tables) == 1 else None)


def read_rows(data: bytes, source: str, columns: Sequence[str] = ()) -> list[Row]:
    with suppress(InvalidInput):
        if columns:
            return textfiles.records(data, source, lambda cells: set(columns) <= set(cells), _HINT)
    return textfiles.records(data, source, _could_be_header, _HINT)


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
            if len(found := finder.find(image)) != 1:
                why = f"could be any of {', '.join(found[:3])}" if found else "is missing"
                missing[place] = f"{place}: the image {image} {why}."
            image = found[0] if len(found) == 1 else image
        items.append(Item(place, place, cells, image=image))
    return items, missing


def told_apart(rows: Sequence[Row]) -> list[Row]:
    """Each with a place of its own, though a JSON array may have them all on one line."""
    if len({(row.source, row.line) for row in rows}) == len(rows):
        return list(rows)
    return [replace(row, line=number, unit="record") for number, row in enumerate(rows, start=1)]


def names_images(rows: Sequence[Row]) -> bool:
    column = _image_column(rows)
    return any(row.text(column) for row in rows)


def _image_column(rows: Sequence[Row]) -> str:
    """Under another heading than `file_name`, the cells must look like images' names."""
    if any(IMAGE_COLUMN in row.fields for row in rows):
        return IMAGE_COLUMN
    others = (name for name in _OTHER_IMAGE_COLUMNS if any(names.is_image(row.text(name)) for row in rows[:100]))
    return next(others, IMAGE_COLUMN)


class _Finder:
    """An image is known by its whole path. A shorter or an absolute one will do if only one image can be meant."""

    def __init__(self, paths: Collection[str]) -> None:
        self._paths = paths
        self._by_name: dict[str, dict[str, list[str]]] = {}

    def find(self, written: str) -> list[str]:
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


def _could_be_header(cells: list[str]) -> bool:
    named = [cell for cell in cells if cell]
    return all(len(cell) <= _LONGEST_HEADING for cell in named) and not any(map(str.isdecimal, named[:2]))


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if value is None or value != value:  # pandas writes an empty cell as NaN
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else json.dumps(value, ensure_ascii=False)
