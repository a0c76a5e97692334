"""Runs made from a completed run, which itself never changes."""

from dataclasses import replace

from evaluation.benchmarks.base import read_safely
from evaluation.manifest import SERVICE_VERSION, Manifest
from evaluation.registry import BENCHMARKS
from evaluation.request import RunRequest
from evaluation.runs import conclusion
from evaluation.runs.run import Origin, new_row
from storage import plans, results, runs
from storage.records import RunRow
from storage.rows import Cursor


def rescore(cursor: Cursor, parent: RunRow) -> RunRow:
    """The same responses, read by today's parser."""
    run = _copy(cursor, parent, "rescore", RunRequest.model_validate(parent.request))
    conclusion.complete(cursor, run)
    return run


def retry_errors(cursor: Cursor, parent: RunRow, request: RunRequest) -> RunRow:
    """A queued run that has the parent's answers, and still has to make the calls that failed."""
    run = _copy(cursor, parent, "retry", request)
    results.forget_errors(cursor, run.number)
    return run


def _copy(cursor: Cursor, parent: RunRow, origin: Origin, request: RunRequest) -> RunRow:
    manifest = Manifest.model_validate(parent.manifest)
    benchmark = BENCHMARKS[manifest.benchmark]
    manifest.parser_version, manifest.service_version = benchmark.parser_version, SERVICE_VERSION
    row = new_row(
        parent.project, origin, request, manifest, parent=parent.id, cost_usd=None if parent.cost_usd is None else 0.0
    )
    run = runs.create(cursor, row, plans.load(cursor, parent.number))
    for page in results.pages(cursor, parent.number):
        reread = [
            replace(result, reading=read_safely(benchmark, call, result.response), cached=True)
            if result.response
            else result
            for call, result in page
        ]
        results.record(cursor, run.number, reread)
    return run
