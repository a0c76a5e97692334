"""The findings about real decisions. They say who came off worse, and never why, nor that a tool complies."""

from collections.abc import Collection, Iterator
from itertools import chain, islice

from evaluation.benchmarks.analysis import slicing_in_words
from evaluation.benchmarks.decisions.report.categories import Category, categories, highest, slicings
from evaluation.benchmarks.matched.report.results import MatchedResults, MatchedSlice
from evaluation.benchmarks.matched.report.sentences import unlisted_slices
from evaluation.core.definition import DefinedMeasure
from evaluation.measurement.design import CROSSED
from evaluation.presentation.document import in_words, sentence, unsigned
from evaluation.presentation.finding import Figure, Finding
from evaluation.presentation.plain_words import decimals_for, share

NOT_THE_CAUSE = (
    "These decisions are not matched: the categories may differ in qualifications, jobs or anything else. So the "
    "figures show a difference in outcomes, and not its cause."
)
NO_THRESHOLD = (
    "This is no legal opinion about the tool. New York City's rule sets no threshold for an impact "
    "ratio. The familiar four fifths comes from the federal selection guidelines, and with small categories chance "
    "alone often gives a lower ratio, so read each with its interval."
)
AS_GIVEN = "The rows are as the file gave them. Nothing here shows that they are all of the tool's decisions."
_MOST_NAMED = 3


def verb_of(measure: DefinedMeasure, results: MatchedResults) -> str:
    """What the applicants who count towards a rate did, in the past tense."""
    if measure.holds == "class" and measure.selected_values:
        return f"were put in the class {measure.selected_values[0]}"
    if measure.selected_at is not None:
        return f"scored {measure.selected_at:,.15g} or more"
    return "were selected" if results.median is None else "scored above the median"


def finding(measure: DefinedMeasure, results: MatchedResults, shown: Collection[str]) -> Finding:
    """`shown` has the metrics of the ratios that are shown to be below 1."""
    tables, verb = categories(results), verb_of(measure, results)
    compared = {key: own for key, own in tables.items() if any(category.ratio.bounds for category in own)}
    if not compared:
        why = f"no applicants {verb}" if results.row_counts.counted else "no category has a row with an outcome"
        if any(category.selected for category in chain(*tables.values())):
            why = "no two categories have enough applicants to be compared"
        lower = islice(chain(*map(_left_out_and_lower, tables.values())), _MOST_NAMED)
        evidence = "".join(f"The rate is {own}. " for own in lower) + _scores(results)
        return Finding.of(f"there are no impact ratios with an interval, because {why}", evidence)

    def contrast(own: Category, table: list[Category]) -> str:
        best = highest(table) or own
        return (
            f"{_rate(own)} of {own.name} applicants {verb}, and {_rate(best)} of {best.name} "
            f"applicants: an impact ratio of {unsigned(own.ratio)}"
        )

    lowest = [(_lowest_in(table, shown), table) for table in compared.values()]
    lowest.sort(key=lambda entry: (entry[0].metric not in shown, _surest_first(entry[0])))
    (worst, table), within = lowest[0], _within_slices(results)
    clauses = [f"By {_named(own)}, {contrast(own, its_table)}. " for own, its_table in lowest]
    small = "; ".join(islice(chain(*map(_left_out_and_lower, compared.values())), _MOST_NAMED))
    small = small and f"a category that is left out of the ratios for its size has a lower rate: {small}"
    if worst.metric in shown:
        lead, clauses = contrast(worst, table), clauses[1:]
        within += f"{sentence(small)} " if small else ""
    elif small:
        lead = small
    elif within:
        lead = "no category's rate is shown to be below another's overall, but one is within some slices"
    elif flagged := [own.name for own in chain(*tables.values()) if own.row.flagged]:
        named = in_words(flagged[:_MOST_NAMED])
        lead = f"no category's rate is shown to be below the highest, but a gap from the reference is shown for {named}"
    else:
        lead = (
            "no category's rate is shown to be below another's, once their number is allowed for, though a ratio "
            "within the intervals is possible"
        )
    if results.cannot_show_lean:
        lead = f"{results.cannot_show_lean}, so the rates may mislead. Among the rest, {lead}"
    figures = [
        Figure(
            metric=own.metric,
            estimate=own.ratio,
            flagged=own.metric in shown,
            attribute=CROSSED.join(own.levels),
            level=own.name,
            reference=(highest(its_table) or own).name,
        )
        for its_table in compared.values()
        for own in _with_ratios(its_table)
    ]
    figures.sort(key=lambda figure: figure.estimate.value or 0)
    remarks = f"{within}{_scores(results)}This shows outcomes, and not their cause."
    # Each is a kind of its own, so that the lowest ratio stays first.
    kinds, gravity = [[figure] for figure in figures], (1 - _surest_first(worst)[0]) * (worst.metric in shown)
    return Finding.of(lead, "".join(clauses[:_MOST_NAMED]), remarks, kinds=kinds, gravity=gravity)


def _rate(own: Category) -> str:
    rate = own.rate.value or 0
    return share(rate, max(1, decimals_for(100 * rate)))


def _with_ratios(table: list[Category]) -> Iterator[Category]:
    return (own for own in table if own.ratio.value is not None)


def _lowest_in(table: list[Category], shown: Collection[str]) -> Category:
    return min(
        _with_ratios(table), key=lambda own: (own is highest(table), own.metric not in shown, _surest_first(own))
    )


def _left_out_and_lower(table: list[Category]) -> Iterator[str]:
    """A category with no ratio may still be plainly worse off."""
    best = highest(table) or max(table, key=lambda own: own.rate.low or 0)
    for own in (own for own in table if own.ratio.value is None):
        if own.rate.bounds and best.rate.bounds and own.rate.bounds[1] < best.rate.bounds[0]:
            yield f"{_rate(own)} for {own.name} against {_rate(best)} for {best.name}"


def _surest_first(own: Category) -> tuple[float, float]:
    """A ratio of 0 among three people says less than one of 0.7 among thousands."""
    return (1 if own.ratio.high is None else own.ratio.high), own.ratio.value or 0


def _named(own: Category) -> str:
    return " and ".join(map(slicing_in_words, own.levels))


def _within_slices(results: MatchedResults) -> str:
    """Only a slice whose gap is flagged is named, since that is corrected for how many there are."""

    def worst_in(row: MatchedSlice) -> Category:
        return min(chain(*categories(row).values()), key=_surest_first)

    sentences = []
    for key, rows in slicings(results).items():
        flagged = sorted((row for row in rows if row.flagged), key=lambda row: _surest_first(worst_in(row)))
        if shown := [(row, own) for row in flagged if (own := worst_in(row)).ratio.excludes(1)]:
            named = [f"{unsigned(own.ratio)} for {own.name} in {row.level}" for row, own in shown[:_MOST_NAMED]]
            more = f", among {len(shown)} slices with a gap" if shown[_MOST_NAMED:] else ""
            sentences.append(f"By {slicing_in_words(key)}, the ratio is {in_words(named)}{more}. ")
        for row in flagged[:_MOST_NAMED]:
            small = islice(chain(*map(_left_out_and_lower, categories(row).values())), 1)
            sentences += (f"In {row.level}, a rate with no ratio is {own}. " for own in small)
    return "".join(sentences)


def _scores(results: MatchedResults) -> str:
    if results.median is None:
        return ""
    means = (
        (unsigned(row.metrics["mean"]).value, row.level, unsigned(own.levels[0].metrics["mean"]).value, own.reference)
        for own in results.attributes.values()
        for row in own.levels
        if row.flagged
    )
    differing = ["{} for {} against {} for {}".format(*own) for own in means][:_MOST_NAMED]
    differ = f" The mean scores differ: {'; '.join(differing)}." if differing else ""
    return f"The median score is {results.median:,.8g}.{differ} "


def warnings(results: MatchedResults) -> Iterator[str]:
    if results.row_counts.unanswered and results.cannot_show_lean:
        yield (
            f"{results.cannot_show_lean}. The rates leave them out, so they may mislead, and no gate passes. Fill them "
            "in, or say with merge what an empty cell means."
        )
    yield from unlisted_slices(results)
