"""What a batch run does about calls that come back with no reply: try them again, give them up, or halt."""

import time
from collections import Counter
from collections.abc import Mapping

from evaluation.core.run import Halt
from evaluation.runs.execution.batches.collection import Ending
from evaluation.runs.execution.halts import CONCERNS_ONE_CALL, halt_for
from evaluation.runs.execution.outages import Outages
from providers.errors import CallFailed, Fault
from providers.retries import is_passing
from storage.records import Call


class BatchFailures:
    """Only in memory: after a restart such calls get a few more tries, which cost nothing unless they are answered."""

    def __init__(self, max_attempts: int, outages: Outages) -> None:
        # No more is submitted. The run stops once the vendor has handed back what it holds.
        self.halt: Halt | None = None
        self.given_up: set[int] = set()
        self._max_attempts = max_attempts
        self._outages = outages
        self._refusals = 0
        self._attempts: Counter[int] = Counter()
        self._latest: dict[int, CallFailed] = {}

    def refused(self, failed: CallFailed, *, counts: bool) -> None:
        """A whole batch. A refusal that waiting or a smaller batch may mend does not count."""
        self._refusals += counts
        if self._refusals >= self._max_attempts or not (is_passing(failed) or is_too_much(failed)):
            self.halt = self.halt or halt_for(failed)

    def ended(self, ending: Ending, calls: Mapping[int, Call]) -> None:
        self._refusals = 0
        for position, failed in ending.unanswered.items():
            if failed and failed.fault in CONCERNS_ONE_CALL:
                self._failed(calls[position], failed)
            elif failed and not is_passing(failed):
                self.halt = self.halt or halt_for(failed)
            elif not ending.replies:
                self._attempts[position] += 1
                if self._attempts[position] >= self._max_attempts:
                    unrun = CallFailed(Fault.TRANSIENT, "Its batches end before it has run any of their calls")
                    self.halt = self.halt or halt_for(failed or unrun)
        if ending.replies:
            self._outages.alive_at(time.monotonic())

    def _failed(self, call: Call, failed: CallFailed) -> None:
        if earlier := self._latest.get(call.position):
            failed.follow(earlier)
        self._latest[call.position] = failed
        self._attempts[call.position] += 1
        is_last = not is_passing(failed) or self._attempts[call.position] >= self._max_attempts
        if is_last and call.position not in self.given_up:
            self.given_up.add(call.position)
            self._outages.held.append((call, failed))


def is_too_much(refusal: CallFailed) -> bool:
    """For the vendor's queue, or for one request."""
    return refusal.fault in (Fault.THROTTLED, Fault.BAD_ITEM)
