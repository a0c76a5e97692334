"""A backup is a zip of what a data folder cannot fetch again: the database, and the uploaded images."""

import asyncio
import shutil
import tempfile
import zipfile
import zlib
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from evaluation.core.errors import InvalidInput
from evaluation.datasets.uploads import Uploads, folders_in_use
from evaluation.operations.readability import Readability
from evaluation.operations.restores import Restore, hold
from storage.database import FILE_NAME, Database


def restore(backup: Path, data_dir: Path) -> Restore:
    """Into a folder that is new or empty. The database moves in last, so a failure leaves nothing that would start."""
    if data_dir.exists() and any(entry.name != "lost+found" for entry in data_dir.iterdir()):
        raise InvalidInput(f"{data_dir} is not empty, and a restore overwrites nothing. Choose another --data-dir.")
    data_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=data_dir) as scratch:
        try:
            with zipfile.ZipFile(backup) as archive:
                if FILE_NAME not in archive.namelist():
                    raise InvalidInput(f"{backup} is not an OccuAudit backup: it holds no {FILE_NAME}.")
                backed_up_at = _time_of(archive)
                archive.extractall(scratch)
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
            raise InvalidInput(f"{backup} is damaged, or is no backup ({error}). Use another copy.") from error
        with closing(Database(Path(scratch) / FILE_NAME, checks=Readability())) as database:
            held = database.transact(hold, backed_up_at)
        for entry in sorted(Path(scratch).iterdir(), key=lambda entry: entry.name == FILE_NAME):
            shutil.move(entry, data_dir)
    return held


def _time_of(archive: zipfile.ZipFile) -> datetime:
    """Earlier releases wrote no comment. A zip's own times have no zone, so those are read in this machine's."""
    entry = archive.getinfo(FILE_NAME)
    if entry.comment:
        return datetime.fromisoformat(entry.comment.decode())
    return datetime(*entry.date_time).astimezone(UTC)


async def back_up(database: Database, uploads: Uploads, data_dir: Path, file: Path) -> None:
    async with uploads.none_removed:
        await asyncio.to_thread(_write, database, uploads.folder, data_dir, file)


def _write(database: Database, uploads: Path, data_dir: Path, file: Path) -> None:
    copy, moment = file.with_name(FILE_NAME), datetime.now(UTC)
    database.copy_to(copy)
    with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        archive.write(copy, FILE_NAME, zipfile.ZIP_DEFLATED, compresslevel=1)
        archive.getinfo(FILE_NAME).comment = moment.isoformat().encode()
        for name in database.transact(folders_in_use):
            for image in (uploads / name).rglob("*"):
                archive.write(image, image.relative_to(data_dir))
