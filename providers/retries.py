"""The one retry policy. The SDKs' own retries are off."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from providers.config import ProviderConfig
from providers.errors import CallFailed, Fault

T = TypeVar("T")

_RETRIED = (Fault.THROTTLED, Fault.TRANSIENT, Fault.UNREACHABLE, Fault.PROXY, Fault.SIGN_IN)
_TRIAL_ATTEMPTS = 3
_LONGEST_BACKOFF = 60
# A vendor that asks for a longer wait than this has an outage or a spent quota, and the run should say so.
LONGEST_HINT = 300


async def retrying(attempt: Callable[[], Awaitable[T]], config: ProviderConfig, *, trial: bool) -> T:
    """Raises the last CallFailed. A trial call gives up within seconds, so that a wrong address is reported at once."""
    most = min(_TRIAL_ATTEMPTS, config.max_attempts) if trial else config.max_attempts
    made = 0
    while True:
        made += 1
        try:
            return await attempt()
        except CallFailed as failed:
            # Being told to wait costs nothing, so that is put up with for longer.
            is_last = made >= (2 * config.max_attempts if failed.fault is Fault.THROTTLED else most)
            # Another API's answer will come again, but a web page may be a gateway's, and pass.
            is_last |= trial and failed.unlike_chat and failed.may_recur
            if is_last or not is_passing(failed) or (failed.wait or 0) > LONGEST_HINT:
                raise
            backoff = min(config.retry_wait_seconds * 2.0 ** (made - 1), _LONGEST_BACKOFF)
            seconds = failed.wait * random.uniform(1, 1.2) if failed.wait else backoff * random.uniform(0.5, 1.5)
        await asyncio.sleep(seconds)


def is_passing(failed: CallFailed) -> bool:
    """Whether the same request may work later, with nobody's help."""
    return failed.fault in _RETRIED and not failed.has_recurred
