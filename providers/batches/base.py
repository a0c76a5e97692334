"""What a vendor's batch API must offer. Its lines hold the same bodies and replies as live calls."""

import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from typing import IO, TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from providers.batches.lines import Skim, lines_in
from providers.errors import CallFailed, Fault
from providers.hosted import Exchange, Json, parsed
from providers.http import ReplyTooLarge, downloading
from providers.messages import AnswerMode, Reply, Request, Usage

if TYPE_CHECKING:
    from providers.anthropic_messages import AnthropicProvider
    from providers.gemini import GeminiProvider
    from providers.openai_responses import OpenAIProvider

# A transfer may take its provider's timeout, and on top of that the time that it needs at this rate.
_SLOWEST_BYTES_A_SECOND = 100_000
_MOST_RESULT_BYTES = 4_000_000_000

P = TypeVar("P", bound="OpenAIProvider | AnthropicProvider | GeminiProvider")
# None for a call that the vendor did not run.
Outcome = Reply | CallFailed | None


@dataclass(frozen=True)
class Ticket:
    """What is on record of a batch."""

    token: str
    calls: int
    sent_at: datetime
    # What `upload` and `create` returned, once they have.
    upload: str | None = None
    id: str | None = None


class Phase(Enum):
    CHECKING = auto()  # it may yet be refused
    RUNNING = auto()
    CANCELLING = auto()
    ENDED = auto()


@dataclass(frozen=True)
class State:
    phase: Phase
    files: tuple[str, ...] = ()
    # How many calls the vendor says that it answered, if it says.
    answered: int | None = None
    # Why the whole batch was refused. THROTTLED means that the vendor's queue had no room.
    refusal: CallFailed | None = None


class NotYetKnown(Exception):
    """The vendor has a batch that may be ours, and only its results will tell."""


def call_id(token: str, position: int) -> str:
    return f"{token}-{position}"


class Download:
    """A file that results are written to, up to a limit."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def write(self, block: bytes) -> None:
        if self._file.tell() + len(block) > _MOST_RESULT_BYTES:
            raise CallFailed(Fault.REJECTED, f"A batch's results are larger than {_MOST_RESULT_BYTES // 10**9} GB")
        self._file.write(block)


class BatchApi(ABC, Generic[P]):
    """Handles one model's batches. Every request raises CallFailed, and none is repeated here."""

    # Within every vendor's limits, and small enough that an upload which fails is no great loss.
    most_bytes: ClassVar[int] = 190_000_000
    most_calls: ClassVar[int] = 50_000
    usage_in: ClassVar["staticmethod[[Json], Usage | None]"]

    def __init__(self, provider: P, model: str) -> None:
        self.provider = provider
        self.model = model
        self._status_errors = provider.status_errors

    @abstractmethod
    def line(self, line_id: str, request: Request) -> bytes:
        """One call as JSON, with no line break."""

    @abstractmethod
    async def upload(self, ticket: Ticket, lines: IO[bytes], size: int) -> str:
        """Whatever must come before `create`, and costs nothing."""

    @abstractmethod
    async def create(self, ticket: Ticket, request: Request, lines: IO[bytes], size: int) -> str:
        """The batch's id. `request` is one of its calls. If it fails, ask `may_have_worked`."""

    @abstractmethod
    async def find(self, ticket: Ticket, known: Collection[str]) -> str | None:
        """The id of a batch whose `create` gave none, if it is listed. It is none of `known`. Raises NotYetKnown."""

    @abstractmethod
    async def state(self, batch_id: str) -> State: ...

    @abstractmethod
    async def cancel(self, batch_id: str) -> None: ...

    @abstractmethod
    async def remove(self, ticket: Ticket) -> None:
        """Delete what the vendor keeps of a batch that has ended, or was never made."""

    @abstractmethod
    async def _download(self, name: str, into: Download) -> None: ...

    @abstractmethod
    def _answer_in(self, line: Json) -> Exchange | None:
        """A line of the results, as the reply to a live call would have come. None if the call was not run."""

    async def fetch(self, state: State, file: IO[bytes]) -> None:
        """Write all of a batch's results into the file."""
        for name in state.files:
            async with self._talking(_MOST_RESULT_BYTES // 10):
                with downloading():
                    await self._download(name, Download(file))
            file.write(b"\n")

    def outcomes(self, ticket: Ticket, file: IO[bytes], mode: AnswerMode) -> Iterator[tuple[int, Outcome]]:
        """By position. Lines that are damaged, or are not of this batch, are left out."""
        for line in lines_in(file):
            try:
                line_id, outcome = self._read_line(line, mode)
                token, _, number = line_id.rpartition("-")
                position = int(number)
            except (AttributeError, KeyError, ValueError):
                continue
            if token == ticket.token:
                yield position, outcome

    def _read_line(self, text: bytes | Skim, mode: AnswerMode) -> tuple[str, Outcome]:
        if isinstance(text, Skim):
            [line_id] = text.ids
            return line_id, self._billed(self.provider.network_failure(ReplyTooLarge()), text)
        try:
            line = parsed(self.provider.http.hidden(text).decode("utf-8-sig", errors="replace"))
        except CallFailed as failed:
            [line_id] = (skim := Skim(text)).ids
            return line_id, self._billed(failed, skim)
        line_id = line.get("custom_id") or line["key"]
        try:
            with self.provider.reading():
                exchange = self._answer_in(line)
                return line_id, self.provider.read(exchange, mode) if exchange else None
        except CallFailed as failed:
            return line_id, self._billed(failed, Skim(text))

    def _billed(self, failed: CallFailed, skim: Skim) -> CallFailed:
        """At the line's own usage, if it has one. A batch's failures are all held, so none may hold on to its line."""
        usage = self.usage_in(skim.usage)
        if failed.maybe_billed and not failed.usage and usage and usage.input_tokens:
            failed.usage = usage
        failed.__cause__ = failed.__context__ = None
        return failed.with_traceback(None)

    @asynccontextmanager
    async def _talking(self, size: int = 0) -> AsyncIterator[None]:
        async with self.provider.talking(self.provider.config.timeout_seconds + size / _SLOWEST_BYTES_A_SECOND):
            try:
                yield
            except self._status_errors as error:
                raise self._failure(self._exchange_of(error)) from error
            except self.provider.network_errors as error:
                raise self.provider.network_failure(error) from error

    def _exchange_of(self, status_error: Any) -> Exchange:
        return Exchange.of(status_error.response)

    def _failure(self, exchange: Exchange) -> CallFailed:
        try:
            self.provider.read(exchange, AnswerMode.GENERATE)
        except CallFailed as failed:
            failed.maybe_billed |= exchange.status >= 500
            failed.status = exchange.status
            return failed
        return CallFailed(Fault.REJECTED, f"HTTP {exchange.status}: {exchange.text}")

    @asynccontextmanager
    async def _unless_gone(self) -> AsyncIterator[None]:
        """Around a step of `remove`. Vendors have several ways to refuse what is gone, or cannot be deleted."""
        try:
            async with self._talking():
                yield
        except CallFailed as failed:
            is_gone = failed.fault is Fault.DENIED and failed.status in (403, 404)
            if not (is_gone or failed.fault is Fault.REJECTED):
                raise


def may_have_worked(failed: CallFailed) -> bool:
    """Whether the vendor may have made a batch, though `create` failed."""
    return failed.maybe_billed or failed.fault in (Fault.TRANSIENT, Fault.PROXY)


def as_exchange(status: int, body: Any) -> Exchange:
    return Exchange(status, {}, json.dumps(body))
