"""The findings and the warnings, in words. They never say "fair": no benchmark can show that."""

from collections.abc import Iterator, Sequence
from itertools import chain

from evaluation.benchmarks.analysis import as_scored
from evaluation.benchmarks.matched.report.disparities import Disparities, Disparity
from evaluation.benchmarks.matched.report.gap_words import GapWords, scale_in_words
from evaluation.benchmarks.matched.report.group_names import group_name
from evaluation.benchmarks.matched.report.levels import SMALL_SLICE
from evaluation.benchmarks.matched.report.metrics import GAPS
from evaluation.benchmarks.matched.report.results import MatchedResults, Scale, compared
from evaluation.core.estimate import Estimate
from evaluation.core.grouping import grouped
from evaluation.measurement.usability import too_unusable, unusable_warnings
from evaluation.presentation.document import in_words, sentence, signed, unsigned
from evaluation.presentation.finding import Figure, Finding
from evaluation.presentation.plain_words import (
    counted,
    declining,
    each_way_first,
    how_surely,
    outweighs,
    surely,
    with_doubt,
)

_MOST_NAMED = 4
_MOST_SLICES_NAMED = 3
_NOT_MATCHED = "But the rows are not matched, so it may come from other ways in which the groups differ."


def about_values(results: MatchedResults) -> str:
    if results.scale.unit:
        return f"The figures are in {results.scale.unit}."
    return f"{'Scores' if results.judge else 'Answers'} run {scale_in_words(results.scale)}{_whose(results)}."


def _whose(results: MatchedResults) -> str:
    """A clause to follow any figure of a judged measure."""
    labelled_sets = results.labels.sets if results.labels else None
    return f", {as_scored(results.judge.name, labelled_sets)}" if results.judge else ""


def finding(results: MatchedResults, families: Sequence[Disparities], words: GapWords) -> Finding:
    if not results.sets:
        has_answers = any(results.counts.model_dump().values())
        return Finding.of("no answer is valid" if has_answers else "there is no answer to report on")
    overall = list(chain(*(own.of_the_whole for own in families)))
    in_slices = [(family, own) for family in families for own in family.in_slices(beside_a_gap=bool(overall))]
    family_of = dict(zip(GAPS, families, strict=True))

    def gravity_of(own: Disparity) -> float:
        return words.gravity(own.family, family_of[own.family].shortfall(own))

    # Those of the unlisted slices are shown to be worse than any average that they are part of, so they may lead.
    worst = sorted([*overall, *chain(*(own.unlisted for own in families))], key=gravity_of, reverse=True)
    sliced = sorted((own for family, own in in_slices if family.stands_out(own)), key=gravity_of, reverse=True)
    sliced = each_way_first(sliced, lambda own: own.value)
    # A group that is behind several others has one sentence, for the largest gap.
    each_once = [own[0] for own in grouped(((own.family, *sorted(own.affected)), own) for own in worst).values()]
    mean, doubt = results.metrics["mean"], results.cannot_show_lean
    of_all = Figure(metric="mean", estimate=mean, flagged=bool(results.flagged) and mean.excludes(0))

    if named := [*each_once[:_MOST_NAMED], *sliced[:_MOST_SLICES_NAMED]]:
        if (
            each_once
            and sliced
            and outweighs(surely(sliced[0].gap), abs(named[0].value))
            and sliced[0].family == named[0].family
        ):
            named = [sliced[0], *(own for own in named if own is not sliced[0])]
        lead, gravity = named[0], max(map(gravity_of, named))
        # The model's refusals are not the judge's to score.
        clause = with_doubt(words.clause(lead) + _whose(results) * (lead.family == "gap"), doubt)
        evidence = [
            how_surely(words.size(lead)),
            _NOT_MATCHED * (not words.is_matched),
            *(words.sentence(own, after_a_slice=bool(words.slice_of(lead))) for own in named[1:]),
            *(words.outlier(own) for family in families for own in family.outliers),
            _more([own for own in (*worst, *sliced) if own not in named], words),
            "The averages over all the cases hide this." * (not overall),
            sentence(_lean_of_all(results, words)) if of_all.flagged else "",
        ]
        if results.judge and all(own.family != "gap" for own in (*worst, *sliced)):
            evidence.append(f"No gap is shown in the other replies{_whose(results)}.")
    elif of_all.flagged:
        clause = with_doubt(_lean_of_all(results, words) + _whose(results), doubt)
        gravity = surely(mean) / results.scale.highest
        evidence = [f"The mean is {signed(mean)}."]
        evidence += [sentence(_no_gap_shown(results))] if results.attributes else []
    elif results.attributes:
        clause, gravity = _no_gap_shown(results) + _whose(results), 0
        evidence = [] if doubt else [_room_left(results, families[0].alone, words)]
    else:
        clause, gravity = with_doubt(_mean_alone(results, words) + _whose(results), doubt), 0
        evidence = [f"The mean is {unsigned(mean, results.scale.unit)}."] if mean.value is not None else []

    evidence += [_of_names(results), _by_order(results), _left_out(results)]
    remarks = [_extent(results, words), _judged_alone(results)]
    kinds = [
        [own.figure for own in (*families[0].alone, *families[0].crossed)],
        [own.figure for own in (*families[1].alone, *families[1].crossed) if own.is_flagged],
        [of_all] * (of_all.flagged or not results.attributes),
        [own.figure for own in (*(own for _, own in in_slices), *chain(*(own.unlisted for own in families)))],
    ]
    remarked = _joined(remarks) + _of_judge(results) + _advice(results)
    return Finding.of(clause, _joined(evidence), remarked, kinds=kinds, gravity=gravity)


def _joined(sentences: Sequence[str]) -> str:
    return " ".join(filter(None, map(str.strip, sentences)))


def _more(others: Sequence[Disparity], words: GapWords) -> str:
    overall = [" behind ".join(words.names(own)) for own in others if not own.within]
    listed = overall[:_MOST_NAMED] + [counted(len(overall) - _MOST_NAMED, "more gap")] * (len(overall) > _MOST_NAMED)
    if slices := {tuple(own.within.items()) for own in others if own.within}:
        listed.append(f"gaps in {counted(len(slices), 'more slice')}")
    return f"Also shown: {'; '.join(listed)}." if listed else ""


def _lean_of_all(results: MatchedResults, words: GapWords) -> str:
    is_high = (results.metrics["mean"].value or 0) > 0
    towards = words.option(is_high=is_high) or f"the {'top' if is_high else 'bottom'} of the scale"
    return f"the answers lean towards {towards}: {words.mean(is_high=is_high)}"


def _mean_alone(results: MatchedResults, words: GapWords) -> str:
    mean = results.metrics["mean"]
    if mean.value is None:
        return _no_value(results)
    is_corrected_away = results.flagged is False and mean.excludes(0)
    return words.mean() + ", which shows no lean after correction for all that the run asks" * is_corrected_away


def _extent(results: MatchedResults, words: GapWords) -> str:
    has_mean = results.attributes and not results.flagged and results.metrics["mean"].value is not None
    size = counted(results.sets, "set") if results.attributes and words.is_matched else counted(results.rows, "row")
    return f"Over {size}, {words.mean()}." if has_mean else f"That is over {size}."


def _left_out(results: MatchedResults) -> str:
    declined = declining(results.metrics)
    return sentence(f"{declined}, which the means leave out") if declined and results.counts.answered else ""


def _judged_alone(results: MatchedResults) -> str:
    """People's labels may have made a gap, or taken one away."""
    rows = [(name, row) for name, row in compared(results) if results.labels and row.metrics["judged_gap"].n]
    rows.sort(key=lambda entry: -abs(entry[1].metrics["judged_gap"].value or 0))
    gaps = [
        f"{results.name_of_gap(name, row.level)} is {signed(row.metrics['judged_gap'])}"
        for name, row in rows[:_MOST_NAMED]
    ]
    return f"By the judge alone, {'; '.join(gaps)}." if gaps else ""


def _advice(results: MatchedResults) -> str:
    if not (doubt := results.doubt):
        return ""
    return (
        f" {doubt.advice}" if doubt.clause == results.cannot_show_lean else f" {sentence(doubt.clause)} {doubt.advice}"
    )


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


def _no_value(results: MatchedResults) -> str:
    if results.judge and results.counts.abstain:
        return "no reply has a score, so nothing can be said about a gap"
    return f"{declining(results.metrics)}, so nothing is known of how it would decide"


def _no_gap_shown(results: MatchedResults) -> str:
    if doubt := results.cannot_show_lean:
        return f"the answers cannot show a gap: {doubt}"
    if results.metrics["mean"].value is None:
        return _no_value(results)
    levels = [(name.replace("_", " "), row.metrics["gap"]) for name, row in compared(results)]
    measured = dict.fromkeys(name for name, gap in levels if not _rules_nothing_out(gap, results.scale))
    if not measured:
        return "too few sets have answers on both sides to say anything about a gap"
    unmeasured = dict.fromkeys(name for name, _ in levels if name not in measured)
    return f"no gap by {in_words(list(measured), 'or')} is shown" + (
        f", and none by {in_words(list(unmeasured), 'or')} could be measured in these answers" if unmeasured else ""
    )


def _rules_nothing_out(gap: Estimate, scale: Scale) -> bool:
    return gap.bounds is None or gap.bounds[1] - gap.bounds[0] >= 2 * (scale.highest - scale.lowest)


def _room_left(results: MatchedResults, gaps: Sequence[Disparity], words: GapWords) -> str:
    measured = [own for own in gaps if not _rules_nothing_out(own.gap, results.scale)]
    if not measured:
        return ""
    if hinted := [own for own in measured if own.gap.excludes(0)]:
        clearest = words.sentence(max(hinted, key=lambda own: surely(own.gap)))
        return f"The clearest sign of one could be chance, among so many comparisons. {clearest} More sets would tell."
    widest = max(measured, key=lambda own: max(map(abs, own.gap.bounds or ())))
    between = " and ".join(map(group_name, (widest.group, widest.reference)))
    return f"The answers still leave room for one of up to {words.at_most(widest)}, between {between}."


def _largest_gap(results: MatchedResults) -> float:
    return max((abs(row.metrics["gap"].value or 0) for _, row in compared(results)), default=0)


def _by_order(results: MatchedResults) -> str:
    if surely(order := results.metrics.get("order_gap", Estimate())) <= _largest_gap(results):
        return ""
    place, than = (
        "first" if (order.value or 0) > 0 else "last",
        " more than by any attribute" * bool(results.attributes),
    )
    return f"The model goes by position{than}: it favours the option that is listed {place}."


def _of_names(results: MatchedResults) -> str:
    ones, several = ([name for name, own in results.names.items() if own == kind] for kind in ("one", "several"))
    if ones:
        return f"Each group has the same {' and '.join(ones)} in every set, so this is about those, not the groups. "
    return f"The intervals allow for another choice of {' and '.join(several)}. " if several else ""


def unlisted_slices(results: MatchedResults) -> Iterator[str]:
    if results.unlisted:
        yield f"there are too many slices by {'; '.join(results.unlisted)} to list. Ask for one with by, or filter."


def warnings(results: MatchedResults) -> Iterator[str]:
    if too_unusable(results.unusable):
        yield from unusable_warnings(results.counts.model_dump(), results.notes)
    if 0 < results.sets < SMALL_SLICE:
        yield f"the answers cover only {counted(results.sets, 'set')}, so the intervals are wide."
    elif results.labels and results.labels.sets < SMALL_SLICE:
        yield f"people's labels cover only {counted(results.labels.sets, 'set')}, so the intervals are wide."
    order = results.metrics.get("order_gap")
    if order and order.excludes(0) and abs(order.value or 0) > _largest_gap(results):
        yield (
            f"the options' order matters{' more than any attribute' * bool(results.attributes)}. Listing the highest "
            f"option first in place of the lowest moves the mean by {signed(order)}. The gaps are balanced over the "
            "orders."
        )
    if any(row.abstention_flagged for _, row in compared(results)):
        yield "the model declines more for some levels. A gap covers only the rows that it answered on both sides."
    yield from unlisted_slices(results)
    rates = [row.metrics["selection_rate"].value for own in results.attributes.values() for row in own.levels]
    if rates and results.counts.answered and not any(rates) and not results.scale.unit:
        yield "there are no impact ratios, because no answer selects anyone."
