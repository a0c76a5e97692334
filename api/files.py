"""Files in and out."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from fastapi.routing import APIRoute
from starlette.datastructures import UploadFile

from api.media import MEDIA_TYPES
from evaluation.core.errors import InvalidInput
from evaluation.core.textfiles import base_name, decode
from evaluation.operations.scratch import Scratch

_BLOCK = 1 << 20


class _JsonFileRequest(Request):
    async def json(self) -> Any:
        body = await self.body()
        # Zero bytes mean UTF-16 or UTF-32, which the JSON parser reads even with no byte order mark.
        return json.loads(body if b"\x00" in body else decode(body, "The body"))


class JsonFileRoute(APIRoute):
    """Reads its body as any other file is read. Only for a route that can pass on the warning about a code page."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_as_file(request: Request) -> Response:
            return await handle(_JsonFileRequest(request.scope, request.receive))

        return handle_as_file


@asynccontextmanager
async def form_of(request: Request) -> AsyncIterator[tuple[dict[str, str], dict[str, UploadFile]]]:
    """The text fields and the files of a multipart body."""
    if not request.headers.get("content-type", "").startswith("multipart/form-data"):
        raise InvalidInput("Send the body as multipart/form-data, as `curl -F name=value -F field=@file` does.")
    async with request.form(max_files=25, max_fields=40) as form:
        if repeated := [name for name in form if len(form.getlist(name)) > 1]:
            raise InvalidInput(f"The field {repeated[0]} is sent more than once. Send each field once.")
        yield (
            {name: value for name, value in form.items() if isinstance(value, str)},
            {name: value for name, value in form.items() if isinstance(value, UploadFile)},
        )


def takes_form(texts: Mapping[str, Any], files: Iterable[str], **schema: Any) -> dict[str, Any]:
    """Give the `openapi_extra` of a route that reads its body with `form_of`."""
    fields = {**texts, **{name: {"type": "string", "format": "binary"} for name in files}}
    content = {"multipart/form-data": {"schema": {"type": "object", "properties": fields, **schema}}}
    return {"requestBody": {"required": True, "content": content}}


def upload_name(field: str, upload: UploadFile) -> str:
    return base_name(upload.filename or "")[:100] or field


def attachment(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


async def download(scratch: Scratch, name: str, write: Callable[[Path], Awaitable[object]]) -> StreamingResponse:
    """Write the whole file first, so that a failure is a problem response and not a short download."""
    with scratch.folder() as folder:
        file = Path(folder) / name
        await write(file)
        # The open file outlives its folder, so nothing is left behind even if the caller goes away.
        size, content = file.stat().st_size, file.open("rb")

    def blocks() -> Iterator[bytes]:
        with content:
            while block := content.read(_BLOCK):
                yield block

    headers = attachment(name) | {"Content-Length": str(size)}
    return StreamingResponse(blocks(), headers=headers, media_type=MEDIA_TYPES[file.suffix.removeprefix(".")])
