"""What to tell the user when the endpoint stops a run."""

from evaluation.core.messages import ended
from evaluation.core.run import Halt, ReasonCode, Status
from evaluation.runs.spending.charges import may_be_billed
from providers.errors import NOT_CHAT_ADVICE, CallFailed, Fault
from providers.message_parts import joined, naming
from providers.retries import is_passing

_ADVICE = {
    Fault.QUOTA: ("The quota or credit at the vendor is used up.", "Resume the run when there is more."),
    Fault.THROTTLED: ("The vendor's rate limit did not lift.", "Resume the run later, or set a lower limit."),
    Fault.UNREACHABLE: ("The endpoint cannot be reached.", "Resume the run when it is up."),
    Fault.PROXY: ("The proxy failed.", "Then resume the run."),
    Fault.SIGN_IN: ("Signing in to the cloud failed.", "Then resume the run."),
    Fault.TRANSIENT: ("The endpoint keeps failing.", "Resume the run when it has recovered."),
    Fault.DENIED: ("Access was refused.", "Check the key and the address, and that the key may use what is asked for."),
    Fault.REJECTED: ("The request was refused.", "Change what the message names, and post the run again."),
    Fault.BAD_ITEM: ("The images were refused.", naming("Try a smaller `generation.max_image_edge`.")),
}
_REASON_CODES: dict[Fault, ReasonCode] = {
    **dict.fromkeys((Fault.QUOTA, Fault.THROTTLED), "quota"),
    **dict.fromkeys((Fault.DENIED, Fault.REJECTED, Fault.BAD_ITEM), "rejected"),
}
CONCERNS_ONE_CALL = (Fault.TRANSIENT, Fault.REJECTED, Fault.BAD_ITEM)


def is_final(failed: CallFailed) -> bool:
    """It was billed, and another attempt would only be billed too. So no restart or wait may lead to one."""
    return may_be_billed(failed) and failed.fault in CONCERNS_ONE_CALL and not is_passing(failed)


def halt_for(failed: CallFailed, status: Status = Status.PAUSED) -> Halt:
    what, next_step = _ADVICE[failed.fault]
    trial = "The trial call failed. " if status is Status.FAILED else ""
    if trial and failed.unlike_chat:
        what, next_step = "The address does not answer as a chat endpoint does.", NOT_CHAT_ADVICE
    reason = joined([trial + what, ended(failed.message), next_step])
    return Halt(_REASON_CODES.get(failed.fault, "endpoint"), reason, status)
