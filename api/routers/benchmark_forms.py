"""The page on which a benchmark's file is checked, and then saved."""

import asyncio
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import FormData

from api.access import Project, to_read_or_run
from api.dependencies import TheService
from api.pages.benchmark_form import BenchmarkFile, text_of
from api.pages.fields import REFUSAL, filled
from api.pages.rendering import render
from evaluation.benchmarks.registry import BENCHMARKS
from evaluation.core.errors import NotFound, ServiceError
from evaluation.core.request import RunOptions
from evaluation.core.validation import validated
from evaluation.runs.planning.preview import preview
from evaluation.service import Service

router = APIRouter(include_in_schema=False, dependencies=[Depends(to_read_or_run)])

_NO_OUTCOME: dict[str, Any] = {"refusal": None, "preview": None, "sound": None}


@router.get("/check")
async def new_check(request: Request, project: Project, service: TheService, benchmark: str = "") -> Response:
    """A project's own benchmark comes as text that can be edited, and one that ships by its name."""
    fields = {}
    if benchmark:
        found = await service.benchmarks.named(project, benchmark, NotFound)
        own = found.definition if benchmark not in BENCHMARKS else None
        fields = {"definition": text_of(own)} if own else {"benchmark": benchmark}
    form = FormData(fields)
    return await _page(request, project, service, form, BenchmarkFile(form))


@router.post("/check")
async def check_or_save(request: Request, project: Project, service: TheService) -> Response:
    """A check stores nothing. A sound file can be saved even if this dataset does not suit it."""
    async with request.form(max_files=2) as form:
        asked, file, outcome = filled(form, "benchmark", "dataset"), BenchmarkFile(form), dict[str, Any]()
        try:
            if "benchmark" not in asked:
                asked["definition"] = await asyncio.to_thread(file.read)
            options = validated(RunOptions, asked, REFUSAL)
            benchmark = await service.benchmarks.asked_for(project, options)
            if options.definition and "save" in form:
                await service.benchmarks.add(project, options.definition, replacing=form["save"] == "replace")
                chosen = {"benchmark": benchmark.name} | filled(form, "dataset")
                return RedirectResponse(f"/new?{urlencode(chosen)}", 303)
            outcome["sound"] = benchmark
            if not benchmark.is_of_decisions:
                outcome["preview"] = await preview(service.database, service.materials, project, options)
        except ServiceError as refusal:
            outcome["refusal"] = refusal
    return await _page(request, project, service, form, file, **outcome)


async def _page(
    request: Request, project: str, service: Service, form: FormData, file: BenchmarkFile, **outcome: Any
) -> Response:
    return await render(
        request,
        "check.html",
        form=form,
        file=file,
        benchmarks=await service.benchmarks.of_project(project),
        datasets=list(await service.datasets.entries(project)),
        **_NO_OUTCOME | outcome,
    )
