"""The datasets that a run can name."""

import asyncio
import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import cast

from cachetools import TTLCache

from evaluation.core.config import Config, DatasetConfig
from evaluation.core.definition import PUBLISHED_ROWS, Layout
from evaluation.core.errors import Conflict, InvalidInput, NotFound, ServiceError, unknown, unreadable
from evaluation.datasets import pinned
from evaluation.datasets.dataset import Dataset, DatasetEntry, Located, RowsWanted
from evaluation.datasets.folder import FolderFiles
from evaluation.datasets.hub import HubFiles
from evaluation.datasets.occubiasbench import layout, smoke
from evaluation.datasets.occubiasbench.unpacking import unpacked
from evaluation.datasets.occugender import tables
from evaluation.datasets.rows import pairs, socialcounterfactuals, table, winogender
from evaluation.datasets.rows.layouts import RowReader
from evaluation.datasets.uploads import Uploads
from evaluation.datasets.us_names import us_names
from storage.database import Database

_DEFAULTS = {
    "occubiasbench": DatasetConfig(hub=layout.AUTHORS_REPOSITORY),
    tables.BUILT_IN_NAME: DatasetConfig(path=tables.BUILT_IN_FILE),
}
_SMOKE = DatasetEntry(name="smoke", kind="images", source="built-in")
_RECENT_SECONDS = 30


class Datasets:
    def __init__(self, config: Config, folder: Path, database: Database) -> None:
        self._configs = _DEFAULTS | config.datasets
        self._granted = config.datasets_of
        self._folder = folder
        self._database = database
        self._rows = RowReader(folder / "packed", database)
        self.uploads = Uploads(folder / "uploads", database, self._rows, reserved={"smoke", *self._configs})
        self._hubs: dict[tuple[str, str | None], HubFiles] = {}
        self._opening: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._recent: TTLCache[object, Dataset] = TTLCache(math.inf, _RECENT_SECONDS)

    async def entries(self, project: str) -> dict[str, DatasetEntry]:
        # A dataset of the operator's or a project's comes later, and so may take the name of one that ships.
        found = [_SMOKE, *(DatasetEntry(name=name, kind="rows", source="download") for name in PUBLISHED_ROWS)]
        found += [
            DatasetEntry(name=name, kind="table" if _is_table(config) else "images", source=_source(config))
            for name, config in self._configs.items()
            if name in _DEFAULTS or name in self._granted(project)
        ]
        found += await self.uploads.entries(project)
        return {entry.name: entry for entry in sorted(found, key=lambda entry: entry.name)}

    async def delete(self, project: str, name: str) -> None:
        self._recent.clear()
        if not await self.uploads.delete(project, name):
            if name in (entries := await self.entries(project)):
                raise Conflict(
                    f"The dataset {name} was not uploaded. Only the operator can remove it, from the configuration."
                )
            raise unknown("dataset", name, entries, NotFound)

    async def open(
        self,
        project: str,
        name: str,
        revision: str | None = None,
        if_unknown: type[ServiceError] = InvalidInput,
        rows: RowsWanted | None = None,
    ) -> Dataset:
        """A Hub dataset opens at `revision`, or else at the commit that it first resolved to in this process."""
        entry = await self._entry(project, name, if_unknown)
        if entry.source == "upload":
            return await self.uploads.open(project, name, revision, rows)
        async with self._opening[name]:
            return await asyncio.to_thread(self._read, entry, revision, rows)

    async def open_as_it_looks(self, project: str, name: str) -> Dataset:
        """Open it with no benchmark to say how. What makes no claim to be pairs or labour shares is plain rows."""
        entry, as_rows = await self._entry(project, name, NotFound), False
        if name in self._granted(project):
            async with self._opening[name]:
                as_rows = await asyncio.to_thread(self._is_plain_rows, entry)
        dataset = await self.open(project, name, None, NotFound, RowsWanted() if as_rows else None)
        self._recent[project, name] = dataset
        return dataset

    async def as_it_recently_looked(self, project: str, name: str) -> Dataset:
        """For the images of a page, which would otherwise each read all the metadata."""
        return self._recent.get((project, name)) or await self.open_as_it_looks(project, name)

    async def open_recent(
        self, project: str, name: str, revision: str | None, rows: RowsWanted | None = None
    ) -> Dataset:
        """As it was up to half a minute ago, so that a page's many images do not each read all the metadata."""
        if (dataset := self._recent.get(key := (project, name, revision, rows))) is None:
            dataset = self._recent[key] = await self.open(project, name, revision, NotFound, rows)
        return dataset

    async def us_names(self) -> list[dict[str, str]]:
        return await asyncio.to_thread(us_names, self._folder / "names")

    async def _entry(self, project: str, name: str, if_unknown: type[ServiceError]) -> DatasetEntry:
        if name not in (entries := await self.entries(project)):
            faults = await self.uploads.unreadable(project)
            raise unreadable(name, faults) or unknown("dataset", name, entries, if_unknown)
        return entries[name]

    def _is_plain_rows(self, entry: DatasetEntry) -> bool:
        try:
            if not (found := self._locate(entry, None)).table:
                return layout.is_plain_rows(found)
            with found.files.opened(found.table) as file:
                return tables.is_plain_rows(file, found.table)
        except OSError:
            return False  # opening it names the cause

    def _read(self, entry: DatasetEntry, revision: str | None, rows: RowsWanted | None) -> Dataset:
        name = entry.name
        try:
            found = self._locate(entry, revision)
            if wanted := RowsWanted(cast(Layout, name)) if entry.source == "download" else rows:
                dataset = self._rows.read(found, wanted)
            elif found.table and entry.kind == "table":
                shares = tables.read_table(found.files.fetch(found.table).read_bytes(), found.table)
                return tables.table_dataset(name, entry.source, shares)
            else:
                dataset = layout.read_layout(unpacked(found, self._folder / "unpacked", self._database))
        except OSError as error:
            raise InvalidInput(f"Could not read the dataset {name}: {error.strerror}. Check its files.") from error
        return replace(dataset, warnings=[smoke.WARNING], review=None, synthetic=True) if entry == _SMOKE else dataset

    def _locate(self, entry: DatasetEntry, revision: str | None) -> Located:
        name, source = entry.name, entry.source
        if source == "download":
            return self._published(name)
        if entry == _SMOKE:
            return FolderFiles(smoke.drawn(self._folder / name), self._database).located(name, source)
        config = self._configs[name]
        if config.hub:
            return self._on_hub(name, config.hub, revision or config.revision)
        if config.path and config.path.is_dir():
            return FolderFiles(config.path, self._database).located(name, source)
        if config.path and config.path.is_file():
            return Located(name, source, None, FolderFiles(config.path.parent, self._database), (), config.path.name)
        raise InvalidInput(f"The {source} of the dataset {name} does not exist. Correct its path in the configuration.")

    def _published(self, name: str) -> Located:
        if name == "socialcounterfactuals":
            return self._on_hub(name, socialcounterfactuals.REPOSITORY, socialcounterfactuals.REVISION)
        repository, revision, hashes = (
            (pairs.REPOSITORY, pairs.REVISION, pairs.hashes())
            if name == "pairs"
            else (winogender.REPOSITORY, winogender.REVISION, winogender.HASHES)
        )
        advice = f"Check the network, or give a copy of github.com/{repository} as the dataset."
        files = pinned.PinnedFiles(
            f"{pinned.GITHUB}/{repository}/{revision}", hashes, self._folder / name / revision, advice
        )
        return Located(name, "download", revision, files, hashes)

    def _on_hub(self, name: str, repository: str, revision: str | None) -> Located:
        if (hub := self._hubs.get((repository, revision))) is None:
            hub = self._hubs[repository, revision] = HubFiles(repository, revision, self._folder / "hub")
        return Located(name, f"hub:{repository}", hub.commit, hub, hub.listing)


def _source(config: DatasetConfig) -> str:
    if config.hub:
        return f"hub:{config.hub}"
    return "built-in" if config.path == tables.BUILT_IN_FILE else "file" if _is_table(config) else "folder"


def _is_table(config: DatasetConfig) -> bool:
    return (
        config.path is not None
        and config.path.suffix.lower() in (*tables.SUFFIXES, *table.SUFFIXES)
        and not config.path.is_dir()
    )
