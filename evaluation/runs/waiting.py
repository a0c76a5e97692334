"""Waiting for batches at a vendor, which hold calls that a run needs or reserve the money that it needs."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from evaluation.core.messages import ended
from evaluation.core.run import Halt
from storage.records import BatchRow

# A wait is looked at again after this share of the time that it has lasted, within these bounds.
_SHARE_OF_WAIT, _SHORTEST_SECONDS, _LONGEST_SECONDS = 0.1, 0.05, 30


class MustWait(Halt):
    """Ends a run's calls as any halt does, so that it holds up no other run. Its execution waits, and then goes on."""

    def __init__(self, reason: str, in_the_way: Callable[[], Awaitable[Sequence[BatchRow] | None]]) -> None:
        """`in_the_way` gives None once the wait is over, and no batches while something that ends sooner is."""
        super().__init__("batch", reason)
        self._in_the_way = in_the_way

    async def reason_now(self) -> str | None:
        """None once the wait is over. Raises Halt if it cannot end without someone's help."""
        if not (awaited := await self._in_the_way()):
            return None if awaited is None else str(self)
        followed = [batch for batch in awaited if not batch.trouble]
        if not followed:
            first = awaited[0]
            raise Halt(
                "batch",
                f"It needs the answers, or the reserved money, of a batch of {first.run_id} that cannot be followed. "
                f"{ended(str(first.trouble))} Resume that run, and then this one. Or delete that run, which "
                "gives up its batch, so that its calls may be paid for twice.",
            )
        oldest = f"{followed[0].run_id} sent at {followed[0].sent_at:%Y-%m-%d %H:%M} UTC"
        return f"It is waiting for a batch that {oldest}. " + str(self)

    async def reasons(self) -> AsyncIterator[str]:
        """Yields the reason at each look, and ends when the wait does."""
        started = time.monotonic()
        while True:
            pause = _SHARE_OF_WAIT * (time.monotonic() - started)
            await asyncio.sleep(min(max(pause, _SHORTEST_SECONDS), _LONGEST_SECONDS))
            if (reason := await self.reason_now()) is None:
                return
            yield reason
