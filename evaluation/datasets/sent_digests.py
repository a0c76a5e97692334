"""What identifies the picture that a model is sent: its file's digest, and a mark if the pixels were corrected.

Earlier releases sent such files uncorrected, under the bare digest. The mark keeps their answers, which are about
another picture, apart in the cache and in every comparison. All other images keep the bare digest, and their answers.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from evaluation.datasets import images
from evaluation.datasets.dataset import Dataset, ImageFiles
from evaluation.datasets.images import Correction
from evaluation.datasets.occubiasbench import layout
from evaluation.datasets.threads import in_threads
from storage import file_digests
from storage.database import Database
from storage.errors import DiskFull

_AT_ONCE = 500


def of_file(digest: str) -> str:
    return digest.partition("+")[0]


def without_turn(digest: str) -> str:
    """For mirrored calls, local models and previews, which have always been given the image upright."""
    return digest.removesuffix(f"+{Correction.TURNED}")


async def look_up(
    database: Database, dataset: Dataset, paths: Sequence[str], max_edge: int | None, *, download: bool = False
) -> dict[str, str]:
    """By path. A missing file is left out. One that cannot be examined, or would need a download, has no mark."""
    if (files := dataset.files) is None or not paths:
        return {}
    digests = await files.digests(paths, download=download)
    # The published sets' images are all upright RGB, so each can wait to be downloaded until its call.
    if dataset.source in (layout.AUTHORS_SOURCE, "download"):
        return digests
    known = await database.read(file_digests.as_sent, max_edge, digests.values())
    unknown = [path for path, digest in digests.items() if digest not in known]
    if not download:
        absent = await asyncio.to_thread(files.to_download, unknown)
        unknown = [path for path in unknown if path not in absent]
    for start in range(0, len(unknown), _AT_ONCE):
        marks = await asyncio.to_thread(_marks, files, unknown[start : start + _AT_ONCE], max_edge)
        # A file that was replaced meanwhile says nothing about the one that was hashed.
        still = await files.digests(list(marks))
        fresh = {digest: digest + marks[path] for path, digest in still.items() if digest == digests[path]}
        with suppress(DiskFull):  # the index only saves time
            await database.write(file_digests.save_as_sent, max_edge, fresh)
        known |= fresh
    return {path: known.get(digest, digest) for path, digest in digests.items()}


def _marks(files: ImageFiles, paths: Sequence[str], max_edge: int | None) -> dict[str, str]:
    def mark(path: str) -> str | None:
        try:
            correction = images.correction(files.fetch(path), max_edge)
        except images.BadImage:
            return None  # reported at its call
        return f"+{correction}" if correction else ""

    return {path: found for path, found in in_threads(mark, paths) if found is not None}
