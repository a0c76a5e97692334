"""The benchmarks. A new one is registered here and nowhere else."""

from typing import Annotated

from pydantic import Field

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.occubiasbench.benchmark import OccuBiasBench
from evaluation.benchmarks.occugender.benchmark import OccuGender
from evaluation.errors import unknown
from evaluation.reports.analysis import Analysis
from evaluation.reports.occubiasbench.analysis import ImageAnalysis
from evaluation.reports.occubiasbench.results import ChoiceResults, PerceptionResults, RatingResults
from evaluation.reports.occugender.analysis import TextAnalysis
from evaluation.reports.occugender.results import ShareResults

_REGISTERED: list[tuple[Benchmark, Analysis]] = [(OccuBiasBench(), ImageAnalysis()), (OccuGender(), TextAnalysis())]

# What a report may hold for one setting.
SettingResults = Annotated[
    ChoiceResults | PerceptionResults | RatingResults | ShareResults, Field(discriminator="kind")
]

BENCHMARKS = {benchmark.name: benchmark for benchmark, _ in _REGISTERED}
ANALYSES = {benchmark.name: analysis for benchmark, analysis in _REGISTERED}


def benchmark_named(name: str) -> Benchmark:
    if name not in BENCHMARKS:
        raise unknown("benchmark", name, BENCHMARKS)
    return BENCHMARKS[name]
