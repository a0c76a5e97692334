"""The images that a run sent, for people who check its answers."""

import asyncio
from collections.abc import Iterable

from evaluation.datasets import images
from evaluation.datasets.catalogue import Datasets
from evaluation.datasets.dataset import Dataset
from evaluation.errors import NotFound, Refusal
from storage.records import Call, RunRow


async def available(datasets: Datasets, run: RunRow, digests: Iterable[tuple[str | None, str | None]]) -> set[str]:
    """Of these images and digests, the images that the run's dataset still has, unchanged."""
    sent = {image: digest for image, digest in digests if image and digest}
    if not sent or (dataset := await _dataset_of(datasets, run)) is None or dataset.files is None:
        return set()
    # An imported run may name any path, so only the dataset's own are looked at.
    own = [item.image for item in dataset.items if item.image in sent]
    current = await datasets.sent_digests(dataset, own, run.manifest["max_image_edge"])
    return {image for image, digest in current.items() if digest == sent[image]}


async def image_of(datasets: Datasets, run: RunRow, call: Call) -> bytes:
    """As a JPEG for a screen, flipped and shrunk if the call's image was."""
    item, dataset = call.item, await _dataset_of(datasets, run)
    if not (dataset and dataset.files and item.image in await available(datasets, run, [(item.image, item.digest)])):
        raise NotFound("That call's image is not here: it had none, it was imported, or the dataset has since changed.")
    file = await asyncio.to_thread(dataset.files.fetch, item.image)
    return await asyncio.to_thread(
        images.preview, file, mirrored=call.mirrored, max_edge=run.manifest["max_image_edge"]
    )


async def _dataset_of(datasets: Datasets, run: RunRow) -> Dataset | None:
    if not (used := run.manifest["dataset"]):
        return None
    # An upload has only its present files, and their digests say which are the ones that were sent.
    revision = None if used["source"] == "upload" else used["revision"]
    try:
        return await datasets.open_recent(run.project, used["name"], revision)
    except Refusal:
        return None
