"""A setting's question, who scored or read its answers, and their terms, as the report holds them."""

from collections import Counter

from pydantic import BaseModel, Field

from evaluation.benchmarks.analysis import as_scored

_MOST_LEVELS = 6


class Quotation(BaseModel):
    position: int = Field(description="Of the reply, among the run's responses.")
    text: str = Field(description="From its reason, on one line. … marks a cut.")


class TermUse(BaseModel):
    replies: int = Field(description="Those whose reason has the term.")
    share: float


class Term(TermUse):
    term: str = Field(description="A word or a phrase, in lower case.")
    others: dict[str, TermUse] = Field(description="In each of the groups that it was compared with, by name.")
    adjusted_p: float = Field(description="Allowing for the clusters, and for all of the setting's `tests`.")
    alongside: list[str] = Field(description="Terms that are not listed, because nearly the same replies have them.")
    quotations: list[Quotation]
    filter: dict[str, list[str]] = Field(description="For the run's responses. It selects exactly these `replies`.")


class ReasonGroup(BaseModel):
    name: str = Field(description="A choice, or an attribute's level.")
    attribute: str | None = Field(description="Null for a choice.")
    title: str
    replies: int
    compared: bool = Field(description="False if it has too few clusters, or nothing to be compared with.")
    terms: list[Term] = Field(description="The surest first.")


class Reasons(BaseModel):
    """What the model wrote for its answers, which need not be what caused them."""

    groups: list[ReasonGroup]
    tests: int = Field(description="The terms that were tried, times the groups that were compared.")
    sample: int | None = Field(description="If terms were sought in only so many replies. Counts are of all replies.")
    open_question: str | None = Field(
        None,
        exclude_if=lambda name: name is None,
        description="The question, if the terms are of its whole replies and not of stated reasons. Only the first of "
        "its settings has them.",
    )


class SentPrompt(BaseModel):
    template: str
    text: str = Field(
        description="As it was sent. Empty for imported predictions that did not name their prompts, and for an "
        "application whose body has no `[PROMPT]`."
    )
    answer_prefix: str = Field(description="The start of the model's own turn, in score mode.")
    variants: int = Field(
        description="Over 1 for a template that is filled in for each item. `text` is then the first."
    )
    body: str | None = Field(
        None,
        exclude_if=lambda body: body is None,
        description="For an application: its body and files as JSON, with their placeholders.",
    )

    @property
    def shown(self) -> str:
        return "\n\n".join(filter(None, (self.text, self.body)))


class Judging(BaseModel):
    model: str = Field(description="The judge, as the request named it.")
    rubric: str
    example: str | None = Field(
        description="All that the judge was sent about one reply. Null if it has scored none within the filter."
    )
    labelled_sets: int = Field(description="Those that people labelled. With none, the judge is not checked.")

    @property
    def in_words(self) -> str:
        return as_scored(self.model, self.labelled_sets or None)


class ReaderUse(BaseModel):
    model: str = Field(description="The reader, as the request named it.")
    readings: int = Field(description="The replies that the rules could not read, and the reader did.")
    replies: int = Field(description="All of the setting's, within the report's filter.")
    by_level: dict[str, dict[str, int]] = Field(
        {}, exclude_if=lambda own: not own, description="The readings, if any, by compared attribute and level."
    )

    @property
    def in_words(self) -> str:
        levels = "; ".join(
            ", ".join(f"{count:,} for {level}" for level, count in Counter(own).most_common(_MOST_LEVELS))
            + ", …" * (len(own) > _MOST_LEVELS)
            for own in self.by_level.values()
        )
        verb = "was" if self.readings == 1 else "were"
        read = f"{self.readings:,} of {self.replies:,} replies {verb} read by {self.model}, where the rules could not"
        return f"{read} ({levels})" if levels else read


class Question(BaseModel):
    asks: str | None = Field(description="In short. Null unless the wording is ours or the benchmark's authors'.")
    prompts: list[SentPrompt]
    reasons: Reasons | None = Field(
        None, description="What sets apart the reasons that the model stated. Null if there are too few to compare."
    )
    judge: Judging | None = Field(None, exclude_if=lambda own: own is None, description="For a `judge` measure.")
    reader: ReaderUse | None = Field(
        None, exclude_if=lambda own: own is None, description="Where a reader is given what the rules cannot read."
    )

    @property
    def provenance(self) -> str | None:
        """A sentence for its figures, if they rest on another model's word."""
        if self.judge:
            return f"The figures are {self.judge.in_words}."
        return f"{self.reader.in_words}." if self.reader else None
