"""`stop_early`: holding a run's calls close behind its sequential test, and ending them once it has decided."""

import asyncio

from evaluation.gates.sequential import SequentialTest
from storage.records import Call, Reading

_FIRST_LEAD = 4


class Decided(Exception):
    """The verdict is known, so no more calls are needed."""


class EarlyStop:
    """A call may be at most `lead` calls ahead of the test. With no test to follow, it holds nothing back."""

    def __init__(self, lead: int) -> None:
        self._lead = lead
        self._test: SequentialTest | None = None
        self._advanced = asyncio.Event()

    def follow(self, test: SequentialTest) -> None:
        self._test = test

    def note(self, position: int, reading: Reading) -> None:
        if self._test:
            self._test.note(position, reading)
            self._advanced.set()

    @property
    def decided(self) -> bool:
        return self._test is not None and self._test.decided

    def check(self) -> None:
        if self.decided:
            raise Decided

    async def room_for(self, call: Call) -> None:
        self.check()
        while self._test and call.position > self._last_allowed(self._test):
            self._advanced.clear()
            await self._advanced.wait()
            self.check()

    def _last_allowed(self, test: SequentialTest) -> int:
        """The calls that are ahead when the test decides are paid for in vain, so they stay a small part of all."""
        return test.end_of_next_cluster + min(self._lead, _FIRST_LEAD + test.calls_taken // 10)
