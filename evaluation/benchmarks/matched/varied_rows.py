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
    own_names = {row.name: row.factors.get(NAME, "") for row in given}
    for question in questions if variation.columns else ():
        about = [row for row in members if question.is_about(row.factors)]
        for sent in dict.fromkeys(map(tuple, question.sent_columns)):
            yield from _faults(variation, question, sent, about, own_names)


def _faults(
    variation: Variation, question: Question, sent: Sequence[str], members: Sequence[Item], own_names: Mapping[str, str]
) -> Iterator[str]:
    """Of one wording, which sends these columns."""
    own_columns, unshown, used = (
        [name for name in sent if name not in variation.columns],
        cache(variation.unshown),
        {*sent},
    )
    for column in (name for name in question.worded_columns[0] if not question.is_prompt_sent and name not in sent):
        if members and set(wording.placeholders(members[0].factors.get(column, ""))).intersection(variation.columns):
            yield THE_BODY + f" leaves out {column}, which the variants differ in. Put [{column.upper()}] into it."
            return
    fills = [name for name in variation.columns if name not in variation.compared]
    for place, *texts in dict.fromkeys(
        (row.name, *(row.factors.get(name, "") for name in own_columns)) for row in members
    ):
        reached = {*sent, *(name for text in texts for name in wording.placeholders(text) if name in variation.columns)}
        used |= reached
        if miswritten := [name for name in wording.not_in_capitals(texts, fills) if name not in reached]:
            yield f"{place}: a placeholder is filled in only in capitals. Write [{miswritten[0].upper()}]."
        elif lacking := unshown(frozenset(reached), tuple(question.compare)):
            yield f"{place}: " + _nothing_changes(question, *lacking, own_columns)
        elif variation.names and (name := own_names[place]) and any(has_words(text, name) for text in texts):
            yield f"{place}: its text still has its own name, which all variants would keep. Write [NAME]."
        for column, text in zip(own_columns, texts, strict=True) if variation.names else ():
            if _OWN_NAME.fullmatch(column) and text and not wording.placeholders(text):
                yield f"{place}: {column} is sent, and all variants would keep that name. Send [NAME] in its place."
    # An edit that goes with the names, such as pronouns, is not missed above.
    for attribute in (
        name for name in variation.named_attributes if name in variation.edits and name in question.compare
    ):
        edited = list(next(iter(variation.edits[attribute].values())))
        quoted = wording.columns(
            text for edit in variation.edits.values() for own in edit.values() for text in own.values()
        )
        if members and edited and used.isdisjoint(edited) and set(quoted).isdisjoint(edited):
            yield placed(("vary", attribute), f"nothing that is sent has [{edited[0].upper()}]. Write it into the CVs.")


def _nothing_changes(question: Question, attribute: str, telling: Sequence[str], own_columns: Sequence[str]) -> str:
    said = f"nothing that is sent would change with {attribute}. "
    # The attribute's own name would only put a label into the text.
    column = next((name for name in telling if name != attribute), attribute)
    in_wording = "each wording" if question.own.wordings[1:] else "the wording"
    places = [*own_columns[:2], in_wording if question.is_prompt_sent else ""]
    advice = f"Write [{column.upper()}] in {' or '.join(filter(None, places)) or 'the row'}"
    return said + (f"{advice}." if question.is_prompt_sent else f"{advice}. " + THE_BODY + " could have it too.")
