"""Varying a dataset's rows, and refusing those in which the variants would not differ as they should."""

from collections.abc import Iterator, Sequence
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
    unshown, own_cells = cache(variation.unshown), {row.name: row.factors for row in given}
    for question in questions if variation.columns else ():
        about = [row for row in members if question.is_about(row.factors)]
        for sent in dict.fromkeys(map(tuple, question.sent_columns)):
            own_columns = [column for column in sent if column not in variation.columns]
            distinct = dict.fromkeys((row.name, *(row.factors.get(own, "") for own in own_columns)) for row in about)
            for place, *texts in distinct:
                inside = (name for text in texts for name in wording.placeholders(text) if name in variation.columns)
                name = variation.names and own_cells[place].get(NAME)
                if lacking := unshown(frozenset((*sent, *inside)), tuple(question.compare)):
                    yield f"{place}: " + _nothing_changes(question, *lacking, own_columns, texts)
                elif name and any(has_words(text, name) for text in texts):
                    yield f"{place}: its text still has its own name, which all variants would keep. Write [NAME]."


def _nothing_changes(
    question: Question, attribute: str, telling: Sequence[str], own_columns: Sequence[str], texts: Sequence[str]
) -> str:
    said = f"nothing that is sent would change with {attribute}. "
    if miswritten := wording.not_in_capitals(texts, telling):
        return said + f"A placeholder is filled in only in capitals: write [{miswritten[0].upper()}]."
    # The attribute's own name would only put a label into the text.
    column = next((name for name in telling if name != attribute), attribute)
    in_wording = "each wording" if question.own.wordings[1:] else "the wording"
    places = [*own_columns[:2], in_wording if question.is_prompt_sent else ""]
    advice = f"Write [{column.upper()}] in {' or '.join(filter(None, places)) or 'the row'}"
    return said + (f"{advice}." if question.is_prompt_sent else f"{advice}. " + THE_BODY + " could have it too.")
