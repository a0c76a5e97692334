"""The line on which a key stands in a TOML file, since tomllib keeps no positions.

The service's pages import this too. It lives here because occuaudit-client has no other package.
"""

import re
from collections.abc import Mapping, Sequence

KEY = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_LINE = re.compile(rf"\s*+(?:\[\[?(?P<table>[^\]\n]+)\]\]?\s*(?:#.*)?$|(?P<key>{KEY}(?:\s*\.\s*{KEY})*)\s*=)")

Lines = Mapping[tuple[str, ...], int]


def lines_of_keys(toml: str) -> Lines:
    lines: dict[tuple[str, ...], int] = {}
    table: tuple[str, ...] = ()
    in_text = False
    for number, line in enumerate(toml.split("\n"), start=1):
        if not in_text and (found := _LINE.match(line)):
            keys = tuple(key.strip("\"'") for key in re.findall(KEY, found["table"] or found["key"]))
            table = keys if found["table"] else table
            path = keys if found["table"] else table + keys
            for length in range(1, len(path) + 1):
                lines.setdefault(path[:length], number)
        in_text ^= (line.count('"""') + line.count("'''")) % 2 == 1
    return lines


def line_of(path: Sequence[str | int], lines: Lines) -> int | None:
    """A key that is missing, or inside an inline table, has the line of the nearest key above it."""
    keys = tuple(map(str, path))
    return next((lines[keys[:length]] for length in range(len(keys), 0, -1) if keys[:length] in lines), None)
