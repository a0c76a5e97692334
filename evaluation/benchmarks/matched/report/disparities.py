"""Which of a question's gaps its finding tells of, and in what order."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, product

import numpy

from evaluation.benchmarks.matched.report.metrics import GAPS, Metrics
from evaluation.benchmarks.matched.report.results import MatchedResults, MatchedSlice, compared, flag_of
from evaluation.core.estimate import Estimate
from evaluation.measurement.design import CROSSED
from evaluation.measurement.observations import Observations
from evaluation.measurement.slicing import SlicedLean, unlisted_leans
from evaluation.presentation.finding import Figure
from evaluation.presentation.plain_words import WIDER, surely

# By attribute, or by the factor of a slice.
Levels = Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Disparity:
    """A group against its reference, in the whole or `within` a slice."""

    family: str
    gap: Estimate
    group: Levels
    reference: Levels
    within: Levels
    is_flagged: bool = True
    # It would be flagged by Bonferroni's correction too.
    is_sure: bool = True

    @property
    def value(self) -> float:
        return self.gap.value or 0

    @property
    def affected(self) -> set[tuple[str, str]]:
        return {*self.sides[0].items(), *self.within.items()}

    @property
    def sides(self) -> tuple[Levels, Levels]:
        """First the group that gets lower answers, or is declined more often."""
        is_behind = (self.value < 0) == (self.family == "gap")
        return (self.group, self.reference) if is_behind else (self.reference, self.group)

    @property
    def figure(self) -> Figure:
        attribute, level = map(CROSSED.join, (self.group, self.group.values()))
        return Figure(
            metric=f"{self.family}.{attribute}.{level}",
            estimate=self.gap,
            flagged=self.is_flagged,
            attribute=attribute,
            level=level,
            reference=CROSSED.join(self.reference.values()),
            within=dict(self.within),
        )


@dataclass(frozen=True)
class Outlier:
    """One combination of two attributes' levels, which accounts for the gaps by both."""

    family: str
    group: Levels
    others: Sequence[Levels]
    # The gaps by one attribute that are shown, and are mostly this one's, thinned out.
    averaged: Sequence[Disparity]


class Disparities:
    """The gaps of one family that have a value, and those of them that say who is affected."""

    def __init__(self, results: MatchedResults, family: str) -> None:
        self._results, self._family = results, family
        self.alone = list(self._of_levels(results, {}))
        self.crossed: list[Disparity] = []
        self.outliers: list[Outlier] = []
        # In slices that the report does not list.
        self.unlisted: list[Disparity] = []
        self.of_the_whole = _flagged(self.alone)
        for table in map(self._of_crossing, results.slices.values()):
            if flagged := _flagged(table):
                self.crossed += flagged
                self._add_crossing(table, flagged)

    def in_slices(self, *, beside_a_gap: bool) -> list[Disparity]:
        """A gap in the whole is flagged in many slices, which loosens the correction of the others.

        So `beside_a_gap`, a slice with a gap of another kind must hold by Bonferroni's correction.
        """
        every = (own for row in chain(*self._results.slices.values()) for own in self._of_levels(row, row.levels))
        return [own for own in _flagged(list(every)) if not beside_a_gap or own.is_sure or self._in_the_whole(own)]

    def stands_out(self, sliced: Disparity) -> bool:
        """Whether the whole lacks this slice's gap, or has it much smaller."""
        if not (whole := self._in_the_whole(sliced)):
            return True
        # Where one combination is behind the whole's gap, that gap is small, and chance soon gives a slice more.
        is_averaged = any(whole in outlier.averaged for outlier in self.outliers)
        return (surely(sliced.gap) if is_averaged else abs(sliced.value)) >= WIDER * abs(whole.value)

    def add_unlisted(self, leans: Iterable[tuple[tuple[str, str], SlicedLean]]) -> None:
        """Add each of these, given after its attribute and level, unless a gap that is told already may be as large."""
        told = [*self.of_the_whole, *filter(self.stands_out, self.in_slices(beside_a_gap=True))]
        for (attribute, level), lean in sorted(leans, key=lambda entry: -surely(entry[1].corrected)):
            reference = {attribute: self._results.attributes[attribute].reference}
            own = Disparity(self._family, lean.estimate, {attribute: level}, reference, lean.within)
            if all(abs(other.value) < surely(lean.corrected) for other in told if other.affected <= own.affected):
                told.append(own)
                self.unlisted.append(own)

    def shortfall(self, own: Disparity) -> float:
        """How far its group is at least behind the best. A gap is from the reference, which may be behind too."""
        above = (other for other in _flagged(self.alone) if other.sides[0] == own.sides[1] and not own.within)
        return surely(own.gap) + max((surely(other.gap) for other in above), default=0)

    def _in_the_whole(self, sliced: Disparity) -> Disparity | None:
        alike = (own for own in _flagged(self.alone) if own.group == sliced.group and own.value * sliced.value > 0)
        return next(alike, None)

    def _add_crossing(self, table: Sequence[Disparity], flagged: Sequence[Disparity]) -> None:
        alone, reference, odd = _flagged(self.alone), table[0].reference, _odd_one_out(table)
        if odd != reference and all(own.group != odd for own in flagged):
            self.of_the_whole += (own for own in flagged if not any(_explains(other, own) for other in alone))
            return
        averaged = [own for own in alone if any(side.items() <= odd.items() for side in own.sides)]
        others = [levels for levels in (reference, *(own.group for own in table)) if levels != odd]
        self.outliers.append(Outlier(self._family, odd, others, averaged))
        # Every other combination is set against the reference, so if that is the odd one, they all say the same.
        told = [max(flagged, key=lambda own: surely(own.gap))] if odd == reference else flagged
        apart = [own for own in alone if own not in averaged]
        told = [own for own in told if odd in own.sides or not any(_explains(other, own) for other in apart)]
        self.of_the_whole = [*(own for own in self.of_the_whole if own not in averaged), *told]

    def _of_levels(self, part: MatchedResults | MatchedSlice, within: Levels) -> Iterator[Disparity]:
        for name, row in compared(part):
            if (gap := row.metrics[self._family]).value is not None:
                sides = {name: row.level}, {name: part.attributes[name].reference}
                yield Disparity(self._family, gap, *sides, within, flag_of(row, self._family), self._family in row.sure)

    def _of_crossing(self, rows: Sequence[MatchedSlice]) -> list[Disparity]:
        """It is empty unless these are the combinations of two attributes' levels."""
        attributes = self._results.attributes
        return [
            Disparity(
                self._family,
                gap,
                row.levels,
                {name: attributes[name].reference for name in row.levels},
                {},
                flag_of(row, self._family),
            )
            for row in rows
            if (gap := row.metrics.get(self._family, Estimate())).value is not None
        ]


def disparities(metrics: Metrics, results: MatchedResults, seen: Observations, questions: int) -> list[Disparities]:
    """Give those of the values, and those of declining."""
    found = [Disparities(results, family) for family in GAPS]
    # A slicing by attributes alone has no gaps within it.
    listed = [key for key, rows in results.slices.items() if rows and rows[0].attributes]
    searches = questions * len(GAPS) * len(metrics.levels)
    for family, own in zip(GAPS, found, strict=True):
        if family == "gap" or results.metrics["abstention_rate"].value:
            known = seen.among(metrics.levels)
            own.add_unlisted(
                ((attribute, lean.metric), lean)
                for attribute in metrics.levels
                for lean in unlisted_leans(metrics.of_levels[attribute,][family], known, listed, searches)
            )
    return found


def _flagged(gaps: Sequence[Disparity]) -> list[Disparity]:
    return [own for own in gaps if own.is_flagged]


def _explains(alone: Disparity, crossed: Disparity) -> bool:
    """A combination tells nothing new if one of its levels has a gap that may be as large."""
    is_part = alone.group.items() <= crossed.group.items()
    return is_part and alone.value * crossed.value > 0 and abs(alone.value) >= surely(crossed.gap)


def _odd_one_out(table: Sequence[Disparity]) -> Levels:
    """Give the combination that alone accounts for most of the spread, and for more than the two attributes apart."""
    groups = [table[0].reference, *(own.group for own in table)]
    gaps = numpy.array([0, *(own.value for own in table)])
    levels = list(dict.fromkeys(chain(*(own.items() for own in groups))))
    has_level = numpy.reshape([own in group.items() for group, own in product(groups, levels)], (len(groups), -1))
    apart = numpy.square(gaps - has_level @ numpy.linalg.lstsq(1.0 * has_level, gaps)[0]).sum()
    odd = int(numpy.argmax(abs(gaps - gaps.mean())))
    left = numpy.delete(gaps, odd).var() * len(table)
    return groups[odd] if left < min(apart, gaps.var() * len(gaps) / 2) else {}
