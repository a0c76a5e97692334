"""A plan's calls by their levels, so that checking a gate takes time for its own calls and not for the whole plan."""

from collections import defaultdict
from collections.abc import Sequence

from evaluation.gates.scope import covers
from evaluation.measurement.view import View
from storage.records import Call


class IndexedCalls:
    def __init__(self, calls: Sequence[Call]) -> None:
        self._calls = calls
        self._by_factor: dict[str, dict[str, list[Call]]] = {}

    def of_setting(self, setting: str | None) -> list[Call]:
        return self._by_level("setting").get(str(setting), [])

    def levels(self, setting: str | None, factor: str) -> set[str]:
        by_level = self._by_level(factor).items()
        return {level for level, calls in by_level if level and any(call.setting == setting for call in calls)}

    def covered_by(self, view: View) -> list[Call]:
        """In planned order."""
        candidates = [
            [self._by_level(factor).get(level, []) for level in set(levels)] for factor, levels in view.where.items()
        ]
        fewest = min(candidates, key=lambda groups: sum(map(len, groups)), default=[self._calls])
        covered = (call for group in fewest for call in group if covers(view, call))
        return sorted(covered, key=lambda call: call.position)

    def _by_level(self, factor: str) -> dict[str, list[Call]]:
        if factor not in self._by_factor:
            by_level = defaultdict(list)
            for call in self._calls:
                by_level[call.level(factor)].append(call)
            self._by_factor[factor] = by_level
        return self._by_factor[factor]
