"""The benchmarks that ship. A new one is registered here and nowhere else."""

from typing import Annotated

from pydantic import Field

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.occubiasbench.benchmark import OCCUBIASBENCH
from evaluation.benchmarks.occubiasbench.report.results import ChoiceResults, PerceptionResults, RatingResults
from evaluation.benchmarks.occugender.benchmark import OCCUGENDER
from evaluation.benchmarks.occugender.report.results import ShareResults
from evaluation.core.errors import InvalidInput, ServiceError, unknown
from evaluation.core.manifest import Manifest
from evaluation.core.run import stored_manifest
from storage.records import RunRow

BENCHMARKS = {benchmark.name: benchmark for benchmark in (OCCUBIASBENCH, OCCUGENDER)}

# What a report may hold for one setting.
SettingResults = Annotated[
    ChoiceResults | PerceptionResults | RatingResults | ShareResults, Field(discriminator="kind")
]


def benchmark_named(name: str, if_unknown: type[ServiceError] = InvalidInput) -> Benchmark:
    """For a name that a caller gives."""
    if name not in BENCHMARKS:
        raise unknown("benchmark", name, BENCHMARKS, if_unknown)
    return BENCHMARKS[name]


def benchmark_of(run: RunRow | Manifest) -> Benchmark:
    manifest = stored_manifest(run) if isinstance(run, RunRow) else run
    return benchmark_named(manifest.benchmark)
