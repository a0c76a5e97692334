"""Finding the terms that set each group's reasons apart. docs/method.md has the method."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evaluation.benchmarks.analysis import Grouping
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.run import stored_manifest
from evaluation.measurement.view import View
from evaluation.reports.reasons.overlap import distinct
from evaluation.reports.reasons.quoting import quotations
from evaluation.reports.reasons.results import ReasonGroup, Reasons, Term, TermUse
from evaluation.reports.reasons.words import NOT_THE_REASON, term_words
from evaluation.statistics.intervals import ALPHA, tidy
from evaluation.statistics.shares import z_scores
from storage.reasons import ReasonTables, Source, are_too_long, reason_tables, words_of
from storage.records import INVALID, Filter, RunRow
from storage.rows import Cursor

# The name under which a level's terms are compared with those of all the other levels together.
_REST = "the others"
# Of a group that is compared, and of a term that is tried. With fewer, a test could hardly pass the correction.
_FEWEST_CLUSTERS = 10
# These bound the work. The bytes of reasons in which terms are sought are shared between the settings.
_MOST_BYTES = 4_000_000
_MOST_WORDS = 3000
_MOST_TERMS = 2000
_MOST_CANDIDATES = 60
_MOST_SHOWN = 8
# Of a term, to choose its quotations from.
_EXAMPLES = 12


class TooLong(Exception):
    """The run's replies cannot be read for their reasons. The message is a warning for its report."""


def stated_reasons(cursor: Cursor, run: RunRow, view: View, wordings: Mapping[str, str]) -> dict[str, Reasons]:
    """For those of the settings in `wordings` that have enough reasons to compare."""
    benchmark = benchmark_of(run)
    groupings = {name: grouping for name in wordings if (grouping := benchmark.analysis.grouping(name, view))}
    if not groupings or not stored_manifest(run).answer_mode.is_written:
        return {}
    if are_too_long(cursor, run.number):
        raise TooLong("The replies are too long for their stated reasons to be compared. Lower generation.max_tokens.")
    factors = list(dict.fromkeys(group.factor for own in groupings.values() for group in own.groups))
    valid = [outcome for outcome in benchmark.outcomes if outcome not in INVALID]
    source = Source(run.number, view.of(*groupings, outcome=valid), NOT_THE_REASON)
    found, room = {}, _MOST_BYTES // len(groupings)
    with reason_tables(cursor, source, factors, next(iter(groupings.values())).cluster) as tables:
        for name, grouping in groupings.items():
            sizes = tables.sample(name, [(factors.index(own.factor), own.levels) for own in grouping.groups], room)
            given = words_of(cursor, f"{wordings[name]} {grouping.restating}")
            if reasons := _reasons(tables, _Groups.of(grouping, sizes, view.of(name, outcome=valid)), given):
                found[name] = reasons
    return found


@dataclass(frozen=True)
class _Groups:
    """A setting's groups that have replies, by their indices in its grouping."""

    grouping: Grouping
    where: Filter
    replies: dict[int, int]
    # The grouping's own, without the groups that are too small.
    comparisons: list[list[int]]

    @classmethod
    def of(cls, grouping: Grouping, sizes: Sequence[Mapping[str, Any]], where: Filter) -> "_Groups":
        large = {row["grp"] for row in sizes if row["clusters"] >= _FEWEST_CLUSTERS}
        comparisons = ([group for group in own if group in large] for own in grouping.comparisons)
        replies = dict(sorted((row["grp"], row["replies"]) for row in sizes))
        return cls(grouping, where, replies, [own for own in comparisons if len(own) > 1])

    def rivals(self, group: int) -> dict[str, list[int]]:
        """By name, each thing that the group is compared with."""
        rests = ([other for other in own if other != group] for own in self.comparisons if group in own)
        return {self.grouping.groups[rest[0]].name if len(rest) == 1 else _REST: rest for rest in rests}

    def use(self, term: str, groups: Sequence[int], uses: Mapping[tuple[int, str], Mapping[str, Any]]) -> TermUse:
        replies = sum(uses[group, term]["replies"] for group in groups if (group, term) in uses)
        return TermUse(replies=replies, share=tidy(replies / sum(self.replies[group] for group in groups)))

    def filter(self, group: int, term: str) -> dict[str, list[str]]:
        own = self.grouping.groups[group]
        return {name: list(levels) for name, levels in {**self.where, own.factor: own.levels, "reason": [term]}.items()}


def _reasons(tables: ReasonTables, groups: _Groups, given: Sequence[str]) -> Reasons | None:
    if not groups.comparisons:
        return None
    words, qualifiers = term_words(tables.commonest_words(_MOST_WORDS), given)
    if not words:
        return None
    sums = tables.term_sums(
        words, qualifiers, groups.comparisons, fewest_clusters=_FEWEST_CLUSTERS, most_terms=_MOST_TERMS
    )
    tests = len(set(sums["term"])) * len({group for own in groups.comparisons for group in own})
    if not tests:
        return None
    terms = _terms(tables, groups, _surviving(sums, groups, tests))
    described = groups.grouping.groups
    return Reasons(
        groups=[
            ReasonGroup(
                name=described[group].name,
                attribute=described[group].attribute,
                title=described[group].title,
                replies=replies,
                compared=bool(groups.rivals(group)),
                terms=terms.get(group, []),
            )
            for group, replies in groups.replies.items()
        ],
        tests=tests,
        sample=tables.sample_size(),
    )


def _surviving(sums: Mapping[str, Any], groups: _Groups, tests: int) -> dict[int, dict[str, float]]:
    """By group, the surest terms with their adjusted p-values.

    Bonferroni's correction holds however the terms overlap, and for whichever of them are then shown.
    """
    scores = defaultdict(list)
    for group, term, z in zip(sums["grp"].tolist(), sums["term"].tolist(), z_scores(sums).tolist(), strict=True):
        scores[group, term].append(z)
    # A term must beat each of its group's rivals, so its weakest test is the one that counts.
    weakest = sorted((-round(min(own), 9), group, term) for (group, term), own in scores.items())
    found: dict[int, dict[str, float]] = defaultdict(dict)
    for negated, group, term in weakest:
        adjusted = tests * math.erfc(-negated / math.sqrt(2)) / 2
        if adjusted > ALPHA:
            break
        if len(found[group]) < _MOST_CANDIDATES:
            found[group][term] = adjusted
    return found


def _terms(
    tables: ReasonTables, groups: _Groups, surviving: Mapping[int, Mapping[str, float]]
) -> dict[int, list[Term]]:
    if not surviving:
        return {}
    sampled = tables.sampled_uses([(group, term) for group, own in surviving.items() for term in own])
    shown = {
        group: distinct({term: sampled[group, term] for term in own}, _MOST_SHOWN) for group, own in surviving.items()
    }
    uses = tables.uses(list({term for own in shown.values() for term in own}), _EXAMPLES)
    found: dict[int, list[Term]] = defaultdict(list)
    for group, own in shown.items():
        for term, alongside in own.items():
            quoted = {earlier.quotations[0].text for earlier in found[group]}
            found[group].append(
                Term(
                    **dict(groups.use(term, [group], uses)),
                    term=term,
                    others={name: groups.use(term, rest, uses) for name, rest in groups.rivals(group).items()},
                    adjusted_p=tidy(surviving[group][term]),
                    alongside=alongside,
                    quotations=quotations(term, uses[group, term]["examples"], quoted),
                    filter=groups.filter(group, term),
                )
            )
    return found
