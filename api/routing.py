"""Routers whose routes are complete as they are declared.

`include_router` would build every route a second time, in each app, which takes a fifth of a second.
"""

from collections.abc import Awaitable, Callable

from fastapi import APIRouter, Depends
from fastapi.routing import APIRoute

from api import problems
from api.access import to_read_or_run
from api.dependencies import refuse_unknown_parameters


def resource_router(
    tag: str, access: Callable[..., Awaitable[None]] | None = to_read_or_run, route_class: type[APIRoute] = APIRoute
) -> APIRouter:
    """Its routes check the caller's `access`, and refuse unknown query parameters. With None, each says for itself."""
    return APIRouter(
        tags=[tag],
        dependencies=[Depends(access), Depends(refuse_unknown_parameters)] if access else [],
        responses=problems.DOCUMENTED,
        generate_unique_id_function=lambda route: route.name,
        route_class=route_class,
    )
