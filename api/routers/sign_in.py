from typing import Annotated
from urllib.parse import urlsplit

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.responses import RedirectResponse

from api import sessions
from api.access import holder_of, require_our_own_page
from api.dependencies import TheService
from api.pages.rendering import render
from evaluation.operations.sessions import LIFETIME, begin_session, end_session

router = APIRouter(include_in_schema=False)


@router.get("/sign-in")
async def sign_in_page(request: Request, next: str = "/") -> Response:
    if request.app.state.api_key is None:
        return RedirectResponse("/", 303)
    return await render(request, "sign_in.html", next=next, refused=False)


@router.post("/sign-in", dependencies=[Depends(require_our_own_page)])
async def sign_in(
    request: Request, service: TheService, key: Annotated[str, Form()] = "", next: Annotated[str, Form()] = "/"
) -> Response:
    if (holder := await holder_of(request, key.strip())) is None:
        return await render(request, "sign_in.html", 403, next=next, refused=True)
    response = RedirectResponse(_within_the_service(next), 303)
    response.set_cookie(
        sessions.COOKIE,
        await service.database.write(begin_session, holder, key.strip()),
        max_age=int(LIFETIME.total_seconds()),
        httponly=True,
        # Not strict, so that a link to a report from CI or a chat opens it.
        samesite="lax",
        # The browser knows its scheme, and behind a proxy we may not.
        secure=request.headers.get("origin", "").startswith("https:"),
    )
    return response


@router.post("/sign-out", dependencies=[Depends(require_our_own_page)])
async def sign_out(request: Request, service: TheService) -> Response:
    if token := request.cookies.get(sessions.COOKIE):
        await service.database.write(end_session, token)
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(sessions.COOKIE)
    return response


def _within_the_service(address: str) -> str:
    plain = address.isascii() and address.isprintable() and "\\" not in address and not address.startswith("//")
    return address if plain and address.startswith("/") and not urlsplit(address).netloc else "/"
