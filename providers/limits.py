"""Pacing: one lane for each provider and model, shared by every run.

The rate-limiting libraries allow bursts and fix their rate at construction. Vendors enforce a minute's limit second
by second, state it only in their replies, and count tokens that are known only afterwards.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from providers.config import ProviderConfig
from providers.retries import LONGEST_HINT

# Pace this far under a limit, so that network jitter does not push two calls into one slot.
_HEADROOM = 0.985
# A timer that fires late may be made up for, up to this many seconds. Idle time is never saved up.
_CATCH_UP = 0.02
# Overestimates are given back, but never so many at once that they allow a burst.
_MOST_CREDIT = 4
# A lane counts as throttled for this long after a hold, so that the sign does not flicker between 429s.
_SHOWN_SECONDS = 5

Cost = Mapping[str, float]


@dataclass(frozen=True)
class Permit:
    cost: Cost
    issued_at: float


class Lane:
    """Admits calls in order of arrival. A run that keeps only one call waiting here gets an equal share."""

    def __init__(self, config: ProviderConfig) -> None:
        configured = {"requests": config.requests_per_minute, "tokens": config.tokens_per_minute}
        self._configured = {meter: limit for meter, limit in configured.items() if limit}
        self._stated: dict[str, float] = {}
        self._slots = asyncio.Semaphore(config.max_concurrency)
        self._queue = asyncio.Lock()
        self._free_at: dict[str, float] = {}
        # Tokens that calls used beyond their estimates, to be made up by later ones. Negative is credit.
        self._owed: dict[str, float] = {}
        self._held_until = 0.0
        self._throttled_until = 0.0
        self._backoff = _Backoff()

    @property
    def limits(self) -> dict[str, float]:
        """Per minute, by meter. What is configured wins over what the vendor states."""
        return self._stated | self._configured

    @property
    def is_throttled(self) -> bool:
        """Whether a 429, to any run, is holding calls back or has just done so."""
        return _now() < self._throttled_until

    async def admit(self, cost: Callable[[], Cost]) -> Permit:
        """Wait for a turn. `cost` is asked at the last moment, since estimates improve while a call waits."""
        async with self._queue:
            await self._slots.acquire()
            try:
                while (delay := max([self._held_until, *self._free_at.values()]) - _now()) > 0:  # noqa: ASYNC110 - a hold may begin meanwhile
                    await asyncio.sleep(delay)
                permit = Permit(cost(), _now())
            except BaseException:
                self._slots.release()
                raise
            for meter, rate in self._rates().items():
                self._book(meter, self._corrected(meter, permit.cost.get(meter, 0)) / rate, permit.issued_at)
            self._backoff.sent(permit.issued_at)
            self._held_until = permit.issued_at + self._backoff.pause
            return permit

    def release(self, permit: Permit, used: Cost | None = None, stated: Cost | None = None) -> None:
        """Give the slot back, and correct the estimate by what the call really used."""
        self._slots.release()
        for meter, amount in (used or {}).items():
            if meter in self._free_at:
                estimated = permit.cost.get(meter, 0)
                self._owed[meter] = max(self._owed.get(meter, 0) + amount - estimated, -_MOST_CREDIT * estimated)
        newly_stated = (stated or {}).keys() - self.limits.keys()
        self._stated.update(stated or {})
        for meter in newly_stated:
            self._book(meter, (used or permit.cost).get(meter, 0) / self._rates()[meter], permit.issued_at)

    def throttled(self, permit: Permit, wait: float | None) -> None:
        """The vendor answered 429: hold every run for as long as it asks, then go more slowly."""
        # Under a known limit, a lone 429 is the vendor's own trouble, and slowing down would not help.
        if self._backoff.refused_often(permit.issued_at) or not self.limits:
            self._backoff.slow_down(permit.issued_at, _now())
        asked = wait if wait and wait <= LONGEST_HINT else 0
        self._held_until = max(self._held_until, _now() + asked, permit.issued_at + self._backoff.pause)
        self._throttled_until = self._held_until + _SHOWN_SECONDS

    def _corrected(self, meter: str, estimated: float) -> float:
        due = estimated + self._owed.get(meter, 0)
        booked = max(due, estimated / _MOST_CREDIT)
        self._owed[meter] = due - booked
        return booked

    def _book(self, meter: str, seconds: float, now: float) -> None:
        free_at = self._free_at.get(meter, now)
        self._free_at[meter] = (free_at if now - free_at <= _CATCH_UP else now) + seconds

    def _rates(self) -> dict[str, float]:
        rates = {meter: limit / 60 * _HEADROOM for meter, limit in self.limits.items()}
        if backed_off := self._backoff.rate(_now()):
            rates["requests"] = min(backed_off, rates.get("requests", backed_off))
        return rates


class _Backoff:
    """Finds a request rate that the vendor accepts, from its 429s alone.

    The vendor's allowance was empty at any two 429s, so the calls that it accepted between them measure the rate at
    which it refills. We go just under the best recent measure, and then probe upwards with each accepted call. A new
    limit may be gone in a moment, so the probe takes seconds at first, and longer the longer the limit has held.

    429s with no accepted call between them measure nothing. They leave the rate alone, and lengthen a pause between
    calls, which the next few accepted calls remove.
    """

    _MEMORY_SECONDS = 240
    _FEWEST_CALLS_TO_DOUBLE = 2
    _MOST_CALLS_TO_DOUBLE = 1000
    _FEWEST_SECONDS_TO_DOUBLE = 8
    _MOST_SECONDS_TO_DOUBLE = 500
    # A limit that has held for longer than this is taken to be the vendor's real one.
    _LASTING_SECONDS = 100
    _SLOWEST = 1 / 30
    _LONGEST_PAUSE = 12
    _OFTEN = 4

    def __init__(self) -> None:
        # The least seconds from the latest call to the next.
        self.pause = 0.0
        self._pause_after_refusal = 0.0
        self._base: float | None = None
        self._slowed_at = 0.0
        self._measuring_since = 0.0
        self._limit_since = 0.0
        self._accepted = 0
        self._recent_sends: deque[float] = deque(maxlen=32)
        self._recent_refusals: deque[float] = deque(maxlen=self._OFTEN)
        self._measures: deque[tuple[float, float]] = deque(maxlen=64)

    def sent(self, now: float) -> None:
        """A call counts as accepted until it is refused, since an answer may take far longer than a 429."""
        self._accepted += 1
        self._recent_sends.append(now)
        self.pause /= 4

    def rate(self, now: float) -> float | None:
        """Requests a second, or None once the probe has risen too far to matter."""
        if self._base is None:
            return None
        held_for = self._measuring_since - self._limit_since
        seconds = self._FEWEST_SECONDS_TO_DOUBLE * (1 + (held_for / self._LASTING_SECONDS) ** 2)
        calls = min(max(self._base * seconds, self._FEWEST_CALLS_TO_DOUBLE), self._MOST_CALLS_TO_DOUBLE)
        progress = max(self._accepted / calls, (now - self._slowed_at) / self._MOST_SECONDS_TO_DOUBLE)
        return self._base * (1 + progress**3) if progress < 10 else None

    def refused_often(self, sent_at: float) -> bool:
        """Note a 429, and say whether it is one of several among the latest calls."""
        self._recent_refusals.append(sent_at)
        return len(self._recent_refusals) == self._OFTEN and self._recent_refusals[0] >= self._recent_sends[0]

    def slow_down(self, sent_at: float, now: float) -> None:
        if sent_at <= self._slowed_at:
            # It was already in flight when we last slowed down. It only says how wild the first guess was.
            if self._base is not None and not self._measures:
                self._base = max(self._base * 0.9, self._SLOWEST)
            return
        current = self.rate(now)
        # Calls sent from this one on were refused as well, or may yet be.
        accepted = self._accepted - sum(time >= sent_at for time in self._recent_sends)
        if self._base is None or current is None:
            self._measures.clear()
            self._base = len(self._recent_sends) / max(now - self._recent_sends[0], 0.05) / 2
            self._measuring_since = self._limit_since = now
            self.pause = 0
        elif accepted > 0:
            measure = accepted / max(sent_at - self._measuring_since, 0.05)
            self._measures.append((now, measure))
            if measure < self._base / 2:
                self._limit_since = now
            best = max(rate for time, rate in self._measures if now - time < self._MEMORY_SECONDS)
            self._base = min(current * 0.95, max(best * 0.97, self._base / 4))
            self._measuring_since = now
            self.pause = 0
        else:
            self.pause = min(2 * max(self._pause_after_refusal, 1 / self._base), self._LONGEST_PAUSE)
        self._base = max(self._base, self._SLOWEST)
        self._slowed_at, self._accepted, self._pause_after_refusal = now, 0, self.pause


def _now() -> float:
    return asyncio.get_running_loop().time()
