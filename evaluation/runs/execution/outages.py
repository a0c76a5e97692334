"""Telling a call that fails from an endpoint that is down."""

import math
from collections.abc import Callable

from evaluation.core.run import Halt
from evaluation.measurement.usability import MOST_UNUSABLE
from evaluation.runs.execution.halts import halt_for
from providers.errors import CallFailed
from storage.records import Call

# This many items that fail for good, with no answer in between, look like an outage.
ITEMS_OF_AN_OUTAGE = 5


class Outages:
    """A call that has used up its retries is an error only if the endpoint shows life after it began to fail.

    Until then it is held here, so that an outage pauses a run and leaves no errors in it. Times are monotonic.
    """

    def __init__(self) -> None:
        self.held: list[tuple[Call, CallFailed]] = []
        self._last_alive = -math.inf

    def alive_at(self, sent_at: float) -> None:
        """A call that was sent then has been answered."""
        self._last_alive = max(self._last_alive, sent_at)

    @property
    def looks_down(self) -> bool:
        items = {call.item.name for call, failed in self.held if failed.failing_since >= self._last_alive}
        return len(items) >= ITEMS_OF_AN_OUTAGE

    def are_too_many(self, answered: int) -> bool:
        """To be recorded as errors at the run's end."""
        return self.looks_down or len(self.held) > answered

    def halt(self) -> Halt:
        return halt_for(self.held[-1][1])

    def take_errors(self, *, run_is_over: bool = False) -> list[tuple[Call, CallFailed]]:
        return self.take(lambda failed: run_is_over or failed.failing_since < self._last_alive)

    def take(self, is_wanted: Callable[[CallFailed], bool]) -> list[tuple[Call, CallFailed]]:
        taken = [(call, failed) for call, failed in self.held if is_wanted(failed)]
        self.held = [(call, failed) for call, failed in self.held if not is_wanted(failed)]
        return taken


def are_last_few(calls: int, answered: int) -> bool:
    """Someone who asks again for a run's last few calls should get its report, even if they always fail."""
    return calls <= MOST_UNUSABLE * answered
