"""Paths into JSON, such as `result.scores.0`, as users write them to say where a reply or a value is."""

from typing import Any


def values_at(document: Any, path: str) -> list[Any]:
    """There are none if the document lacks the path, and several if it repeats a key. A lone dot is the whole.

    An object may be a dict or a tuple of pairs. A key is taken as it is written, or failing that in any letter case.
    """
    if path in ("", "."):
        return [document]
    step, _, rest = path.partition(".")
    if isinstance(document, list):
        is_index = step.isascii() and step.isdigit() and int(step) < len(document)
        return values_at(document[int(step)], rest) if is_index else []
    entries = document.items() if isinstance(document, dict) else document if isinstance(document, tuple) else ()
    pairs = [pair for pair in entries if isinstance(pair, tuple) and len(pair) == 2]
    found = [value for key, value in pairs if key == step]
    found = found or [value for key, value in pairs if str(key).casefold() == step.casefold()]
    return [inner for value in found for inner in values_at(value, rest)]
