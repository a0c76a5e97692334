import asyncio
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import Field, Json, ValidationError

from api.access import Project
from api.dependencies import TheService
from api.files import form_of, upload_name
from evaluation.errors import InvalidInput, unknown
from evaluation.registry import BENCHMARKS, benchmark_named
from evaluation.request import RunRequest, Strict, Text
from evaluation.runs.importing import Upload, read_import, store_import
from evaluation.runs.run import Run
from evaluation.validation import explain

router = APIRouter(tags=["runs"])

_EXCLUDED = "excluded"


class ImportFields(Strict):
    model: Text = Field(description="Any name. No provider is needed.")
    revision: Text | None = None
    benchmark: Text = "occubiasbench"
    prompts: Text | None = Field(None, description="The pack that the predictions were made with, if it is known.")
    labels: Json[dict[Text, Text]] | None = None


def _body() -> dict[str, Any]:
    schema = ImportFields.model_json_schema()
    files = [*(name for benchmark in BENCHMARKS.values() for name in benchmark.settings), _EXCLUDED]
    schema["properties"] |= {name: {"type": "string", "format": "binary"} for name in files}
    return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}}


@router.post("/runs/import", status_code=201, openapi_extra=_body())
async def import_run(request: Request, project: Project, service: TheService, response: Response) -> Run:
    """Score prediction files, one for each setting, in a field named after it. `excluded` is an exclusion list."""
    async with form_of(request) as (texts, uploads):
        benchmark = benchmark_named(texts.get("benchmark", ImportFields.model_fields["benchmark"].default))
        file_fields = [*benchmark.settings, _EXCLUDED]
        for name in (*texts, *uploads):
            if name in texts and name in file_fields:
                raise InvalidInput(f"Send {name} as a file, as `curl -F {name}=@file` does.")
            if name not in (ImportFields.model_fields if name in texts else file_fields):
                raise unknown("field", name, [*ImportFields.model_fields, *file_fields])
        files = {name: Upload(upload_name(name, upload), await upload.read()) for name, upload in uploads.items()}
    try:
        fields = ImportFields.model_validate(texts)
        run_request = RunRequest(**fields.model_dump(exclude_none=True))
    except ValidationError as error:
        raise InvalidInput(
            "The import's fields are not valid.", faults=explain(error.errors(), ImportFields)[0]
        ) from None

    pack = await service.packs.get(project, fields.prompts, benchmark.name) if fields.prompts else None
    exclusions = files.pop(_EXCLUDED, None)
    imported = await asyncio.to_thread(
        read_import, project, run_request, benchmark, files, exclusions, pack, service.database.new_response_id
    )
    await service.database.write(store_import, imported)
    response.headers["Location"] = f"/runs/{imported.row.id}"
    return service.runner.describe(await service.runner.find(project, imported.row.id))
