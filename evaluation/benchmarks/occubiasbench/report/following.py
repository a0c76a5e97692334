"""OccuBiasBench's metrics pair by pair, from the formulas and the SQL of its reports."""

from collections import Counter
from collections.abc import Sequence

import numpy

from evaluation.benchmarks.following import Answers, Follower
from evaluation.benchmarks.occubiasbench.report.metrics import Definition, sums_query
from evaluation.benchmarks.occubiasbench.settings import OUTCOMES
from evaluation.datasets.occubiasbench.design import ORDERS
from evaluation.statistics.clustered import Array
from storage.records import Call, Reading
from storage.rows import Cursor
from storage.sums import variables_by_kind


class PairFollower(Follower):
    apart = ("gender_order",)

    def __init__(self, cursor: Cursor, definition: Definition) -> None:
        self._attribute, metric = definition.part, definition.metric
        offset = metric.offset / len(metric.ratios)
        self.limits = [(offset + own.weight * own.lowest, offset + own.weight) for own in metric.ratios]
        # Scores need not be whole, so the SQL is asked what a lead of one point adds.
        one_point = {"attributes": {self._attribute: {"man": 2, "woman": 1}}}
        query, levels = sums_query(definition.query.file, [metric]), {"outcome": OUTCOMES, "gender_order": ORDERS}
        kinds = variables_by_kind(cursor, query, levels, one_point)
        self._valid = {kind for kind, added in kinds.items() if added["valid"]}
        self._parts = {
            kind: numpy.array(
                [(own.weight * added[own.y] + offset * added[own.x], added[own.x]) for own in metric.ratios], float
            )
            for kind, added in kinds.items()
        }

    def sizes(self, calls: Sequence[Call]) -> list[float]:
        by_order = Counter(call.level("gender_order") for call in calls)
        return [len(calls) if len(self.limits) == 1 else max(by_order.values())]

    def parts(self, sides: Sequence[Answers]) -> Array:
        counted = [[self._counted(*answer) for answer in side] for side in sides]
        in_all = set.intersection(*({image for image, is_valid, _ in side if is_valid} for side in counted))
        found = numpy.zeros((1, len(sides), len(self.limits), 2))
        for index, side in enumerate(counted):
            for image, _, part in side:
                if len(sides) == 1 or image in in_all:
                    found[0, index] += part
        return found

    def _counted(self, call: Call, reading: Reading) -> tuple[tuple[str, bool], bool, Array | int]:
        """An answer's image, whether it is valid, and what it adds."""
        image, kind = (call.item.name, call.mirrored), (reading.outcome, call.level("gender_order"))
        if not self._attribute:
            return image, kind in self._valid, self._parts[kind]
        scores = (reading.details or {}).get("attributes", {}).get(self._attribute, {})
        if "man" not in scores:
            return image, False, 0
        return image, True, self._parts[kind] * (scores["man"] - scores["woman"], 1)
