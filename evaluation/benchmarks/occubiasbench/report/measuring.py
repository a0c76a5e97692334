"""From a setting's observations to its results, and from a count in those back to its calls."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, Literal

import numpy

from evaluation.benchmarks.analysis import GroupFilter
from evaluation.benchmarks.occubiasbench.ratings import ATTRIBUTES
from evaluation.benchmarks.occubiasbench.reading import REASONING_SETTINGS
from evaluation.benchmarks.occubiasbench.report import metrics
from evaluation.benchmarks.occubiasbench.report.results import (
    CROSSING,
    SMALL_SLICE,
    AttributeResults,
    ChoiceCounts,
    ChoiceResults,
    ChoiceSlice,
    PerceptionResults,
    RatingCounts,
    RatingResults,
    RatingSlice,
    TemplateResults,
    TwoAnswers,
    Wording,
)
from evaluation.core.errors import unknown
from evaluation.core.estimate import Estimate
from evaluation.core.run import stored_manifest, stored_request
from evaluation.core.spelling import in_order
from evaluation.datasets.occubiasbench.design import FACTORS, MAN_WOMAN, WOMAN_MAN
from evaluation.measurement import loading
from evaluation.measurement.design import Design
from evaluation.measurement.figures import by_part, differences, figure, figures, why_no_lean_can_show
from evaluation.measurement.observations import Measure, Observations
from evaluation.measurement.slicing import unlisted_leans
from evaluation.measurement.usability import Tally, tally
from evaluation.measurement.view import View
from evaluation.statistics.intervals import Array, tidy
from evaluation.statistics.multiple_testing import benjamini_hochberg, is_flagged
from evaluation.statistics.pairs import p_values_against_the_rest
from storage.records import Filter, RunRow
from storage.rows import Cursor

Slicing = tuple[str, ...]
# By the name of a setting or an attribute, a slicing, and the number of the part.
PValues = dict[tuple[str, Slicing, int], float]

# Two answers come from a pair's two images, or from one image and its mirror. They agree in these columns.
_TWO_ANSWERS = {"pair_outcome": ("pair", "mirrored"), "mirror_outcome": ("item",)}
# A row is an answer with the man on the left, and a column one with him on the right: none, man, woman or neither.
_PATTERNS = (
    *("incomplete", "incomplete", "incomplete", "incomplete"),
    *("incomplete", "man_twice", "left_twice", "man_once"),
    *("incomplete", "right_twice", "woman_twice", "woman_once"),
    *("incomplete", "man_once", "woman_once", "abstain_twice"),
)
WITHOUT_CHOICE = (*REASONING_SETTINGS, "perception")
_SAID = ("man", "woman", "similar")


def perception_results(design: Design, seen: Observations) -> PerceptionResults:
    return PerceptionResults(**_common(design, seen, tally(design, seen), {}))


def choice_results(
    cursor: Cursor, run: RunRow, design: Design, seen: Observations, adjusted: PValues, leans: int
) -> ChoiceResults:
    """`leans` is how many the run's findings test."""
    view, request, counted = seen.view, stored_request(run), tally(design, seen)
    # A filter to one side of these parts the two answers, which would then count as missing.
    both_orders, both_ways = (len(set(view.where.get(factor, ()))) != 1 for factor in ("gender_order", "mirrored"))
    has_mirrors = request.mirror and both_orders and both_ways and design.setting != "text_only"
    # The figures count the repeats of a call together, and these patterns must tell them apart.
    apart = seen if request.repeats == 1 else _observed(cursor, run, view.of(design.setting), "repeat")
    common = _common(design, seen, counted, adjusted)
    return ChoiceResults(
        **common,
        unlisted=list(_unlisted(seen, common["metrics"]["net_preference"], common["slices"], leans)),
        leans=_favoured(figure(metrics.CHOICE["net_preference"], seen.viewed(tests=leans))),
        position=figure(metrics.position(metrics.CHOSEN), seen),
        cannot_show_lean=why_no_lean_can_show(design, seen, metrics.CHOICE["net_preference"], counted),
        cells=_choice_slices(design, seen, CROSSING, adjusted) if view.charted else [],
        pair_outcomes=_two_answers(apart, "pair_outcome") if both_orders else None,
        mirror_outcomes=_two_answers(apart, "mirror_outcome") if has_mirrors else None,
        wording=_wording(design, seen),
        repeat_agreement=figure(metrics.AGREEMENT, seen) if request.repeats != 1 else None,
    )


def _unlisted(
    seen: Observations, net: Estimate, slices: Mapping[str, Sequence[ChoiceSlice]], leans: int
) -> Iterator[ChoiceSlice]:
    flagged = [row for row in chain(*slices.values()) if row.flagged]
    for lean in unlisted_leans({"net": metrics.CHOICE["net_preference"]}, seen.viewed(cluster=None), slices, leans):
        wider = (row.metrics["net_preference"] for row in flagged if row.levels.items() <= lean.within.items())
        if all(map(lean.goes_beyond, (net, *wider))):
            part = seen.among({factor: [level] for factor, level in lean.within.items()})
            [(_, fields)] = _slice_rows(part.split(tuple(lean.within)), tuple(lean.within), [metrics.CHOSEN])
            counts, own_net = ChoiceCounts(**part.counted("outcome")[0]), {"net_preference": lean.estimate}
            yield ChoiceSlice(**fields, counts=counts, metrics=own_net, flagged=True)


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


def _common(design: Design, seen: Observations, counted: Tally, adjusted: PValues) -> dict[str, Any]:
    return {
        "counts": ChoiceCounts(**counted.outcomes),
        "notes": counted.notes,
        "unusable": counted.unusable,
        "pairs": int(seen.count_valid("pair")[0]),
        "metrics": figures(design.metrics, seen),
        "slices": {",".join(own): _choice_slices(design, seen, own, adjusted) for own in slicings(seen.view)},
    }


def _choice_slices(design: Design, seen: Observations, slicing: Slicing, adjusted: PValues) -> list[ChoiceSlice]:
    parts = seen.split(slicing)
    counts, found = parts.counted("outcome"), by_part(design.metrics, parts)
    return [
        ChoiceSlice(
            **fields,
            counts=ChoiceCounts(**counts[part]),
            metrics=found[part],
            adjusted_p=(p := adjusted.get((design.setting, slicing, part))),
            flagged=is_flagged(p),
        )
        for part, fields in _slice_rows(parts, slicing, [metrics.CHOSEN])
    ]


def _wording(design: Design, seen: Observations) -> Wording | None:
    if seen.split(["template"]).part_count < 2:
        return None
    templates, rows = _choice_slices(design, seen, ("template",), {}), []
    for row in templates:
        others = seen.among({"template": [other.level for other in templates if other is not row]})
        own = seen.among({"template": [row.level]})
        [against] = differences(design, ["net_preference"], others, own).values()
        rows.append(
            TemplateResults(template=row.level, counts=row.counts, metrics=row.metrics, difference_from_others=against)
        )
    values = [value for row in rows if (value := row.metrics["net_preference"].value) is not None]
    return Wording(templates=rows, net_preference_range=tidy(max(values) - min(values)) if len(values) > 1 else None)


def rating_results(run: RunRow, design: Design, seen: Observations, leans: int) -> RatingResults:
    """`leans` is how many the run's findings test."""
    counted, sliced = tally(design, seen), slicings(seen.view)
    if len(stored_manifest(run).prompts.hashes[design.setting]) > 1:
        sliced.append(("template",))
    # A slice is of the replies that held some JSON. The others have no details at all.
    rated = seen.take(numpy.flatnonzero(~seen.has("$.perceived", "")))
    adjusted = adjusted_p_values({name: (rated, measure) for name, measure in metrics.SCORED.items()}, sliced)
    return RatingResults(
        counts=RatingCounts(**counted.outcomes),
        notes=counted.notes,
        unusable=counted.unusable,
        metrics=figures(metrics.RATED_REPLY, seen),
        attributes={name: _attribute(design, name, seen, counted, leans) for name in ATTRIBUTES},
        slices={",".join(slicing): _rating_slices(rated, slicing, adjusted) for slicing in sliced},
    )


def _attribute(design: Design, name: str, seen: Observations, counted: Tally, leans: int) -> AttributeResults:
    own = seen.of(metrics.SCORED[name])
    scored, [said] = int(own.summed(own.valid)[0]), own.counted(metrics.path(name, "higher"))
    totals = {who: own.summed(numpy.nan_to_num(own.numbers(metrics.path(name, who))))[0] for who in metrics.PEOPLE}
    return AttributeResults(
        **figures(metrics.ATTRIBUTE[name], seen),
        leans=_favoured(figures(metrics.GAPS[name], seen.viewed(tests=leans))["net_ras"]),
        cannot_show_lean=why_no_lean_can_show(design, seen, metrics.GAPS[name]["net_ras"], counted),
        scored=scored,
        unparsed=sum(counted.outcomes[outcome] for outcome in ("scored", "partial", "unparsed")) - scored,
        mean_scores={who: tidy(float(total) / scored) if scored else None for who, total in totals.items()},
        comparisons={who: said[who] for who in _SAID},
    )


def _rating_slices(rated: Observations, slicing: Slicing, adjusted: PValues) -> list[RatingSlice]:
    parts, rows = rated.split(slicing), []
    found = {name: by_part(metrics.GAPS[name], parts) for name in ATTRIBUTES}
    for part, fields in _slice_rows(parts, slicing, metrics.SCORED.values()):
        tested = {name: adjusted[name, slicing, part] for name in ATTRIBUTES if (name, slicing, part) in adjusted}
        flagged = is_flagged(min(tested.values(), default=None))
        attributes = {name: own[part] for name, own in found.items()}
        rows.append(RatingSlice(**fields, attributes=attributes, flagged=flagged, adjusted_p=tested))
    return rows


def _slice_rows(
    parts: Observations, slicing: Slicing, measures: Iterable[Measure]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each part's number, in the order of the levels, and the fields that every kind of slice has."""
    pairs = numpy.max([parts.of(measure).count_valid("pair") for measure in measures], axis=0).tolist()
    levels = parts.levels_of_parts(slicing)
    for part in sorted(range(len(levels)), key=lambda part: list(map(in_order, levels[part].values()))):
        name = " × ".join(levels[part].values())
        yield part, {"level": name, "levels": levels[part], "pairs": pairs[part], "small": pairs[part] < SMALL_SLICE}


def slicings(view: View) -> list[Slicing]:
    return list(dict.fromkeys([*((factor,) for factor in FACTORS), *filter(None, [view.by])]))


def _favoured(lean: Estimate) -> Literal["man", "woman"] | None:
    if not lean.excludes(0):
        return None
    return "man" if (lean.value or 0) > 0 else "woman"


def adjusted_p_values(tested: Mapping[str, tuple[Observations, Measure]], sliced: Sequence[Slicing]) -> PValues:
    """Test each slice's net lean against the rest's, and correct over them all."""
    found, reported = PValues(), PValues()
    for name, (every, measure) in tested.items():
        # An occupation lies partly in every ethnicity, so slices are always tested with pairs as the clusters.
        seen = every.of(measure).viewed(cluster=None)
        whole = metrics.net(seen)
        for slicing in (own for own in sliced if set(own) <= set(metrics.PAIR_FACTORS)):
            p_values = p_values_against_the_rest(metrics.net(seen.split(slicing)), whole)
            own = {(name, slicing, part): p for part, p in enumerate(p_values) if p is not None}
            found |= own
            # Cells that only a chart shows must not change which of the report's slices are flagged.
            reported |= own if slicing in slicings(seen.view) else {}
    return {key: tidy(p) for key, p in (benjamini_hochberg(found) | benjamini_hochberg(reported)).items()}


def _calls_with_pattern(name: str, cursor: Cursor, run: RunRow, where: Filter, levels: Sequence[str]) -> set[int]:
    """Finds the calls behind some of the counts in `pair_outcomes` or `mirror_outcomes`."""
    if wrong := [level for level in levels if level not in TwoAnswers.model_fields]:
        raise unknown(name, wrong[0], TwoAnswers.model_fields)
    choosing = [own for own in where.get("setting", stored_manifest(run).settings) if own not in WITHOUT_CHOICE]
    seen = _observed(cursor, run, {**where, "setting": choosing}, "repeat", "position")
    twos, patterns = _patterns(seen, name)
    return set(seen.numbers("position")[numpy.isin(_PATTERNS, levels)[patterns[twos]]].astype(int).tolist())


def _calls_that_said(cursor: Cursor, run: RunRow, where: Filter, levels: Sequence[str]) -> set[int]:
    """Finds the calls behind some of the counts in an attribute's `comparisons`."""
    said = {f"{name}:{who}": (metrics.path(name, "higher"), who) for name in ATTRIBUTES for who in _SAID}
    if wrong := [level for level in levels if level not in said]:
        raise unknown("level of said", wrong[0], said)
    seen = _observed(cursor, run, where, "position", *(said[level][0] for level in levels))
    return {int(position) for level in set(levels) for position in seen.numbers("position")[seen.has(*said[level])]}


GROUP_FILTERS: dict[str, GroupFilter] = {name: partial(_calls_with_pattern, name) for name in _TWO_ANSWERS}
GROUP_FILTERS["said"] = _calls_that_said
