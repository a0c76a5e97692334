from fastapi import Request

from api.access import TheKeyHolder, to_administer
from api.dependencies import Page, TheService
from api.routing import resource_router
from evaluation.core.errors import Conflict
from evaluation.operations.keys import IssuedKey, Key, NewKey, issue, revoke, visible_to

router = resource_router("keys", to_administer)


@router.post("/keys", status_code=201)
async def create_key(new: NewKey, caller: TheKeyHolder, service: TheService, request: Request) -> IssuedKey:
    if request.app.state.api_key is None:
        raise Conflict(
            "This service answers callers who have no key, so a key would protect nothing. Set OCCUAUDIT_API_KEY first."
        )
    return await service.database.write(issue, service.config, caller, new)


@router.get("/keys")
async def list_keys(caller: TheKeyHolder, service: TheService) -> Page[Key]:
    """The project's keys, or for the operator every project's."""
    return Page(items=await service.database.read(visible_to, caller))


@router.delete("/keys/{key_id}", status_code=204)
async def revoke_key(key_id: str, caller: TheKeyHolder, service: TheService) -> None:
    """The key stops working at once, and stays in the list."""
    await service.database.write(revoke, caller, key_id)
