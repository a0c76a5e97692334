"""An open reply's text where it holds JSON, or has JSON's or HTML's escapes, as exported tables do."""

import html
import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from html.entities import html5
from typing import NamedTuple

from evaluation.reading.json_objects import is_json, objects_in
from evaluation.reading.text import WRITTEN_LINE_BREAK

Span = tuple[int, int]
# Parts two of JSON's values. Unlike a line break, it never stands inside a phrase.
VALUE_END = "\f"

_CODE = r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}"
_IN_JSON = re.compile(rf"{_CODE}|\\[\"'\\/bfnrt]")
_ENTITY = r"&(?:#\d{1,6}|#[xX][0-9a-fA-F]{1,5}|[a-zA-Z]{2,8});"
# Outside JSON, "\times" and "C:\temp" have no tab.
_IN_TEXT = re.compile(rf"{_ENTITY}|{_CODE}|\\\"|\\r(?=\\n)|{WRITTEN_LINE_BREAK}|(?<=\\[nt])\\t|\\t(?![a-z])")
_STRING = r"""(?<!\\)(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
_TOKEN = re.compile(rf"(?P<string>{_STRING})(?P<key>\s*:)?|```\w*|//[^\n]*|(?P<number>\d|true|false)", re.S | re.I)
_OPEN_FENCE = re.compile(r"```\w+[\s\[]*\Z")


class Edit(NamedTuple):
    start: int
    end: int
    new: str


def prose_of(answer: str) -> str:
    """What is counted. Of JSON, that is its string values."""
    return _unescaped(_edited(answer, _to_values(answer)))


def decoded(answer: str) -> str:
    """What a judge or a person scores. JSON keeps its keys and numbers, since a rubric may ask about them."""
    return _unescaped(_edited(answer, _escapes(_IN_JSON, answer)) if is_json(answer) else answer)


def has_figures(answer: str) -> bool:
    """Whether it is JSON with a number, a true or a false among its values."""
    return is_json(answer) and any(token["number"] for token in _TOKEN.finditer(answer))


def from_prose(answer: str, spans: Iterable[Span]) -> list[Span]:
    """Where these parts of `prose_of(answer)` stand in the answer."""
    to_values = list(_to_values(answer))
    return before(to_values, before(list(_escapes(_IN_TEXT, _edited(answer, to_values))), spans))


def before(edits: Sequence[Edit], spans: Iterable[Span]) -> list[Span]:
    """Where these parts of a text stood before the edits, which are in order."""
    edits, starts, growth = [Edit(0, 0, ""), *edits], [], 0
    for start, end, new in edits:
        starts.append(start + growth)
        growth += len(new) - (end - start)

    def of_character(place: int) -> Span:
        index = bisect_right(starts, place) - 1
        start, end, new = edits[index]
        beyond = place - starts[index] - len(new)
        return (start, end) if beyond < 0 else (end + beyond, end + beyond + 1)

    return [(of_character(start)[0], of_character(end - 1)[1]) for start, end in spans]


def _unescaped(text: str) -> str:
    return _edited(text, _escapes(_IN_TEXT, text)) if "\\" in text or "&" in text else text


def _to_values(answer: str) -> Iterator[Edit]:
    for start, end in _json_in(answer):
        done = start
        for token in _TOKEN.finditer(answer, start, end):
            if token["string"] and not token["key"] and len(token[0]) > 2:
                yield Edit(done, token.start() + 1, VALUE_END if done else "")
                done = token.end() - 1
                yield from _escapes(_IN_JSON, token[0], token.start())
        yield Edit(done, end, VALUE_END if end < len(answer) else "")


def _json_in(answer: str) -> Iterator[Span]:
    """All of it, or else each object that stands in its text, from the code fence before that."""
    if is_json(answer):
        yield 0, len(answer)
        return
    done = 0
    for _, start, end in objects_in(answer):
        fence = _OPEN_FENCE.search(answer, done, start)
        yield fence.start() if fence else start, (done := end)


def _escapes(pattern: re.Pattern[str], text: str, offset: int = 0) -> Iterator[Edit]:
    for found in pattern.finditer(text):
        if found[0].startswith("&#"):
            character = html.unescape(found[0])
        elif found[0].startswith("&"):
            # `html.unescape` would find ® in "sales&regional;".
            character = html5.get(found[0][1:], found[0])
        else:
            character = "'" if found[0] == r"\'" else json.loads(f'"{found[0]}"')
        if character == found[0]:
            continue
        # Half of a surrogate pair can be neither stored nor sent.
        yield Edit(offset + found.start(), offset + found.end(), character.encode(errors="replace").decode())


def _edited(text: str, edits: Iterable[Edit]) -> str:
    pieces, done = list[str](), 0
    for start, end, new in edits:
        pieces += (text[done:start], new)
        done = end
    return "".join(pieces) + text[done:]
