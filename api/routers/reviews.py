import asyncio
from typing import Annotated, get_args

from fastapi import Depends, Query, Request, Response
from fastapi.responses import PlainTextResponse

from api.access import Project
from api.dependencies import Limit, Page, PageCursor, TheService
from api.media import MEDIA_TYPES, JsonOrPage, also_as
from api.pages.rendering import PRIVATE, render
from api.routing import resource_router
from evaluation.datasets.dataset import Dataset
from evaluation.datasets.gallery import preview_of
from evaluation.datasets.occubiasbench.design import people_in
from evaluation.datasets.reviews import NewDecision, Reason, Review, Version

router = resource_router("reviews")


async def _dataset(name: str, project: Project, service: TheService) -> Dataset:
    return await service.datasets.open_recent(project, name, None)


TheDataset = Annotated[Dataset, Depends(_dataset)]


@router.get("/datasets/{name}/review", response_model=Review, responses=also_as("html"))
async def get_review(
    request: Request,
    dataset: TheDataset,
    project: Project,
    service: TheService,
    format: JsonOrPage = "json",
    limit: Limit = 100,
    cursor: PageCursor = None,
) -> Review | Response:
    """The pairs and their decisions. The page shows one pair: that at `cursor`, or else the first that is open."""
    review = await service.reviews.queue(project, dataset)
    start = int(cursor or 0)
    if format == "json":
        more = start + limit < len(review.items)
        page = {"items": review.items[start : start + limit], "next_cursor": str(start + limit) if more else None}
        return review.model_copy(update=page)
    waiting = [pair for pair in review.items if any(image.decision is None for image in pair.images)]
    pair = next(iter(waiting if cursor is None else review.items[start:]), None)
    # Someone who is correcting a decided pair expects its neighbour. After the last comes the first that was skipped.
    ahead = waiting if pair in waiting else review.items
    following = next((other.position for other in ahead if pair and other.position > pair.position), None)
    return await render(
        request,
        "review.html",
        review=review,
        pair=pair,
        following=following,
        reasons=get_args(Reason),
        people_in=people_in,
    )


@router.put("/datasets/{name}/review/{image:path}", status_code=204)
async def decide_image(
    dataset: TheDataset, image: str, new: NewDecision, project: Project, service: TheService
) -> None:
    """Saved at once, but no run is affected until a version is made."""
    await service.reviews.decide(project, dataset, image, new)


@router.get("/datasets/{name}/images/{image:path}", response_class=Response, responses=also_as("jpeg"))
async def get_dataset_image(name: str, image: str, project: Project, service: TheService) -> Response:
    """By its name in the review, or for rows, by its path in the dataset."""
    dataset = await service.datasets.as_it_recently_looked(project, name)
    return Response(await asyncio.to_thread(preview_of, dataset, image), 200, PRIVATE, MEDIA_TYPES["jpeg"])


@router.post("/datasets/{name}/versions", status_code=201)
async def add_dataset_version(dataset: TheDataset, project: Project, service: TheService) -> Version:
    """Make the decisions so far a version, which new runs then use. Earlier runs keep theirs."""
    return await service.reviews.publish(project, dataset)


@router.get("/datasets/{name}/versions")
async def list_dataset_versions(dataset: TheDataset, project: Project, service: TheService) -> Page[Version]:
    return Page(items=await service.reviews.versions(project, dataset.name))


@router.get("/datasets/{name}/excluded_images.txt", response_class=PlainTextResponse)
async def get_exclusions(
    dataset: TheDataset,
    project: Project,
    service: TheService,
    version: Annotated[int | None, Query(ge=1, description="Default: the latest.")] = None,
) -> Response:
    """To save beside the dataset's metadata."""
    excluded = (await service.reviews.at_version(project, dataset, version)).excluded
    return PlainTextResponse("".join(f"{name}\n" for name in sorted(excluded)), headers=PRIVATE)
