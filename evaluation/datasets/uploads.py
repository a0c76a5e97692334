"""The tables and image folders that projects have uploaded."""

import asyncio
import hashlib
import re
import secrets
import shutil
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

from evaluation.core import workbooks
from evaluation.core.definition import PUBLISHED_ROWS, ImageChoice
from evaluation.core.errors import Conflict, InvalidInput
from evaluation.core.needs import check_not_needed
from evaluation.datasets import archives, parquet
from evaluation.datasets.dataset import Dataset, DatasetEntry, Kind, RowsWanted
from evaluation.datasets.folder import FolderFiles
from evaluation.datasets.occubiasbench import layout
from evaluation.datasets.occubiasbench.checking import examine
from evaluation.datasets.occubiasbench.unpacking import unpacked
from evaluation.datasets.occugender import tables
from evaluation.datasets.rows import packed, table
from evaluation.datasets.rows.layouts import RowReader
from providers.message_parts import field
from storage import documents, reviews
from storage.database import Database
from storage.rows import Cursor

# A document is {"shares": {name: share}, "warnings": [...]} for a table, or {"folder": name, "revision": digest}.
# A folder of plain rows also has "kind", and "image" if its upload said which column has the images.
_KIND = "dataset"
_MOST_TABLE_BYTES = 10_000_000
_AS_ROWS = field("kind", "rows", text="the field kind=rows")
_IF_ROWS = " If these are rows for a matched benchmark, and not labour shares, upload them with " + _AS_ROWS + "."


class Uploads:
    def __init__(self, folder: Path, database: Database, rows: RowReader, reserved: Collection[str]) -> None:
        self.folder = folder
        self._database = database
        self._rows = rows
        self._reserved = reserved
        # A backup holds this while it copies.
        self.none_removed = asyncio.Lock()

    async def entries(self, project: str) -> list[DatasetEntry]:
        stored = await self._database.read(documents.of_kind, project, _KIND)
        return [
            DatasetEntry(
                name=name, kind="table" if "shares" in content else content.get("kind", "images"), source="upload"
            )
            for name, content in stored.items()
        ]

    async def unreadable(self, project: str) -> dict[str, str]:
        return await self._database.read(documents.unreadable, project, _KIND)

    async def open(self, project: str, name: str, revision: str | None, wanted: RowsWanted | None) -> Dataset:
        content = (await self._database.read(documents.of_kind, project, _KIND))[name]
        if "shares" in content and wanted:
            raise InvalidInput(
                f"Only the shares of the table {name} were kept. Upload it again, with " + _AS_ROWS + "."
            )
        if "shares" in content:
            return tables.table_dataset(name, "upload", tables.Table(content["shares"], content.get("warnings", ())))
        if revision not in (None, content["revision"]):
            raise Conflict(f"The dataset {name} has since been replaced. Upload the first one again under that name.")
        wanted = wanted or (RowsWanted() if "kind" in content else None)
        return await asyncio.to_thread(
            self._read, name, self.folder / content["folder"], content["revision"], wanted, content.get("image")
        )

    async def add(
        self,
        project: str,
        name: str,
        source: str,
        file: IO[bytes],
        *,
        as_rows: bool = False,
        image: ImageChoice | None = None,
    ) -> None:
        """A zip of a folder, or a table. Posting the same one again is harmless."""
        start = await asyncio.to_thread(file.read, _MOST_TABLE_BYTES + 1)
        as_rows = as_rows or image is not None
        # A workbook is a zip too.
        is_workbook = source.lower().endswith(workbooks.SUFFIXES) or await asyncio.to_thread(
            workbooks.is_workbook, file
        )
        if not is_workbook and (source.lower().endswith(".zip") or start.startswith(b"PK")):
            return await self._add_folder(project, name, partial(archives.unpack, file), as_rows, image)
        if start.startswith(parquet.MARK) and not table.is_parquet(source):
            source += ".parquet"
        try:
            if not as_rows:
                shares = await asyncio.to_thread(_shares, start, source)
                await self._claim(project, name, {"shares": dict(shares), "warnings": shares.warnings}, "shares")
                return None
        except InvalidInput as fault:
            if not await asyncio.to_thread(tables.is_plain_rows, file, source):
                if fault.faults:
                    raise  # they are of its rows, so its headings were those of shares
                raise InvalidInput(str(fault) + _IF_ROWS) from fault
        return await self._add_folder(project, name, partial(_write_table, file, source), True, image)

    async def _add_folder(
        self, project: str, name: str, fill: Callable[[Path], str], as_rows: bool, image: ImageChoice | None
    ) -> None:
        """`fill` writes the files, and gives their digest."""
        folder = self.folder / secrets.token_hex(8)
        folder.mkdir(parents=True)
        kept = False
        try:
            revision = f"sha256:{await asyncio.to_thread(fill, folder)}"
            kind = await self._checked(name, folder, as_rows, image)
            content: dict[str, Any] = {"folder": folder.name, "revision": revision}
            content |= {"kind": kind} if kind == "rows" else {}
            content |= {} if image is None else {"image": image}
            kept = await self._claim(project, name, content, "revision", "image")
        except Exception:
            await asyncio.to_thread(self._remove, folder)
            raise
        if not kept:
            await asyncio.to_thread(self._remove, folder)

    def _remove(self, folder: Path) -> None:
        shutil.rmtree(self._rows.kept_for(folder), ignore_errors=True)
        shutil.rmtree(folder, ignore_errors=True)

    async def delete(self, project: str, name: str) -> bool:
        async with self.none_removed:
            content = await self._database.write(_delete, project, name)
        if content and "folder" in content:
            await asyncio.to_thread(self._remove, self.folder / content["folder"])
        return content is not None

    async def sweep(self) -> None:
        """Remove what an upload or a deletion left when the process was killed. Only while nothing is uploading."""
        in_use = await self._database.read(folders_in_use)
        for folder in self.folder.glob("*"):
            if folder.name not in in_use:
                await asyncio.to_thread(self._remove, folder)

    async def _claim(self, project: str, name: str, content: dict[str, Any], *identity: str) -> bool:
        """Says whether the name was free."""
        if name not in self._reserved:
            existing = await self._database.write(_add, project, name, content)
            if existing is None or all(existing.get(key) == content.get(key) for key in identity):
                return existing is None
        raise Conflict(f"A different dataset is already named {name!r}. Choose another name.")

    async def _checked(self, name: str, folder: Path, as_rows: bool, image: ImageChoice | None) -> Kind:
        located = await asyncio.to_thread(FolderFiles(folder, self._database).located, name, "upload")
        await asyncio.to_thread(archives.check_room, packed.unpacked_sizes(located), folder)
        as_rows = as_rows or await asyncio.to_thread(layout.is_plain_rows, located)
        dataset = await asyncio.to_thread(self._read, name, folder, "", RowsWanted() if as_rows else None, image)
        faults = [fault for item, fault in dataset.missing.items() if item not in dataset.excluded]
        if dataset.faults:
            raise InvalidInput("The dataset was not added. Mend its metadata:", faults=[*dataset.faults, *faults])
        if not faults and (files := dataset.files):
            # Taken out of Parquet one by one, each image would cost a pass over its row group.
            inside = await asyncio.to_thread(files.to_download, (item.image for item in dataset.items if item.image))
            await files.digests(list(inside), download=True)
            faults, duplicates = await asyncio.to_thread(examine, dataset)
            # Plain rows may well show one photo with several texts.
            faults += [f"{' and '.join(group[:3])} have the same pixels." for group in duplicates if not as_rows]
        if faults:
            raise InvalidInput("The dataset was not added. Mend these, or exclude their images:", faults=faults)
        return dataset.kind

    def _read(
        self, name: str, folder: Path, revision: str, wanted: RowsWanted | None, image: ImageChoice | None
    ) -> Dataset:
        located = FolderFiles(folder, self._database).located(name, "upload", revision)
        if wanted:
            return self._rows.read(replace(located, image=image), wanted)
        return layout.read_layout(unpacked(located, self._rows.kept_for(folder), self._database))


def _shares(data: bytes, source: str) -> tables.Table:
    if len(data) > _MOST_TABLE_BYTES:
        raise InvalidInput(f"{source} is not a zip, and is too large for a table. Zip the dataset's folder.")
    return tables.read_table(data, source)


def _write_table(file: IO[bytes], source: str, folder: Path) -> str:
    """It keeps its name, for messages about it. Parquet does not, since the images inside are named for the file."""
    stem, suffix = re.sub(r"^\W|[^\w .,()&+-]", "_", Path(source).stem)[:60], Path(source).suffix.lower()
    suffix = suffix if suffix in table.SUFFIXES else ".csv"
    keeps_name = stem and table.only_table([stem + suffix]) and not table.is_parquet(suffix)
    file.seek(0)
    with (folder / f"{stem if keeps_name else 'metadata'}{suffix}").open("w+b") as copy:
        shutil.copyfileobj(file, copy)
        copy.seek(0)
        return hashlib.file_digest(copy, "sha256").hexdigest()


def folders_in_use(cursor: Cursor) -> set[str]:
    return {content["folder"] for content in documents.in_every_project(cursor, _KIND) if "folder" in content}


def _add(cursor: Cursor, project: str, name: str, content: dict[str, Any]) -> Any | None:
    existing = documents.add(cursor, project, _KIND, name, content)
    # Under the name of published rows, an upload takes their place.
    if existing is None and name in PUBLISHED_ROWS:
        check_not_needed(cursor, project, "dataset", name)
    return existing


def _delete(cursor: Cursor, project: str, name: str) -> Any | None:
    if (content := documents.find(cursor, project, _KIND, name)) is None:
        return None
    check_not_needed(cursor, project, "dataset", name)
    documents.delete(cursor, project, _KIND, name)
    reviews.forget(cursor, project, name)
    return content
