"""A run's line: the run, and the retries and rescores that are made from it or from each other."""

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


def other_retries(cursor: Cursor, run: RunRow) -> list[int]:
    """Their numbers. One that cannot stand in for this run may still have asked again for the same errors."""
    return [other.number for other in runs.of_line(cursor, run) if other.origin == "retry" and other.id != run.id]


def _judged_by(run: RunRow) -> object:
    request, manifest = stored_request(run), stored_manifest(run)
    seconds = {role: own.identity for role, own in manifest.second_models.items()}
    return (
        manifest.definition,
        request.settings,
        request.gates,
        seconds,
        [own.labelled for own in manifest.settings.values()],
    )
