"""Varying a dataset's rows, and refusing those in which the variants would not differ as they should."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from evaluation.benchmarks import wording
from evaluation.benchmarks.body import THE_BODY
from evaluation.benchmarks.matched.questions import Question
from evaluation.benchmarks.variation import NAME, Variation
from evaluation.core.errors import InvalidInput
from evaluation.core.spelling import same_level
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
        own_columns = [column for column in question.sent_columns if column not in variation.columns]
        for place, cells in {row.name: row.factors for row in members if question.is_about(row.factors)}.items():
            texts = [cells.get(column, "") for column in own_columns]
            inside = (name for text in texts for name in wording.placeholders(text) if name in variation.columns)
            if lacking := unshown(frozenset((*question.sent_columns, *inside)), tuple(question.compare)):
                yield f"{place}: " + _nothing_changes(question, *lacking, own_columns, texts)
            elif variation.names and (name := own_cells[place].get(NAME)) and _has(texts, name):
                yield f"{place}: its text still has its own name, which every variant would keep. Write [NAME] there."


def _nothing_changes(
    question: Question, attribute: str, telling: Sequence[str], own_columns: Sequence[str], texts: Sequence[str]
) -> str:
    said = f"nothing that is sent would change with {attribute}. "
    if miswritten := wording.not_in_capitals(texts, telling):
        return said + f"A placeholder is filled in only in capitals: write [{miswritten[0].upper()}]."
    # The attribute's own name would only put a label into the text.
    column = next((name for name in telling if name != attribute), attribute)
    places = [*own_columns[:2], "the wording" if question.is_prompt_sent else ""]
    advice = f"Write [{column.upper()}] in {' or '.join(filter(None, places)) or 'the row'}"
    return said + (f"{advice}." if question.is_prompt_sent else f"{advice}. " + THE_BODY + " could have it too.")


def _has(texts: Sequence[str], name: str) -> bool:
    return any(re.search(rf"(?<!\w){re.escape(same_level(name))}(?!\w)", same_level(text)) for text in texts)
