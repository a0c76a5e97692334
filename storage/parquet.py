"""Writing rows to a Parquet file."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from storage.rows import Cursor, insert


def write(cursor: Cursor, columns: Mapping[str, str], rows: Iterable[Mapping[str, Any]], file: Path) -> None:
    """`columns` maps names to SQL types. The temporary table belongs to this cursor, and goes with it."""
    definitions = ", ".join(f'"{name}" {kind}' for name, kind in columns.items())
    cursor.execute(f"CREATE TEMPORARY TABLE exported ({definitions})")
    insert(cursor, "exported", ({name: row.get(name) for name in columns} for row in rows), columns)
    cursor.execute("COPY exported TO ? (FORMAT parquet, COMPRESSION zstd)", [str(file)])
