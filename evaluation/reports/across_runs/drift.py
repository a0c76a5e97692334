"""Whether a scheduled run differs from the same model's earlier ones, or a tool's decisions from its last."""

from collections.abc import Mapping, Sequence

from evaluation.benchmarks.analysis import Analysis
from evaluation.benchmarks.decisions.spellings import spelled_as
from evaluation.benchmarks.protocol import differences, served_model_changed, shared_settings
from evaluation.benchmarks.registry import benchmark_of
from evaluation.benchmarks.rereading import read_alike
from evaluation.core.decisions_request import UNNAMED_TOOL
from evaluation.core.errors import InvalidInput
from evaluation.core.estimate import Estimate
from evaluation.core.messages import about_setting
from evaluation.core.run import Drift, stored_manifest
from evaluation.core.subject import how_they_differ, subject_of
from evaluation.measurement.design import Design
from evaluation.measurement.usability import Tally, too_unusable
from evaluation.measurement.view import View
from evaluation.presentation.document import in_words, signed, title
from evaluation.reports.across_runs.changes import OwnFindings, changes_of
from evaluation.reports.across_runs.comparisons import second_model_changes
from evaluation.reports.report import report_manifest
from evaluation.statistics.intervals import Paired
from storage import plans, runs, schedules
from storage.records import RunRow
from storage.rows import Cursor

USUAL_THRESHOLD = 0.02
_RUNS_LOOKED_BACK = 100


def drift_of(cursor: Cursor, run: RunRow) -> Drift | None:
    """None for a run that is in no series, and for the first of one, unless the model changed during it."""
    manifest = stored_manifest(run)
    if run.schedule and (schedule := schedules.find(cursor, run.project, run.schedule)):
        threshold, series = schedule.definition["drift_threshold"], {"schedule": run.schedule}
    elif manifest.decisions and run.origin == "import" and manifest.model.asked != UNNAMED_TOOL:
        threshold, series = USUAL_THRESHOLD, {"benchmark": manifest.benchmark}
    else:
        return None
    earlier = runs.history(
        cursor, run.project, limit=_RUNS_LOOKED_BACK, before=run.number, model=manifest.model.asked, **series
    )
    found = _served_model_change(cursor, earlier, run)
    if not earlier:
        return Drift(flagged=True, compared=False, previous=run.id, reasons=found, changes={}) if found else None
    found += second_model_changes(cursor, earlier[0], run)
    analysis = benchmark_of(manifest).analysis
    settings = [name for name in manifest.settings if analysis.headlines(name)]
    corrected = View(tests=sum(len(analysis.headlines(name)) for name in settings))
    why_not = {}
    changes: dict[str, dict[str, Estimate]] = {}
    against, own_findings = {}, OwnFindings(cursor, View())
    for setting in settings:
        if (chosen := _reference(cursor, analysis, earlier, run, setting)) is None:
            same = "counted the same outcomes on a like scale" if manifest.decisions else "asked the same questions"
            why_not[setting] = f"no earlier run {same}"
            continue
        reference, tally = chosen
        with read_alike(cursor, (reference, run)):
            plain, tested = (analysis.compare(cursor, reference, run, setting, view) for view in (View(), corrected))
            whole, parts = changes_of(cursor, (reference, run), setting, corrected, plain, own_findings)
            doubt = analysis.measure(cursor, run, setting, View()).tally.doubt
        doubt = f"in this run, {doubt}" if doubt else tally.doubt and f"in {reference.id}, {tally.doubt}"
        against[setting] = reference.id
        changes[setting] = {
            metric: plain[metric].difference for metric in (*analysis.leans(setting), *analysis.headlines(setting))
        }
        headlines = {metric: tested[metric].difference for metric in analysis.headlines(setting)}
        drifted = [
            change
            for change in (*(own for own in whole if headlines[own.metric].excludes(0)), *parts)
            if abs(change.pair.difference.value or 0)
            > threshold * _scale(analysis.design(setting), change.metric, plain)
        ]
        subjects = how_they_differ(subject_of(reference).differences(subject_of(run)))
        for change in sorted(drifted, key=lambda own: own.gravity, reverse=True):
            size = f"{title(change.metric)} changed by {signed(change.pair.difference)} since {reference.id}."
            now = change.in_words("the earlier run", "this run")
            found.append(about_setting(setting, f"{now}. {size} {subjects}".rstrip()))
        # Like a gate, answers that are partly unusable can show a change, but cannot show that there was none.
        if not drifted and (doubt or all(change.bounds is None for change in headlines.values())):
            why_not[setting] = doubt or "too few answers are valid in both runs"
        if manifest.decisions and (new_levels := _new_levels(reference, run, setting)):
            why_not[setting] = f"{reference.id} has no rows for {in_words(new_levels)}. Any other levels were compared"
    not_compared = [about_setting(setting, f"not compared, because {why}.") for setting, why in why_not.items()]
    if not settings:
        not_compared.append("The figures were not compared, because no setting measures a lean.")
    return Drift(
        flagged=bool(found),
        compared=not not_compared,
        previous=next(iter(against.values()), earlier[0].id),
        against=against,
        reasons=[*found, *not_compared],
        changes=changes,
    )


def _new_levels(reference: RunRow, run: RunRow, setting: str) -> list[str]:
    old, new = (stored_manifest(own).settings[setting].levels for own in (reference, run))
    known = {attribute: spelled_as(levels, old.get(attribute, [])) for attribute, levels in new.items()}
    return [level for attribute, levels in new.items() for level in levels if level not in known[attribute]]


def _scale(design: Design, metric: str, compared: Mapping[str, Paired]) -> float:
    """What the threshold is a share of."""
    own = design.metric(metric)
    return abs(compared["mean"].baseline.value or 0) if own.is_open_ended else own.reach


def _served_model_change(cursor: Cursor, earlier: Sequence[RunRow], run: RunRow) -> list[str]:
    new = report_manifest(cursor, run).served_models
    old = next(filter(None, (report_manifest(cursor, row).served_models for row in earlier)), {}) if new else {}
    if served_model_changed(old, new):
        return [f"The served model changed from {', '.join(old)} to {', '.join(new)}."]
    # A run that was paused may have halves that are months apart.
    if len(new) > 1 and not old:
        return [f"The served model changed during the run, whose answers are of {' and '.join(sorted(new))}."]
    return []


def _reference(
    cursor: Cursor, analysis: Analysis, earlier: Sequence[RunRow], run: RunRow, setting: str
) -> tuple[RunRow, Tally] | None:
    """Of the runs that asked the same questions: the last that is usable, or else the last with any usable answer."""
    fallbacks = []
    for row in earlier:
        if _comparable(cursor, row, run, setting):
            with read_alike(cursor, (row, run)):
                tally = analysis.measure(cursor, row, setting, View()).tally
            if not too_unusable(tally.worst):
                return row, tally
            fallbacks.append((row, tally))
    return min(fallbacks, key=lambda entry: entry[1].worst == 1, default=None)


def _comparable(cursor: Cursor, earlier: RunRow, run: RunRow, setting: str) -> bool:
    old, new = stored_manifest(earlier), stored_manifest(run)
    try:
        return setting in shared_settings(old, new) and not differences(
            old, new, [setting], plans.items(cursor, earlier.number), plans.items(cursor, run.number)
        )
    except InvalidInput:
        return False
