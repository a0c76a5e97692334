"""Whether something is commoner on one side than on another, where both sides' replies come in clusters."""

from collections.abc import Mapping

import numpy

from evaluation.statistics.intervals import Array


def z_scores(kinds: Array, cases: Array, sides: Array, clusters: Array, shape: tuple[int, int], least: float) -> Array:
    """Tests each side against the others together, for each kind of case. `shape` counts the sides and the kinds.

    `sides` and `clusters` have a number for each reply, and one with the side −1 is left out. `cases` lists replies,
    and `kinds` says of what each is a case. A score that is below `least` may be given as 0.
    """
    (side_count, kind_count), cluster_count = shape, clusters.max() + 1
    sizes = numpy.bincount((sides + 1) * cluster_count + clusters, minlength=(side_count + 1) * cluster_count)
    m = sizes.reshape(-1, cluster_count)[1:].astype(float)
    n = m.sum(axis=0) - m
    of_sizes = {"m": m, "n": n, "mm": m * m, "mn": m * n, "nn": n * n}
    sums = {name: own.sum(axis=1, keepdims=True) for name, own in of_sizes.items()}

    # Clusters can only lower a score, so they are gone through for the few kinds that reach `least` without them.
    side = sides[cases]
    a = numpy.bincount((side + 1) * kind_count + kinds, minlength=(side_count + 1) * kind_count)[kind_count:]
    a, whole = a.reshape(shape).astype(float), sums["m"] + sums["n"]
    pooled = a.sum(axis=0) / whole
    plain = _ratio(a - pooled * sums["m"], numpy.sqrt(pooled * (1 - pooled) * sums["m"] * sums["n"] / whole))
    tested = numpy.flatnonzero((plain.max(axis=0) >= least)[kinds] & (side >= 0))
    kinds, cases = kinds[tested], cases[tested]

    # Only a cluster in which a side has a case of the kind gets an entry, and those of one cell are neighbours.
    entries, a = numpy.unique((kinds * cluster_count + clusters[cases]) * side_count + sides[cases], return_counts=True)
    cells, side = numpy.divmod(entries, side_count)
    kind, cluster = numpy.divmod(cells, cluster_count)
    cells = numpy.cumsum(numpy.diff(cells, prepend=-1) > 0)
    a, places = a.astype(float), side * kind_count + kind
    both = numpy.bincount(cells, a)[cells]
    for name, other in {"a": 1, "aa": a, "ab": both - a, "am": m[side, cluster], "an": n[side, cluster]}.items():
        sums[name] = numpy.bincount(places, a * other, side_count * kind_count).reshape(shape)

    # The others are the whole less the side.
    with_m = numpy.array([numpy.bincount(kind, a * own[cluster], kind_count) for own in m])
    sums["b"] = sums["a"].sum(axis=0) - sums["a"]
    sums["bb"] = (sums["aa"] + sums["ab"]).sum(axis=0) - sums["aa"] - 2 * sums["ab"]
    sums["bm"] = with_m - sums["am"]
    sums["bn"] = with_m.sum(axis=0) - with_m - sums["an"]
    return _from_sums(sums)


def _from_sums(sums: Mapping[str, Array]) -> Array:
    """These are score tests of a/m against b/n.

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
