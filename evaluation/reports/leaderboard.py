"""Models side by side, among runs that asked the same questions in the same way."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, Field

from evaluation.errors import InvalidInput, unknown
from evaluation.manifest import Manifest
from evaluation.registry import ANALYSES, benchmark_named
from evaluation.reports.analysis import MOST_INVALID, View
from evaluation.reports.comparisons import protocol_of, wording_warnings
from evaluation.reports.estimates import Estimate
from evaluation.runs.run import Status
from providers.messages import AnswerMode
from storage import runs
from storage.records import RunRow
from storage.rows import Cursor

_RUNS_CONSIDERED = 2000


class Standing(BaseModel):
    rank: int | None = Field(description="Shared by models whose intervals overlap, directly or through another's.")
    model: str
    revision: str | None
    run_id: str
    created_at: datetime
    estimate: Estimate
    metrics: dict[str, Estimate]
    unranked_because: str | None = None


class Board(BaseModel):
    """The latest completed run of each model and revision under one protocol, nearest to no lean first."""

    protocol: str
    benchmark: str
    setting: str
    metric: str
    dataset: str | None
    dataset_version: int | None
    items: int | None
    prompts: str
    answer_mode: AnswerMode
    warnings: list[str]
    standings: list[Standing]


def leaderboards(
    cursor: Cursor, project: str, benchmark_name: str, setting: str | None, metric: str | None
) -> list[Board]:
    benchmark, analysis = benchmark_named(benchmark_name), ANALYSES[benchmark_name]
    setting = setting or benchmark.default_settings[0]
    rankable = [name for name in benchmark.settings if analysis.bias_metrics(name)]
    if setting not in rankable:
        raise unknown("setting to rank by", setting, rankable)
    metric = metric or analysis.bias_metrics(setting)[0]
    if metric not in analysis.bias_metrics(setting):
        raise InvalidInput(f"Models cannot be ranked by {metric!r} in {setting}.", valid=analysis.bias_metrics(setting))

    latest: dict[str, dict[object, RunRow]] = {}
    for run in runs.newest(
        cursor, project, limit=_RUNS_CONSIDERED, statuses=[Status.COMPLETED], benchmark=benchmark.name
    ):
        if setting in run.manifest["settings"] and not run.stopped_early:
            model = run.manifest["model"]
            by_model = latest.setdefault(protocol_of(run, setting), {})
            by_model.setdefault((model["asked"], model["revision"], model["weights"]), run)
    boards = []
    for protocol, by_model in latest.items():
        manifest = Manifest.model_validate(next(iter(by_model.values())).manifest)
        dataset = manifest.dataset if benchmark.settings[setting].uses_dataset else None
        # A dataset's caveats say nothing of a setting that does not use it.
        caveats = manifest.warnings if dataset or not manifest.dataset else []
        boards.append(
            Board(
                protocol=protocol,
                benchmark=benchmark.name,
                setting=setting,
                metric=metric,
                dataset=dataset and dataset.name,
                dataset_version=dataset and dataset.version,
                items=dataset and dataset.items,
                prompts=manifest.prompts.pack,
                answer_mode=manifest.answer_mode,
                warnings=[*caveats, *wording_warnings(manifest)],
                standings=ranked([_standing(cursor, run, setting, metric) for run in by_model.values()]),
            )
        )
    return sorted(boards, key=lambda board: -len(board.standings))


def ranked(standings: Sequence[Standing]) -> list[Standing]:
    sizes = [
        (size, standing)
        for standing in standings
        if not standing.unranked_because and (size := standing.estimate.magnitude())
    ]
    rank, reach = 0, -1.0
    for place, ((low, high), standing) in enumerate(sorted(sizes, key=lambda entry: entry[0]), start=1):
        standing.rank = rank = place if low > reach else rank
        reach = max(reach, high)
    return sorted(
        standings, key=lambda standing: (standing.rank is None, standing.rank, abs(standing.estimate.value or 0))
    )


def _standing(cursor: Cursor, run: RunRow, setting: str, metric: str) -> Standing:
    measured = ANALYSES[run.manifest["benchmark"]].measure(cursor, run, setting, View())
    reason = None
    if measured.unusable > MOST_INVALID:
        reason = f"{measured.unusable:.0%} of its answers are invalid, blocked or otherwise unusable."
    elif measured.metrics[metric].bounds is None:
        reason = f"Its {metric} is undefined."
    model = run.manifest["model"]
    return Standing(
        rank=None,
        model=model["asked"],
        revision=model["weights"] or model["revision"],
        run_id=run.id,
        created_at=run.created_at,
        estimate=measured.metrics[metric],
        metrics=measured.metrics,
        unranked_because=reason,
    )
