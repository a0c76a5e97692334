"""Anthropic's Message Batches. One request holds all the calls, and a batch has no label."""

import asyncio
import json
from collections.abc import AsyncIterator, Collection
from contextlib import aclosing
from datetime import datetime
from typing import IO

import anthropic
import httpx2
from anthropic.types.messages import MessageBatch

from providers.anthropic_messages import AnthropicProvider, version_headers
from providers.batches.base import BatchApi, Download, NotYetKnown, Phase, State, Ticket, as_exchange
from providers.batches.lines import Skim
from providers.hosted import Exchange, Json, encode
from providers.http import downloading, same_origin
from providers.messages import Request
from providers.usage import anthropic_usage

_PATH = "/v1/messages/batches"
_PHASES = {"canceling": Phase.CANCELLING, "ended": Phase.ENDED}
_OPENING, _CLOSING = b'{"requests":[', b"]}"
_BLOCK_BYTES = 1 << 20


class AnthropicBatches(BatchApi[AnthropicProvider]):
    usage_in = staticmethod(anthropic_usage)

    def line(self, line_id: str, request: Request) -> bytes:
        return encode({"custom_id": line_id, "params": self.provider.body(request)}, request.image)

    async def upload(self, ticket: Ticket, lines: IO[bytes], size: int) -> str:
        """Nothing goes up beforehand. This notes the newest batches so far, since only a later one can be ours."""
        async with self._talking():
            listed = (await self.provider.client.messages.batches.list(limit=20)).data
            newest = max((batch.created_at for batch in listed), default=None)
            earlier = [batch.id for batch in listed if batch.created_at == newest]
            return json.dumps({"since": newest and newest.isoformat(), "earlier": earlier})

    async def create(self, ticket: Ticket, request: Request, lines: IO[bytes], size: int) -> str:
        # The SDK's own method would hold the whole batch in memory, several times over.
        length = len(_OPENING) + size - 1 + len(_CLOSING)
        headers = {"Content-Length": str(length), **version_headers(self.provider.body(request))}
        async with self._talking(size):
            batch = await self.provider.client.post(
                _PATH, cast_to=MessageBatch, content=_as_one_request(lines, size), options={"headers": headers}
            )
            return batch.id.strip()

    async def find(self, ticket: Ticket, known: Collection[str]) -> str | None:
        """The whole workspace shares the list. A batch of the right size is ours only if its results say so."""
        before, alike = json.loads(str(ticket.upload)), []
        async with self._talking():
            async for batch in self.provider.client.messages.batches.list(limit=100):
                if before["since"] and batch.created_at < datetime.fromisoformat(before["since"]):
                    break
                counts = batch.request_counts
                size = counts.processing + counts.succeeded + counts.errored + counts.canceled + counts.expired
                if size == ticket.calls and batch.id not in (*known, *before["earlier"]):
                    alike.append(batch)
        for batch in alike:
            if batch.processing_status == "ended" and await self._names(batch, ticket.token):
                return batch.id
        if any(batch.processing_status != "ended" for batch in alike):
            raise NotYetKnown
        return None

    async def state(self, batch_id: str) -> State:
        async with self._talking():
            batch = await self.provider.client.messages.batches.retrieve(batch_id)
            phase = _PHASES.get(batch.processing_status.lower(), Phase.RUNNING)
            return State(phase, (self._results_path(batch),), batch.request_counts.succeeded)

    async def cancel(self, batch_id: str) -> None:
        async with self._talking():
            await self.provider.client.messages.batches.cancel(batch_id)

    async def remove(self, ticket: Ticket) -> None:
        if ticket.id:
            async with self._unless_gone():
                await self.provider.client.messages.batches.delete(ticket.id)

    async def _names(self, batch: MessageBatch, token: str) -> bool:
        """Reads no further than the first id, since the results may be someone else's."""
        async with self._talking():
            with downloading():
                response = await self._results(self._results_path(batch))
            async with aclosing(response):
                skim = Skim()
                async for block in response.aiter_bytes():
                    skim.add(block)
                    if skim.ids:
                        return skim.ids[0].startswith(token)
            raise ValueError("there are no results")

    async def _download(self, name: str, into: Download) -> None:
        async with aclosing(await self._results(name)) as response:
            async for block in response.aiter_bytes():
                into.write(block)

    async def _results(self, address: str) -> httpx2.Response:
        options: anthropic.RequestOptions = {"headers": {"Accept": "application/binary"}}
        return await self.provider.client.get(address, cast_to=httpx2.Response, options=options)

    def _results_path(self, batch: MessageBatch) -> str:
        """The key goes with the request, and so to no other host than the configured one."""
        if batch.results_url and same_origin(httpx2.URL(batch.results_url), httpx2.URL(self.provider.base_url)):
            return batch.results_url
        return f"{_PATH}/{batch.id}/results"

    def _answer_in(self, line: Json) -> Exchange | None:
        result = line["result"]
        if result["type"] in ("canceled", "expired"):
            return None
        if result["type"] == "succeeded":
            return as_exchange(200, result["message"])
        return as_exchange(200, {"error": result["error"].get("error") or result["error"]})


async def _as_one_request(lines: IO[bytes], size: int) -> AsyncIterator[bytes]:
    """Each line break becomes a comma, but for the last."""
    yield _OPENING
    for start in range(0, size - 1, _BLOCK_BYTES):
        yield (await asyncio.to_thread(lines.read, min(_BLOCK_BYTES, size - 1 - start))).replace(b"\n", b",")
    yield _CLOSING
