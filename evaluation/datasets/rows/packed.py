"""Rows in Parquet files. Images inside them are taken out only when a run needs them, a row group at a time."""

import asyncio
import base64
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from sys import intern
from typing import Any, NamedTuple

from evaluation.core.textfiles import Row, field_name
from evaluation.datasets import parquet
from evaluation.datasets.dataset import ImageFiles
from evaluation.datasets.folder import FolderFiles
from evaluation.datasets.pinned import write_whole
from evaluation.datasets.rows import embedded, table
from evaluation.datasets.threads import in_threads
from storage.database import Database

_READING_THREADS = 8
# A row group of photos can take hundreds of megabytes.
_EXTRACTING_THREADS = 2


class _Slot(NamedTuple):
    """Where each row has an image: a column, and a position if that holds lists."""

    column: str
    position: int | None

    @property
    def name(self) -> str:
        return field_name(self.column if self.position is None else f"{self.column}.{self.position}")


class PackedFiles(FolderFiles):
    """An image's path is its shard's, and then its row's number, with a dash and the slot's from the second on.

    `root` must change whenever the shards do.
    """

    def __init__(self, shards: Sequence[str], files: ImageFiles, root: Path, database: Database) -> None:
        super().__init__(root, database)
        self._shards = shards
        self._files = files

    def rows(self) -> tuple[list[Row], set[str]]:
        """Give the rows, with a path in place of any image, and those paths. No image is read."""
        images: set[str] = set()

        def each(indexes: Iterable[tuple[str, Path]]) -> Iterator[Row]:
            for shard, index in indexes:
                with index.open("rb") as lines:
                    slots = [_Slot(*slot).name for slot in json.loads(next(lines))]
                    for number, line in enumerate(lines, start=1):
                        fields = {intern(name): value for name, value in json.loads(line).items()}
                        if slots:
                            # It only says what a packed image was once called.
                            fields.pop(table.IMAGE_COLUMN, None)
                        for at, name in enumerate(slots):
                            fields[name] = f"{shard}/{number}" + (f"-{at + 1}" if at else "")
                            images.add(fields[name])
                        yield table.with_nested(Row(shard, number, fields, "row"))

        with closing(in_threads(self._index, self._shards, _READING_THREADS)) as indexes:
            return table.held(islice(each(indexes), table.MOST_ROWS + 1), "The dataset's table"), images

    async def digests(self, images: Sequence[str], *, download: bool = False) -> dict[str, str]:
        if download:
            await asyncio.to_thread(lambda: self._extract(self.to_download(images)))
        return await super().digests(images)

    def to_download(self, images: Iterable[str]) -> set[str]:
        return {
            image for image in images if image.rpartition("/")[0] in self._shards and not (self.root / image).is_file()
        }

    def fetch(self, image: str, *, again: bool = False) -> Path:
        self._extract([image] if again else self.to_download([image]))
        return self.root / image

    def _index(self, shard: str) -> Path:
        if (index := self.root / f"{shard}.rows.jsonl").is_file():
            return index
        with self._files.opened(shard) as content, parquet.opened(content, shard) as file:
            slots = _slots(file)
            lines = chain([slots], parquet.labels(file, shard, table.MOST_ROWS, {slot.column for slot in slots}))
            write_whole(index, (f"{json.dumps(line, default=_as_text)}\n".encode() for line in lines))
        return index

    def _extract(self, images: Iterable[str]) -> None:
        wanted: dict[str, set[str]] = {}
        for shard, _, name in (image.rpartition("/") for image in images):
            wanted.setdefault(shard, set()).add(name)
        list(in_threads(lambda shard: self._extract_from(shard, wanted[shard]), wanted, _EXTRACTING_THREADS))

    def _extract_from(self, shard: str, wanted: set[str]) -> None:
        with self._index(shard).open("rb") as index:
            slots = [_Slot(*slot) for slot in json.loads(next(index))]
        places = {name: (int(name.partition("-")[0]), slots[int(name.partition("-")[2] or 1) - 1]) for name in wanted}
        with self._files.opened(shard) as source, parquet.opened(source, shard) as file:
            end = 1
            for group in range(file.num_row_groups):
                start, end = end, end + file.metadata.row_group(group).num_rows
                if here := {name: place for name, place in places.items() if start <= place[0] < end}:
                    cells = file.read_row_group(group, sorted({slot.column for _, slot in here.values()}))
                    for name, (number, slot) in here.items():
                        if content := _content(cells[slot.column][number - start].as_py(), slot.position):
                            write_whole(self.root / shard / name, content)


def _slots(file: Any) -> list[_Slot]:
    """No image is read, but for the first in a column of plain bytes."""
    import pyarrow

    slots = []
    for column in file.schema_arrow:
        is_list = pyarrow.types.is_nested(column.type) and hasattr(column.type, "value_type")
        kind = column.type.value_type if is_list else column.type
        if pyarrow.types.is_binary(kind) or pyarrow.types.is_large_binary(kind):
            cells = (cell.as_py() for batch in file.iter_batches(1, columns=[column.name]) for cell in batch[0])
            contents = (_content(cell, 0 if is_list else None) for cell in cells)
            if not embedded.suffix_of(next(filter(None, contents), b"")):
                continue
        elif not parquet.is_image_type(kind):
            continue
        positions = range(_list_length(file, column.name)) if is_list else [None]
        slots += [_Slot(column.name, position) for position in positions]
    # The first image column as `datasets` writes it keeps the plain paths, which stored runs refer to.
    return sorted(slots, key=lambda slot: slot.column not in parquet.image_columns(file))


def _list_length(file: Any, column: str) -> int:
    """The mean, rounded up, from the file's own counts of values. It is 1 only if no list is longer."""
    groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    lengths = (
        math.ceil(chunk.num_values / group.num_rows)
        for group in groups
        for chunk in map(group.column, range(group.num_columns))
        if group.num_rows and chunk.path_in_schema.startswith(f"{column}.")
    )
    return min(max(lengths, default=1), table.MOST_ENTRIES)


def _content(cell: Any, position: int | None) -> bytes | None:
    if position is not None:
        cell = cell[position] if position < len(cell or ()) else None
    content: bytes | None = cell.get("bytes") if isinstance(cell, dict) else cell
    return content


def _as_text(value: Any) -> str:
    """An image that is nested more deeply goes on as base64."""
    return base64.b64encode(value).decode() if isinstance(value, bytes) and embedded.suffix_of(value) else str(value)
