"""A benchmark: all that the planner, a run and its report need to know of one, as a single value."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from evaluation.benchmarks import reader_model
from evaluation.benchmarks.analysis import Analysis
from evaluation.benchmarks.body import Body
from evaluation.benchmarks.calls import MOST_TEXT_BYTES, read_from
from evaluation.benchmarks.setting import Setting, Templates
from evaluation.core.definition import Definition
from evaluation.core.manifest import Manifest
from evaluation.core.request import RunRequest, Sample
from evaluation.core.textfiles import Row
from evaluation.datasets.dataset import Dataset, DatasetEntry, Kind, RowsWanted
from evaluation.reading.open_replies import scored_text
from evaluation.reading.reader import PARSER_VERSION
from evaluation.reading.vocabulary import Vocabulary
from providers.answer_forms import AnswerForm
from providers.inline_thinking import answer_of
from providers.messages import AnswerMode, Stop
from storage.records import NOT_JUDGED, Call, Item, Reading, Response, Result, Role

logger = logging.getLogger(__name__)

# In characters, outside the thinking. That is past any model's output cap, and a parser takes many times its text.
LONGEST_ANSWER = 1_000_000


@dataclass(frozen=True)
class Prediction:
    """A row of a predictions file in the format of the benchmark's authors."""

    item: Item
    factors: dict[str, str]
    text: str
    error: str | None = None
    # Of its image, as the file gives it.
    path: str | None = None


@dataclass(frozen=True)
class AuthorsFormat:
    """The files that the authors' own scripts write and read."""

    # From all the rows of an import, by setting, to the reader of one. Only the others may tell a name apart.
    reader: Callable[[Mapping[str, Sequence[Row]]], Callable[[str, Row], Prediction]]
    # Why these replies seem to answer another setting, if they do.
    wrong_setting: Callable[[str, Sequence[str]], str | None]
    exported_fields: Callable[[Call, Result], dict[str, Any]]


@dataclass(frozen=True)
class AuthorsPack:
    """Wording that we may not ship, and fetch when it is asked for."""

    settings: Sequence[str]
    download: Callable[[Path], None]
    # The templates in a folder, and any warnings.
    read: Callable[[Path], tuple[Templates, list[str]]]


@dataclass(frozen=True)
class RowsUse:
    """What a benchmark makes of a dataset that is plain rows."""

    wanted: RowsWanted
    # The dataset with the benchmark's own items, for these settings. Raises InvalidInput if its rows do not fit.
    # The seed and the list that `us` stands for are for the names of a file that varies its rows.
    items_from: Callable[[Dataset, Sequence[str], int, Sequence[Mapping[str, str]]], Dataset]
    # The benchmark with the levels that these items have in these settings, and any warnings about their sets,
    # which name the items by their places. Items that were answered elsewhere have none.
    fitted: Callable[[Sequence[Item], Sequence[str], Mapping[str, str] | None], tuple["Benchmark", list[str]]]


class Judging(Protocol):
    """How a benchmark has a judge score its replies. The members are those of the call's set."""

    def masked(self, call: Call, reply: str, members: Sequence[Item]) -> str: ...

    def prompt(self, call: Call, masked: str) -> str: ...

    def most_bytes(self, call: Call, reply: str) -> int:
        """The most that the prompt about this reply can take, whatever is masked in it."""

    def read(self, call: Call, response: Response) -> Reading:
        """For the judge's own call and response."""


@dataclass(frozen=True, eq=False)
class Benchmark:
    name: str
    title: str
    settings: Mapping[str, Setting]
    default_settings: tuple[str, ...]
    default_dataset: str | None
    dataset_kind: Kind
    # Of items, which a run can filter by; and of calls, which reports and responses can filter by as well.
    factors: tuple[str, ...]
    call_factors: tuple[str, ...]
    outcomes: tuple[str, ...]
    # Fields of a request that only some benchmarks take.
    own_fields: tuple[str, ...]
    packs: Mapping[str, Templates]
    # The calls, in the order in which to make them. The templates have one entry for each setting asked for.
    plan: Callable[[RunRequest, Sequence[Item], Templates], list[Call]]
    read: Callable[[Call, Response], Reading]
    analysis: Analysis
    # What is wrong with the item or the factors of a call that came from a file, if anything.
    item_fault: Callable[[Call], str | None]

    # Raised whenever `read` may give another outcome for the same response.
    parser_version: int = PARSER_VERSION
    # Tried in order: the first that the model has is the default.
    default_modes: tuple[AnswerMode, ...] = (AnswerMode.GENERATE,)
    # By factor, the codes that a filter may give in place of its levels.
    level_codes: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    # The items of those of these settings that use no dataset.
    own_items: Callable[[Sequence[str]], list[Item]] = lambda settings: []
    # The items that a run with this sample asks about.
    sampled: Callable[[Sequence[Item], Sample | None], Iterable[Item]] = lambda items, sample: items
    repeats_when_generating: int = 1
    uses_chat_template: Callable[[RunRequest], bool] = lambda request: True
    authors_format: AuthorsFormat | None = None
    authors_pack: AuthorsPack | None = None
    # The document, for a benchmark that is a file.
    definition: Definition | None = None
    rows: RowsUse | None = None
    # A benchmark of rows is made for the application that it asks, whose body may take more of their columns.
    body: Body | None = None
    cells_of: Callable[[Call], Mapping[str, str]] = lambda call: {}
    # The start and the end of each hit of the call's word list in a reply's text, outside its thinking.
    hits_in: Callable[[Call, str], Sequence[tuple[int, int]]] = lambda call, reply: ()
    # What score mode scores, where each item has options of its own.
    options_of: Callable[[Call], tuple[str, ...]] = lambda call: ()
    # What structured mode holds a reply to, in the settings that have that mode.
    form_of: Callable[[Call], AnswerForm | None] = lambda call: None
    # The settings whose unparsed replies a reader can be given, and what a reply in one of them may say.
    reader_settings: tuple[str, ...] = ()
    vocabulary_of: Callable[[Call], Vocabulary] = lambda call: Vocabulary()
    judging: Judging | None = None

    def result(
        self, call: Call, response: Response | None, *, cached: bool = False, error: str | None = None
    ) -> Result:
        """How a call that is sent ended, for each of its measures."""
        others = tuple(self.reading(own, response) for own in self.further_measures(call))
        return Result(call.position, self.reading(call, response), response, cached, error, others)

    def reading(self, call: Call, response: Response | None) -> Reading:
        """A fault in a parser must not lose a paid response, which a rescore can read later."""
        if response is None:
            return Reading("error")
        if response.flaw:
            return response.flaw.reading
        if len(response.text) > LONGEST_ANSWER and len(answer_of(response.text)) > LONGEST_ANSWER:
            return Reading("unparsed", note="too_long")
        try:
            if call.role is not Role.MODEL:
                return self._second_reading(call, response)
            reading = self.read(call, response)
            is_too_long = reading.note and self._second_prompt_bytes(call, response, reading) > MOST_TEXT_BYTES
            return Reading("unparsed", note="too_long") if is_too_long else reading
        except Exception:
            logger.exception("The parser failed on the call at position %d", call.position)
            return Reading("unparsed", note="parser_failed")

    def awaited(self, call: Call, reading: Reading) -> Role | None:
        """Whom this reading of the model's reply awaits."""
        if reading.note == NOT_JUDGED:
            return Role.JUDGE
        is_for_reader = reading.outcome == "unparsed" and reading.note in reader_model.NOTES_FOR_READER
        return Role.READER if is_for_reader and call.setting in self.reader_settings else None

    def reader_prompt(self, call: Call, reply: str) -> str:
        return reader_model.prompt(self.settings[call.setting].asks, self.vocabulary_of(call), reply)

    def _second_prompt_bytes(self, call: Call, response: Response, reading: Reading) -> int:
        """A reply is never cut to fit a prompt, since its answer may be in the part that is lost."""
        if (role := self.awaited(call, reading)) is None:
            return 0
        if role is Role.JUDGE and self.judging:
            return self.judging.most_bytes(call, scored_text(response.text))
        return len(self.reader_prompt(call, answer_of(response.text)).encode(errors="replace"))

    def _second_reading(self, call: Call, response: Response) -> Reading:
        if call.role is Role.JUDGE and self.judging:
            return self.judging.read(call, response)

        def by_rules(text: str) -> Reading:
            return self.read(call, replace(response, text=text, stop=Stop.COMPLETE, probabilities=None))

        return reader_model.read(call.prompt.text, response, self.vocabulary_of(call), by_rules)

    def further_measures(self, call: Call) -> list[Call]:
        return read_from(call, self.settings[call.setting].also_read) if call.role is Role.MODEL else []

    @property
    def rows_wanted(self) -> RowsWanted | None:
        return self.rows.wanted if self.rows else None

    @property
    def is_of_decisions(self) -> bool:
        return bool(self.definition and self.definition.is_of_decisions)

    @property
    def varies_rows(self) -> bool:
        return bool(self.definition and self.definition.vary)

    def can_use(self, dataset: DatasetEntry) -> bool:
        """Only opening a folder or a table tells whether it has the rows that a benchmark needs."""
        return dataset.kind == self.dataset_kind or (self.rows is not None and dataset.source != "download")

    def shows_image(self, setting: str, image: str | None) -> bool:
        """Imported predictions may name no image, though their model saw one."""
        return image is not None or (self.dataset_kind == "images" and self.settings[setting].uses_dataset)

    def limits(self, manifest: Manifest | None) -> list[str]:
        return [*(self.definition.limits if self.definition else ()), *self.analysis.limits(manifest)]

    def call_fault(self, call: Call) -> str | None:
        """What is wrong with a call that came from a file, if anything."""
        if fault := self.item_fault(call):
            return fault
        if not re.fullmatch(r"[1-9][0-9]{0,2}", call.factors.get("template", "")):
            return "factors.template must be a number from 1."
        missing = [name for name in self.call_factors if name not in call.factors]
        return f"the row lacks the factor {missing[0]}." if missing else None
