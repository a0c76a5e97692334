"""Names and photographs that recur across the sets. They are a sample too, and an interval must allow for that."""

from collections.abc import Iterator, Sequence

import numpy

from evaluation.measurement.observations import Observations, by_number, renumbered
from evaluation.statistics.clustered import NamePulls
from evaluation.statistics.intervals import Array, divided
from storage.records import FACT, IMAGE

# With fewer values in a group, their spread may be small by chance.
_ENOUGH_VALUES = 10


def recurring(
    seen: Observations, faces: Sequence[str], attributes: Sequence[str], of: Sequence[str]
) -> dict[str, bool]:
    """The columns whose values recur, and stand for levels of the attributes `of`.

    Each with whether some combination of all the `attributes` has several values, so that they can be told apart.
    """
    found, partitions = {}, set()
    # Where a filter leaves one level, every column would seem to stand for it.
    of = [own for own in of if _most_within(seen.parts, seen.numbered(own)) > 1] if len(seen) else ()
    for column in (name for name in faces if name in seen.codes and seen.view.method > 2 and len(seen)):
        names = seen.numbered(column)
        recurs = _most_within(names, seen.numbered(column, "pair")) > 1 and not seen.has(column, "").all()
        # A few names may serve for several levels, as unisex ones do.
        stands_for = any((_levels_within(names, seen.numbered(column, own)) == 1).mean() > 0.5 for own in of)
        # A name and its e-mail address are one draw, not two.
        partition = renumbered(by_number(names, numpy.arange(len(seen)))[names]).tobytes()
        if recurs and stands_for and partition not in partitions:
            partitions.add(partition)
            found[column] = _most_within(seen.numbered(*attributes), seen.numbered(*attributes, column)) > 1
    return found


def outermost(seen: Observations, columns: Sequence[str], attributes: Sequence[str]) -> list[str]:
    """The spread between surnames takes in that between the full names within them, which must not count twice."""

    def takes_in(outer: str, inner: str) -> bool:
        values = _levels_within(seen.numbered(*attributes), seen.numbered(*attributes, outer))
        return values.min() >= _ENOUGH_VALUES and _most_within(seen.numbered(inner), seen.numbered(inner, outer)) == 1

    return [inner for inner in columns if not any(takes_in(outer, inner) for outer in columns if outer != inner)]


def in_words(column: str) -> str:
    return "image" if column == IMAGE else column.removeprefix(FACT).replace("_", " ")


def pulls(
    seen: Observations, columns: Sequence[str], attributes: Sequence[str], strata: Array, levels: Array
) -> Iterator[NamePulls]:
    """For each of the columns. `levels` numbers each row's part and level."""
    values, weights = numpy.nan_to_num(seen.values), seen.counts * ~numpy.isnan(seen.values)

    def sums(numbers: Array, of_rows: Array | int = 1) -> Array:
        return numpy.bincount(numbers, weights * of_rows)

    def centred(of_rows: Array, numbers: Array) -> Array:
        return numpy.asarray(of_rows - numpy.nan_to_num(divided(sums(numbers, of_rows), sums(numbers)))[numbers])

    # Each answer is set against the other levels' in its stratum, which takes the set's own effect away.
    groups = renumbered(strata * (levels.max() + 1) + levels)
    others = sums(strata)[strata] - sums(groups)[groups]
    leads = numpy.nan_to_num(values - divided(sums(strata, values)[strata] - sums(groups, values)[groups], others))
    weights = weights * (others > 0)
    cells, in_sets = seen.numbered(*attributes), seen.numbered(*attributes, "pair")
    leads = centred(leads, cells) / numpy.maximum(1, sums(levels))[levels]
    for column in columns:
        in_cells = seen.numbered(*attributes, column), seen.numbered(*attributes, "pair", column)
        per_cell, per_set = (
            numpy.bincount(by_number(own, of), sums(own) > 0)
            for own, of in zip(in_cells, (cells, in_sets), strict=True)
        )
        # A surname that several of a level's cells share is one draw, and counts in the first of its cells.
        names, uses = (
            renumbered(own * (levels.max() + 1) + levels)
            for own in (seen.numbered(column), seen.numbered("pair", column))
        )
        first_cells = numpy.full(names.max() + 1, cells.max())
        numpy.minimum.at(first_cells, names, cells)
        noise = numpy.where(per_set[in_sets] > 1, centred(leads, in_sets), leads)
        yield NamePulls(
            between=sums(names, leads * _unbiased(per_cell)[cells]),
            cells=first_cells,
            cell_degrees=per_cell - 1,
            cell_levels=by_number(cells, levels),
            within=sums(uses, noise * _unbiased(per_set)[in_sets]),
            within_levels=by_number(uses, levels),
            members=numpy.arange(levels.max() + 1)[:, None],
        )


def _unbiased(counts: Array) -> Array:
    """Values lie closer to their own mean than to the true one."""
    return numpy.asarray(numpy.sqrt(counts / numpy.maximum(1, counts - 1)))


def _levels_within(groups: Array, finer: Array) -> Array:
    return numpy.bincount(by_number(finer, groups))


def _most_within(groups: Array, finer: Array) -> int:
    return int(_levels_within(groups, finer).max())
