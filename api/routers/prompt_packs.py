from fastapi import Request, Response

from api.access import Project
from api.dependencies import TheService, UploadsPage
from api.files import JsonFileRoute
from api.routing import resource_router
from evaluation.benchmarks.packs import NewPack, Pack, PackEntry
from evaluation.core.errors import NotFound
from evaluation.core.textfiles import encoding_warnings

router = resource_router("prompt packs", route_class=JsonFileRoute)


@router.get("/prompt-packs")
async def list_prompt_packs(project: Project, service: TheService) -> UploadsPage[PackEntry]:
    entries = await service.packs.entries(project)
    return UploadsPage[PackEntry](items=entries, unreadable=await service.packs.unreadable(project))


@router.post("/prompt-packs", status_code=201)
async def add_prompt_pack(
    new: NewPack, project: Project, service: TheService, request: Request, response: Response
) -> Pack:
    """A pack never changes. Each of a setting's templates is crossed with every item."""
    pack = await service.packs.add(project, new, encoding_warnings(await request.body(), f"The pack {new.name}"))
    response.headers["Location"] = f"/prompt-packs/{pack.name}"
    return pack


@router.get("/prompt-packs/{name}")
async def get_prompt_pack(name: str, project: Project, service: TheService, benchmark: str | None = None) -> Pack:
    """`benchmark` chooses between packs of one name, as each benchmark has its own `builtin`."""
    return await service.packs.get(project, name, benchmark, NotFound)


@router.delete("/prompt-packs/{name}", status_code=204)
async def delete_prompt_pack(name: str, project: Project, service: TheService) -> None:
    """Runs that used the pack keep their own copy of its prompts."""
    await service.packs.delete(project, name)
