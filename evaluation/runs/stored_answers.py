"""Runs whose answers exist already: rescores, retries, imports and bundles. Today's parser reads them all."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.registry import benchmark_of
from evaluation.benchmarks.rereading import changed_readings
from evaluation.core.manifest import SERVICE_VERSION, Manifest, SecondModel
from evaluation.core.request import RunRequest
from evaluation.core.run import Origin, new_row, stored_manifest
from evaluation.reports.sources import is_imported
from evaluation.runs.additions import Additions, Labels, with_gates, with_labels, with_measures, with_second_models
from evaluation.runs.as_given import fields_after_rescore
from evaluation.runs.lines import audit_to_join, is_remeasured
from evaluation.runs.roles import roles_to_ask_again
from evaluation.runs.second_plan import example_call, stored_for
from storage import plans, results, runs
from storage.database import Database
from storage.records import LABEL, ROLE, ROLE_STRIDE, UNSEEN, Call, Reading, Result, Role, RunRow
from storage.rows import Cursor


class AnsweredRun(NamedTuple):
    row: RunRow
    calls: Sequence[Call]
    # A portion at a time, each made by `Benchmark.result`.
    results: Iterable[Sequence[Result]] = ()


@dataclass(frozen=True)
class Changes:
    """What a rescore does beside reading the replies again."""

    # As `for_run` gives them.
    added: Additions | None = None
    second_models: Mapping[Role, SecondModel] = field(default_factory=dict)
    are_priced: bool = False
    labels: Labels | None = None


def derive(cursor: Cursor, *, parent: RunRow, origin: Origin, request: RunRequest, changes: Changes) -> AnsweredRun:
    """From a completed run, which never changes, and whose place in time this takes.

    A retry leaves out its errors and its flawed replies. The parent's responses are not stored again, so it must not
    be deleted meanwhile.
    """
    manifest = as_read_today(stored_manifest(parent)).model_copy(update={"imported": is_imported(cursor, parent)})
    for second in manifest.second_models.values():
        second.may_be_asked = origin == "retry"
    if added := changes.added:
        request, manifest = with_measures(request, manifest, added.measures)
        manifest = with_second_models(request, manifest, changes.second_models)
    if changes.labels:
        request, manifest = with_labels(parent, request, manifest, changes.labels)
    calls, moved = _planned_again(plans.load(cursor, parent.number), benchmark_of(manifest), changes.labels)
    if added:
        request, manifest = with_gates(request, manifest, added, calls)
        manifest.remeasured = is_remeasured(cursor, parent, request, manifest)
    manifest.replies_checked &= origin != "retry"
    is_priced = changes.are_priced if changes.second_models else parent.cost_usd is not None
    row = new_row(
        parent.project,
        origin,
        request,
        manifest,
        given=fields_after_rescore(parent, request, added.gates if added else ()),
        parent=parent.id,
        ancestor=parent.line,
        audit=audit_to_join(cursor, parent) if origin == "retry" or changes.labels else None,
        paying_audit=parent.paying_audit,
        asked_at=parent.place_in_time,
        stopped_early=parent.stopped_early,
        cost_usd=0.0 if is_priced else None,
    )
    return AnsweredRun(row, calls, _results_again(cursor, parent, row, calls, moved))


def _planned_again(old: Sequence[Call], benchmark: Benchmark, labels: Labels | None) -> tuple[list[Call], list[int]]:
    """The calls with the benchmark's further measures, and for each old position the new one."""
    calls, moved, latest = list[Call](), list[int](), dict[str, int]()
    labelled = _label_factors(old, labels) if labels else {}
    for call in old:
        if call.read_from is None:
            own = call if call.position == len(calls) else replace(call, position=len(calls))
            if label := labelled.get(call.position):
                own = replace(own, factors=own.factors | label)
            calls += (group := (own, *benchmark.further_measures(own)))
            latest = {each.setting: each.position for each in group}
        moved.append(latest[call.setting])
    return calls, moved


def _label_factors(calls: Sequence[Call], labels: Labels) -> dict[int, dict[str, str]]:
    """By the position of the call that was sent, whose factors its further measures share."""
    return {
        position if (sent := calls[position].read_from) is None else sent: {
            LABEL + labels.measure: UNSEEN if value is None else f"{value:.15g}"
        }
        for position, value in labels.values.items()
    }


def _results_again(
    cursor: Cursor, parent: RunRow, run: RunRow, calls: Sequence[Call], moved: Sequence[int]
) -> Iterator[list[Result]]:
    """The model's, and then those of the second calls that would be made just so today."""
    manifest, old_manifest = stored_manifest(run), stored_manifest(parent)
    benchmark, was, unparsed = benchmark_of(manifest), benchmark_of(old_manifest), dict[int, Reading]()
    roles = [
        role
        for role, old in old_manifest.second_models.items()
        if old.identity == manifest.second_models[role].identity
    ]
    asked_again = roles_to_ask_again(parent) if run.origin == "retry" else []

    def is_kept(call: Call, old: Result) -> bool:
        return call.read_from is None and (call.role not in asked_again or bool(old.response and not old.response.flaw))

    @cache
    def is_asked_alike(role: Role, setting: str) -> bool:
        """A change in how its answer is read, such as another `selected_at`, needs no new call."""
        call = next(call for call in calls if call.setting == setting)
        return len({example_call(own, role, call, "").prompt for own in (benchmark, was)}) == 1

    def again(call: Call, old: Result) -> Result:
        return benchmark.result(call, old.response, cached=bool(old.response), error=old.error)

    for page in results.pages(cursor, parent.number):
        found = [again(calls[moved[call.position]], old) for call, old in page if is_kept(call, old)]
        for result in found if roles else ():
            unparsed |= {position: own for position, own in result.readings.items() if own.outcome == "unparsed"}
        yield found
    for page in results.pages(cursor, parent.number, {ROLE: roles}) if roles else ():
        found = []
        for second, old in page:
            call = calls[moved[second.position % ROLE_STRIDE]]
            reading = unparsed.get(call.position)
            is_due = reading and benchmark.awaited(call, reading) is second.role
            if reading and is_due and is_kept(second, old) and is_asked_alike(second.role, call.setting):
                second = stored_for(call, reading, second)
                found.append(replace(again(second, old), call=second))
        yield found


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
