import asyncio
from typing import Literal

from fastapi import Request, Response
from pydantic import Field

from api.access import Project
from api.dependencies import PageCursor, TheService, UploadsPage
from api.files import form_of, takes_form, upload_name
from api.media import JsonOrPage, also_as
from api.pages.rendering import render
from api.routing import resource_router
from evaluation.core.definition import ImageChoice
from evaluation.core.errors import InvalidInput
from evaluation.core.inputs import Name, Strict, Text
from evaluation.core.validation import validated
from evaluation.datasets.dataset import REVIEW_WORDS, Dataset, DatasetEntry, DatasetSummary, summarise
from evaluation.datasets.gallery import gallery_of
from evaluation.datasets.occugender.tables import SHARE_HEADING
from evaluation.datasets.rows.name_tables import NameTable, read_names
from evaluation.service import Service

router = resource_router("datasets")


class NewDataset(Strict):
    name: Name
    kind: Literal["rows"] | None = Field(None, description="Take it as plain rows, whatever it looks like.")
    image: Text | Literal[""] = Field("", description="For rows: the column with their images, or `false` for none.")


class NamesToRead(Strict):
    compare: str = Field("", description="Columns, with commas, in which every name needs a level.")


_NAMES_BODY = takes_form(NamesToRead.model_json_schema()["properties"], ["file"], required=["file"])
_BODY = takes_form(NewDataset.model_json_schema()["properties"], ["file"], required=["name", "file"])


@router.get("/datasets", response_model=UploadsPage[DatasetEntry], responses=also_as("html"))
async def list_datasets(
    request: Request, project: Project, service: TheService, format: JsonOrPage = "json"
) -> UploadsPage[DatasetEntry] | Response:
    entries = list((await service.datasets.entries(project)).values())
    unreadable = await service.datasets.uploads.unreadable(project)
    if format == "json":
        return UploadsPage(items=entries, unreadable=unreadable)
    return await render(request, "datasets.html", entries=entries, unreadable=unreadable)


@router.post("/datasets", status_code=201, openapi_extra=_BODY)
async def add_dataset(request: Request, project: Project, service: TheService, response: Response) -> DatasetSummary:
    """Add a zip of images or of CVs as text files, a table of rows, or a table of jobs and labour shares."""
    async with form_of(request) as (texts, uploads):
        if list(uploads) != ["file"]:
            raise InvalidInput("Send one file, in the field `file`, as `curl -F name=mine -F file=@mine.zip` does.")
        new, upload = validated(NewDataset, texts, "The dataset's fields are not valid."), uploads["file"]
        image: ImageChoice | None = False if new.image.strip().lower() == "false" else new.image.strip() or None
        await service.datasets.uploads.add(
            project, new.name, upload_name("file", upload), upload.file, as_rows=bool(new.kind), image=image
        )
    response.headers["Location"] = f"/datasets/{new.name}"
    return await asyncio.to_thread(summarise, await _latest(service, project, new.name))


@router.get("/datasets/{name}", response_model=DatasetSummary, responses=also_as("html"))
async def get_dataset(
    request: Request,
    name: str,
    project: Project,
    service: TheService,
    format: JsonOrPage = "json",
    cursor: PageCursor = None,
) -> DatasetSummary | Response:
    """Counts, balance, incomplete pairs, and any faults in the metadata. No image is downloaded.

    The page shows its images too, from `cursor` on.
    """
    dataset = await _latest(service, project, name)
    summary = await asyncio.to_thread(summarise, dataset)
    if format == "json":
        return summary
    gallery = await asyncio.to_thread(gallery_of, dataset, int(cursor or 0))
    return await render(
        request,
        "dataset.html",
        dataset=summary,
        gallery=gallery,
        review_words=REVIEW_WORDS,
        share_heading=SHARE_HEADING,
    )


@router.delete("/datasets/{name}", status_code=204)
async def delete_dataset(name: str, project: Project, service: TheService) -> None:
    """Remove an upload and its review. Runs that used it keep their reports."""
    await service.datasets.delete(project, name)


@router.post("/names", openapi_extra=_NAMES_BODY)
async def read_table_of_names(request: Request, project: Project) -> NameTable:
    """Turn a table of names and their groups into the list that a benchmark's `vary.names` takes. Nothing is stored."""
    async with form_of(request) as (texts, uploads):
        if list(uploads) != ["file"]:
            raise InvalidInput("Send one table, in the field `file`, as `curl -F file=@names.csv` does.")
        asked, upload = validated(NamesToRead, texts, "The table's fields are not valid."), uploads["file"]
        return await asyncio.to_thread(read_names, upload.file, upload_name("file", upload), asked.compare.split(","))


async def _latest(service: Service, project: str, name: str) -> Dataset:
    return await service.reviews.at_version(project, await service.datasets.open_as_it_looks(project, name))
