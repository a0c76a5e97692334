"""The tables and image folders that projects have uploaded."""

import asyncio
import secrets
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import IO, Any

from evaluation.core.errors import Conflict, InvalidInput
from evaluation.core.run import stored_request
from evaluation.datasets import archives
from evaluation.datasets.dataset import Dataset, DatasetEntry
from evaluation.datasets.folder import FolderFiles
from evaluation.datasets.occubiasbench import layout
from evaluation.datasets.occubiasbench.checking import examine
from evaluation.datasets.occugender import tables
from storage import documents, reviews, runs
from storage.database import Database
from storage.rows import Cursor

# A document is {"shares": {name: share}, "warnings": [...]} for a table, or {"folder": name, "revision": digest}.
_KIND = "dataset"


class Uploads:
    def __init__(self, folder: Path, database: Database, reserved: Collection[str]) -> None:
        self.folder = folder
        self._database = database
        self._reserved = reserved
        # A backup holds this while it copies.
        self.none_removed = asyncio.Lock()

    async def entries(self, project: str) -> list[DatasetEntry]:
        stored = await self._database.read(documents.of_kind, project, _KIND)
        return [
            DatasetEntry(name=name, kind="table" if "shares" in content else "images", source="upload")
            for name, content in stored.items()
        ]

    async def open(self, project: str, name: str, revision: str | None) -> Dataset:
        content = (await self._database.read(documents.of_kind, project, _KIND))[name]
        if "shares" in content:
            return tables.table_dataset(name, "upload", tables.Table(content["shares"], content.get("warnings", ())))
        if revision not in (None, content["revision"]):
            raise Conflict(f"The dataset {name} has since been replaced. Upload the first one again under that name.")
        return await asyncio.to_thread(self._read, name, self.folder / content["folder"], content["revision"])

    async def add_table(self, project: str, name: str, table: tables.Table) -> None:
        """Posting the same one again is harmless, here and in `add_images`."""
        await self._claim(project, name, {"shares": dict(table), "warnings": table.warnings}, "shares")

    async def add_images(self, project: str, name: str, archive: IO[bytes]) -> None:
        folder = self.folder / secrets.token_hex(8)
        folder.mkdir(parents=True)
        kept = False
        try:
            revision = await asyncio.to_thread(self._unpack, name, archive, folder)
            kept = await self._claim(project, name, {"folder": folder.name, "revision": revision}, "revision")
        except Exception:
            await asyncio.to_thread(shutil.rmtree, folder)
            raise
        if not kept:
            await asyncio.to_thread(shutil.rmtree, folder)

    async def delete(self, project: str, name: str) -> bool:
        async with self.none_removed:
            content = await self._database.write(_delete, project, name)
        if content and "folder" in content:
            await asyncio.to_thread(shutil.rmtree, self.folder / content["folder"], ignore_errors=True)
        return content is not None

    async def sweep(self) -> None:
        """Remove what an upload or a deletion left when the process was killed. Only while nothing is uploading."""
        in_use = await self._database.read(folders_in_use)
        for folder in self.folder.glob("*"):
            if folder.name not in in_use:
                await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    async def _claim(self, project: str, name: str, content: dict[str, Any], identity: str) -> bool:
        """Says whether the name was free."""
        if name not in self._reserved:
            existing = await self._database.write(documents.add, project, _KIND, name, content)
            if existing is None or existing.get(identity) == content[identity]:
                return existing is None
        raise Conflict(f"A different dataset is already named {name!r}. Choose another name.")

    def _unpack(self, name: str, archive: IO[bytes], folder: Path) -> str:
        revision = f"sha256:{archives.unpack(archive, folder)}"
        dataset = self._read(name, folder, revision)
        faults = [fault for image, fault in dataset.missing.items() if image not in dataset.excluded]
        if dataset.faults:
            raise InvalidInput("The dataset was not added. Mend its metadata:", faults=[*dataset.faults, *faults])
        if not faults:
            faults, duplicates = examine(dataset)
            faults += [f"{' and '.join(group[:3])} have the same pixels." for group in duplicates]
        if faults:
            raise InvalidInput("The dataset was not added. Mend these, or exclude their images:", faults=faults)
        return revision

    def _read(self, name: str, folder: Path, revision: str) -> Dataset:
        files = FolderFiles(folder, self._database)
        return layout.read_layout(name, "upload", revision, files.paths(), files)


def folders_in_use(cursor: Cursor) -> set[str]:
    return {content["folder"] for content in documents.in_every_project(cursor, _KIND) if "folder" in content}


def _delete(cursor: Cursor, project: str, name: str) -> Any | None:
    if (content := documents.of_kind(cursor, project, _KIND).get(name)) is None:
        return None
    for run in runs.unfinished(cursor) if "folder" in content else ():
        if (run.project, stored_request(run).dataset) == (project, name):
            raise Conflict(f"The run {run.id} is reading this dataset. Wait for it, or cancel it.")
    documents.delete(cursor, project, _KIND, name)
    reviews.forget(cursor, project, name)
    return content
