"""Nothing is deleted or replaced while a schedule, or a run that has yet to end, needs it."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from evaluation.core.definition import PUBLISHED_ROWS
from evaluation.core.errors import Conflict
from evaluation.core.run import ACTIVE, Status
from storage import audits, documents, runs, schedules
from storage.rows import Cursor

Kind = Literal["dataset", "prompt pack", "benchmark", "baseline"]
# A kind, and the name or the run's id.
Need = tuple[Kind, Any]

_MOST_RUNS = 100_000
_WHAT_WAS_ASKED = ("definition", "dataset", "prompts", "answer_mode")


def check_not_needed(cursor: Cursor, project: str, kind: Kind, name: str) -> None:
    if needing := [who for who, needs in _needs(cursor, project) if (kind, name) in needs]:
        raise Conflict(f"The {kind} {name} is still needed, so nothing was changed.", faults=needing)


def _needs(cursor: Cursor, project: str) -> Iterator[tuple[str, list[Need]]]:
    """Who needs what. Each is named in a sentence that says how to end the need."""
    for run in runs.newest(cursor, project, limit=_MOST_RUNS, statuses=[*ACTIVE, Status.PAUSED]):
        # A run has its own copy of its prompts and its benchmark.
        needs: list[Need] = [("dataset", run.request.get("dataset")), ("baseline", run.request.get("baseline"))]
        yield f"The run {run.id} is {run.status}: let it finish, or cancel it.", needs
    for schedule in schedules.of_project(cursor, project):
        needs = _to_plan(cursor, project, schedule.definition.get("run", {}))
        yield f"The schedule {schedule.id} uses it: change or delete that.", needs
    for audit, requests in audits.with_untried_runs(cursor, project):
        needs = [need for request in requests for need in _to_plan(cursor, project, request)]
        yield f"The audit {audit.id} has runs yet to start: resume or delete it.", needs


def _to_plan(cursor: Cursor, project: str, request: Mapping[str, Any]) -> list[Need]:
    """What planning will look up for a request that is stored as it was asked, without the benchmark's defaults."""
    needs: list[Need] = [("prompt pack", request.get("prompts"))]
    if definition := request.get("definition"):
        benchmark = definition["name"]
    else:
        benchmark = request.get("benchmark", "")
        needs.append(("benchmark", benchmark))
        definition = documents.of_kind(cursor, project, "benchmark").get(benchmark, {})
    # A benchmark that ships with published rows has them under its own name, which an upload may take.
    published = benchmark if benchmark in PUBLISHED_ROWS and not definition else None
    needs.append(("dataset", request.get("dataset") or definition.get("dataset") or published))
    if isinstance(baseline := request.get("baseline"), Mapping):
        # Labels need no one run, while the one before it has them too and asked the same.
        passed = runs.history(
            cursor,
            project,
            limit=2,
            verdict="pass",
            benchmark=benchmark,
            labels=baseline["labels"],
            stopped_early=False,
        )
        asked = [[run.manifest.get(part) for part in _WHAT_WAS_ASKED] for run in passed]
        baseline = passed[0].id if passed and asked[0] not in asked[1:] else None
    return [*needs, ("baseline", baseline)]
