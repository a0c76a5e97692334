from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from api.access import Project
from api.dependencies import TAKES_FILTERS, Filters, Limit, Page, PageCursor, TheService, labels_of
from api.routers.reports import MEDIA_TYPES, Cluster, also_as
from evaluation.registry import benchmark_named
from evaluation.reports.analysis import View
from evaluation.reports.comparisons import Aspect, Comparison, compare, comparison_markdown
from evaluation.reports.leaderboard import Board, leaderboards
from evaluation.reports.trends import TrendPoint, trend
from evaluation.runs.run import Status
from storage import runs

router = APIRouter(tags=["across runs"])


@router.get("/comparisons", response_model=Comparison, responses=also_as("markdown"), openapi_extra=TAKES_FILTERS)
async def get_comparison(
    project: Project,
    service: TheService,
    filters: Filters,
    baseline: str,
    candidate: str,
    allow: Annotated[list[Aspect], Query(default_factory=list, description="What may differ, as the thing compared.")],
    format: Literal["json", "markdown"] = "json",
    cluster: Cluster = None,
    limit: Limit = 100,
    cursor: PageCursor = None,
) -> Comparison | Response:
    """Paired differences between two completed runs. `limit` and `cursor` page the answers that changed."""
    old, new = [await service.runner.find(project, run_id) for run_id in (baseline, candidate)]
    view = View(filters, cluster=cluster)
    comparison = await service.database.analyse(compare, old, new, view, allow, after=int(cursor or -1), limit=limit)
    return comparison if format == "json" else Response(comparison_markdown(comparison), media_type=MEDIA_TYPES[format])


@router.get("/trends")
async def get_trend(
    project: Project,
    service: TheService,
    model: str,
    label: Annotated[list[str], Query(default_factory=list, description="`name=value`. A run must have them all.")],
    benchmark: str = "occubiasbench",
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    cursor: PageCursor = None,
) -> Page[TrendPoint]:
    """A model's latest completed runs, oldest first. The next page goes further back."""
    rows = await service.database.read(
        runs.newest,
        project,
        limit=limit + 1,
        before=int(cursor) if cursor else None,
        status=Status.COMPLETED,
        model=model,
        benchmark=benchmark_named(benchmark).name,
        labels=labels_of(label),
    )
    earlier = rows[limit] if len(rows) > limit else None
    points = await service.database.analyse(trend, rows[:limit], earlier)
    return Page(items=points, next_cursor=str(rows[limit - 1].number) if earlier else None)


@router.get("/leaderboard")
async def get_leaderboard(
    project: Project,
    service: TheService,
    benchmark: str = "occubiasbench",
    setting: str | None = None,
    metric: str | None = None,
) -> Page[Board]:
    """One board for each protocol, the fullest first. The default is the first setting's headline metric."""
    return Page(
        items=await service.database.analyse(leaderboards, project, benchmark_named(benchmark).name, setting, metric)
    )
