"""Two runs, paired on the items that both answered."""

from collections.abc import Collection, Mapping, Sequence
from itertools import product
from typing import Literal

from pydantic import BaseModel, Field

from evaluation.digests import digest_of
from evaluation.errors import Conflict, InvalidInput
from evaluation.manifest import UNKNOWN_PACK, Manifest
from evaluation.registry import ANALYSES, BENCHMARKS
from evaluation.reports.analysis import MOST_INVALID, Analysis, View
from evaluation.reports.document import Block, Bullets, Heading, Table, markdown, only, percent, points, signed
from evaluation.reports.estimates import Paired
from evaluation.reports.report import checked_view, report_manifest
from evaluation.runs.run import Run, Status, run_of
from storage import queries
from storage.records import RunRow
from storage.rows import Cursor

Aspect = Literal["prompts", "images", "answer_mode"]


class ChangedAnswer(BaseModel):
    position: int = Field(description="In the candidate run.")
    setting: str
    item: str
    mirrored: bool
    baseline: str
    candidate: str


class ChangedAnswers(BaseModel):
    count: int
    items: list[ChangedAnswer]
    next_cursor: str | None


class Comparison(BaseModel):
    baseline: Run
    candidate: Run
    filter: dict[str, list[str]]
    differs_in: list[Aspect] = Field(description="What differs beside the model, and was allowed to.")
    served_model_changed: bool
    settings: dict[str, dict[str, Paired]]
    changed: ChangedAnswers = Field(description="Calls with a valid answer in both runs, but not the same one.")
    warnings: list[str]


def compare(
    cursor: Cursor,
    baseline: RunRow,
    candidate: RunRow,
    view: View,
    allowed: Collection[Aspect],
    *,
    after: int = -1,
    limit: int = 100,
) -> Comparison:
    for run in (baseline, candidate):
        if run.status != Status.COMPLETED:
            raise Conflict(f"Only completed runs can be compared, and {run.id} is {run.status}.")
    old, new = report_manifest(cursor, baseline), report_manifest(cursor, candidate)
    settings = shared_settings(old, new)
    shared_items, differing_items = queries.items_that_differ(cursor, baseline.number, candidate.number)
    if not shared_items:
        raise InvalidInput("The two runs have no item in common. Use the same dataset, filter and sample seed.")
    differs_in = differences(old, new, settings, items_differ=differing_items > 0)
    if refused := [aspect for aspect in differs_in if aspect not in allowed]:
        raise InvalidInput(
            f"The runs differ in {' and '.join(refused)}, so a difference in the figures need not come from the model. "
            f"If that is the thing being compared, add {'&'.join(f'allow={aspect}' for aspect in refused)}."
        )

    analysis, benchmark = ANALYSES[new.benchmark], BENCHMARKS[new.benchmark]
    view = checked_view(cursor, candidate, view)
    count, rows = queries.changed_answers(
        cursor,
        baseline.number,
        candidate.number,
        view.of(*settings),
        benchmark.call_factors,
        after=after,
        limit=limit + 1,
    )
    figures = {name: analysis.compare(cursor, baseline, candidate, name, view) for name in settings}
    warnings = list(dict.fromkeys([*old.warnings, *new.warnings, *wording_warnings(old), *wording_warnings(new)]))
    for (role, run), name in product((("baseline", baseline), ("candidate", candidate)), settings):
        measured = analysis.measure(cursor, run, name, view)
        if measured.unusable > MOST_INVALID:
            warnings.append(
                f"{name}: {measured.unusable:.0%} of the {role}'s answers are invalid, blocked or otherwise unusable."
            )
        if (shared := max(pair.clusters for pair in figures[name].values())) < (1 - MOST_INVALID) * measured.clusters:
            warnings.append(
                f"{name}: this covers only {shared:,} of the {role}'s {measured.clusters:,} {analysis.clusters[0]}s."
            )
    if any(old.settings[name].parameters != new.settings[name].parameters for name in settings):
        warnings.append("The runs sent different parameters; their manifests list them.")
    return Comparison(
        baseline=run_of(baseline),
        candidate=run_of(candidate),
        filter={name: list(levels) for name, levels in view.where.items()},
        differs_in=differs_in,
        served_model_changed=served_model_changed(old.served_models, new.served_models),
        settings=figures,
        changed=ChangedAnswers(
            count=count,
            items=[ChangedAnswer(**row) for row in rows[:limit]],
            next_cursor=str(rows[limit - 1]["position"]) if len(rows) > limit else None,
        ),
        warnings=warnings,
    )


def shared_settings(old: Manifest, new: Manifest) -> list[str]:
    if old.benchmark != new.benchmark:
        raise InvalidInput(f"A run of {old.benchmark} cannot be compared with a run of {new.benchmark}.")
    if settings := [name for name in new.settings if name in old.settings]:
        return settings
    raise InvalidInput(
        f"The runs share no setting: one has {', '.join(old.settings)}, and the other {', '.join(new.settings)}."
    )


def differences(old: Manifest, new: Manifest, settings: Sequence[str], *, items_differ: bool) -> list[Aspect]:
    def wording(manifest: Manifest) -> list[object]:
        return [(manifest.prompts.hashes[name], manifest.settings[name].chat_template) for name in settings]

    differs: dict[Aspect, bool] = {
        "prompts": wording(old) != wording(new),
        "images": items_differ or old.max_image_edge != new.max_image_edge,
        "answer_mode": old.answer_mode != new.answer_mode,
    }
    return [aspect for aspect, found in differs.items() if found]


def protocol_of(run: RunRow, setting: str) -> str:
    """The same for completed runs that asked a setting's same questions in the same way."""
    manifest = Manifest.model_validate(run.manifest)
    if BENCHMARKS[manifest.benchmark].settings[setting].uses_dataset and manifest.dataset:
        items: list[object] = [
            manifest.dataset.metadata_hash,
            manifest.dataset.images_hash,
            manifest.max_image_edge,
            run.request["mirror"],
        ]
    else:
        items = [run.request["filter"], run.request["sample"]]
    asked = [manifest.prompts.hashes[setting], manifest.settings[setting].chat_template, manifest.answer_mode]
    return digest_of([*items, *asked])[:16]


def wording_warnings(manifest: Manifest) -> list[str]:
    unknown = any(UNKNOWN_PACK in hashes for hashes in manifest.prompts.hashes.values())
    return ["Imported predictions did not name their prompts, so the models may have been asked differently."] * unknown


def served_model_changed(old: Collection[str], new: Collection[str]) -> bool:
    """False where a run does not know what served it."""
    return bool(old and new and set(old) != set(new))


def comparison_markdown(comparison: Comparison) -> str:
    old, new = comparison.baseline, comparison.candidate
    blocks: list[Block] = [
        Heading(f"{new.request.model} against {old.request.model}", 1),
        f"Candidate {new.id} minus baseline {old.id}, on the items that both answered. "
        f"{comparison.changed.count:,} answers changed. Brackets hold 95% intervals.",
        only(comparison.filter),
        Bullets(["The served model changed."] * comparison.served_model_changed + comparison.warnings),
    ]
    for setting, figures in comparison.settings.items():
        blocks += [Heading(setting), paired_table(ANALYSES[new.request.benchmark], figures)]
    return markdown(blocks)


def paired_table(analysis: Analysis, figures: Mapping[str, Paired]) -> Table:
    rows = []
    for name, pair in figures.items():
        level, change = (percent, points) if analysis.is_share(name) else (signed, signed)
        rows.append([name, level(pair.baseline), level(pair.candidate), change(pair.difference)])
    return Table(["Metric", "Baseline", "Candidate", "Difference"], rows)
