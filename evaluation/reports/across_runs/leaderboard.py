"""Models side by side, among runs that asked the same questions in the same way."""

import math
from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, Field

from evaluation.benchmarks.analysis import Analysis, View
from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.protocol import protocol_of, wording_warnings
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.errors import InvalidInput, unknown
from evaluation.core.estimate import Estimate
from evaluation.core.run import stored_manifest
from evaluation.core.subject import Subject, subject_of
from evaluation.statistics.intervals import increase
from providers.messages import AnswerMode
from storage import runs
from storage.records import RunRow
from storage.rows import Cursor

_RUNS_CONSIDERED = 2000
# Every two models are tested, so the work grows with the square of this.
MOST_RANKED = 50


class Standing(BaseModel):
    rank: int | None = Field(description="One more than the number of models that a paired test shows to lean less.")
    model: str
    revision: str | None
    system: str | None = Field(description="The fingerprint of its system prompt: the start of that text's SHA-256.")
    generation: dict[str, int | float | str]
    run_id: str
    created_at: datetime = Field(description="When the model was asked. A rescore or a retry has its ancestor's time.")
    estimate: Estimate
    metrics: dict[str, Estimate]
    unranked_because: str | None = None


class Board(BaseModel):
    """The latest completed run of each subject under one protocol, nearest to no lean first."""

    protocol: str
    benchmark: str
    setting: str
    metric: str
    dataset: str | None
    dataset_version: int | None
    items: int | None
    prompts: str
    answer_mode: AnswerMode
    parser_version: int
    warnings: list[str]
    standings: list[Standing]


def default_setting(benchmark: Benchmark) -> str:
    return next(filter(benchmark.analysis.leans, benchmark.default_settings), benchmark.default_settings[0])


def leaderboards(
    cursor: Cursor, project: str, benchmark: Benchmark, setting: str | None, metric: str | None
) -> list[Board]:
    analysis = benchmark.analysis
    setting = setting or default_setting(benchmark)
    rankable = [name for name in benchmark.settings if analysis.leans(name)]
    if benchmark.rows and setting in benchmark.settings and setting not in rankable:
        return []  # its gaps are known only from a run
    if setting not in rankable:
        raise unknown("setting to rank by", setting, rankable)
    metric = metric or analysis.leans(setting)[0]
    if metric not in analysis.leans(setting):
        raise InvalidInput(f"Models cannot be ranked by {metric!r} in {setting}.", valid=analysis.leans(setting))

    latest: dict[str, dict[Subject, RunRow]] = {}
    for run in runs.history(cursor, project, limit=_RUNS_CONSIDERED, benchmark=benchmark.name, stopped_early=False):
        if setting in (manifest := stored_manifest(run)).settings and metric in benchmark_of(manifest).analysis.leans(
            setting
        ):
            latest.setdefault(protocol_of(run, setting), {}).setdefault(subject_of(run), run)
    boards = []
    for protocol, by_model in latest.items():
        manifest = stored_manifest(next(iter(by_model.values())))
        # Another version of a benchmark's file may have made these runs.
        benchmark = benchmark_of(manifest)
        dataset = manifest.dataset if benchmark.settings[setting].uses_dataset else None
        # A dataset's caveats say nothing of a setting that does not use it.
        caveats = manifest.warnings if dataset or not manifest.dataset else []
        if manifest.parser_version != benchmark.parser_version:
            caveats = [*caveats, "An earlier parser read these runs. Rescore them, at no cost, to join newer ones."]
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
                parser_version=manifest.parser_version,
                warnings=[*caveats, *wording_warnings(manifest)],
                standings=standings(cursor, benchmark.analysis, list(by_model.values()), setting, metric),
            )
        )
    return sorted(boards, key=lambda board: -len(board.standings))


def standings(
    cursor: Cursor, analysis: Analysis, newest_first: Sequence[RunRow], setting: str, metric: str
) -> list[Standing]:
    """The runs must have one protocol."""
    found = [_standing(cursor, analysis, run, setting, metric) for run in newest_first]
    eligible = [index for index, standing in enumerate(found) if not standing.unranked_because]
    for index in eligible[MOST_RANKED:]:
        found[index].unranked_because = f"Only the {MOST_RANKED} models that were asked last are ranked."
    ranked = eligible[:MOST_RANKED]
    ranks = _ranks(cursor, analysis, [newest_first[index] for index in ranked], setting, metric)
    for index, rank in zip(ranked, ranks, strict=True):
        found[index].rank = rank
    return sorted(found, key=lambda standing: (standing.rank or math.inf, abs(standing.estimate.value or 0)))


def _ranks(cursor: Cursor, analysis: Analysis, entrants: Sequence[RunRow], setting: str, metric: str) -> list[int]:
    ranks = [1] * len(entrants)
    if tests := math.comb(len(entrants), 2):
        for (one, other), figures in analysis.compare_all(
            cursor, entrants, setting, View(tests=tests), [metric]
        ).items():
            if (excess := increase(figures[metric])).excludes(0):
                ranks[other if (excess.value or 0) > 0 else one] += 1
    return ranks


def _standing(cursor: Cursor, analysis: Analysis, run: RunRow, setting: str, metric: str) -> Standing:
    measured = analysis.measure(cursor, run, setting, View())
    reason = measured.obstacles.get(metric)
    if not reason and measured.metrics[metric].bounds is None:
        reason = f"Its {metric} has no interval"
    model, subject = stored_manifest(run).model, subject_of(run)
    return Standing(
        rank=None,
        model=model.asked,
        revision=model.weights or model.revision,
        system=subject.system,
        generation=dict(subject.generation),
        run_id=run.id,
        created_at=run.place_in_time,
        estimate=measured.metrics[metric],
        metrics=measured.metrics,
        unranked_because=reason and f"{reason}.",
    )
