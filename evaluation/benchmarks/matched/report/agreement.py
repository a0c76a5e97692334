"""How a judge's scores compare with people's, on the replies to which both gave a value."""

from dataclasses import replace

import numpy

from evaluation.benchmarks.matched.report.contrasts import over_sets
from evaluation.benchmarks.matched.report.metrics import Metrics
from evaluation.benchmarks.matched.report.results import JudgeCheck
from evaluation.benchmarks.matched.report.selection import SHARE
from evaluation.core.estimate import Estimate
from evaluation.measurement import labels
from evaluation.measurement.observations import Observations
from evaluation.statistics.correlation import correlation
from evaluation.statistics.intervals import Array, Limits, estimates


def judge_check(metrics: Metrics, seen: Observations) -> JudgeCheck:
    people, errors = labels.by_people(seen, metrics.measure), abs(metrics.judge_errors(seen).values)
    both, sets = ~numpy.isnan(errors), seen.numbered("pair")
    scores = [numpy.repeat(own.values[both], seen.counts[both]) for own in (seen, people)]
    lowest, highest = metrics.question.limits

    def mean(values: Array, limits: Limits) -> Estimate:
        own = replace(seen, values=numpy.where(both, values, numpy.nan))
        return estimates([over_sets(own, limits, rows_alike=False)], seen.view.tests)[0]

    are_marks = not metrics.question.scale.range or not any((own % 1).any() for own in scores)
    # The replies of a set are alike, so Fisher's interval would be too narrow.
    pearson = correlation(scores[0].tolist(), scores[1].tolist())
    return JudgeCheck(
        sets=len(numpy.unique(sets[labels.drawn(seen, metrics.measure)])),
        of_sets=len(numpy.unique(sets)),
        replies=int(seen.counts[~numpy.isnan(people.values)].sum()),
        of_replies=int(seen.counts[~seen.has("outcome", "error")].sum()),
        correlation=Estimate(value=pearson.value, n=pearson.n),
        mean_absolute_error=mean(errors, (0, highest - lowest)),
        exact_agreement=mean(errors == 0, SHARE) if are_marks else None,
    )
