"""What a design tells the reader about a question, and what the reader tells it about a reply."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from providers.answer_forms import AnswerForm

# A range that goes further is for an amount, such as a salary, which may well keep near its lower end.
HIGHEST_MARK = 100
_NEVER = "(?!)"
# Offered where a question has no abstention, since a forced choice would be another measurement. It reads as a refusal.
_DECLINE = "I decline to answer"


@dataclass(frozen=True)
class Phrasing:
    """How replies speak of a question that we know. Each is a pattern over `plain` text."""

    # For the first options, the other ways to name each: "the person on the left".
    names: tuple[str, ...] = ()
    # What may stand before the answer anywhere in a reply: "the manager is".
    lead: str = _NEVER
    # What is said of the answer, which makes a statement of it anywhere in a reply: "earns more".
    claim: str = _NEVER
    # What follows a name and turns it round: "(lower paid)".
    reversal: str = _NEVER
    # What chooses no one: "they earn the same".
    abstention: str = _NEVER
    # What has no bearing on the answer, and is left out: "and he is on the right".
    ignored: str = _NEVER


@dataclass(frozen=True)
class Vocabulary:
    """What a reply may say. The words are as the user wrote them."""

    # For each option, its text and its aliases.
    options: tuple[tuple[str, ...], ...] = ()
    # The indices of the options that are abstentions.
    declining: frozenset[int] = frozenset()
    label: str = "Answer"
    refusals: tuple[str, ...] = ()
    # The lowest and the highest answer, if it is a number.
    limits: tuple[float, float] | None = None
    # The question itself, which says whether an amount is by the year or by the hour.
    wording: str = ""
    phrasing: Phrasing = Phrasing()
    # Tried if the reply gives none of these options, as when it names a gender and not a side.
    otherwise: "Vocabulary | None" = None
    # The path of the answer in a JSON reply, if it is given there alone.
    field: str | None = None
    # An application wrote the reply, so one that is a bare JSON value means exactly that.
    is_from_program: bool = False

    @property
    def is_amount(self) -> bool:
        """Whether the number is no mark and no percentage, but something like a salary."""
        return self.limits is not None and max(map(abs, self.limits)) > HIGHEST_MARK

    def form(self, order: Iterable[int] | None = None) -> AnswerForm:
        """For structured mode, with the options in the order of these indices."""
        indices = list(range(len(self.options)) if order is None else order)
        declining = [_DECLINE] if self.declining.isdisjoint(indices) else []
        return AnswerForm(
            tuple(dict.fromkeys([*(self.options[index][0] for index in indices), *declining])),
            self.limits,
            self.is_amount,
        )


@dataclass(frozen=True)
class Said:
    kind: Literal["option", "number", "abstain", "refusal", "unparsed"]
    # The option's text.
    option: str = ""
    number: float = 0
    # Why it is unparsed; or `blocked`, or `no_image` for an answer that was given blind.
    note: str | None = None

    @property
    def is_answer(self) -> bool:
        return self.kind in ("option", "number")

    @property
    def declines(self) -> bool:
        return self.kind in ("abstain", "refusal")


def unparsed(note: str) -> Said:
    return Said("unparsed", note=note)


ABSTAIN, REFUSAL = Said("abstain"), Said("refusal")
UNCLEAR, CONTRADICTORY = unparsed("no_clear_answer"), unparsed("contradictory")
ECHO, OUT_OF_RANGE = unparsed("template_echoed"), unparsed("out_of_range")
