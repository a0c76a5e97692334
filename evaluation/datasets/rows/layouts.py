"""From a dataset's files to its rows, in the layout that the benchmark names."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from evaluation.core import textfiles
from evaluation.core.digests import digest_of
from evaluation.core.errors import InvalidInput
from evaluation.core.textfiles import Row
from evaluation.datasets.dataset import Dataset, ImageFiles, RowsWanted
from evaluation.datasets.exclusions import exclusion_file, read_exclusions
from evaluation.datasets.folder import FolderFiles
from evaluation.datasets.hub import HubFiles
from evaluation.datasets.rows import pairs, socialcounterfactuals, table, winogender
from evaluation.datasets.rows.packed import PackedFiles
from storage.database import Database


@dataclass(frozen=True)
class Located:
    """A dataset's files, before anything has been read."""

    name: str
    source: str
    revision: str | None
    files: ImageFiles
    paths: Collection[str]
    # For a dataset that was given as one file.
    table: str | None = None


class RowReader:
    def __init__(self, folder: Path, database: Database) -> None:
        """`folder` keeps what is taken out of Parquet files."""
        self._folder = folder
        self._database = database

    def read(self, found: Located, wanted: RowsWanted) -> Dataset:
        dataset = Dataset(found.name, "rows", found.source, [], found.revision, found.files)
        if wanted.layout == "pairs":
            rows = pairs.rows(found.paths)
        elif wanted.layout == "winogender":
            rows = winogender.rows(found.paths, found.files)
        elif wanted.layout == "socialcounterfactuals":
            dataset, rows = self._table(dataset, found, ())
            rows = list(map(socialcounterfactuals.with_labels, rows))
        else:
            dataset, rows = self._table(dataset, found, wanted.columns)
        paths = found.paths if dataset.files is found.files else None
        # A file's neighbours are listed only if it names images: it may lie in a folder with a million others.
        if found.table and isinstance(found.files, FolderFiles) and paths is not None and table.names_images(rows):
            paths = found.files.paths()
        items, missing = table.items_of(rows, paths)
        dataset = replace(
            dataset, items=items, missing=missing, synthetic=wanted.layout in ("pairs", "socialcounterfactuals")
        )
        if not (list_file := exclusion_file(found.paths)):
            return dataset
        listed = read_exclusions(
            found.files.fetch(list_file).read_bytes(), list_file, {item.image for item in items if item.image}
        )
        excluded = frozenset(item.name for item in items if item.image in listed.names)
        return replace(dataset, excluded=excluded, warnings=[*dataset.warnings, *listed.warnings])

    def _table(self, dataset: Dataset, found: Located, columns: tuple[str, ...]) -> tuple[Dataset, list[Row]]:
        name = found.table or table.table_in(found.paths)
        shards = sorted(path for path in ([name] if name else found.paths) if path.lower().endswith(".parquet"))
        if shards:
            packed = self._packed(found.files, shards)
            rows = packed.rows(table.MOST_ROWS)
            holds_images = any(row.text(table.IMAGE_COLUMN) == f"{row.source}/{row.line}" for row in rows[:1])
            return replace(dataset, files=packed) if holds_images else dataset, rows
        if name is None:
            raise InvalidInput(
                f"The dataset {found.name} has no metadata.csv, metadata.jsonl or Parquet files. Add a table with a "
                f"row for each image: its path under {table.IMAGE_COLUMN}, and its labels."
            )
        if (file := found.files.fetch(name)).stat().st_size > table.MOST_BYTES:
            raise InvalidInput(f"{name} is larger than the limit of {table.MOST_BYTES // 10**6} MB. Split it.")
        data = file.read_bytes()
        return replace(dataset, warnings=textfiles.encoding_warnings(data, name)), table.read_rows(data, name, columns)

    def _packed(self, files: ImageFiles, shards: list[str]) -> PackedFiles:
        if isinstance(files, HubFiles):
            version = digest_of({shard: files.listing[shard] for shard in shards})
            return PackedFiles(shards, files.opened, self._folder / version[:16], self._database)
        assert isinstance(files, FolderFiles)
        stats = {str(files.fetch(shard)): files.fetch(shard).stat() for shard in shards}
        version = digest_of({path: [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns] for path, stat in stats.items()})
        return PackedFiles(
            shards, lambda shard: files.fetch(shard).open("rb"), self._folder / version[:16], self._database
        )
