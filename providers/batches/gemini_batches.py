"""Gemini's batches: a file goes up under a name that we choose, a job names it, and a file comes back."""

import io
import math
import re
from collections.abc import Collection
from typing import IO, Any, cast

import httpx2
from google import genai
from google.genai import errors, types
from pydantic.alias_generators import to_snake

from providers.batches.base import BatchApi, Download, Phase, State, Ticket, as_exchange
from providers.errors import CallFailed
from providers.gemini import GeminiProvider
from providers.hosted import Exchange, Json, encode
from providers.http import trusted
from providers.messages import Request
from providers.usage import gemini_usage

_ENDED = ("SUCCEEDED", "PARTIALLY_SUCCEEDED", "FAILED", "CANCELLED", "EXPIRED")
# Errors in a job and in its results have gRPC's numbers.
_STATUS_OF_CODE = {3: 400, 5: 404, 7: 403, 8: 429, 9: 400, 11: 400, 16: 401}
_CANCELLED = 1
# The fields whose values have keys that the user chose, such as a schema's properties.
_HOLDS_USERS_KEYS = re.compile(r"\w*schema|parameters|response|args|labels|headers|\w*metadata")


class GeminiBatches(BatchApi[GeminiProvider]):
    usage_in = staticmethod(gemini_usage)

    def __init__(self, provider: GeminiProvider, model: str) -> None:
        super().__init__(provider, model)
        self._status_errors = (errors.APIError,)
        options = types.HttpOptions(
            base_url=provider.base_url,
            api_version=provider.api_version,
            timeout=math.ceil(provider.config.timeout_seconds * 1000),
            httpx_async_client=provider.http,
            # It also builds a blocking client, never used here, which must not trip over the environment's proxies.
            client_args={"trust_env": False, "verify": trusted()},
            async_client_args={"ssl": trusted()},
            retry_options=types.HttpRetryOptions(attempts=1),
        )
        self._client = genai.Client(vertexai=False, api_key=provider.sent_key, http_options=options)

    def line(self, line_id: str, request: Request) -> bytes:
        return encode({"key": line_id, "request": _in_snake_case(self.provider.body(request))}, request.image)

    async def upload(self, ticket: Ticket, lines: IO[bytes], size: int) -> str:
        # With the address given again, the SDK sends the bytes there, whichever host the vendor names.
        options = types.HttpOptions(base_url=self.provider.base_url)
        config = types.UploadFileConfig(name=_file_name(ticket), mime_type="application/jsonl", http_options=options)
        async with self._talking(size):
            file = await self._client.aio.files.upload(file=cast(io.IOBase, lines), config=config)
            return file.name or _file_name(ticket)

    async def create(self, ticket: Ticket, request: Request, lines: IO[bytes], size: int) -> str:
        async with self._talking():
            job = await self._client.aio.batches.create(
                model=self.model, src=str(ticket.upload), config={"display_name": ticket.token}
            )
            if not job.name:
                raise ValueError("the job has no name")
            return job.name

    async def find(self, ticket: Ticket, known: Collection[str]) -> str | None:
        async with self._talking():
            async for job in await self._client.aio.batches.list(config={"page_size": 100}):
                if job.display_name == ticket.token:
                    return job.name
        return None

    async def state(self, batch_id: str) -> State:
        async with self._talking():
            job = await self._client.aio.batches.get(name=batch_id)
            state = job.state.name.removeprefix("JOB_STATE_") if job.state else ""
            if state not in _ENDED:
                return State(Phase.CANCELLING if state == "CANCELLING" else Phase.RUNNING)
            if job.dest and job.dest.file_name:
                return State(Phase.ENDED, (job.dest.file_name,), None if state == "SUCCEEDED" else 0)
            if state == "SUCCEEDED":
                return State(Phase.ENDED)
            return State(Phase.ENDED, answered=0, refusal=await self._refusal(batch_id) if state == "FAILED" else None)

    async def cancel(self, batch_id: str) -> None:
        async with self._talking():
            await self._client.aio.batches.cancel(name=batch_id)

    async def remove(self, ticket: Ticket) -> None:
        """The API may refuse to delete a file of results, and so the job is deleted too."""
        client = self._client.aio
        async with self._unless_gone():
            await client.files.delete(name=ticket.upload or _file_name(ticket))
        if ticket.id:
            async with self._unless_gone():
                for name in (await self.state(ticket.id)).files:
                    await client.files.delete(name=name)
            async with self._unless_gone():
                await client.batches.delete(name=ticket.id)

    async def _refusal(self, batch_id: str) -> CallFailed:
        """The SDK drops a job's error."""
        address = f"{self.provider.base_url}/{self.provider.api_version}/{batch_id}"
        job = (await self.provider.http.get(address, headers=self.provider.key_header())).json()
        return self._failure(_error_exchange(job.get("error") or {"message": "The batch failed"}))

    async def _download(self, name: str, into: Download) -> None:
        await self._client.aio.files.download(file=name, destination=cast(io.IOBase, into))

    def _answer_in(self, line: Json) -> Exchange | None:
        if "response" in line:
            return as_exchange(200, line["response"])
        error = line.get("error") or line["status"]
        return None if error.get("code") == _CANCELLED else _error_exchange(error)

    def _exchange_of(self, status_error: Any) -> Exchange:
        if isinstance(status_error.response, httpx2.Response):
            return Exchange.of(status_error.response)
        return as_exchange(status_error.code, status_error.details)


def _in_snake_case(value: Any) -> Any:
    """Google's guide and other clients spell a file's fields so, and one of them reports a 400 for camelCase."""
    if isinstance(value, list):
        return [_in_snake_case(each) for each in value]
    if not isinstance(value, dict):
        return value
    fields: Json = {}
    # An extra_body may spell one of our fields in snake_case already. Ours then comes second, and is laid over it.
    for key in sorted(value, key=lambda key: key != to_snake(key)):
        name, inner = to_snake(key), value[key]
        if isinstance(fields.get(name), dict):
            inner = fields[name] | inner
        fields[name] = inner if _HOLDS_USERS_KEYS.fullmatch(name) else _in_snake_case(inner)
    return fields


def _error_exchange(error: Json) -> Exchange:
    code = error.get("code") or 0
    return as_exchange(code if code >= 400 else _STATUS_OF_CODE.get(code, 500), {"error": error})


def _file_name(ticket: Ticket) -> str:
    return f"files/{ticket.token}"
