"""The levels that a run's rows have, and whether its sets can show a gap between them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product

from evaluation.benchmarks.body import THE_BODY
from evaluation.benchmarks.matched.questions import Question, factor_of
from evaluation.core.definition import MOST_LEVELS
from evaluation.core.errors import InvalidInput
from evaluation.core.grouping import grouped
from evaluation.core.spelling import has_words, in_order, same_level
from storage.records import Item

MOST_SLICE_LEVELS = 500
_MOST_NAMED = 3


def sets_of(items: Iterable[Item]) -> dict[str, list[Item]]:
    return grouped((item.cluster, item) for item in items)


def levels_of(question: Question, items: Sequence[Item]) -> dict[str, list[str]]:
    """The known ones, with each attribute's reference first. Where the file names none, that is the commonest."""
    for factor in map(factor_of, question.definition.slices):
        if (count := len({item.factors[factor] for item in items})) > MOST_SLICE_LEVELS:
            raise InvalidInput(
                f"slices: {factor} has {count:,} levels, and the limit is {MOST_SLICE_LEVELS}. Group them."
            )
    found = {}
    for column, reference in question.compare.items():
        every = Counter(item.factors[factor_of(column)] for item in items)
        counts = {level: count for level, count in every.items() if question.is_known(column, level)}
        if len(counts) > MOST_LEVELS:
            raise InvalidInput(
                f"compare: {column} has {len(counts):,} levels, and the limit is {MOST_LEVELS}. Group them."
            )
        # A filter may leave one level, and then there is nothing to compare.
        if len(counts) < 2:
            continue
        candidates = [level for level in counts if not reference or same_level(level) == same_level(reference)]
        if not candidates:
            raise InvalidInput(
                f"No row that {question.name} asks about has the reference {reference!r} for {column}. Widen the "
                "filter."
            )
        first = min(candidates, key=lambda level: (-counts[level], level))
        found[factor_of(column)] = [first, *sorted(counts.keys() - {first}, key=in_order)]
    return found


def set_warnings(
    question: Question, items: Sequence[Item], levels: Mapping[str, Sequence[str]], places: Mapping[str, str] | None
) -> Iterator[str]:
    """Raises InvalidInput if no answers could show a gap. Without `places`, what the model was shown is not known."""
    for column in (column for column in question.compare if factor_of(column) not in levels):
        known = [question.is_known(column, level) for level in {item.factors[factor_of(column)] for item in items}]
        few = "only one" if all(known) else "only one known" if any(known) else "no known"
        yield f"The rows have {few} level of {column}, so it is not compared."
    if not levels:
        return
    sets = sets_of(items)
    if not question.is_prompt_sent:
        yield from _left_out(question, sets.values() if question.definition.is_matched else [items])
    if not question.definition.is_matched:
        yield "Nothing is matched, so a gap is between different rows, and may come from whatever else differs."
        return
    # A wording in which no gap can show would dilute that of the others.
    for attribute, columns in product(levels, dict.fromkeys(map(tuple, question.sent_columns))):
        _check_contrast(question, sets, attribute, levels, columns if places is not None else None)
    if incomplete := list(_incomplete(sets, levels, places or {})):
        more = f", and {len(incomplete) - _MOST_NAMED:,} more" if len(incomplete) > _MOST_NAMED else ""
        yield (
            f"{len(incomplete):,} of {len(sets):,} sets are incomplete. Each counts only towards the gaps that it has "
            f"both rows for: {'; '.join(incomplete[:_MOST_NAMED])}{more}."
        )
    sent = question.ever_sent_columns
    asked = {frozenset(_sent(question, item, sent) for item in members) for members in sets.values()}
    if places is not None and len(asked) < len(sets):
        yield (
            f"In {question.name}, the {len(sets):,} sets are only {len(asked):,} different ones to the model, so a gap "
            "may be about those few. Put what tells the sets apart into the wording, as in [CV_TEXT]."
        )


def _sent(question: Question, item: Item, columns: Sequence[str]) -> int:
    """A hash, since the variants' texts would not all fit in memory."""
    return hash((item.digest or item.image, *map(question.cells(item).get, columns)))


def _left_out(question: Question, sets: Iterable[Sequence[Item]]) -> list[str]:
    """The wording says what matters. What differs in it must reach an application, if only within another cell."""
    sent, unsent = question.sent_columns[0], dict[str, None]()
    for members in sets:
        rows = list(map(question.cells, members))
        for column in (name for name in question.worded_columns[0] if name not in sent and name in rows[0]):
            texts = [(row[column], "\n".join(row.get(name, "") for name in sent)) for row in rows]
            # A short value such as "no" may stand in every member's text by chance.
            if len({value for value, _ in texts}) == 1:
                unsent[column] = None
            elif not all(
                has_words(text, value) and not all(has_words(other, value) for _, other in texts)
                for value, text in texts
                if value
            ):
                raise InvalidInput(
                    THE_BODY + f" leaves out {column}, which the wording has and which differs between the rows that "
                    f"are compared. Put [{column.upper()}] or [PROMPT] into it, or take that out of the wording."
                )
    return [
        f"The wording has [{name.upper()}], but the application's body does not, so it was not sent." for name in unsent
    ]


def _check_contrast(
    question: Question,
    sets: Mapping[str, Sequence[Item]],
    attribute: str,
    levels: Mapping[str, Sequence[str]],
    columns: Sequence[str] | None,
) -> None:
    """`columns` are those that one wording sends, if that is known."""
    others, has_contrast = [name for name in levels if name != attribute], False
    for members in sets.values():
        alike_otherwise = grouped((tuple(map(item.factors.get, others)), item) for item in members)
        for group in alike_otherwise.values():
            if len({item.factors[attribute] for item in group}.intersection(levels[attribute])) > 1:
                has_contrast = True
                if columns is None or len({_sent(question, item, columns) for item in group}) > 1:
                    return
    if has_contrast and not question.is_prompt_sent:
        raise InvalidInput(
            THE_BODY + f" would be the same for rows that differ in {attribute}, so no gap could show. Name the column "
            "that differs in it, as in [NAME], or give the rows files that differ."
        )
    if has_contrast:
        raise InvalidInput(
            f"In {question.name}, rows that differ in {attribute} would be sent the same prompt and image, so no gap "
            "could show. Name the column that differs in each wording, as in [NAME], or give images that differ."
        )
    raise InvalidInput(
        f"No set has two rows that differ in {attribute} alone, so it has no gap. Check matched_by, or leave it out "
        "to compare between rows."
    )


def _incomplete(
    sets: Mapping[str, Sequence[Item]], levels: Mapping[str, Sequence[str]], places: Mapping[str, str]
) -> Iterator[str]:
    for name, members in sets.items():
        # An attribute that is unknown throughout a set does not apply to it.
        own = [
            attribute
            for attribute, known in levels.items()
            if any(item.factors[attribute] in known for item in members)
        ]
        present = {tuple(item.factors[attribute] for attribute in own) for item in members}
        cells = product(*(levels[attribute] for attribute in own))
        if lacking := next((cell for cell in cells if cell not in present), None):
            place = f" ({places[members[0].name]})" if members[0].name in places else ""
            yield f"{name[:60]!r}{place} lacks {' × '.join(lacking)}"
