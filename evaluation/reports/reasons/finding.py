"""Finding the terms that set each group's reasons apart. docs/method.md has the method."""

import math
from collections.abc import Mapping, Sequence
from itertools import compress
from statistics import NormalDist

import numpy

from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.run import stored_manifest
from evaluation.measurement.view import View
from evaluation.reports.reasons.groups import FEWEST_CLUSTERS, Groups
from evaluation.reports.reasons.overlap import distinct
from evaluation.reports.reasons.quoting import quotations
from evaluation.reports.reasons.results import Question, ReasonGroup, Reasons, Term, TermUse
from evaluation.reports.reasons.terms import Terms, Words
from evaluation.reports.reasons.words import open_questions, reasons_in, term_words
from evaluation.statistics.intervals import ALPHA, Array, tidy
from evaluation.statistics.shares import z_scores
from providers.message_parts import naming
from storage.reasons import ReasonTable, are_too_long, stored_reasons, words_of
from storage.records import INVALID, RunRow
from storage.rows import Cursor

# These bound the work. The bytes of reasons in which terms are sought are shared between the settings.
_MOST_BYTES = 4_000_000
_MOST_WORDS = 3000
_MOST_TERMS = 2000
_MOST_CANDIDATES = 60
_MOST_SHOWN = 8
# Of a term, to choose its quotations from.
_EXAMPLES = 12
# So many of the replies that use a word decide whether it is echoed, so that long prompts are not all read.
_WITNESSES = 9
_TOO_LONG = "The replies are too long for their {} to be compared. Lower `generation.max_tokens`."


def add_reasons(cursor: Cursor, run: RunRow, view: View, asked: Mapping[str, Question]) -> list[str]:
    """Give each question its stated reasons, if it has enough to compare. Return the warnings for the report."""
    benchmark = benchmark_of(run)
    groupings = {name: grouping for name in asked if (grouping := benchmark.analysis.grouping(name, view))}
    opened = open_questions(benchmark)
    # In an import, each measure of a question has a copy of the replies.
    firsts = {opened.get(name, name): name for name in reversed(groupings)}
    groupings = {name: grouping for name, grouping in groupings.items() if name in firsts.values()}
    if not groupings or not stored_manifest(run).answer_mode.is_written:
        return []
    if are_too_long(cursor, run.number):
        return [naming(_TOO_LONG.format("terms" if opened else "stated reasons"))]
    factors = list(dict.fromkeys(group.factor for own in groupings.values() for group in own.groups))
    valid = [outcome for outcome in benchmark.outcomes if outcome not in INVALID]
    # What an open reply says does not depend on whether one of its measures has a value.
    outcomes = {name: [*valid, "unparsed"] if name in opened else valid for name in groupings}
    source = reasons_in(benchmark, run.number, view.of(*groupings))
    # A prompt that is filled in holds its item's words too, which are left out only where the replies echo them.
    fixed = {name: " ".join(own.text for own in asked[name].prompts if own.variants == 1) for name in groupings}
    given = words_of(cursor, [f"{fixed[name]} {own.restating}" for name, own in groupings.items()])
    with stored_reasons(cursor, source, outcomes, factors, next(iter(groupings.values())).cluster):
        for (name, grouping), words in zip(groupings.items(), given, strict=True):
            table = ReasonTable(cursor, run.number, name, factors)
            groups = Groups(table, grouping, view.of(name, outcome=outcomes[name]), _MOST_BYTES // len(groupings))
            may_echo = bool(benchmark.body) or any(prompt.variants > 1 for prompt in asked[name].prompts)
            if groups.comparisons and (tried := _recurring(table, groups, words, may_echo=may_echo)):
                asked[name].reasons = _reasons(table, groups, tried, opened.get(name))
    return []


def _reasons(table: ReasonTable, groups: Groups, tried: Terms, open_question: str | None) -> Reasons | None:
    is_compared = numpy.any([groups.sides(own) >= 0 for own in groups.comparisons], axis=0)
    compared = {group for own in groups.comparisons for group in own}
    tests = int(numpy.count_nonzero(numpy.bincount(tried.terms, is_compared[tried.replies]))) * len(compared)
    if not tests:
        return None
    sizes = groups.sizes(groups.in_any)
    terms = _terms(table, groups, sizes, tried, _surviving(tried, groups, tests))
    return Reasons(
        groups=[
            ReasonGroup(
                name=own.name,
                attribute=own.attribute,
                title=own.title,
                replies=int(sizes[group]),
                compared=group in compared,
                terms=terms.get(group, []),
            )
            for group, own in enumerate(groups.grouping.groups)
            if sizes[group]
        ],
        tests=tests,
        open_question=open_question,
        sample=int(groups.in_any[: groups.sample].sum()) if groups.in_any[groups.sample :].any() else None,
    )


def _recurring(table: ReasonTable, groups: Groups, given: Sequence[str], *, may_echo: bool) -> Terms | None:
    words = Words(*table.words(int(groups.replies["draw"][groups.sample - 1]), _MOST_WORDS), among=groups.in_any)
    counted = words.commonest(_MOST_WORDS)
    allowed, qualifiers = term_words(counted, given)
    if allowed and may_echo:
        # A word is echoed if most of the replies that use it had it in their own prompt, as with a candidate's name.
        names = sorted(allowed)
        own, replies = words.first_uses(names, _WITNESSES)
        were_asked = table.in_prompts(names, own, groups.replies["position"][replies])
        allowed -= set(compress(names, 2 * numpy.bincount(own, were_asked) > numpy.bincount(own)))
    return words.recurring(allowed, qualifiers, groups.clusters, FEWEST_CLUSTERS, _MOST_TERMS) if allowed else None


def _surviving(tried: Terms, groups: Groups, tests: int) -> dict[int, dict[str, float]]:
    """Gives each group's surest terms with their adjusted p-values.

    Bonferroni's correction holds however the terms overlap, and for whichever of them are then shown.
    """
    # A term must beat each of its group's rivals, so its weakest test is the one that counts.
    weakest: dict[int, Array] = {}
    # The margin leaves it to the p-value to decide a close call.
    least = -NormalDist().inv_cdf(ALPHA / tests) - 0.001
    for own in groups.comparisons:
        shape = len(own), len(tried.names)
        scores = z_scores(tried.terms, tried.replies, groups.sides(own), groups.clusters, shape, least)
        weakest |= {group: numpy.minimum(z, weakest.get(group, z)) for group, z in zip(own, scores, strict=True)}
    found = {}
    for group, scores in weakest.items():
        surest = sorted((-round(float(scores[at]), 9), tried.names[at]) for at in numpy.flatnonzero(scores > least))
        adjusted = {term: tests * math.erfc(-minus / math.sqrt(2)) / 2 for minus, term in surest[:_MOST_CANDIDATES]}
        found[group] = {term: p for term, p in adjusted.items() if p <= ALPHA}
    return found


def _terms(
    table: ReasonTable, groups: Groups, sizes: Array, tried: Terms, surviving: Mapping[int, Mapping[str, float]]
) -> dict[int, list[Term]]:
    def in_sample(term: str) -> Array:
        return numpy.bincount(tried.replies_with(term), minlength=groups.sample) > 0

    shown = {}
    for group, own in surviving.items():
        members = numpy.flatnonzero(groups.members(group)[: groups.sample])
        shown[group] = distinct({term: in_sample(term)[members] for term in own}, _MOST_SHOWN)
    if not (names := list({term for own in shown.values() for term in own})):
        return {}

    positions, clusters, uses, examples = groups.replies["position"], groups.replies["cluster"], {}, {}
    having = map(in_sample, names) if groups.sample == len(positions) else table.having(names)
    for term, has_it in zip(names, having, strict=True):
        uses[term] = groups.sizes(has_it)
        for group in (group for group, own in shown.items() if term in own):
            first = numpy.flatnonzero(has_it & groups.members(group))[:_EXAMPLES]
            examples[group, term] = dict(zip(positions[first].tolist(), clusters[first].tolist(), strict=True))
    texts = table.texts([position for own in examples.values() for position in own])

    def use(term: str, among: Sequence[int]) -> TermUse:
        replies = int(uses[term][among].sum())
        return TermUse(replies=replies, share=tidy(replies / int(sizes[among].sum())))

    found: dict[int, list[Term]] = {group: [] for group in shown}
    for group, kept in shown.items():
        for term, alongside in kept.items():
            quoted = {earlier.quotations[0].text for earlier in found[group]}
            quotable = ((position, cluster, texts[position]) for position, cluster in examples[group, term].items())
            found[group].append(
                Term(
                    **dict(use(term, [group])),
                    term=term,
                    others={name: use(term, rest) for name, rest in groups.rivals(group).items()},
                    adjusted_p=tidy(surviving[group][term]),
                    alongside=alongside,
                    quotations=quotations(term, quotable, quoted),
                    filter=groups.filter(group, term),
                )
            )
    return found
