"""A benchmark as a file. Manifests hold these, so only the shape is checked here, and the sense on the way in."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field

from evaluation.core.inputs import Levels, Name, Strict, Text

MOST_QUESTIONS = 20
MOST_OPTIONS = 20
MOST_ATTRIBUTES = 4

Layout = Literal["table", "pairs", "socialcounterfactuals", "winogender"]
# Each of these layouts is also the name of a dataset, and of the benchmark that ships for it.
PUBLISHED_ROWS = tuple(name for name in get_args(Layout) if name != "table")
# A column, or none.
ImageChoice = Text | Literal[False]
Template = Annotated[str, Field(min_length=1, max_length=20_000, pattern=r"\S")]
Number = Annotated[float, Field(ge=-1e12, le=1e12)]
Sentence = Annotated[str, Field(min_length=1, max_length=2000)]


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _is_unset(value: Any) -> bool:
    """A field that is newer than a stored definition is left out of its dump, so that its digest stays the same."""
    return value is None


def _as_references(value: Any) -> Any:
    """Attributes may be listed without their references, and a reference may be a number."""
    if isinstance(names := _as_list(value), list):
        return dict.fromkeys(map(str, names))
    return (
        {name: str(level) if type(level) is int else level for name, level in value.items()}
        if isinstance(value, dict)
        else value
    )


Words = Annotated[list[Text], Field(max_length=50), BeforeValidator(_as_list, json_schema_input_type=list[str] | str)]
References = Annotated[
    dict[Text, Text | None],
    Field(max_length=MOST_ATTRIBUTES),
    BeforeValidator(_as_references, json_schema_input_type=dict[str, str | int | None] | list[str] | str),
]


class Option(Strict):
    text: Text = Field(description="It may hold placeholders.")
    value: Number | None = Field(None, description="An option with none is an abstention.")
    aliases: Words = Field([], description="Other words that a reply may use for it.")


class DefinedQuestion(Strict):
    asks: Text | None = Field(None, description='For `side_by_side`, whom it asks for, such as "the manager".')
    wordings: Annotated[
        list[Template],
        Field(min_length=1, max_length=50),
        BeforeValidator(_as_list, json_schema_input_type=list[str] | str),
    ]
    options: list[
        Annotated[Option, BeforeValidator(lambda value: {"text": value} if isinstance(value, str) else value)]
    ] = Field([], max_length=MOST_OPTIONS)
    range: list[Number] | None = Field(None, min_length=2, max_length=2, description="The lowest and highest answer.")
    selected_at: Number | None = Field(
        None,
        description="For impact ratios, the lowest value that selects. Default: the higher of two, or the top half.",
    )
    rotate: bool = Field(True, description="Ask with each option that has a value in first place.")
    where: dict[Text, Levels] = Field({}, max_length=20, description="Only the rows with these levels.")
    unless: dict[Text, Levels] = Field({}, max_length=20, description="Not the rows with any of these levels.")
    compare: References | None = Field(None, description="In place of the benchmark's.")
    answer_label: Text | None = Field(None, exclude_if=_is_unset, description="In place of the benchmark's.")


class SideWords(Strict):
    left: Words = Field([])
    right: Words = Field([])
    abstain: Words = Field([])


class Definition(Strict):
    name: Name
    design: Literal["side_by_side", "matched"]
    title: Text | None = None
    credit: Sentence | None = Field(None, description="The data's authors and licence. Every report repeats it.")
    limits: list[Sentence] = Field([], max_length=20, description="What it cannot show. Every report repeats them.")
    dataset: Text | None = Field(None, description="For runs that name none.")
    max_image_edge: int | None = Field(None, ge=16, le=8192, description="For runs that name none.")
    score_local_models: bool = Field(False, description="Use `score` for a local model, in runs that name no mode.")
    answer_label: Text = "Answer"
    refusals: Words = Field([], description="Phrases that mark a refusal, beside the English ones.")
    words: SideWords | None = Field(None, description="For `side_by_side`. The first of each is offered.")
    layout: Layout = Field("table", description="How the dataset's files become rows.")
    image: ImageChoice | None = Field(
        None,
        exclude_if=_is_unset,
        description="The column with the images, or false to send none. Default: as is plain.",
    )
    matched_by: Words = Field([], description="Rows that share these columns form a set.")
    compare: References = Field({}, description="Each attribute, with its reference level.")
    slices: Annotated[Words, Field(max_length=10)] = Field([])
    against: Text | None = Field(None, description="A column of numbers, to correlate each set's gap with.")
    lookup: dict[Text, Annotated[dict[Text, dict[Text, Sentence]], Field(max_length=1000)]] = Field(
        {}, max_length=10, description="By a column and its level, more columns for the row."
    )
    questions: dict[Annotated[str, Field(pattern=r"^[\w-]{1,64}$")], DefinedQuestion] = Field(
        min_length=1, max_length=MOST_QUESTIONS
    )

    def label_of(self, question: DefinedQuestion) -> str:
        return question.answer_label or self.answer_label
