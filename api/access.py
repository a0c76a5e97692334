"""Who is calling."""

import secrets
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

DEFAULT_PROJECT = "default"

_bearer = HTTPBearer(auto_error=False, description="Needed when the service has an API key.")


async def project_of_caller(
    request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> str:
    key: str | None = request.app.state.api_key
    if key is not None and not (given and secrets.compare_digest(given.credentials.encode(), key.encode())):
        raise HTTPException(
            401, "Send a valid API key, as Authorization: Bearer <key>.", {"WWW-Authenticate": "Bearer"}
        )
    return DEFAULT_PROJECT


Project = Annotated[str, Depends(project_of_caller)]
