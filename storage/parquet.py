"""Writing rows to a Parquet file, a portion at a time."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from storage.portions import portions, size_of_row


def write(columns: Mapping[str, str], rows: Iterable[Mapping[str, Any]], file: Path) -> None:
    """`columns` maps names to SQL types. A time is given as ISO text."""
    import pyarrow.parquet

    time = pyarrow.timestamp("us", "UTC")
    kinds = {"INTEGER": "int32", "BIGINT": "int64", "DOUBLE": "double", "BOOLEAN": "bool", "VARCHAR": "string"}
    given = pyarrow.schema((name, kinds.get(kind, "string")) for name, kind in columns.items())
    stored = pyarrow.schema((name, time if kind == "TIMESTAMPTZ" else kinds[kind]) for name, kind in columns.items())
    with pyarrow.parquet.ParquetWriter(file, stored, compression="zstd") as writer:
        for some in portions(rows, size_of_row):
            writer.write_table(pyarrow.Table.from_pylist(some, given).cast(stored))
