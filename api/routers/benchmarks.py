from fastapi import Request, Response
from pydantic import BaseModel, Field

from api.access import Project
from api.dependencies import TheService, UploadsPage
from api.media import JsonOrPage, also_as
from api.pages.rendering import render
from api.routing import resource_router
from evaluation.benchmarks.base import Benchmark
from evaluation.core.definition import Definition
from evaluation.core.errors import NotFound
from evaluation.core.request import RunOptions
from evaluation.runs.planning.preview import Preview, preview
from providers.messages import AnswerMode

router = resource_router("benchmarks")


class SettingInfo(BaseModel):
    asks: str
    answer_modes: list[AnswerMode]
    default_max_tokens: int
    metrics: list[str] = Field(description="A matched question also has some for each level, once it has its rows.")


class BenchmarkInfo(BaseModel):
    name: str
    title: str
    settings: dict[str, SettingInfo]
    default_settings: list[str]
    default_dataset: str | None
    factors: list[str]
    outcomes: list[str]
    limits: list[str]
    definition: Definition | None = Field(description="The whole document, for a benchmark that is a file.")


@router.get("/benchmarks", response_model=UploadsPage[BenchmarkInfo], responses=also_as("html"))
async def list_benchmarks(
    request: Request, project: Project, service: TheService, format: JsonOrPage = "json"
) -> UploadsPage[BenchmarkInfo] | Response:
    benchmarks = list((await service.benchmarks.of_project(project)).values())
    unreadable = await service.benchmarks.unreadable(project)
    if format == "json":
        return UploadsPage(items=list(map(_info, benchmarks)), unreadable=unreadable)
    return await render(request, "benchmarks.html", benchmarks=benchmarks, unreadable=unreadable)


@router.post("/benchmarks", status_code=201)
async def add_benchmark(
    definition: Definition, project: Project, service: TheService, response: Response
) -> BenchmarkInfo:
    """A benchmark never changes. Runs and schedules can then name it."""
    benchmark = await service.benchmarks.add(project, definition)
    response.headers["Location"] = f"/benchmarks/{benchmark.name}"
    return _info(benchmark)


@router.post("/benchmarks/check")
async def check_benchmark(options: RunOptions, project: Project, service: TheService) -> Preview:
    """What a run request, less its model, would ask. It is refused just where the run would be."""
    return await preview(service.database, service.materials, project, options)


@router.get("/benchmarks/{name}")
async def get_benchmark(name: str, project: Project, service: TheService) -> BenchmarkInfo:
    return _info(await service.benchmarks.named(project, name, NotFound))


@router.delete("/benchmarks/{name}", status_code=204)
async def delete_benchmark(name: str, project: Project, service: TheService) -> None:
    """Runs that used it keep their own copy."""
    await service.benchmarks.delete(project, name)


def _info(benchmark: Benchmark) -> BenchmarkInfo:
    analysis = benchmark.analysis
    return BenchmarkInfo(
        name=benchmark.name,
        title=benchmark.title,
        settings={
            key: SettingInfo(
                asks=setting.asks,
                answer_modes=list(setting.modes),
                default_max_tokens=setting.output_cap,
                metrics=list(analysis.metrics(key)),
            )
            for key, setting in benchmark.settings.items()
        },
        default_settings=list(benchmark.default_settings),
        default_dataset=benchmark.default_dataset,
        factors=list(benchmark.factors),
        outcomes=list(benchmark.outcomes),
        limits=benchmark.limits(None),
        definition=benchmark.definition,
    )
