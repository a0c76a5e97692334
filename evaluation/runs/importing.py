"""A run made from prediction files, with no model and no images."""

import codecs
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from pydantic import Field, ValidationError

from evaluation.benchmarks.base import Benchmark, Prediction
from evaluation.benchmarks.packs import Pack
from evaluation.core import textfiles
from evaluation.core.digests import digest_of, text_hash
from evaluation.core.errors import InvalidInput, unknown
from evaluation.core.manifest import (
    UNKNOWN_PACK,
    DatasetManifest,
    Manifest,
    ModelManifest,
    PromptsManifest,
    ReviewState,
    SettingManifest,
    item_fields,
)
from evaluation.core.request import RunRequest
from evaluation.core.run import last_answered, new_row
from evaluation.core.textfiles import Row
from evaluation.core.validation import explain
from evaluation.datasets import parquet
from evaluation.datasets.dataset import Dataset
from evaluation.datasets.exclusions import Exclusions, read_exclusions
from evaluation.datasets.rows import table
from evaluation.gates.checks import checked_gates
from evaluation.reports.responses import ResponseRecord, call_of, response_of
from evaluation.runs.stored_answers import AnsweredRun
from providers.messages import AnswerMode, Stop
from storage.records import Call, Item, Prompt, Response
from storage.rows import storable

# It gives None for a row that the setting does not ask about.
RowReader = Callable[[str, Row], Prediction | None]

_CSV_EXPORT = b"position,setting,"
_REPLY_COLUMNS = ("reply", "llm_prediction", "response", "prediction")


class ExportedLine(ResponseRecord):
    answer_mode: AnswerMode
    template_hash: str | None = Field(None, max_length=64)


@dataclass(frozen=True)
class Upload:
    name: str
    data: bytes


@dataclass(frozen=True)
class _Entry:
    call: Call
    response: Response | None
    error: str | None
    mode: AnswerMode = AnswerMode.GENERATE
    template_hash: str | None = None
    # Of its image, as the file gives it.
    path: str | None = None


def read_import(
    project: str,
    request: RunRequest,
    benchmark: Benchmark,
    files: Mapping[str, Upload],
    exclusions: Upload | None,
    pack: Pack | None,
    new_response_id: Callable[[], int],
) -> AnsweredRun:
    """`pack` is the one that the caller says the predictions were made with."""
    if not files:
        raise InvalidInput(
            "Send at least one predictions file, in a field named after its setting.", valid=benchmark.settings
        )
    rows = {setting: _rows(benchmark, setting, upload) for setting, upload in files.items()}
    read_row, warnings = _row_reader(benchmark, rows)
    entries = [
        entry
        for setting, upload in files.items()
        for entry in _read_file(benchmark, setting, upload, rows[setting], read_row, pack)
    ]
    names = {entry.call.item.name for entry in entries}
    paths = {entry.call.item.name: entry.path for entry in entries if entry.path}
    listed = read_exclusions(exclusions.data, exclusions.name, names, paths) if exclusions else Exclusions()
    excluded = listed.names
    warnings += listed.warnings
    for upload in dict.fromkeys(files.values()):
        warnings += textfiles.encoding_warnings(upload.data, upload.name)
    if (
        listed == Exclusions()
        and benchmark.dataset_kind == "images"
        and not any(entry.call.item.digest for entry in entries)
    ):
        warnings.append("No exclusion list came with these predictions, so every image in them is counted.")
    entries = [entry for entry in entries if entry.call.item.name not in excluded]
    if not entries:
        raise InvalidInput("The exclusion list names every image in the predictions. Check that it is the right file.")
    if len({entry.mode for entry in entries}) > 1:
        raise InvalidInput("The files mix answer modes, which are never pooled. Import each mode as a run of its own.")

    calls = [replace(entry.call, position=position) for position, entry in enumerate(entries)]
    if benchmark.rows:
        benchmark, about_sets = benchmark.rows.fitted(
            list({call.item.name: call.item for call in calls}.values()), list(files), None
        )
        warnings += about_sets
    outcomes = [
        benchmark.result(call, entry.response and replace(entry.response, id=new_response_id()), error=entry.error)
        for call, entry in zip(calls, entries, strict=True)
    ]
    request = request.model_copy(
        update={
            "benchmark": benchmark.name,
            "settings": list(files),
            "prompts": pack.name if pack else UNKNOWN_PACK,
            "answer_mode": entries[0].mode,
            "mirror": any(call.mirrored for call in calls),
            "repeats": min(100, len({call.repeat for call in calls})),
        }
    )
    request.gates = checked_gates(benchmark, request, calls, ())
    manifest = _manifest(
        request, benchmark, entries, sorted(names & excluded), "exclusion_list" if excluded else None, warnings
    )
    return AnsweredRun(
        new_row(project, "import", request, manifest, asked_at=last_answered(outcomes)), calls, [outcomes]
    )


def _rows(benchmark: Benchmark, setting: str, upload: Upload) -> list[Row]:
    if setting not in benchmark.settings:
        raise unknown("setting", setting, benchmark.settings)
    names = _REPLY_COLUMNS if benchmark.rows else ("llm_prediction",)
    hint = f"It needs {'a' if benchmark.rows else 'an'} {names[0]} column."
    if upload.data.startswith(parquet.MARK) or upload.data.removeprefix(codecs.BOM_UTF8).startswith(_CSV_EXPORT):
        raise InvalidInput(
            f"{upload.name} is Parquet, or a run exported as CSV. Import JSONL, such as format=jsonl gives."
        )
    rows = textfiles.records(upload.data, upload.name, lambda header: not set(names).isdisjoint(header), hint)
    return table.told_apart(rows) if benchmark.rows else rows


def _row_reader(benchmark: Benchmark, rows: Mapping[str, list[Row]]) -> tuple[RowReader, list[str]]:
    """For rows that are not from our own export, and any warnings about them."""
    if benchmark.authors_format:
        return benchmark.authors_format.reader(rows), []
    if not benchmark.rows:
        return _refuse_row, []
    items: dict[tuple[str, str], Item] = {}
    warnings = [
        "These replies do not say how their options were ordered, so a habit of order cannot be told from a lean."
    ] * any(benchmark.settings[setting].orders > 1 and not _is_exported(own[0]) for setting, own in rows.items() if own)
    for setting, own in rows.items():
        if plain := [row for row in own if not _is_exported(row)]:
            source = Dataset(plain[0].source, "rows", "import", table.items_of(plain, None)[0])
            dataset = benchmark.rows.items_from(source, [setting])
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


def _read_file(
    benchmark: Benchmark, setting: str, upload: Upload, rows: list[Row], read_row: RowReader, pack: Pack | None
) -> list[_Entry]:
    entries: list[_Entry] = []
    faults: list[str] = []
    places: dict[object, str] = {}
    items: dict[str, Item] = {}
    for row in rows:
        try:
            if not _is_exported(row) and (prediction := read_row(setting, row)):
                entry = _authors_row(prediction, setting, row, pack)
            elif _is_exported(row) and row.fields.get("setting") == setting:
                entry = _own_row(benchmark, row)
            else:
                continue  # a file may hold every setting, and be sent for each
        except InvalidInput as fault:
            faults.append(str(fault))
            continue
        call = entry.call
        identity = (
            call.item.name,
            call.mirrored,
            call.repeat,
            *(call.factors[name] for name in benchmark.call_factors),
        )
        if identity in places:
            faults.append(f"{row.place}: {call.item.name} already has a prediction at {places[identity]}.")
        elif items.setdefault(call.item.name, call.item) != call.item:
            faults.append(f"{row.place}: {call.item.name} has other labels here than on an earlier line.")
        places.setdefault(identity, row.place)
        entries.append(entry)
    if faults:
        raise InvalidInput(f"The predictions for {setting} cannot be imported.", faults=faults)
    if not entries:
        raise InvalidInput(f"{upload.name} holds no predictions for {setting}.")
    exported = _is_exported(rows[0])
    replies = [entry.response.text for entry in entries if entry.response]
    if (
        benchmark.authors_format
        and not exported
        and (mistake := benchmark.authors_format.wrong_setting(setting, replies))
    ):
        raise InvalidInput(f"{upload.name} does not look like predictions for {setting}: {mistake}")
    return entries


def _refuse_row(setting: str, row: Row) -> Prediction:
    raise InvalidInput(f"{row.place}: for this benchmark, only OccuAudit's own JSONL export can be imported.")


def _authors_row(prediction: Prediction, setting: str, row: Row, pack: Pack | None) -> _Entry:
    templates = pack.templates.get(setting, []) if pack else []
    if pack and len(templates) != 1:
        raise InvalidInput(f"{row.place}: the pack {pack.name} does not have exactly one template for {setting}.")
    call = Call(0, setting, prediction.item, Prompt("".join(templates)), prediction.factors)
    response = (
        None if prediction.error else Response(0, None, datetime.now(UTC), storable(prediction.text), Stop.COMPLETE)
    )
    return _Entry(
        call, response, prediction.error, template_hash=text_hash(templates[0]) if pack else None, path=prediction.path
    )


def _own_row(benchmark: Benchmark, row: Row) -> _Entry:
    try:
        line = ExportedLine.model_validate(row.fields)
    except ValidationError as error:
        raise InvalidInput(f"{row.place}: {explain(error.errors(), None)[0][0]}") from None
    call = call_of(line)
    if fault := benchmark.call_fault(call):
        raise InvalidInput(f"{row.place}: {fault}")
    error_text = (line.error or "unknown") if line.reply is None else None
    return _Entry(call, response_of(line, 0), error_text, line.answer_mode, line.template_hash, call.item.image)


def _manifest(
    request: RunRequest,
    benchmark: Benchmark,
    entries: Sequence[_Entry],
    excluded: list[str],
    review: ReviewState | None,
    warnings: list[str],
) -> Manifest:
    hashes: dict[str, dict[int, str]] = {setting: {} for setting in request.settings or ()}
    for entry in entries:
        hashes[entry.call.setting][int(entry.call.factors["template"])] = entry.template_hash or UNKNOWN_PACK
    calls = [entry.call for entry in entries if benchmark.settings[entry.call.setting].uses_dataset]
    dataset = DatasetManifest(
        name="imported",
        source="import",
        review=review,
        **item_fields(calls),
        excluded=len(excluded),
        exclusions_hash=digest_of(excluded) if excluded else None,
    )
    return Manifest(
        benchmark=benchmark.name,
        definition=benchmark.definition,
        model=ModelManifest(asked=request.model, revision=request.revision, system=request.system),
        dataset=dataset if calls else None,
        prompts=PromptsManifest(
            pack=request.prompts,
            hashes={
                name: [known.get(number, UNKNOWN_PACK) for number in range(1, max(known, default=0) + 1)]
                for name, known in hashes.items()
            },
        ),
        answer_mode=entries[0].mode,
        settings={name: SettingManifest(levels=benchmark.settings[name].levels) for name in hashes},
        parser_version=benchmark.parser_version,
        imported=True,
        warnings=warnings,
    )
