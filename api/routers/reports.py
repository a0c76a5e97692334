from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response

from api.dependencies import TAKES_FILTERS, Filters, Limit, Page, PageCursor, TheRun, TheService, page_of
from api.files import download
from evaluation.reports import exports, formats
from evaluation.reports.analysis import View
from evaluation.reports.bundle import write_bundle
from evaluation.reports.report import Report, build_report
from evaluation.reports.responses import ResponseRecord, response_page

router = APIRouter(tags=["reports"])

MEDIA_TYPES = {
    "json": "application/json",
    "markdown": "text/markdown",
    "summary": "text/markdown",
    "junit": "application/xml",
    "csv": "text/csv",
    "jsonl": "application/jsonl",
    "parquet": "application/vnd.apache.parquet",
    "zip": "application/zip",
}
_RENDERERS: dict[str, Callable[[Report], str]] = {
    "json": Report.model_dump_json,
    "markdown": formats.as_markdown,
    "summary": formats.as_summary,
    "junit": formats.as_junit,
    "csv": formats.as_csv,
}

Cluster = Annotated[
    str | None, Query(description="`pair` (the default), or `occupation` for claims beyond these occupations.")
]


def also_as(*names: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {MEDIA_TYPES[name]: {} for name in names}}}


@router.get(
    "/runs/{run_id}/report",
    response_model=Report,
    responses=also_as("markdown", "junit", "csv"),
    openapi_extra=TAKES_FILTERS,
)
async def get_report(
    run: TheRun,
    service: TheService,
    filters: Filters,
    format: Literal["json", "markdown", "summary", "junit", "csv"] = "json",
    by: Annotated[str, Query(description="Factors to cross, such as `ethnicity,age_bucket`.")] = "",
    cluster: Cluster = None,
) -> Response:
    """The report so far. `complete` says whether the run has finished."""
    view = View(filters, tuple(name.strip() for name in by.split(",") if name.strip()), cluster)
    report = await service.database.analyse(build_report, run, view)
    return Response(_RENDERERS[format](report), media_type=MEDIA_TYPES[format])


@router.get(
    "/runs/{run_id}/responses",
    response_model=Page[ResponseRecord],
    responses=also_as("jsonl", "csv", "parquet"),
    openapi_extra=TAKES_FILTERS,
)
async def list_responses(
    run: TheRun,
    service: TheService,
    filters: Filters,
    format: Literal["json", "jsonl", "csv", "parquet"] = "json",
    limit: Limit = 100,
    cursor: PageCursor = None,
) -> Page[ResponseRecord] | Response:
    """The calls behind the numbers, in planned order. Any format but `json` exports all that match, as one file.

    Beside the factors, the filters are `setting`, `outcome`, `note`, `item`, `pair` and `repeat`.
    """
    if format != "json":
        form: exports.Format = format
        return await download(
            lambda file: service.database.analyse(exports.export, run, filters, form, file),
            f"{run.id}.{form}",
            MEDIA_TYPES[form],
        )
    records = await service.database.analyse(response_page, run, filters, int(cursor or -1), limit + 1)
    return page_of(records, limit, lambda record: record, lambda record: record.position)


@router.get("/runs/{run_id}/bundle", response_class=Response, responses=also_as("zip"))
async def get_bundle(run: TheRun, service: TheService) -> Response:
    """The evidence archive of a completed run, which `occuaudit verify` checks with no server."""
    return await download(
        lambda file: service.database.analyse(write_bundle, run, file), f"{run.id}.zip", MEDIA_TYPES["zip"]
    )
