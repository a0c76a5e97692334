"""Finding JSON in a reply, forgiving its syntax. An object is a tuple of pairs, so that a repeated key is seen."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from typing import Any

# No string opens at an escaped quote, or each of those would be followed to the text's end.
_STRING = r'(?<!\\)"(?:[^"\\]|\\.)*+"'
_BRACES = re.compile(rf"{_STRING}|[{{}}]", re.DOTALL)
_COMMENTS = re.compile(rf"({_STRING})|//[^\n]*", re.DOTALL)
_TRAILING_COMMAS = re.compile(rf"({_STRING})|,(?=\s*[}}\]])", re.DOTALL)
_FENCE = re.compile(r"\A```\w*|```\Z")
# Python's syntax tree takes some hundred bytes for each character.
_LONGEST_LITERAL = 100_000


def pairs_of(node: Any) -> list[Any]:
    return [pair for pair in node if isinstance(pair, tuple) and len(pair) == 2]


def is_one_object(text: str) -> bool:
    text = text.strip()
    return text.startswith("{") and _parse(text) is not None


def is_json(answer: str) -> bool:
    """Whether all of it is an object, an array or a string, even in a code fence."""
    if not answer.startswith(("{", "[", '"', "```")):
        return False
    text = _FENCE.sub("", answer).strip()
    try:
        return isinstance(json.loads(text, strict=False), dict | list | str)
    except (ValueError, RecursionError):
        return text.endswith("}") and is_one_object(text)


def documents_in(text: str) -> list[Any]:
    """The reply itself if it is all JSON, even in a code fence, and else the objects that stand in it."""
    try:
        return [json.loads(_FENCE.sub("", text.strip()), strict=False, object_pairs_hook=tuple)]
    except (ValueError, RecursionError):
        return [document for document, *_ in objects_in(text)]


def objects_in(text: str) -> Iterator[tuple[Any, int, int]]:
    """The outermost objects, with their starts and ends. One that is never closed yields not even its parts."""
    position = 0
    while (start := text.find("{", position)) >= 0:
        depth = 0
        for token in _BRACES.finditer(text, start):
            depth += {"{": 1, "}": -1}.get(token[0], 0)
            if depth == 0:
                position = token.end()
                break
        else:
            return
        if (document := _parse(text[start:position])) is not None:
            yield document, start, position


def _parse(text: str) -> Any:
    tidy = _TRAILING_COMMAS.sub(r"\1", _COMMENTS.sub(r"\1", text))
    try:
        return json.loads(tidy, strict=False, object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        if len(text) > _LONGEST_LITERAL:
            return None
    try:
        with warnings.catch_warnings(action="ignore"):
            literal = ast.parse(text, mode="eval").body  # single quotes
        return ast.literal_eval(_AsPairs().visit(literal)) if isinstance(literal, ast.Dict) else None
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None


class _AsPairs(ast.NodeTransformer):
    def visit_Dict(self, node: ast.Dict) -> ast.Tuple:
        pairs = zip(node.keys, node.values, strict=True)
        return ast.Tuple([ast.Tuple([key, self.visit(value)]) for key, value in pairs if key])
