from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Header, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import Field

from api.access import Project
from api.dependencies import AnyRun, Labels, Limit, Page, PageCursor, TheRun, TheService, Wait, page_of
from api.media import JsonOrPage, also_as
from api.pages.decisions import files_of
from api.pages.rendering import render
from api.pages.reports import judged_measures
from api.routing import resource_router
from evaluation.core.request import EndpointSecrets, RunRequest
from evaluation.core.run import ACTIVE, Run, Status, Verdict, stored_manifest
from evaluation.reports.sources import is_imported
from evaluation.runs import lines
from evaluation.runs.additions import Additions
from evaluation.runs.planning.forecast import RunEstimate

router = resource_router("runs")


class Resumption(EndpointSecrets):
    budget_usd: float | None = Field(None, gt=0, description="A new budget for the whole run, including what is spent.")
    abandon_batches: bool = Field(
        False, description="Write off the batches that cannot be followed, and submit their calls again."
    )


@router.post("/runs", status_code=202)
async def submit_run(
    request: RunRequest,
    project: Project,
    service: TheService,
    response: Response,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> Run:
    """Start a run. Posting the same request with the same `Idempotency-Key` returns the first run."""
    row = await service.runner.submit(project, request, idempotency_key)
    response.headers["Location"] = f"/runs/{row.id}"
    return service.runner.describe(row)


@router.post("/runs/estimate")
async def estimate(request: RunRequest, project: Project, service: TheService) -> RunEstimate:
    """Calls, cache hits, tokens, cost and time of a request. No model is called."""
    return await service.planner.estimate(project, request)


@router.get("/runs", response_model=Page[Run], responses=also_as("html"))
async def list_runs(
    request: Request,
    project: Project,
    service: TheService,
    labels: Labels,
    format: JsonOrPage = "json",
    status: Status | None = None,
    model: str | None = None,
    q: Annotated[str | None, Query(description="Part of the model's name or revision, in any letter case.")] = None,
    benchmark: str | None = None,
    verdict: Verdict | None = None,
    schedule: str | None = None,
    limit: Limit = 50,
    cursor: PageCursor = None,
) -> Page[Run] | Response:
    """Newest first."""
    rows = await service.runner.newest(
        project,
        limit=limit + 1,
        before=int(cursor) if cursor else None,
        status=status,
        model=model,
        named=q and q.strip(),
        verdict=verdict,
        schedule=schedule,
        benchmark=benchmark and (await service.benchmarks.as_last_run(project, benchmark)).name,
        labels=labels,
    )
    page = page_of(rows, limit, service.runner.describe, lambda row: row.number)
    return page if format == "json" else await render(request, "runs.html", page=page, files=files_of(rows))


@router.get("/runs/{run_id}", response_model=Run, responses=also_as("html"))
async def get_run(
    request: Request,
    run: AnyRun,
    service: TheService,
    wait: Wait = 0,
    format: JsonOrPage = "json",
) -> Run | Response:
    run = await service.runner.wait(run, wait)
    found = service.runner.describe(run)
    if format == "json":
        return found
    retry = await service.runner.retry_of(run)
    can_retry = not retry and await service.runner.can_retry(run)
    headers = stored_manifest(run).model.callers_headers if found.request.endpoint and not run.unreadable else []
    return await render(
        request,
        "run.html",
        run=found,
        file=files_of([run]).get(run.id),
        in_flight=run.in_flight,
        can_retry=can_retry,
        is_imported=await service.database.read(is_imported, run),
        retry=retry,
        headers=headers,
        judged=judged_measures(run),
        labelled_run=await service.database.read(lines.best_labelled, run),
    )


@router.get("/runs/{run_id}/events", response_class=EventSourceResponse)
async def run_events(run: TheRun, service: TheService) -> AsyncIterator[ServerSentEvent]:
    """The run after each change, as `progress` events. The last event is `stopped`."""
    async for state in service.runner.watch(run):
        yield ServerSentEvent(event="progress" if state.status in ACTIVE else "stopped", data=state)


@router.post("/runs/{run_id}/cancel")
async def cancel_run(run: TheRun, service: TheService) -> Run:
    """Send no more calls. Paid calls in flight are still stored."""
    return service.runner.describe(await service.runner.cancel(run))


@router.post("/runs/{run_id}/resume", status_code=202)
async def resume_run(run: TheRun, service: TheService, response: Response, changes: Resumption | None = None) -> Run:
    """Continue a run that stopped short. For a completed run, retry its errors as a new run, or go on with that."""
    changes = changes or Resumption()
    row = await service.runner.resume(
        run, changes.budget_usd, changes.credentials, abandon_batches=changes.abandon_batches
    )
    response.headers["Location"] = f"/runs/{row.id}"
    return service.runner.describe(row)


@router.post("/runs/{run_id}/rescore", status_code=201)
async def rescore_run(run: TheRun, service: TheService, response: Response, added: Additions | None = None) -> Run:
    """Make a new run from this one's stored responses, read by the present parser and by any further measures."""
    row = await service.runner.rescore(run, added)
    response.headers["Location"] = f"/runs/{row.id}"
    return service.runner.describe(row)


@router.delete("/runs/{run_id}", status_code=204)
async def delete_run(run: AnyRun, service: TheService) -> None:
    """Cancel the run if need be, and remove it. Its responses stay in the cache."""
    await service.runner.delete(run)
