"""Rows in Parquet files. Images inside them are taken out only when a run needs them."""

import asyncio
import base64
import json
import math
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from sys import intern
from typing import Any, NamedTuple

from evaluation.core.errors import InvalidInput
from evaluation.core.textfiles import Row, field_name
from evaluation.datasets import parquet
from evaluation.datasets.dataset import ImageFiles, Located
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

    def images(self, file: Any, numbers: Container[int] | None = None) -> Iterator[tuple[int, bytes]]:
        """Give the images of these rows, or of all, each after its row's number."""
        for number, cell in parquet.cells(file, self.column, numbers):
            if self.position is not None:
                cell = cell[self.position] if self.position < len(cell or ()) else None
            if content := cell.get("bytes") if isinstance(cell, dict) else cell:
                yield number, content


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
                        fields = {intern(field_name(name)): value for name, value in json.loads(line).items()}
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
        with self._files.opened(shard) as content, parquet.opened(content, shard, table.MOST_ROWS) as file:
            slots = _slots(file)
            pictures = {slot.column for slot in slots}
            names = Counter(field_name(name) for name in file.schema_arrow.names if name not in pictures)
            if repeated := [name for name, count in names.items() if count > 1]:
                raise InvalidInput(f"{shard}: two columns are named {repeated[0]!r}. Keep one.")
            lines = chain([slots], parquet.labels(file, shard, table.MOST_BYTES, pictures))
            write_whole(index, (f"{json.dumps(line, default=_as_text)}\n".encode() for line in lines))
        return index

    def _extract(self, images: Iterable[str]) -> None:
        # By shard and by slot, each image's path by its row's number.
        wanted: dict[str, dict[int, dict[int, str]]] = defaultdict(lambda: defaultdict(dict))
        for image in images:
            shard, _, name = image.rpartition("/")
            number, _, slot = name.partition("-")
            wanted[shard][int(slot or 1) - 1][int(number)] = image
        list(in_threads(lambda shard: self._extract_from(shard, wanted[shard]), wanted, _EXTRACTING_THREADS))

    def _extract_from(self, shard: str, wanted: Mapping[int, Mapping[int, str]]) -> None:
        with self._index(shard).open("rb") as index:
            slots = json.loads(next(index))
        with self._files.opened(shard) as source, parquet.opened(source, shard) as file:
            for at, paths in wanted.items():
                for number, content in _Slot(*slots[at]).images(file, paths):
                    write_whole(self.root / paths[number], content)


def unpacked_sizes(located: Located) -> Iterator[int]:
    """Give the size of each image and each row's text in Parquet files, whose own counts take a repeated value once."""
    rows = 0
    for shard in sorted(filter(table.is_parquet, located.paths)):
        with located.files.opened(shard) as content, parquet.opened(content, shard, table.MOST_ROWS) as file:
            if (rows := rows + file.metadata.num_rows) > table.MOST_ROWS:
                raise InvalidInput(f"The dataset has over {table.MOST_ROWS:,} rows. Split it.")
            slots = _slots(file)
            yield from (len(image) for slot in slots for _, image in slot.images(file))
            yield from map(len, map(str, parquet.labels(file, shard, table.MOST_BYTES, {own.column for own in slots})))


def _slots(file: Any) -> list[_Slot]:
    """No image is read, but for the first few in a column of plain bytes."""
    import pyarrow

    slots = []
    for column in file.schema_arrow:
        is_list = pyarrow.types.is_nested(column.type) and hasattr(column.type, "value_type")
        kind = column.type.value_type if is_list else column.type
        if pyarrow.types.is_binary(kind) or pyarrow.types.is_large_binary(kind):
            _, first = next(_Slot(column.name, 0 if is_list else None).images(file), (0, b""))
            if not embedded.suffix_of(first):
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


def _as_text(value: Any) -> str:
    """An image that is nested more deeply goes on as base64."""
    return base64.b64encode(value).decode() if isinstance(value, bytes) and embedded.suffix_of(value) else str(value)
