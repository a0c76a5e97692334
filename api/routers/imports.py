from typing import Annotated

from fastapi import Request, Response
from pydantic import Field, Json

from api.access import Project
from api.dependencies import TheService
from api.files import form_of, takes_form, upload_name
from api.routing import resource_router
from evaluation.benchmarks.registry import BENCHMARKS
from evaluation.core.definition import Definition
from evaluation.core.errors import InvalidInput, unknown
from evaluation.core.inputs import Strict, Text
from evaluation.core.request import MOST_GATES, Gate, RunRequest, System
from evaluation.core.run import Run
from evaluation.core.validation import validated
from evaluation.runs.prediction_files import Upload
from evaluation.service import Service
from storage.records import RunRow

router = resource_router("runs")

_EXCLUDED, _BUNDLE = "excluded", "bundle"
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


_BODY = takes_form(
    {
        name: {"type": "string", "description": own.description or name}
        for name, own in ImportFields.model_fields.items()
    },
    [*(name for benchmark in BENCHMARKS.values() for name in benchmark.settings), _EXCLUDED, _BUNDLE],
)


@router.post("/runs/import", status_code=201, openapi_extra=_BODY)
async def import_run(request: Request, project: Project, service: TheService, response: Response) -> Run:
    """Score prediction files, one for each setting, in a field named after it. `excluded` is an exclusion list.

    Or send `bundle` alone, to bring a run from another service, for example as a baseline.
    """
    async with form_of(request) as (texts, uploads):
        if _BUNDLE not in uploads:
            files = {name: Upload(upload_name(name, upload), upload.file) for name, upload in uploads.items()}
            row = await _import_predictions(project, service, texts, files)
        elif texts or len(uploads) > 1:
            raise InvalidInput("A bundle says all that there is to say. Send it with no other field.")
        else:
            row = await service.transfers.import_bundle(project, uploads[_BUNDLE].file)
    response.headers["Location"] = f"/runs/{row.id}"
    return service.runner.describe(row)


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
