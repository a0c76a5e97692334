"""Models side by side, among runs that asked the same questions in the same way."""

from pydantic import BaseModel

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.protocol import protocol_of, wording_warnings
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.errors import InvalidInput, unknown
from evaluation.core.run import stored_manifest
from evaluation.core.subject import Subject, subject_of
from evaluation.reports.across_runs.ranking import Standing, rank
from providers.messages import AnswerMode
from storage import runs
from storage.records import RunRow
from storage.rows import Cursor

_RUNS_CONSIDERED = 2000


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
                standings=rank(cursor, list(by_model.values()), setting, [metric])[metric].standings,
            )
        )
    return sorted(boards, key=lambda board: -len(board.standings))
