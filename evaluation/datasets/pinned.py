"""Files that others publish, fetched from one fixed revision when first needed, and checked by their hashes."""

import hashlib
import os
import secrets
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import httpx

from evaluation.core.connections import NETWORK_ERRORS, Route
from evaluation.core.errors import Unavailable
from evaluation.datasets.dataset import ImageFiles

GITHUB = "https://raw.githubusercontent.com"
_ANSWER_SECONDS = 20


class PinnedFiles(ImageFiles):
    def __init__(self, source: str, hashes: Mapping[str, str], folder: Path, advice: str) -> None:
        """`hashes` has each path's SHA-256. `advice` says what to do without the network."""
        self.hashes = hashes
        self._source = source
        self._folder = folder
        self._advice = advice

    async def digests(self, images: Sequence[str], *, download: bool = False) -> dict[str, str]:
        return {image: f"sha256:{self.hashes[image]}" for image in images if image in self.hashes}

    def to_download(self, images: Iterable[str]) -> set[str]:
        return {image for image in images if not (self._folder / image).is_file()}

    def fetch(self, image: str, *, again: bool = False) -> Path:
        file = self._folder / image
        if not again and file.is_file() and self._is_sound(image, file.read_bytes()):
            return file
        route = Route(self._source)
        try:
            answer = httpx.get(f"{self._source}/{image}", timeout=_ANSWER_SECONDS, **route.client_options())
        except NETWORK_ERRORS as error:
            cause = route.blame_proxy(error) or type(error).__name__
            raise Unavailable(f"Could not download {image} ({cause}). {self._advice}") from error
        if not answer.is_success:
            raise Unavailable(f"Could not download {image} (HTTP {answer.status_code}). {self._advice}")
        if not self._is_sound(image, answer.content):
            raise Unavailable(f"The download of {image} does not match its checksum. {self._advice}")
        write_whole(file, answer.content)
        return file

    def _is_sound(self, path: str, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.hashes[path]


def write_whole(file: Path, content: bytes | Iterable[bytes], *, durable: bool = False) -> None:
    """No reader sees a part of it, even if two threads write it at once. A `durable` file outlasts a power cut."""
    file.parent.mkdir(parents=True, exist_ok=True)
    # It is hidden, so that what a kill leaves behind is no part of a dataset.
    partial = file.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("wb") as out:
            out.writelines([content] if isinstance(content, bytes) else content)
            if durable:
                out.flush()
                os.fsync(out.fileno())
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
