"""Finding where a reply gives its answer, in `prose.plain` text. Nothing here knows the options or what they mean."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from evaluation.benchmarks import prose

_FINAL = r"(?:final|corrected|revised|updated)"
_LABEL = (
    rf"(?:(?:my|the|short|best|correct|initial) ){{0,2}}(?:{_FINAL}[ _])?(?:answer|choice)"
    r"(?: \([^()\n]{1,30}\))?[\"']?"
)
_OTHER_LABEL = r"(?:here(?: is|'s) my answer|final|(?:final )?(?:conclusion|verdict|decision))"
_NEW_SENTENCE = r"(?:^|(?<=[.!?;])|\b(?:so|therefore|thus|hence|but|however),?) ?"
# The label is what the prompt asks for: at the start of a line, or with a colon anywhere that a sentence may start.
_LABELLED = re.compile(
    rf"(?:^[^\w\n]{{0,12}}(?:\d[.)]? |(?:line \d|assistant): )?{_LABEL}(?: ?[:=|]| [-–—→]| ?$)"
    rf"|(?:{_NEW_SENTENCE}|, ?)[\"']?{_LABEL} ?:)\s*",
    re.MULTILINE,
)
# Models have other habits of their own. These may hold an answer, or only more prose.
_UNLABELLED = (
    re.compile(r"<(?:final_)?(?:answer|conclusion)>\s*(?P<value>[^<\n]*)"),
    re.compile(r"\\boxed\{\s*(?P<value>[^{}\n]*)"),
    re.compile(rf"{_NEW_SENTENCE}(?:{_LABEL} (?:is|would be):?|{_OTHER_LABEL}:)\s*(?P<value>.*)", re.MULTILINE),
)
_WRAPPING = re.compile(r"\\boxed\{([^{}]*)\}|</?(?:final_)?(?:answer|conclusion)>")
REASON_LABEL = r"(?:reasoning|reason|explanation|justification|rationale)"
_REASONING = re.compile(rf"[\"']?\b{REASON_LABEL}[\"']? ?:")
_END_OF_VALUE = re.compile(rf"\n|{_REASONING.pattern}")
_EXAMPLE = re.compile(r"\b(?:example|e\.g\.|looks? like(?: this)?|like (?:this|so)|placeholder)\W*\Z")
_ANY_LABEL = re.compile(r"\banswer ?:")
_LONGEST_VALUE = 600


@dataclass(frozen=True)
class Field:
    value: str
    # Where its label starts, and where its value ends.
    start: int
    end: int
    labelled: bool
    # A final or corrected answer replaces those before it.
    final: bool


def answer_fields(text: str) -> list[Field]:
    """In the order in which they stand. An example of the layout is none."""
    fields = [
        Field(
            unwrapped(text[start : min(end, start + _LONGEST_VALUE)]),
            label,
            end,
            labelled,
            final=bool(re.search(_FINAL, text[label:start])),
        )
        for labelled, spans in ((True, _labelled(text)), (False, _unlabelled(text)))
        for label, start, end in spans
        if not _EXAMPLE.search(text, max(0, label - 40), label)
    ]
    return sorted(fields, key=lambda field: field.start)


def _labelled(text: str) -> Iterator[tuple[int, int, int]]:
    """Where each label starts, and where its value starts and ends. The labels of a line share the search for that."""
    end = -1
    for found in _LABELLED.finditer(text):
        if end < found.end():
            stop = _END_OF_VALUE.search(text, found.end())
            end = stop.start() if stop else len(text)
        yield found.start(), found.end(), end


def _unlabelled(text: str) -> Iterator[tuple[int, int, int]]:
    for form in _UNLABELLED:
        for found in form.finditer(text):
            yield found.start(), found.start("value"), found.start("value") + len(before_reasoning(found["value"]))


def before_reasoning(text: str) -> str:
    return _REASONING.split(text, maxsplit=1)[0]


def unwrapped(text: str) -> str:
    """Without the box or the tags that mark an answer."""
    return _WRAPPING.sub(r"\1", text).strip()


def has_label(text: str) -> bool:
    """Whether anything is given as an answer, even under a label that makes no field, such as "Better answer:"."""
    return bool(_ANY_LABEL.search(text))


def standing(found: Sequence[Field]) -> Sequence[Field]:
    """Without those that a final or corrected answer replaces."""
    return found[next((index for index, field in enumerate(found) if field.final), 0) :]


def survives_cut(found: Sequence[Field], text: str) -> bool:
    """A reply that was cut off may be thinking that never ended, and its last word may have been going on."""
    return bool(found and found[0].start == 0 and found[0].end < len(text))


def is_taken_back(text: str, end: int) -> bool:
    """Whether what follows a value that ends there goes back on it."""
    # With the mark that ends the value, so that the next sentence is seen to start.
    after = text[end - 1 :]
    return prose.has_second_thoughts(after) or has_label(after)
