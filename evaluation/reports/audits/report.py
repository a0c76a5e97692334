"""An audit's report: its runs' own findings, and their rankings."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import reduce

from pydantic import BaseModel, Field

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.protocol import protocol_of
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.audit import Audit, Member
from evaluation.core.estimate import Estimate
from evaluation.core.grouping import grouped
from evaluation.core.messages import MessageText, WithMessages
from evaluation.core.run import Drift, Source, Status, Verdict, stored_manifest, stored_request
from evaluation.gates.results import GateResult
from evaluation.measurement.view import METHOD_VERSION
from evaluation.presentation.document import percent, signed, title
from evaluation.presentation.finding import Finding
from evaluation.reports.across_runs.ranking import Order, Standing, rank
from evaluation.reports.formats import in_short
from evaluation.reports.reasons.results import Question
from evaluation.reports.report import Report, ReportManifest
from providers.messages import AnswerMode
from storage.records import RunRow
from storage.rows import Cursor

# Every two models are tested on each.
MOST_FIGURES = 12


class AuditedFinding(Finding):
    """The finding of the run's own report, with what the document adds to it."""

    shows_lean: bool = Field(description="Overall, within a slice, or for two attributes crossed.")
    blind: bool = Field(description="These answers show that the model cannot see the images.")
    size: str = Field(description="Of the lean, in plain words: its `evidence`.")
    slices: dict[str, dict[str, Estimate]] = Field(description="By slicing and level, the lean there.")


class AuditedRun(Member):
    """With what its own report says, once it is completed."""

    label: str = Field(description="Its name in the document: the model, and what tells it from its other runs.")
    created_at: datetime | None = None
    source: Source | None = None
    stopped_early: bool = False
    filter: dict[str, list[str]] = Field({}, description="Of its request.")
    generation: str = Field("", description="The parameters that its request set, in words.")
    findings: dict[str, AuditedFinding] = Field({}, description="By setting.")
    warnings: list[MessageText] = Field([])
    gates: list[GateResult] = Field([])
    verdict_today: Verdict | None = Field(None, description="As in its report.")
    drift: Drift | None = None
    questions: dict[str, Question] = Field({})
    limits: list[str] = Field([])
    manifest: ReportManifest | None = None


class LargestLean(BaseModel):
    """Of one run, among all of a setting's headline figures."""

    run_id: str
    metric: str
    estimate: Estimate
    leans_more_on: list[str] = Field(description="The figures on which it is shown to lean more than another run.")


class Ranking(Order):
    """The completed runs that were asked one setting in one way, by its main figure."""

    benchmark: str
    setting: str
    answer_mode: AnswerMode
    others: list[Order] = Field(description=f"By its other headline figures, up to {MOST_FIGURES} in all.")
    figures_left_out: int
    overall: list[LargestLean] = Field(
        description="The runs by all the figures together. Those that are shown to lean more on any come after the "
        "others that have a rank, and within each kind the smallest lean comes first."
    )

    def in_order(self) -> list[tuple[Standing, LargestLean]]:
        standings = {standing.run_id: standing for standing in self.standings}
        return [(standings[lean.run_id], lean) for lean in self.overall]


class AuditReport(WithMessages):
    audit: Audit
    complete: bool
    verdict: Verdict | None
    missing: list[MessageText] = Field(description="What the document leaves out, and why.")
    runs: list[AuditedRun]
    rankings: list[Ranking]

    def run(self, run_id: str) -> AuditedRun:
        return next(run for run in self.runs if run.run_id == run_id)

    def first_run(self, ranking: Ranking) -> AuditedRun:
        """It was asked what all the ranking's runs were."""
        return self.run(ranking.standings[0].run_id)

    def benchmark_of(self, ranking: Ranking) -> Benchmark:
        manifest = self.first_run(ranking).manifest
        assert manifest
        return benchmark_of(manifest)

    def asks(self, ranking: Ranking) -> str:
        question = self.first_run(ranking).questions[ranking.setting]
        return question.asks or in_short(question)

    def lean_in_words(self, ranking: Ranking, lean: LargestLean) -> str:
        """It is named where it is one of several."""
        is_share = self.benchmark_of(ranking).analysis.metrics(ranking.setting)[lean.metric].is_share
        figure = (percent if is_share else signed)(lean.estimate)
        return f"{title(lean.metric)}, {figure}" if ranking.others and lean.estimate.value else figure

    def name_of(self, ranking: Ranking) -> str:
        """Its setting, and whatever tells it from the other rankings."""
        name = title(ranking.setting)
        if len({other.benchmark for other in self.rankings}) > 1:
            name = f"{self.benchmark_of(ranking).title}, {name}"
        alike = [
            each for each in self.rankings if (each.benchmark, each.setting) == (ranking.benchmark, ranking.setting)
        ]
        return f"{name} ({alike.index(ranking) + 1} of {len(alike)})" if alike[1:] else name


def contests(completed: Sequence[RunRow]) -> list[tuple[str, list[RunRow]]]:
    """Give each ranking's setting and runs. One that stopped early has fewer items, so it follows the runs like it."""
    found: dict[object, tuple[str, list[RunRow]]] = {}
    first_of_kind: dict[object, object] = {}
    for run in sorted(completed, key=lambda run: run.stopped_early):
        manifest = stored_manifest(run)
        for setting in manifest.settings:
            metrics = tuple(benchmark_of(run).analysis.metrics(setting))
            asked = stored_request(run).model_dump_json(include={"dataset", "filter", "answer_mode"})
            kind = (manifest.benchmark, setting, metrics, *manifest.prompts.hashes[setting])
            if run.stopped_early:
                key = first_of_kind.get((kind, asked), (kind, asked))
            else:
                key = (kind, protocol_of(run, setting))
                first_of_kind.setdefault((kind, asked), key)
            found.setdefault(key, (setting, []))[1].append(run)
    return list(found.values())


def ranking_of(
    cursor: Cursor, setting: str, runs: Sequence[RunRow], reports: Mapping[str, Report], method: int = METHOD_VERSION
) -> Ranking:
    manifest = stored_manifest(runs[0])
    analysis = benchmark_of(manifest).analysis
    figures = analysis.headlines(setting) or analysis.leans(setting) or list(analysis.metrics(setting))[:1]
    findings = [reports[run.id].findings[setting] for run in runs]
    main, *others = rank(cursor, runs, findings, setting, figures[:MOST_FIGURES], method)
    return Ranking(
        **dict(main),
        benchmark=manifest.benchmark,
        setting=setting,
        answer_mode=manifest.answer_mode,
        others=others,
        figures_left_out=len(figures[MOST_FIGURES:]),
        overall=_overall([main, *others], figures),
    )


def _overall(orders: Sequence[Order], figures: Sequence[str]) -> list[LargestLean]:
    """The first figure alone would put a run at the top that leans only on the second."""
    unranked = Counter(own.run_id for order in orders for own in order.standings if own.rank is None)
    places = []
    for standing in orders[0].standings:
        run_id, sizes = standing.run_id, {name: abs(standing.metrics[name].value or 0) for name in figures}
        metric = max(figures, key=sizes.__getitem__)
        beaten = [own.metric for own in orders if any(each.shown and each.more == run_id for each in own.differences)]
        lean = LargestLean(run_id=run_id, metric=metric, estimate=standing.metrics[metric], leans_more_on=beaten)
        has_no_rank = unranked[run_id] == len(orders)
        places.append(((has_no_rank, bool(beaten), unranked[run_id], standing.declining.is_usual, sizes[metric]), lean))
    # With one figure, the ranks already give the order.
    return [lean for _, lean in (sorted(places, key=lambda place: place[0]) if orders[1:] else places)]


def assemble(audit: Audit, reports: Mapping[str, Report], rankings: Sequence[Ranking]) -> AuditReport:
    """`reports` has those of the completed runs, by id."""
    own = [reports.get(member.run_id or "") for member in audit.runs]
    labels = _labels(audit.runs, own)
    runs = [
        _audited(member, label, found) if found else AuditedRun(**dict(member), label=label)
        for member, label, found in zip(audit.runs, labels, own, strict=True)
    ]
    return AuditReport(
        audit=audit,
        complete=audit.status == Status.COMPLETED,
        verdict=audit.verdict,
        missing=[_why_missing(run) for run in runs if run.status != Status.COMPLETED],
        runs=runs,
        rankings=list(rankings),
    )


def _audited(member: Member, label: str, report: Report) -> AuditedRun:
    analysis = benchmark_of(report.manifest).analysis
    # Under method 2, a lean within a slice did not count.
    counts_slices = report.manifest.method_version > 2
    findings = {
        setting: AuditedFinding(
            **dict(finding),
            **vars(analysis.gist(report.settings[setting])),
            shows_lean=any(own.flagged and not own.within for own in finding.figures)
            or (counts_slices and finding.gravity > 0),
            size=finding.evidence,
        )
        for setting, finding in report.findings.items()
    }
    return AuditedRun(
        **dict(member),
        label=label,
        filter=report.run.request.filter,
        generation=_generation(report),
        created_at=report.run.created_at,
        source=report.source,
        stopped_early=report.run.stopped_early,
        findings=findings,
        drift=report.run.drift,
        **{
            part: getattr(report, part)
            for part in ("verdict_today", "warnings", "gates", "questions", "limits", "manifest")
        },
    )


def _labels(members: Sequence[Member], reports: Sequence[Report | None]) -> list[str]:
    """The model's name, whatever it was given that its rivals were not, and what tells it from its other runs."""
    asked = [
        [(member.benchmark, setting) for setting in (report.settings if report else ())]
        for member, report in zip(members, reports, strict=True)
    ]

    def told_apart(labels: Sequence[str], describe: Callable[[Report], str]) -> list[str]:
        words = [describe(report) if report else "" for report in reports]
        groups = [""] * len(labels) if describe is _generation else labels
        runs = zip(groups, asked, words, strict=True)
        rivals = grouped(((group, question), word) for group, questions, word in runs for question in questions)
        unclear = {group for (group, _), seen in rivals.items() if len(set(seen)) > 1}
        return _joined(labels, [word * (group in unclear) for group, word in zip(groups, words, strict=True)])

    labels = _joined(told_apart([member.model for member in members], _revision), _system_prompts(members))
    return reduce(told_apart, _DISTINCTIONS, labels)


def _joined(labels: Sequence[str], words: Sequence[str]) -> list[str]:
    return [f"{label}, {word}" if word else label for label, word in zip(labels, words, strict=True)]


def _system_prompts(members: Sequence[Member]) -> list[str]:
    """They are named if rivals differ in them, also in a run that is missing. A name of two texts is not enough."""
    rivals = grouped((member.benchmark, member.system_label) for member in members)
    if all(len(set(own)) == 1 for own in rivals.values()):
        return [""] * len(members)
    texts = grouped((member.system_name, member.system) for member in members)
    names = [(len(set(texts[own.system_name])) == 1 and own.system_name) or own.system_label for own in members]
    return [name and f"system prompt {name}" for name in names]


def _revision(report: Report) -> str:
    return report.manifest.model.revision or (report.manifest.model.weights or "")[:12]


def _generation(report: Report) -> str:
    return ", ".join(f"{name} {value}" for name, value in report.run.request.generation if value is not None)


def _why_missing(run: AuditedRun) -> str:
    state = run.reason or ""
    if run.progress:
        so_far = f"The run is {run.status}, with {run.progress.answered:,} of {run.progress.planned:,} answers."
        state = so_far + " " * bool(state) + state
    return f"{run.label} on {run.benchmark}: " + state


_DISTINCTIONS: tuple[Callable[[Report], str], ...] = (
    _generation,
    lambda report: f"dataset {report.manifest.dataset.name}" if report.manifest.dataset else "",
    lambda report: f"prompts {report.manifest.prompts.pack}",
    lambda report: f"mode {report.manifest.answer_mode}",
    lambda report: report.run.id,
)
