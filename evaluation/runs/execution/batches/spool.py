"""The next batch, written to disk call by call until something is full."""

import asyncio
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import IO, Any

from evaluation.runs.cache import Keyed
from evaluation.runs.execution.active_run import ActiveRun
from evaluation.runs.spending.charges import Reservation
from evaluation.runs.spending.reservations import Reservations
from providers.batches.base import BatchApi, call_id
from providers.messages import Request
from storage.records import Submitted

_READ_AHEAD = 6


@dataclass
class Spool:
    """Each call in it holds its reservation in the budget."""

    run: ActiveRun
    api: BatchApi[Any]
    file: IO[bytes]
    reservations: Reservations
    token: str = field(default_factory=lambda: f"occuaudit-{secrets.token_hex(8)}")
    calls: list[Submitted] = field(default_factory=list)
    size: int = 0
    input_tokens: int = 0
    example: Request | None = None
    # What the call that found no room in the budget would have reserved.
    unaffordable: Reservation | None = None
    met_queue_limit: bool = False
    _cluster: str | None = None
    # The calls and the bytes before the latest cluster.
    _whole: tuple[int, int] = (0, 0)

    async def add(self, calls: Sequence[Keyed], most_tokens: float) -> bool:
        """Says whether all had room. If not, the batch ends on a whole cluster where it can."""
        for index, (call, key) in enumerate(calls):
            for coming, _ in calls[index : index + _READ_AHEAD]:
                self.run.images.start_loading(coming)
            if call.item.cluster != self._cluster:
                self._cluster, self._whole = call.item.cluster, (len(self.calls), self.size)
            request = self.run.target.request_for(call, await self.run.images.load(call))
            most = self.reservations.of(call.setting, request)
            line = self.api.line(call_id(self.token, call.position), request)
            is_full = len(self.calls) >= self.api.most_calls or self.size + len(line) >= self.api.most_bytes
            self.met_queue_limit = self.input_tokens + most.usage.input_tokens > most_tokens
            if self.calls and (is_full or self.met_queue_limit):
                return self._end()
            if not self.run.budget.reserve_for_batch(most.usd):
                self.unaffordable = most
                return self._end()
            self.calls.append(
                Submitted(call.position, key, most.usage.input_tokens, most.usage.output_tokens, most.usd)
            )
            self.example = request
            self.size += len(line) + 1
            self.input_tokens += most.usage.input_tokens
            await asyncio.to_thread(self.file.writelines, (line, b"\n"))
        return True

    @property
    def has_whole_cluster(self) -> bool:
        """This has a meaning only once a call has found no room."""
        return self._whole[0] > 0

    def drop_from(self, count: int) -> None:
        self.run.budget.settle_batch(sum(call.usd for call in self.calls[count:]))
        del self.calls[count:]
        self.input_tokens = sum(call.input_tokens for call in self.calls)

    def _end(self) -> bool:
        count, size = self._whole
        if count:
            self.drop_from(count)
            self.size = self.file.truncate(size)
        return False
