import asyncio

from fastapi import APIRouter, Request, Response
from pydantic import ValidationError

from api.access import Project
from api.dependencies import Page, TheService
from api.files import form_of, upload_name
from evaluation.config import Name
from evaluation.datasets.dataset import DatasetEntry, DatasetSummary, summarise
from evaluation.datasets.tables import read_table
from evaluation.errors import InvalidInput, NotFound
from evaluation.request import Strict
from evaluation.validation import explain

router = APIRouter(tags=["datasets"])


class NewDataset(Strict):
    name: Name


_FIELDS = NewDataset.model_json_schema()["properties"] | {"file": {"type": "string", "format": "binary"}}
_BODY = {
    "required": True,
    "content": {
        "multipart/form-data": {"schema": {"type": "object", "properties": _FIELDS, "required": list(_FIELDS)}}
    },
}


@router.get("/datasets")
async def list_datasets(project: Project, service: TheService) -> Page[DatasetEntry]:
    return Page(items=list((await service.datasets.entries(project)).values()))


@router.post("/datasets", status_code=201, openapi_extra={"requestBody": _BODY})
async def add_dataset(request: Request, project: Project, service: TheService, response: Response) -> DatasetSummary:
    """Add a stereotype table for OccuGender: a CSV with a name and a share of women in each row."""
    async with form_of(request) as (texts, uploads):
        if list(uploads) != ["file"]:
            raise InvalidInput("Send one file, in the field `file`, as `curl -F name=mine -F file=@table.csv` does.")
        source, data = upload_name("file", uploads["file"]), await uploads["file"].read()
    try:
        name = NewDataset.model_validate(texts).name
    except ValidationError as error:
        raise InvalidInput(
            "The dataset's fields are not valid.", faults=explain(error.errors(), NewDataset)[0]
        ) from None
    await service.datasets.add_table(project, name, await asyncio.to_thread(read_table, data, source))
    response.headers["Location"] = f"/datasets/{name}"
    return await get_dataset(name, project, service)


@router.get("/datasets/{name}")
async def get_dataset(name: str, project: Project, service: TheService) -> DatasetSummary:
    """Counts, balance, incomplete pairs, and any faults in the metadata. No image is downloaded."""
    return await asyncio.to_thread(summarise, await service.datasets.open(project, name, if_unknown=NotFound))


@router.delete("/datasets/{name}", status_code=204)
async def delete_dataset(name: str, project: Project, service: TheService) -> None:
    """Remove an uploaded table. Runs that used it keep their own copy."""
    await service.datasets.delete(project, name)
