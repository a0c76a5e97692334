"""A model's chat template: the turns that it is given, and whether it has a place for a system prompt."""

import re
from datetime import date
from typing import Any

from providers.errors import CallFailed, Fault
from providers.local.child import summary

_TODAY = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")
# Cached responses were given on this date, as far as their prompts say. Never change it.
_FIXED_DATE = date(2025, 1, 1)
# The line break tells the text itself from a template that prints the list of its parts.
_TRIAL_SYSTEM = "A trial\nsystem prompt."
_TRIAL_QUESTION = "A trial question."


class ChatTemplate:
    def __init__(self, model: str, processor: Any, sees_images: bool) -> None:
        self._model = model
        self._processor = processor
        self._sees_images = sees_images
        self._source = _with_fixed_date(processor.chat_template)

    def apply(self, system: str | None, prompt: str, answer_prefix: str, picture: Any = None, **options: Any) -> Any:
        question = self._turn("user", prompt)
        if picture:
            question["content"].insert(0, {"type": "image", "image": picture})
        messages = [self._turn("system", system), question] if system else [question]
        if answer_prefix:
            messages.append(self._turn("assistant", answer_prefix))
        return self._processor.apply_chat_template(
            messages,
            chat_template=self._source,
            add_generation_prompt=not answer_prefix,
            continue_final_message=bool(answer_prefix),
            **options,
        )

    def check_system(self, with_image: bool) -> None:
        """Raises CallFailed unless a system prompt would reach the model. Some templates take one only with text."""
        if fault := self._system_fault(with_image and self._sees_images):
            message = f"{self._model} cannot take a system prompt: {fault}. Remove system, or choose another model."
            raise CallFailed(Fault.REJECTED, message)

    def _system_fault(self, with_image: bool) -> str | None:
        if not self._source:
            return "it has no chat template"
        try:
            text = self.apply(_TRIAL_SYSTEM, _TRIAL_QUESTION, "", "a picture" if with_image else None, tokenize=False)
        except Exception as error:  # a template is a program, and can fail in any way
            return f"its chat template refuses one ({summary(error)})"
        if _TRIAL_SYSTEM not in text:
            return "its chat template would drop or garble it"
        if _TRIAL_QUESTION not in text:
            return "its chat template would then drop the question"
        return None

    def _turn(self, role: str, text: str) -> dict[str, Any]:
        return {"role": role, "content": [{"type": "text", "text": text}] if self._sees_images else text}


def _with_fixed_date(templates: str | dict[str, str] | None) -> str | None:
    """Some templates, as Llama 3.2's, write today's date, so one cache key would stand for a new prompt every day."""
    template = templates.get("default") if isinstance(templates, dict) else templates
    return template and _TODAY.sub(lambda call: repr(_FIXED_DATE.strftime(call[2])), template)
