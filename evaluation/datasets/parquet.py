"""Parquet-packed datasets, unpacked once into the ordinary layout."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from evaluation.datasets.metadata import NAME_FIELDS
from evaluation.errors import InvalidInput
from evaluation.textfiles import base_name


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
                column = next(
                    (name for name, value in row.items() if isinstance(value, dict) and "bytes" in value), None
                )
                if column is None:
                    raise ValueError("it has no image column")
                image = row.pop(column)
                path = next(filter(None, (*map(row.get, NAME_FIELDS), image.get("path"))), f"{number}.png")
                name = base_name(str(path))
                if image["bytes"]:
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
