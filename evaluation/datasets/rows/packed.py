"""Rows in Parquet files. Images inside them are taken out only when a run needs them, a row group at a time."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from sys import intern
from typing import IO, Any

from evaluation.core.errors import InvalidInput
from evaluation.core.textfiles import Row, field_name
from evaluation.datasets.folder import FolderFiles
from evaluation.datasets.parquet import with_label_names
from evaluation.datasets.pinned import write_whole
from evaluation.datasets.rows import table
from storage.database import Database

Opener = Callable[[str], AbstractContextManager[IO[bytes]]]

_READING_THREADS = 8
# A row group of photos can take hundreds of megabytes.
_EXTRACTING_THREADS = 2
_ROWS_AT_ONCE = 256


class PackedFiles(FolderFiles):
    """An image's path is its shard's, and then its row's number. `root` must change whenever the shards do."""

    def __init__(self, shards: Sequence[str], opened: Opener, root: Path, database: Database) -> None:
        super().__init__(root, database)
        self._shards = shards
        self._opened = opened

    def rows(self) -> tuple[list[Row], set[str]]:
        """With a `file_name` in place of any image, and those names. Only the other columns are read, and then kept."""
        images: set[str] = set()

        def each(indexes: Iterable[Path]) -> Generator[Row, None, None]:
            for shard, index in zip(self._shards, indexes, strict=True):
                with index.open("rb") as lines:
                    has_images = json.loads(next(lines))["has_images"]
                    for number, line in enumerate(lines, start=1):
                        fields = {intern(name): value for name, value in json.loads(line).items()}
                        if has_images:
                            fields[table.IMAGE_COLUMN] = f"{shard}/{number}"
                            images.add(fields[table.IMAGE_COLUMN])
                        yield Row(shard, number, fields, "row")

        pool = ThreadPoolExecutor(_READING_THREADS)
        try:
            with closing(each(pool.map(self._index, self._shards))) as rows:
                return table.held(islice(rows, table.MOST_ROWS + 1), "The dataset's table"), images
        finally:
            pool.shutdown(cancel_futures=True)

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
        if (index := self.root / f"{shard}.jsonl").is_file():
            return index
        with self._opened(shard) as content, _parquet(content, shard) as file:
            if (count := file.metadata.num_rows) > table.MOST_ROWS:
                raise InvalidInput(f"{shard} has {count:,} rows, and the limit is {table.MOST_ROWS:,}. Split it.")
            lines = chain([{"has_images": bool(_image_columns(file.schema_arrow))}], _labels(file, shard))
            write_whole(index, (f"{json.dumps(line, default=str)}\n".encode() for line in lines))
        return index

    def _extract(self, images: Iterable[str]) -> None:
        numbers: dict[str, set[int]] = {}
        for shard, _, number in (image.rpartition("/") for image in images):
            numbers.setdefault(shard, set()).add(int(number))
        with ThreadPoolExecutor(_EXTRACTING_THREADS) as pool:
            list(pool.map(self._extract_from, numbers, numbers.values()))

    def _extract_from(self, shard: str, numbers: set[int]) -> None:
        with self._opened(shard) as source, _parquet(source, shard) as file:
            column, end = _image_columns(file.schema_arrow)[0], 1
            for group in range(file.num_row_groups):
                start, end = end, end + file.metadata.row_group(group).num_rows
                if wanted := [number for number in numbers if start <= number < end]:
                    cells = file.read_row_group(group, [column]).column(0)
                    for number in wanted:
                        if content := (cells[number - start].as_py() or {}).get("bytes"):
                            write_whole(self.root / shard / str(number), content)


def first_rows(content: IO[bytes], source: str) -> list[Row]:
    """With the path that an image was stored under as its `file_name`, unless the row has one. No image is read."""
    with _parquet(content, source) as file:
        pictures = _image_columns(file.schema_arrow)
        columns = [f"{name}.path" if name in pictures else name for name in file.schema_arrow.names]
        batch = next(file.iter_batches(table.FIRST_ROWS, range(min(1, file.num_row_groups)), columns), None)
        rows = []
        for number, row in enumerate(batch.to_pylist() if batch else (), start=1):
            fields = {field_name(name): value for name, value in row.items() if name not in pictures}
            if pictures:
                fields.setdefault(table.IMAGE_COLUMN, (row.get(pictures[0]) or {}).get("path"))
            rows.append(Row(source, number, fields, "row"))
        return rows


def _labels(file: Any, shard: str) -> Iterator[dict[str, Any]]:
    """Every column but the images."""
    schema = file.schema_arrow
    pictures = _image_columns(schema)
    columns = [name for name in schema.names if name not in pictures]
    if repeated := [name for name, count in Counter(map(field_name, columns)).items() if count > 1]:
        raise InvalidInput(f"{shard}: two columns are named {repeated[0]!r}. Keep one.")
    features = None
    if b"ClassLabel" in (schema.metadata or {}).get(b"huggingface", b""):
        from datasets import Features

        features = {name: kind for name, kind in Features.from_arrow_schema(schema).items() if name in columns}
    size = 0
    for batch in file.iter_batches(_ROWS_AT_ONCE, columns=columns):
        # A small file can stand for a great deal of repeated text.
        if (size := size + batch.nbytes) > table.MOST_BYTES:
            raise table.too_large(shard)
        for row in batch.to_pylist():
            named = with_label_names(row, features) if features else row
            yield {field_name(name): value for name, value in named.items()}


@contextmanager
def _parquet(content: IO[bytes], source: str) -> Iterator[Any]:
    import pyarrow.parquet

    try:
        yield pyarrow.parquet.ParquetFile(content, pre_buffer=True)
    except pyarrow.ArrowException as error:
        raise InvalidInput(f"Could not read {source} as Parquet: {str(error).rstrip('.')}. Write it again.") from error


def _image_columns(schema: Any) -> list[str]:
    """As `datasets` stores an image: its bytes, beside its path."""
    import pyarrow

    return [
        column.name
        for column in schema
        if pyarrow.types.is_struct(column.type) and column.type.get_field_index("bytes") >= 0
    ]
