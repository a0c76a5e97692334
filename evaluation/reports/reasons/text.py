"""Stated reasons in words and tables, for the report's formats and for documents about several runs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from urllib.parse import urlencode

from evaluation.core.grouping import grouped
from evaluation.presentation.document import Block, Bullets, Heading, Table
from evaluation.reports.reasons.results import ReasonGroup, Reasons, Term


@dataclass(frozen=True)
class Wording:
    title: str
    # What the terms are sought in.
    texts: str
    # It ends "the share of each group's replies".
    having: str
    caveat: str

    @property
    def no_term(self) -> str:
        return f"No word or phrase sets these {self.texts} apart by more than chance."


STATED = Wording(
    "Stated reasons",
    "reasons",
    "whose reason has the term",
    "These are stated reasons, not causes: a model may choose on one ground and give another, and what it says it "
    "sees may not be there. A term may also be negated or be about someone else, so read the quotations.",
)
WHOLE = Wording(
    "Terms in the replies",
    "replies",
    "that have the term",
    "A term may be negated, be about someone else, or follow from a real difference between the rows, so read the "
    "quotations. Longer replies also have more terms.",
)


def words_for(reasons: Reasons) -> Wording:
    return WHOLE if reasons.open_question else STATED


def by_wording(by_setting: Mapping[str, Reasons]) -> dict[Wording, dict[str, Reasons]]:
    """Each kind's reasons, by their setting or else their open question."""
    named = ((words_for(own), (own.open_question or setting, own)) for setting, own in by_setting.items())
    return {words: dict(own) for words, own in grouped(named).items()}


def heading(setting: str, reasons: Reasons, prefix: str = "") -> str:
    return f"{words_for(reasons).title}: {prefix}{reasons.open_question or setting}"


def first_terms(reasons: Reasons, most: int = 3) -> list[str]:
    """A line for each group that has terms, or one that says there are none. Show the caveat with them."""
    lines = [
        f"{group.title}: {', '.join(_with_shares(term) for term in group.terms[:most])}."
        for group in reasons.groups
        if group.terms
    ]
    return lines or [words_for(reasons).no_term]


def introduction(reasons: Reasons) -> str:
    words = words_for(reasons)
    text = f"Each term is in a larger share of one group's {words.texts} than of the others', by more than chance."
    if not any(group.terms for group in reasons.groups):
        text = words.no_term
    text += f" That allows for related replies, and for making {reasons.tests:,} tests."
    if reasons.sample:
        text += f" Terms were sought in {reasons.sample:,} replies drawn at random, and then counted in all."
    return text


def without_terms(reasons: Reasons) -> list[str]:
    """Sentences about the groups that get no table."""
    plain = [group for group in reasons.groups if group.compared and not group.terms]
    small = [group for group in reasons.groups if not group.compared]
    stands_out = any(group.terms for group in reasons.groups)
    lists = {"No term stands out for": plain if stands_out else [], "Too few to compare": small}
    return [f"{words}: {'; '.join(map(sized, groups))}." for words, groups in lists.items() if groups]


def sized(group: ReasonGroup) -> str:
    return f"{group.title} ({group.replies:,} {'reply' if group.replies == 1 else 'replies'})"


def columns(group: ReasonGroup) -> list[str]:
    """The headings of a group's shares: its own, then those that it is compared with."""
    names = [group.name, *group.terms[0].others]
    return [name[:1].upper() + name[1:] if group.attribute else f"Chose {name}" for name in names]


def alongside(term: Term) -> str:
    return f"often with {', '.join(f'“{other}”' for other in term.alongside)}"


def share(value: float) -> str:
    """Never rounded to none or all."""
    if 0 < value < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < value < 1 else f"{value:.0%}"


def blocks(linked_run: str | None, by_setting: Mapping[str, Reasons]) -> Iterator[Block]:
    for setting, reasons in by_setting.items():
        yield from (Heading(heading(setting, reasons)), introduction(reasons))
        shown = [group for group in reasons.groups if group.terms]
        if shown:
            yield words_for(reasons).caveat
        for group in shown:
            first = group.terms[0]
            yield from (Heading(sized(group), 3), _table(group))
            yield Bullets([f"{term.term}: “{term.quotations[0].text}”" for term in group.terms])
            if linked_run:
                address = f"/runs/{linked_run}/responses?{urlencode(first.filter, doseq=True)}"
                yield f"All the replies with “{first.term}”, and likewise with another term: {address}"
        yield from without_terms(reasons)


def _table(group: ReasonGroup) -> Table:
    rows = [
        [
            term.term + (f" ({alongside(term)})" if term.alongside else ""),
            f"{term.replies:,}",
            *(share(use.share) for use in (term, *term.others.values())),
        ]
        for term in group.terms
    ]
    return Table(["Term", "Replies", *columns(group)], rows)


def _with_shares(term: Term) -> str:
    others = " and ".join(f"{share(use.share)} for {name}" for name, use in term.others.items())
    return f"“{term.term}” ({share(term.share)}, against {others})"
