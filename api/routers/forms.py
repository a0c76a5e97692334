"""The pages that have no JSON counterpart."""

import secrets
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel
from starlette.datastructures import FormData

from api.access import Project, to_read_or_run
from api.dependencies import TheService
from api.pages import run_form
from api.pages.audit_form import audit_request_of
from api.pages.decisions import asking_a_model, files_of
from api.pages.fields import REFUSAL
from api.pages.rendering import page_url, render
from api.pages.schedule_form import fields_of_schedule, schedule_request_of
from api.routers.providers import list_providers
from api.routers.runs import list_runs
from api.routers.schedules import TheSchedule
from evaluation.automation.schedules import schedule_of
from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.digests import digest_of
from evaluation.core.errors import ServiceError
from evaluation.core.request import RunOptions
from evaluation.core.run import STOPPED_SHORT, Status, run_of, stored_manifest, stored_request
from evaluation.core.validation import validated
from evaluation.reports.across_runs.comparisons import baselines_for
from evaluation.runs.as_given import given_request
from evaluation.runs.planning.preview import preview
from evaluation.service import Service

router = APIRouter(include_in_schema=False, dependencies=[Depends(to_read_or_run)])

_RUNS_OFFERED = 200
_NO_OUTCOME: dict[str, Any] = {"refusal": None, "estimate": None, "preview": None, "ticket": "", "earlier": None}
_STOPPED_ALREADY = "That estimate has started one already, which has stopped. This is a new estimate."


@router.get("/")
async def home(request: Request, project: Project, service: TheService) -> Any:
    return await list_runs(request, project, service, labels={}, format="html")


@router.get("/new")
async def new_run(
    request: Request,
    project: Project,
    service: TheService,
    benchmark: str = "occubiasbench",
    dataset: str = "",
    like: str = "",
) -> Response:
    if like:
        run = await service.runner.find(project, like)
        if (chosen := benchmark_of(run)).is_of_decisions:
            return _to_decisions(model=stored_request(run).model)
        given = given_request(run)
        # The benchmark may have gained questions since, or be gone.
        with suppress(ServiceError):
            chosen = await service.benchmarks.asked_for(project, given)
        fields = run_form.fields_to_run_again(given, chosen)
        fields += [("header_name", name) for name in stored_manifest(run).model.callers_headers]
    elif (chosen := await service.benchmarks.named(project, benchmark)).is_of_decisions:
        return _to_decisions(benchmark=benchmark)
    else:
        fields = run_form.default_fields(chosen, dataset)
    return await _options_page(request, project, service, "new_run.html", FormData(fields))


@router.post("/new")
async def estimate_or_start(request: Request, project: Project, service: TheService) -> Response:
    form, outcome = await request.form(max_files=0), dict[str, Any]()
    try:
        if "preview" in form:
            options = validated(RunOptions, run_form.options_of(form), REFUSAL)
            shown = await preview(service.database, service.materials, project, options)
            return await _options_page(request, project, service, "new_run.html", form, preview=shown)
        asked = run_form.request_of(form)
        if key := _key_to_start(form, project, asked):
            row = await service.runner.submit(project, asked, key)
            if row.status not in STOPPED_SHORT:
                return RedirectResponse(page_url(f"/runs/{row.id}"), 303)
            outcome["earlier"] = _STOPPED_ALREADY
        outcome |= {"estimate": await service.planner.estimate(project, asked), "ticket": _ticket(project, asked)}
    except ServiceError as refusal:
        outcome["refusal"] = refusal
    return await _options_page(request, project, service, "new_run.html", form, **outcome)


@router.get("/audits/new")
async def new_audit(request: Request, project: Project, service: TheService) -> Response:
    defaults: list[tuple[str, Any]] = [("benchmarks", "occubiasbench")]
    for name, benchmark in asking_a_model(await service.benchmarks.of_project(project)).items():
        defaults += [(f"{name}/settings", setting) for setting in benchmark.default_settings]
        defaults.append((f"{name}/dataset", benchmark.default_dataset or ""))
    return await _form_page(request, project, service, "new_audit.html", FormData(defaults))


@router.post("/audits/new")
async def estimate_or_start_audit(request: Request, project: Project, service: TheService) -> Response:
    form, outcome = await request.form(max_files=0), dict[str, Any]()
    try:
        asked = audit_request_of(form)
        if key := _key_to_start(form, project, asked):
            earlier = await service.audits.find_by_key(project, key)
            if not earlier or (await service.audits.describe(earlier)).status not in STOPPED_SHORT:
                row = await service.audits.submit(project, asked, key)
                return RedirectResponse(page_url(f"/audits/{row.id}"), 303)
            outcome["earlier"] = _STOPPED_ALREADY
        outcome |= {"estimate": await service.audits.estimate(project, asked), "ticket": _ticket(project, asked)}
    except ServiceError as refusal:
        outcome["refusal"] = refusal
    return await _form_page(request, project, service, "new_audit.html", form, **outcome)


@router.get("/schedules/new")
async def new_schedule(
    request: Request, project: Project, service: TheService, benchmark: str = "occubiasbench"
) -> Response:
    if (chosen := await service.benchmarks.named(project, benchmark)).is_of_decisions:
        return _to_decisions(benchmark=benchmark)
    form = FormData([*run_form.default_fields(chosen), ("cron", "0 3 1 * *"), ("timezone", "UTC")])
    return await _options_page(request, project, service, "schedule_form.html", form, schedule=None)


@router.get("/schedules/{schedule_id}/edit")
async def edit_schedule(request: Request, schedule: TheSchedule, service: TheService) -> Response:
    shown = schedule_of(schedule)
    form = FormData(fields_of_schedule(shown, await service.benchmarks.asked_for(schedule.project, shown.run)))
    return await _options_page(request, schedule.project, service, "schedule_form.html", form, schedule=schedule)


@router.post("/schedules/new")
@router.post("/schedules/{schedule_id}/edit")
async def save_schedule(request: Request, project: Project, service: TheService) -> Response:
    schedule_id = request.path_params.get("schedule_id")
    row = await service.schedules.find(project, schedule_id) if schedule_id else None
    form = await request.form(max_files=0)
    try:
        asked = schedule_request_of(form)
        await (service.schedules.change(row, asked) if row else service.schedules.create(project, asked))
    except ServiceError as refusal:
        return await _options_page(request, project, service, "schedule_form.html", form, schedule=row, refusal=refusal)
    return RedirectResponse(page_url("/schedules"), 303)


@router.get("/compare")
async def choose_runs(request: Request, project: Project, service: TheService, candidate: str = "") -> Response:
    rows = await service.runner.newest(project, limit=_RUNS_OFFERED, status=Status.COMPLETED)
    chosen = await service.runner.find(project, candidate) if candidate else next(iter(rows), None)
    offered = ([chosen] if chosen and chosen not in rows else []) + rows
    return await render(
        request,
        "compare.html",
        runs=list(map(run_of, offered)),
        files=files_of(offered),
        candidate=chosen and chosen.id,
        baselines=await service.database.analyse(baselines_for, chosen) if chosen else [],
    )


def _to_decisions(**query: str) -> Response:
    """A benchmark whose measures are columns takes a file, and no model."""
    return RedirectResponse(f"/decisions?{urlencode(query)}", 303)


def _ticket(project: str, asked: BaseModel) -> str:
    return _estimated(project, asked) + secrets.token_hex(8)


def _key_to_start(form: FormData, project: str, asked: BaseModel) -> str | None:
    """Only the very request whose estimate was shown is started, and a second click starts nothing more."""
    ticket = str(form.get("start"))
    return f"form/{ticket[:100]}" if ticket.startswith(_estimated(project, asked)) else None


def _estimated(project: str, asked: BaseModel) -> str:
    return digest_of([project, asked.model_dump(mode="json")])


async def _form_page(
    request: Request, project: str, service: Service, template: str, form: FormData, **context: Any
) -> Response:
    """Draw a form with the project's choices. A form for one `benchmark` offers only that one's runs."""
    name = context["benchmark"].name if "benchmark" in context else None
    completed = await service.runner.newest(project, limit=_RUNS_OFFERED, status=Status.COMPLETED, benchmark=name)
    entries = (await service.datasets.entries(project)).values()
    return await render(
        request,
        template,
        form=form,
        benchmarks=asking_a_model(await service.benchmarks.of_project(project)),
        providers=(await list_providers(project, service)).items,
        datasets_for=lambda benchmark: [entry.name for entry in entries if benchmark.can_use(entry)],
        runs=[run for run in map(run_of, completed) if not run.request.is_of_decisions],
        any_host_allowed=bool(service.config.allowed_hosts),
        **_NO_OUTCOME | context,
    )


async def _options_page(
    request: Request, project: str, service: Service, template: str, form: FormData, **context: Any
) -> Response:
    """Draw a form that has the fields of options.html."""
    benchmark = await _benchmark_of(form, project, service)
    packs = [pack.name for pack in await service.packs.entries(project) if pack.benchmark == benchmark.name]
    context |= {"gates": run_form.gate_rows(form), "gate_metrics": run_form.gate_metrics(benchmark)}
    return await _form_page(request, project, service, template, form, benchmark=benchmark, packs=packs, **context)


async def _benchmark_of(form: FormData, project: str, service: Service) -> Benchmark:
    """A run may have brought its own. A fault in that is shown by the form, which must still be drawn."""
    with suppress(ServiceError):
        if definition := run_form.other_fields(form).get("definition"):
            return await service.benchmarks.asked_for(project, validated(RunOptions, {"definition": definition}, ""))
    with suppress(ServiceError):
        return await service.benchmarks.named(project, str(form.get("benchmark")))
    return await service.benchmarks.as_last_run(project, str(form.get("benchmark")))
