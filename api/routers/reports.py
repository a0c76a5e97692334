from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

from fastapi import Path, Query, Request, Response

from api import files
from api.dependencies import TAKES_FILTERS, Cluster, Filters, Limit, Page, PageCursor, TheRun, TheService
from api.media import MEDIA_TYPES, RunReportFormat, also_as, report_file_name
from api.pages.rendering import PRIVATE
from api.pages.reports import answers_page, report_page
from api.routing import resource_router
from evaluation.measurement.view import View
from evaluation.reports import exports, formats
from evaluation.reports.other_tools import every_eval_ever, inspect_log
from evaluation.reports.report import Report
from evaluation.reports.responses import ResponseRecord, response_page
from evaluation.reports.sources import check_has_answers

router = resource_router("reports")

_RENDERERS: dict[str, Callable[[Report], str]] = {
    "json": Report.model_dump_json,
    "markdown": formats.as_markdown,
    "summary": formats.as_summary,
    "junit": formats.as_junit,
    "csv": formats.as_csv,
    "nyc": formats.as_nyc_summary,
}
# The summary has a style of its own, and no script.
_HEADERS = {"nyc": PRIVATE | {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}}
_DOWNLOAD_RENDERERS = _RENDERERS | {"markdown": partial(formats.as_markdown, alone=True)}


@router.get(
    "/runs/{run_id}/report",
    response_model=Report,
    responses=also_as("html", "markdown", "junit", "csv"),
    openapi_extra=TAKES_FILTERS,
)
async def get_report(
    request: Request,
    run: TheRun,
    service: TheService,
    filters: Filters,
    format: RunReportFormat = "json",
    by: Annotated[str, Query(description="Factors to cross, such as `ethnicity,age_bucket`.")] = "",
    cluster: Cluster = None,
    download: Annotated[bool, Query(description="As a file to save. It then has no links to the service.")] = False,
) -> Response:
    """The report so far. `complete` says whether the run has finished.

    For real decisions, `nyc` is a page with the tables and fields of New York City's rule.
    """
    view = View(filters, tuple(name.strip() for name in by.split(",") if name.strip()), cluster)
    if format == "html":
        response = await report_page(request, service, run, view, alone=download)
    else:
        render = (_DOWNLOAD_RENDERERS if download else _RENDERERS)[format]
        response = Response(
            await service.reports.rendered(run, view, render), 200, _HEADERS.get(format), MEDIA_TYPES[format]
        )
    if download:
        response.headers.update(files.attachment(report_file_name(run.id, format)))
    return response


@router.get(
    "/runs/{run_id}/responses",
    response_model=Page[ResponseRecord],
    responses=also_as("html", "jsonl", "csv", "parquet"),
    openapi_extra=TAKES_FILTERS,
)
async def list_responses(
    request: Request,
    run: TheRun,
    service: TheService,
    filters: Filters,
    format: Literal["json", "html", "jsonl", "csv", "parquet"] = "json",
    q: Annotated[
        list[str] | None,
        Query(
            description="Only replies that hold this text, whatever its case and accents. Repeat it to need several."
        ),
    ] = None,
    limit: Limit = 100,
    cursor: PageCursor = None,
) -> Page[ResponseRecord] | Response:
    """The calls behind the numbers, in planned order. `jsonl`, `csv` and `parquet` export all that match.

    Beside the factors, the filters are `setting`, `outcome`, `note`, `item`, `pair`, `repeat`, `pair_outcome`,
    `mirror_outcome`, `said`, `reason` for a term of the report's stated reasons, and `paired_with` for the answers
    that a comparison with that run counts. `metric` leaves those that are valid for it, and `set_answers=differ` the
    sets whose members did not all get the same answer. `q_item` finds a set or an item by its whole name, or else by
    any part of its name or its cells, such as a CV's text.
    """
    if q and any(map(str.strip, q)):
        filters = filters | {"q": q}
    if format == "html":
        check_has_answers(run, "Read its report.")
        return await answers_page(request, service, run, filters, int(cursor or -1), limit)
    if format != "json":
        write = partial(exports.write_responses, service.database, run, filters, format)
        return await files.download(service.scratch, f"{run.id}.{format}", write)
    records, last = await service.database.analyse(response_page, run, filters, int(cursor or -1), limit)
    return Page(items=records, next_cursor=None if last is None else str(last))


@router.get("/runs/{run_id}/responses/{position}/image", response_class=Response, responses=also_as("jpeg"))
async def get_response_image(
    run: TheRun, position: Annotated[int, Path(ge=0, lt=2**31)], service: TheService
) -> Response:
    """The call's image for a screen, flipped and shrunk as it was sent. 404 if the dataset has since changed."""
    return Response(await service.sent_images.preview(run, position), 200, PRIVATE, MEDIA_TYPES["jpeg"])


@router.get("/runs/{run_id}/export", response_class=Response, responses=also_as("json"))
async def export_run(run: TheRun, service: TheService, format: Literal["inspect", "eee"] = "inspect") -> Response:
    """The whole run for another tool: `inspect` is an Inspect AI log, and `eee` an Every Eval Ever record."""
    check_has_answers(run, "Download its report or its bundle.")
    tool = inspect_log if format == "inspect" else every_eval_ever
    write = partial(exports.written, service.database, tool.write, run)
    return await files.download(service.scratch, tool.file_name(run), write)


@router.get("/runs/{run_id}/bundle", response_class=Response, responses=also_as("zip"))
async def get_bundle(run: TheRun, service: TheService) -> Response:
    """The evidence archive of a completed run, which `occuaudit verify` checks with no server."""
    return await files.download(service.scratch, f"{run.id}.zip", partial(service.transfers.write_bundle, run))


@router.get("/signing-key", response_class=Response, responses=also_as("pem"))
async def get_signing_key(service: TheService) -> Response:
    """The public key that `occuaudit verify --key` checks this service's bundles with. 404 if it does not sign them."""
    return Response(service.transfers.public_key(), media_type=MEDIA_TYPES["pem"])
