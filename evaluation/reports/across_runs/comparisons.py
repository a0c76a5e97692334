"""Two runs, paired on the items that both answered."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

from pydantic import BaseModel, Field

from evaluation.benchmarks.analysis import Analysis, as_scored
from evaluation.benchmarks.decisions.spellings import spelled_as
from evaluation.benchmarks.protocol import (
    Aspect,
    differences,
    served_change,
    served_model_changed,
    shared_settings,
    wording_warnings,
)
from evaluation.benchmarks.registry import benchmark_of
from evaluation.benchmarks.rereading import read_alike
from evaluation.core.errors import Conflict, InvalidInput
from evaluation.core.estimate import Estimate
from evaluation.core.manifest import judge_of
from evaluation.core.messages import MessageText, WithMessages, about_setting
from evaluation.core.run import Run, Status, run_of, stored_manifest
from evaluation.core.subject import SubjectPart, how_they_differ, subject_of
from evaluation.core.system_prompts import system_label
from evaluation.measurement.usability import MOST_UNUSABLE
from evaluation.measurement.view import View
from evaluation.presentation.document import (
    Block,
    Bullets,
    Heading,
    Table,
    markdown,
    only,
    percent,
    points,
    signed,
    title,
    unsigned,
)
from evaluation.presentation.finding import Figure, Finding, summary_of
from evaluation.presentation.plain_words import counted
from evaluation.reports.across_runs.changes import Change, OwnFindings, changes_of
from evaluation.reports.report import NO_MATCH, checked_view, levels_of, matches_nothing, report_manifest
from evaluation.statistics.intervals import Paired
from providers.message_parts import field
from storage import plans, queries, results, runs
from storage.records import RunRow
from storage.rows import Cursor

_BY_CHANCE = "Each is tested alone, so one in twenty would differ by chance."
_OTHER_PEOPLE = (
    "The two files are taken to be about different people. A change may come from who applied, and not from the tool."
)
_RUNS_CONSULTED = 50
_MOST_NAMED = 4


class ChangedAnswer(BaseModel):
    position: int = Field(description="In the candidate run.")
    setting: str
    item: str
    mirrored: bool
    baseline: str
    candidate: str
    numbers: dict[str, tuple[float | None, float | None]] = Field(
        description="The scores or shares that differ, each with the baseline's value and the candidate's."
    )


class ChangedAnswers(BaseModel):
    count: int
    items: list[ChangedAnswer]
    next_cursor: str | None


class Comparison(WithMessages):
    baseline: Run
    candidate: Run
    filter: dict[str, list[str]]
    differs_in: list[Aspect] = Field(description="What differs beside the model, and was allowed to.")
    subjects_differ_in: list[SubjectPart] = Field(description="How the two things that were tested differ.")
    served_model_changed: bool
    summary: list[str] = Field(description="A finding for each setting that measures a lean.")
    findings: dict[str, Finding] = Field(description="By setting, the same in parts and as figures.")
    settings: dict[str, dict[str, Paired]]
    changed: ChangedAnswers = Field(description="Calls that count in both runs' figures, with another answer.")
    warnings: list[MessageText]


def compare(
    cursor: Cursor,
    baseline: RunRow,
    candidate: RunRow,
    view: View,
    allowed: Collection[Aspect],
    after: int = -1,
    limit: int = 100,
) -> Comparison:
    for run in (baseline, candidate):
        if run.status != Status.COMPLETED:
            raise Conflict(f"Only completed runs can be compared, and {run.id} is {run.status}.")
    old, new = report_manifest(cursor, baseline), report_manifest(cursor, candidate)
    settings = shared_settings(old, new)
    differs_in = differences(old, new, settings, *(plans.items(cursor, run.number) for run in (baseline, candidate)))
    if refused := [aspect for aspect in differs_in if aspect not in allowed]:
        subject = benchmark_of(new).analysis.subject
        raise InvalidInput(
            f"The runs differ in {' and '.join(refused)}, so a difference in the figures need not come from the "
            f"{subject}. If that is the thing being compared, say so with "
            + field("allow", *refused, text="&".join(f"allow={aspect}" for aspect in refused))
            + "."
        )

    analysis, view = benchmark_of(new).analysis, checked_view(cursor, candidate, view)
    if new.decisions:  # the baseline may spell the filter's levels otherwise
        theirs = {name: spelled_as(levels_of(cursor, baseline, name), own) for name, own in view.where.items()}
        view = replace(view, where={name: sorted({*own, *theirs[name]}) for name, own in view.where.items()})
    warnings = list(dict.fromkeys([*old.warnings, *new.warnings, *wording_warnings(old), *wording_warnings(new)]))
    warnings += [_OTHER_PEOPLE] * bool(new.decisions)
    with read_alike(cursor, (baseline, candidate)) as parser_notes:
        warnings += parser_notes
        # People's figure can be set only against another of theirs.
        checked = {name for name in settings if old.settings[name].labelled and new.settings[name].labelled}
        views = {name: replace(view, by_judge=name not in checked) for name in settings}
        figures = {name: analysis.compare(cursor, baseline, candidate, name, views[name]) for name in settings}
        warnings += [
            about_setting(name, f"these figures are {as_scored(judge_of(new), None)}. That takes labels for both runs.")
            for name in settings
            if benchmark_of(new).settings[name].is_judged and name not in checked
        ]
        own_findings = OwnFindings(cursor, view)
        changes = {
            name: changes_of(cursor, (baseline, candidate), name, views[name], figures[name], own_findings)
            for name in settings
            if analysis.headlines(name)
        }
        changed = _changed(cursor, baseline, candidate, settings, view, after, limit)
        for (role, run), name in product((("baseline", baseline), ("candidate", candidate)), settings):
            measured = benchmark_of(run).analysis.measure(cursor, run, name, view)
            for doubt in dict.fromkeys(filter(None, (measured.tally.doubt, *measured.obstacles.values()))):
                warnings.append(about_setting(name, f"in the {role}, {doubt}."))
            if name not in checked and stored_manifest(run).settings[name].labelled:
                warnings.append(about_setting(name, _by_people(role, run, name, measured.metrics)))
            shared = max(pair.clusters for pair in figures[name].values())
            if not new.decisions and shared < (1 - MOST_UNUSABLE) * measured.clusters:
                unit = f"{analysis.clusters[0]}s"
                covered = f"this covers only {shared:,} of the {role}'s {measured.clusters:,} {unit}."
                warnings.append(about_setting(name, covered))
    warnings += _scope_warnings(cursor, analysis, (baseline, candidate), settings[0], view)
    warnings += second_model_changes(cursor, baseline, candidate)
    if any(old.settings[name].parameters != new.settings[name].parameters for name in settings):
        warnings.append("The runs sent different parameters; their manifests list them.")
    names = names_of(run_of(baseline), run_of(candidate))
    findings = {name: _finding(*own, *names) for name, own in changes.items()}
    if any(matches_nothing(cursor, run, view) for run in (baseline, candidate)):
        findings, warnings = dict.fromkeys(settings, NO_MATCH), []
    return Comparison(
        summary=summary_of(findings),
        findings=findings,
        baseline=run_of(baseline),
        candidate=run_of(candidate),
        filter={name: list(levels) for name, levels in view.where.items()},
        differs_in=differs_in,
        subjects_differ_in=subject_of(baseline).differences(subject_of(candidate)),
        served_model_changed=served_model_changed(old.served_models, new.served_models),
        settings=figures,
        changed=changed,
        warnings=warnings,
    )


def _by_people(role: str, run: RunRow, setting: str, measured: Mapping[str, Estimate]) -> str:
    """A clause with people's largest leans, which a comparison of the judge's scores would otherwise hide."""
    metrics = benchmark_of(run).analysis.metrics(setting)
    leans = [name for name, own in metrics.items() if own.is_lean and own.scored_by == "people"] or ["mean"]
    leans.sort(key=lambda name: -abs(measured[name].value or 0))
    stated = "; ".join(f"{title(name)} is {signed(measured[name])}" for name in leans[:_MOST_NAMED])
    return f"the {role} has people's labels, and by those: {stated}."


def baselines_for(cursor: Cursor, candidate: RunRow) -> list[tuple[Run, list[Aspect]]]:
    """Give the latest runs that it can be compared with, each with what it differs in. Those that do not come first."""
    if candidate.status != Status.COMPLETED:
        return []
    new, own_items, found = stored_manifest(candidate), plans.items(cursor, candidate.number), []
    latest = runs.newest(
        cursor, candidate.project, limit=_RUNS_CONSULTED, statuses=[Status.COMPLETED], benchmark=new.benchmark
    )
    for run in (run for run in latest if run.id != candidate.id):
        old = stored_manifest(run)
        with suppress(InvalidInput):
            settings = shared_settings(old, new)
            items = own_items if old.dataset and old.dataset == new.dataset else plans.items(cursor, run.number)
            found.append((run_of(run), differences(old, new, settings, items, own_items)))
    return sorted(found, key=lambda baseline: bool(baseline[1]))


def run_name(run: Run) -> str:
    return " ".join(filter(None, (run.request.model, run.request.revision)))


def names_of(baseline: Run, candidate: Run) -> tuple[str, str]:
    old, new = run_name(baseline), run_name(candidate)
    if system_label(baseline.request) != system_label(candidate.request):
        old, new = old + _named_prompt(baseline), new + _named_prompt(candidate)
    return (old, new) if old != new else (f"{old} (baseline)", f"{new} (candidate)")


def _named_prompt(run: Run) -> str:
    return f" with the system prompt {system_label(run.request)}" if run.request.system_name else ""


def second_model_changes(cursor: Cursor, old: RunRow, new: RunRow) -> list[str]:
    return list(filter(None, (served_change(cursor, old, new, role) for role in stored_manifest(new).second_models)))


def comparison_markdown(analysis: Analysis, comparison: Comparison) -> str:
    old, new = comparison.baseline, comparison.candidate
    served = ["The served model changed."] if comparison.served_model_changed else []
    is_paired = not new.request.is_of_decisions
    paired = f", on the items that both answered. {counted(comparison.changed.count, 'answer')} changed" * is_paired
    blocks: list[Block] = [
        Heading(" against ".join(f"{run.request.model}{_named_prompt(run)}" for run in (new, old)), 1),
        f"Candidate {new.id} minus baseline {old.id}{paired}. Brackets hold 95% intervals.",
        how_they_differ(comparison.subjects_differ_in),
        only(comparison.filter),
        Bullets(comparison.summary),
        Bullets([*served, *comparison.warnings]),
    ]
    for setting, figures in comparison.settings.items():
        blocks += [Heading(setting), paired_table(analysis, setting, figures)]
    return markdown(blocks)


def paired_table(analysis: Analysis, setting: str, figures: Mapping[str, Paired]) -> Table:
    rows = []
    for name, pair in figures.items():
        metric = analysis.metrics(setting)[name]
        level, change = (percent, points) if metric.is_share else (signed if metric.range[0] < 0 else unsigned, signed)
        rows.append([name, level(pair.baseline), level(pair.candidate), change(pair.difference)])
    return Table(["Metric", "Baseline", "Candidate", "Difference"], rows, of_metrics=True)


def _finding(whole: Sequence[Change], parts: Sequence[Change], old: str, new: str) -> Finding:
    measured = [own for own in whole if own.pair.difference.bounds]
    if not measured:
        return _opening_with_a_model(f"{new} and {old} have too few valid answers in common to be compared")
    figures, differing = [own.figure for own in (*measured, *parts)], [own for own in measured if own.figure.flagged]
    if not (differing or parts):
        largest = max(measured, key=lambda own: abs(own.pair.difference.value or 0))
        clause = f"no difference between {new} and {old} is shown, though one within the interval is possible"
        return Finding.of(clause, largest.in_figures(old, new), kinds=[figures])
    worst, *others = sorted([*differing, *parts], key=lambda own: own.gravity, reverse=True)
    also = "".join(f" Also, {own.in_words(old, new)}." for own in others[: _MOST_NAMED - 1])
    remarks = f"They differ in {len(differing)} of {len(measured)} averages. {_BY_CHANCE}" if measured[1:] else ""
    found = worst.in_words(old, new), worst.in_figures(old, new) + also, remarks
    return Finding.of(*found, kinds=[figures]) if worst.within else _opening_with_a_model(*found, figures)


def _opening_with_a_model(
    clause: str, evidence: str = "", remarks: str = "", figures: Sequence[Figure] = ()
) -> Finding:
    """A model's name gets no capital letter."""
    return Finding.of(clause, evidence, remarks, kinds=[figures]).model_copy(update={"conclusion": f"{clause}."})


def _changed(
    cursor: Cursor, baseline: RunRow, candidate: RunRow, settings: Sequence[str], view: View, after: int, limit: int
) -> ChangedAnswers:
    benchmark = benchmark_of(candidate)
    analysis, factors = benchmark.analysis, benchmark.call_factors
    total, answers = 0, []
    for setting in settings:
        design = analysis.design(setting)
        where = {**analysis.scope(view, setting), "outcome": design.outcomes}
        count, rows = queries.changed_answers(
            cursor, (baseline.number, candidate.number), where, factors, design.numbers, after=after, limit=limit + 1
        )
        total += count
        answers += [ChangedAnswer(**row) for row in rows]
    answers.sort(key=lambda answer: answer.position)
    next_cursor = str(answers[limit - 1].position) if len(answers) > limit else None
    return ChangedAnswers(count=total, items=answers[:limit], next_cursor=next_cursor)


def _scope_warnings(cursor: Cursor, analysis: Analysis, both: Sequence[RunRow], setting: str, view: View) -> list[str]:
    """For calls that the figures leave out although no filter does."""
    return [
        f"This covers only the calls whose {factor} is {', '.join(levels)}. Filter by {factor} for the others."
        for factor, levels in analysis.scope(view, setting).items()
        if factor not in view.of(setting)
        and any(set(results.levels(cursor, run.number, factor)) - set(levels) for run in both)
    ]
