"""Unpacking an uploaded zip. Only the layout's own files are written, and only inside the given folder."""

import hashlib
import posixpath
import shutil
import stat
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate
from pathlib import Path, PurePosixPath
from typing import IO

from evaluation.core.digests import digest_of
from evaluation.core.errors import InvalidInput, Unavailable
from evaluation.core.spelling import comparable
from evaluation.datasets import images, names, parquet
from evaluation.datasets.exclusions import EXCLUSION_FILES
from evaluation.datasets.rows import pictures, texts
from evaluation.datasets.rows.table import (
    FIRST_ROWS,
    METADATA_FILES,
    is_parquet,
    is_split,
    only_table,
    read_rows,
    tables_in,
)

MOST_FILES = 50_000
MOST_UNPACKED_BYTES = 30_000_000_000
_MOST_TEXT_BYTES = 200_000_000
_DEEPEST = 4
_BLOCK = 1 << 20


def unpack(archive_file: IO[bytes], folder: Path) -> str:
    """Returns a digest of what was written."""
    try:
        with zipfile.ZipFile(archive_file) as archive:
            written = _write_all(archive, _wanted(archive.infolist(), with_pdfs=False), folder)
            # A PDF that only lies beside the rows, such as their paper, is no part of the dataset or of its digest.
            if any(names.is_pdf(name) for name in archive.namelist()) and _name_pdfs(tables_in(written), folder):
                members = _wanted(archive.infolist(), with_pdfs=True)
                written |= _write_all(archive, {name: members[name] for name in members.keys() - written}, folder)
            return digest_of(written)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        raise InvalidInput(f"This is not a whole zip archive ({error}). Make it again, and upload that.") from error
    except OSError as error:
        raise InvalidInput(f"The archive could not be unpacked: {error.strerror or error}. Check its names.") from error


def _write_all(archive: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo], folder: Path) -> dict[str, str]:
    check_room([sum(member.file_size for member in members.values())], folder)
    return {name: _write(archive, member, folder / name) for name, member in members.items()}


def _name_pdfs(tables: list[str], folder: Path) -> bool:
    """A table's faults are named later, when the whole of it is read."""
    for name in tables[:1]:
        with suppress(InvalidInput), (folder / name).open("rb") as file:
            rows = parquet.first_rows(file, name) if is_parquet(name) else read_rows(file, name, most=FIRST_ROWS)
            return pictures.names_pdfs(rows)
    return False


def check_room(sizes: Iterable[int], folder: Path) -> None:
    """Refuse an upload as soon as the files that would be unpacked add up to too much."""
    # The database needs room too.
    room = 0.9 * shutil.disk_usage(folder).free
    for size in accumulate(sizes):
        if size > MOST_UNPACKED_BYTES:
            raise InvalidInput(f"The upload unpacks to over {MOST_UNPACKED_BYTES // 10**9} GB. Split the dataset.")
        if size > room:
            raise Unavailable("The service's disk has no room for this dataset. Ask the operator to free some.")


def _wanted(members: list[zipfile.ZipInfo], *, with_pdfs: bool) -> dict[str, zipfile.ZipInfo]:
    """By path from the folder that holds the metadata, however deep in the archive that is."""
    if len(members) > MOST_FILES:
        raise InvalidInput(f"The archive has {len(members):,} files, and the limit is {MOST_FILES:,}. Split it.")
    files = [(path, member) for member in members if (path := _path(member))]
    paths = [str(path) for path, _ in files]
    are_cvs, unread = texts.stand_alone(paths), texts.why_unread(paths)
    # Those that give way to a table are written too, so that the dataset can say that they were not read.
    text_files = {path: member for path, member in files if (are_cvs or unread) and texts.is_text(str(path))}
    tables = set() if are_cvs else _tables([path for path, _ in files])
    roots = {path.parent for path in tables}
    if are_cvs:
        texts.check(paths, (member.file_size for member in text_files.values()))
        roots = {PurePosixPath(posixpath.commonpath(path.parent for path, _ in files))}
    if len(roots) > 1 and all(is_split(str(root)) for root in roots):
        roots = {root.parent for root in roots}
    if len(roots) != 1:
        found = f"metadata in {len(roots)} folders" if roots else "no metadata.jsonl or metadata.csv"
        advice = unread or "Zip the one folder that holds the metadata and images/, or only CVs as .txt or .md files."
        raise InvalidInput(f"The archive has {found}. {advice}")
    root, wanted, seen = roots.pop(), {}, set()
    lists = {path for path, _ in files if path.name.lower() in EXCLUSION_FILES}
    # A repository on the Hub has its Parquet files in data/, and its exclusion list above them.
    if tables and root.parent in {path.parent for path in lists} and all(is_parquet(path.name) for path in tables):
        root = root.parent
    folders = {root, *(path.parent for path in tables)}
    for path, member in files:
        name = str(path.relative_to(root)) if path.is_relative_to(root) else ""
        is_image = (names.is_image(name) or (with_pdfs and names.is_pdf(name))) and name.count("/") <= _DEEPEST
        if not (
            is_image or path in tables or (name and path in text_files) or (path in lists and path.parent in folders)
        ):
            continue
        # Parquet may hold the images, and has limits of its own.
        if member.file_size > (limit := images.MOST_BYTES if is_image else _MOST_TEXT_BYTES) and not is_parquet(name):
            raise InvalidInput(f"{name!r} is larger than the limit of {limit // 10**6} MB. Shrink or remove it.")
        if comparable(name) in seen:
            raise InvalidInput(f"The archive holds {name!r} twice. Keep one.")
        seen.add(comparable(name))
        wanted[name] = member
    return wanted


def _tables(paths: list[PurePosixPath]) -> set[PurePosixPath]:
    """The metadata, or else the Parquet files, or else the only table."""
    metadata = {path for path in paths if path.name.lower() in METADATA_FILES}
    shards = {path for path in paths if is_parquet(path.name)}
    return metadata or shards or set(map(PurePosixPath, only_table(map(str, paths))))


def _path(member: zipfile.ZipInfo) -> PurePosixPath | None:
    """None for a folder, and for what operating systems add."""
    name = member.filename
    if not member.flag_bits & 0x800:
        # Many tools write UTF-8 without saying so, and the zip format's own default would garble it.
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    path = PurePosixPath(name.replace("\\", "/"))
    if names.leads_outside(name) or stat.S_ISLNK(member.external_attr >> 16):
        raise InvalidInput(f"{name[:200]!r} is a link, or leads out of the archive. Zip plain files by relative paths.")
    if member.flag_bits & 1:
        raise InvalidInput("The archive is encrypted. Make it again with no password.")
    hidden = any(part.startswith(".") or part == "__MACOSX" for part in path.parts)
    return None if hidden or name.endswith(("/", "\\")) else path


def _write(archive: zipfile.ZipFile, member: zipfile.ZipInfo, target: Path) -> str:
    """zipfile stops at the size that a member declares, so the limits on those sizes hold."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        # The other methods are unpacked with no bound on memory.
        raise InvalidInput("The archive uses an unusual compression method. Make it again with the default, Deflate.")
    target.parent.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256()
    with archive.open(member) as source, target.open("xb") as file:
        while block := source.read(_BLOCK):
            digest.update(block)
            file.write(block)
    return digest.hexdigest()
