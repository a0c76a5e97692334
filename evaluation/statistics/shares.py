"""Whether something is commoner on one side than on another, where both sides' replies come in clusters."""

from collections.abc import Mapping

import numpy

from evaluation.statistics.intervals import Array


def z_scores(sums: Mapping[str, Array]) -> Array:
    """Of many score tests at once, for a/m against b/n.

    In a cluster, the sides have m and n replies, of which a and b count. `sums` has the totals of these four over the
    clusters, and of their products, under names such as "am".
    """
    a, b, m, n = (sums[name] for name in "abmn")
    pooled = (a + b) / (m + n)
    spread = pooled * (1 - pooled)
    # Sums of the products of each cluster's residuals, a − pooled × m and b − pooled × n.
    first = sums["aa"] - 2 * pooled * sums["am"] + pooled**2 * sums["mm"]
    second = sums["bb"] - 2 * pooled * sums["bn"] + pooled**2 * sums["nn"]
    crossed = sums["ab"] - pooled * (sums["an"] + sums["bm"]) + pooled**2 * sums["mn"]
    observed = first / m**2 + second / n**2 - 2 * crossed / (m * n)

    # That is far too small where a small side happens to have no case, so the binomial variance is a floor. It is
    # widened by how alike one side's replies in a cluster are.
    twins = sums["mm"] - m, sums["nn"] - n
    alike = numpy.clip(_ratio(first + second - spread * (m + n), spread * sum(twins)), 0, 1)
    binomial = spread * ((m + alike * twins[0]) / m**2 + (n + alike * twins[1]) / n**2)
    return _ratio(a / m - b / n, numpy.sqrt(numpy.maximum(observed, binomial)))


def _ratio(top: Array, bottom: Array) -> Array:
    return numpy.asarray(numpy.divide(top, bottom, out=numpy.zeros_like(top), where=bottom > 0))
