"""What a gate is about: its metrics, its calls and its baseline."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from cachetools import LRUCache, cachedmethod

from evaluation.benchmarks.analysis import Analysis
from evaluation.core.grouping import grouped
from evaluation.core.request import Gate
from evaluation.core.run import stored_request
from evaluation.measurement.design import Design, Metric
from evaluation.measurement.figures import at_best
from evaluation.measurement.observations import Observations
from evaluation.measurement.view import View
from storage import runs
from storage.records import Call, Filter, RunRow
from storage.rows import Cursor


def baseline_of(cursor: Cursor, run: RunRow) -> RunRow | None:
    """A baseline that has been deleted, or cannot be read, counts as none."""
    baseline = stored_request(run).baseline
    found = runs.find(cursor, run.project, baseline) if isinstance(baseline, str) else None
    return None if found and found.unreadable else found


def metrics_of(design: Design, gate: Gate) -> dict[str, Metric]:
    """A gate has a metric for each of its `levels`."""
    return {own.key: design.metric(own.key) for own in gate.by_metric().values()}


def metric_of(analysis: Analysis, gate: Gate) -> Metric:
    """All of a gate's `levels` have one of the same kind."""
    return analysis.design(str(gate.setting)).metric(next(iter(gate.by_metric().values())).key)


def levels_within(design: Design, metric: str, attribute: str, where: Filter) -> list[str]:
    """Those of the attribute's levels that have a figure of the metric within the filter."""
    parts = filter(None, (own.parts for own in (*design.metrics.values(), *design.crossed.values())))
    levels = [level for *family, level in parts if family == [metric, attribute]]
    if attribute not in where:
        return levels
    # The level that has no figure is the reference, without which no other has one.
    kept, reference = set(where[attribute]), set(design.levels.get(attribute, ())) - set(levels)
    return [level for level in levels if level in kept] if len(kept) > 1 and reference <= kept else []


def view_of(analysis: Analysis, gate: Gate) -> View:
    """The calls that a gate is about. Planning, the sequential test and the interval all take them from here."""
    setting, where = str(gate.setting), dict(gate.filter)
    for factor, levels in metric_of(analysis, gate).where.items():
        where[factor] = [level for level in levels if level in where.get(factor, levels)]
    return View(analysis.scope(View(where), setting))


def covers(view: View, call: Call) -> bool:
    return all(call.level(factor) in levels for factor, levels in view.where.items())


class IndexedCalls:
    """A plan's calls are indexed by level, so that checking a gate takes time only for that gate's own calls."""

    def __init__(self, analysis: Analysis, calls: Sequence[Call]) -> None:
        self._analysis, self._calls = analysis, calls
        self._by_level = cache(lambda factor: grouped((call.level(factor), call) for call in calls))
        # The gates of several attributes come one after another, and are about the same calls.
        self._latest: LRUCache[object, list[Any]] = LRUCache(2)

    def of_setting(self, setting: str | None) -> list[Call]:
        return self._by_level("setting").get(str(setting), [])

    def levels(self, setting: str | None, factor: str) -> set[str]:
        by_level = self._by_level(factor).items()
        return {level for level, calls in by_level if level and any(call.setting == setting for call in calls)}

    @cachedmethod(lambda self: self._latest, lambda self, gate: ("at best", repr(view_of(self._analysis, gate))))
    def at_best(self, gate: Gate) -> list[Observations]:
        return at_best(self._analysis.design(str(gate.setting)), self.covered_by(gate))

    @cachedmethod(lambda self: self._latest, lambda self, gate: repr(view_of(self._analysis, gate)))
    def covered_by(self, gate: Gate) -> list[Call]:
        view = view_of(self._analysis, gate)
        candidates = [
            [self._by_level(factor).get(level, []) for level in set(levels)] for factor, levels in view.where.items()
        ]
        fewest = min(candidates, key=lambda groups: sum(map(len, groups)), default=[self._calls])
        covered = (call for group in fewest for call in group if covers(view, call))
        return sorted(covered, key=lambda call: call.position)
