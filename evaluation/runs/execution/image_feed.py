"""A run's images, each fetched and checked just before its own calls."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from cachetools import FIFOCache

from evaluation.core.errors import Unavailable
from evaluation.core.run import Downloads, Halt
from evaluation.datasets import images, sent_digests
from evaluation.datasets.dataset import ImageFiles
from providers.messages import Image
from storage.records import Call
from storage.turns import FairThreads

# So many calls may hold an image while they wait for their turn.
CALLS_AHEAD = 8
# Downloads may stall for minutes, and must not take the threads that pages and plans need.
_THREADS = FairThreads("images", 24, each=8)


class ImageFeed:
    def __init__(self, files: ImageFiles | None, max_edge: int | None) -> None:
        self._files = files
        self._max_edge = max_edge
        self._recent: FIFOCache[tuple[str, bool], asyncio.Future[Image]] = FIFOCache(CALLS_AHEAD)
        self._to_download: set[str] = set()
        self._download_total = 0

    @property
    def downloads(self) -> Downloads | None:
        total = self._download_total
        return Downloads(done=total - len(self._to_download), total=total) if total else None

    async def expect(self, needed: Iterable[str]) -> None:
        if self._files:
            self._to_download = await asyncio.to_thread(self._files.to_download, needed)
            self._download_total = len(self._to_download)

    def start_loading(self, call: Call) -> None:
        if call.image and (key := (call.image, call.mirrored)) not in self._recent:
            self._recent[key] = loading = asyncio.get_running_loop().run_in_executor(_THREADS, self._prepare, call)
            # A run that has stopped never asks for it, and asyncio would log the failure as unheeded.
            loading.add_done_callback(lambda done: done.cancelled() or done.exception())

    async def load(self, call: Call) -> Image | None:
        if call.image is None:
            return None
        self.start_loading(call)
        image = await asyncio.shield(self._recent[call.image, call.mirrored])
        self._to_download.discard(call.image)
        return image

    def _prepare(self, call: Call) -> Image:
        assert self._files and call.item.image
        digest = sent_digests.of_file(call.item.digest or "")
        prepare = partial(images.prepare, digest=digest, mirrored=call.mirrored, max_edge=self._max_edge)
        try:
            with suppress(images.BadImage):
                return prepare(self._files.fetch(call.item.image))
            # A damaged download would otherwise stay in the Hub's cache for good.
            return prepare(self._files.fetch(call.item.image, again=True))
        except Unavailable as error:
            raise Halt("dataset", f"{error} Resume the run to try again.") from error
        except images.BadImage as error:
            raise Halt(
                "dataset",
                f"The image {call.item.image} "
                + str(error)
                + ", and was not sent. Replace the file and resume, or add it to "
                "excluded_images.txt and post the run again; the answers so far are cached.",
            ) from error
