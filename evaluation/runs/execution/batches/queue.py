"""How much a vendor will hold of one model's batches. All runs on that model share it."""

import asyncio
import math
import time
from collections.abc import Sequence

from storage.records import BatchRow

# Gemini holds 100 jobs and 20 GB of files, for all of an account's models.
_MOST_BATCHES = 50
# The queue may have been full of other people's work, so what a refusal taught is forgotten in time.
_REMEMBERED_SECONDS = 3600


class Queue:
    def __init__(self, configured_tokens: int | None) -> None:
        # One batch is made at a time, so that two runs never put the same call into theirs.
        self.submitting = asyncio.Lock()
        self._configured = configured_tokens or math.inf
        self._learnt = math.inf
        self._learnt_until = 0.0

    def room(self, held: Sequence[BatchRow]) -> float:
        """In input tokens."""
        learnt = self._learnt if time.monotonic() < self._learnt_until else math.inf
        if len(held) >= _MOST_BATCHES:
            return 0
        return min(self._configured, learnt) - sum(batch.input_tokens for batch in held)

    def refused(self, batch: BatchRow, held: Sequence[BatchRow]) -> None:
        """The vendor had no room for this batch beside those."""
        self._learnt = sum(other.input_tokens for other in held) or batch.input_tokens / 2
        self._learnt_until = time.monotonic() + _REMEMBERED_SECONDS

    def forget(self) -> None:
        self._learnt_until = 0.0
