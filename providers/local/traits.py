"""What a model's tokenizer, image processor and chat template say of it. Nothing here imports torch."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from providers.errors import CallFailed
from providers.inline_thinking import starts_marker
from providers.local.template import ChatTemplate, Switch
from providers.messages import AnswerMode, Parameters, Request

T = TypeVar("T")


@dataclass(frozen=True)
class Traits:
    """The defaults are those of an ordinary model, and add nothing to its cache keys. A failure is a refusal."""

    uses_torchvision: bool = False
    # Its thinking has markers that decoding alone would not give: special tokens, or one that the prompt holds.
    needs_markers_kept: bool = False
    # Left to itself, its template would put the options that are scored inside the thinking.
    scores_in_thinking: bool = False
    # What its template is told when a run asks for no thinking.
    without_thinking: Switch | CallFailed = field(default_factory=dict)
    system_refusal: CallFailed | None = None
    system_refusal_with_images: CallFailed | None = None


def traits_of(name: str, processor: Any, sees_images: bool) -> Traits:
    template = ChatTemplate(name, processor, sees_images)
    writing = Request(name, "A trial question.", Parameters())
    unthinking = replace(writing, parameters=Parameters(reasoning_effort="none"))
    scoring = replace(writing, mode=AnswerMode.SCORE, answer_prefix="Answer:")
    return Traits(
        uses_torchvision=uses_torchvision(processor),
        needs_markers_kept=has_special_markers(processor) or bool(template.opened_thinking(writing, {})),
        scores_in_thinking=bool(template.opened_thinking(scoring, {})),
        without_thinking=or_refusal(lambda: template.thinking_switch(unthinking)),
        system_refusal=or_refusal(lambda: template.check_system(with_image=False)),
        system_refusal_with_images=or_refusal(lambda: template.check_system(with_image=True)),
    )


def uses_torchvision(processor: Any) -> bool:
    return getattr(getattr(processor, "image_processor", None), "backend", None) == "torchvision"


def has_special_markers(processor: Any) -> bool:
    """Whether decoding with `skip_special_tokens` would delete a marker of thinking."""
    tokenizer = getattr(processor, "tokenizer", processor)
    markers = (number for token, number in tokenizer.get_vocab().items() if starts_marker(token))
    return any(not tokenizer.decode([number], skip_special_tokens=True) for number in markers)


def or_refusal(check: Callable[[], T]) -> T | CallFailed:
    """Returns the failure that `check` raises, so that it can cross to the service as a value."""
    try:
        return check()
    except CallFailed as refusal:
        return refusal
