"""A project's review of a dataset's images. Its decisions reach runs only as a numbered version."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from evaluation.core.errors import Conflict, InvalidInput, NotFound
from evaluation.core.inputs import Strict
from evaluation.core.manifest import ReviewState
from evaluation.core.spelling import comparable
from evaluation.datasets import names, sent_digests
from evaluation.datasets.dataset import Dataset
from evaluation.datasets.occubiasbench import design
from evaluation.datasets.occubiasbench.checking import examine
from storage import reviews
from storage.database import Database
from storage.records import Item, ReviewDecision

# A review is of no one run. At this size every image that a run could send is examined.
_ANY_SIZE = 1024

Reason = Literal[
    "number_of_people",
    "artefacts",
    "demographic_mismatch",
    "apparent_age",
    "occupation",
    "gender_arrangement",
    "visual_disparity",
    "other",
]


class NewDecision(Strict):
    decision: Literal["accept", "exclude"]
    reason: Reason | None = None

    @model_validator(mode="after")
    def _reason_fits(self) -> Self:
        if (self.decision == "exclude") != (self.reason is not None):
            raise ValueError("an exclusion needs a reason, and an acceptance takes none")
        return self


class ReviewedImage(BaseModel):
    name: str
    factors: dict[str, str]
    decision: Literal["accept", "exclude"] | None
    reason: Reason | None = Field(description="Null for an image that the dataset's own list excludes.")
    disputed: int = Field(
        description="Answers of `perception` runs that did not find the people where the labels put them."
    )
    missing: bool


class ReviewedPair(BaseModel):
    position: int
    images: list[ReviewedImage]


class Review(BaseModel):
    dataset: str
    version: int
    images: int
    decided: int
    unpublished: int = Field(description="Decisions that the next version will hold.")
    items: list[ReviewedPair] = Field(description="The most disputed first.")
    next_cursor: str | None = None


class Version(BaseModel):
    version: int
    created_at: datetime | None = Field(description="Null for version 1, which is the dataset as it came.")
    decisions: int = Field(description="Those that this version added or changed.")


class Reviews:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def versions(self, project: str, name: str) -> list[Version]:
        published = await self._database.read(reviews.versions, project, name)
        return [Version(version=1, created_at=None, decisions=0), *map(Version.model_validate, published)]

    async def at_version(self, project: str, dataset: Dataset, version: int | None = None) -> Dataset:
        """The dataset with the decisions up to a version, by default the latest."""
        latest = (await self.versions(project, dataset.name))[-1].version
        if version is None and (waiting := await self._database.read(reviews.unpublished, project, dataset.name)):
            warning = (
                f"Version {latest} of the dataset {dataset.name} leaves out {waiting:,} of its review's decisions. "
                "Runs ignore those until a version is made, on the review's page."
            )
            dataset = replace(dataset, warnings=[*dataset.warnings, warning])
        if (version := version or latest) > latest:
            raise InvalidInput(f"The dataset {dataset.name} has no version {version}. Its latest is {latest}.")
        if version == 1:
            return dataset
        decisions = await self._standing(project, dataset, version)
        accepted = {name for name, decision in decisions.items() if decision.reason is None}
        excluded = (dataset.excluded | decisions.keys()) - accepted
        open_items = sum(item.name not in decisions and item.name not in excluded for item in dataset.items)
        # A list that holds only this review's exclusions is its export, and no sign of an earlier review.
        came_reviewed = dataset.excluded - {name for name, decision in decisions.items() if decision.reason}
        review: ReviewState = "complete" if not open_items else "exclusion_list" if came_reviewed else "partial"
        return replace(dataset, version=version, excluded=excluded, review=review if dataset.review else None)

    async def queue(self, project: str, dataset: Dataset) -> Review:
        """Every pair, with the decisions that are not yet published."""
        version = (await self.versions(project, dataset.name))[-1].version
        decisions = await self._standing(project, _of_images(dataset), version + 1)
        disputes = Counter[tuple[str, str]]()
        for (name, digest), count in (
            await self._database.analyse(reviews.disputes, project, dataset.name, design.DISPUTING)
        ).items():
            disputes[name, sent_digests.without_turn(digest)] += count
        digests = await self._digests(dataset, {name for name, _ in disputes})
        pairs: dict[str, list[ReviewedImage]] = {}
        for item in sorted(dataset.items, key=design.order_of):
            made = decisions.get(item.name)
            excluded = made.reason is not None if made else item.name in dataset.excluded
            pairs.setdefault(item.cluster, []).append(
                ReviewedImage.model_validate(
                    {
                        "name": item.name,
                        "factors": item.factors,
                        "decision": "exclude" if excluded else "accept" if made else None,
                        "reason": made and made.reason,
                        "disputed": disputes.get((item.name, digests.get(item.name, "")), 0),
                        "missing": item.name in dataset.missing,
                    }
                )
            )
        ordered = sorted(pairs.values(), key=lambda pair: -sum(image.disputed for image in pair))
        return Review(
            dataset=dataset.name,
            version=version,
            images=len(dataset.items),
            decided=sum(image.decision is not None for pair in ordered for image in pair),
            unpublished=sum(decision.version > version for decision in decisions.values()),
            items=[ReviewedPair(position=position, images=pair) for position, pair in enumerate(ordered)],
        )

    async def decide(self, project: str, dataset: Dataset, image: str, new: NewDecision) -> None:
        item = item_named(dataset, image)
        digest = (await self._digests(dataset, {item.name}, download=new.decision == "accept")).get(item.name)
        if digest is None and new.decision == "accept":
            raise Conflict(f"The file of {item.name} is missing, so it can only be excluded.")
        if new.decision == "accept" and item.name in dataset.excluded:
            # No check has decoded it, and a run would pause at it.
            unreadable, _ = await asyncio.to_thread(examine, replace(dataset, items=[item], excluded=frozenset()))
            if unreadable:
                raise Conflict(f"{unreadable[0]} It can only be excluded.")
        await self._database.write(reviews.decide, project, dataset.name, item.name, digest, new.reason)

    async def publish(self, project: str, dataset: Dataset) -> Version:
        if not await self._database.write(reviews.publish, project, dataset.name):
            raise Conflict("No image has been accepted or excluded since the latest version. Review some first.")
        return (await self.versions(project, dataset.name))[-1]

    async def _standing(self, project: str, dataset: Dataset, version: int) -> Mapping[str, ReviewDecision]:
        """An acceptance is of the pixels that were seen, so it lapses if the file changes."""
        decisions = _by_present_name(dataset, await self._database.read(reviews.up_to, project, dataset.name, version))
        digests = await self._digests(dataset, {name for name, made in decisions.items() if made.reason is None})
        return {name: made for name, made in decisions.items() if made.reason or digests.get(name) == made.digest}

    async def _digests(self, dataset: Dataset, wanted: set[str], *, download: bool = False) -> dict[str, str]:
        present = wanted - dataset.missing.keys()
        images = {str(item.image): item.name for item in dataset.items if item.name in present}
        found = await sent_digests.look_up(self._database, dataset, list(images), _ANY_SIZE, download=download)
        return {images[image]: sent_digests.without_turn(digest) for image, digest in found.items()}


def _by_present_name(dataset: Dataset, decisions: Mapping[str, ReviewDecision]) -> Mapping[str, ReviewDecision]:
    """A name changes when its accents are saved in the other form, or when a namesake comes or goes."""
    present = {item.name: str(item.image) for item in dataset.items}
    if decisions.keys() <= present.keys():
        return decisions
    finder = names.Finder(present, names.telling_folders([*present, *decisions]))
    renamed: dict[str, ReviewDecision] = {}
    for name, made in sorted(decisions.items(), key=lambda entry: (entry[1].version, entry[0] in present)):
        found = [name] if name in present else finder.find(name)
        renamed |= dict.fromkeys(found or [name], made)
    return renamed


def item_named(dataset: Dataset, name: str) -> Item:
    for item in _of_images(dataset).items:
        if comparable(item.name) == comparable(name):
            return item
    raise NotFound(f"The dataset {dataset.name} has no image {name!r}. Its review lists the names.")


def _of_images(dataset: Dataset) -> Dataset:
    if dataset.kind != "images":
        raise NotFound(f"The dataset {dataset.name} is a table, and has no images to review.")
    return dataset
