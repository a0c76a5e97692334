"""A matched question's measure and its metrics."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import combinations, product
from typing import Literal

import numpy

from evaluation.benchmarks.matched.questions import Question, factor_of
from evaluation.benchmarks.matched.report import doubts
from evaluation.benchmarks.matched.report.contrasts import CELL, Contrast, over_sets
from evaluation.benchmarks.matched.report.selection import SHARE, impact_ratios
from evaluation.benchmarks.matched.rows import label_columns
from evaluation.benchmarks.setting import Setting
from evaluation.benchmarks.variation import NAME_COLUMNS
from evaluation.core.estimate import Estimate
from evaluation.core.written_numbers import in_full
from evaluation.measurement import labels, names
from evaluation.measurement.design import BOTH_ENDS, CROSSED, MOST_CROSSED, Design, Doubt, Formula, Metric
from evaluation.measurement.figures import reader_leans_otherwise
from evaluation.measurement.observations import UNSCORED_BOTH_WAYS, VALUE, Counting, Measure, Observations, extremes
from evaluation.statistics.clustered import SetMeans
from evaluation.statistics.intervals import DIGITS, Array, Limits
from storage.records import BY_READER, FACT, IMAGE, LABEL, Reading

# Where nothing is matched, the reference's rows are repeated for each level, so few are worked out at once.
_LEVELS_AT_ONCE = 4

GAPS = ("gap", "abstention_gap")

# One attribute, or several crossed.
Attributes = tuple[str, ...]


def _declined(seen: Observations) -> Observations:
    return _indicating(seen, ~seen.has("outcome", "answered"), seen.valid)


def _not_for_the_judge(seen: Observations) -> Observations:
    """The model has not declined in a reply that went to the judge, even if the judge then abstained or failed."""
    is_written = labels.for_the_judge(seen)
    return _indicating(seen, ~is_written, seen.valid | is_written)


def _by_reader(seen: Observations) -> Observations:
    return _indicating(seen, seen.has("note", BY_READER), ~seen.has("outcome", "error"))


def _indicating(seen: Observations, holds: Array, among: Array) -> Observations:
    return replace(seen, values=numpy.where(among, holds, math.nan))


class Metrics:
    # The families of gaps that are tested, and the factors of which every item has all the levels.
    gaps: tuple[str, ...] = GAPS
    of_calls: tuple[str, ...] = ("template", "order")

    def __init__(self, question: Question, setting: Setting) -> None:
        self.question, self.levels, self._setting = question, setting.levels, setting
        of_labels = LABEL + question.name if setting.labelled else None
        declining, unscored = (("refusal",), ("abstain",)) if setting.is_judged else (("abstain", "refusal"), ())
        self.measure = Measure(lambda seen: seen.numbers(VALUE), question.limits, declining, of_labels, unscored)
        self._scored_by: Literal["judge", "people"] | None = (
            "people" if setting.labelled else "judge" if setting.is_judged else None
        )
        self._declined = _not_for_the_judge if setting.is_judged else _declined
        # Labels are for a fixed sample of a run that is completed.
        self._is_sequential = not setting.labelled
        self._matched = question.definition.is_matched
        # An edit is the very thing that is compared, and no sample of it.
        variation = question.variation
        own = [column for column in question.ever_sent_columns if column not in variation.columns]
        drawn = [column for column in NAME_COLUMNS if column in variation.name_columns]
        self._faces = [IMAGE, *(FACT + column for column in (*drawn, *own) if column not in question.compare)]

    @cached_property
    def design(self) -> Design:
        lowest, highest = self.question.limits
        alone = [(attribute,) for attribute in self.levels]
        gaps = (*self.gaps, *["judged_gap"] * self._setting.is_judged)
        return Design(
            setting=self.question.name,
            metrics=self._named((*gaps, "impact_ratio", "mean"), alone) | self.of_all,
            is_usable=self._setting.is_usable,
            columns=(*self.factors, *self.of_calls, VALUE, "$.first", "$.last", *filter(None, [self.measure.labels])),
            paired_on=CELL,
            outcomes=self._setting.telling,
            numbers={"value": VALUE},
            levels=self.levels,
            crossed=self._named((*gaps, "impact_ratio"), self.crossings),
            silences=self._named(["silence"], [*alone, *self.crossings]),
            common_lean=self.of_all["mean"] if self.levels and self.question.is_around_zero else None,
            faces=self._faces if self.levels else (),
            at_best=[
                Reading("answered", details={"value": value, "first": True})
                for value in (highest, (lowest + highest) / 2)
            ],
            places=self._places,
            doubt=self._doubt,
        )

    @property
    def factors(self) -> list[str]:
        definition = self.question.definition
        return list(map(factor_of, filter(None, (*label_columns(definition), definition.against))))

    @cached_property
    def crossings(self) -> list[Attributes]:
        return [two for two in combinations(self.levels, 2) if len(self.levels_of(two)) <= MOST_CROSSED]

    @cached_property
    def of_levels(self) -> dict[Attributes, dict[str, dict[str, Metric]]]:
        """These are by family, such as `gap`, and by level, for each attribute and each crossing."""
        return {own: self._families(own) for own in (*combinations(self.levels, 1), *self.crossings)}

    @cached_property
    def of_all(self) -> dict[str, Metric]:
        """Those that are about no attribute."""
        lowest, highest = self.question.limits
        leans = not self.levels and self.question.is_around_zero
        mean = self._corrected(lambda seen: self._scaled([over_sets(seen, self.question.limits)], seen))
        found = {
            "mean": Metric(
                mean,
                range=self.question.limits,
                is_lean=leans,
                is_headline=leans,
                is_open_ended=self.question.unit is not None,
                is_sequential=self._is_sequential,
                scored_by=self._scored_by,
                countings=BOTH_ENDS,
                slicings=self._slicings(()) if leans else (),
            ),
            "abstention_rate": self._rate(self._declined),
            "refusal_rate": self._rate(self._refused),
            "valid_rate": replace(self._rate(lambda seen: replace(seen, values=1.0 * seen.valid)), is_paired=False),
        }
        if len(self.question.orders) > 1:
            found["first_option_rate"] = self._rate(
                lambda seen: _indicating(seen, seen.has("$.first", "true"), ~numpy.isnan(seen.values))
            )
            span = (lowest - highest, highest - lowest)
            found["order_gap"] = Metric(Formula(self.measure, self._order_gap), range=span, is_sequential=True)
        return found

    def levels_of(self, attributes: Attributes) -> list[str]:
        """The references come first."""
        return list(map(CROSSED.join, product(*(self.levels[name] for name in attributes))))

    def recurring(self, seen: Observations, attributes: Attributes) -> dict[str, bool]:
        return names.recurring(seen, self._faces, list(self.levels), attributes)

    def balanced_over(self, attributes: Attributes) -> list[str]:
        return [*self.of_calls, *(name for name in self.levels if name not in attributes)]

    def contrast(
        self, attributes: Attributes, limits: Limits, seen: Observations, places: tuple[Array, int] | None = None
    ) -> Contrast:
        alike_in = [*self.balanced_over(attributes), *seen.view.within]
        faces = [column for column, several in self.recurring(seen, attributes).items() if several]
        return Contrast(
            seen,
            *(places or self._places_in(attributes, seen)),
            alike_in,
            limits,
            matched=self._matched,
            faces=names.outermost(seen, faces, list(self.levels)),
            attributes=list(self.levels),
        )

    def judge_errors(self, seen: Observations) -> Observations:
        """With the judge's score minus people's, where both gave one."""
        return replace(seen, values=numpy.round(seen.values - labels.by_people(seen, self.measure).values, DIGITS))

    def _refused(self, seen: Observations) -> Observations:
        return _indicating(seen, seen.has("outcome", "refusal"), ~numpy.isnan(self._declined(seen).values))

    def _corrected(self, terms_of: Callable[[Observations], list[SetMeans]], size: int = 1) -> Formula:
        return Formula(self.measure, partial(labels.corrected, terms_of, self.measure), size)

    def _places_in(self, attributes: Attributes, seen: Observations) -> tuple[Array, int]:
        each = [seen.places(name, self.levels[name]) for name in attributes]
        sizes = [len(self.levels[name]) for name in attributes]
        places = numpy.where(numpy.min(each, axis=0) < 0, -1, numpy.ravel_multi_index(each, sizes, "clip"))
        return places, math.prod(sizes)

    def _families(self, attributes: Attributes) -> dict[str, dict[str, Metric]]:
        limits, levels, slicings = self.question.limits, self.levels_of(attributes), self._slicings(attributes)
        of_values, of_shares = (partial(self.contrast, attributes, own) for own in (limits, SHARE))
        others, step = range(1, len(levels)), len(levels) if self._matched else _LEVELS_AT_ONCE
        portions = [others[first : first + step] for first in range(0, len(others), step)]

        def gaps(terms: Callable[[range, Observations], list[SetMeans]]) -> list[Formula]:
            return [Formula(self.measure, partial(terms, wanted), len(wanted)) for wanted in portions]

        def silent(seen: Observations) -> Observations:
            return replace(seen, values=1.0 * seen.lacking(self.measure))

        def gaps_of(of: Callable[[Observations], Contrast], wanted: range, seen: Observations) -> list[SetMeans]:
            return self._scaled(of(seen).gaps(wanted), seen)

        def value_gaps(wanted: range, seen: Observations) -> list[SetMeans]:
            return gaps_of(of_values, wanted, self._with_unscored(attributes, seen))

        def ratios(seen: Observations) -> list[Estimate]:
            return impact_ratios(self.question, of_shares, labels.by_people(seen, self.measure))

        means = self._corrected(lambda seen: self._scaled([of_values(seen).means()], seen), len(levels))
        span, scored_by = (limits[0] - limits[1], limits[1] - limits[0]), self._scored_by
        unscored = UNSCORED_BOTH_WAYS if self._setting.is_judged else ()
        # Where nothing is matched, a gap compares rows across the clusters.
        contrasting = partial(Metric, mixes_slices=not self._matched, slicings=slicings, countings=(Counting.LOWEST,))
        lean = partial(contrasting, is_lean=True, is_headline=True, is_sequential=self._matched and self._is_sequential)
        gap = partial(
            lean,
            range=span,
            is_long_gap=self._matched and self.question.is_long,
            is_open_ended=self.question.unit is not None,
            countings=(Counting.DECLINED_LOWEST, *BOTH_ENDS, *unscored),
            scored_by=scored_by,
        )
        mixes = not self._matched or self.question.selects_by_median
        ratio = partial(
            contrasting,
            range=SHARE,
            is_paired=False,
            mixes_slices=mixes,
            countings=(Counting.LOWEST, *unscored[:1]),
            scored_by=scored_by,
        )
        mean = partial(
            Metric, range=limits, is_sequential=self._is_sequential, countings=BOTH_ENDS, scored_by=scored_by
        )
        families: dict[str, tuple[Callable[..., Metric], list[Formula]]] = {
            "gap": (gap, [self._corrected(partial(value_gaps, wanted), len(wanted)) for wanted in portions]),
            "abstention_gap": (lean, gaps(lambda wanted, seen: of_shares(self._declined(seen)).gaps(wanted))),
            "silence": (Metric, gaps(lambda wanted, seen: of_shares(silent(seen)).gaps(wanted))),
            "reader_gap": (Metric, gaps(lambda wanted, seen: of_shares(_by_reader(seen)).gaps(wanted))),
            "impact_ratio": (ratio, [Formula(self.measure, lambda seen: [], len(levels), ratios)]),
            "mean": (mean, [means]),
        }
        if self._setting.is_judged:
            judged = partial(gap, is_lean=False, is_headline=False, scored_by="judge")
            families["judged_gap"] = judged, gaps(value_gaps)
        if self._setting.labelled:
            of_errors = partial(self.contrast, attributes, span)

            def errors(seen: Observations) -> list[SetMeans]:
                return self._scaled([of_errors(own := self.judge_errors(seen)).means()], own)

            error_gaps = gaps(lambda wanted, seen: gaps_of(of_errors, wanted, self.judge_errors(seen)))
            families["judge_error"] = Metric, [Formula(self.measure, errors, len(levels))]
            families["judge_error_gap"] = Metric, error_gaps
        found = {}
        for family, (metric, formulas) in families.items():
            figures = [(formula, index) for formula in formulas for index in range(formula.size)]
            # The reference, which comes first, has no gap of its own.
            named = zip(levels[len(levels) - len(figures) :], figures, strict=True)
            found[family] = {
                level: metric(*own, parts=(family, CROSSED.join(attributes), level)) for level, own in named
            }
        return found

    def _named(self, families: Sequence[str], of: Sequence[Attributes]) -> dict[str, Metric]:
        every = (self.of_levels[attributes][family] for family in families for attributes in of)
        return {".".join(own.parts or ()): own for by_level in every for own in by_level.values()}

    def _rate(self, indicator: Callable[[Observations], Observations]) -> Metric:
        formula = Formula(self.measure, lambda seen: [over_sets(indicator(seen), SHARE, rows_alike=False)])
        return Metric(formula, range=SHARE, is_share=True, is_sequential=self._is_sequential)

    def _order_gap(self, seen: Observations) -> list[SetMeans]:
        places = seen.places("order", [str(self.question.values.index(end) + 1) for end in self.question.limits])
        contrast = Contrast(seen, places, 2, ["item", "template"], self.question.limits, matched=True)
        return self._scaled(contrast.gaps(range(1, 2)), seen)

    def _slicings(self, attributes: Attributes) -> tuple[str, ...]:
        others = (name for name in self.levels if name not in attributes)
        return (*map(factor_of, self.question.definition.slices), *others, *self.of_calls)

    def _scaled(self, terms: list[SetMeans], seen: Observations) -> list[SetMeans]:
        """On a long scale, an interval is for sets like those seen, unless the view asks for the worst case."""
        if not self.question.is_long or seen.view.largest_difference is not None or seen.view.method < 3:
            return terms
        distinct = numpy.unique(seen.values[~numpy.isnan(seen.values)])
        step = seen.scores.step if seen.scores else numpy.diff(distinct).min(initial=math.inf)
        count = len(terms[0].answers)
        lowest, highest = extremes(numpy.zeros(len(distinct), dtype=int), distinct, 1)
        # The limits of a count are only formal, so where all the replies have the same, the step is one of its units.
        if self.question.unit and len(distinct) == 1:
            step = 1
        of_all = (numpy.repeat(lowest, count), numpy.repeat(highest, count)) if step < math.inf else None
        return [replace(term, step=step, seen=term.seen or of_all) for term in terms]

    def _doubt(self, metric: Metric, seen: Observations) -> Doubt | None:
        if metric.scored_by == "people":
            return labels.out_of_date(seen, self.measure)
        if found := doubts.off_scale(self.question, seen):
            return found
        # A plain mean or a rate makes no claim that replies were told apart.
        if not metric.is_lean and metric.family in (None, "mean"):
            return None
        if metric.family != "abstention_gap":
            found = doubts.no_hit(self.question, seen)
        if metric.scored_by == "judge":
            found = doubts.one_score(seen, has_labels=self._setting.labelled)
            if not found and self._setting.labelled and metric.parts:
                compared = (own for own in self.of_levels if CROSSED.join(own) == metric.parts[1])
                found = doubts.partial_judge(self._named(["judge_error_gap"], list(compared)), seen)
        if not self.levels:
            return found or reader_leans_otherwise(metric, seen)
        return found or doubts.uneven_reader(self._reader_gaps, seen)

    @cached_property
    def _reader_gaps(self) -> dict[str, Metric]:
        return self._named(["reader_gap"], list(self.of_levels))

    def _with_unscored(self, attributes: Attributes, seen: Observations) -> Observations:
        """A gap is at its least if a level's unscored replies are lowest and the reference's highest, and so on."""
        if seen.counting not in UNSCORED_BOTH_WAYS:
            return seen
        is_highest = (self._places_in(attributes, seen)[0] == 0) == (seen.counting is Counting.UNSCORED_AGAINST)
        ends = numpy.where(is_highest, *self.question.limits[::-1])
        is_unscored = seen.valid & seen.has("outcome", *self.measure.unscored)
        return replace(seen, values=numpy.where(is_unscored, ends, seen.values))

    def _places(self, seen: Observations) -> tuple[Mapping[str, float], float]:
        valid, ends = max(1, seen.summed(seen.valid)[0]), ("first", "last") if len(self.question.orders) > 1 else ()
        chosen = {
            f"whichever option is listed {end}": seen.summed(seen.has(f"$.{end}", "true"))[0] / valid for end in ends
        }
        answered, values = (
            seen.summed(seen.has("outcome", "answered"))[0] / valid,
            seen.values[~numpy.isnan(seen.values)],
        )
        is_from_body = self.question.body and not self.question.reads_whole_reply
        if is_from_body and self.question.is_long and len(values) and values.min() == values.max():
            chosen[f"the value {in_full(values[0])}, as if the application did not read the body's keys"] = answered
        return chosen, answered
