"""The ways in which a call can fail. A model's refusal is a reply, not one of these."""

import time
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum

from providers.message_parts import naming
from providers.messages import Usage

NOT_CHAT_ADVICE = naming(
    "A chat server's `endpoint.base_url` usually ends in /v1, and /chat/completions is added to it. To call any other "
    "API at the address as it stands, give `endpoint.body`."
)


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


@dataclass(eq=False)
class CallFailed(Exception):
    """One attempt brought no answer. `maybe_billed` says that the vendor may have done the work all the same."""

    fault: Fault
    message: str
    _: KW_ONLY
    wait: float | None = None
    maybe_billed: bool = False
    # It was billed, and the cause may lie in this call's own reply. One more attempt shows whether it does.
    may_recur: bool = False
    has_recurred: bool = False
    usage: Usage | None = None
    # Of the vendor's response to a request about batches.
    status: int | None = None
    limits: dict[str, float] = field(default_factory=dict)
    # The prompt and the output cap are together more than the server takes.
    too_long: bool = False
    # The vendor began a reply, so the key, the model and the parameters are sound.
    accepted: bool = False
    # An application is up, and refused what it was sent. That concerns one row, unless it refuses the others too.
    of_the_row: bool = False
    # What came back is unlike anything that a chat API sends. Before any answer, that points to a wrong address.
    unlike_chat: bool = False
    # When the call's first attempt failed, on the monotonic clock.
    failing_since: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        super().__init__(self.message)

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
