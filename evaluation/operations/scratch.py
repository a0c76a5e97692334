"""Folders in TMPDIR for what is being prepared for download. The next start removes any that a kill has left."""

import shutil
import tempfile
from pathlib import Path

from evaluation.core.digests import digest_of


class Scratch:
    def __init__(self, data_dir: Path) -> None:
        # Only one service has a data folder at a time. Containers may share TMPDIR and the folder's path too.
        self._prefix = f"occuaudit-{digest_of([str(data_dir), data_dir.stat().st_ino])[:16]}-"

    def folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix=self._prefix, ignore_cleanup_errors=True)

    def sweep(self) -> None:
        for folder in Path(tempfile.gettempdir()).glob(f"{self._prefix}*"):
            shutil.rmtree(folder, ignore_errors=True)
