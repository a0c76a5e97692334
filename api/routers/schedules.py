from typing import Annotated

from fastapi import Depends, Request, Response

from api.access import Project
from api.dependencies import Limit, Page, PageCursor, TheService, page_of
from api.media import JsonOrPage, also_as
from api.pages.rendering import render
from api.routing import resource_router
from evaluation.automation.schedules import Firing, NewSchedule, Schedule, schedule_of
from storage import schedules
from storage.records import ScheduleRow

router = resource_router("schedules")


async def _schedule(schedule_id: str, project: Project, service: TheService) -> ScheduleRow:
    return await service.schedules.find(project, schedule_id)


TheSchedule = Annotated[ScheduleRow, Depends(_schedule)]


@router.post("/schedules", status_code=201)
async def create_schedule(new: NewSchedule, project: Project, service: TheService, response: Response) -> Schedule:
    """Each model's request is checked now, without calling it."""
    row = await service.schedules.create(project, new)
    response.headers["Location"] = f"/schedules/{row.id}"
    return schedule_of(row)


@router.get("/schedules", response_model=Page[Schedule], responses=also_as("html"))
async def list_schedules(
    request: Request, project: Project, service: TheService, format: JsonOrPage = "json"
) -> Page[Schedule] | Response:
    rows = await service.database.read(schedules.of_project, project)
    if format == "json":
        return Page(items=list(map(schedule_of, rows)))
    shown = [(schedule_of(row), (await list_firings(row, service, limit=5)).items) for row in rows]
    return await render(request, "schedules.html", schedules=shown)


@router.get("/schedules/{schedule_id}")
async def get_schedule(schedule: TheSchedule) -> Schedule:
    return schedule_of(schedule)


@router.put("/schedules/{schedule_id}")
async def replace_schedule(schedule: TheSchedule, new: NewSchedule, service: TheService) -> Schedule:
    """Its past firings stay, and each model is still compared with its run before."""
    return schedule_of(await service.schedules.change(schedule, new))


@router.delete("/schedules/{schedule_id}", status_code=204)
async def delete_schedule(schedule: TheSchedule, service: TheService) -> None:
    """Its runs stay."""
    await service.schedules.delete(schedule)


@router.post("/schedules/{schedule_id}/pause")
async def pause_schedule(schedule: TheSchedule, service: TheService) -> Schedule:
    return schedule_of(await service.schedules.change(schedule, paused=True))


@router.post("/schedules/{schedule_id}/resume")
async def resume_schedule(schedule: TheSchedule, service: TheService) -> Schedule:
    """Times that passed during the pause are not made up for."""
    return schedule_of(await service.schedules.change(schedule, paused=False))


@router.post("/schedules/{schedule_id}/run", status_code=202)
async def run_schedule_now(schedule: TheSchedule, service: TheService) -> Firing:
    return await service.schedules.run_now(schedule)


@router.get("/schedules/{schedule_id}/firings")
async def list_firings(
    schedule: TheSchedule, service: TheService, limit: Limit = 50, cursor: PageCursor = None
) -> Page[Firing]:
    """Newest first."""
    rows = await service.schedules.firings(schedule, int(cursor) if cursor else None, limit + 1)
    return page_of(rows, limit, lambda row: row[1], lambda row: row[0])
