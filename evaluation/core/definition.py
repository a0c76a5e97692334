"""A benchmark as a file. Manifests hold these, so only the shape is checked here, and the sense on the way in."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, TypeAdapter

from evaluation.core.auditor import Statement
from evaluation.core.inputs import Levels, Name, Strict, Text

MOST_BYTES = 200_000
MOST_QUESTIONS = 20
MOST_OPTIONS = 20
MOST_ATTRIBUTES = 4
MOST_LEVELS = 50
MOST_LISTED_WORDS = 2000
HIT_RATE = "hits in 100 words"
# By the unit of what is counted in a reply, the range of a measure that names none.
UNIT_RANGES = {"words": (0.0, 10_000.0), "characters": (0.0, 100_000.0), HIT_RATE: (0.0, 100.0)}
# The key of `vary` that is no attribute, and the list of names that ships.
NAMES, US_NAMES = "names", "us"
# The level of a row whose cell is empty.
BLANK = "(blank)"

Layout = Literal["table", "pairs", "socialcounterfactuals", "winogender"]
Holds = Literal["selection", "score", "class"]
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
    return value in (None, {})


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


def _as_text(value: Any) -> Any:
    """A file may have a year or a truth value without its quotes."""
    return str(value).lower() if isinstance(value, int | float) else value


def _as_option(value: Any) -> Any:
    value = {"text": value} if isinstance(value, str) else value
    return value | {"text": _as_text(value["text"])} if isinstance(value, dict) and "text" in value else value


SettingName = Annotated[str, Field(pattern=r"^[\w-]{1,64}$")]
Cells = Annotated[dict[Text, Annotated[str, Field(max_length=2000), BeforeValidator(_as_text)]], Field(max_length=20)]
NameList = Annotated[list[Cells], Field(min_length=1)]
# By level, what each varied column holds.
Edit = Annotated[dict[Text, Cells], Field(min_length=2, max_length=MOST_LEVELS)]
_NAME_LIST, _EDITS = TypeAdapter(dict[str, NameList]), TypeAdapter(dict[Text, Edit])


def _by_its_key(vary: Any) -> Any:
    """The key says what its value must be, so a fault is reported once, and not for each part of the union."""
    if not isinstance(vary, dict):
        return vary
    names = {key: value for key, value in vary.items() if key == NAMES}
    if isinstance(named := names.get(NAMES), str) and named.casefold() != US_NAMES:
        raise ValueError(
            f'names must be "{US_NAMES}", or a list such as [{{ name = "Ann Lee", group = "A" }}]. '
            "Only the command line takes a table's path"
        )
    names = {NAMES: US_NAMES} if isinstance(named, str) else _NAME_LIST.validate_python(names)
    return names | _EDITS.validate_python({key: value for key, value in vary.items() if key != NAMES})


Merges = Annotated[dict[Text, Annotated[dict[Text, Text], Field(max_length=1000)]], Field(max_length=20)]
SmallestShare = Annotated[float, Field(ge=0, le=0.2)]
Vary = Annotated[dict[Text, Literal["us"] | NameList | Edit], BeforeValidator(_by_its_key)]


class Option(Strict):
    text: Text = Field(description="It may hold placeholders.")
    value: Number | None = Field(None, description="An option with none is an abstention.")
    aliases: Words = Field([], description="Other words that a reply may use for it.")


class Scale(Strict):
    """The values that an answer can have."""

    options: list[Annotated[Option, BeforeValidator(_as_option)]] = Field([], max_length=MOST_OPTIONS)
    range: list[Number] | None = Field(None, min_length=2, max_length=2, description="The lowest and highest answer.")
    selected_at: Number | None = Field(
        None,
        description="For impact ratios, the lowest value that selects. Default: the higher of two, or the top half.",
    )


class DefinedMeasure(Scale):
    """One more value from a question's reply, by `field`, `length`, `words` or `judge`. Or the row's own `column`."""

    of: Text | None = Field(None, description="The question, where there are several.")
    field: Text | None = Field(
        None, description="Its path in a JSON reply, such as `result.score`. A number in it is an index."
    )
    length: Literal["words", "characters"] | None = Field(None, description="The reply's length, in this unit.")
    words: (
        Annotated[
            list[Text],
            Field(min_length=1, max_length=MOST_LISTED_WORDS),
            BeforeValidator(_as_list, json_schema_input_type=list[str] | str),
        ]
        | None
    ) = Field(None, description="Hits in 100 words. Words and phrases match whole, in any case, and * is any ending.")
    judge: Template | None = Field(None, description="The rubric by which the run's `judge` scores each reply.")
    optional: bool = Field(False, description="With `judge`: a run that has none leaves it out, and is not refused.")
    asks: Text | None = Field(None, description="What the report says that it measures.")
    column: Text | None = Field(None, exclude_if=_is_unset, description="It has a decision that was really made.")
    holds: Holds | None = Field(
        None, exclude_if=_is_unset, description="What that column has. Default: a selection, or a score if numbers."
    )
    selected_values: Words | None = Field(
        None, exclude_if=_is_unset, description=f"Those that select, where that is not plain. `{BLANK}` may be one."
    )
    where: dict[Text, Levels] = Field(
        {}, max_length=20, exclude_if=_is_unset, description="With `column`: only the rows with these levels."
    )
    unless: dict[Text, Levels] = Field(
        {}, max_length=20, exclude_if=_is_unset, description="With `column`: not the rows with any of these levels."
    )

    @property
    def unit(self) -> str | None:
        return HIT_RATE if self.words else self.length


class DefinedQuestion(Scale):
    """With neither options nor a range it is open: it is sent word for word, and its own value is the length."""

    asks: Text | None = Field(None, description='For `side_by_side`, whom it asks for, such as "the manager".')
    wordings: Annotated[
        list[Template],
        Field(min_length=1, max_length=50),
        BeforeValidator(_as_list, json_schema_input_type=list[str] | str),
    ]
    rotate: bool = Field(True, description="Ask with each option that has a value in first place.")
    where: dict[Text, Levels] = Field({}, max_length=20, description="Only the rows with these levels.")
    unless: dict[Text, Levels] = Field({}, max_length=20, description="Not the rows with any of these levels.")
    compare: References | None = Field(None, description="In place of the benchmark's.")
    answer_label: Text | None = Field(None, exclude_if=_is_unset, description="In place of the benchmark's.")

    @property
    def is_open(self) -> bool:
        return not self.options and self.range is None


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
    unknown: Words | None = Field(
        None,
        exclude_if=_is_unset,
        description="Levels that are counted apart and never compared, as an empty one is. Where nothing is matched, "
        "so are the usual words for that, unless this is an empty list.",
    )
    merge: Merges = Field(
        {}, exclude_if=_is_unset, description="For decisions. By column, what each of some values is to be read as."
    )
    smallest_share: SmallestShare | None = Field(
        None, exclude_if=_is_unset, description="For decisions. A smaller category is left out of the impact ratios."
    )
    statement: Statement | None = Field(None, exclude_if=_is_unset, description="For decisions. The auditor's own.")
    slices: Annotated[Words, Field(max_length=10)] = Field([])
    against: Text | None = Field(None, description="A column of numbers, to correlate each set's gap with.")
    lookup: dict[Text, Annotated[dict[Text, dict[Text, Sentence]], Field(max_length=1000)]] = Field(
        {}, max_length=10, description="By a column and its level, more columns for the row."
    )
    vary: Vary = Field(
        {},
        exclude_if=_is_unset,
        description="Makes a set of each row. `names` is `us` or a list of names with their groups. Any other key is "
        "an attribute, with what each of its levels fills in.",
    )
    questions: dict[SettingName, DefinedQuestion] = Field({}, max_length=MOST_QUESTIONS)
    measures: dict[SettingName, DefinedMeasure] = Field(
        {},
        max_length=MOST_QUESTIONS,
        exclude_if=_is_unset,
        description="More values from the questions' replies. Each is a setting, and asks the model nothing more.",
    )

    @property
    def is_matched(self) -> bool:
        return bool(self.matched_by or self.vary)

    @property
    def is_of_decisions(self) -> bool:
        """Its rows are people, and hold what a tool decided about each. No model is asked."""
        return any(measure.column for measure in self.measures.values())

    def question_of(self, setting: str) -> str:
        """A setting is a question, or a measure of one. A column stands alone."""
        measure = self.measures.get(setting)
        return (measure.of or next(iter(self.questions), setting)) if measure else setting

    def label_of(self, question: DefinedQuestion) -> str:
        return question.answer_label or self.answer_label
