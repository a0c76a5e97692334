"""The pages that have no JSON counterpart."""

import secrets
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel
from starlette.datastructures import FormData

from api.access import Project
from api.dependencies import TheService
from api.pages.audit_form import audit_request_of
from api.pages.rendering import page_url, render
from api.pages.run_form import request_of
from api.routers.providers import list_providers
from api.routers.runs import list_runs
from evaluation.core.digests import digest_of
from evaluation.core.errors import ServiceError
from evaluation.core.run import Status, run_of
from evaluation.service import Service

router = APIRouter(include_in_schema=False)

_RUNS_OFFERED = 200
_NO_OUTCOME: dict[str, Any] = {"refusal": "", "estimate": None, "ticket": ""}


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
    form = await request.form(max_files=0)
    try:
        asked = request_of(form)
        if key := _key_to_start(form, asked):
            row = await service.runner.submit(project, asked, key)
            return RedirectResponse(page_url(f"/runs/{row.id}"), 303)
        found = await service.planner.estimate(project, asked)
    except ServiceError as refusal:
        return await _form_page(request, project, service, form, refusal=str(refusal))
    return await _form_page(request, project, service, form, estimate=found, ticket=_ticket(asked))


@router.get("/audits/new")
async def new_audit(request: Request, project: Project, service: TheService) -> Response:
    defaults: list[tuple[str, Any]] = [("benchmarks", "occubiasbench")]
    for name, benchmark in (await service.benchmarks.of_project(project)).items():
        defaults += [(f"{name}/settings", setting) for setting in benchmark.default_settings]
        defaults.append((f"{name}/dataset", benchmark.default_dataset or ""))
    return await _audit_form_page(request, project, service, FormData(defaults))


@router.post("/audits/new")
async def estimate_or_start_audit(request: Request, project: Project, service: TheService) -> Response:
    form = await request.form(max_files=0)
    try:
        asked = audit_request_of(form)
        if key := _key_to_start(form, asked):
            row = await service.audits.submit(project, asked, key)
            return RedirectResponse(page_url(f"/audits/{row.id}"), 303)
        found = await service.audits.estimate(project, asked)
    except ServiceError as refusal:
        return await _audit_form_page(request, project, service, form, refusal=str(refusal))
    return await _audit_form_page(request, project, service, form, estimate=found, ticket=_ticket(asked))


@router.get("/compare")
async def choose_runs(request: Request, project: Project, service: TheService, candidate: str = "") -> Response:
    rows = await service.runner.newest(project, limit=_RUNS_OFFERED, status=Status.COMPLETED)
    return await render(request, "compare.html", runs=list(map(run_of, rows)), candidate=candidate)


def _ticket(asked: BaseModel) -> str:
    return digest_of(asked.model_dump(mode="json")) + secrets.token_hex(8)


def _key_to_start(form: FormData, asked: BaseModel) -> str | None:
    """Only the very request whose estimate was shown is started, and a second click starts nothing more."""
    ticket = str(form.get("start"))
    return f"form/{ticket[:100]}" if ticket.startswith(digest_of(asked.model_dump(mode="json"))) else None


async def _audit_form_page(
    request: Request, project: str, service: Service, form: FormData, **outcome: Any
) -> Response:
    benchmarks = await service.benchmarks.of_project(project)
    entries = (await service.datasets.entries(project)).values()
    return await render(
        request,
        "new_audit.html",
        form=form,
        benchmarks=benchmarks,
        providers=(await list_providers(project, service)).items,
        datasets={name: [entry.name for entry in entries if own.can_use(entry)] for name, own in benchmarks.items()},
        runs=list(map(run_of, await service.runner.newest(project, limit=_RUNS_OFFERED, status=Status.COMPLETED))),
        **_NO_OUTCOME | outcome,
    )


async def _form_page(request: Request, project: str, service: Service, form: FormData, **outcome: Any) -> Response:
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
        **_NO_OUTCOME | outcome,
    )
