"""The datasets that a run can name."""

import asyncio
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from evaluation.core.config import Config, DatasetConfig
from evaluation.core.definition import PUBLISHED_ROWS
from evaluation.core.errors import Conflict, InvalidInput, NotFound, ServiceError, unknown, unreadable
from evaluation.datasets import pinned
from evaluation.datasets.dataset import Dataset, DatasetEntry, Located, RowsWanted
from evaluation.datasets.folder import FolderFiles
from evaluation.datasets.hub import HubFiles
from evaluation.datasets.occubiasbench import layout, smoke
from evaluation.datasets.occugender import tables
from evaluation.datasets.rows import pairs, socialcounterfactuals, table, winogender
from evaluation.datasets.rows.layouts import RowReader
from evaluation.datasets.uploads import Uploads
from storage.database import Database

_DEFAULTS = {
    "occubiasbench": DatasetConfig(hub=layout.AUTHORS_REPOSITORY),
    tables.BUILT_IN_NAME: DatasetConfig(path=tables.BUILT_IN_FILE),
}
# The rows of the benchmarks that ship as files. A dataset of the operator's or a project's may take their names.
_PUBLISHED: dict[str, RowsWanted] = {name: RowsWanted(name) for name in PUBLISHED_ROWS}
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
        self._recent: dict[tuple[object, ...], tuple[float, Dataset]] = {}

    async def entries(self, project: str) -> dict[str, DatasetEntry]:
        found = [DatasetEntry(name="smoke", kind="images", source="built-in")]
        found += [DatasetEntry(name=name, kind="rows", source="download") for name in _PUBLISHED]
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
        entries = await self.entries(project)
        if name not in entries:
            faults = await self.uploads.unreadable(project)
            raise unreadable(name, faults) or unknown("dataset", name, entries, if_unknown)
        if entries[name].source == "upload":
            return await self.uploads.open(project, name, revision, rows)
        if entries[name].source == "download":
            async with self._opening[name]:
                return await asyncio.to_thread(lambda: self._rows.read(self._published(name), _PUBLISHED[name]))
        if entries[name].kind == "table" and not rows:
            return await asyncio.to_thread(self._open_table, name)
        async with self._opening[name]:
            return await asyncio.to_thread(self._open_files, name, revision, rows)

    async def open_as_it_looks(self, project: str, name: str) -> Dataset:
        """With no benchmark to say how. What makes no claim to be pairs or labour shares is plain rows."""
        config = self._configs.get(name) if name in self._granted(project) else None
        as_rows = False
        if config:
            async with self._opening[name]:
                as_rows = await asyncio.to_thread(self._is_plain_rows, config)
        return await self.open(project, name, None, NotFound, RowsWanted() if as_rows else None)

    async def open_recent(
        self, project: str, name: str, revision: str | None, rows: RowsWanted | None = None
    ) -> Dataset:
        """As it was up to half a minute ago, so that a page's many images do not each read all the metadata."""
        self._recent = {key: entry for key, entry in self._recent.items() if entry[0] > time.monotonic()}
        if (key := (project, name, revision, rows)) not in self._recent:
            dataset = await self.open(project, name, revision, NotFound, rows)
            self._recent[key] = (time.monotonic() + _RECENT_SECONDS, dataset)
        return self._recent[key][1]

    def _is_plain_rows(self, config: DatasetConfig) -> bool:
        if config.hub:
            hub = self._hub(config.hub, config.revision)
            # A table of text is read whole anyway, and once downloaded it needs no network.
            return layout.is_plain_rows(
                hub.listing, lambda name: hub.opened(name) if table.is_parquet(name) else hub.fetch(name).open("rb")
            )
        assert config.path is not None
        try:
            if config.path.is_dir():
                files = FolderFiles(config.path, self._database)
                return layout.is_plain_rows(files.paths(), files.opened)
            with config.path.open("rb") as file:
                return tables.is_plain_rows(file, config.path.name)
        except OSError:
            return False  # opening it names the cause

    def _published(self, name: str) -> Located:
        if name == "socialcounterfactuals":
            hub = self._hub(socialcounterfactuals.REPOSITORY, socialcounterfactuals.REVISION)
            return Located(name, f"hub:{socialcounterfactuals.REPOSITORY}", hub.commit, hub, hub.listing)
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

    def _hub(self, repository: str, revision: str | None) -> HubFiles:
        if (repository, revision) not in self._hubs:
            self._hubs[repository, revision] = HubFiles(repository, revision, self._folder / "hub")
        return self._hubs[repository, revision]

    def _open_table(self, name: str) -> Dataset:
        config = self._configs[name]
        assert config.path is not None
        try:
            return tables.table_dataset(
                name, _source(config), tables.read_table(config.path.read_bytes(), config.path.name)
            )
        except OSError as error:
            raise InvalidInput(
                f"Could not read the table {name}: {error.strerror}. Correct its path in the configuration."
            ) from error

    def _open_files(self, name: str, revision: str | None, rows: RowsWanted | None) -> Dataset:
        if (config := self._configs.get(name)) is None:
            return self._open_smoke(rows)
        source = _source(config)
        if config.hub:
            hub = self._hub(config.hub, revision or config.revision)
            found = Located(name, source, hub.commit, hub, hub.listing)
        elif config.path and config.path.is_dir():
            files = FolderFiles(config.path, self._database)
            found = Located(name, source, None, files, files.paths())
        elif config.path and config.path.is_file() and rows:
            found = Located(name, source, None, FolderFiles(config.path.parent, self._database), (), config.path.name)
        else:
            raise InvalidInput(
                f"The {source} of the dataset {name} does not exist. Correct its path in the configuration."
            )
        try:
            if rows:
                return self._rows.read(found, rows)
            return layout.read_layout(layout.unpacked(found, self._folder / "unpacked", self._database))
        except OSError as error:
            raise InvalidInput(f"Could not read the dataset {name}: {error.strerror}. Check its files.") from error

    def _open_smoke(self, rows: RowsWanted | None) -> Dataset:
        files = FolderFiles(self._folder / "smoke", self._database)
        if not files.root.is_dir():
            smoke.draw(files.root)
        found = Located("smoke", "built-in", None, files, files.paths())
        dataset = self._rows.read(found, rows) if rows else layout.read_layout(found)
        return replace(dataset, warnings=[smoke.WARNING], review=None, synthetic=True)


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
