"""The images that a run sent, for people who check its answers."""

import asyncio
from collections.abc import Iterable

from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.errors import NotFound, ServiceError
from evaluation.core.run import stored_manifest
from evaluation.datasets import images, sent_digests
from evaluation.datasets.catalogue import Datasets
from evaluation.datasets.dataset import Dataset
from storage import plans
from storage.database import Database
from storage.records import RunRow


class SentImages:
    def __init__(self, database: Database, datasets: Datasets) -> None:
        self._database = database
        self._datasets = datasets

    async def available(self, run: RunRow, digests: Iterable[tuple[str | None, str | None]]) -> set[str]:
        """Of these images and digests, the images that the run's dataset still has, unchanged."""
        sent = {image: digest for image, digest in digests if image and digest}
        if not sent or (dataset := await self._dataset_of(run)) is None or dataset.files is None:
            return set()
        # An imported run may name any path, so only the dataset's own are looked at.
        own = list({item.image for item in dataset.items if item.image in sent})
        current = await sent_digests.look_up(self._database, dataset, own, stored_manifest(run).max_image_edge)
        return {image for image, digest in current.items() if digest == sent[image]}

    async def preview(self, run: RunRow, position: int) -> bytes:
        """As a JPEG for a screen, flipped and shrunk if the call's image was."""
        if not (calls := await self._database.read(plans.load, run.number, [position])):
            raise NotFound(f"The run has no call at position {position}.")
        item, dataset = calls[0].item, await self._dataset_of(run)
        if not (dataset and dataset.files and item.image in await self.available(run, [(item.image, item.digest)])):
            raise NotFound(
                "That call's image is not here: it had none, it was imported, or the dataset has since changed."
            )
        file = await asyncio.to_thread(dataset.files.fetch, item.image)
        return await asyncio.to_thread(
            images.preview, file, mirrored=calls[0].mirrored, max_edge=stored_manifest(run).max_image_edge
        )

    async def _dataset_of(self, run: RunRow) -> Dataset | None:
        if not (used := stored_manifest(run).dataset):
            return None
        # An upload has only its present files, and their digests say which are the ones that were sent.
        revision = None if used.source == "upload" else used.revision
        try:
            return await self._datasets.open_recent(run.project, used.name, revision, benchmark_of(run).rows_wanted)
        except ServiceError:
            return None
