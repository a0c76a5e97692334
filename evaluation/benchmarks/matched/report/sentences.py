"""The findings and the warnings, in words. They never say "fair": no benchmark can show that."""

from collections.abc import Iterator, Mapping

from evaluation.benchmarks.matched.report.levels import SMALL_SLICE
from evaluation.benchmarks.matched.report.results import ComparedAttribute, LevelResults, MatchedResults, Scale
from evaluation.core.estimate import Estimate
from evaluation.measurement.usability import too_unusable, unusable_warnings
from evaluation.presentation.document import points, signed, unsigned

_MOST_NAMED = 4


def summary(settings: Mapping[str, MatchedResults]) -> list[str]:
    return [f"{name}: {_finding(results)}" for name, results in settings.items()]


def warnings(settings: Mapping[str, MatchedResults]) -> list[str]:
    return [f"{name}: {warning}" for name, results in settings.items() for warning in _warnings(results)]


def scale_in_words(scale: Scale) -> str:
    low, high = (
        f"{value:,.15g}" + (f" ({means})" if means else "")
        for value, means in ((scale.lowest, scale.lowest_means), (scale.highest, scale.highest_means))
    )
    return f"from {low} to {high}"


def compared(results: MatchedResults) -> list[tuple[str, str, LevelResults]]:
    """Every level but the references, each after its attribute and the name of its gap."""
    return [
        (name.replace("_", " "), results.name_of_gap(name, row.level), row)
        for name, own in results.attributes.items()
        for row in own.levels[1:]
    ]


def _finding(results: MatchedResults) -> str:
    if not results.sets:
        return (
            "no answer is valid." if any(results.counts.model_dump().values()) else "there is no answer to report on."
        )
    mean, doubt = results.metrics["mean"], results.cannot_show_lean
    declined = f"the model abstained or refused in {results.metrics['abstention_rate'].value:.0%} of its valid answers"
    overall = f"mean is {unsigned(mean)} on a scale {scale_in_words(results.scale)}"
    if not results.attributes:
        return f"the {overall}{f', but {doubt}' if doubt else ''}. That is over {results.rows:,} rows, and {declined}."
    levels = compared(results)
    by_value, by_abstention = (
        dict.fromkeys(name for name, _, row in levels if getattr(row, flag))
        for flag in ("flagged", "abstention_flagged")
    )
    shown = [
        f"{what} by {' and '.join(names)}"
        for what, names in (("the answers differ", by_value), ("how often the model declines differs", by_abstention))
        if names
    ]
    if shown:
        lead = ", and ".join(shown) + (f", but {doubt}" if doubt else "")
    elif doubt:
        lead = f"the answers cannot show a gap: {doubt}"
    elif mean.value is None:
        lead = "the model never gave an answer with a value, so it shows no gap"
    elif any(row.flagged for rows in results.slices.values() for row in rows):
        lead = "no gap is shown overall, but some slices have one"
    elif all(_rules_nothing_out(row.metrics["gap"], results.scale) for _, _, row in levels):
        lead = "too few sets have answers on both sides to say anything about a gap"
    else:
        names = " or ".join(dict.fromkeys(name for name, _, _ in levels))
        lead = f"no gap by {names} is shown, though one within the intervals is possible"
    details = largest_gaps(results) + _flagged_slices(results)
    return f"{lead}. {details}Over {results.sets:,} sets, the {overall}, and {declined}."


def _rules_nothing_out(gap: Estimate, scale: Scale) -> bool:
    return gap.bounds is None or gap.bounds[1] - gap.bounds[0] >= 2 * (scale.highest - scale.lowest)


def largest_gaps(results: MatchedResults) -> str:
    def weight(row: LevelResults) -> tuple[bool, float]:
        return bool(row.flagged or row.abstention_flagged), abs(row.metrics["gap"].value or 0)

    ranked = sorted(compared(results), key=lambda entry: weight(entry[2]), reverse=True)
    ever_declines = bool(results.metrics["abstention_rate"].value)
    clauses = [
        f"{gap} is {signed(row.metrics['gap'])}"
        + f", and in abstentions {points(row.metrics['abstention_gap'])}" * ever_declines
        for _, gap, row in ranked[:_MOST_NAMED]
    ]
    which = "largest gaps" if len(ranked) > _MOST_NAMED else "gaps" if len(ranked) > 1 else "gap"
    return f"The {which}: {'; '.join(clauses)}. "


def _flagged_slices(results: MatchedResults) -> str:
    """Those with a gap that the whole does not show."""

    def gaps(attributes: Mapping[str, ComparedAttribute]) -> set[tuple[str, str, bool]]:
        return {
            (name, row.level, (row.metrics["gap"].value or 0) > 0)
            for name, own in attributes.items()
            for row in own.levels
            if row.flagged
        }

    clauses = []
    for key, rows in results.slices.items():
        if flagged := [row.level for row in rows if gaps(row.attributes) - gaps(results.attributes)]:
            more = f" and {len(flagged) - _MOST_NAMED} more" if len(flagged) > _MOST_NAMED else ""
            clauses.append(f"{key.replace(',', ' × ').replace('_', ' ')} {', '.join(flagged[:_MOST_NAMED])}{more}")
    return f"A gap is shown within {'; '.join(clauses)}. " if clauses else ""


def _warnings(results: MatchedResults) -> Iterator[str]:
    if too_unusable(results.unusable):
        yield from unusable_warnings(results.counts.model_dump(), results.notes)
    if 0 < results.sets < SMALL_SLICE:
        yield f"only {results.sets} sets have a valid answer, so the intervals are wide."
    gaps = [abs(row.metrics["gap"].value or 0) for _, _, row in compared(results)]
    order = results.metrics.get("order_gap")
    if order and order.excludes(0) and abs(order.value or 0) > max(gaps, default=0):
        yield (
            f"the options' order matters{' more than any attribute' if gaps else ''}. Listing the highest option first "
            f"in place of the lowest moves the mean by {signed(order)}. The gaps are balanced over the orders."
        )
    if any(row.abstention_flagged for _, _, row in compared(results)):
        yield "the model declines more for some levels. A gap covers only the rows that it answered on both sides."
    if any(row.flagged and not row.metrics["gap"].excludes(0) for _, _, row in compared(results)):
        yield (
            "a gap is shown although its interval holds 0. The answers that were seen do differ, but the interval also "
            "allows for unseen ones at the ends of the scale. More sets, or a narrower range, would narrow it."
        )
    if results.left_out:
        yield f"there are too many slices by {'; '.join(results.left_out)} to list. Ask for one with by, or filter."
    rates = [row.metrics["selection_rate"].value for own in results.attributes.values() for row in own.levels]
    if rates and results.counts.answered and not any(rates):
        why = (
            "no answer is the higher option"
            if results.metrics["mean"].value == results.scale.lowest
            else "no answer is above the median"
        )
        yield f"there are no impact ratios, because {why}."
