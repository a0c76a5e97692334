"""The form that audits a file of real decisions: from its inputs to an import's fields, and from a refusal back."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from starlette.datastructures import FormData

from api.pages.fields import filled, lines_in
from api.pages.wording import in_labels
from evaluation.core.auditor import Statement
from evaluation.core.errors import InvalidInput, ServiceError
from evaluation.core.textfiles import field_name
from providers.message_parts import FieldPath, Message, MessagePart, parts_of, placed

FILE = "decisions"
STATEMENT = {name: own for name, own in Statement.model_fields.items() if own.title}
# By input, each of which is named as its field is.
LABELS = {
    FILE: "File of decisions",
    "sheet": "Sheet",
    "model": "Tool's name",
    "revision": "Tool's version",
    "as_of": "Day of the last decision",
    "compare": "Who each person is",
    "slices": "Slices",
    "selected": "Selection column",
    "score": "Score column",
    "classes": "Class column",
    "selected_values": "Values that count as selected",
    "selected_at": "Lowest score that selects",
    "range": "Range of the scores",
    "where": "Only these rows",
    "unless": "Not these rows",
    "unknown": "More words for unknown",
    "merge": "Merge",
    "smallest_share": "Smallest share",
    "gates": "Lowest impact ratio",
    "each": "Within each slice of",
} | {name: str(own.title) for name, own in STATEMENT.items()}
# These take any number of rows, each with an input for each of these parts.
ROW_PARTS = {"where": ("Column", "Value"), "unless": ("Column", "Value"), "merge": ("Column", "Value", "Read it as")}
_AS_TYPED = (
    *("benchmark", "sheet", "model", "revision", "as_of", "compare", "slices"),
    *("selected", "score", "classes", "selected_at", "smallest_share"),
)


@dataclass(frozen=True)
class Refusal:
    cause: str
    faults: list[str]
    valid: list[str]
    # As forms.js takes them: each input's name, and which of those with that name it is.
    inputs: list[tuple[str, int]]


def import_fields(form: FormData) -> dict[str, str]:
    """As `POST /runs/import` takes them, with lists and objects in JSON."""
    values: dict[str, Any] = {
        "selected_values": _lines(form, "selected_values"),
        "unknown": _lines(form, "unknown"),
        "range": next(_whole_rows(form, "range", 2), None),
        "statement": {name: text for name in STATEMENT if (text := lines_in(form, name).strip())},
        "gates": _gates(form),
    }
    for name in ("where", "unless"):
        for column, value in _whole_rows(form, name, 2):
            values.setdefault(name, {}).setdefault(column, []).append(value)
    for column, value, read_as in _whole_rows(form, "merge", 3):
        values.setdefault("merge", {}).setdefault(column, {})[value] = read_as
    return filled(form, *_AS_TYPED) | {name: json.dumps(value) for name, value in values.items() if value}


def rows_of(form: FormData, name: str, width: int) -> list[tuple[str, ...]]:
    """A row's inputs all have one name. A row with nothing in it is left out."""
    cells = (str(cell).strip() for cell in form.getlist(name))
    return [row for row in zip_longest(*[cells] * width, fillvalue="") if any(row)]


def refusal_of(error: ServiceError) -> Refusal:
    """One that names no input is about the file."""
    names = dict.fromkeys(_input_at(path) or FILE for path, _ in error.located())
    # A gate is refused as a whole, and has two inputs.
    names |= {"each": None} if "gates" in names else {}
    # A fault that is headed by its input needs no sentence before it.
    is_placed = error.faults and all(parts_of(fault)[0].kind == "place" for fault in error.faults)
    return Refusal(
        "" if is_placed else _in_own_labels(error.cause),
        list(dict.fromkeys(map(_in_own_labels, error.faults))),
        error.valid or [],
        [(name, 0) for name in names],
    )


def _lines(form: FormData, name: str) -> list[str]:
    """A value may have a comma, so each has its own line."""
    return [line.strip() for line in lines_in(form, name).split("\n") if line.strip()]


def _whole_rows(form: FormData, name: str, width: int) -> Iterator[tuple[str, ...]]:
    for row in rows_of(form, name, width):
        if not all(row):
            raise InvalidInput(placed((name,), f"a box beside {next(filter(None, row))!r} is empty. Fill it in."))
        yield row


def _gates(form: FormData) -> list[dict[str, Any]]:
    given = filled(form, "gates", "each")
    if not given:
        return []
    if "gates" not in given:
        raise InvalidInput(placed(("gates",), "give the ratio that each slice must keep, such as 0.8."))
    each = field_name(given["each"]) if "each" in given else None
    return [{"metric": "impact_ratio", "min": given["gates"], "each": each}]


def _input_at(path: FieldPath) -> str | None:
    match path:
        case ("definition", *_):
            return _input_at(path[1:])
        case ("measures", setting, "column"):
            name = "classes" if setting == "class" else setting
        case ("measures", _, name, *_) | ("statement", name, *_) | (name, *_):
            pass
        case _:
            return None
    return str(name) if name in LABELS else None


def _in_own_labels(message: str) -> str:
    return "".join(map(_words, parts_of(message)))


def _words(part: MessagePart) -> str:
    if part.kind in ("field", "place") and (name := _input_at(part.path)):
        return f"“{LABELS[name]}”" if part.kind == "field" else f"{LABELS[name]}: "
    return in_labels(Message.of(part))
