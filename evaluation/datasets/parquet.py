"""The one reader of Parquet files: their labels, and the cells that hold images."""

import csv
import io
import math
from collections.abc import Collection, Container, Iterator
from contextlib import contextmanager
from typing import IO, Any

from evaluation.core.errors import InvalidInput
from evaluation.core.textfiles import Row, field_name
from evaluation.datasets.rows import table

MARK = b"PAR1"
_ROWS_AT_ONCE, _IMAGES_AT_ONCE = 256, 16
_MOST_CSV_BYTES = 50_000_000


@contextmanager
def opened(content: IO[bytes], source: str, most_rows: float = math.inf) -> Iterator[Any]:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(content, pre_buffer=True)
        if (count := file.metadata.num_rows) > most_rows:
            raise InvalidInput(f"{source} has {count:,} rows, and the limit is {most_rows:,}. Split it.")
        yield file
    except (ValueError, OSError, pyarrow.ArrowException) as error:
        # Arrow reports some damage as a bare OSError. Any other comes from the disk or the network.
        if isinstance(error, OSError) and (error.errno or type(error) is not OSError):
            raise
        cause = str(error).strip().rstrip(".")
        raise InvalidInput(f"Could not read {source} as a Parquet table: {cause}. Write it again.") from error


def labels(file: Any, source: str, most_bytes: float, skipped: Collection[str] = ()) -> Iterator[dict[str, Any]]:
    """Give each row by its headings, with every column but the `skipped`, such as its pictures."""
    columns = [name for name in file.schema_arrow.names if name not in skipped]
    classes, size = {name: kind for name, kind in _class_labels(file.schema_arrow).items() if name in columns}, 0
    for batch in file.iter_batches(_ROWS_AT_ONCE, columns=columns):
        # A small file can stand for a great deal of repeated text.
        if (size := size + batch.nbytes) > most_bytes:
            raise table.too_large(source)
        for row in batch.to_pylist():
            for name, kind in classes.items():
                row[name] = None if row[name] in (None, -1) else kind.int2str(row[name])
            yield row


def cells(file: Any, column: str, numbers: Container[int] | None = None) -> Iterator[tuple[int, Any]]:
    """Give the cells of these rows, or of all, each after its row's number. A row group may be too large to hold."""
    end = 1
    for group in range(file.num_row_groups):
        start, end = end, end + file.metadata.row_group(group).num_rows
        if here := {number for number in range(start, end) if numbers is None or number in numbers}:
            found = (cell for batch in file.iter_batches(_IMAGES_AT_ONCE, [group], [column]) for cell in batch[0])
            yield from ((number, cell.as_py()) for number, cell in enumerate(found, start) if number in here)


def _class_labels(schema: Any) -> dict[str, Any]:
    """Find the ClassLabel columns, which store each name's number, and -1 where there is no label."""
    if b"ClassLabel" not in (schema.metadata or {}).get(b"huggingface", b""):
        return {}
    from datasets import ClassLabel, Features

    return {name: kind for name, kind in Features.from_arrow_schema(schema).items() if isinstance(kind, ClassLabel)}


def image_columns(file: Any) -> list[str]:
    return [column.name for column in file.schema_arrow if is_image_type(column.type)]


def is_image_type(kind: Any) -> bool:
    """Tell whether this is an image as `datasets` stores it: its bytes, beside its path."""
    import pyarrow

    return isinstance(kind, pyarrow.StructType) and kind.get_field_index("bytes") >= 0


def first_rows(content: IO[bytes], source: str) -> list[Row]:
    """The path that an image was stored under is the row's `file_name`, unless it has one. No image is read."""
    with opened(content, source) as file:
        schema, pictures = file.schema_arrow, image_columns(file)
        lists = [column.name for column in schema if is_image_type(getattr(column.type, "value_type", None))]
        columns = [f"{name}.path" if name in pictures else name for name in schema.names if name not in lists]
        batch = next(file.iter_batches(table.FIRST_ROWS, range(min(1, file.num_row_groups)), columns), None)
        rows = []
        for number, row in enumerate(batch.to_pylist() if batch else (), start=1):
            fields = {field_name(name): value for name, value in row.items() if name not in pictures}
            if pictures or lists:
                fields.setdefault(table.IMAGE_COLUMN, (row.get(pictures[0]) or {}).get("path") if pictures else None)
            rows.append(Row(source, number, fields, "row"))
        return rows


def as_csv(data: bytes, source: str, most_rows: int) -> bytes:
    writer = csv.writer(text := io.StringIO())
    with opened(io.BytesIO(data), source, most_rows) as file:
        if image_columns(file):
            raise InvalidInput(f"{source} holds images, so give the folder that it is in, or a zip of that.")
        writer.writerow(file.schema_arrow.names)
        for row in labels(file, source, table.MOST_BYTES):
            writer.writerow(row.values())
            if text.tell() > _MOST_CSV_BYTES:
                raise InvalidInput(f"{source} has over {_MOST_CSV_BYTES // 10**6} MB of text. Remove some columns.")
    return text.getvalue().encode()
