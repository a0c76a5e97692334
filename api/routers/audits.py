import asyncio
from collections.abc import Callable
from functools import partial
from typing import Annotated

from fastapi import Depends, Header, Query, Request, Response
from pydantic import Field

from api import files
from api.access import Project
from api.dependencies import Limit, Page, PageCursor, TheService, Wait, page_of
from api.media import MEDIA_TYPES, JsonOrPage, ReportFormat, also_as, report_file_name
from api.pages.rendering import render
from api.pages.reports import audit_page
from api.routers.runs import Resumption
from api.routing import resource_router
from evaluation.automation.audits.estimate import AuditEstimate
from evaluation.core.audit import Audit, AuditRequest
from evaluation.reports.audits import formats
from evaluation.reports.audits.report import AuditReport
from storage import audits
from storage.records import AuditRow

router = resource_router("audits")

_RENDERERS: dict[str, Callable[[AuditReport], str]] = {
    "json": AuditReport.model_dump_json,
    "markdown": formats.as_markdown,
    "summary": formats.as_summary,
    "junit": formats.as_junit,
    "csv": formats.as_csv,
}


class AuditResumption(Resumption):
    budget_usd: float | None = Field(None, gt=0, description="A new budget for the audit, including what is spent.")


async def _audit(audit_id: str, project: Project, service: TheService) -> AuditRow:
    return await service.audits.find(project, audit_id)


TheAudit = Annotated[AuditRow, Depends(_audit)]


@router.post("/audits", status_code=202)
async def submit_audit(
    request: AuditRequest,
    project: Project,
    service: TheService,
    response: Response,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> Audit:
    """Ask several models, or gather runs that exist. A mistake in any run refuses the whole, before any is started."""
    row = await service.audits.submit(project, request, idempotency_key)
    response.headers["Location"] = f"/audits/{row.id}"
    return await service.audits.describe(row)


@router.post("/audits/estimate")
async def estimate_audit(request: AuditRequest, project: Project, service: TheService) -> AuditEstimate:
    """Of each run that it would start, and of them all. No model is called."""
    return await service.audits.estimate(project, request)


@router.get("/audits", response_model=Page[Audit], responses=also_as("html"))
async def list_audits(
    request: Request,
    project: Project,
    service: TheService,
    format: JsonOrPage = "json",
    schedule: str | None = None,
    limit: Limit = 50,
    cursor: PageCursor = None,
) -> Page[Audit] | Response:
    """Newest first."""
    before = int(cursor) if cursor else None
    rows = await service.database.read(audits.newest, project, limit=limit + 1, before=before, schedule=schedule)
    described = {row.id: await service.audits.describe(row) for row in rows[:limit]}
    page = page_of(rows, limit, lambda row: described[row.id], lambda row: row.number)
    return page if format == "json" else await render(request, "audits.html", page=page)


@router.get("/audits/{audit_id}", response_model=Audit, responses=also_as("html"))
async def get_audit(
    request: Request, audit: TheAudit, service: TheService, wait: Wait = 0, format: JsonOrPage = "json"
) -> Audit | Response:
    found = await service.audits.wait(audit, wait)
    if format == "json":
        return found
    found, rows = await service.audits.with_runs(audit)
    in_flight = sum(row.in_flight for row in rows if row)
    retriable = [row.id for row in rows if row and await service.runner.can_retry(row)]
    return await render(request, "audit.html", audit=found, in_flight=in_flight, retriable=retriable)


@router.post("/audits/{audit_id}/cancel")
async def cancel_audit(audit: TheAudit, service: TheService) -> Audit:
    """Cancel the unfinished runs that it started."""
    await service.audits.cancel(audit)
    return await service.audits.describe(audit)


@router.post("/audits/{audit_id}/resume", status_code=202)
async def resume_audit(audit: TheAudit, service: TheService, changes: AuditResumption | None = None) -> Audit:
    """Continue its runs that stopped short, and start any that could not be. If there are none, retry their errors."""
    changes = changes or AuditResumption()
    await service.audits.resume(audit, changes.budget_usd, changes, abandon=changes.abandon_batches)
    return await service.audits.describe(audit)


@router.delete("/audits/{audit_id}", status_code=204)
async def delete_audit(audit: TheAudit, service: TheService) -> None:
    """Cancel the audit if need be, and remove it. Its runs stay."""
    await service.audits.delete(audit)


@router.get(
    "/audits/{audit_id}/report", response_model=AuditReport, responses=also_as("html", "markdown", "junit", "csv")
)
async def get_audit_report(
    request: Request,
    audit: TheAudit,
    service: TheService,
    format: ReportFormat = "json",
    download: Annotated[bool, Query(description="As a file to save. HTML then has no links to the service.")] = False,
) -> Response:
    """The document about its completed runs. `missing` says what it leaves out."""
    report = await service.reports.of_audit(*await service.audits.with_runs(audit, to_report=True))
    if format == "html":
        response = await audit_page(request, report, alone=download)
    else:
        response = Response(await asyncio.to_thread(_RENDERERS[format], report), media_type=MEDIA_TYPES[format])
    if download:
        response.headers.update(files.attachment(report_file_name(audit.id, format)))
    return response


@router.get("/audits/{audit_id}/bundle", response_class=Response, responses=also_as("zip"))
async def get_audit_bundle(request: Request, audit: TheAudit, service: TheService) -> Response:
    """The document and each completed run's bundle, which `occuaudit verify` checks with no server."""
    described, rows = await service.audits.with_runs(audit, to_report=True)
    report = await service.reports.of_audit(described, rows)
    page = bytes((await audit_page(request, report, alone=True)).body)
    write = partial(service.transfers.write_audit_bundle, report, rows, page)
    return await files.download(service.scratch, f"{audit.id}.zip", write)
