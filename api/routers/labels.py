import asyncio
from typing import Annotated, Literal

from fastapi import Query, Request, Response

from api.dependencies import TheRun, TheService
from api.files import attachment, form_of, takes_form, upload_name
from api.media import MEDIA_TYPES, also_as
from api.routing import resource_router
from evaluation.core.errors import InvalidInput
from evaluation.core.run import Run
from evaluation.runs.labels.sheet import FEWEST_SETS, USUAL_SETS, LabelSheet

router = resource_router("labels")

_SHEET = "sheet"
_SETS = f"Default: {USUAL_SETS}, or as many as have labels. At least {FEWEST_SETS}. More than there are gives all."


@router.get("/runs/{run_id}/labels/sample", response_model=LabelSheet, responses=also_as("csv"))
async def sample_for_labels(
    run: TheRun,
    service: TheService,
    measure: Annotated[str | None, Query(description="A judged measure. It is needed if the run has several.")] = None,
    sets: Annotated[int | None, Query(ge=1, description=_SETS)] = None,
    format: Literal["csv", "json"] = "csv",
) -> LabelSheet | Response:
    """A sheet of whole sets, drawn at random, masked and shuffled, for people to label. `json` has the rubric too."""
    sheet = await service.sheets.sample(run, measure, sets)
    if format == "json":
        return sheet
    return Response(await asyncio.to_thread(sheet.as_csv), 200, attachment(f"{run.id}-sheet.csv"), MEDIA_TYPES["csv"])


@router.post("/runs/{run_id}/labels", status_code=201, openapi_extra=takes_form({}, [_SHEET], required=[_SHEET]))
async def add_labels(request: Request, run: TheRun, service: TheService, response: Response) -> Run:
    """Make a new run, in which people's labels correct the judge. `sheet` is the drawn one, with every row filled."""
    async with form_of(request) as (texts, uploads):
        if texts or uploads.keys() != {_SHEET}:
            raise InvalidInput("Send the filled sheet and nothing else, as `curl -F sheet=@sheet.csv` does.")
        row = await service.sheets.add(run, uploads[_SHEET].file, upload_name(_SHEET, uploads[_SHEET]))
    response.headers["Location"] = f"/runs/{row.id}"
    return service.runner.describe(row)
