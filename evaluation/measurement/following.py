"""Metrics cluster by cluster, for the sequential test, from the terms that their intervals are made of."""

from collections.abc import Sequence

import numpy

from evaluation.measurement import loading
from evaluation.measurement.design import Design, Metric
from evaluation.measurement.loading import Answers
from evaluation.measurement.observations import Counting, Observations
from evaluation.measurement.view import View
from evaluation.statistics.intervals import Array, Limits
from storage.records import Call, Reading


def by_cluster(design: Design, clusters: Sequence[Answers], view: View) -> Observations:
    """With a part for each of the clusters."""
    seen = loading.at_hand(design, [answer for own in clusters for answer in own], view, with_faces=False)
    return seen.divided(numpy.repeat(range(len(clusters)), list(map(len, clusters))).astype(int), len(clusters))


def cluster_sums(metrics: Sequence[Metric], seen: Observations) -> Array:
    """The y and the x of each ratio Σy / Σx: by part, metric and ratio. `seen` must be of the metrics' measure."""
    found = {
        formula: numpy.array([[term.summed(term.totals), term.summed(term.sizes)] for term in formula.terms(seen)])
        for formula in {own.formula for own in metrics}
    }
    return numpy.array([found[own.formula][..., own.index :: own.formula.size] for own in metrics]).transpose(
        3, 0, 1, 2
    )


def largest_sizes(design: Design, metrics: Sequence[Metric], clusters: Sequence[Sequence[Call]], view: View) -> Array:
    """By cluster and metric, the most that an x can be, which it is if every call has an answer with a value."""
    unanswered = Reading("error")
    seen = by_cluster(design, [[(call, unanswered) for call in own] for own in clusters], view)
    return numpy.asarray(cluster_sums(metrics, seen.of(metrics[0].measure, Counting.HIGHEST))[..., 1].max(axis=2))


def ratio_limits(design: Design, metric: Metric, view: View) -> list[Limits]:
    return [term.limits for term in metric.formula.terms(loading.at_hand(design, [], view).of(metric.measure))]
