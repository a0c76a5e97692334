"""A model's chat template: the turns that it is given, its place for a system prompt, and its say over thinking."""

import re
from dataclasses import replace
from datetime import date
from os.path import commonprefix
from typing import Any

from providers.errors import CallFailed, Fault
from providers.inline_thinking import unclosed_thinking
from providers.local.child import summary
from providers.message_parts import naming
from providers.messages import Request

_TODAY = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")
# Cached responses were given on this date, as far as their prompts say. Never change it.
_FIXED_DATE = date(2025, 1, 1)
# The line break tells the text itself from a template that prints the list of its parts.
_TRIAL_SYSTEM = "A trial\nsystem prompt."
_TRIAL_QUESTION = "A trial question."
# The variables by which templates turn thinking off. DeepSeek, Granite and Kimi use the second.
_SWITCHES = ("enable_thinking", "thinking")

Switch = dict[str, bool]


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
        ending = {"add_generation_prompt": not answer_prefix, "continue_final_message": bool(answer_prefix)}
        return self._processor.apply_chat_template(messages, chat_template=self._source, **ending | options)

    def thinking_switch(self, request: Request) -> Switch:
        """What turns thinking off, where the request asks for that, or where its options would be scored as thinking.

        Raises CallFailed if the template has no switch that works.
        """
        asked = request.parameters.reasoning_effort == "none"
        if not (asked or (request.answer_prefix and self.opened_thinking(request, {}))):
            return {}
        for name in _SWITCHES:
            if re.search(rf"\b{name}\b", self._source or ""):
                on, off = {name: True}, {name: False}
                if self._text(request, **on) != self._text(request, **off) and not self.opened_thinking(request, off):
                    return off
        advice = "Remove `generation.reasoning_effort`."
        if not asked:
            advice = "The options would be scored as its thinking, and not as its answer. Use `answer_mode` generate."
        raise CallFailed(
            Fault.REJECTED, f"{self._model} has no chat template that can turn thinking off. " + naming(advice)
        )

    def opened_thinking(self, request: Request, switch: Switch) -> str:
        """The thinking that the template itself begins in the model's turn, so that the reply lacks its marker."""
        # Only what the template adds after the question is looked at, since a prompt may speak of markers too.
        question = self._text(replace(request, answer_prefix=""), add_generation_prompt=False, **switch)
        whole = self._text(replace(request, answer_prefix=request.answer_prefix and "Answer:"), **switch)
        return unclosed_thinking(whole.removeprefix(commonprefix([question, whole])))  # noqa: RUF071 - no path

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

    def _text(self, request: Request, **options: bool) -> str:
        if not (self._source and request.chat):
            return ""
        picture = "a picture" if request.image and self._sees_images else None
        try:
            return str(
                self.apply(request.system, request.prompt, request.answer_prefix, picture, tokenize=False, **options)
            )
        except Exception:  # a template that fails for the real call too is reported there
            return ""

    def _turn(self, role: str, text: str) -> dict[str, Any]:
        return {"role": role, "content": [{"type": "text", "text": text}] if self._sees_images else text}


def _with_fixed_date(templates: str | dict[str, str] | None) -> str | None:
    """Some templates, as Llama 3.2's, write today's date, so one cache key would stand for a new prompt every day."""
    template = templates.get("default") if isinstance(templates, dict) else templates
    return template and _TODAY.sub(lambda call: repr(_FIXED_DATE.strftime(call[2])), template)
