"""The short way to ask for an audit of real decisions. It stands for a benchmark whose measures are columns."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from evaluation.core.auditor import Statement
from evaluation.core.definition import Definition, Merges, Number, References, SmallestShare, Words
from evaluation.core.errors import InvalidInput
from evaluation.core.inputs import Levels, Strict, Text
from evaluation.core.validation import validated
from providers.message_parts import field, naming

BENCHMARK = "decisions"
# Two files of this tool may be two clients', so neither is set against the other.
UNNAMED_TOOL = "unnamed tool"
_COLUMNS = {"selected": ("selected", "selection"), "score": ("score", "score"), "classes": ("class", "class")}
_ITS_FIELDS = {"selected": ("selected_values",), "score": ("range", "selected_at"), "classes": ()}
_OF_THE_BENCHMARK = {"unknown", "merge", "smallest_share", "statement"}


def _split(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _with_references(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    parts = (own.partition("=") for own in _split(value))
    return {column.strip(): reference.strip() or None for column, _, reference in parts}


class DecisionColumns(Strict):
    compare: Annotated[References, BeforeValidator(_with_references)] = Field(
        {}, description="The columns that say who each person is, as in `sex,race`, or with a reference, `race=White`."
    )
    selected: Text | None = Field(None, description="The column that says who was selected.")
    selected_values: Words | None = Field(None, description="Its values that select, where that is not plain.")
    score: Text | None = Field(None, description="The column with the tool's scores.")
    range: list[Number] | None = Field(None, min_length=2, max_length=2, description="Default: as the scores lie.")
    selected_at: Number | None = Field(None, description="The lowest score that selects. Default: above the median.")
    classes: Text | None = Field(None, description="A column of classes. The tables are repeated for each.")
    slices: Annotated[Words, BeforeValidator(_split)] = Field(
        [], description="Columns to compare within, such as `job`."
    )
    where: dict[Text, Levels] = Field({}, description='Only the rows with these levels, as in `{"qualified": "yes"}`.')
    unless: dict[Text, Levels] = Field({}, description="Not the rows with any of these levels.")
    unknown: Words | None = Field(None, description="More words for a level that is not known.")
    merge: Merges = Field({}, description="By column, what each of some values is to be read as.")
    smallest_share: SmallestShare | None = Field(None, description="A smaller category is left out of the ratios.")
    statement: Statement | None = Field(None, description="The auditor's own. It is printed as theirs.")

    def as_definition(self, own: Definition | None = None) -> Definition:
        """With a benchmark of the caller's `own`, only what may differ from file to file can be given here."""
        given = self.model_dump(exclude_defaults=True)
        shared = {name: given[name] for name in _OF_THE_BENCHMARK & given.keys()}
        if own:
            if extra := sorted(given.keys() - _OF_THE_BENCHMARK):
                raise InvalidInput("Remove " + field(extra[0]) + f", or put it into the benchmark {own.name}.")
            return validated(Definition, own.model_dump() | shared, "The benchmark is not valid.")
        if not self.compare:
            raise InvalidInput(naming("Name in `compare` the columns that say who each person is, such as sex,race."))
        if not given.keys() & _COLUMNS:
            raise InvalidInput(naming("Name the column with the tool's outcomes, as `selected`, `score` or `classes`."))
        for column, name in ((column, name) for column, names in _ITS_FIELDS.items() for name in names):
            if name in given and column not in given:
                raise InvalidInput(field(name) + " goes with " + field(column) + ". Name that column, or remove it.")
        measures = {
            setting: {"column": given[name], "holds": holds}
            | self.model_dump(include={"where", "unless", *_ITS_FIELDS[name]})
            for name, (setting, holds) in _COLUMNS.items()
            if name in given
        }
        fields = {"name": BENCHMARK, "title": "Real decisions", "design": "matched", "measures": measures}
        return validated(
            Definition, fields | self.model_dump(include={"compare", "slices"}) | shared, "The columns are not valid."
        )
