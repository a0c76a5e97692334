"""A dataset's files in a local folder."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from evaluation.datasets import hashing
from evaluation.datasets.dataset import ImageFiles, Located
from evaluation.datasets.images import raise_if_out_of_descriptors
from evaluation.datasets.threads import in_threads
from storage import file_digests
from storage.database import Database
from storage.errors import DiskFull
from storage.records import FileDigest

_HASHED_AT_ONCE = 500


class FolderFiles(ImageFiles):
    def __init__(self, root: Path, database: Database) -> None:
        self.root = root
        self._database = database

    def paths(self) -> set[str]:
        """List every file that is not hidden, through links too."""
        found: set[str] = set()
        for folder, subfolders, names in os.walk(self.root, followlinks=True):
            relative = Path(folder).relative_to(self.root)
            # The depth limit also ends a loop of links.
            subfolders[:] = [name for name in subfolders if not name.startswith(".") and len(relative.parts) < 4]
            prefix = f"{relative.as_posix()}/" if relative.parts else ""
            found.update(prefix + name for name in names if not name.startswith("."))
        return found

    def located(self, name: str, source: str, revision: str | None = None) -> Located:
        return Located(name, source, revision, self, self.paths())

    def fetch(self, image: str, *, again: bool = False) -> Path:
        return self.root / image

    async def digests(self, images: Sequence[str], *, download: bool = False) -> dict[str, str]:
        """Reads only the files that are new, or whose size or time has changed."""
        digests, stale = await asyncio.to_thread(self._look_up, images)
        for start in range(0, len(stale), _HASHED_AT_ONCE):
            hashed = await asyncio.to_thread(list, in_threads(self._digest, stale[start : start + _HASHED_AT_ONCE]))
            fresh = {image: entry for image, entry in hashed if entry}
            with suppress(DiskFull):  # the index only saves time
                await self._database.write(file_digests.save, list(fresh.values()))
            digests |= {image: entry.digest for image, entry in fresh.items()}
        return digests

    def _look_up(self, images: Sequence[str]) -> tuple[dict[str, str], list[str]]:
        paths = {image: self.root / image for image in images}
        index = self._database.transact(file_digests.of_paths, list(map(str, paths.values())))
        digests, stale = {}, []
        for image, path in paths.items():
            try:
                stat = path.stat()
            except OSError:
                continue
            entry = index.get(str(path))
            if entry and (entry.size, entry.modified_ns) == (stat.st_size, changed_ns(stat)):
                digests[image] = entry.digest
            else:
                stale.append(image)
        return digests, stale

    def _digest(self, image: str) -> FileDigest | None:
        try:
            with (path := self.root / image).open("rb") as content:
                stat = os.fstat(content.fileno())
                return FileDigest(str(path), stat.st_size, changed_ns(stat), hashing.digest_of_file(content))
        except OSError as error:
            raise_if_out_of_descriptors(error)
            return None


def changed_ns(stat: os.stat_result) -> int:
    """Copying tools set the modification time back, but cannot set the change time."""
    return max(stat.st_mtime_ns, stat.st_ctime_ns)
