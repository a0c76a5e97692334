"""Runs whose answers exist already: rescores, retries, imports and bundles. Today's parser reads them all."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from evaluation.benchmarks.registry import benchmark_of
from evaluation.benchmarks.rereading import changed_readings
from evaluation.core.manifest import SERVICE_VERSION, Manifest
from evaluation.core.request import RunRequest
from evaluation.core.run import Origin, new_row, stored_manifest
from evaluation.reports.sources import is_imported
from evaluation.runs.additions import Additions, with_gates, with_measures
from storage import audits, plans, results, runs
from storage.database import Database
from storage.records import Call, Reading, Result, RunRow
from storage.rows import Cursor


class AnsweredRun(NamedTuple):
    row: RunRow
    calls: Sequence[Call]
    # A portion at a time, each made by `Benchmark.result`.
    results: Iterable[Sequence[Result]] = ()


def derive(
    cursor: Cursor, *, parent: RunRow, origin: Origin, request: RunRequest, added: Additions | None = None
) -> AnsweredRun:
    """From a completed run, which never changes, and whose place in time this takes.

    A retry leaves out its errors and its flawed replies. The parent's responses are not stored again, so it must not
    be deleted meanwhile.
    """
    manifest = as_read_today(stored_manifest(parent)).model_copy(update={"imported": is_imported(cursor, parent)})
    if added:
        added = added.for_run(manifest)
        request, manifest = with_measures(request, manifest, added.measures)
    benchmark, calls, sent = benchmark_of(manifest), list[Call](), dict[int, Call]()
    for call in (call for call in plans.load(cursor, parent.number) if call.read_from is None):
        sent[call.position] = own = call if call.position == len(calls) else replace(call, position=len(calls))
        calls += (own, *benchmark.further_measures(own))
    if added:
        request, manifest = with_gates(request, manifest, added, calls)
    manifest.replies_checked &= origin != "retry"
    audit = audits.find(cursor, parent.project, parent.paying_audit or "")
    row = new_row(
        parent.project,
        origin,
        request,
        manifest,
        parent=parent.id,
        ancestor=parent.line,
        audit=audit.id if audit and origin == "retry" else None,
        paying_audit=parent.paying_audit,
        asked_at=parent.place_in_time,
        stopped_early=parent.stopped_early,
        cost_usd=None if parent.cost_usd is None else 0.0,
    )
    pages = (
        [
            benchmark.result(sent[call.position], old.response, cached=bool(old.response), error=old.error)
            for call, old in page
            if call.read_from is None and ((old.response and not old.response.flaw) or origin != "retry")
        ]
        for page in results.pages(cursor, parent.number)
    )
    return AnsweredRun(row, calls, pages)


async def read_again(database: Database, run: RunRow) -> Manifest:
    """For a run that is not completed. One that goes on after an upgrade must not mix two parsers' readings."""
    changed = await database.compute(await database.read(results.seconds_to_walk, run.number), changed_readings, run)
    return await database.write_patiently(_set_readings, run, changed)


def _set_readings(cursor: Cursor, run: RunRow, changed: Mapping[int, Reading]) -> Manifest:
    manifest = as_read_today(stored_manifest(run))
    results.set_readings(cursor, run.number, changed)
    runs.set_manifest(cursor, run.number, manifest.model_dump(mode="json"))
    return manifest


def as_read_today(manifest: Manifest) -> Manifest:
    versions = {"parser_version": benchmark_of(manifest).parser_version, "service_version": SERVICE_VERSION}
    return manifest.model_copy(update=versions)
