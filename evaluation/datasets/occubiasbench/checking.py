"""A full inspection of an image folder, before anyone pays for a run on it."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import Field

from evaluation.datasets import images, names
from evaluation.datasets.dataset import Dataset, DatasetSummary, summarise
from evaluation.datasets.folder import FolderFiles
from evaluation.datasets.occubiasbench import layout
from evaluation.datasets.occubiasbench.unpacking import unpacked
from evaluation.datasets.threads import in_threads
from evaluation.statistics.multiple_testing import FALSE_DISCOVERY_RATE, benjamini_hochberg
from storage.database import Database

_FACTORS = ("gender_order", "ethnicity", "age_bucket", "major_group", "occupation")


class Inspection(DatasetSummary):
    unreadable: list[str]
    duplicates: list[list[str]] = Field(description="Groups of images with the same pixels.")
    lopsided: list[str]
    unlisted: list[str] = Field(description="Image files that the metadata does not name.")

    @property
    def sound(self) -> bool:
        return not (self.problems or self.unreadable or self.duplicates)


def inspect(folder: Path) -> Inspection:
    with closing(Database(None)) as database, TemporaryDirectory() as scratch:
        located = FolderFiles(folder, database).located(folder.resolve().name, "folder")
        located = unpacked(located, Path(scratch), database)
        dataset = layout.read_layout(located)
        unreadable, duplicates = examine(dataset)
    return Inspection(
        **dict(summarise(dataset)),
        unreadable=unreadable,
        duplicates=duplicates,
        lopsided=list(_lopsided(dataset)),
        unlisted=sorted(set(filter(names.is_image, located.paths)) - {item.image for item in dataset.items}),
    )


def examine(dataset: Dataset) -> tuple[list[str], list[list[str]]]:
    """Decode each image that a run would send. Returns the faults, and the groups that have the same pixels."""

    def pixels_of(image: str) -> bytes | images.BadImage:
        assert dataset.files is not None
        try:
            return hashlib.sha256(images.content(dataset.files.fetch(image))).digest()
        except images.BadImage as fault:
            return fault

    unused = dataset.excluded | dataset.missing.keys()
    usable = list(dict.fromkeys(item.image for item in dataset.items if item.image and item.name not in unused))
    faults, by_pixels = [], dict[bytes, list[str]]()
    for image, found in in_threads(pixels_of, usable):
        if isinstance(found, images.BadImage):
            faults.append(f"The image {image} " + str(found) + ".")
        else:
            by_pixels.setdefault(found, []).append(image)
    return faults, [group for group in by_pixels.values() if len(group) > 1]


def _lopsided(dataset: Dataset) -> Iterator[str]:
    """Fisher's exact test of each level against the rest, corrected for testing many."""
    from scipy.stats import fisher_exact

    excluded = [item for item in dataset.items if item.name in dataset.excluded]
    if not excluded:
        return
    sizes, lost = (
        Counter((factor, item.factors[factor]) for item in items for factor in _FACTORS)
        for items in (dataset.items, excluded)
    )
    others = {key: (len(excluded) - lost[key], len(dataset.items) - size) for key, size in sizes.items()}
    p_values = {
        key: fisher_exact([[lost[key], sizes[key] - lost[key]], [gone, total - gone]], alternative="greater").pvalue
        for key, (gone, total) in others.items()
        if total
    }
    for key, p in sorted(benjamini_hochberg(p_values).items(), key=lambda entry: entry[1]):
        if p <= FALSE_DISCOVERY_RATE:
            (factor, level), (gone, total) = key, others[key]
            own = f"{lost[key]:,} of {sizes[key]:,} images are excluded ({lost[key] / sizes[key]:.1%})"
            yield f"{factor} {level}: {own}, against {gone / total:.1%} of the others."
