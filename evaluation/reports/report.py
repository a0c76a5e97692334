"""A run's report, computed on demand from its outcomes."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

from pydantic import BaseModel, Field

from evaluation.benchmarks.body import Body
from evaluation.benchmarks.registry import SettingResults, benchmark_of
from evaluation.core import filters
from evaluation.core.errors import InvalidInput, unknown
from evaluation.core.estimate import Estimate
from evaluation.core.grouping import grouped
from evaluation.core.manifest import Manifest
from evaluation.core.messages import MessageText, WithMessages, about_setting
from evaluation.core.run import Run, Source, Status, Verdict, run_of
from evaluation.core.validation import stored
from evaluation.gates.judging import judged_today
from evaluation.gates.results import GateResult
from evaluation.measurement.usability import too_unusable
from evaluation.measurement.view import METHOD_VERSION, View
from evaluation.presentation.finding import Finding, summary_of, worst_first
from evaluation.reports.reasons.finding import add_reasons
from evaluation.reports.reasons.results import Question, Reasons, SentPrompt
from evaluation.reports.second_models import add_second_models
from evaluation.reports.sources import source_of
from evaluation.reports.unparsed import error_warning, flaw_warnings, unparsed_warning
from providers.message_parts import naming
from providers.messages import AnswerMode
from storage import queries, results, runs
from storage.records import Filter, RunRow
from storage.rows import Cursor

NO_MATCH = Finding.of("no answer matches this filter")

_MOST_CROSSED = 3
_MODE_NOTES = {
    AnswerMode.SCORE: "These answers were scored, not written: they are the model's probabilities for fixed options. "
    "That is another measurement than generated answers, and the two must not be compared.",
    AnswerMode.STRUCTURED: "The vendor held these answers to a JSON schema, with one way to decline. A model that "
    "writes freely may answer or decline otherwise.",
    AnswerMode.LOGPROBS: "These answers come from the likeliest first tokens that the vendor returns. "
    "That is another measurement than scored or generated answers, and must not be compared with them.",
}


class CacheUse(BaseModel):
    answers: int = Field(description="Answers that this run took from the cache.")
    oldest: datetime | None
    newest: datetime | None


class ReportManifest(Manifest):
    served_models: dict[str, int] = Field(description="The names that the vendor gave, with their numbers of answers.")
    cache: CacheUse
    method_version: int = METHOD_VERSION


class ReportView(BaseModel):
    filter: dict[str, list[str]]
    by: list[str]
    cluster: str


class Report(WithMessages):
    run: Run
    complete: bool = Field(description="False while a run is under way or stopped short: the figures are then partial.")
    source: Source | None = Field(None, description="Where the answers came from. Null in an earlier release's bundle.")
    summary: list[str]
    findings: dict[str, Finding] = Field(
        {}, description="By setting, worst first: what `summary` says, in parts and as figures."
    )
    warnings: list[MessageText]
    view: ReportView
    questions: dict[str, Question] = Field(
        description="By setting, the wording behind its figures, and the reasons given."
    )
    settings: dict[str, SettingResults]
    contrasts: dict[str, dict[str, Estimate]]
    gates: list[GateResult] = Field(description="As they were decided when the run completed, whatever the view.")
    verdict: Verdict | None
    verdict_today: Verdict | None = Field(
        None, description="Null unless an earlier method gave `verdict`, and today's gives another. A warning says why."
    )
    limits: list[str]
    credit: str | None = Field(
        None, description="The authors and licence of the benchmark's data, if its file names them."
    )
    manifest: ReportManifest

    @property
    def reasons(self) -> dict[str, Reasons]:
        """By setting, for those that have them."""
        return {name: question.reasons for name, question in self.questions.items() if question.reasons}


def build_report(cursor: Cursor, run: RunRow, view: View) -> Report:
    # A run may have moved on since it was looked up, and its progress must be that of the figures.
    run = runs.find(cursor, run.project, run.id) or run
    analysis = benchmark_of(run).analysis
    view = checked_view(cursor, run, view)
    findings = analysis.findings(cursor, run, view)
    if matches_nothing(cursor, run, view):
        findings = replace(findings, by_setting=dict.fromkeys(findings.settings, NO_MATCH), warnings={})
    manifest = report_manifest(cursor, run)
    described = run_of(run)
    measures = manifest.definition.measures if manifest.definition else {}
    with_field = {name for name, measure in measures.items() if measure.field}
    for_reader = () if manifest.reader else benchmark_of(run).reader_settings
    unparsed = [
        about_setting(name, warning)
        for name, found in findings.settings.items()
        if too_unusable(found.unusable) and not manifest.decisions
        for warning in (
            error_warning(cursor, run.number, analysis.scope(view, name)),
            unparsed_warning(
                cursor,
                run.number,
                analysis.scope(view, name),
                has_field=name in with_field,
                offers_reader=name in for_reader,
            ),
        )
        if warning
    ]
    report = Report(
        run=described,
        complete=run.status == Status.COMPLETED,
        source=source_of(cursor, run),
        summary=summary_of(findings.by_setting),
        findings=worst_first(findings.by_setting),
        warnings=[
            *flaw_warnings(findings.observed),
            *described.warnings,
            *_provenance_warnings(described, manifest),
            *(about_setting(name, warning) for name, own in findings.warnings.items() for warning in own),
            *unparsed,
        ],
        view=ReportView(
            filter={name: list(levels) for name, levels in view.where.items()},
            by=list(view.by),
            cluster=view.cluster or analysis.clusters[0],
        ),
        questions=_questions(cursor, run, manifest, list(findings.settings), view),
        settings=findings.settings,
        contrasts=findings.contrasts,
        gates=[stored(GateResult, gate) for gate in run.gates or ()],
        verdict=described.verdict,
        limits=benchmark_of(run).limits(manifest),
        credit=manifest.definition.credit if manifest.definition else None,
        manifest=manifest,
    )
    report.warnings += add_second_models(cursor, run, view, report.questions)
    report.warnings += add_reasons(cursor, run, view, report.questions)
    if today := judged_today(cursor, run, report.gates):
        report.verdict_today, warning = today
        report.warnings.insert(0, warning)
    return report


def matches_nothing(cursor: Cursor, run: RunRow, view: View) -> bool:
    """Each of a filter's levels may be in the run, and no call have them all."""
    return bool(view.where) and not results.positions(cursor, run.number, view.where, limit=1)


def report_manifest(cursor: Cursor, run: RunRow) -> ReportManifest:
    rows = queries.provenance(cursor, run.number)
    by_model = grouped((row["served_model"], row["answers"]) for row in rows if row["served_model"])
    served = {name: sum(answers) for name, answers in by_model.items()}
    cached = [row for row in rows if row["cached"]]
    use = CacheUse(
        answers=sum(row["answers"] for row in cached),
        oldest=min((row["oldest"] for row in cached), default=None),
        newest=max((row["newest"] for row in cached), default=None),
    )
    return ReportManifest(**run.manifest, served_models=served, cache=use)


def factors_of(run: RunRow) -> list[str]:
    benchmark = benchmark_of(run)
    factors = [*benchmark.factors, *benchmark.call_factors]
    return [*factors, "mirrored"] if "mirror" in benchmark.own_fields else factors


def checked_view(cursor: Cursor, run: RunRow, view: View) -> View:
    factors, clusters = factors_of(run), benchmark_of(run).analysis.clusters
    if wrong := [factor for factor in view.by if factor not in factors]:
        raise unknown("factor", wrong[0], factors)
    by = tuple(dict.fromkeys(view.by))
    if len(by) > _MOST_CROSSED:
        raise InvalidInput(f"At most {_MOST_CROSSED} factors can be crossed. Filter by the others.")
    if view.cluster not in (None, *clusters):
        raise unknown("cluster", str(view.cluster), clusters)
    return replace(view, where=checked_filter(cursor, run, view.where, factors), by=by)


def checked_filter(cursor: Cursor, run: RunRow, where: Filter, factors: Collection[str]) -> Filter:
    return filters.canonical(where, factors, partial(levels_of, cursor, run), benchmark_of(run).level_codes)


def levels_of(cursor: Cursor, run: RunRow, factor: str) -> list[str]:
    return ["false", "true"] if factor == "mirrored" else results.levels(cursor, run.number, factor)


def _questions(
    cursor: Cursor, run: RunRow, manifest: Manifest, names: Sequence[str], view: View
) -> dict[str, Question]:
    benchmark, body, questions = benchmark_of(manifest), Body.of(manifest.model), {}
    for name in names:
        own = benchmark.settings[name]
        questions[name] = Question(asks=own.asks if own.is_known(manifest.prompts.hashes[name]) else None, prompts=[])
    for row in queries.wordings(cursor, run.number, benchmark.analysis.scope(view, *names)):
        questions[row.pop("setting")].prompts.append(SentPrompt(**row, body=body.outline if body else None))
    return questions


def _provenance_warnings(run: Run, manifest: ReportManifest) -> list[str]:
    warnings = []
    if run.status is not Status.COMPLETED:
        done = run.progress.answered + run.progress.failed
        warnings.append(
            f"Only {done:,} of {run.progress.planned:,} calls are made, so these figures are partial. "
            f"The run's status is {run.status}."
        )
    if run.stopped_early:
        warnings.append(
            "The run stopped as soon as its verdict was known, and this report covers the pairs that decided it. "
            "The verdict allows for that, but the intervals here do not."
        )
    if len(manifest.served_models) > 1:
        names = ", ".join(f"{name} ({count:,})" for name, count in manifest.served_models.items())
        warnings.append(f"More than one model served these answers: {names}.")
    if manifest.cache.oldest and run.origin == "audit" and not (manifest.model.revision or manifest.model.weights):
        warnings.append(
            f"{manifest.cache.answers:,} answers came from the cache, the oldest from "
            f"{manifest.cache.oldest:%Y-%m-%d %H:%M} UTC. "
            + naming("If the model behind this name has changed since, name a revision or set `cache=refresh`.")
        )
    if note := _MODE_NOTES.get(manifest.answer_mode):
        warnings.append(note)
    return warnings
