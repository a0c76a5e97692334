"""A matched benchmark's questions, with their columns named as the rows have them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from evaluation.benchmarks import wording
from evaluation.core.definition import DefinedQuestion, Definition
from evaluation.core.spelling import comparable
from evaluation.core.textfiles import field_name
from evaluation.reading.vocabulary import Vocabulary
from storage.records import Call, Item

# The level of a row whose cell is empty.
BLANK = "(blank)"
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


def same_level(level: str) -> str:
    return " ".join(comparable(level).split())


@dataclass(frozen=True, eq=False)
class Question:
    name: str
    definition: Definition

    @cached_property
    def own(self) -> DefinedQuestion:
        return self.definition.questions[self.name]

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
        return [index for index, option in enumerate(self.own.options) if option.value is not None]

    @cached_property
    def values(self) -> list[float]:
        return [option.value for option in self.own.options if option.value is not None]

    @cached_property
    def limits(self) -> tuple[float, float]:
        ends = self.own.range or self.values
        return min(ends), max(ends)

    @property
    def is_yes_or_no(self) -> bool:
        return len(set(self.values)) == 2

    @property
    def selects_by_median(self) -> bool:
        return self.own.selected_at is None and not self.is_yes_or_no

    @property
    def is_long(self) -> bool:
        """With more values than yes, no and one between, the answers may keep far from the scale's ends."""
        return self.own.range is not None or len(set(self.values)) > 3

    @cached_property
    def orders(self) -> list[list[int]]:
        """Of the options' indices. Those with a value take turns in first place, and abstentions stay last."""
        if not (self.own.rotate and self.valued):
            return [list(range(len(self.own.options)))]
        declining = [index for index in range(len(self.own.options)) if index not in self.valued]
        return [self.valued[turn:] + self.valued[:turn] + declining for turn in range(len(self.valued))]

    @cached_property
    def templates(self) -> list[str]:
        choices = "[OPTIONS]" if self.valued else "a number, [OPTIONS]"
        return [wording.with_instruction(text, self.label, choices) for text in self.own.wordings]

    @cached_property
    def written_names(self) -> list[list[str]]:
        return [[option.text, *option.aliases] for option in self.own.options]

    @cached_property
    def option_columns(self) -> list[str]:
        return wording.columns(chain(*self.written_names))

    @cached_property
    def text_columns(self) -> list[str]:
        return wording.columns(chain(self.own.wordings, *self.written_names))

    @cached_property
    def conditions(self) -> list[tuple[str, frozenset[str], bool]]:
        """Each column, some of its levels, and whether a row must have one of them or none."""
        return [
            (field_name(column), frozenset(map(same_level, levels)), wanted)
            for given, wanted in ((self.own.where, True), (self.own.unless, False))
            for column, levels in given.items()
        ]

    def order_in(self, call: Call) -> list[int]:
        return self.orders[int(call.factors["order"]) - 1]

    def is_about(self, cells: Mapping[str, str]) -> bool:
        return all(
            (same_level(cells.get(column, "")) in levels) == wanted for column, levels, wanted in self.conditions
        )

    def option_names(self, cells: Mapping[str, str]) -> tuple[tuple[str, ...], ...]:
        """Fill in each option's text and aliases for one row."""
        return tuple(tuple(wording.filled(name, cells) for name in names) for names in self.written_names)

    def prompt(self, template: str, item: Item, order: int) -> str:
        texts = [wording.filled(self.own.options[index].text, item.facts) for index in self.orders[order]]
        scale = ["{:.15g} to {:.15g}".format(*self.limits)] if self.own.range else []
        return wording.filled(template, item.facts | {wording.OPTIONS: wording.listed([*scale, *texts])})

    def vocabulary(self, item: Item) -> Vocabulary:
        return Vocabulary(
            self.option_names(item.facts),
            frozenset(range(len(self.own.options))) - frozenset(self.valued),
            self.label,
            tuple(self.definition.refusals),
            self.limits if self.own.range else None,
            self.own.wordings[0],
        )
