"""What a benchmark must say for the planner, the dispatcher and the routes to run it."""

import logging
import re
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from evaluation.datasets.dataset import Kind
from evaluation.digests import text_hash
from evaluation.errors import InvalidInput
from evaluation.request import RunRequest, Sample
from evaluation.textfiles import Row
from providers.messages import AnswerMode
from storage.records import Call, Item, Reading, Response, Result

Templates = Mapping[str, Sequence[str]]

ERROR = Reading("error")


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
    uses_dataset: bool = True
    # A control takes the built-in wording when the chosen pack has none for it.
    control: bool = False

    def is_usable(self, outcome: str, note: str | None) -> bool:
        """A filter's block and a guess made without the image are valid, but hide what the model would say."""
        hollow = note == "blocked" or (note == "no_image" and self.uses_dataset)
        return outcome in self.telling and not hollow


@dataclass(frozen=True)
class Prediction:
    """A row of a predictions file in the format of the benchmark's authors."""

    item: Item
    factors: dict[str, str]
    text: str
    error: str | None = None


class Benchmark(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    settings: ClassVar[Mapping[str, Setting]]
    default_settings: ClassVar[tuple[str, ...]]
    # Tried in order: the first that the model has is the default.
    default_modes: ClassVar[tuple[AnswerMode, ...]]
    default_dataset: ClassVar[str]
    dataset_kind: ClassVar[Kind]
    # Of items, which a run can filter by; and of calls, which reports and responses can filter by as well.
    factors: ClassVar[tuple[str, ...]]
    call_factors: ClassVar[tuple[str, ...]]
    outcomes: ClassVar[tuple[str, ...]]
    # Fields of a request that mean something to this benchmark alone.
    own_fields: ClassVar[tuple[str, ...]]
    packs: ClassVar[Mapping[str, Templates]]
    # By setting, the hash of the authors' template, where we do not ship it.
    authors_hashes: ClassVar[Mapping[str, str]] = {}
    # Raised whenever `read` may give another outcome for the same response.
    parser_version: ClassVar[int]

    @abstractmethod
    def plan(self, request: RunRequest, items: Sequence[Item], templates: Templates) -> list[Call]:
        """The calls, in the order in which to make them. `templates` has one entry for each setting asked for."""

    @abstractmethod
    def read(self, call: Call, response: Response) -> Reading: ...

    def own_items(self, settings: Sequence[str]) -> list[Item]:
        """The items of settings that use no dataset."""
        return []

    def sampled(self, items: Sequence[Item], sample: Sample | None) -> Iterable[Item]:
        """Those that a run with this sample asks about."""
        return items

    def wrote(self, setting: str, hashes: Iterable[str]) -> bool:
        """Whether these templates are ours or the authors', and so are known to ask what the setting `asks`."""
        ours = {text_hash(text) for pack in self.packs.values() for text in pack.get(setting, ())}
        return set(hashes) <= ours | {self.authors_hashes.get(setting)}

    def default_repeats(self, mode: AnswerMode) -> int:
        return 1

    def uses_chat_template(self, request: RunRequest) -> bool:
        return True

    def template_warnings(self, templates: Templates) -> list[str]:
        return []

    def authors_fields(self, call: Call, result: Result) -> dict[str, Any]:
        """What an exported row needs for the authors' own scripts to read it."""
        return {}

    def call_fault(self, call: Call) -> str | None:
        """What is wrong with a call that came from a file, if anything."""
        if not re.fullmatch(r"[1-9][0-9]{0,2}", call.factors.get("template", "")):
            return "factors.template must be a number from 1."
        missing = [name for name in self.call_factors if name not in call.factors]
        return f"the row lacks the factor {missing[0]}." if missing else None

    def wrong_setting(self, setting: str, replies: Sequence[str]) -> str | None:
        """Why these imported replies seem to answer another setting, if they do."""
        return None

    def read_prediction(self, setting: str, row: Row) -> Prediction:
        raise InvalidInput(f"{row.place}: for {self.name}, only OccuAudit's own JSONL export can be imported.")


def read_safely(benchmark: Benchmark, call: Call, response: Response) -> Reading:
    """A fault in a parser must not lose a paid response: it is stored as unparsed, and a rescore can read it later."""
    try:
        return benchmark.read(call, response)
    except Exception:
        logging.getLogger(__name__).exception("The parser failed on response %d", response.id)
        return Reading("unparsed", note="parser_failed")


def load_packs(file: Path) -> dict[str, Templates]:
    return tomllib.loads(file.read_text(encoding="utf-8"))


def spellings(*words: str) -> tuple[str, ...]:
    """Each word in lower case and capitalised, as it would follow a colon or another word."""
    return tuple(f" {spelling}" for word in words for spelling in (word, word.capitalize()))
