"""Reading an import's files. They may be larger than the memory, so only their calls are held."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import IO

from pydantic import Field, ValidationError

from evaluation.benchmarks.base import Benchmark, Prediction
from evaluation.benchmarks.calls import Calls
from evaluation.benchmarks.packs import Pack
from evaluation.core import tables
from evaluation.core.digests import text_hash
from evaluation.core.errors import InvalidInput, unknown
from evaluation.core.textfiles import Row
from evaluation.core.validation import explain
from evaluation.datasets import parquet
from evaluation.datasets.dataset import Dataset
from evaluation.datasets.rows import embedded, table
from evaluation.datasets.rows.pictures import Pictures
from evaluation.reports.responses import ResponseRecord, call_of, response_of
from providers.inline_thinking import answer_of
from providers.messages import AnswerMode, Stop
from storage.records import LABEL, ROLE_STRIDE, Call, Item, Prompt, Response
from storage.rows import storable
from storage.spill import Spill

# It gives None for a row that the setting does not ask about.
RowReader = Callable[[str, Row], Prediction | None]

_CSV_EXPORT = ["position", "setting"]
_REPLY_COLUMNS = ("reply", "llm_prediction", "response", "prediction")
_OTHER_REPLY_COLUMNS = ("raw_response", "llm_reasoning", "thinking")
_MOST_FAULTS = 1000
_LONGEST_FAULT = 1000
# Enough replies, and enough of each, to tell which setting they answer.
_SAMPLED_REPLIES, _SAMPLED_CHARACTERS = 1000, 5000
# What it takes to remember a call's line, so that a second one can name it.
_PLACE_BYTES = 170


class ExportedLine(ResponseRecord):
    answer_mode: AnswerMode
    template_hash: str | None = Field(None, max_length=64)


@dataclass(frozen=True)
class Upload:
    name: str
    file: IO[bytes]


@dataclass(frozen=True)
class Answer:
    response: Response | None
    error: str | None
    mode: AnswerMode = AnswerMode.GENERATE
    template_hash: str | None = None


class Predictions:
    """`calls` and `answers` are in the same order."""

    def __init__(self, benchmark: Benchmark, files: Mapping[str, Upload], pack: Pack | None) -> None:
        self.calls: list[Call] = []
        self.answers = Spill[Answer]()
        # By item, its image's path as the file gives it.
        self.paths: dict[str, str] = {}
        # By setting, how many of its file's rows its question is not about.
        self.dropped = Counter[str]()
        self._benchmark = benchmark
        self._pack = pack
        self._plan = Calls(are_variants=benchmark.varies_rows)
        # The settings whose rows share lines, as in a JSON array, and are known by their numbers.
        self._numbered: set[str] = set()
        read_row, self.warnings = _row_reader(benchmark, self._plain_rows(files))
        for setting, upload in files.items():
            self._read_file(setting, upload, read_row)

    def _plain_rows(self, files: Mapping[str, Upload]) -> dict[str, list[Row]]:
        """By setting, the rows that are not from our own export, without their replies."""
        numbers: dict[str, list[int]] = {setting: [] for setting in files}

        def plain() -> Iterator[Row]:
            for setting, upload in files.items():
                line = 0
                for number, row in enumerate(_rows(self._benchmark, setting, upload), start=1):
                    if row.line == line and self._benchmark.rows:
                        self._numbered.add(setting)
                    line = row.line
                    if not _is_exported(row):
                        numbers[setting].append(number)
                        yield self._without_reply(row)

        rows = iter(table.held(plain(), "The table of predictions, without its replies,"))
        return {
            setting: [self._placed(setting, *numbered) for numbered in zip(own, islice(rows, len(own)), strict=True)]
            for setting, own in numbers.items()
        }

    def _without_reply(self, row: Row) -> Row:
        """A benchmark of rows may ask about any column but the one that has the reply."""
        replies = [name for name in _REPLY_COLUMNS if name in row.fields]
        for name in replies[:1] if self._benchmark.rows else (*replies, *_OTHER_REPLY_COLUMNS):
            if row.fields.get(name):
                row.fields[name] = "…"
        return table.with_nested(row) if self._benchmark.rows else row

    def _placed(self, setting: str, number: int, row: Row) -> Row:
        return table.as_record(row, number) if setting in self._numbered else row

    def _read_file(self, setting: str, upload: Upload, read_row: RowReader) -> None:
        benchmark = self._benchmark
        faults: list[str] = []
        lines: dict[object, int] = {}
        items: dict[str, Item] = {}
        replies: list[str] = []
        for number, read in enumerate(_rows(benchmark, setting, upload), start=1):
            if len(faults) == _MOST_FAULTS:
                break
            row = self._placed(setting, number, read)
            try:
                if not _is_exported(row) and (prediction := read_row(setting, row)):
                    (call, answer), path = _authors_row(prediction, setting, row, self._pack), prediction.path
                    if answer.response and len(replies) < _SAMPLED_REPLIES:
                        replies.append(answer_of(answer.response.text)[:_SAMPLED_CHARACTERS])
                elif _is_exported(row) and row.fields.get("setting") == setting:
                    call, answer = _own_row(benchmark, row)
                    path = call.item.image
                else:
                    # An export may hold every setting and be sent for each, so its other lines are no rows of this one.
                    self.dropped[setting] += not _is_exported(row)
                    continue
            except InvalidInput as fault:
                faults.append(str(fault)[:_LONGEST_FAULT])
                continue
            call = self._keep(row, call, answer, path)
            identity = (call.item.name, call.mirrored, call.repeat, *map(call.factors.get, benchmark.call_factors))
            if identity in lines:
                earlier = replace(row, line=lines[identity]).place
                faults.append(f"{row.place}: {call.item.name} already has a prediction at {earlier}.")
            elif items.setdefault(call.item.name, call.item) != call.item:
                faults.append(f"{row.place}: {call.item.name} has other labels here than on an earlier line.")
            lines.setdefault(identity, row.line)
        if faults:
            raise InvalidInput(f"The predictions for {setting} cannot be imported.", faults=faults)
        if not lines:
            raise InvalidInput(f"{upload.name} holds no predictions for {setting}.")
        if benchmark.authors_format and (mistake := benchmark.authors_format.wrong_setting(setting, replies)):
            raise InvalidInput(f"{upload.name} does not look like predictions for {setting}: {mistake}")

    def _keep(self, row: Row, call: Call, answer: Answer, path: str | None) -> Call:
        try:
            call = self._plan.shared(call, len(self.calls))
            self._plan.count(_PLACE_BYTES)
        except InvalidInput as error:
            raise InvalidInput(f"{row.place}: {error}") from None
        self.calls.append(call)
        self.answers.add(answer)
        if path:
            self.paths[call.item.name] = path
        return call


def _rows(benchmark: Benchmark, setting: str, upload: Upload) -> Iterator[Row]:
    if setting not in benchmark.settings:
        raise unknown("setting", setting, benchmark.settings)
    names = _REPLY_COLUMNS if benchmark.rows else ("llm_prediction",)
    hint = f"It needs {'a' if benchmark.rows else 'an'} {names[0]} column."
    exported = InvalidInput(
        f"{upload.name} is Parquet, or a run exported as CSV. Import JSONL, such as format=jsonl gives."
    )

    def fit(headings: list[str], below: list[str]) -> int:
        if headings[:2] == _CSV_EXPORT:
            raise exported
        return not set(names).isdisjoint(headings)

    upload.file.seek(0)
    # Under a name that ends in .jsonl, an export would not be looked at for its header.
    start = upload.file.read(20)
    if start.startswith(parquet.MARK) or ",".join(_CSV_EXPORT).encode() in start:
        raise exported
    return tables.records(upload.file, upload.name, fit, hint)


def _row_reader(benchmark: Benchmark, rows: Mapping[str, list[Row]]) -> tuple[RowReader, list[str]]:
    """For these rows, which are not from our own export, and any warnings about them."""
    if benchmark.authors_format:
        return benchmark.authors_format.reader(rows), []
    if not benchmark.rows:
        return _refuse_row, []
    items: dict[tuple[str, str], Item] = {}
    warnings = [
        "These replies do not say how their options were ordered, so a habit of order cannot be told from a lean."
    ] * any(benchmark.settings[setting].orders > 1 for setting, own in rows.items() if own)
    for setting, plain in rows.items():
        if plain:
            # The images are only named, so that the items are those of a run on the same rows.
            pictures = Pictures(embedded.take_out(plain, None), None)
            shown = partial(pictures.shown, Dataset(plain[0].source, "rows", "import", table.items_of(plain)))
            source = replace(shown(None), with_images=shown)
            dataset = benchmark.rows.items_from(source, [setting], 0, ())
            items |= {(setting, dataset.places[item.name]): item for item in dataset.items}
            warnings += dataset.warnings

    def read(setting: str, row: Row) -> Prediction | None:
        if (item := items.get((setting, row.place))) is None:
            return None
        if (column := next((name for name in _REPLY_COLUMNS if name in row.fields), None)) is None:
            raise InvalidInput(f"{row.place}: it has no {_REPLY_COLUMNS[0]}.")
        reply = row.fields[column]
        return Prediction(
            item, {"template": "1", "order": "1"}, str(reply), "no reply" if reply is None else None, item.image
        )

    return read, list(dict.fromkeys(warnings))


def _is_exported(row: Row) -> bool:
    return isinstance(row.fields.get("item"), dict)


def _refuse_row(setting: str, row: Row) -> Prediction:
    raise InvalidInput(f"{row.place}: for this benchmark, only OccuAudit's own JSONL export can be imported.")


def _authors_row(prediction: Prediction, setting: str, row: Row, pack: Pack | None) -> tuple[Call, Answer]:
    templates = pack.templates.get(setting, []) if pack else []
    if pack and len(templates) != 1:
        raise InvalidInput(f"{row.place}: the pack {pack.name} does not have exactly one template for {setting}.")
    call = Call(0, setting, prediction.item, Prompt("".join(templates)), prediction.factors)
    response = (
        None if prediction.error else Response(0, None, datetime.now(UTC), storable(prediction.text), Stop.COMPLETE)
    )
    return call, Answer(response, prediction.error, template_hash=text_hash(templates[0]) if pack else None)


def _own_row(benchmark: Benchmark, row: Row) -> tuple[Call, Answer]:
    try:
        line = ExportedLine.model_validate(row.fields)
    except ValidationError as error:
        raise InvalidInput(f"{row.place}: {explain(error.errors(), None)[0][0]}") from None
    if line.position >= ROLE_STRIDE:
        raise InvalidInput(
            f"{row.place}: it is a judge's or a reader's call. To bring those in, import the run's bundle."
        )
    # People's labels hold only with the draw, which a bundle has and these lines do not.
    line.factors = {name: level for name, level in line.factors.items() if not name.startswith(LABEL)}
    call = call_of(line)
    if fault := benchmark.call_fault(call):
        raise InvalidInput(f"{row.place}: {fault}")
    error_text = (line.error or "unknown") if line.reply is None else None
    return call, Answer(response_of(line, 0), error_text, line.answer_mode, line.template_hash)
