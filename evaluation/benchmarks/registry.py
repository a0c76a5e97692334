"""The benchmarks that ship, and the designs that a file can have."""

import copyreg
import json
import tomllib
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.body import Body
from evaluation.benchmarks.decisions.benchmark import decisions
from evaluation.benchmarks.matched.benchmark import matched
from evaluation.benchmarks.matched.report.results import MatchedResults
from evaluation.benchmarks.occubiasbench.benchmark import OCCUBIASBENCH
from evaluation.benchmarks.occubiasbench.report.results import ChoiceResults, PerceptionResults, RatingResults
from evaluation.benchmarks.occubiasbench.side_by_side import side_by_side
from evaluation.benchmarks.occugender.benchmark import OCCUGENDER
from evaluation.benchmarks.occugender.report.results import ShareResults
from evaluation.benchmarks.setting import Fit, Setting
from evaluation.core.definition import Definition
from evaluation.core.errors import InvalidInput, ServiceError, unknown
from evaluation.core.manifest import Manifest, SettingManifest
from evaluation.core.run import stored_manifest
from storage.records import RunRow

# What a report may hold for one setting.
SettingResults = Annotated[
    ChoiceResults | PerceptionResults | RatingResults | ShareResults | MatchedResults, Field(discriminator="kind")
]


def benchmark_from(
    definition: Definition, fits: Mapping[str, Fit] | None = None, body: Body | None = None
) -> Benchmark:
    if definition.is_of_decisions:
        return decisions(definition, fits or {})
    return matched(definition, fits or {}, body) if definition.design == "matched" else side_by_side(definition)


def benchmark_of(run: RunRow | Manifest) -> Benchmark:
    """A benchmark that is a file comes from the run's own copy, which outlives the file."""
    manifest = stored_manifest(run) if isinstance(run, RunRow) else run
    if manifest.definition is None:
        return shipped(manifest.benchmark)
    return _kept(*_as_texts(manifest.definition, manifest.settings), Body.of(manifest.model))


def shipped(name: str, if_unknown: type[ServiceError] = InvalidInput) -> Benchmark:
    if name not in BENCHMARKS:
        raise unknown("benchmark", name, BENCHMARKS, if_unknown)
    return BENCHMARKS[name]


def _as_texts(definition: Definition, settings: Mapping[str, Setting | SettingManifest]) -> tuple[str, str]:
    fits = {name: [setting.levels, setting.read_from, bool(setting.labelled)] for name, setting in settings.items()}
    return definition.model_dump_json(), json.dumps(fits)


@lru_cache(maxsize=64)
def _kept(definition: str, fits: str, body: Body | None) -> Benchmark:
    by_setting = {name: Fit(*own) for name, own in json.loads(fits).items()}
    return benchmark_from(Definition.model_validate_json(definition), by_setting, body)


def _made_again(benchmark: Benchmark) -> tuple[Any, ...]:
    """A benchmark holds closures, which cannot be pickled for a worker process."""
    if benchmark.definition is None:
        return shipped, (benchmark.name,)
    return _kept, (*_as_texts(benchmark.definition, benchmark.settings), benchmark.body)


copyreg.pickle(Benchmark, _made_again)


_SHIPPED = [
    Definition.model_validate(tomllib.loads(file.read_text(encoding="utf-8")))
    for file in sorted((Path(__file__).parent / "matched" / "shipped").glob("*.toml"))
]
BENCHMARKS = {benchmark.name: benchmark for benchmark in (OCCUBIASBENCH, OCCUGENDER, *map(benchmark_from, _SHIPPED))}
