from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Literal

from fastapi import Depends, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, Field

from api import files
from api.access import TheKeyHolder, to_operate
from api.dependencies import TheService, refuse_unknown_parameters
from api.media import also_as
from api.routing import resource_router
from evaluation.core.inputs import Strict
from evaluation.core.manifest import SERVICE_VERSION
from evaluation.operations import backups
from evaluation.operations.restores import Confirmation, Restore, unconfirmed
from storage import cache, restores, runs

router = resource_router("operations", access=None)

_OPERATOR_ONLY = [Depends(to_operate), Depends(refuse_unknown_parameters)]


class Health(BaseModel):
    status: Literal["ok", "disk_full", "restored"] = Field(
        description="`restored` until the operator confirms a restore."
    )
    version: str = SERVICE_VERSION


class Pruning(Strict):
    older_than_days: float = Field(ge=0, le=36_500)
    dry_run: bool = Field(False, description="Count, and remove nothing.")


class Pruned(BaseModel):
    responses: int
    cost_usd: float = Field(description="What they cost, where that is known.")
    dry_run: bool


@router.get("/health")
async def health(service: TheService) -> Health:
    """200 when the database answers, even on a full disk: a restart would lose the answers that wait. Needs no key."""
    is_held = await service.database.read(restores.is_held)
    return Health(status="disk_full" if service.database.is_full else "restored" if is_held else "ok")


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(caller: TheKeyHolder, service: TheService) -> Response:
    """For Prometheus: the key's own project, or for the operator every project."""
    unfinished = await service.database.read(runs.unfinished)
    project = None if caller.is_operator else caller.project
    text = service.meters.exposition(unfinished, project, disk_full=service.database.is_full)
    return Response(text, media_type=CONTENT_TYPE_LATEST)


@router.post("/backup", response_class=Response, responses=also_as("zip"), dependencies=_OPERATOR_ONLY)
async def backup(service: TheService) -> Response:
    """Every project's data as of one moment, for `occuaudit restore`. Runs go on meanwhile."""
    name = f"occuaudit-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.zip"
    write = partial(backups.back_up, service.database, service.datasets.uploads, service.data_dir)
    return await files.download(service.scratch, name, write)


@router.get("/restore", dependencies=_OPERATOR_ONLY)
async def get_restore(service: TheService) -> Restore:
    """What a restored service holds back in every project, and what its ledger may lack. 409 if it is not held."""
    return await service.database.read(unconfirmed)


@router.post("/restore/confirm", dependencies=_OPERATOR_ONLY)
async def confirm_restore(service: TheService, confirmation: Confirmation | None = None) -> Restore:
    """Let a restored service's runs, schedules, keys and webhooks go on. Stop the old service first."""
    return await service.restores.confirm(confirmation or Confirmation())


@router.post("/prune", dependencies=_OPERATOR_ONLY)
async def prune(pruning: Pruning, service: TheService) -> Pruned:
    """Remove the old cached responses that no run uses."""
    before = datetime.now(UTC) - timedelta(days=pruning.older_than_days)
    responses, cost = await service.database.write(cache.prune, before, dry_run=pruning.dry_run)
    return Pruned(responses=responses, cost_usd=round(cost, 6), dry_run=pruning.dry_run)
