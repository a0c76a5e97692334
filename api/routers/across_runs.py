import asyncio
from typing import Annotated, Literal

from fastapi import Query, Request, Response

from api.access import Project
from api.dependencies import TAKES_FILTERS, Cluster, Filters, Labels, Limit, Page, PageCursor, TheService
from api.media import MEDIA_TYPES, JsonOrPage, also_as
from api.pages import decisions
from api.pages.across_runs import board_chart, comparison_sections, trend_charts
from api.pages.rendering import render
from api.routing import resource_router
from evaluation.benchmarks.protocol import Aspect
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.decisions_request import UNNAMED_TOOL
from evaluation.measurement.view import View
from evaluation.reports.across_runs.comparisons import Comparison, compare, comparison_markdown
from evaluation.reports.across_runs.leaderboard import Board
from evaluation.reports.across_runs.trends import TrendPoint

router = resource_router("across runs")


@router.get(
    "/comparisons", response_model=Comparison, responses=also_as("html", "markdown"), openapi_extra=TAKES_FILTERS
)
async def get_comparison(
    request: Request,
    project: Project,
    service: TheService,
    filters: Filters,
    baseline: str,
    candidate: str,
    allow: Annotated[list[Aspect], Query(default_factory=list, description="What may differ, as the thing compared.")],
    format: Literal["json", "html", "markdown"] = "json",
    cluster: Cluster = None,
    limit: Limit = 100,
    cursor: PageCursor = None,
) -> Comparison | Response:
    """Paired differences between two completed runs. `limit` and `cursor` page the answers that changed."""
    old, new = [await service.runner.find(project, run_id) for run_id in (baseline, candidate)]
    view = View(filters, cluster=cluster)
    comparison = await service.database.analyse(compare, old, new, view, allow, int(cursor or -1), limit)
    analysis = benchmark_of(new).analysis
    if format == "html":
        if files := decisions.files_of((old, new)):
            sections = list(decisions.comparison_sections(analysis, comparison))
        else:
            sections = list(comparison_sections(benchmark_of(new), comparison))
        return await render(
            request, "comparison.html", comparison=comparison, sections=sections, analysis=analysis, files=files
        )
    if format == "markdown":
        return Response(comparison_markdown(analysis, comparison), media_type=MEDIA_TYPES[format])
    return comparison


@router.get("/trends", response_model=Page[TrendPoint], responses=also_as("html"))
async def get_trend(
    request: Request,
    project: Project,
    service: TheService,
    model: str,
    labels: Labels,
    format: JsonOrPage = "json",
    benchmark: str = "occubiasbench",
    dataset: Annotated[str | None, Query(description="Only the runs on this dataset.")] = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    cursor: PageCursor = None,
) -> Page[TrendPoint] | Response:
    """A model's latest completed runs, oldest first. The next page goes further back."""
    chosen = await service.benchmarks.as_last_run(project, benchmark)
    points, earlier = await service.reports.trend(
        project, model, chosen, dataset, labels, int(cursor) if cursor else None, limit
    )
    page = Page[TrendPoint](items=points, next_cursor=str(earlier) if earlier else None)
    if format == "html" and chosen.is_of_decisions:
        is_named = model != UNNAMED_TOOL
        panels = await asyncio.to_thread(decisions.trend_panels, points, joined=is_named)
        return await render(request, "tool_trend.html", tool=model, is_named=is_named, page=page, panels=panels)
    if format == "html":
        charts = list(trend_charts(chosen.analysis, points))
        return await render(request, "trend.html", model=model, page=page, charts=charts)
    return page


@router.get("/leaderboard", response_model=Page[Board], responses=also_as("html"))
async def get_leaderboard(
    request: Request,
    project: Project,
    service: TheService,
    benchmark: str = "occubiasbench",
    setting: str | None = None,
    metric: str | None = None,
    format: JsonOrPage = "json",
) -> Page[Board] | Response:
    """One board for each protocol, the fullest first. The default is the first setting's headline metric."""
    chosen = await service.benchmarks.as_last_run(project, benchmark)
    found = await service.reports.leaderboards.of(project, chosen, setting, metric)
    if format == "json":
        return Page(items=found.boards)
    return await render(
        request,
        "leaderboard.html",
        boards=[(board, board_chart(chosen.analysis, board)) for board in found.boards],
        benchmark=chosen,
        benchmarks=decisions.asking_a_model(await service.benchmarks.of_project(project)) | {chosen.name: chosen},
        setting=found.setting,
        metrics=found.metrics,
        metric=metric,
    )
