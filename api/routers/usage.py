from typing import Annotated

from fastapi import Query, Request, Response

from api.access import Project
from api.dependencies import TheService
from api.media import JsonOrPage, also_as
from api.pages.rendering import render
from api.routing import resource_router
from evaluation.operations.usage import MonthlyUsage, usage_of

router = resource_router("usage")


@router.get("/usage", response_model=MonthlyUsage, responses=also_as("html"))
async def get_usage(
    request: Request,
    project: Project,
    service: TheService,
    month: Annotated[str | None, Query(description="In UTC. Default: this one.", examples=["2026-12"])] = None,
    format: JsonOrPage = "json",
) -> MonthlyUsage | Response:
    """What the project has spent in a calendar month. Deleting runs and pruning do not change it."""
    usage = await service.database.read(usage_of, project, month, service.config.cap_of(project))
    return usage if format == "json" else await render(request, "usage.html", usage=usage)
