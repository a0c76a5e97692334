"""Fixing which pictures a run is about, each time that it starts."""

from dataclasses import replace

from evaluation.core.errors import InvalidInput, Unavailable
from evaluation.core.manifest import Manifest, images_hash
from evaluation.core.run import Halt
from evaluation.datasets import sent_digests
from evaluation.datasets.catalogue import Datasets
from evaluation.datasets.dataset import ImageFiles
from evaluation.runs.target import Target
from storage import plans, results, runs
from storage.database import Database
from storage.rows import Cursor


async def pin_images(database: Database, datasets: Datasets, target: Target, run: int) -> ImageFiles | None:
    """Record the digests of the images that have no answer yet. This is how a replaced file is picked up."""
    manifest = target.manifest
    if manifest.dataset is None or not (pinned := await database.read(plans.images, run)):
        return None
    dataset = await datasets.open(
        target.project, manifest.dataset.name, manifest.dataset.revision, rows=target.benchmark.rows_wanted
    )
    try:
        current = await sent_digests.look_up(database, dataset, list(pinned), manifest.max_image_edge, download=True)
    except Unavailable as error:
        raise Halt("dataset", f"{error} Resume the run to try again.") from error
    if corrected := {
        image: digest for image, digest in current.items() if digest != pinned[image] == sent_digests.of_file(digest)
    }:
        outdated = await database.analyse(_outdated, run, target, corrected)
        await database.write_patiently(_record_digests, run, manifest, corrected, outdated)
    recorded = await database.read(plans.unanswered_images, run)
    if missing := sorted(recorded.keys() - current.keys()):
        raise Halt(
            "dataset",
            f"{len(missing)} of the run's images cannot be read, such as {missing[0]}. Restore them and resume.",
        )
    if changed := {image: current[image] for image, digest in recorded.items() if digest != current[image]}:
        if any(map(recorded.get, changed)) and manifest.dataset.review == "complete":
            manifest.dataset.review = "partial"
            manifest.warnings.append("Some images were replaced during the run, after they had been reviewed.")
        await database.write_patiently(_record_digests, run, manifest, changed, [])
    if target.benchmark.rows and recorded and len(set(current.values())) < len(current):
        await database.analyse(_check_files_differ, run, target)
    return dataset.files


def _check_files_differ(cursor: Cursor, run: int, target: Target) -> None:
    """Planning knew the files by their names alone, and a set's members may have copies of one."""
    assert target.benchmark.rows
    try:
        target.benchmark.rows.fitted(plans.items(cursor, run), list(target.manifest.settings), {})
    except InvalidInput as error:
        raise Halt("dataset", "Some of the files are copies of each other. " + str(error) + " Then resume.") from error


def _outdated(cursor: Cursor, run: int, target: Target, digests: dict[str, str]) -> list[int]:
    """An earlier release sent these images uncorrected. Its answers about other pictures are asked again."""
    return [
        call.position
        for call in plans.load(cursor, run)
        if (digest := digests.get(call.item.image or ""))
        and target.cache_key(call) != target.cache_key(replace(call, item=replace(call.item, digest=digest)))
    ]


def _record_digests(cursor: Cursor, run: int, manifest: Manifest, digests: dict[str, str], outdated: list[int]) -> None:
    assert manifest.dataset is not None
    plans.set_digests(cursor, run, digests)
    results.forget(cursor, run, outdated)
    manifest.dataset.images_hash = images_hash(plans.image_digests(cursor, run))
    runs.set_manifest(cursor, run, manifest.model_dump(mode="json"))
