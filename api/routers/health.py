from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from api.dependencies import TheService
from evaluation.manifest import SERVICE_VERSION
from storage import runs

router = APIRouter(tags=["operations"])


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    version: str = SERVICE_VERSION


@router.get("/health")
async def health(service: TheService) -> Health:
    """200 when the database answers. Needs no key."""
    await service.database.read(runs.find, "", "")
    return Health()
