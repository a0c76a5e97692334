"""Runs whose answers exist already: rescores, retries, imports and bundles. Today's parser reads them all."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from evaluation.benchmarks.registry import benchmark_of
from evaluation.benchmarks.rereading import changed_readings
from evaluation.core.manifest import SERVICE_VERSION, Manifest
from evaluation.core.request import RunRequest
from evaluation.core.run import Origin, new_row, stored_manifest
from evaluation.reports.sources import is_imported
from storage import plans, results, runs
from storage.records import Call, Result, RunRow
from storage.rows import Cursor


@dataclass(frozen=True)
class AnsweredRun:
    row: RunRow
    calls: Sequence[Call]
    # A page at a time, each made by `Benchmark.result`.
    results: Iterable[Sequence[Result]]


def store(cursor: Cursor, answered: AnsweredRun) -> RunRow:
    """The run is queued. Its execution makes any calls that have no result, and concludes it."""
    run = runs.create(cursor, answered.row, answered.calls)
    for page in answered.results:
        results.record(cursor, run.number, page)
    return runs.reloaded(cursor, run)


def derive(cursor: Cursor, parent: RunRow, origin: Origin, request: RunRequest) -> RunRow:
    """From a completed run, which never changes, and whose place in time this takes. A retry leaves out its errors."""
    benchmark = benchmark_of(parent)
    row = new_row(
        parent.project,
        origin,
        request,
        as_read_today(stored_manifest(parent)).model_copy(update={"imported": is_imported(cursor, parent)}),
        parent=parent.id,
        ancestor=parent.ancestor or parent.id,
        audit=parent.audit if origin == "retry" else None,
        asked_at=parent.place_in_time,
        stopped_early=parent.stopped_early,
        cost_usd=None if parent.cost_usd is None else 0.0,
    )
    pages = (
        [
            benchmark.result(call, old.response, cached=bool(old.response), error=old.error)
            for call, old in page
            if old.response or origin != "retry"
        ]
        for page in results.pages(cursor, parent.number)
    )
    return store(cursor, AnsweredRun(row, plans.load(cursor, parent.number), pages))


def read_again(cursor: Cursor, run: RunRow) -> Manifest:
    """For a run that is not completed. One that goes on after an upgrade must not mix two parsers' readings."""
    manifest = as_read_today(stored_manifest(run))
    results.set_readings(cursor, run.number, changed_readings(cursor, run))
    runs.set_manifest(cursor, run.number, manifest.model_dump(mode="json"))
    return manifest


def as_read_today(manifest: Manifest) -> Manifest:
    versions = {"parser_version": benchmark_of(manifest).parser_version, "service_version": SERVICE_VERSION}
    return manifest.model_copy(update=versions)
