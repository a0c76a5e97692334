"""The ways in which a call can fail. A model's refusal is a reply, not one of these."""

import time
from collections.abc import Sequence
from enum import StrEnum

from providers.messages import Usage


class Fault(StrEnum):
    THROTTLED = "throttled"  # a rate limit
    TRANSIENT = "transient"  # a server error, a timeout or a broken reply
    UNREACHABLE = "unreachable"  # no connection
    PROXY = "proxy"  # the call got no further than a proxy
    SIGN_IN = "sign_in"  # a cloud gave no credentials, so the call was not sent
    QUOTA = "quota"  # credit or a long-term quota is used up
    DENIED = "denied"  # the key, the model or the address is wrong
    REJECTED = "rejected"  # the request is wrong
    BAD_ITEM = "bad_item"  # this one image or prompt cannot be answered


class CallFailed(Exception):
    """One attempt brought no answer. `maybe_billed` says that the vendor may have done the work all the same."""

    def __init__(
        self,
        fault: Fault,
        message: str,
        *,
        wait: float | None = None,
        maybe_billed: bool = False,
        may_recur: bool = False,
        usage: Usage | None = None,
    ) -> None:
        super().__init__(message)
        self.fault = fault
        self.message = message
        self.wait = wait
        self.maybe_billed = maybe_billed
        # It was billed, and the cause may lie in this call's own reply. One more attempt shows whether it does.
        self.may_recur = may_recur
        self.has_recurred = False
        self.usage = usage
        # Of the vendor's response to a request about batches.
        self.status: int | None = None
        self.limits: dict[str, float] = {}
        # The prompt and the output cap are together more than the server takes.
        self.too_long = False
        # The vendor began a reply, so the key, the model and the parameters are sound.
        self.accepted = False
        # When the call's first attempt failed, on the monotonic clock.
        self.failing_since = time.monotonic()

    def follow(self, earlier: "CallFailed") -> None:
        """Take over what is known from the same call's previous attempt."""
        self.failing_since = earlier.failing_since
        self.has_recurred = self.may_recur and earlier.may_recur

    def __reduce__(self) -> tuple[type["CallFailed"], tuple[Fault, str]]:
        # A local model's failures cross a process boundary.
        return CallFailed, (self.fault, self.message)


class Unsupported(Exception):
    """The provider cannot do what a run asks. Known before any call; `valid` lists the alternatives."""

    def __init__(self, message: str, valid: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.valid = list(valid)
