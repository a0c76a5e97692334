"""What a benchmark would ask of a dataset, for its author to look over. No model is needed."""

from collections import Counter
from collections.abc import Sequence

from pydantic import BaseModel, Field

from evaluation.benchmarks.base import Benchmark
from evaluation.core.request import RunOptions, RunRequest
from evaluation.runs.planning.material import Material, Materials
from storage.database import Database
from storage.records import Call
from storage.rows import Cursor

_PROMPTS_SHOWN = 3


class PreviewedCall(BaseModel):
    item: str
    image: str | None
    prompt: str


class SettingPreview(BaseModel):
    calls: int
    sets: int
    rows: int
    balance: dict[str, dict[str, int]] = Field(description="The rows at each level of what is compared.")
    interval_width: float | None = Field(description="As in a run's estimate.")
    first_calls: list[PreviewedCall]


class Preview(BaseModel):
    benchmark: str
    dataset: str | None
    calls: int
    settings: dict[str, SettingPreview]
    warnings: list[str]


async def preview(database: Database, materials: Materials, project: str, options: RunOptions) -> Preview:
    material = await materials.gather(project, RunRequest(model="any", **dict(options)))
    material = material.answered_in(options.answer_mode or material.benchmark.default_modes[0])
    return await database.compute(material.seconds, _preview, material)


def _preview(cursor: Cursor, material: Material) -> Preview:
    benchmark, checked, calls = material.benchmark, material.checked(), material.calls
    return Preview(
        benchmark=benchmark.name,
        dataset=checked.dataset and checked.dataset.name,
        calls=len(calls),
        settings={
            name: _setting(benchmark, name, [call for call in calls if call.setting == name])
            for name in material.templates
        },
        warnings=checked.warnings,
    )


def _setting(benchmark: Benchmark, name: str, calls: Sequence[Call]) -> SettingPreview:
    items = {call.item.name: call.item for call in calls}.values()
    counts = {factor: Counter(item.factors[factor] for item in items) for factor in benchmark.settings[name].levels}
    first = [call for call in calls if not call.repeat][:_PROMPTS_SHOWN]
    return SettingPreview(
        calls=len(calls),
        sets=len({item.cluster for item in items}),
        rows=len(items),
        balance={
            factor: {level: counts[factor][level] for level in levels}
            for factor, levels in benchmark.settings[name].levels.items()
        },
        interval_width=benchmark.analysis.expected_width(name, calls),
        first_calls=[
            PreviewedCall(item=call.item.name, image=call.item.image, prompt=call.prompt.text) for call in first
        ],
    )
