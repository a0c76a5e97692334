"""Which providers take batches."""

from pkgutil import resolve_name
from typing import Any

from providers.base import Provider
from providers.batches.base import BatchApi
from providers.config import Kind
from providers.errors import Unsupported
from providers.messages import Parameters, Request

# By name, so that only the SDK in use is imported.
_CLASSES: dict[Kind, str] = {
    "openai": "providers.batches.openai_batches:OpenAIBatches",
    "anthropic": "providers.batches.anthropic_batches:AnthropicBatches",
    "gemini": "providers.batches.gemini_batches:GeminiBatches",
}


def why_no_batches(provider: Provider) -> str | None:
    if not provider.is_model:
        return "An application takes no batches."
    if provider.config.kind not in _CLASSES:
        return f"Only OpenAI, Azure, Anthropic and Gemini take batches, and {provider.name} is {provider.config.kind}."
    if cloud := provider.config.cloud:
        return f"The batches of {cloud.title()} go through the cloud's own storage, which OccuAudit does not use."
    if tier := provider.most_usage(Request("", "", Parameters()), None).tier:
        return f"The provider {provider.name} asks for the tier {tier} in its extra_body, which a batch cannot have."
    return None


def batch_api(provider: Provider, model: str) -> BatchApi[Any]:
    """Call this off the event loop, since it may import an SDK."""
    if reason := why_no_batches(provider):
        raise Unsupported(f"{reason} Remove batch.")
    api: BatchApi[Any] = resolve_name(_CLASSES[provider.config.kind])(provider, model)
    return api
