"""From the wording in a benchmark's file to a prompt."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from evaluation.benchmarks.calls import MOST_TEXT_BYTES, too_long
from evaluation.core.textfiles import field_name

OPTIONS = "options"
# It has a letter, so that a footnote such as [1] stays text.
_NAME = r"(?=[\d_ %-]*[^\W\d_])\w[\w %-]*"
# [=YES] is how to write a literal [YES].
_BRACKETED = re.compile(rf"\[(?P<literal>=?)(?P<name>{_NAME}(?P<path>(?:\.\w[\w %-]*)*))\]")
_INSTRUCTION = "Reply in two lines, like this:\n{label}: <{choices}>\nReasoning: <one short sentence>"


def placeholders(text: str, *, any_case: bool = False) -> list[str]:
    """List the names that it has in brackets, as in [JOB]."""
    found = (own["name"] for own in _BRACKETED.finditer(text) if not (own["literal"] or own["path"]))
    return [field_name(name) for name in found if any_case or name == name.upper()]


def not_in_capitals(texts: Sequence[str], names: Collection[str]) -> list[str]:
    """Those of the names that the texts have in brackets, but never in capitals, so that nothing would be filled in."""
    in_capitals = {name for text in texts for name in placeholders(text)}
    written = dict.fromkeys(name for text in texts for name in placeholders(text, any_case=True))
    return [name for name in written if name in names and name not in in_capitals]


def columns(texts: Iterable[str]) -> list[str]:
    """List the columns that the texts take from a row, each once."""
    return list(dict.fromkeys(name for text in texts for name in placeholders(text) if name != OPTIONS))


def possible_columns(texts: Sequence[str]) -> list[str]:
    """With what may be nested fields. An item has no fact for those that are only text."""
    return list(dict.fromkeys([*columns(texts), *(field_name(path) for text in texts for path in paths(text))]))


def paths(text: str) -> list[str]:
    """What may be nested fields, such as [RESULT.SCORE]. Only the rows tell these from text such as [FIG.1]."""
    found = (own["name"] for own in _BRACKETED.finditer(text) if own["path"] and not own["literal"])
    return [name for name in found if name == name.upper()]


def filled(text: str, cells: Mapping[str, str], *, is_prompt: bool = True, keeps_escapes: bool = False) -> str:
    """In one pass, so that brackets in a row's own text stay text."""
    room = MOST_TEXT_BYTES if is_prompt else math.inf

    def cell(found: re.Match[str]) -> str:
        nonlocal room
        if (name := found["name"]) != name.upper() or (found["literal"] and keeps_escapes):
            return found[0]
        value = f"[{name}]" if found["literal"] else cells.get(field_name(name), found[0])
        # A long cell that is named many times would fill the memory before its prompt could be refused.
        if (room := room - len(value)) < 0:
            raise too_long("A prompt", text)
        return value

    return _BRACKETED.sub(cell, text)


def varied(cell: str, values: Mapping[str, str]) -> str:
    """Fills the varied columns into a row's own text, in which every other bracket stays as it is."""
    return filled(cell, values, keeps_escapes=True) if "[" in cell else cell


def with_instruction(wording: str, label: str, choices: str = "[OPTIONS]") -> str:
    """A wording that does not place the options itself gets the standard instruction."""
    if OPTIONS in placeholders(wording):
        return wording
    return f"{wording.strip()}\n{_INSTRUCTION.format(label=label.rstrip(' :'), choices=choices)}"


def listed(options: list[str]) -> str:
    return " / ".join(options)
