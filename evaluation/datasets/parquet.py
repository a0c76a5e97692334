"""Parquet files, turned into the ordinary forms: an image folder, or a table as CSV."""

import csv
import io
import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from evaluation.core.errors import InvalidInput
from evaluation.core.textfiles import base_name
from evaluation.datasets import names
from evaluation.datasets.occubiasbench.metadata import NAME_FIELDS

MARK = b"PAR1"
# Raise it when the same files would unpack differently, so that folders unpacked before are not used.
UNPACKING_VERSION = 2
_MOST_TABLE_BYTES = 50_000_000


def as_csv(data: bytes, source: str, most_rows: int) -> bytes:
    import datasets
    import pyarrow.parquet

    text = io.StringIO()
    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(data))
        if file.metadata.num_rows > most_rows:
            raise ValueError(f"it has {file.metadata.num_rows:,} rows, and the limit is {most_rows:,}")
        features = datasets.Features.from_arrow_schema(file.schema_arrow)
        if any(isinstance(feature, datasets.Image) for feature in features.values()):
            raise ValueError("it holds images, so give the folder that it is in, or a zip of that")
        writer = csv.DictWriter(text, file.schema_arrow.names)
        writer.writeheader()
        for batch in file.iter_batches(batch_size=16):
            writer.writerows(with_label_names(row, features) for row in batch.to_pylist())
            if text.tell() > _MOST_TABLE_BYTES:
                raise ValueError("it is too large")
    except (ValueError, OSError, pyarrow.ArrowException) as error:
        raise InvalidInput(f"Could not read {source} as a Parquet table: {str(error).rstrip('.')}.") from error
    return text.getvalue().encode()


def unpack(shards: Sequence[Path], exclusions: Path | None, folder: Path) -> None:
    """Write the images byte for byte, with one metadata line for each row."""
    import datasets

    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    (partial / "images").mkdir(parents=True)
    try:
        rows = datasets.IterableDataset.from_parquet([str(shard) for shard in shards], batch_size=16).decode(False)
        with (partial / "metadata.jsonl").open("w", encoding="utf-8") as metadata:
            for number, row in enumerate(rows, start=1):
                row = with_label_names(row, rows.features or {})
                column = next(
                    (name for name, value in row.items() if isinstance(value, dict) and "bytes" in value), None
                )
                if column is None:
                    raise ValueError("it has no image column")
                image = row.pop(column)
                path = next(filter(None, (*map(row.get, NAME_FIELDS), image.get("path"))), f"{number}.png")
                name = _inside_images(str(path))
                if image["bytes"]:
                    (partial / "images" / name).parent.mkdir(parents=True, exist_ok=True)
                    (partial / "images" / name).write_bytes(image["bytes"])
                metadata.write(json.dumps({**row, "file_name": f"images/{name}"}, default=str) + "\n")
        if exclusions:
            shutil.copyfile(exclusions, partial / "excluded_images.txt")
    except (ValueError, OSError) as error:
        shutil.rmtree(partial, ignore_errors=True)
        raise InvalidInput(
            f"Could not unpack the Parquet dataset that starts with {shards[0].name}: {error}"
        ) from error
    partial.rename(folder)


def with_label_names(row: dict[str, Any], features: Mapping[str, Any]) -> dict[str, Any]:
    """A ClassLabel column stores each name's number, and -1 where there is no label."""
    import datasets

    named = dict(row)
    for column, feature in features.items():
        if isinstance(feature, datasets.ClassLabel):
            named[column] = None if row[column] in (None, -1) else feature.int2str(row[column])
    return named


def _inside_images(path: str) -> str:
    """Its nearest folders are kept, since they may be all that tells two files apart."""
    if names.leads_outside(path):
        return base_name(path)
    folders = [part for part in path.replace("\\", "/").split("/")[:-1] if part != "images" and part[:1] not in "."]
    return "/".join([*folders[-3:], base_name(path)])
