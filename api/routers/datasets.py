import asyncio

from fastapi import APIRouter

from api.access import Project
from api.dependencies import Page, TheService
from evaluation.datasets.dataset import DatasetEntry, DatasetSummary, summarise
from evaluation.errors import NotFound

router = APIRouter(tags=["datasets"])


@router.get("/datasets")
async def list_datasets(project: Project, service: TheService) -> Page[DatasetEntry]:
    return Page(items=list((await service.datasets.entries(project)).values()))


@router.get("/datasets/{name}")
async def get_dataset(name: str, project: Project, service: TheService) -> DatasetSummary:
    """Counts, balance, incomplete pairs, and any faults in the metadata. No image is downloaded."""
    return await asyncio.to_thread(summarise, await service.datasets.open(project, name, if_unknown=NotFound))
