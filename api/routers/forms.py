"""The pages that have no JSON counterpart."""

import secrets
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import FormData

from api.access import Project
from api.dependencies import TheService
from api.pages.rendering import page_url, render
from api.pages.run_form import request_of
from api.routers.providers import list_providers
from api.routers.runs import list_runs
from evaluation.core.digests import digest_of
from evaluation.core.errors import ServiceError
from evaluation.core.run import Status, run_of
from evaluation.runs.planning.forecast import RunEstimate
from evaluation.service import Service

router = APIRouter(include_in_schema=False)

_RUNS_OFFERED = 200


@router.get("/")
async def home(request: Request, project: Project, service: TheService) -> Any:
    return await list_runs(request, project, service, labels={}, format="html")


@router.get("/new")
async def new_run(
    request: Request, project: Project, service: TheService, benchmark: str = "occubiasbench"
) -> Response:
    chosen = await service.benchmarks.named(project, benchmark)
    defaults = [("benchmark", chosen.name), ("dataset", chosen.default_dataset or ""), ("prompts", "builtin")]
    form = FormData([*defaults, *(("settings", name) for name in chosen.default_settings)])
    return await _form_page(request, project, service, form)


@router.post("/new")
async def estimate_or_start(request: Request, project: Project, service: TheService) -> Response:
    """Only the very request whose estimate was shown is started, and a second click starts no second run."""
    form = await request.form(max_files=0)
    try:
        asked = request_of(form)
        digest = digest_of(asked.model_dump(mode="json"))
        if str(form.get("start")).startswith(digest):
            row = await service.runner.submit(project, asked, f"form/{str(form['start'])[:100]}")
            return RedirectResponse(page_url(f"/runs/{row.id}"), 303)
        found = await service.planner.estimate(project, asked)
    except ServiceError as refusal:
        return await _form_page(request, project, service, form, refusal=str(refusal))
    return await _form_page(request, project, service, form, estimate=found, ticket=digest + secrets.token_hex(8))


@router.get("/compare")
async def choose_runs(request: Request, project: Project, service: TheService, candidate: str = "") -> Response:
    rows = await service.runner.newest(project, limit=_RUNS_OFFERED, status=Status.COMPLETED)
    return await render(request, "compare.html", runs=list(map(run_of, rows)), candidate=candidate)


async def _form_page(
    request: Request,
    project: str,
    service: Service,
    form: FormData,
    *,
    refusal: str = "",
    estimate: RunEstimate | None = None,
    ticket: str = "",
) -> Response:
    benchmark = await service.benchmarks.named(project, str(form.get("benchmark")))
    datasets = (await service.datasets.entries(project)).values()
    return await render(
        request,
        "new_run.html",
        form=form,
        benchmark=benchmark,
        benchmarks=await service.benchmarks.of_project(project),
        providers=(await list_providers(project, service)).items,
        datasets=[entry.name for entry in datasets if benchmark.can_use(entry)],
        packs=[pack.name for pack in await service.packs.entries(project) if pack.benchmark == benchmark.name],
        refusal=refusal,
        estimate=estimate,
        ticket=ticket,
    )
