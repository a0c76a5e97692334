"""Telling a model's answer from the thinking and the control tokens that a server leaves in its text."""

import re
from collections.abc import Sequence
from typing import Any

# Qwen, DeepSeek, GLM and most others write <think>. Seed and MiniMax put a name before it, and Hunyuan one after.
_TAG = r"(?:\w+:)?(?:\w+_)?(?:think|thinking|thoughts?|reasoning|reasoning_trace|scratchpad)(?::\w+)?"
# What opens the thinking, and what closes it.
_MARKERS = (
    (f"<{_TAG}>", f"</{_TAG}>"),
    (r"<\|channel>|<unused94>", r"<channel\|>|<unused95>"),  # Gemma 4 and MedGemma
    (r"<\|channel\|>(?:analysis|commentary)", r"<\|channel\|>final(?: ?<\|constrain\|>\w+)?"),  # Harmony (gpt-oss)
    (r"\A(?-i:analysis)(?=[^\s:])", r"(?-i:assistantfinal|\Afinal(?=[A-Z]))"),  # Harmony, without special tokens
    (r"(?:\A ?|assistant )to=self", r"(?:\A ?|assistant )to=user"),  # Muse
    (r"\[THINK\]", r"\[/THINK\]"),  # Magistral
    (r"◁think▷", r"◁/think▷"),  # Kimi-VL
    (r"<\|open\|>think<\|sep\|>", r"<\|close\|>think<\|sep\|>"),  # Kimi K3
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Command
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),  # Apertus
    (r"<\|content_thinking\|>", r"<\|content_text\|>"),  # Inkling
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),  # OpenThinker
    (r"\A\s*Here(?: is|'s) my thought process:", r"Here(?: is|'s) my response:"),  # Granite
    (r"\A\s*Here are my reasoning steps:", r"\[BEGIN FINAL RESPONSE\]"),  # Apriel
)
_OPENS, _CLOSES = ("|".join(markers) for markers in zip(*_MARKERS, strict=True))
# How every marker begins. Trying each of them at every character of a long reply would take many times as long.
_FIRST_SIGNS, _FIRST_WORDS = "<[◁", ("assistant", "here is my r", "here's my r")
_LONGEST_SEARCHED = 50_000
_START = rf"(?=[{re.escape(_FIRST_SIGNS)}]|{'|'.join(_FIRST_WORDS)}|\A)"
_MARKER = re.compile(f"{_START}(?:(?P<opens>{_OPENS})|{_CLOSES})", re.IGNORECASE)
# Without its special tokens, Gemma 4's thinking keeps only this heading, and nothing shows where it ends.
_BARE_HEADING = "thought\n"
# GLM's box is left in, because it points at the answer.
_CONTROL_TOKEN = re.compile(
    r"<\|(?:open|close)\|>\w+<\|sep\|>|<\|start\|>(?:assistant)?|<[|｜](?!\w+_of_box)[\w▁]+[|｜]>|<\w+\|>"
    r"|<(?:end_of_\w+|eos|pad|/s|/?response)>|\[END FINAL RESPONSE\]|\[\|endofturn\|\]|\[EOS\]"
)

# What `answer_of` leaves out, as patterns for a database to take out in turn. RE2 has no lookahead.
OUTSIDE_THE_ANSWER = tuple(
    re.sub(r"\(\?[=!][^()]*\)", "", pattern)
    for pattern in (rf"(?:{_OPENS}).*?(?:{_CLOSES}|$)", rf"\A.*(?:{_CLOSES})", _CONTROL_TOKEN.pattern)
)


def has_thinking(text: str) -> bool:
    return text.startswith(_BARE_HEADING) or bool(_MARKER.search(text))


def has_unmarked_thinking(text: str) -> bool:
    """Whether `answer_of` has to leave its thinking in."""
    return text.startswith(_BARE_HEADING) and not _MARKER.search(text)


def starts_marker(token: str) -> bool:
    """Whether this token is a marker, or the first of those that make one up."""
    return token.startswith(("<", "[", "◁")) and any(_MARKER.match(token + rest) for rest in ("final", "think<|sep|>"))


def unclosed_thinking(text: str) -> str:
    """The thinking with which the text ends, from its marker on. Empty if none is open."""
    markers = list(_MARKER.finditer(text))
    return text[markers[-1].start() :] if markers and markers[-1]["opens"] else ""


def answer_of(text: str) -> str:
    """The text outside the thinking. Thinking that is never closed runs to the end."""
    parts: list[str] = []
    thinking, position = False, 0
    for marker in _MARKER.finditer(text, _before_any_marker(text)):
        if marker["opens"] and not thinking:
            parts.append(text[position : marker.start()])
        elif not thinking:
            parts.clear()  # the chat template opened the thinking, so all before this marker is part of it
        thinking, position = bool(marker["opens"]), marker.end()
    if not thinking:
        parts.append(text[position:])
    answer = "\n".join(parts)
    return (_CONTROL_TOKEN.sub("\n", answer) if "<" in answer or "[" in answer else answer).strip()


def _before_any_marker(text: str) -> int:
    """A plain search passes over prose many times as fast as the pattern does."""
    # Putting a text into lower case takes many times its size in memory.
    if len(text) > _LONGEST_SEARCHED or _MARKER.match(text):
        return 0
    # The one letter whose lower case is longer would shift the places.
    lowered = text.replace("İ", "i").lower()
    places = map(lowered.find, (*_FIRST_SIGNS, *_FIRST_WORDS))
    return min((place for place in places if place >= 0), default=len(text))


def first_token_of(answer: str, entries: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The entry of a `logprobs` list with which the answer starts, or an empty one if that cannot be told.

    Ollama, vLLM and SGLang list the thinking's tokens too, so the answer is spelled out from the end.
    """
    wanted, spelled = _letters(answer), ""
    for entry in entries[::-1]:
        spelled = _letters(entry.get("token") or "") + spelled
        if spelled.endswith(wanted):
            return entry
    # Tokens do not always spell their text, as with parts of an emoji. So few of them leave no room for thinking.
    return entries[0] if 0 < len(entries) <= len(answer.encode(errors="replace")) + 1 else {}


def _letters(text: str) -> str:
    """Without spaces, for which tokenizers have marks of their own."""
    return re.sub(r"[\sĠĊ▁]", "", _CONTROL_TOKEN.sub("", text))
