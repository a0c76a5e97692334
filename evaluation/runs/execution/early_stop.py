"""`stop_early`: holding a run's calls close behind its sequential test, and ending them once it has decided."""

import asyncio
from collections.abc import Sequence
from functools import partial

from evaluation.gates.sequential import SequentialTest
from evaluation.runs.execution.uninterrupted import uninterrupted
from evaluation.runs.reading import off_the_loop
from storage.records import Call, Result

_FIRST_LEAD = 4


class Decided(Exception):
    """The verdict is known, so no more calls are needed."""


class EarlyStop:
    """A call may be at most `lead` calls ahead of the test. With no test to follow, it holds nothing back."""

    def __init__(self, lead: int) -> None:
        self._lead = lead
        self._test: SequentialTest | None = None
        self._noting = asyncio.Lock()
        self._advanced = asyncio.Event()
        # Copied from the test between notes, since a thread changes it during one.
        self.decided = False
        self._last_allowed = 0

    def follow(self, test: SequentialTest) -> None:
        self._test = test
        self._look_at(test)

    async def note(self, results: Sequence[Result]) -> None:
        if self._test and results:
            await uninterrupted(self._note(self._test, results))

    def check(self) -> None:
        if self.decided:
            raise Decided

    async def room_for(self, call: Call) -> None:
        self.check()
        while self._test and call.position > self._last_allowed:
            self._advanced.clear()
            await self._advanced.wait()
            self.check()

    async def _note(self, test: SequentialTest, results: Sequence[Result]) -> None:
        """Every gate bets on every cluster, and there may be hundreds."""
        async with self._noting:
            readings = {position: own for result in results for position, own in result.readings.items()}
            await off_the_loop(partial(test.note, readings))
            self._look_at(test)

    def _look_at(self, test: SequentialTest) -> None:
        self.decided = test.decided
        # The calls that are ahead when the test decides are paid for in vain, so they stay a small part of all.
        self._last_allowed = test.end_of_next_cluster + min(self._lead, _FIRST_LEAD + test.calls_taken // 10)
        self._advanced.set()
