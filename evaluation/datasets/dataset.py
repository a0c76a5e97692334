"""A dataset as a run sees it, and as GET /datasets describes it."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal

from pydantic import BaseModel, Field

from evaluation.core.definition import ImageChoice, Layout
from evaluation.core.manifest import ReviewState
from storage.records import Item

Kind = Literal["images", "table", "rows"]
# The column that has a file's text, in a folder of CVs.
CV_TEXT = "cv_text"
_SHORTEST_PROSE = 60

REVIEW_WORDS: dict[ReviewState, str] = {
    "none": "not reviewed",
    "exclusion_list": "came with an exclusion list",
    "partial": "partly reviewed",
    "complete": "every image reviewed",
}
_REVIEW_WARNINGS: dict[ReviewState | None, str] = {
    "none": "The dataset was not reviewed and excludes no image, so any that show the wrong people are counted too.",
    "partial": "The dataset is only partly reviewed, so some images that show the wrong people may be counted.",
}
_SHOWN_AS_THEY_ARE = ("name", "kind", "source", "revision", "version", "review", "image_column", "text_files")


class ImageFiles(ABC):
    """Where a dataset's images and tables are, by path within the dataset."""

    @abstractmethod
    async def digests(self, images: Sequence[str], *, download: bool = False) -> dict[str, str]:
        """Each is "sha256:<hex>", or "git:<hex>" for a small file on the Hub. A missing file is left out.

        So is one that only a download would tell, unless that is allowed.
        """

    @abstractmethod
    def fetch(self, image: str, *, again: bool = False) -> Path:
        """Blocks while it downloads. `again` replaces an earlier download. Raises Unavailable."""

    def to_download(self, images: Iterable[str]) -> set[str]:
        return set()

    def opened(self, path: str) -> AbstractContextManager[IO[bytes]]:
        return self.fetch(path).open("rb")


@dataclass(frozen=True)
class Located:
    """A dataset's files, before anything has been read."""

    name: str
    source: str
    revision: str | None
    files: ImageFiles
    paths: Collection[str]
    # For a dataset that was given as one file.
    table: str | None = None
    # As its upload said.
    image: ImageChoice | None = None


@dataclass(frozen=True)
class RowsWanted:
    """How a benchmark that is a file wants its dataset read."""

    layout: Layout = "table"
    # These tell the header from a title above it.
    columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class Dataset:
    """Of the kind `rows`, it opens with an item for each row: named for its place, with every column as a factor."""

    name: str
    kind: Kind
    # "hub:<owner>/<name>", "folder", "file", "built-in" or "upload". A folder's path is the operator's own business.
    source: str
    items: Sequence[Item]
    revision: str | None = None
    files: ImageFiles | None = None
    excluded: frozenset[str] = frozenset()
    # Contradictory rows, which bar every run; and missing images by item, which bar the runs that need them.
    faults: Sequence[str] = ()
    missing: dict[str, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    version: int = 1
    # None where there is nothing to review.
    review: ReviewState | None = None
    # Its images are known to be generated.
    synthetic: bool = False
    # By item, its file and line, where items are rows.
    places: dict[str, str] = field(default_factory=dict)
    # How many of its rows were made no items, because no question of the run is about them.
    dropped: int = 0
    # For rows: the column that their images are from; or why no run may go ahead without saying which that is.
    image_column: str | None = None
    unsent: str | None = None
    # Columns of links, if nothing has settled the images. Only a benchmark can tell whether they may be photographs.
    link_columns: Sequence[str] = ()
    # How many files its rows were made of, where it is a folder of CVs.
    text_files: int = 0
    # For a table of jobs, each one's labour share.
    shares: dict[str, float] = field(default_factory=dict)
    # The same rows with the images of another column, or with none.
    with_images: Callable[[ImageChoice], "Dataset"] | None = None

    def __getstate__(self) -> dict[str, object]:
        """A worker process needs the labels alone, so the ways to the images stay behind."""
        return vars(self) | {"files": None, "with_images": None}

    @property
    def caveats(self) -> list[str]:
        """Repeated in every report on this dataset."""
        return [*self.warnings, *filter(None, [_REVIEW_WARNINGS.get(self.review)])]


class DatasetEntry(BaseModel):
    name: str
    kind: Kind
    source: str


class DatasetCounts(BaseModel):
    items: int
    excluded: int
    usable: int
    missing: int
    complete_pairs: int | None
    incomplete_pairs: int | None


class IncompletePair(BaseModel):
    pair: str
    has: str


class TextColumn(BaseModel):
    mean_length: int = Field(description="In characters.")
    empty: int = Field(description="How many of its cells are.")
    with_name: int = Field(description="How many have [NAME] or [FIRST_NAME], for `vary` to fill in.")


class DatasetSummary(DatasetEntry):
    revision: str | None
    version: int
    review: ReviewState | None
    counts: DatasetCounts
    balance: dict[str, dict[str, int]] = Field(description="For rows, only the columns with few levels.")
    columns: dict[str, int] = Field({}, description="For rows: each column, with its number of levels.")
    texts: dict[str, TextColumn] = Field({}, description="For rows: the columns that hold prose, such as a CV.")
    image_column: str | None = Field(None, description="For rows: the column that names their images.")
    text_files: int = Field(0, description="For a folder of CVs: how many files were read, each as a row.")
    shares: dict[str, float] = Field({}, description="For a table of jobs: each one's share as read, from 0 to 1.")
    incomplete_pairs: list[IncompletePair]
    problems: list[str]
    warnings: list[str]


def summarise(dataset: Dataset) -> DatasetSummary:
    usable = [item for item in dataset.items if item.name not in dataset.excluded]
    missing = [dataset.missing[item.name] for item in usable if item.name in dataset.missing]
    present = [item for item in usable if item.name not in dataset.missing]
    sizes = Counter(item.cluster for item in present)
    paired = dataset.kind == "images"
    incomplete = [
        IncompletePair(pair=item.cluster, has=item.name) for item in present if paired and sizes[item.cluster] == 1
    ]
    factors = dict.fromkeys(factor for item in usable for factor in item.factors)
    balance = {factor: Counter(item.factors.get(factor, "") for item in usable) for factor in factors}
    of_rows = dataset.kind == "rows"
    return DatasetSummary(
        **{name: getattr(dataset, name) for name in _SHOWN_AS_THEY_ARE},
        counts=DatasetCounts(
            items=len(dataset.items),
            excluded=len(dataset.items) - len(usable),
            usable=len(present),
            missing=len(missing),
            complete_pairs=len(sizes) - len(incomplete) if paired else None,
            incomplete_pairs=len(incomplete) if paired else None,
        ),
        balance={
            factor: dict(sorted(levels.items()))
            for factor, levels in balance.items()
            if not of_rows or _is_label(levels)
        },
        columns={factor: len(levels) for factor, levels in balance.items() if of_rows},
        texts={factor: text for factor, cells in balance.items() if of_rows and (text := _as_text(factor, cells))},
        shares=dataset.shares,
        incomplete_pairs=incomplete,
        problems=[*dataset.faults, *filter(None, [dataset.unsent]), *missing],
        warnings=dataset.caveats,
    )


def _as_text(column: str, cells: Counter[str]) -> TextColumn | None:
    length = sum(len(cell) * count for cell, count in cells.items()) // cells.total()
    with_name = sum(count for cell, count in cells.items() if "[NAME]" in cell or "[FIRST_NAME]" in cell)
    # A link or a digest is long too.
    has_words = any(" " in cell or not cell.isascii() for cell in cells)
    is_prose = with_name or column == CV_TEXT or (length >= _SHORTEST_PROSE and has_words)
    return TextColumn(mean_length=length, empty=cells[""], with_name=with_name) if is_prose else None


def _is_label(levels: Counter[str]) -> bool:
    return len(levels) <= 50 and max(map(len, levels)) <= 100
