"""OpenAI's and Azure's batches: a file goes up, a batch names it, and files come back."""

import asyncio
from collections.abc import Collection
from datetime import timedelta
from typing import IO, Any

import openai

from providers.batches.base import BatchApi, Download, Phase, State, Ticket, as_exchange
from providers.errors import CallFailed, Fault
from providers.hosted import Exchange, Json, encode, error_object
from providers.messages import Request
from providers.openai_responses import OpenAIProvider
from providers.usage import openai_usage

_PHASES = {
    "validating": Phase.CHECKING,
    "cancelling": Phase.CANCELLING,
    **dict.fromkeys(("completed", "failed", "expired", "cancelled"), Phase.ENDED),
}
# In case we never get to delete an input. Azure takes no shorter life.
_FILE_SECONDS = 14 * 86_400
# A search goes this far back before the batch was sent, since the vendor's clock is not ours.
_CLOCK_MARGIN = timedelta(days=1)
_LABEL = "occuaudit_batch"
_QUEUE_IS_FULL = "token_limit_exceeded"


class OpenAIBatches(BatchApi[OpenAIProvider]):
    usage_in = staticmethod(lambda reply: openai_usage(reply, "input_tokens", "output_tokens"))

    def line(self, line_id: str, request: Request) -> bytes:
        body = self.provider.cache_options(request.model) | self.provider.body(request)
        body["model"] = self.provider.config.batch_deployments.get(request.model, request.model)
        return encode({"custom_id": line_id, "method": "POST", "url": "/v1/responses", "body": body}, request.image)

    async def upload(self, ticket: Ticket, lines: IO[bytes], size: int) -> str:
        files = self.provider.client.files
        async with self._talking(size):
            file = await files.create(
                file=(_file_name(ticket), lines, "application/jsonl"),
                purpose="batch",
                expires_after={"anchor": "created_at", "seconds": _FILE_SECONDS},
            )
            while self.provider.config.azure and file.status not in ("processed", "error", None):
                await asyncio.sleep(self.provider.config.retry_wait_seconds)
                file = await files.retrieve(file.id)
            if file.status == "error":
                raise CallFailed(Fault.REJECTED, f"The file was not accepted: {file.status_details}")
            return file.id

    async def create(self, ticket: Ticket, request: Request, lines: IO[bytes], size: int) -> str:
        # Azure's guide gives this for every batch. It tells the API from the lines.
        endpoint: Any = "/chat/completions" if self.provider.config.azure else "/v1/responses"
        async with self._talking():
            batch = await self.provider.client.batches.create(
                input_file_id=str(ticket.upload),
                endpoint=endpoint,
                completion_window="24h",
                metadata={_LABEL: ticket.token},
            )
            return batch.id.strip()

    async def find(self, ticket: Ticket, known: Collection[str]) -> str | None:
        async with self._talking():
            async for batch in self.provider.client.batches.list(limit=100):
                # Azure may not keep the label.
                if (batch.metadata or {}).get(_LABEL) == ticket.token or batch.input_file_id == ticket.upload:
                    return batch.id
                if batch.created_at < (ticket.sent_at - _CLOCK_MARGIN).timestamp():
                    break
        return None

    async def state(self, batch_id: str) -> State:
        async with self._talking():
            batch = await self.provider.client.batches.retrieve(batch_id)
            files = tuple(filter(None, (batch.output_file_id, batch.error_file_id)))
            answered = batch.request_counts.completed if batch.request_counts else None
            refusal = self._refusal(batch) if batch.status == "failed" else None
            return State(_PHASES.get(batch.status.lower(), Phase.RUNNING), files, answered, refusal)

    async def cancel(self, batch_id: str) -> None:
        async with self._talking():
            await self.provider.client.batches.cancel(batch_id)

    async def remove(self, ticket: Ticket) -> None:
        """A batch itself cannot be deleted."""
        files, ours = self.provider.client.files, [ticket.upload] if ticket.upload else []
        async with self._unless_gone():
            if ticket.id:
                ours += (await self.state(ticket.id)).files
            elif not ticket.upload:
                ours += [file.id async for file in files.list(purpose="batch") if file.filename == _file_name(ticket)]
        for file_id in ours:
            async with self._unless_gone():
                await files.delete(file_id)

    async def _download(self, name: str, into: Download) -> None:
        async with self.provider.client.files.with_streaming_response.content(name) as response:
            async for block in response.iter_bytes():
                into.write(block)

    def _answer_in(self, line: Json) -> Exchange | None:
        response: Any = line.get("response") or {}
        body = response.get("body") or {"error": line.get("error") or "no reply"}
        if error_object(body).get("code") in ("batch_expired", "batch_cancelled"):
            return None
        # Some lines have no status, or 0. Under a 200, the body itself says whether it is an error.
        exchange = as_exchange(response.get("status_code") or 200, body)
        if self.provider.refuses_cache_options(self.model, exchange):
            return None
        return Exchange(exchange.status, {"x-request-id": response.get("request_id")}, exchange.text)

    def _failure(self, exchange: Exchange) -> CallFailed:
        """OpenAI takes a batch that its queue has no room for, and fails it later. Azure may refuse it with a 400."""
        if _QUEUE_IS_FULL in exchange.text:
            return CallFailed(Fault.THROTTLED, f"HTTP {exchange.status}: {exchange.text}")
        return super()._failure(exchange)

    def _refusal(self, batch: openai.types.Batch) -> CallFailed:
        errors = (batch.errors and batch.errors.data) or []
        message = self.provider.http.without_secrets(" ".join(str(error.message) for error in errors[:3]))
        if any(error.code == _QUEUE_IS_FULL for error in errors):
            return CallFailed(Fault.THROTTLED, message)
        return CallFailed(Fault.REJECTED, message) if errors else CallFailed(Fault.TRANSIENT, "The batch failed")


def _file_name(ticket: Ticket) -> str:
    return f"{ticket.token}.jsonl"
