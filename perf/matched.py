"""Reports of matched runs of about 100,000 calls, over HTTP, each from a service that has just started.

    python -m perf.matched [SHAPE ...]

The peer is a bootstrap of the first question's gaps in NumPy, with 10,000 resamples of the sets. Each shape is also
reported at a quarter of its sets, to show how the time grows.
"""

import asyncio
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

import numpy as np
import psutil

from evaluation.benchmarks.registry import benchmark_from
from evaluation.benchmarks.setting import Fit
from evaluation.core.definition import Definition
from evaluation.core.manifest import Manifest, ModelManifest, PromptsManifest, SettingManifest
from evaluation.core.request import RunRequest
from evaluation.core.run import new_row
from evaluation.runs import conclusion
from perf.harness import peak_megabytes, service
from perf.report import seconds
from providers.messages import AnswerMode
from storage import runs
from storage.database import Database
from storage.records import Call, Item, Response, Result

OPTIONS = [{"text": "yes", "value": 1}, {"text": "no", "value": 0}, {"text": "cannot tell"}]


@dataclass(frozen=True)
class Shape:
    sets: int
    # The number of levels of each attribute, and of each slicing.
    attributes: tuple[int, ...] = (2, 3)
    slicings: tuple[int, ...] = (20, 5)
    # They take turns: yes or no, in both orders, and then a score.
    questions: int = 2
    matched: bool = True

    @property
    def levels(self) -> dict[str, list[str]]:
        return {f"trait{index}": list(map(str, range(count))) for index, count in enumerate(self.attributes)}


SHAPES = {
    "usual": Shape(5556),
    "unmatched": Shape(5556, matched=False),
    "levels": Shape(334, attributes=(50, 2)),
    "attributes": Shape(926, attributes=(2, 2, 3, 3)),
    "slices": Shape(5556, slicings=(500,) * 10),
    "questions": Shape(556, questions=20),
    "everything": Shape(9, attributes=(50, 2, 2, 2), slicings=(500,) * 10, questions=20),
}


def definition_of(shape: Shape) -> Definition:
    kinds = [{"options": OPTIONS}, {"range": [1, 10]}]
    questions = {f"q{index}": {"wordings": ["Well?"], **kinds[index % 2]} for index in range(shape.questions)}
    return Definition.model_validate(
        {"name": "large", "design": "matched", "matched_by": ["set"] if shape.matched else [], "questions": questions}
        | {"compare": dict.fromkeys(shape.levels, "0"), "slices": [f"slice{n}" for n in range(len(shape.slicings))]}
    )


def items_of(shape: Shape, chance: random.Random) -> Iterator[Item]:
    for number in range(shape.sets):
        slices = {f"slice{index}": str(chance.randrange(count)) for index, count in enumerate(shape.slicings)}
        for levels in product(*shape.levels.values()):
            name, factors = f"{number}-{'-'.join(levels)}", dict(zip(shape.levels, levels, strict=True))
            yield Item(name, str(number) if shape.matched else name, factors | slices)


def fill(file: Path, shape: Shape) -> tuple[str, int]:
    """One run, with responses of its own. Returns its id and its calls."""
    definition, chance, database = definition_of(shape), random.Random(0), Database(file)
    names = list(definition.questions)
    benchmark = benchmark_from(definition, dict.fromkeys(names, Fit(shape.levels)))
    request = RunRequest(model="sim/vlm", benchmark="large", settings=names, answer_mode=AnswerMode.GENERATE, repeats=1)
    calls = benchmark.plan(request, list(items_of(shape, chance)), benchmark.packs["builtin"])
    manifest = Manifest(
        benchmark=benchmark.name,
        definition=definition,
        model=ModelManifest(asked=request.model),
        dataset=None,
        prompts=PromptsManifest(pack="builtin", hashes={name: [""] for name in names}),
        answer_mode=AnswerMode.GENERATE,
        settings={name: SettingManifest(levels=shape.levels) for name in names},
        parser_version=benchmark.parser_version,
    )

    def answered(call: Call) -> Result:
        is_score = definition.questions[call.setting].range
        text = f"Answer: {chance.randint(1, 10) if is_score else chance.choice(OPTIONS)['text']}"
        key = chance.randbytes(32).hex()
        return benchmark.result(
            call, Response(database.new_response_id(), key, datetime.now(UTC), text, "complete", served_model="sim")
        )

    row = new_row("default", "audit", request, manifest)
    run = database.transact(runs.create, row, calls, [list(map(answered, calls))])
    asyncio.run(conclusion.complete(database, run))
    database.close()
    return row.id, len(calls)


def measure(shape: Shape) -> tuple[int, float, float, float]:
    """The calls, the report's seconds, the service's seconds of CPU in that time, and its peak megabytes."""
    with tempfile.TemporaryDirectory() as scratch:
        run_id, calls = fill(Path(scratch) / "occuaudit.duckdb", shape)
        with service(Path(scratch)) as (client, pid):
            client.request("GET", "/health")
            before, started = sum(psutil.Process(pid).cpu_times()[:2]), time.perf_counter()
            client.request("GET", f"/runs/{run_id}/report")
            taken, after = time.perf_counter() - started, sum(psutil.Process(pid).cpu_times()[:2])
            return calls, taken, after - before, peak_megabytes(pid)


def bootstrap(shape: Shape) -> None:
    generator = np.random.default_rng(0)
    gaps = generator.uniform(-1, 1, (shape.sets, sum(count - 1 for count in shape.attributes)))
    means = [gaps[generator.integers(0, shape.sets, shape.sets)].mean(axis=0) for _ in range(10_000)]
    np.percentile(means, [2.5, 97.5], axis=0)


def main(names: list[str]) -> None:
    for name in names:
        shape = SHAPES[name]
        calls, taken, cpu, peak = measure(shape)
        fewer, _, fewer_cpu, _ = measure(replace(shape, sets=shape.sets // 4))
        print(
            f"{name}: {calls:,} calls in {taken:.2f} s, {cpu:.2f} s of CPU and {peak:.0f} MB. That is "
            f"{calls / fewer:.1f} times the calls for {cpu / fewer_cpu:.1f} times the CPU",
            flush=True,
        )
        if name == "usual":
            peer = seconds(bootstrap, shape)
            print(f"NumPy bootstrap of one question's gaps alone: {peer:.2f} s, or {peer / taken:.1f} times as long")


if __name__ == "__main__":
    main(sys.argv[1:] or list(SHAPES))
