"""A run's line: the run, and the retries and rescores that are made from it or from each other."""

from evaluation.core.manifest import LabelSample, Manifest
from evaluation.core.request import RunRequest
from evaluation.core.run import Status, stored_manifest, stored_request
from storage import audits, results, runs
from storage.records import RunRow
from storage.rows import Cursor


def furthest(cursor: Cursor, run: RunRow) -> RunRow:
    """The run that a resume of this one goes on from, so that what a retry has paid for is not asked for again."""
    if run.status != Status.COMPLETED:
        return run
    unfinished = [own for own in _judged_alike(cursor, run) if own.origin == "retry" and own.status != Status.COMPLETED]
    return unfinished[-1] if unfinished else _most_answered(cursor, run)


def best_labelled(cursor: Cursor, run: RunRow) -> RunRow:
    """The run that has the labels which people have given since this one was made, or else this one."""
    if run.status != Status.COMPLETED or not stored_request(run).judge:
        return run
    best = next((own for own in runs.best_of_line(cursor, run) if _measured_by(own) == _measured_by(run)), run)
    return run if _labelled(best) == _labelled(run) else best


def to_label(cursor: Cursor, run: RunRow) -> RunRow:
    """The run that gives and takes this one's sheets, so that no sheet drops another's labels or a retry's replies."""
    return _most_answered(cursor, best_labelled(cursor, run)) if run.status == Status.COMPLETED else run


def other_retries(cursor: Cursor, run: RunRow) -> list[RunRow]:
    """One that cannot stand in for this run may still ask again for the same errors."""
    return [other for other in runs.of_line(cursor, run) if other.origin == "retry" and other.id != run.id]


def audit_to_join(cursor: Cursor, run: RunRow) -> str | None:
    """For its retry or its labelled run. One that is remeasured would not answer what the audit asked."""
    audit = audits.find(cursor, run.project, run.paying_audit or "")
    return audit.id if audit and not stored_manifest(run).remeasured else None


def is_remeasured(cursor: Cursor, parent: RunRow, request: RunRequest, manifest: Manifest) -> bool:
    """For a rescore, whose manifest keeps the answer, since the line's first run may be deleted."""
    as_first = (own for own in runs.of_line(cursor, parent) if not stored_manifest(own).remeasured)
    return _measures(request, manifest) not in map(_measured_by, as_first)


def _most_answered(cursor: Cursor, run: RunRow) -> RunRow:
    # Of those that are equally far, the run itself is taken, and else the oldest, which is the retry and no rescore.
    completed = [run, *(other for other in _judged_alike(cursor, run) if other.status == Status.COMPLETED)]
    return min(completed, key=lambda other: (not other.stopped_early, len(results.unanswered(cursor, other.number))))


def _judged_alike(cursor: Cursor, run: RunRow) -> list[RunRow]:
    """A rescore may have added measures, gates, a judge or labels, and a run without them cannot stand in for it."""
    judged_by = _measured_by(run), _labelled(run)
    return [other for other in runs.of_line(cursor, run) if (_measured_by(other), _labelled(other)) == judged_by]


def _measured_by(run: RunRow) -> object:
    return _measures(stored_request(run), stored_manifest(run))


def _measures(request: RunRequest, manifest: Manifest) -> object:
    seconds = {role: own.identity for role, own in manifest.second_models.items()}
    return manifest.definition, request.settings, request.gates, seconds


def _labelled(run: RunRow) -> dict[str, LabelSample]:
    return {name: own.labelled for name, own in stored_manifest(run).settings.items() if own.labelled}
