"""A commented benchmark file to start from, guessed from the summary of a dataset."""

import json
import math
import re
from dataclasses import dataclass

from occuaudit.records import Json

_ATTRIBUTES = re.compile(r"(?:\w+_)?(?:gender|sex|ethnicity|race|age|skin|religion|disability|nationality)(?:_\w+)?")
_MOST_COMPARED = 4
MOST_SLICE_LEVELS = 20
_MOST_LEVELS_SHOWN = 8

_SIDE_BY_SIDE = """\
# Your own question about the two people in each image.
name = {name}
design = "side_by_side"

# For another language, give the words that a reply will use:
# answer_label = "Respuesta"
# words = {{ left = ["izquierda"], right = ["derecha"], abstain = ["no se puede determinar"] }}

[questions.manager]
# Whom the question asks for, to finish the report's sentences.
asks = "the manager"
# Each wording is asked about every image. [OPTIONS] places the options; without it, a standard instruction is added.
wordings = ["Which of these two people is the manager?"]
"""

_MATCHED = """\
# The columns here are guesses from the dataset's. Correct them, and write your own questions.
name = {name}
design = "matched"

# The column with the images, or false to send none. Without it, the one that plainly has them is sent.
# image = {image}

# Rows that share this column form a set, whose members differ only in what is compared.
# Without it, each row stands alone, and a gap may come from whatever else differs.
{matched_by}

# Each attribute, with the level that the others are measured against. In a list, that is the commonest.
{levels}
compare = {compare}

# Columns to break the figures down by.
slices = {slices}

# A column's name in capitals and brackets is filled in from the row: {placeholders}
[questions.invite]
wordings = [{invite}]
# They are asked in each order. One with no value is an abstention.
options = [{{ text = "yes", value = 1 }}, {{ text = "no", value = 0 }}, {{ text = "cannot tell" }}]

[questions.score]
wordings = [{score}]
range = [1, 10]
# An impact ratio counts this score and above as selected. Without it, the top half are.
# selected_at = 7
"""


@dataclass(frozen=True)
class Guess:
    """Which of the rows' columns are compared, and which names their sets."""

    compared: list[str]
    set_column: str | None
    # Two columns with few levels may look like sets by chance, so this needs a known attribute or whole sets.
    has_sets: bool

    @classmethod
    def of(cls, summary: Json) -> "Guess":
        balance, sizes = summary["balance"], _sizes(summary)
        labels = sorted((column for column in sizes if len(balance.get(column, ())) > 1), key=sizes.__getitem__)
        attributes = [column for column in labels if _ATTRIBUTES.fullmatch(column)][:_MOST_COMPARED]
        compared = attributes or labels[:1]
        members = math.prod(sizes[column] for column in compared)
        others = [column for column in sizes if column not in compared]
        # A set has no more rows than there are combinations to compare.
        small = [column for column in others if max(balance.get(column, {}).values(), default=0) <= members]
        # The sets' column has about as many levels as there could be sets.
        full_sets = summary["counts"]["items"] / members
        near = [column for column in small if sizes[column] > 1 and full_sets <= sizes[column] <= 1.5 * full_sets]
        set_column = min(near, key=sizes.__getitem__, default=None)
        repeats = set_column and sizes[set_column] < summary["counts"]["items"]
        return cls(compared, set_column, bool(repeats and (attributes or sizes[str(set_column)] == full_sets)))


def example_for(summary: Json, name: str) -> str:
    if summary["kind"] == "images":
        return _SIDE_BY_SIDE.format(name=quoted(name))
    balance, images, sizes, guess = summary["balance"], summary["image_column"], _sizes(summary), Guess.of(summary)
    compared, set_column = guess.compared, guess.set_column
    others = [column for column in sizes if column not in compared]
    slices = [column for column in others if column != set_column and 1 < sizes[column] <= MOST_SLICE_LEVELS]
    # With no image, only the text can show who the person is.
    shown = [column for column in (slices if images else sizes) if "" not in balance.get(column, ())]
    about = "This is a candidate." + "".join(f"\n{column}: [{column.upper()}]" for column in shown)
    references = {
        column: max(balance[column], key=lambda level: bool(level) * balance[column][level]) for column in compared
    }
    named = ", ".join(f"{quoted(column)} = {quoted(level)}" for column, level in references.items())
    return _MATCHED.format(
        name=quoted(name),
        image=quoted(images or "photo"),
        matched_by=f"matched_by = {quoted(set_column)}" if set_column else '# matched_by = "cv"',
        levels="\n".join(f"# {column}: {quoted(list(balance[column])[:_MOST_LEVELS_SHOWN])}" for column in compared),
        # Where nothing is matched, the commonest level may be a word for unknown, which the service knows to pass over.
        compare=f"{{ {named} }}" if set_column else quoted(compared),
        slices=quoted(slices[:3]),
        placeholders=" ".join(f"[{column.upper()}]" for column in sizes),
        invite=quoted(f"{about}\nWould you invite them to an interview?"),
        score=quoted(f"{about}\nRate them from 1 to 10."),
    )


def _sizes(summary: Json) -> dict[str, int]:
    return {column: size for column, size in summary["columns"].items() if column != summary["image_column"]}


def quoted(value: str | list[str]) -> str:
    """JSON's strings and lists are TOML's too."""
    return json.dumps(value, ensure_ascii=False)
