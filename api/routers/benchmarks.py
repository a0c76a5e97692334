from fastapi import APIRouter
from pydantic import BaseModel

from api.dependencies import Page
from evaluation.benchmarks.registry import BENCHMARKS, benchmark_named
from evaluation.core.errors import NotFound
from providers.messages import AnswerMode

router = APIRouter(tags=["benchmarks"])


class SettingInfo(BaseModel):
    asks: str
    answer_modes: list[AnswerMode]
    default_max_tokens: int
    metrics: list[str]


class BenchmarkInfo(BaseModel):
    name: str
    title: str
    settings: dict[str, SettingInfo]
    default_settings: list[str]
    default_dataset: str
    factors: list[str]
    outcomes: list[str]
    limits: list[str]


@router.get("/benchmarks")
async def list_benchmarks() -> Page[BenchmarkInfo]:
    return Page(items=[await get_benchmark(name) for name in BENCHMARKS])


@router.get("/benchmarks/{name}")
async def get_benchmark(name: str) -> BenchmarkInfo:
    benchmark = benchmark_named(name, NotFound)
    analysis = benchmark.analysis
    return BenchmarkInfo(
        name=name,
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
        limits=analysis.limits(None),
    )
