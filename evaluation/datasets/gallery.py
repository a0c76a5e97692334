"""A dataset's images for its page, so that a reader can check them against their labels before any run."""

from dataclasses import dataclass

from evaluation.core.errors import NotFound
from evaluation.datasets import images
from evaluation.datasets.dataset import Dataset
from evaluation.datasets.names import is_pdf
from evaluation.datasets.reviews import item_named
from storage.records import Item

_AT_ONCE = 24


@dataclass(frozen=True)
class Gallery:
    items: list[Item]
    start: int
    total: int
    # Showing them would download some, or take them out of a large file.
    must_fetch: bool

    @property
    def next_start(self) -> int | None:
        return end if (end := self.start + len(self.items)) < self.total else None


def gallery_of(dataset: Dataset, start: int) -> Gallery:
    """Leaves out the images that are missing or excluded, and PDFs."""
    every = [item for item in dataset.items if _is_shown(dataset, item) and item.name not in dataset.excluded]
    items = every[start : start + _AT_ONCE]
    must_fetch = bool(dataset.files and dataset.files.to_download(str(item.image) for item in items))
    return Gallery(items, start, len(every), must_fetch)


def preview_of(dataset: Dataset, name: str) -> bytes:
    """An image of rows goes by its path, since a row is named for its place."""
    item = _row_with_image(dataset, name) if dataset.kind == "rows" else item_named(dataset, name)
    if not (dataset.files and item.image and _is_shown(dataset, item)):
        raise NotFound(f"The file of {item.name} is missing.")
    return images.preview(dataset.files.fetch(item.image))


def _row_with_image(dataset: Dataset, image: str) -> Item:
    if item := next((item for item in dataset.items if item.image == image), None):
        return item
    raise NotFound(f"The dataset {dataset.name} has no image {image!r}. Its page shows those that it has.")


def _is_shown(dataset: Dataset, item: Item) -> bool:
    return item.image is not None and not is_pdf(item.image) and item.name not in dataset.missing
