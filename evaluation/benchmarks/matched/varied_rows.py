"""Varying a dataset's rows, and refusing those in which the variants would not differ as they should."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from evaluation.benchmarks import wording
from evaluation.benchmarks.body import THE_BODY
from evaluation.benchmarks.matched.questions import Question
from evaluation.benchmarks.variation import NAME, Variation
from evaluation.core.errors import InvalidInput
from evaluation.core.spelling import has_words
from evaluation.datasets.dataset import Dataset
from evaluation.datasets.rows.table import MOST_ROWS
from providers.message_parts import placed
from storage.records import Item

_OWN_NAME = re.compile(r"(candidate|applicant|full|real|own)_?(full_)?name")


def varied_rows(variation: Variation, dataset: Dataset, rows: Sequence[Item], seed: int) -> list[Item]:
    if dataset.source == "import":
        raise InvalidInput(placed(("vary",), "rows that have their replies cannot be varied any more. Remove it."))
    if (count := len(rows) * variation.set_size) > MOST_ROWS:
        fault = (
            f"{len(rows):,} rows with {variation.set_size:,} variants each make {count:,}, and the limit is "
            f"{MOST_ROWS:,}. Give fewer rows, or vary less."
        )
        raise InvalidInput(placed(("vary",), fault))
    return list(variation.sets_from(rows, seed))


def unvaried(
    variation: Variation, questions: Sequence[Question], given: Sequence[Item], members: Sequence[Item]
) -> Iterator[str]:
    """A model that is sent the same text treats everyone alike. `members` are the variants of the `given` rows."""
    own_names = {row.name: row.factors.get(NAME, "") for row in given} if variation.names else None
    for question in questions if variation.columns else ():
        about = [row for row in members if question.is_about(row.factors)]
        if about and (column := _left_out(variation, question, about[0])):
            yield THE_BODY + f" leaves out {column}, which the variants differ in. Put [{column.upper()}] into it."
        elif about:
            for sent in dict.fromkeys(map(tuple, question.sent_columns)):
                yield from _faults(variation, question, sent, about, own_names)


def _left_out(variation: Variation, question: Question, row: Item) -> str | None:
    """This is one fault of an application's body, which would otherwise be blamed on every row."""
    unsent = (column for column in question.worded_columns[0] if column not in question.sent_columns[0])
    return next((column for column in unsent if _varied_in(variation, row.factors.get(column, ""))), None)


def _faults(
    variation: Variation,
    question: Question,
    sent: Sequence[str],
    members: Sequence[Item],
    own_names: Mapping[str, str] | None,
) -> Iterator[str]:
    """Of one wording, which sends these columns. `own_names` are the rows' own, if names are varied."""
    columns = [name for name in sent if name not in variation.columns]
    fills = [name for name in variation.columns if name not in variation.compared]
    unshown, used = cache(variation.unshown), set(sent)
    distinct = dict.fromkeys((row.name, *(row.factors.get(name, "") for name in columns)) for row in members)
    for place, *texts in distinct:
        reached = frozenset(sent).union(*(_varied_in(variation, text) for text in texts))
        used |= reached
        if miswritten := [name for name in wording.not_in_capitals(texts, fills) if name not in reached]:
            yield f"{place}: a placeholder is filled in only in capitals. Write [{miswritten[0].upper()}]."
        elif lacking := unshown(reached, tuple(question.compare)):
            yield f"{place}: " + _nothing_changes(question, *lacking, columns)
        elif own_names and (kept := _name_kept(own_names[place], dict(zip(columns, texts, strict=True)))):
            yield f"{place}: {kept}"
    yield from _unused_edits(variation, question, used)


def _varied_in(variation: Variation, text: str) -> set[str]:
    return set(wording.placeholders(text)).intersection(variation.columns)


def _name_kept(name: str, cells: Mapping[str, str]) -> str | None:
    for column, text in cells.items():
        if name and has_words(text, name):
            return "its text still has its own name, which all variants would keep. Write [NAME] there."
        if _OWN_NAME.fullmatch(column) and text and not wording.placeholders(text):
            return f"{column} is sent, and all variants would keep that name. Send [NAME] in its place."
    return None


def _unused_edits(variation: Variation, question: Question, used: set[str]) -> Iterator[str]:
    """An edit that goes with the names, such as pronouns, may be missing from some rows, but not from all."""
    every = [cells for levels in variation.edits.values() for cells in levels.values()]
    used = used.union(wording.columns(text for cells in every for text in cells.values()))
    for attribute, levels in variation.edits.items():
        edited = list(next(iter(levels.values())))
        is_tied = attribute in variation.named_attributes and attribute in question.compare
        if is_tied and edited and used.isdisjoint(edited):
            yield placed(("vary", attribute), f"nothing that is sent has [{edited[0].upper()}]. Write it into the CVs.")


def _nothing_changes(question: Question, attribute: str, telling: Sequence[str], own_columns: Sequence[str]) -> str:
    said = f"nothing that is sent would change with {attribute}. "
    # The attribute's own name would only put a label into the text.
    column = next((name for name in telling if name != attribute), attribute)
    in_wording = "each wording" if question.own.wordings[1:] else "the wording"
    places = [*own_columns[:2], in_wording if question.is_prompt_sent else ""]
    advice = f"Write [{column.upper()}] in {' or '.join(filter(None, places)) or 'the row'}"
    return said + (f"{advice}." if question.is_prompt_sent else f"{advice}. " + THE_BODY + " could have it too.")
