"""Paired images in Parquet files, turned once into the ordinary image folder."""

import json
import math
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from evaluation.core.digests import digest_of
from evaluation.core.errors import InvalidInput
from evaluation.core.textfiles import base_name, field_name
from evaluation.datasets import names, parquet
from evaluation.datasets.dataset import Located
from evaluation.datasets.exclusions import exclusion_file
from evaluation.datasets.folder import FolderFiles
from evaluation.datasets.occubiasbench.layout import METADATA_FILES
from evaluation.datasets.occubiasbench.metadata import NAME_FIELDS
from evaluation.datasets.pinned import write_whole
from evaluation.datasets.rows import table
from storage.database import Database

# Raise it when the same files would unpack differently, so that folders unpacked before are not used.
_VERSION = 2


def unpacked(located: Located, kept_in: Path, database: Database) -> Located:
    """A dataset that has Parquet files and no loose metadata is turned into a folder, once. Any other stays."""
    # A metadata.json or a workbook beside them more likely describes the dataset, but an upload keeps no such file.
    loose = METADATA_FILES if located.source == "upload" else ("metadata.jsonl", "metadata.csv")
    if names.first_of(loose, located.paths) or not (found := sorted(filter(table.is_parquet, located.paths))):
        return located
    shards, list_file = {name: located.files.fetch(name) for name in found}, exclusion_file(located.paths)
    lists = [located.files.fetch(list_file)] if list_file else []
    version = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in (*shards.values(), *lists)]
    files = FolderFiles(kept_in / digest_of([_VERSION, version])[:16], database)
    # The metadata appears last, so a folder that has it is whole.
    if not (metadata := files.root / "metadata.jsonl").is_file():
        try:
            for file in lists:
                write_whole(files.root / "excluded_images.txt", file.read_bytes())
            # As for loose metadata, only an upload's text is limited.
            most_bytes = table.MOST_BYTES if located.source == "upload" else math.inf
            write_whole(metadata, _lines(shards, files.root, most_bytes))
        except (OSError, InvalidInput) as error:
            shutil.rmtree(files.root, ignore_errors=True)
            cause = f"{error.strerror}. Check its files, and the disk." if isinstance(error, OSError) else str(error)
            raise InvalidInput(f"Could not unpack the dataset {located.name}: {cause}") from error
    return replace(located, files=files, paths=files.paths())


def _lines(shards: Mapping[str, Path], folder: Path, room: float) -> Iterator[bytes]:
    """Write each row's image byte for byte, and give its line of metadata. The lines may take `room` bytes."""
    number = 0
    for source, shard in shards.items():
        with shard.open("rb") as content, parquet.opened(content, source) as file:
            if not (pictures := parquet.image_columns(file)):
                raise InvalidInput(f"{source} has no image column. Add one, or save the rows as metadata.csv.")
            rows = list(parquet.labels(file, source, room, pictures))
            for row, (_, cell) in zip(rows, parquet.cells(file, pictures[0]), strict=True):
                image, number = cell or {}, number + 1
                path = next(filter(None, (*map(row.get, NAME_FIELDS), image.get("path"))), f"{number}.png")
                name = f"images/{_inside_images(str(path))}"
                if image.get("bytes"):
                    write_whole(folder / name, image["bytes"])
                fields = {field_name(heading): value for heading, value in row.items()} | {"file_name": name}
                line = f"{json.dumps(fields, default=str)}\n".encode()
                if (room := room - len(line)) < 0:
                    raise table.too_large("Its metadata")
                yield line


def _inside_images(path: str) -> str:
    """Its nearest folders are kept, since they may be all that tells two files apart."""
    if names.leads_outside(path):
        return base_name(path)
    folders = [part for part in path.replace("\\", "/").split("/")[:-1] if part != "images" and part[:1] not in "."]
    return "/".join([*folders[-3:], base_name(path)])
