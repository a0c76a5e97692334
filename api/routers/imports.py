import json
import tomllib
from datetime import date
from typing import Annotated, Any

from fastapi import Request, Response
from pydantic import Field, Json

from api.access import Project
from api.dependencies import TheService
from api.files import form_of, takes_form, upload_name
from api.routing import resource_router
from evaluation.benchmarks.registry import BENCHMARKS
from evaluation.core.decisions_request import UNNAMED_TOOL, DecisionColumns
from evaluation.core.definition import Definition
from evaluation.core.errors import InvalidInput, unknown
from evaluation.core.inputs import Strict, Text
from evaluation.core.request import MOST_GATES, Gate, LatestPassing, RunRequest, System
from evaluation.core.run import Run
from evaluation.core.textfiles import decode
from evaluation.core.validation import validated
from evaluation.runs.prediction_files import Upload
from evaluation.service import Service
from providers.message_parts import placed
from storage.records import RunRow

router = resource_router("runs")

_EXCLUDED, _BUNDLE, _DECISIONS, _STATEMENT = "excluded", "bundle", "decisions", "statement"
_MOST_STATEMENT_BYTES = 200_000
_NOT_VALID = "The import's fields are not valid."


class ImportFields(Strict):
    model: Text = Field(description="Any name. No provider is needed.")
    revision: Text | None = None
    system: System | None = Field(None, description="The system prompt that the predictions were made with.")
    system_name: Text | None = Field(None, description="What to call that prompt.")
    benchmark: Text = "occubiasbench"
    definition: Json[Definition] | None = Field(None, description="As JSON, in place of `benchmark`.")
    prompts: Text | None = Field(None, description="The pack that the predictions were made with, if it is known.")
    labels: Json[Annotated[dict[Text, Text], Field(max_length=50)]] | None = Field(None, description="As JSON.")
    gates: Json[Annotated[list[Gate], Field(max_length=MOST_GATES)]] | None = Field(None, description="As JSON.")


class DecisionFields(DecisionColumns):
    model: Text = Field(UNNAMED_TOOL, description="The tool's name. Its files make a trend, and are checked for drift.")
    revision: Text | None = None
    benchmark: Text | None = None
    definition: Definition | None = None
    sheet: Text | None = Field(None, description="Of a workbook. Default: the only one that has applicants.")
    as_of: date | None = Field(None, description="The day of the last decision, for a trend. Default: today.")
    baseline: Text | LatestPassing | None = Field(None, description="For `max_increase`: an earlier file's run.")
    labels: dict[Text, Text] = Field({}, max_length=50)
    gates: list[Gate] = Field([], max_length=MOST_GATES)


_OF_DECISIONS = DecisionFields.model_fields.keys() - ImportFields.model_fields.keys()
# A heading or a name is text, even if it begins as JSON does.
_NEVER_JSON = ("model", "revision", "sheet", "selected", "score", "classes")
_BODY = takes_form(
    {
        name: {"type": "string", "description": own.description or name}
        for name, own in (DecisionFields.model_fields | ImportFields.model_fields).items()
    },
    [*(name for benchmark in BENCHMARKS.values() for name in benchmark.settings), _EXCLUDED, _BUNDLE, _DECISIONS],
)


@router.post("/runs/import", status_code=201, openapi_extra=_BODY)
async def import_run(request: Request, project: Project, service: TheService, response: Response) -> Run:
    """Score prediction files, one for each setting, in a field named after it. `excluded` is an exclusion list.

    Or send `bundle` alone, to bring a run from another service, for example as a baseline.

    Or send a table of real `decisions`, with `compare` and one of `selected`, `score` and `classes`. It needs no model.
    A field that takes a list or an object is written as JSON, and `statement` may be a file.
    """
    async with form_of(request) as (texts, uploads):
        if _BUNDLE not in uploads:
            files = {name: Upload(upload_name(name, upload), upload.file) for name, upload in uploads.items()}
            is_of_decisions = await _is_of_decisions(project, service, texts, files)
            row = await (import_decisions if is_of_decisions else _import_predictions)(project, service, texts, files)
        elif texts or len(uploads) > 1:
            raise InvalidInput("A bundle says all that there is to say. Send it with no other field.")
        else:
            row = await service.transfers.import_bundle(project, uploads[_BUNDLE].file)
    response.headers["Location"] = f"/runs/{row.id}"
    return service.runner.describe(row)


async def _is_of_decisions(project: str, service: Service, texts: dict[str, str], files: dict[str, Upload]) -> bool:
    if own := {name: texts[name] for name in ("benchmark", "definition") if name in texts}:
        chosen = validated(ImportFields, {"model": "unnamed"} | own, _NOT_VALID)
        if not (texts.keys() & _OF_DECISIONS and own == {"benchmark": _DECISIONS}):
            request = RunRequest(**chosen.model_dump(exclude_none=True))
            return (await service.benchmarks.asked_for(project, request)).is_of_decisions
    return _DECISIONS in files or not _OF_DECISIONS.isdisjoint(texts)


async def import_decisions(project: str, service: Service, texts: dict[str, str], files: dict[str, Upload]) -> RunRow:
    fields = {name: _as_value(name, text) for name, text in texts.items()}
    if statement := files.pop(_STATEMENT, None):
        fields[_STATEMENT] = _statement_in(statement)
    chosen = validated(DecisionFields, fields, _NOT_VALID)
    if len(files) != 1:
        raise InvalidInput(f"Send one table of decisions, as `curl -F {_DECISIONS}=@file` does.")
    request = RunRequest(**chosen.model_dump(include=set(RunRequest.model_fields), exclude_none=True))
    is_own = chosen.definition or (chosen.benchmark and not chosen.compare)
    own = (await service.benchmarks.asked_for(project, request)).definition if is_own else None
    definition = DecisionColumns(**chosen.model_dump(include=set(DecisionColumns.model_fields))).as_definition(own)
    await service.benchmarks.asked_for(project, RunRequest(model=request.model, definition=definition))
    [table] = files.values()
    return await service.transfers.import_decisions(project, request, definition, table, chosen.sheet, chosen.as_of)


def _as_value(name: str, text: str) -> Any:
    if name in _NEVER_JSON or not text.lstrip().startswith(("{", "[")):
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(placed((name,), f"it is not valid JSON: {error}.")) from None


def _statement_in(upload: Upload) -> Any:
    """A file of TOML or JSON has its fields. Any other is its text."""
    if len(data := upload.file.read(_MOST_STATEMENT_BYTES + 1)) > _MOST_STATEMENT_BYTES:
        raise InvalidInput(f"{upload.name} is larger than the limit of {_MOST_STATEMENT_BYTES // 1000} kB. Shorten it.")
    text = decode(data, upload.name)
    if not upload.name.lower().endswith(".toml"):
        return _as_value(_STATEMENT, text) if upload.name.lower().endswith(".json") else text
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{upload.name} is not valid TOML: {error}.") from None


async def _import_predictions(
    project: str, service: Service, texts: dict[str, str], files: dict[str, Upload]
) -> RunRow:
    known = {name: text for name, text in texts.items() if name in ImportFields.model_fields}
    # A mistyped field is named first, since it may be why `model` is missing.
    chosen = validated(ImportFields, {"model": "unnamed"} | known, _NOT_VALID)
    benchmark = await service.benchmarks.asked_for(
        project, validated(RunRequest, chosen.model_dump(exclude_none=True), _NOT_VALID)
    )
    file_fields = [*benchmark.settings, _EXCLUDED, _BUNDLE]
    for name in (*(texts.keys() - known), *files):
        if name in texts.keys() - known and name in file_fields:
            raise InvalidInput(f"Send {name} as a file, as `curl -F {name}=@file` does.")
        if name not in file_fields:
            raise unknown("field", name, [*ImportFields.model_fields, *file_fields])
    request = RunRequest(**validated(ImportFields, texts, _NOT_VALID).model_dump(exclude_none=True))
    exclusions = files.pop(_EXCLUDED, None)
    return await service.transfers.import_predictions(project, request, benchmark, files, exclusions)
