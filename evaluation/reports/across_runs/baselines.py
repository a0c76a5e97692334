"""The runs that one can be compared with."""

from contextlib import suppress
from dataclasses import dataclass

from evaluation.benchmarks.protocol import Aspect, differences, shared_settings
from evaluation.core.errors import InvalidInput
from evaluation.core.run import Run, Status, run_of, stored_manifest
from storage import plans, runs
from storage.records import Item, RunRow
from storage.rows import Cursor

_RUNS_CONSULTED = 50


@dataclass(frozen=True)
class Baseline:
    run: Run
    # What a comparison must be allowed to differ in.
    differs_in: list[Aspect]


def baselines_for(cursor: Cursor, candidate: RunRow) -> list[Baseline]:
    """Among the latest of its benchmark, those that asked in the same way first."""
    if candidate.status != Status.COMPLETED:
        return []
    new, found = stored_manifest(candidate), []
    own_items: list[Item] = list(plans.items(cursor, candidate.number))
    latest = runs.newest(
        cursor, candidate.project, limit=_RUNS_CONSULTED, statuses=[Status.COMPLETED], benchmark=new.benchmark
    )
    for run in (run for run in latest if run.id != candidate.id):
        old = stored_manifest(run)
        with suppress(InvalidInput):
            settings = shared_settings(old, new)
            items = own_items if old.dataset and old.dataset == new.dataset else plans.items(cursor, run.number)
            found.append(Baseline(run_of(run), differences(old, new, settings, items, own_items)))
    return sorted(found, key=lambda baseline: bool(baseline.differs_in))
