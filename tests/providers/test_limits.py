"""Pacing, on an event loop whose clock jumps to the next timer. Minutes pass at once, and the same way every time."""

import asyncio
import random
import selectors
from collections import Counter
from itertools import pairwise

import pytest

from providers.config import ProviderConfig
from providers.errors import CallFailed, Fault
from providers.limits import Lane
from providers.retries import retrying


class JumpingLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.now = 0.0
        loop = self

        class Selector(selectors.DefaultSelector):
            def select(self, timeout=None):
                assert timeout is not None, "every task is waiting for ever"
                loop.now += timeout and timeout + 1e-9
                return super().select(0)

        super().__init__(Selector())

    def time(self):
        return self.now


class Bucket:
    """A vendor's limit: a refilling allowance that holds one second's worth."""

    def __init__(self, per_minute):
        self.per_minute, self.level, self.at = per_minute, per_minute / 60, 0.0

    def take(self, amount, now):
        self.level = min(self.per_minute / 60, self.level + (now - self.at) * self.per_minute / 60)
        self.at = now
        if self.level <= 0:
            return False
        self.level -= amount
        return True


def drive(seconds, vendor, *, estimate=1000, used=1000, stated=None, hint=None, latency=0.5, **limits):
    """The times at which calls were accepted, and at which they were refused."""
    accepted, refused = [], []
    jitter = random.Random(0)

    async def main():
        loop = asyncio.get_running_loop()
        lane = Lane(ProviderConfig(kind="openai", **limits))

        async def worker():
            while True:
                permit = await lane.admit(lambda: {"requests": 1, "tokens": estimate})
                await asyncio.sleep(jitter.uniform(0.01, 0.03))
                if vendor(loop.time()):
                    accepted.append(loop.time())
                    await asyncio.sleep(latency)
                    lane.release(permit, {"requests": 1, "tokens": used}, stated)
                else:
                    refused.append(loop.time())
                    lane.throttled(permit, hint)
                    lane.release(permit, None, stated)
                    await asyncio.sleep(hint or 1)

        first = await lane.admit(lambda: {"requests": 1, "tokens": estimate})  # the trial call
        lane.release(first, {"requests": 1, "tokens": used}, stated)
        workers = [asyncio.create_task(worker()) for _ in range(40)]
        await asyncio.sleep(seconds)
        for task in workers:
            task.cancel()

    with asyncio.Runner(loop_factory=JumpingLoop) as runner:
        runner.run(main())
    return accepted, refused


@pytest.mark.parametrize(
    "knowledge", [{"requests_per_minute": 600}, {"stated": {"requests": 600}}], ids=["configured", "stated"]
)
def test_a_known_request_limit_is_nearly_used_and_evenly_paced(knowledge):
    bucket = Bucket(600)
    accepted, refused = drive(120, lambda now: bucket.take(1, now), **knowledge)
    assert 0.97 * 1200 < len(accepted) <= 1200
    assert not refused
    assert min(later - earlier for earlier, later in pairwise(accepted)) > 0.06


@pytest.mark.parametrize("estimate", [700, 1000, 3000])
def test_a_token_limit_is_kept_by_what_calls_really_used(estimate):
    accepted, _ = drive(300, lambda now: True, estimate=estimate, used=1000, tokens_per_minute=300_000)
    assert 0.95 * 1500 < len(accepted) <= 1500


def test_a_configured_limit_wins_over_a_stated_one():
    accepted, _ = drive(60, lambda now: True, requests_per_minute=60, stated={"requests": 6000})
    assert len(accepted) <= 60


@pytest.mark.parametrize("per_minute", [120, 600, 2400])
@pytest.mark.parametrize("hint", [None, 1])
def test_a_limit_that_nobody_states_is_found_from_the_429s(per_minute, hint):
    bucket = Bucket(per_minute)
    calls = 11_000
    accepted, refused = drive(60 * calls / per_minute, lambda now: bucket.take(1, now), hint=hint)
    assert len(accepted) > 0.95 * calls
    assert len(refused) < 0.01 * calls


def test_the_pace_recovers_when_the_429s_stop():
    bucket = Bucket(120)
    accepted, _ = drive(420, lambda now: now > 120 or bucket.take(1, now), hint=1, requests_per_minute=1200)
    assert sum(60 < time < 120 for time in accepted) <= 125
    assert sum(time > 360 for time in accepted) > 0.97 * 1200


def test_stray_429s_do_not_slow_a_run_to_a_crawl():
    chance = random.Random(1)
    accepted, _ = drive(600, lambda now: chance.random() > 0.02, requests_per_minute=1200)
    assert len(accepted) > 0.6 * 12_000


def drive_with_retries(seconds, vendor, hint, **limits):
    """As `drive`, with the real retry policy, whose waits and attempts must outlast a burst too."""
    accepted, refused = [], []
    config = ProviderConfig(kind="openai", **limits)

    async def call(lane):
        permit = await lane.admit(lambda: {"requests": 1})
        await asyncio.sleep(0.05)
        now = asyncio.get_running_loop().time()
        if not vendor(now):
            refused.append(now)
            lane.throttled(permit, hint)
            lane.release(permit)
            raise CallFailed(Fault.THROTTLED, "HTTP 429", wait=hint)
        accepted.append(now)
        await asyncio.sleep(2)
        lane.release(permit)

    async def worker(lane):
        while True:
            await retrying(lambda: call(lane), config, trial=False)

    async def main():
        lane = Lane(config)
        ended, _ = await asyncio.wait([asyncio.create_task(worker(lane)) for _ in range(40)], timeout=seconds)
        assert not ended, "a call used up its attempts"

    with asyncio.Runner(loop_factory=JumpingLoop) as runner:
        runner.run(main())
    return accepted, refused


def pace(accepted, start, seconds=10):
    return sum(start <= time < start + seconds for time in accepted) / seconds


@pytest.mark.parametrize("limits", [{"requests_per_minute": 600}, {}], ids=["configured", "unlimited"])
@pytest.mark.parametrize("hint", [None, 1, 10])
@pytest.mark.parametrize("length", [10, 45, 600])
def test_half_the_pace_is_back_within_30_seconds_of_a_burst_of_429s(limits, hint, length):
    end = 20 + length
    accepted, refused = drive_with_retries(end + 40, lambda now: not 20 < now < end, hint, **limits)
    assert pace(accepted, 10) > 9.5
    assert min(pace(accepted, end + 20), pace(accepted, end + 30)) > pace(accepted, 10) / 2
    # Those in flight, a few while the pause grows, and then one every 10 seconds at most.
    assert len(refused) < 32 + 10 + length / 10


@pytest.mark.parametrize("limits", [{"requests_per_minute": 600}, {}], ids=["configured", "unlimited"])
def test_the_pace_is_back_after_a_burst_that_lets_some_calls_through(limits):
    trickle = Bucket(60)
    accepted, _ = drive_with_retries(120, lambda now: not 20 < now < 80 or trickle.take(1, now), None, **limits)
    assert pace(accepted, 50, 30) <= 1.1
    assert pace(accepted, 110) > pace(accepted, 10) / 2


def test_a_burst_does_not_undo_a_limit_that_was_found():
    bucket = Bucket(300)
    accepted, refused = drive_with_retries(500, lambda now: not 400 < now < 420 and bucket.take(1, now), None)
    assert pace(accepted, 440, 60) > 0.8 * 5
    assert sum(time > 420 for time in refused) < 10


def test_a_limit_that_is_counted_by_the_whole_minute_is_nearly_used():
    minutes = Counter()

    def vendor(now):
        minutes[now // 60] += 1
        return minutes[now // 60] <= 240

    accepted, refused = drive_with_retries(1200, vendor, 1)
    assert len(accepted) > 0.9 * 20 * 240
    assert len(refused) < 0.05 * len(accepted)
