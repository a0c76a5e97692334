"""What to tell the user about replies that do not answer what was sent."""

from providers.message_parts import naming
from storage.records import Flaw

CAUSES = {
    Flaw.PROMPT_CUT: "the server cuts long prompts",
    Flaw.IMAGE_DROPPED: "the images do not reach the model",
    Flaw.SYSTEM_DROPPED: "the system prompt does not reach the model",
    Flaw.GATEWAY_CACHE: "a gateway's cache answers with the replies to other calls",
    Flaw.THINKING_NOT_OFF: "the model thinks, though thinking was turned off",
}
_NEXT_STEPS = {
    Flaw.PROMPT_CUT: "Give the server a longer context (for Ollama, OLLAMA_CONTEXT_LENGTH), then resume the run.",
    Flaw.IMAGE_DROPPED: "Check that the model takes images and that any gateway passes them on, then resume the run.",
    Flaw.SYSTEM_DROPPED: "Mend the server's chat template or the gateway, then resume the run.",
    Flaw.GATEWAY_CACHE: "Turn off the gateway's cache for this model or key, then resume the run.",
    Flaw.THINKING_NOT_OFF: naming(
        "Post the run with another `generation.reasoning_effort`, or a model that can stop thinking."
    ),
}


def explained(flaw: Flaw, count: int, of: int) -> str:
    return f"{count:,} of {of:,} replies are unusable, because {CAUSES[flaw]}. " + _NEXT_STEPS[flaw]
