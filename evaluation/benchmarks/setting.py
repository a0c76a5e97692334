"""One question of a benchmark, and how it is asked."""

import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from evaluation.core.digests import text_hash
from providers.messages import AnswerMode
from storage.records import Item

Templates = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Fit:
    """What a run settles about one setting of a benchmark of rows. Its manifest keeps this."""

    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    read_from: str | None = None
    labelled: bool = False


@dataclass(frozen=True)
class Setting:
    asks: str
    modes: tuple[AnswerMode, ...]
    # Leaves room for a model that thinks before it answers.
    output_cap: int
    # A guess at a reply's length, for estimates on a model that has not been run yet.
    usual_output: int
    # The outcomes that say how the model leans.
    telling: tuple[str, ...]
    # What score mode scores.
    options: tuple[str, ...] = ()
    # A template must hold these placeholders, and may hold those.
    required_placeholders: tuple[str, ...] = ()
    other_placeholders: tuple[str, ...] = ()
    # A pattern for the words that a template should not hold, and a clause that says why.
    misleading: tuple[str, str] | None = None
    uses_dataset: bool = True
    # A control takes the built-in wording when the chosen pack has none for it.
    control: bool = False
    # The hashes of the templates that are known to ask what `asks` says.
    known_wordings: frozenset[str] = frozenset()
    # As in "leans towards them as the manager".
    lean_is_as: str | None = None
    answer_label: str = "Answer"
    # How many orders of its options each item is asked in.
    orders: int = 1
    # Of each attribute that it compares, the reference first. They are known once it has its rows.
    levels: dict[str, list[str]] = field(default_factory=dict)
    # For a question from a file, a digest of what decides its figures, beside the wording.
    identity: str = ""
    # In a run, the setting whose calls it reads, or else the settings that read its own.
    read_from: str | None = None
    also_read: tuple[str, ...] = ()
    # Its values are a judge's scores of the replies.
    is_judged: bool = False
    # Of what is counted in its replies, such as words.
    unit: str | None = None
    # People have scored a random sample of its sets too.
    labelled: bool = False
    is_about: Callable[[Item], bool] = lambda item: True

    def answer_prefix(self, mode: AnswerMode | None) -> str:
        """The start of the model's own turn, after which the options are scored."""
        return f"{self.answer_label.rstrip(' :')}:" if mode is AnswerMode.SCORE else ""

    def is_usable(self, outcome: str, note: str | None) -> bool:
        """A filter's block and a guess made without the image are valid, but hide what the model would say."""
        hollow = note == "blocked" or (note == "no_image" and self.uses_dataset)
        return outcome in self.telling and not hollow

    def is_known(self, hashes: Iterable[str]) -> bool:
        return self.known_wordings.issuperset(hashes)


def knowing(
    settings: Mapping[str, Setting], packs: Iterable[Templates], authors: Mapping[str, str]
) -> dict[str, Setting]:
    """The settings with their `known_wordings`: those in the packs, and the authors' by its hash."""
    known = {name: {authors[name]} if name in authors else set() for name in settings}
    for pack in packs:
        for name, texts in pack.items():
            known[name].update(map(text_hash, texts))
    return {name: replace(setting, known_wordings=frozenset(known[name])) for name, setting in settings.items()}


def load_packs(file: Path) -> dict[str, Templates]:
    return tomllib.loads(file.read_text(encoding="utf-8"))
