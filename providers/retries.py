"""The one retry policy. The SDKs' own retries are off."""

import random

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception

from providers.config import ProviderConfig
from providers.errors import CallFailed, Fault

_RETRIED = (Fault.THROTTLED, Fault.TRANSIENT, Fault.UNREACHABLE, Fault.PROXY, Fault.SIGN_IN)
_TRIAL_ATTEMPTS = 3
_LONGEST_BACKOFF = 60
# A vendor that asks for a longer wait than this has an outage or a spent quota, and the run should say so.
LONGEST_HINT = 300


def retrying(config: ProviderConfig, *, trial: bool) -> AsyncRetrying:
    """A trial call gives up within seconds, so that a wrong address is reported at once."""

    def out_of_attempts(state: RetryCallState) -> bool:
        if _failure(state).fault is Fault.THROTTLED:
            return state.attempt_number >= 2 * config.max_attempts  # being told to wait costs nothing
        return state.attempt_number >= (min(_TRIAL_ATTEMPTS, config.max_attempts) if trial else config.max_attempts)

    def wait(state: RetryCallState) -> float:
        if hint := _failure(state).wait:
            return hint * random.uniform(1, 1.2)
        backoff = min(config.retry_wait_seconds * 2.0 ** (state.attempt_number - 1), _LONGEST_BACKOFF)
        return backoff * random.uniform(0.5, 1.5)

    return AsyncRetrying(retry=retry_if_exception(_worth_retrying), stop=out_of_attempts, wait=wait, reraise=True)


def is_passing(failed: CallFailed) -> bool:
    """Whether the same request may work later, with nobody's help."""
    return failed.fault in _RETRIED and not failed.has_recurred


def _worth_retrying(error: BaseException) -> bool:
    return isinstance(error, CallFailed) and is_passing(error) and (error.wait or 0) <= LONGEST_HINT


def _failure(state: RetryCallState) -> CallFailed:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, CallFailed)
    return error
