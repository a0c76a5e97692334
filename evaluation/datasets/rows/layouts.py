"""From a dataset's files to its rows, in the layout that the benchmark names."""

import shutil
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
        paths = found.paths
        if wanted.layout == "pairs":
            rows = pairs.rows(paths)
        elif wanted.layout == "winogender":
            rows = winogender.rows(paths, found.files)
        elif wanted.layout == "socialcounterfactuals":
            dataset, rows, paths = self._table(dataset, found, ())
            rows = list(map(socialcounterfactuals.with_labels, rows))
        else:
            dataset, rows, paths = self._table(dataset, found, wanted.columns)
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

    def forget(self, folder: Path) -> None:
        """Remove what was taken out of that folder's Parquet files."""
        shutil.rmtree(self._kept_for(folder), ignore_errors=True)

    def _table(
        self, dataset: Dataset, found: Located, columns: tuple[str, ...]
    ) -> tuple[Dataset, list[Row], Collection[str]]:
        """Also gives the paths among which the rows' images are to be found."""
        if not (tables := [found.table] if found.table else table.tables_in(found.paths)):
            raise InvalidInput(
                f"The dataset {found.name} has no metadata.csv, metadata.jsonl or Parquet files. Add a table of that "
                f"name with a row for each image: its path under {table.IMAGE_COLUMN}, and its labels."
            )
        if table.is_parquet(name := tables[0]):
            packed = self._packed(found.files, tables)
            rows, inside = packed.rows()
            if inside:
                return replace(dataset, files=packed), rows, inside
        else:
            with found.files.fetch(name).open("rb") as file:
                rows = table.read_rows(file, name, columns)
                dataset = replace(dataset, warnings=textfiles.encoding_warnings(textfiles.telling_part(file), name))
        # A file's neighbours are listed only if it names images: it may lie in a folder with a million others.
        if found.table and isinstance(found.files, FolderFiles) and table.names_images(rows):
            return dataset, rows, found.files.paths()
        return dataset, rows, found.paths

    def _packed(self, files: ImageFiles, shards: list[str]) -> PackedFiles:
        if isinstance(files, HubFiles):
            version = digest_of({shard: files.listing[shard] for shard in shards})
            return PackedFiles(shards, files.opened, self._folder / version[:16], self._database)
        assert isinstance(files, FolderFiles)
        stats = {shard: files.fetch(shard).stat() for shard in shards}
        version = digest_of(
            {shard: [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns] for shard, stat in stats.items()}
        )
        return PackedFiles(shards, files.opened, self._kept_for(files.root) / version[:16], self._database)

    def _kept_for(self, folder: Path) -> Path:
        return self._folder / digest_of(str(folder))[:16]
