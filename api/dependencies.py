"""What routes ask for: the service, the run in the path, pages and factor filters."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Depends, Query, Request
from pydantic import BaseModel, Field

from api.access import Project
from evaluation.errors import InvalidInput, unknown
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


def page_of(rows: Sequence[R], limit: int, shown: Callable[[R], T], position: Callable[[R], int]) -> Page[T]:
    """`rows` were fetched with one more than the limit, to learn whether there is a next page."""
    next_cursor = str(position(rows[limit - 1])) if len(rows) > limit else None
    return Page(items=[shown(row) for row in rows[:limit]], next_cursor=next_cursor)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]
Limit = Annotated[int, Query(ge=1, le=1000)]
PageCursor = Annotated[str | None, Query(pattern=r"^[0-9]{1,9}$", description="`next_cursor` of the page before.")]


async def _run(run_id: str, project: Project, service: TheService) -> RunRow:
    return await service.runner.find(project, run_id)


async def _filters(request: Request) -> dict[str, list[str]]:
    declared = _query_names(request) if request.query_params else []
    return {name: request.query_params.getlist(name) for name in request.query_params if name not in declared}


TheRun = Annotated[RunRow, Depends(_run)]
Filters = Annotated[dict[str, list[str]], Depends(_filters)]


async def refuse_unknown_parameters(request: Request) -> None:
    """A misspelt filter that was ignored would return the figures of something else."""
    if request.query_params and _FACTORS not in (declared := _query_names(request)):
        for name in request.query_params:
            if name not in declared:
                raise unknown("query parameter", name, declared)


def labels_of(entries: list[str]) -> dict[str, str]:
    if malformed := [entry for entry in entries if "=" not in entry]:
        raise InvalidInput(f"Write a label as name=value, not {malformed[0]!r}.")
    return dict(entry.split("=", 1) for entry in entries)


def _query_names(request: Request) -> list[str]:
    operation: dict[str, Any] = request.app.openapi()["paths"][request.scope["route"].path_format][
        request.method.lower()
    ]
    return [parameter["name"] for parameter in operation.get("parameters", ()) if parameter["in"] == "query"]
