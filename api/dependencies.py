"""What routes ask for: the service, the run in the path, pages and factor filters."""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Depends, Query, Request
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from pydantic import BaseModel, Field

from api.access import Project
from evaluation.core import logs
from evaluation.core.errors import InvalidInput, unknown
from evaluation.service import Service
from storage.records import RunRow

R = TypeVar("R")
T = TypeVar("T")

_FACTORS = "factors"
# For the `openapi_extra` of a route that takes `Filters`.
TAKES_FILTERS = {
    "parameters": [
        {
            "name": _FACTORS,
            "in": "query",
            "style": "form",
            "explode": True,
            "description": (
                "Filters by factor, such as `ethnicity=Asian&age_bucket=18-29`. Repeat one for several levels."
            ),
            "schema": {"type": "object", "additionalProperties": {"type": "string"}},
        }
    ]
}


class Page(BaseModel, Generic[T]):
    items: list[T]
    next_cursor: str | None = Field(None, description="Pass it as `cursor` for the next page. Null on the last.")


class UploadsPage(Page[T], Generic[T]):
    unreadable: dict[str, str] = Field(
        {},
        exclude_if=lambda names: not names,
        description="By name, why each stored one that is not in `items` cannot be read. It can still be deleted.",
    )


def page_of(rows: Sequence[R], limit: int, shown: Callable[[R], T], position: Callable[[R], int]) -> Page[T]:
    """`rows` were fetched with one more than the limit, to learn whether there is a next page."""
    next_cursor = str(position(rows[limit - 1])) if len(rows) > limit else None
    return Page(items=[shown(row) for row in rows[:limit]], next_cursor=next_cursor)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Wait = Annotated[float, Query(ge=0, le=3600, description="Hold until it stops or these seconds pass.")]
Cluster = Annotated[
    str | None, Query(description="`pair` (the default), or `occupation` for claims beyond these occupations.")
]
PageCursor = Annotated[str | None, Query(pattern=r"^[0-9]{1,9}$", description="`next_cursor` of the page before.")]


def _run_in_path(*, even_unreadable: bool) -> Any:
    async def find(run_id: str, project: Project, service: TheService) -> RunRow:
        run = await service.runner.find(project, run_id, even_unreadable=even_unreadable)
        logs.run_id.set(run.id)
        return run

    return Depends(find)


async def _filters(request: Request) -> dict[str, list[str]]:
    declared = _query_names(request) if request.query_params else []
    return {name: request.query_params.getlist(name) for name in request.query_params if name not in declared}


async def _labels(
    label: Annotated[list[str], Query(default_factory=list, description="`name=value`. A run must have them all.")],
) -> dict[str, str]:
    if malformed := [entry for entry in label if "=" not in entry]:
        raise InvalidInput(f"Write a label as name=value, not {malformed[0]!r}.")
    return dict(entry.split("=", 1) for entry in label)


Labels = Annotated[dict[str, str], Depends(_labels)]
TheRun = Annotated[RunRow, _run_in_path(even_unreadable=False)]
# One that cannot be read can still be shown and deleted.
AnyRun = Annotated[RunRow, _run_in_path(even_unreadable=True)]
Filters = Annotated[dict[str, list[str]], Depends(_filters)]


async def refuse_unknown_parameters(request: Request) -> None:
    """A misspelt filter that was ignored would return the figures of something else."""
    if request.query_params and _FACTORS not in (declared := _query_names(request)):
        for name in request.query_params:
            if name not in declared:
                raise unknown("query parameter", name, declared)


def _query_names(request: Request) -> list[str]:
    route: APIRoute = request.scope["route"]
    extra = [parameter["name"] for parameter in (route.openapi_extra or {}).get("parameters", ())]
    return [*dict.fromkeys(_declared(route.dependant)), *extra]


def _declared(dependant: Dependant) -> Iterator[str]:
    yield from (parameter.alias for parameter in dependant.query_params)
    for inner in dependant.dependencies:
        yield from _declared(inner)
