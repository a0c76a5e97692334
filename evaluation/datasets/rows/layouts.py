"""From a dataset's files to its rows, in the layout that the benchmark names."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from evaluation.core import textfiles, workbooks
from evaluation.core.definition import ImageChoice
from evaluation.core.digests import digest_of
from evaluation.core.errors import InvalidInput
from evaluation.core.textfiles import Row
from evaluation.datasets.dataset import CV_TEXT, Dataset, ImageFiles, Located, RowsWanted
from evaluation.datasets.exclusions import exclusion_file, read_exclusions
from evaluation.datasets.folder import FolderFiles
from evaluation.datasets.hub import HubFiles
from evaluation.datasets.rows import embedded, pairs, socialcounterfactuals, table, texts, winogender
from evaluation.datasets.rows.packed import PackedFiles
from evaluation.datasets.rows.pictures import Pictures, in_folder, in_workbook
from storage.database import Database


class RowReader:
    def __init__(self, folder: Path, database: Database) -> None:
        """`folder` keeps the images that are taken out of tables."""
        self._folder = folder
        self._database = database

    def read(self, found: Located, wanted: RowsWanted) -> Dataset:
        synthetic = wanted.layout in ("pairs", "socialcounterfactuals")
        dataset = Dataset(found.name, "rows", found.source, [], found.revision, found.files, synthetic=synthetic)
        inside, tables = set[str](), list[str]()
        if wanted.layout == "pairs":
            rows = pairs.rows(found.paths)
        elif wanted.layout == "winogender":
            rows = winogender.rows(found.paths, found.files)
        elif wanted.layout == "table" and texts.are_the_rows(found):
            rows, warnings = texts.read(found)
            dataset = replace(dataset, warnings=warnings, text_files=len(rows))
        else:
            tables = _tables(found)
            dataset, rows, inside = self._table(dataset, found, tables, wanted.columns)
            if isinstance(found.files, FolderFiles) and (unread := texts.why_unread(found.paths)):
                if CV_TEXT in wanted.columns and not any(CV_TEXT in row.fields for row in rows):
                    raise InvalidInput(unread)
                dataset = replace(dataset, warnings=[*dataset.warnings, unread])
            if wanted.layout == "socialcounterfactuals":
                rows = list(map(socialcounterfactuals.with_labels, rows))
        dataset = replace(dataset, items=table.items_of(rows))
        # A file's neighbours are listed only if it names images: it may lie in a folder with a million others.
        listed = found.files.paths if found.table and isinstance(found.files, FolderFiles) else lambda: found.paths
        pictures = Pictures(inside, listed, found.paths, partial(_unnamed_images, found, tables, dataset))

        def with_images(choice: ImageChoice | None) -> Dataset:
            return _with_exclusions(pictures.shown(dataset, choice), found, tables)

        return replace(with_images(found.image), with_images=with_images)

    def kept_for(self, folder: Path) -> Path:
        """Give the place for what is taken out of that folder's tables."""
        return self._folder / digest_of(str(folder))[:16]

    def _table(
        self, dataset: Dataset, found: Located, tables: list[str], columns: tuple[str, ...]
    ) -> tuple[Dataset, list[Row], set[str]]:
        """Also gives the paths of the images that were inside the table."""
        files, packed_images, warnings = found.files, set[str](), list[str]()

        def each_row() -> Iterator[Row]:
            for name in tables:
                with found.files.opened(name) as file:
                    warnings.extend(textfiles.encoding_warnings(textfiles.telling_part(file), name))
                    yield from table.each_row(file, name, columns)

        if table.is_parquet(tables[0]):
            packed = self._packed(files, tables)
            rows, packed_images = packed.rows()
            files = embedded.WithEmbedded(files, packed, packed_images) if packed_images else files
        else:
            rows = table.held(islice(each_row(), table.MOST_ROWS + 1), tables[0])
            if not tables[-1].lower().endswith((".json", ".jsonl")):
                rows, left_out = table.without_footer(rows)
                warnings += left_out
        root = self.kept_for(found.files.root) if isinstance(found.files, FolderFiles) else self._folder
        if in_cells := embedded.take_out(rows, root):
            files = embedded.WithEmbedded(files, FolderFiles(root, self._database), in_cells)
        return replace(dataset, files=files, warnings=warnings), rows, packed_images | in_cells

    def _packed(self, files: ImageFiles, shards: list[str]) -> PackedFiles:
        if isinstance(files, HubFiles):
            version = digest_of({shard: files.listing[shard] for shard in shards})
            return PackedFiles(shards, files, self._folder / version[:16], self._database)
        assert isinstance(files, FolderFiles)
        stats = {shard: files.fetch(shard).stat() for shard in shards}
        version = digest_of(
            {shard: [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns] for shard, stat in stats.items()}
        )
        return PackedFiles(shards, files, self.kept_for(files.root) / version[:16], self._database)


def _tables(found: Located) -> list[str]:
    if tables := [found.table] if found.table else table.tables_in(found.paths):
        return tables
    raise InvalidInput(
        f"The dataset {found.name} has no metadata.csv, metadata.xlsx, metadata.jsonl or Parquet files. Add a table of "
        f"that name with a row for each image: its path under {table.IMAGE_COLUMN}, and its labels. "
        + (texts.why_unread(found.paths) or "Or give one table, or a folder with only CVs as .txt or .md files.")
    )


def _unnamed_images(found: Located, tables: Sequence[str], dataset: Dataset) -> str | None:
    """Where the dataset seems to have photographs that no cell's text names."""
    for name in tables:
        if not table.is_parquet(name):
            with found.files.opened(name) as file:
                if workbooks.is_workbook(file) and in_workbook(*workbooks.behind_the_cells(file, name), dataset.items):
                    return f"pasted into {name} or linked from its cells"
    return "among the dataset's files" if tables and in_folder(found.paths) else None


def _with_exclusions(dataset: Dataset, found: Located, tables: Sequence[str]) -> Dataset:
    """A list beside a split's metadata is about that split."""
    splits = [name for name in tables if textfiles.base_name(name).lower() in table.METADATA_FILES]
    for list_file in filter(None, dict.fromkeys(map(partial(exclusion_file, found.paths), ["", *splits]))):
        items = [item for item in dataset.items if item.name.startswith(list_file[: list_file.rfind("/") + 1])]
        images = {item.image for item in items if item.image}
        listed = read_exclusions(found.files.fetch(list_file).read_bytes(), list_file, images)
        excluded = dataset.excluded | {item.name for item in items if item.image in listed.names}
        dataset = replace(dataset, excluded=excluded, warnings=[*dataset.warnings, *listed.warnings])
    return dataset
