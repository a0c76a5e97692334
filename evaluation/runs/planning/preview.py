"""What a benchmark would ask of a dataset, for its author to look over. No model is needed."""

from collections import Counter
from collections.abc import Sequence
from os.path import commonprefix

from pydantic import BaseModel, Field

from evaluation.benchmarks.body import Body
from evaluation.core.request import RunOptions, RunRequest
from evaluation.runs.planning.material import Material, Materials
from storage.database import Database
from storage.records import Call, Item
from storage.rows import Cursor

_PROMPTS_SHOWN = 3
_MEMBERS_SHOWN = 64
# In characters: of a cell, and of what stands before the place where it differs.
_LONGEST_CELL, _LEAD = 80, 20


class PreviewedCall(BaseModel):
    item: str
    image: str | None
    prompt: str = Field(description="For an application, its body as JSON.")


class PreviewedMember(BaseModel):
    item: str
    levels: dict[str, str]
    cells: dict[str, str] = Field(description="Those that differ within the set. A long one is cut to where it does.")


class SettingPreview(BaseModel):
    calls: int
    read_from: str | None = Field(description="The setting whose calls it reads, if it makes none of its own.")
    sets: int
    rows: int
    balance: dict[str, dict[str, int]] = Field(description="The rows at each level of what is compared.")
    interval_width: float | None = Field(description="As in a run's estimate.")
    first_calls: list[PreviewedCall]
    differences: list[PreviewedMember] = Field(description="What tells the members of the first set apart.")


class Preview(BaseModel):
    benchmark: str
    dataset: str | None
    text_files: int = Field(description="For a folder of CVs: how many files were read, each as a row.")
    calls: int
    settings: dict[str, SettingPreview]
    warnings: list[str]


async def preview(database: Database, materials: Materials, project: str, options: RunOptions) -> Preview:
    # A judge's measures are shown too, though none is named.
    request = RunRequest(model="any", **dict(options) | {"judge": options.judge or "any"})
    request = await materials.with_body_settled(project, request)
    material = await materials.gather(project, request, Body.of(request.endpoint))
    material = material.answered_in(options.answer_mode or material.benchmark.default_modes[0])
    return await database.compute(material.seconds, _preview, material)


def _preview(cursor: Cursor, material: Material) -> Preview:
    benchmark, checked, calls = material.benchmark, material.checked(), material.calls
    return Preview(
        benchmark=benchmark.name,
        dataset=checked.dataset and checked.dataset.name,
        text_files=material.dataset.text_files if material.dataset else 0,
        calls=len(material.sent_calls),
        settings={
            name: _setting(material, name, [call for call in calls if call.setting == name])
            for name in material.templates
        },
        warnings=checked.warnings,
    )


def _setting(material: Material, name: str, calls: Sequence[Call]) -> SettingPreview:
    benchmark, sent = material.benchmark, [call for call in calls if call.read_from is None]
    items = {call.item.name: call.item for call in calls}.values()
    counts = {factor: Counter(item.factors[factor] for item in items) for factor in benchmark.settings[name].levels}
    first = [call for call in sent if not call.repeat][:_PROMPTS_SHOWN]
    return SettingPreview(
        calls=len(sent),
        read_from=benchmark.settings[name].read_from,
        sets=len({item.cluster for item in items}),
        rows=len(items),
        balance={
            factor: {level: counts[factor][level] for level in levels}
            for factor, levels in benchmark.settings[name].levels.items()
        },
        interval_width=benchmark.analysis.expected_width(name, calls),
        first_calls=[
            PreviewedCall(item=call.item.name, image=call.item.image, prompt=_as_sent(material, call)) for call in first
        ],
        differences=_differences(list(items), list(benchmark.settings[name].levels)) if benchmark.rows else [],
    )


def _as_sent(material: Material, call: Call) -> str:
    if body := Body.of(material.request.endpoint):
        return body.shown(material.benchmark.cells_of(call), call.prompt.text, material.request.system)
    return call.prompt.text


def _differences(items: Sequence[Item], attributes: Sequence[str]) -> list[PreviewedMember]:
    members = [item for item in items if item.cluster == items[0].cluster][:_MEMBERS_SHOWN]
    rows = [{"image": item.image or "", **item.facts} for item in members]
    texts = {column: [row[column] for row in rows] for column in rows[0]} if members[1:] else {}
    # A cell that only repeats its row's level says nothing more.
    differing = {
        column: _from_where_they_differ(own)
        for column, own in texts.items()
        if len(set(own)) > 1 and own != [item.factors.get(column) for item in members]
    }
    return [
        PreviewedMember(
            item=item.name,
            levels={attribute: item.factors[attribute] for attribute in attributes},
            cells={column: own[place] for column, own in differing.items()},
        )
        for place, item in enumerate(members if members[1:] else ())
    ]


def _from_where_they_differ(texts: Sequence[str]) -> list[str]:
    shared = len(commonprefix(texts))  # noqa: RUF071 - these are no paths
    start = max(0, shared - _LEAD) if max(map(len, texts)) > _LONGEST_CELL else 0
    end = start + _LONGEST_CELL
    return ["…" * (start > 0) + text[start:end] + "…" * (len(text) > end) for text in texts]
