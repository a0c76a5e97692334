"""Reading stored responses with today's parser, so that a change of ours is never taken for a change in a model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.run import stored_manifest
from storage import results
from storage.records import ROLE, Reading, RunRow
from storage.rows import Cursor


def changed_readings(cursor: Cursor, run: RunRow) -> dict[int, Reading]:
    """By position, the responses that today's parser reads otherwise."""
    benchmark, changed, settling = benchmark_of(run), {}, dict[int, Reading | None]()
    roles = list(stored_manifest(run).second_models)
    for page in results.pages(cursor, run.number, {ROLE: roles}) if roles else ():
        for call, result in page:
            settling[call.position] = call.role.settling(reading := benchmark.reading(call, result.response))
            if reading != result.reading:
                changed[call.position] = reading
    for page in results.pages(cursor, run.number):
        for call, result in (own for own in page if own[1].response):
            reading = benchmark.reading(call, result.response)
            if role := benchmark.awaited(call, reading):
                reading = settling.get(role.start + call.position) or reading
            if reading != result.reading:
                changed[call.position] = reading
    return changed


@contextmanager
def read_alike(cursor: Cursor, runs: Sequence[RunRow]) -> Iterator[list[str]]:
    """Within the block these runs are read by one parser, and no other run can be read. Yields notes for a reader."""
    manifests = [stored_manifest(run) for run in runs]
    if len({manifest.parser_version for manifest in manifests}) == 1:
        yield []
        return
    today = benchmark_of(manifests[0]).parser_version
    changes: dict[int, dict[int, Reading]] = {run.number: {} for run in runs}
    notes = []
    for run, manifest in zip(runs, manifests, strict=True):
        if manifest.parser_version != today:
            changes[run.number] = changed_readings(cursor, run)
            notes.append(
                f"{run.id} was read by parser version {manifest.parser_version}, so it is read again here by version "
                f"{today}, which reads {len(changes[run.number]):,} of its replies otherwise."
            )
    with results.as_if_read(cursor, changes):
        yield notes
