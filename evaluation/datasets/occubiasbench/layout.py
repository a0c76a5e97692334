"""The release's layout, which a Hub repository and a folder share: metadata, images/ and an exclusion list."""

from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from evaluation.core import workbooks
from evaluation.core.errors import InvalidInput
from evaluation.core.tables import having, lacks_header
from evaluation.core.textfiles import base_name
from evaluation.datasets import names, parquet
from evaluation.datasets.dataset import Dataset, Located
from evaluation.datasets.exclusions import Exclusions, exclusion_file, read_exclusions
from evaluation.datasets.folder import changed_ns
from evaluation.datasets.occubiasbench.metadata import NAME_FIELDS, Metadata, claims_a_pair, read_metadata
from evaluation.datasets.rows import pictures, table, texts
from storage.records import Item

AUTHORS_REPOSITORY = "UMUTeam/OccuBiasBench"
AUTHORS_SOURCE = f"hub:{AUTHORS_REPOSITORY}"
METADATA_FILES = [name for name in table.METADATA_FILES if not table.is_parquet(name)]


def is_plain_rows(located: Located) -> bool:
    """Whether the folder's rows make no claim to show pairs. If they do, their faults are this layout's to name."""
    if texts.are_the_rows(located):
        return True
    if not (tables := table.tables_in(located.paths)):
        return bool(texts.why_unread(located.paths))
    name = tables[0]
    with located.files.opened(name) as file:
        try:
            rows = parquet.first_rows(file, name) if table.is_parquet(name) else table.read_rows(file, name)
        except InvalidInput:
            return workbooks.is_workbook(file) and lacks_header(file, name, having(NAME_FIELDS))
    # A table of another name that says nothing about the images beside it is a stray, and their metadata is missing.
    is_metadata = base_name(name).lower() in table.METADATA_FILES
    if not is_metadata and any(map(names.is_image, located.paths)) and not pictures.names_images(rows):
        return False
    return bool(rows) and not any(map(claims_a_pair, rows))


def read_layout(located: Located) -> Dataset:
    files, paths = located.files, located.paths
    metadata_file = _metadata_file(located.name, paths)
    path = files.fetch(metadata_file)
    stat = path.stat()
    metadata, items, missing = _with_files(path, metadata_file, frozenset(paths), stat.st_size, changed_ns(stat))
    listed = Exclusions()
    if list_file := exclusion_file(paths, metadata_file) or exclusion_file(paths):
        listed = read_exclusions(files.fetch(list_file).read_bytes(), list_file, metadata.items, metadata.paths)
    return Dataset(
        located.name,
        "images",
        located.source,
        items,
        located.revision,
        files,
        excluded=listed.names,
        faults=metadata.faults,
        missing=missing,
        warnings=[*metadata.warnings, *listed.warnings],
        review="exclusion_list" if listed.names else "none",
        synthetic=metadata.generated or located.source == AUTHORS_SOURCE,
    )


def _metadata_file(name: str, paths: Collection[str]) -> str:
    found = [top] if (top := names.first_of(METADATA_FILES, paths)) else table.metadata_below(paths)
    if len(found) != 1:
        has = " and ".join(found) or "no metadata.jsonl, metadata.csv, metadata.xlsx or Parquet files"
        raise InvalidInput(
            f"The dataset {name} has {has}. Point it at the one folder that holds the metadata and images/."
        )
    return found[0]


def _stated_file(item: Item, paths: Collection[str], folder: str) -> list[str]:
    return [path for path in (f"{folder}{item.image}", f"{folder}images/{item.image}") if path in paths][:1]


def _why_not(item: Item, found: list[str]) -> str:
    if found:
        return f"could be any of {', '.join(found)}"
    if "." in item.name and not names.is_image(item.name):
        return f"is not a {names.FORMAT_NAMES} file, by its name. Convert it to one of those formats"
    return "is missing"


@lru_cache(maxsize=8)
def _with_files(
    file: Path, metadata_file: str, paths: frozenset[str], *_unchanged_since: int
) -> tuple[Metadata, list[Item], dict[str, str]]:
    """Read the metadata, and give its items with their files, and by name why the others have none."""
    metadata = read_metadata(file.read_bytes(), metadata_file)
    items, missing, folder = [], {}, metadata_file.removesuffix(base_name(metadata_file))
    stated = {item.name: _stated_file(item, paths, folder) for item in metadata.items.values()}
    # Most datasets have every file where its row says, and need no search.
    searched = {} if all(stated.values()) else {path: path for path in paths}
    finder = names.Finder(searched, names.telling_folders(metadata.items))
    for item in metadata.items.values():
        if not (found := stated[item.name]):
            # A namesake that lacks the folders in the item's name is another image.
            own = names.parts(item.name)
            found = [path for path in finder.find(metadata.paths[item.name]) if names.parts(path)[: len(own)] == own]
        if len(found) != 1:
            missing[item.name] = f"{metadata.places[item.name]}: the image {item.image} {_why_not(item, found)}."
        items.append(replace(item, image=found[0]) if len(found) == 1 else item)
    return metadata, items, missing
