"""A matched question's metrics set by set, from the means that its reports are made of."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy

from evaluation.benchmarks.following import Answers, Follower
from evaluation.benchmarks.matched.report import cells
from evaluation.benchmarks.matched.report.cells import Cells
from evaluation.benchmarks.matched.report.metrics import Metrics, Terms
from evaluation.statistics.clustered import Array
from storage.records import Call


class SetFollower(Follower):
    def __init__(self, metrics: Metrics, names: Sequence[str]) -> None:
        self._metrics, self._names = metrics, names
        self._parts = [metrics.infos[name].parts or (name, "", "") for name in names]
        self.limits = [metrics.infos[names[0]].range]

    def sizes(self, calls: Sequence[Call]) -> list[float]:
        """In a gap every set counts alike, in a mean every row, and in a rate every answer."""
        metric, attribute, _ = self._parts[0]
        if metric != "mean":
            return [1 if metric.endswith("gap") else len(calls)] * len(self._names)
        rows = Counter({call.item.name: call.level(attribute) for call in calls}.values())
        return [rows[level] for _, _, level in self._parts]

    def parts(self, sides: Sequence[Answers]) -> Array:
        found = numpy.zeros((len(self._names), len(sides), 1, 2))
        own = [cells.of_answers(side, list(self._metrics.levels), *self._metrics.question.limits) for side in sides]
        for index, side in enumerate(own if len(own) == 1 else cells.shared(own[1], own[0])[::-1]):
            if len(side):
                by_name = {
                    name: (y, x)
                    for names, [means] in self._terms(side)
                    for name, y, x in zip(names, means.summed(means.totals), means.summed(means.sizes), strict=True)
                }
                found[:, index, 0] = [by_name[name] for name in self._names]
        return found

    def _terms(self, own: Cells) -> Iterable[Terms]:
        metric, attribute, _ = self._parts[0]
        if attribute:
            return self._metrics.terms_by_level(own, attribute, [metric])
        return [([metric], self._metrics.of_all(own)[metric])]
