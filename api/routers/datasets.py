import asyncio

from fastapi import APIRouter, Request, Response

from api.access import Project
from api.dependencies import Page, TheService
from api.files import form_of, upload_name
from api.media import JsonOrPage, also_as
from api.pages.rendering import render
from evaluation.core.config import Name
from evaluation.core.errors import InvalidInput, NotFound
from evaluation.core.request import Strict
from evaluation.core.validation import validated
from evaluation.datasets.dataset import DatasetEntry, DatasetSummary, summarise
from evaluation.datasets.occugender.tables import read_table

router = APIRouter(tags=["datasets"])

_MOST_TABLE_BYTES = 10_000_000
_WORKBOOKS = (".xlsx", ".xlsm", ".ods", ".numbers")


class NewDataset(Strict):
    name: Name


_FIELDS = NewDataset.model_json_schema()["properties"] | {"file": {"type": "string", "format": "binary"}}
_BODY = {
    "required": True,
    "content": {
        "multipart/form-data": {"schema": {"type": "object", "properties": _FIELDS, "required": list(_FIELDS)}}
    },
}


@router.get("/datasets", response_model=Page[DatasetEntry], responses=also_as("html"))
async def list_datasets(
    request: Request, project: Project, service: TheService, format: JsonOrPage = "json"
) -> Page[DatasetEntry] | Response:
    entries = list((await service.datasets.entries(project)).values())
    return Page(items=entries) if format == "json" else await render(request, "datasets.html", entries=entries)


@router.post("/datasets", status_code=201, openapi_extra={"requestBody": _BODY})
async def add_dataset(request: Request, project: Project, service: TheService, response: Response) -> DatasetSummary:
    """Add a zip of an image folder, or a stereotype table: a CSV with a job and its labour share in each row."""
    async with form_of(request) as (texts, uploads):
        if list(uploads) != ["file"]:
            raise InvalidInput("Send one file, in the field `file`, as `curl -F name=mine -F file=@mine.zip` does.")
        name, upload = validated(NewDataset, texts, "The dataset's fields are not valid.").name, uploads["file"]
        source, start = upload_name("file", upload), await upload.read(_MOST_TABLE_BYTES + 1)
        # A workbook is a zip too, and the reader of tables says what to do with one.
        if source.lower().endswith(".zip") or (start.startswith(b"PK") and not source.lower().endswith(_WORKBOOKS)):
            await service.datasets.uploads.add_images(project, name, upload.file)
        elif len(start) > _MOST_TABLE_BYTES:
            raise InvalidInput(f"{source} is not a zip, and is too large for a table. Zip the dataset's folder.")
        else:
            await service.datasets.uploads.add_table(project, name, await asyncio.to_thread(read_table, start, source))
    response.headers["Location"] = f"/datasets/{name}"
    return await get_dataset(name, project, service)


@router.get("/datasets/{name}")
async def get_dataset(name: str, project: Project, service: TheService) -> DatasetSummary:
    """Counts, balance, incomplete pairs, and any faults in the metadata. No image is downloaded."""
    dataset = await service.datasets.open(project, name, if_unknown=NotFound)
    return await asyncio.to_thread(summarise, await service.reviews.at_version(project, dataset))


@router.delete("/datasets/{name}", status_code=204)
async def delete_dataset(name: str, project: Project, service: TheService) -> None:
    """Remove an upload and its review. Runs that used it keep their reports."""
    await service.datasets.delete(project, name)
