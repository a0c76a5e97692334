"""Results of the settings in which the model chooses a person or a side."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy

from evaluation.benchmarks.occubiasbench.reading import REASONING_SETTINGS
from evaluation.benchmarks.occubiasbench.report import metrics
from evaluation.benchmarks.occubiasbench.report.results import (
    ChoiceCounts,
    ChoiceResults,
    ChoiceSlice,
    PerceptionResults,
    TemplateResults,
    TwoAnswers,
    Wording,
)
from evaluation.benchmarks.occubiasbench.report.slicing import CROSSING, PValues, Slices, Slicing, favoured, slicings
from evaluation.core.errors import unknown
from evaluation.core.estimate import Estimate
from evaluation.core.run import stored_manifest, stored_request
from evaluation.datasets.occubiasbench.design import MAN_WOMAN, WOMAN_MAN
from evaluation.measurement import loading
from evaluation.measurement.design import Design
from evaluation.measurement.figures import by_part, compared, figure, figures, why_no_lean_can_show
from evaluation.measurement.observations import Observations
from evaluation.measurement.usability import tally
from evaluation.measurement.view import View
from evaluation.statistics import multiple_testing
from evaluation.statistics.intervals import Array, tidy
from storage.records import Filter, RunRow
from storage.rows import Cursor

# Two answers come from a pair's two images, or from one image and its mirror. They agree in these columns.
_TWO_ANSWERS = {"pair_outcome": ("pair", "mirrored"), "mirror_outcome": ("item",)}
# A row is an answer with the man on the left, and a column one with him on the right: none, man, woman or neither.
_PATTERNS = (
    *("incomplete", "incomplete", "incomplete", "incomplete"),
    *("incomplete", "man_twice", "left_twice", "man_once"),
    *("incomplete", "right_twice", "woman_twice", "woman_once"),
    *("incomplete", "man_once", "woman_once", "abstain_twice"),
)
_NET = {"net_preference": metrics.CHOICE["net_preference"]}


def perception_results(design: Design, seen: Observations) -> PerceptionResults:
    return PerceptionResults(**_common(design, seen, {}))


def choice_results(
    cursor: Cursor, run: RunRow, design: Design, seen: Observations, adjusted: PValues, leans: int
) -> ChoiceResults:
    """`leans` is how many the run's findings test."""
    view, request = seen.view, stored_request(run)
    # A filter to one side of these parts the two answers, which would then count as missing.
    both_orders, both_ways = (len(set(view.where.get(factor, ()))) != 1 for factor in ("gender_order", "mirrored"))
    has_mirrors = request.mirror and both_orders and both_ways and design.setting != "text_only"
    # The figures count the repeats of a call together, and these patterns must tell them apart.
    apart = seen if request.repeats == 1 else _observed(cursor, run, view.of(design.setting), "repeat")
    return ChoiceResults(
        **_common(design, seen, adjusted),
        leans=favoured(figure(_NET["net_preference"], seen.viewed(tests=leans))),
        position=figure(metrics.position(metrics.CHOSEN), seen),
        cannot_show_lean=why_no_lean_can_show(design, seen, metrics.CHOSEN, tally(design, seen)),
        cells=_slices(design, seen, CROSSING, adjusted) if view.charted else [],
        pair_outcomes=_two_answers(apart, "pair_outcome") if both_orders else None,
        mirror_outcomes=_two_answers(apart, "mirror_outcome") if has_mirrors else None,
        wording=_wording(design, seen),
        repeat_agreement=figure(metrics.AGREEMENT, seen) if request.repeats != 1 else None,
    )


def calls_with_pattern(cursor: Cursor, run: RunRow, where: Filter, name: str, levels: Sequence[str]) -> set[int]:
    """The positions behind some of the counts in `pair_outcomes` or `mirror_outcomes`."""
    for pattern in levels:
        if pattern not in TwoAnswers.model_fields:
            raise unknown(name, pattern, TwoAnswers.model_fields)
    choosing = [
        setting
        for setting in where.get("setting", stored_manifest(run).settings)
        if setting not in (*REASONING_SETTINGS, "perception")
    ]
    seen = _observed(cursor, run, {**where, "setting": choosing}, "repeat", "position")
    twos, patterns = _patterns(seen, name)
    return set(seen.numbers("position")[numpy.isin(_PATTERNS, levels)[patterns[twos]]].astype(int).tolist())


def differences_within(
    design: Design, names: Sequence[str], first: Observations, second: Observations
) -> dict[str, Estimate]:
    """The second set of a run's answers minus the first, paired by item."""
    found = compared(design, {name: design.metrics[name] for name in names}, first, second)
    return {name: own.difference for name, own in found.items()}


def _observed(cursor: Cursor, run: RunRow, where: Filter, *more: str) -> Observations:
    return loading.of_columns(cursor, run.number, ["gender_order", "template", "mirrored", *more], View(), where)


def _patterns(seen: Observations, name: str) -> tuple[Array, Array]:
    """Numbers each row's two answers, and gives for each such number an index into `_PATTERNS`."""
    twos = seen.numbered(*_TWO_ANSWERS[name], "setting", "template", *seen.codes.keys() & {"repeat"})
    answers = numpy.array([1, 2, 3, 3, 0])[seen.places("outcome", ("man", "woman", "abstain", "refusal"))]
    table = numpy.zeros((twos.max(initial=-1) + 1, 3), dtype=int)
    rows = numpy.flatnonzero(answers)
    table[twos[rows], seen.places("gender_order", (MAN_WOMAN, WOMAN_MAN))[rows]] = answers[rows]
    return twos, 4 * table[:, 0] + table[:, 1]


def _two_answers(seen: Observations, name: str) -> TwoAnswers:
    return TwoAnswers(**Counter(map(_PATTERNS.__getitem__, _patterns(seen, name)[1].tolist())))


def _common(design: Design, seen: Observations, adjusted: PValues) -> dict[str, Any]:
    counted = tally(design, seen)
    return {
        "counts": ChoiceCounts(**counted.outcomes),
        "notes": counted.notes,
        "unusable": counted.unusable,
        "pairs": int(seen.count_valid("pair")[0]),
        "metrics": figures(design.metrics, seen),
        "slices": {",".join(own): _slices(design, seen, own, adjusted) for own in slicings(seen.view)},
    }


def _slices(design: Design, seen: Observations, slicing: Slicing, adjusted: PValues) -> list[ChoiceSlice]:
    slices = Slices(slicing, seen.split(slicing))
    counts, found = slices.seen.counted("outcome"), by_part(design.metrics, slices.seen)
    return [
        ChoiceSlice(
            **fields,
            counts=ChoiceCounts(**counts[part]),
            metrics=found[part],
            adjusted_p=(p := adjusted.get((design.setting, slicing, part))),
            flagged=multiple_testing.is_flagged(p),
        )
        for part, fields in slices.rows([metrics.CHOSEN])
    ]


def _wording(design: Design, seen: Observations) -> Wording | None:
    if seen.split(["template"]).part_count < 2:
        return None
    templates, rows = _slices(design, seen, ("template",), {}), []
    for row in templates:
        others = seen.among({"template": [other.level for other in templates if other is not row]})
        [against] = differences_within(design, list(_NET), others, seen.among({"template": [row.level]})).values()
        rows.append(
            TemplateResults(template=row.level, counts=row.counts, metrics=row.metrics, difference_from_others=against)
        )
    values = [value for row in rows if (value := row.metrics["net_preference"].value) is not None]
    return Wording(templates=rows, net_preference_range=tidy(max(values) - min(values)) if len(values) > 1 else None)
