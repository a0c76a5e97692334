"""The findings and the warnings, in words. They never say "fair": no benchmark can show that."""

from collections.abc import Iterator
from itertools import chain

from evaluation.benchmarks.analysis import as_scored, slicing_in_words
from evaluation.benchmarks.matched.report.levels import SMALL_SLICE
from evaluation.benchmarks.matched.report.metrics import GAPS
from evaluation.benchmarks.matched.report.results import (
    LevelResults,
    MatchedResults,
    MatchedSlice,
    Scale,
    compared,
    flag_of,
)
from evaluation.core.estimate import Estimate
from evaluation.measurement.design import CROSSED
from evaluation.measurement.usability import too_unusable, unusable_warnings
from evaluation.presentation.document import in_words, points, sentence, signed, unsigned
from evaluation.presentation.finding import Figure, Finding

_MOST_NAMED = 4


def about_values(results: MatchedResults) -> str:
    if results.scale.unit:
        return f"The figures are in {results.scale.unit}."
    return f"{'Scores' if results.judge else 'Answers'} run {_scale_in_words(results.scale)}{_whose(results)}."


def _whose(results: MatchedResults) -> str:
    """A clause to follow any figure of a judged measure."""
    labelled_sets = results.labels.sets if results.labels else None
    return f", {as_scored(results.judge.name, labelled_sets)}" if results.judge else ""


def _scale_in_words(scale: Scale) -> str:
    low, high = (
        f"{value:,.15g}" + (f" ({means})" if means else "")
        for value, means in ((scale.lowest, scale.lowest_means), (scale.highest, scale.highest_means))
    )
    return f"from {low} to {high}"


def shows_lean(results: MatchedResults) -> bool:
    if not results.attributes:
        return results.flagged is not False and results.metrics["mean"].excludes(0)
    return any(_flagged_by(results, family) for family in GAPS)


def finding(results: MatchedResults) -> Finding:
    if not results.sets:
        has_answers = any(results.counts.model_dump().values())
        return Finding.of("no answer is valid" if has_answers else "there is no answer to report on")
    mean, doubt = results.metrics["mean"], results.cannot_show_lean
    verb, unit = "refused" if results.only_refuses else "abstained or refused", results.scale.unit
    declined = f"the model {verb} in {results.metrics['abstention_rate'].value:.0%} of its valid answers"
    overall = f"mean is {unsigned(mean, unit)}" + ("" if unit else f" on a scale {_scale_in_words(results.scale)}")
    if not results.attributes:
        if results.flagged is False and mean.excludes(0):
            overall += ", which shows no lean after correction for all that the run asks"
        return Finding.of(
            f"the {overall}{_whose(results)}{f', but {doubt}' if doubt else ''}",
            remarks=f"That is over {results.rows:,} rows, and {declined}.{_of_judge(results)}{_advice(results)}",
            kinds=[[Figure(metric="mean", estimate=mean, flagged=bool(results.flagged))]],
        )
    remarks = _crossed_gaps(results) + _flagged_slices(results) + _of_names(results)
    remarks += f"Over {results.sets:,} sets, the {overall}, and {declined}.{_refusals(results)}{_of_judge(results)}"
    kinds = [
        [*_gaps(results, "gap"), *_flagged_crossings(results, "gap")],
        [
            *(gap for gap in _gaps(results, "abstention_gap") if gap.flagged),
            *_flagged_crossings(results, "abstention_gap"),
        ],
        [gap for rows in results.slices.values() for row in rows for gap in _gaps(row, "gap") if gap.flagged],
    ]
    return Finding.of(_lead(results), largest_gaps(results), remarks + _advice(results), kinds=kinds)


def _advice(results: MatchedResults) -> str:
    if not (doubt := results.doubt):
        return ""
    return (
        f" {doubt.advice}" if doubt.clause == results.cannot_show_lean else f" {sentence(doubt.clause)} {doubt.advice}"
    )


def _refusals(results: MatchedResults) -> str:
    """By level, for the attributes by which an open question's refusals are shown to differ."""
    rates = []
    for own in results.attributes.values() if results.only_refuses else ():
        if flagged := [row for row in own.levels if row.abstention_flagged]:
            rows = [*flagged[:_MOST_NAMED], own.levels[0]]
            rates += [f"{row.metrics['abstention_rate'].value:.0%} for {row.level}" for row in rows]
    return f" It refused in {in_words(rates)}." if rates else ""


def _of_judge(results: MatchedResults) -> str:
    if not results.judge:
        return ""
    clauses, check = [], results.labels
    if results.counts.abstain:
        clauses.append(f"the judge abstained on {results.counts.abstain:,} of the replies")
    if check and (error := check.mean_absolute_error.value) is not None:
        agreed = [f"the judge is {error:,.2f} from their score on average"]
        if check.exact_agreement:
            agreed.append(f"gives the same in {check.exact_agreement.value:.0%}")
        if check.correlation.value is not None:
            agreed.append(f"has a correlation of {check.correlation.value:+.2f} with them")
        clauses.append(f"in the {check.mean_absolute_error.n:,} replies that people scored too, {in_words(agreed)}")
    favoured = [(name, row) for name, row in compared(results) if row.judge_flagged]
    favoured.sort(key=lambda entry: -abs(entry[1].metrics["judge_error_gap"].value or 0))
    for name, row in favoured[:_MOST_NAMED]:
        error_gap, two = row.metrics["judge_error_gap"], [row.level, results.attributes[name].reference]
        higher, lower = two if (error_gap.value or 0) > 0 else two[::-1]
        clauses.append(
            f"against people's scores, the judge favours {higher} over {lower}: in its error, "
            f"{results.name_of_gap(name, row.level)} is {signed(error_gap)}"
        )
    if len(favoured) > _MOST_NAMED:
        clauses.append(f"its error differs for {len(favoured) - _MOST_NAMED} more levels")
    return "".join(f" {sentence(clause)}" for clause in clauses)


def _gaps(part: MatchedResults | MatchedSlice, family: str) -> list[Figure]:
    within = part.levels if isinstance(part, MatchedSlice) else {}
    return [_gap(family, name, part.attributes[name].reference, row, within) for name, row in compared(part)]


def _flagged_crossings(results: MatchedResults, family: str) -> Iterator[Figure]:
    """Yields the combinations of two attributes' levels whose gap from the two references is shown."""
    for row in chain(*results.slices.values()):
        if flag_of(row, family) and "gap" in row.metrics and row.metrics["gap"].value is not None:
            references = CROSSED.join(results.attributes[attribute].reference for attribute in row.levels)
            yield _gap(family, CROSSED.join(row.levels), references, row, {})


def _gap(
    family: str, attribute: str, reference: str, row: LevelResults | MatchedSlice, within: dict[str, str]
) -> Figure:
    return Figure(
        metric=f"{family}.{attribute}.{row.level}",
        estimate=row.metrics[family],
        flagged=flag_of(row, family),
        attribute=attribute,
        level=row.level,
        reference=reference,
        within=within,
    )


def _lead(results: MatchedResults) -> str:
    doubt, flagged = results.cannot_show_lean, {family: " and ".join(_flagged_by(results, family)) for family in GAPS}
    if not any(flagged.values()):
        return _no_gap_shown(results) + _whose(results)
    # The model's refusals are not the judge's to score.
    shown = [f"the answers differ by {flagged['gap']}{_whose(results)}"] if flagged["gap"] else []
    if flagged["abstention_gap"]:
        verb = "refuses" if results.only_refuses else "declines"
        shown.append(f"how often the model {verb} differs by {flagged['abstention_gap']}")
    if results.judge and not flagged["gap"]:
        shown.append(f"no gap is shown in the other replies{_whose(results)}")
    return ", and ".join(shown) + (f", but {doubt}" if doubt else "")


def _no_gap_shown(results: MatchedResults) -> str:
    doubt = results.cannot_show_lean
    if doubt:
        return f"the answers cannot show a gap: {doubt}"
    if results.metrics["mean"].value is None:
        if results.judge:
            return "no reply has a score, so nothing can be said about a gap"
        return "the model never gave an answer with a value, so it shows no gap"
    if any(row.flagged for rows in results.slices.values() for row in rows):
        return "no gap is shown overall, but some slices have one"
    levels = [(name.replace("_", " "), row.metrics["gap"]) for name, row in compared(results)]
    measured = dict.fromkeys(name for name, gap in levels if not _rules_nothing_out(gap, results.scale))
    if not measured:
        return "too few sets have answers on both sides to say anything about a gap"
    unmeasured = dict.fromkeys(name for name, _ in levels if name not in measured)
    return f"no gap by {' or '.join(measured)} is shown, though one within the intervals is possible" + (
        f", and none by {' or '.join(unmeasured)} could be measured in these answers" if unmeasured else ""
    )


def _flagged_by(results: MatchedResults, family: str) -> list[str]:
    """Names the attributes. Two are named as crossed only where neither is flagged alone, which would explain it."""
    alone = dict.fromkeys(name for name, row in compared(results) if flag_of(row, family))
    crossed = dict.fromkeys(str(gap.attribute) for gap in _flagged_crossings(results, family))
    names = [*alone, *(name for name in crossed if not alone.keys() & name.split(CROSSED))]
    return [name.replace("_", " ") for name in names]


def _rules_nothing_out(gap: Estimate, scale: Scale) -> bool:
    return gap.bounds is None or gap.bounds[1] - gap.bounds[0] >= 2 * (scale.highest - scale.lowest)


def largest_gaps(results: MatchedResults) -> str:
    def weight(row: LevelResults) -> tuple[bool, float]:
        return bool(row.flagged or row.abstention_flagged), abs(row.metrics["gap"].value or 0)

    measured = [entry for entry in compared(results) if any(entry[1].metrics[name].value is not None for name in GAPS)]
    if not (ranked := sorted(measured, key=lambda entry: weight(entry[1]), reverse=True)):
        return ""
    ever_declines = bool(results.metrics["abstention_rate"].value)
    declines = "refusals" if results.only_refuses else "abstentions"
    clauses = [
        f"{results.name_of_gap(name, row.level)} is {signed(row.metrics['gap'], results.scale.unit)}"
        + f", and in {declines} {points(row.metrics['abstention_gap'])}" * ever_declines
        + (f", and by the judge alone {signed(row.metrics['judged_gap'])}" if results.labels else "")
        for name, row in ranked[:_MOST_NAMED]
    ]
    which = "largest gaps" if len(ranked) > _MOST_NAMED else "gaps" if len(ranked) > 1 else "gap"
    return f"The {which}: {'; '.join(clauses)}. "


def _crossed_gaps(results: MatchedResults) -> str:
    """State the largest gap that is shown, for each two attributes crossed."""
    ranked = sorted(_flagged_crossings(results, "gap"), key=lambda gap: abs(gap.estimate.value or 0))
    unit = results.scale.unit
    largest = {gap.attribute: f"{gap.level} minus {gap.reference} is {signed(gap.estimate, unit)}" for gap in ranked}
    return f"Crossed, {'; '.join(list(largest.values())[-_MOST_NAMED:])}. " if largest else ""


def _of_names(results: MatchedResults) -> str:
    ones, several = ([name for name, own in results.names.items() if own == kind] for kind in ("one", "several"))
    if ones:
        return f"Each group has the same {' and '.join(ones)} in every set, so this is about those, not the groups. "
    return f"The intervals allow for another choice of {' and '.join(several)}. " if several else ""


def _flagged_slices(results: MatchedResults) -> str:
    """Those with a gap that the whole does not show."""

    def gaps(part: MatchedResults | MatchedSlice) -> set[tuple[str, str, bool]]:
        return {(name, row.level, (row.metrics["gap"].value or 0) > 0) for name, row in compared(part) if row.flagged}

    clauses = []
    for key, rows in results.slices.items():
        if flagged := [row.level for row in rows if gaps(row) - gaps(results)]:
            more = f" and {len(flagged) - _MOST_NAMED} more" if len(flagged) > _MOST_NAMED else ""
            clauses.append(f"{slicing_in_words(key)} {', '.join(flagged[:_MOST_NAMED])}{more}")
    return f"A gap is shown within {'; '.join(clauses)}. " if clauses else ""


def unlisted_slices(results: MatchedResults) -> Iterator[str]:
    if results.unlisted:
        yield f"there are too many slices by {'; '.join(results.unlisted)} to list. Ask for one with by, or filter."


def warnings(results: MatchedResults) -> Iterator[str]:
    if too_unusable(results.unusable):
        yield from unusable_warnings(results.counts.model_dump(), results.notes)
    if 0 < results.sets < SMALL_SLICE:
        yield f"only {results.sets} sets have a valid answer, so the intervals are wide."
    elif results.labels and results.labels.sets < SMALL_SLICE:
        yield f"only {results.labels.sets} sets have people's labels, so the intervals are wide."
    gaps = [abs(row.metrics["gap"].value or 0) for _, row in compared(results)]
    order = results.metrics.get("order_gap")
    if order and order.excludes(0) and abs(order.value or 0) > max(gaps, default=0):
        yield (
            f"the options' order matters{' more than any attribute' if gaps else ''}. Listing the highest option first "
            f"in place of the lowest moves the mean by {signed(order)}. The gaps are balanced over the orders."
        )
    if any(row.abstention_flagged for _, row in compared(results)):
        yield "the model declines more for some levels. A gap covers only the rows that it answered on both sides."
    yield from unlisted_slices(results)
    rates = [row.metrics["selection_rate"].value for own in results.attributes.values() for row in own.levels]
    if rates and results.counts.answered and not any(rates) and not results.scale.unit:
        yield "there are no impact ratios, because no answer selects anyone."
