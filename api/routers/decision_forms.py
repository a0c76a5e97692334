"""The page on which a file of real decisions is audited."""

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import FormData

from api.access import Project, to_read_or_run
from api.dependencies import TheService
from api.files import upload_name
from api.pages import decisions_form
from api.pages.decisions_form import FILE
from api.pages.fields import chosen_file
from api.pages.rendering import page_url, render
from api.routers.imports import import_decisions
from evaluation.core.errors import InvalidInput, NotFound, ServiceError
from evaluation.runs.prediction_files import Upload
from evaluation.service import Service

router = APIRouter(include_in_schema=False, dependencies=[Depends(to_read_or_run)])

_LONGEST_WAIT_SECONDS = 20


@router.get("/decisions")
async def new_audit_of_decisions(
    request: Request, project: Project, service: TheService, benchmark: str = "", model: str = ""
) -> Response:
    """A project's own `benchmark` names the columns itself."""
    if benchmark and not (await service.benchmarks.named(project, benchmark, NotFound)).is_of_decisions:
        raise InvalidInput(f"{benchmark} asks a model, so it cannot read a file of decisions. Start a new run instead.")
    return await _page(request, project, service, FormData({"benchmark": benchmark, "model": model}))


@router.post("/decisions")
async def audit_decisions(request: Request, project: Project, service: TheService) -> Response:
    async with request.form(max_files=1) as form:
        try:
            if not (upload := chosen_file(form, FILE)):
                raise InvalidInput("Choose the file of decisions.")
            table = Upload(upload_name(FILE, upload), upload.file)
            row = await import_decisions(project, service, decisions_form.import_fields(form), {FILE: table})
        except ServiceError as error:
            return await _page(request, project, service, form, error)
    row = await service.runner.wait(row, _LONGEST_WAIT_SECONDS)
    # A report does not refresh itself, and the run's own page does.
    return RedirectResponse(page_url(f"/runs/{row.id}{'/report' if row.status == 'completed' else ''}"), 303)


async def _page(
    request: Request, project: str, service: Service, form: FormData, error: ServiceError | None = None
) -> Response:
    stored = {name: own for name, own in (await service.benchmarks.of_project(project)).items() if own.is_of_decisions}
    return await render(
        request,
        "decisions.html",
        form=form,
        inputs=decisions_form,
        benchmarks=stored,
        refusal=error and decisions_form.refusal_of(error),
    )
