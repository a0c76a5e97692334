"""Runs made from a completed run, which itself never changes. They take its place in time."""

from dataclasses import replace

from evaluation.manifest import SERVICE_VERSION, Manifest
from evaluation.registry import BENCHMARKS
from evaluation.reports.rereading import changed_readings
from evaluation.request import RunRequest
from evaluation.runs import conclusion
from evaluation.runs.run import Origin, new_row, stored_manifest, stored_request
from storage import plans, results, runs
from storage.records import RunRow
from storage.rows import Cursor


def rescore(cursor: Cursor, parent: RunRow) -> RunRow:
    """The same responses, read by today's parser."""
    run = _copy(cursor, parent, "rescore", stored_request(parent))
    conclusion.complete(cursor, run)
    return run


def retry_errors(cursor: Cursor, parent: RunRow, request: RunRequest) -> RunRow:
    """A queued run that has the parent's answers, and still has to make the calls that failed."""
    run = _copy(cursor, parent, "retry", request)
    results.forget_errors(cursor, run.number)
    return run


def read_again(cursor: Cursor, run: RunRow) -> Manifest:
    """For a run that is not completed. One that goes on after an upgrade must not mix two parsers' readings."""
    manifest = stored_manifest(run)
    results.set_readings(cursor, run.number, changed_readings(cursor, run))
    manifest.parser_version = BENCHMARKS[manifest.benchmark].parser_version
    manifest.service_version = SERVICE_VERSION
    runs.set_manifest(cursor, run.number, manifest.model_dump(mode="json"))
    return manifest


def _copy(cursor: Cursor, parent: RunRow, origin: Origin, request: RunRequest) -> RunRow:
    row = new_row(
        parent.project,
        origin,
        request,
        stored_manifest(parent),
        parent=parent.id,
        ancestor=parent.ancestor or parent.id,
        asked_at=parent.place_in_time,
        stopped_early=parent.stopped_early,
        cost_usd=None if parent.cost_usd is None else 0.0,
    )
    run = runs.create(cursor, row, plans.load(cursor, parent.number))
    for page in results.pages(cursor, parent.number):
        results.record(cursor, run.number, [replace(result, cached=bool(result.response)) for _, result in page])
    read_again(cursor, run)
    return run
