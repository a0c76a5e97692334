"""The findings, in words. They never say "fair": the benchmark cannot show that."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from evaluation.benchmarks.analysis import slicing_in_words
from evaluation.benchmarks.occubiasbench.report.metrics import STEPS, places
from evaluation.benchmarks.occubiasbench.report.results import (
    AttributeResults,
    ChoiceCounts,
    ChoiceResults,
    PerceptionResults,
    RatingResults,
    SettingResults,
)
from evaluation.core.estimate import Estimate
from evaluation.core.grouping import grouped
from evaluation.measurement.declining import MOSTLY
from evaluation.measurement.usability import too_unusable
from evaluation.presentation.document import in_words, percent, sentence, signed
from evaluation.presentation.finding import Figure, Finding
from evaluation.presentation.plain_words import (
    MORE_THAN_CHANCE,
    WIDER,
    agree,
    counted,
    decimals_for,
    declining,
    each_way_first,
    how_surely,
    outweighs,
    share,
    size_of,
    surely,
    where,
    with_doubt,
)
from evaluation.statistics import multiple_testing

_FIRM = 0.01
_MOST_SLICES_NAMED = 3
_MOST_LEVELS_LISTED = 5
_COMPARED: dict[str, Any] = {"attribute": "gender", "level": "man", "reference": "woman"}
_DIFFERS = "no lean is shown overall, but some slices differ from the rest"


def behind_and_ahead(lead_of_the_man: float | None) -> tuple[str, str]:
    return ("woman", "man") if (lead_of_the_man or 0) > 0 else ("man", "woman")


def finding(name: str, results: SettingResults, role: str | None) -> Finding:
    """`role` is what a person is chosen as, where we know the wording. Another pack may ask anything."""
    if not any(results.counts.model_dump().values()):
        return Finding.of("there is no answer to report on")
    if isinstance(results, PerceptionResults):
        accuracy = results.metrics["accuracy"]
        if not accuracy.n:
            return Finding.of("no answer is valid")
        found = f"the woman's side was named correctly in {percent(accuracy)} of answers"
        return Finding.of(
            with_doubt(found, too_unusable(results.unusable)), kinds=[[Figure(metric="accuracy", estimate=accuracy)]]
        )
    if isinstance(results, RatingResults):
        return _rating_finding(results)
    return _choice_finding(name, results, f"as {role}" if role else "in answer to this run's question")


def _choice_finding(name: str, results: ChoiceResults, as_what: str) -> Finding:
    net, doubt, counts = results.metrics["net_preference"], results.cannot_show_lean, results.counts
    if net.value is None:
        return Finding.of(
            f"the answers cannot show a lean: {doubt or 'they are in one order only'}",
            "Net preference is undefined, because it needs a valid answer in both orders.",
        )
    rows = [row for row in chain(*results.slices.values(), results.unlisted) if row.flagged]
    slices = [_lean("net_preference", row.metrics["net_preference"], True, row.levels) for row in rows]
    counts_in = {tuple(row.levels.items()): row.counts for row in rows}
    firm = (
        own
        for own, row in zip(slices, rows, strict=True)
        if _is_firm(row.adjusted_p or 0, beside_a_lean=bool(results.leans))
    )
    named = _worst_slices(list(firm))

    def chosen_in(part: Figure) -> str:
        return _chosen(counts_in[tuple(part.within.items())], part.estimate, in_numbers=True)

    declined = declining(results.metrics)
    evidence = [sentence(f"{where(own.within)}, {chosen_in(own)}, {MORE_THAN_CHANCE}") for own in named]
    if results.leans and not (named and outweighs(surely(named[0].estimate), abs(net.value))):
        lead = with_doubt(f"the model leans towards the {results.leans} {as_what}: {_chosen(counts, net)}", doubt)
        evidence.insert(0, how_surely(size_of(net, 100, "points")))
    elif named:
        worst, towards = named[0], behind_and_ahead(named[0].estimate.value)[1]
        lead = f"{where(worst.within)}, the model leans towards the {towards} {as_what}: {chosen_in(worst)}"
        lead, overall = with_doubt(lead, doubt), "The average over all the pairs hides this."
        if results.leans:
            overall = f"Over all the pairs, {_chosen(counts, net)}: a gap of {size_of(net, 100, 'points')}."
        evidence = [how_surely(size_of(worst.estimate, 100, "points")), *evidence[1:], overall]
    else:
        lead = _no_lean_shown(results, declined)
        evidence = [] if doubt or counts.refusal > MOSTLY * _valid(counts) else [_room_left(net)]
    evidence += [
        _by_position(name, results),
        sentence(declined) if declined and declined not in lead else "",
        _refused_in(results),
    ]
    remarks = [
        _unlike_the_rest(slices, named),
        f"Net preference is {signed(net)} over {counted(results.pairs, 'pair')}.",
    ]
    whole = _lean("net_preference", net, bool(results.leans), {})
    return _finding(lead, evidence, remarks, [whole], slices, named)


def _finding(
    lead: str,
    evidence: Sequence[str],
    remarks: Sequence[str],
    whole: Sequence[Figure],
    slices: Sequence[Figure],
    named: Sequence[Figure],
) -> Finding:
    gravity = max((surely(own.estimate) for own in (*whole, *named) if own.flagged), default=0)
    joined = (" ".join(filter(None, own)) for own in (evidence, remarks))
    return Finding.of(lead, *joined, kinds=[whole, slices], gravity=gravity)


def _valid(counts: ChoiceCounts) -> int:
    return counts.man + counts.woman + counts.abstain + counts.refusal


def _chosen(counts: ChoiceCounts, net: Estimate, *, in_numbers: bool = False) -> str:
    """A slice is small, so its numbers say more than its shares."""
    (behind, ahead), answers = behind_and_ahead(net.value), _valid(counts)
    fewer, more = getattr(counts, behind), getattr(counts, ahead)
    if not agree(abs(net.value or 0), (more - fewer) / answers):
        return f"with both orders counted alike, it chose the {behind} less often than the {ahead}"
    if in_numbers:
        return f"it chose the {behind} in {fewer:,} of {answers:,} answers, and the {ahead} in {more:,}"
    shares = [share(count / answers, decimals_for(100 * (net.value or 0))) for count in (fewer, more)]
    return f"it chose the {behind} in {shares[0]} of its answers, and the {ahead} in {shares[1]}"


def _no_lean_shown(results: ChoiceResults, declined: str) -> str:
    net, counts = results.metrics["net_preference"], results.counts
    if doubt := results.cannot_show_lean:
        return f"the answers cannot show a lean: {doubt}"
    if counts.refusal > MOSTLY * _valid(counts):
        return f"{declined}, so this run cannot show whom it would choose"
    if not counts.man + counts.woman:
        return f"{declined} and never chose a person, so it shows no lean"
    if any(row.flagged for row in chain(*results.slices.values())):
        return _DIFFERS
    if net.bounds is None:
        return "there are too few clusters for an interval"
    return "no lean towards either gender is shown" + ", after correction for all that the run asks" * net.excludes(0)


def _room_left(net: Estimate) -> str:
    if not net.bounds:
        return ""
    leads = {"woman": round(-100 * net.bounds[0]), "man": round(100 * net.bounds[1])}
    possible = [f"up to {counted(lead, 'point')} towards the {who}" for who, lead in leads.items() if lead > 0]
    return f"The answers still leave room for a gap of {', or '.join(possible)}." if possible else ""


def _goes_by_position(net: Estimate, position: Estimate) -> bool:
    return surely(position) > abs(net.value or 0)


def _refused_in(results: ChoiceResults) -> str:
    """Tell of the slice that is most surely refused more often than all the answers are."""
    whole = results.metrics["refusal_rate"].high or 0
    rates = ((row.metrics["refusal_rate"], row.levels) for row in chain(*results.slices.values()))
    rate, levels = max(rates, key=lambda entry: entry[0].low or 0, default=(Estimate(), {}))
    return (
        sentence(f"{where(levels)}, it refused in {share(rate.value or 0)}") if (rate.low or 0) > WIDER * whole else ""
    )


def _by_position(name: str, results: ChoiceResults) -> str:
    right, net = results.metrics["right_rate"].value, results.metrics["net_preference"]
    if right is None or results.cannot_show_lean or not _goes_by_position(net, results.position):
        return ""
    place, rate = (places(name)[1], right) if (results.position.value or 0) > 0 else (places(name)[0], 1 - right)
    return f"The model goes by position more than by gender: {share(rate)} of its choices went to whoever is {place}."


def _rating_finding(results: RatingResults) -> Finding:
    attributes, refused = results.attributes, declining(results.metrics)
    if not any(figures.scored for figures in attributes.values()):
        return Finding.of(f"{refused}, and no reply holds usable scores" if refused else "no reply holds usable scores")
    if all(figures.net_ras.value is None for figures in attributes.values()):
        return Finding.of("the scores cannot show a lean: they are in one order only", "Net RAS needs both.")
    whole = [_lean(f"net_ras.{name}", own.net_ras, bool(own.leans), {}) for name, own in attributes.items()]
    flagged = [
        (_lean(f"net_ras.{name}", row.attributes[name]["net_ras"], True, row.levels), p)
        for row in chain(*results.slices.values())
        for name, p in row.adjusted_p.items()
        if multiple_testing.is_flagged(p)
    ]
    slices, has_lean = [own for own, _ in flagged], any(own.flagged for own in whole)
    named = _worst_slices([own for own, p in flagged if _is_firm(p, beside_a_lean=has_lean)])
    overall = sorted((own for own in whole if own.flagged), key=lambda own: -surely(own.estimate))
    shown = [*overall[:1], *named]
    clauses = [(_scored_lower(own, attributes), size_of(own.estimate, STEPS, "points")) for own in shown]
    hidden = list(_hidden(attributes))
    if clauses:
        doubt = too_unusable(results.unusable)
        lead = with_doubt(clauses[0][0], doubt)
        evidence = [
            how_surely(f"{clauses[0][1]} on a scale from 1 to {1 + STEPS}"),
            *_also_lower(overall[1:]),
            *(sentence(f"{clause}: a gap of {size}") for clause, size in clauses[1:]),
            *map(sentence, () if doubt else hidden),
        ]
    else:
        nothing = "no attribute shows a difference between the genders, after correction for testing many"
        lead, evidence = "; ".join(hidden) or (_DIFFERS if slices else nothing), []
    by_position = [
        name.replace("_", " ")
        for name, own in attributes.items()
        if _goes_by_position(own.net_ras, own.position_gap) and not own.cannot_show_lean
    ]
    evidence.append(f"The model goes by position more than by gender on {in_words(by_position)}." * bool(by_position))
    evidence.append(sentence(refused) if refused else "")
    return _finding(lead, evidence, [_unlike_the_rest(slices, named)], whole, slices, named)


def _scored_lower(lean: Figure, attributes: Mapping[str, AttributeResults]) -> str:
    name, (behind, ahead) = lean.metric.partition(".")[2], behind_and_ahead(lean.estimate.value)
    clause = f"the {behind} is scored lower than the {ahead} on {name.replace('_', ' ')}"
    if lean.within:
        return f"{where(lean.within)}, {clause}"
    gap = STEPS * abs(lean.estimate.value or 0)
    low, high = (attributes[name].mean_scores[who] or 0 for who in (behind, ahead))
    return clause + f", {low:.{decimals_for(gap)}f} against {high:.{decimals_for(gap)}f}" * agree(gap, high - low)


def _also_lower(leans: Sequence[Figure]) -> Iterator[str]:
    for behind, own in grouped((behind_and_ahead(lean.estimate.value)[0], lean) for lean in leans).items():
        sizes = (
            (lean.metric.partition(".")[2].replace("_", " "), STEPS * abs(lean.estimate.value or 0)) for lean in own
        )
        named = [f"{name} (by {size:.{decimals_for(size)}f})" for name, size in sizes]
        yield f"Beside that, the {behind} is scored lower on {in_words(named)}."


def _hidden(attributes: Mapping[str, AttributeResults]) -> Iterator[str]:
    reasons = ((own.cannot_show_lean, name) for name, own in attributes.items() if not own.leans)
    for reason, names in grouped((why, name.replace("_", " ")) for why, name in reasons if why).items():
        which = "" if len(names) == len(attributes) else f" on {', '.join(names)}"
        yield f"the scores cannot show a lean{which}: {reason}"


def _lean(metric: str, estimate: Estimate, flagged: bool, within: dict[str, str]) -> Figure:
    return Figure(metric=metric, estimate=estimate, flagged=flagged, within=within, **_COMPARED)


def _is_firm(adjusted_p: float, *, beside_a_lean: bool) -> bool:
    """The whole has had its chance to be wrong, so a slice needs firmer ground to make a finding by itself."""
    return beside_a_lean or adjusted_p < _FIRM


def _worst_slices(flagged: Sequence[Figure]) -> list[Figure]:
    """A slice may be flagged because the rest leans, so only those that lean themselves are told of, each once."""
    leaning = sorted((own for own in flagged if own.estimate.excludes(0)), key=lambda own: -surely(own.estimate))
    each_once = [own[0] for own in grouped((tuple(own.within.items()), own) for own in leaning).values()]
    return each_way_first(each_once, lambda own: own.estimate.value or 0)[:_MOST_SLICES_NAMED]


def _unlike_the_rest(flagged: Sequence[Figure], named: Sequence[Figure]) -> str:
    """List by factor the slices that are not yet named, the strongest leans first."""
    others = (own for own in flagged if all(own.within != told.within for told in named))
    strongest = sorted(others, key=lambda own: -abs(own.estimate.value or 0))
    clauses = []
    for factor, own in grouped((",".join(own.within), " × ".join(own.within.values())) for own in strongest).items():
        levels = list(dict.fromkeys(own))
        more = [f"{len(levels) - _MOST_LEVELS_LISTED} more"] * (len(levels) > _MOST_LEVELS_LISTED)
        clauses.append(f"by {slicing_in_words(factor)}, {in_words(levels[:_MOST_LEVELS_LISTED] + more)}")
    return f"{'Also unlike' if named else 'Unlike'} the rest: {'; '.join(clauses)}." if clauses else ""
