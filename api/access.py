"""Who is calling, and whether they may."""

import secrets
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from api import sessions
from evaluation.operations.keys import OPERATOR, KeyHolder, Scope, digest_of_key, holder_by
from evaluation.operations.sessions import signed_in_with
from evaluation.runs.hold import HELD
from evaluation.service import Service
from storage.turns import working_for

_bearer = HTTPBearer(auto_error=False, description="Needed when the service has an operator's key.")


async def holder_of(request: Request, key: str) -> KeyHolder | None:
    operator_key: str | None = request.app.state.api_key
    if operator_key is not None and secrets.compare_digest(key.encode(errors="replace"), operator_key.encode()):
        return OPERATOR
    # A project's key keeps its limits even on a service that was started with no key.
    service: Service = request.app.state.service
    caller = await service.database.read(holder_by, service.config, digest_of_key(key))
    if caller and caller.is_held:
        raise HTTPException(403, f"This key is disabled for now. {HELD}")
    return caller


async def require_our_own_page(request: Request) -> None:
    if request.method != "GET" and not sessions.from_our_own_page(request.headers):
        raise HTTPException(403, "A browser may send this only from the service's own pages. Open it there.")


async def _caller(
    request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> KeyHolder:
    caller = None
    if given is not None:
        caller = await holder_of(request, given.credentials)
    elif request.app.state.api_key is None:
        caller = OPERATOR
    elif token := request.cookies.get(sessions.COOKIE):
        await require_our_own_page(request)
        service: Service = request.app.state.service
        caller = await service.database.read(signed_in_with, service.config, token, request.app.state.api_key)
    if caller is None:
        raise HTTPException(
            401, "Send a valid API key, as Authorization: Bearer <key>.", {"WWW-Authenticate": "Bearer"}
        )
    if (shown_for := request.headers.get(sessions.PAGE_HEADER, caller.project)) != caller.project:
        raise HTTPException(
            409,
            f"This page is of the project {shown_for}, and the browser has since signed in to {caller.project}. "
            f"Nothing was changed. Sign in to {shown_for} again, or reload the page.",
        )
    request.state.caller = caller
    working_for.set(caller.project)
    return caller


TheKeyHolder = Annotated[KeyHolder, Depends(_caller)]


async def _project(caller: TheKeyHolder) -> str:
    return caller.project


Project = Annotated[str, Depends(_project)]


async def to_read_or_run(request: Request, caller: TheKeyHolder) -> None:
    _require(caller, "read" if request.method == "GET" else "run")


async def to_administer(caller: TheKeyHolder) -> None:
    _require(caller, "admin")


async def to_operate(caller: TheKeyHolder) -> None:
    if not caller.is_operator:
        raise HTTPException(403, "This concerns every project, so it needs the operator's key, OCCUAUDIT_API_KEY.")


def _require(caller: KeyHolder, scope: Scope) -> None:
    if not caller.may(scope):
        raise HTTPException(
            403, f"This needs a key with the scope {scope}, and yours has {caller.scope}. Ask an admin for one."
        )
