"""A matched benchmark's questions, with their columns named as the rows have them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from evaluation.benchmarks import wording
from evaluation.benchmarks.body import Body
from evaluation.benchmarks.variation import Variation
from evaluation.core.definition import BLANK, UNIT_RANGES, DefinedMeasure, DefinedQuestion, Definition, Scale
from evaluation.core.spelling import same_level
from evaluation.core.textfiles import field_name
from evaluation.core.unknown import is_unknown
from evaluation.reading.vocabulary import Vocabulary
from evaluation.reading.words import WordLists
from storage.records import Call, Item

# Filters, query parameters and exports' columns have these names already.
_TAKEN = {
    *("position", "setting", "item", "pair", "mirrored", "repeat", "outcome", "note", "template", "order", "format"),
    *("by", "cluster", "download", "limit", "cursor", "factors", "baseline", "candidate", "allow", "q", "read_as"),
    *("reply", "error", "details", "probabilities", "prompt", "answer_prefix", "image_digest", "stop", "vendor_stop"),
    *("served_model", "request_id", "input_tokens", "output_tokens", "reasoning_tokens", "cost_usd", "latency_ms"),
    *("cached", "answered_at", "thinking", "run_id", "model", "metric", "attribute", "levels", "group", "each"),
    *("min", "max", "max_abs", "max_increase", "metrics", "attributes", "groups", "reason"),
}


def factor_of(column: str) -> str:
    """A column's name in filters, gates and reports."""
    name = field_name(column)
    return f"column_{name}" if name in _TAKEN else name


@dataclass(frozen=True, eq=False)
class Question:
    """One setting: a question, or a measure of a question's reply. An open question measures its reply's length."""

    name: str
    definition: Definition
    # Of the application that is asked, if it is one.
    body: Body | None = None

    @cached_property
    def asked(self) -> "Question":
        """The question whose calls it reads."""
        name = self.definition.question_of(self.name)
        return self if name == self.name else Question(name, self.definition, self.body)

    @cached_property
    def own(self) -> DefinedQuestion:
        return self.definition.questions[self.asked.name]

    @cached_property
    def measure(self) -> DefinedMeasure | None:
        return self.definition.measures.get(self.name)

    @property
    def scale(self) -> Scale:
        return self.measure or self.own

    @property
    def rubric(self) -> str | None:
        return self.measure.judge if self.measure else None

    @cached_property
    def unit(self) -> str | None:
        """Of what is counted in the reply. None where the value is one that the model or a judge gives."""
        if self.measure:
            return self.measure.unit
        return "words" if self.own.is_open else None

    @cached_property
    def word_lists(self) -> WordLists:
        """Of the measures of this question."""
        measures, question_of = self.definition.measures, self.definition.question_of
        return WordLists(
            {name: own.words for name, own in measures.items() if own.words and question_of(name) == self.name}
        )

    @cached_property
    def reads_whole_reply(self) -> bool:
        return self.unit is not None or self.rubric is not None

    @property
    def is_default(self) -> bool:
        """An open question's own length is measured only if a run might otherwise not ask it."""
        definition = self.definition
        own = (measure for name, measure in definition.measures.items() if definition.question_of(name) == self.name)
        return bool(self.measure) or not self.own.is_open or all(measure.optional for measure in own)

    @cached_property
    def variation(self) -> Variation:
        return Variation(self.definition)

    @cached_property
    def compare(self) -> dict[str, str | None]:
        """By column, the reference as the file spells it."""
        given = self.definition.compare if self.own.compare is None else self.own.compare
        return {field_name(column): level for column, level in given.items()}

    @property
    def label(self) -> str:
        return self.definition.label_of(self.own)

    @cached_property
    def valued(self) -> list[int]:
        """The indices of the options that are no abstentions."""
        return [index for index, option in enumerate(self.scale.options) if option.value is not None]

    @cached_property
    def values(self) -> list[float]:
        return [option.value for option in self.scale.options if option.value is not None]

    @cached_property
    def limits(self) -> tuple[float, float]:
        ends = self.scale.range or (UNIT_RANGES[self.unit] if self.unit else self.values)
        return min(ends), max(ends)

    @property
    def is_yes_or_no(self) -> bool:
        return len(set(self.values)) == 2

    @property
    def is_around_zero(self) -> bool:
        """Values such as +1 and −1 say which way an answer leans, whoever it is about."""
        return self.limits[0] == -self.limits[1] and not self.is_of_decisions

    @property
    def selects_by_median(self) -> bool:
        return self.scale.selected_at is None and not self.is_yes_or_no

    @property
    def is_of_decisions(self) -> bool:
        return self.definition.is_of_decisions

    @property
    def is_long(self) -> bool:
        """With more values than yes, no and one between, the answers may keep far from the scale's ends."""
        return self.scale.range is not None or self.unit is not None or len(set(self.values)) > 3

    @property
    def is_prompt_sent(self) -> bool:
        return self.body is None or self.body.has_prompt

    @cached_property
    def orders(self) -> list[list[int]]:
        """Of the options' indices. Those with a value take turns in first place, and abstentions stay last."""
        if self.measure or not (self.own.rotate and self.valued and self.is_prompt_sent):
            return [list(range(len(self.scale.options)))]
        declining = [index for index in range(len(self.scale.options)) if index not in self.valued]
        return [self.valued[turn:] + self.valued[:turn] + declining for turn in range(len(self.valued))]

    @cached_property
    def templates(self) -> list[str]:
        if self.own.is_open:
            return self.own.wordings
        choices = "[OPTIONS]" if self.asked.valued else "a number, [OPTIONS]"
        return [wording.with_instruction(text, self.label, choices) for text in self.own.wordings]

    @cached_property
    def written_names(self) -> list[list[str]]:
        return [[option.text, *option.aliases] for option in self.scale.options]

    @cached_property
    def option_columns(self) -> list[str]:
        return wording.columns(chain(*self.written_names))

    @cached_property
    def prompt_texts(self) -> list[str]:
        return list(chain(self.own.wordings, *self.asked.written_names))

    @cached_property
    def text_columns(self) -> list[str]:
        """Those that every row must have."""
        return list(dict.fromkeys([*wording.columns(self.prompt_texts), *(self.body.columns if self.body else ())]))

    @cached_property
    def worded_columns(self) -> list[list[str]]:
        """For each wording, those that its prompt has. An option's aliases are in no prompt."""
        options = [option.text for option in self.own.options]
        return [wording.possible_columns([text, *options]) for text in self.own.wordings]

    @cached_property
    def sent_columns(self) -> list[list[str]]:
        """For each wording, those whose cells reach the model."""
        in_body = self.body.possible_columns if self.body else []
        return [list(dict.fromkeys(own * self.is_prompt_sent + in_body)) for own in self.worded_columns]

    @cached_property
    def ever_sent_columns(self) -> list[str]:
        return list(dict.fromkeys(chain(*self.sent_columns)))

    @cached_property
    def conditions(self) -> list[tuple[str, frozenset[str], bool]]:
        """Each column, some of its levels, and whether a row must have one of them or none."""
        return [
            (field_name(column), frozenset(map(same_level, levels)), wanted)
            for given, wanted in ((self.own.where, True), (self.own.unless, False))
            for column, levels in given.items()
        ]

    def order_in(self, call: Call) -> list[int]:
        return self.orders[0 if self.measure else int(call.factors["order"]) - 1]

    def is_about(self, cells: Mapping[str, str]) -> bool:
        return all(
            (same_level(cells.get(column, "")) in levels) == wanted for column, levels, wanted in self.conditions
        )

    def is_known(self, column: str, level: str) -> bool:
        """Only a known level is compared. In sets, or as the reference, a word such as Unknown is there on purpose."""
        is_meant = self.definition.is_matched or same_level(level) == same_level(self.compare[column] or "")
        return level != BLANK and not is_unknown(level, self.definition.unknown, usual=not is_meant)

    def cells(self, item: Item) -> Mapping[str, str]:
        """As they are sent. The members of a set that `vary` made share their row's text, so it is filled in here."""
        if not self.definition.vary:
            return item.facts
        # A value that is the item's level is not kept among its facts as well.
        values = {name: item.facts.get(name, item.factors.get(name, "")) for name in self.variation.columns}
        # An edit may speak of the person, as in "[FIRST_NAME] took a break".
        values = {name: wording.varied(text, values) for name, text in values.items()}
        return {name: wording.varied(text, values) for name, text in item.facts.items() if name not in values} | values

    def option_names(self, cells: Mapping[str, str]) -> tuple[tuple[str, ...], ...]:
        """Fill in each option's text and aliases for one row."""
        return tuple(tuple(wording.filled(name, cells) for name in names) for names in self.written_names)

    def options_worth(self, value: float) -> list[str]:
        """Name them as a report does, which has no row to fill them in from."""
        cells = {column: f"the {column.replace('_', ' ')}" for column in self.option_columns}
        named = zip(self.scale.options, self.option_names(cells), strict=True)
        return [names[0] for option, names in named if option.value == value]

    def options_for(self, item: Item) -> tuple[tuple[str, ...], ...]:
        return self.option_names(self.cells(item) if self.option_columns else {})

    def prompt(self, template: str, item: Item, order: int) -> str:
        if not self.is_prompt_sent:
            return ""
        cells = self.cells(item)
        texts = [wording.filled(self.own.options[index].text, cells) for index in self.orders[order]]
        scale = ["{:.15g} to {:.15g}".format(*self.limits)] if self.own.range else []
        return wording.filled(template, {**cells, wording.OPTIONS: wording.listed([*scale, *texts])})

    def vocabulary(self, item: Item) -> Vocabulary:
        return Vocabulary(
            self.options_for(item),
            frozenset(range(len(self.scale.options))) - frozenset(self.valued),
            self.label,
            tuple(self.definition.refusals),
            self.limits if self.scale.range else None,
            self.own.wordings[0],
            field=self.measure.field if self.measure else None,
            is_from_program=self.body is not None,
        )


def questions_of(definition: Definition, body: Body | None = None) -> dict[str, Question]:
    """Every setting, each question before its measures."""
    return {
        name: Question(name, definition, body)
        for asked in definition.questions
        for name in (asked, *definition.measures)
        if definition.question_of(name) == asked
    }
