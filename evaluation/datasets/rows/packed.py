"""Rows in Parquet files. Images inside them are taken out only when a run needs them, a row group at a time."""

import asyncio
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from evaluation.core.errors import InvalidInput
from evaluation.core.textfiles import Row, field_name
from evaluation.datasets.folder import FolderFiles
from evaluation.datasets.parquet import with_label_names
from evaluation.datasets.pinned import write_whole
from storage.database import Database

Opener = Callable[[str], AbstractContextManager[IO[bytes]]]

_READING_THREADS = 8
# A row group of photos can take hundreds of megabytes.
_EXTRACTING_THREADS = 2


class PackedFiles(FolderFiles):
    """An image's path is its shard's, and then its row's number. `root` must change whenever the shards do."""

    def __init__(self, shards: Sequence[str], opened: Opener, root: Path, database: Database) -> None:
        super().__init__(root, database)
        self._shards = shards
        self._opened = opened

    def rows(self, most: int) -> list[Row]:
        """With a `file_name` in place of any image. Only the other columns are read, and then kept."""
        rows: list[Row] = []
        with ThreadPoolExecutor(_READING_THREADS) as pool:
            for shard, index in zip(self._shards, pool.map(partial(self._index, most=most), self._shards), strict=True):
                rows += (
                    Row(shard, number, fields, "row") for number, fields in enumerate(json.loads(index.read_bytes()), 1)
                )
                if len(rows) > most:
                    pool.shutdown(cancel_futures=True)
                    break
        return rows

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

    def _index(self, shard: str, most: int) -> Path:
        if (index := self.root / f"{shard}.json").is_file():
            return index
        with self._parquet(shard) as file:
            if file.metadata.num_rows > most:
                raise InvalidInput(f"{shard} has {file.metadata.num_rows:,} rows, and the limit is {most:,}. Split it.")
            schema = file.schema_arrow
            pictures = _image_columns(schema)
            rows = file.read([name for name in schema.names if name not in pictures]).to_pylist()
        if b"ClassLabel" in (schema.metadata or {}).get(b"huggingface", b""):
            from datasets import Features

            features = {name: kind for name, kind in Features.from_arrow_schema(schema).items() if name not in pictures}
            rows = [with_label_names(row, features) for row in rows]
        rows = [{field_name(name): value for name, value in row.items()} for row in rows]
        for number, row in enumerate(rows if pictures else (), start=1):
            row["file_name"] = f"{shard}/{number}"
        write_whole(index, json.dumps(rows, default=str).encode())
        return index

    def _extract(self, images: Iterable[str]) -> None:
        numbers: dict[str, set[int]] = {}
        for shard, _, number in (image.rpartition("/") for image in images):
            numbers.setdefault(shard, set()).add(int(number))
        with ThreadPoolExecutor(_EXTRACTING_THREADS) as pool:
            list(pool.map(self._extract_from, numbers, numbers.values()))

    def _extract_from(self, shard: str, numbers: set[int]) -> None:
        with self._parquet(shard) as file:
            column, end = _image_columns(file.schema_arrow)[0], 1
            for group in range(file.num_row_groups):
                start, end = end, end + file.metadata.row_group(group).num_rows
                if wanted := [number for number in numbers if start <= number < end]:
                    cells = file.read_row_group(group, [column]).column(0)
                    for number in wanted:
                        if content := (cells[number - start].as_py() or {}).get("bytes"):
                            write_whole(self.root / shard / str(number), content)

    @contextmanager
    def _parquet(self, shard: str) -> Iterator[Any]:
        import pyarrow.parquet

        with self._opened(shard) as content:
            try:
                yield pyarrow.parquet.ParquetFile(content, pre_buffer=True)
            except pyarrow.ArrowException as error:
                raise InvalidInput(f"Could not read {shard} as Parquet: {str(error).rstrip('.')}.") from error


def _image_columns(schema: Any) -> list[str]:
    """As `datasets` stores an image: its bytes, beside its path."""
    import pyarrow

    return [
        column.name
        for column in schema
        if pyarrow.types.is_struct(column.type) and column.type.get_field_index("bytes") >= 0
    ]
