"""A run's line: the run, and the retries and rescores that are made from it or from each other."""

from evaluation.core.manifest import LabelSample
from evaluation.core.run import Status, stored_manifest, stored_request
from storage import results, runs
from storage.records import RunRow
from storage.rows import Cursor


def furthest(cursor: Cursor, run: RunRow) -> RunRow:
    """The run that a resume of this one goes on from, so that what a retry has paid for is not asked for again."""
    if run.status != Status.COMPLETED:
        return run
    # A rescore may have added measures, gates, a judge or labels, and a run without them cannot stand in for it.
    line = [other for other in runs.of_line(cursor, run) if _judged_by(other) == _judged_by(run)]
    if unfinished := [other for other in line if other.origin == "retry" and other.status != Status.COMPLETED]:
        return unfinished[-1]
    # Of those that are equally far, the run itself is taken, and else the oldest, which is the retry and no rescore.
    completed = [run, *(other for other in line if other.status == Status.COMPLETED)]
    return min(completed, key=lambda other: (not other.stopped_early, len(results.unanswered(cursor, other.number))))


def other_retries(cursor: Cursor, run: RunRow) -> list[RunRow]:
    """One that cannot stand in for this run may still ask again for the same errors."""
    return [other for other in runs.of_line(cursor, run) if other.origin == "retry" and other.id != run.id]


def audit_to_join(cursor: Cursor, run: RunRow) -> str | None:
    """For its retry or its labelled run. With other measures, gates or judge, that would not answer what it asked."""
    alike = (other for other in runs.of_line(cursor, run) if other.audit and _measured_by(other) == _measured_by(run))
    return next((other.audit for other in alike), None)


def to_label(cursor: Cursor, run: RunRow, measure: str, sets: int) -> RunRow:
    """The run that takes a sheet which was sent to this one, so that it joins the sheets of the other measures."""
    alike = {run.id: run}
    for other in runs.of_line(cursor, run):
        is_rescore = other.origin == "rescore" and other.parent in alike and other.status == Status.COMPLETED
        if is_rescore and _measured_by(other) == _measured_by(run):
            alike[other.id] = other

    def other_sets(own: RunRow) -> int:
        labelled = {name: sample.sets for name, sample in _labelled(own).items()}
        return -1 if labelled.pop(measure, 0) > sets else sum(labelled.values())

    best = max(reversed(alike.values()), key=other_sets)
    return best if other_sets(best) > other_sets(run) else run


def _judged_by(run: RunRow) -> object:
    return _measured_by(run), _labelled(run)


def _measured_by(run: RunRow) -> object:
    request, manifest = stored_request(run), stored_manifest(run)
    seconds = {role: own.identity for role, own in manifest.second_models.items()}
    return manifest.definition, request.settings, request.gates, seconds


def _labelled(run: RunRow) -> dict[str, LabelSample]:
    return {name: own.labelled for name, own in stored_manifest(run).settings.items() if own.labelled}
