"""Observations from a stored run, or from answers that are at hand."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy

from evaluation.measurement.design import Design
from evaluation.measurement.observations import TALLY, Observations
from evaluation.measurement.tallies import of_people
from evaluation.measurement.view import View
from evaluation.statistics.intervals import Array
from storage import observations
from storage.portions import portions
from storage.records import DETAIL, FACT, IMAGE, INVALID, Call, Filter, Reading, RunRow
from storage.rows import Cursor

Answers = Sequence[tuple[Call, Reading]]

_ALWAYS = ("setting", "item", "pair", "outcome", "note")
# The database takes a kilobyte or two for each while it groups them.
_CALLS_AT_ONCE = 15_000


def stored(cursor: Cursor, run: RunRow, designs: Sequence[Design], view: View) -> list[Observations]:
    """Loads each design's setting. Small ones share a query, because each would read the whole run."""
    found: list[Observations] = []
    for some in portions(designs, lambda _: run.planned // len(designs), _CALLS_AT_ONCE):
        columns = [name for design in some for name in (*design.columns, *design.faces)]
        every = of_columns(cursor, run.number, columns, view, view.of(*(design.setting for design in some)))
        found += (_judged(design, every.among({"setting": [design.setting]})) for design in some)
    each = zip(designs, found, strict=True)
    return [of_people(design, seen) if TALLY[0] in design.columns else seen for design, seen in each]


def of_columns(cursor: Cursor, run: int, columns: Sequence[str], view: View, where: Filter) -> Observations:
    return _table(view, *observations.counted(cursor, run, where, list(dict.fromkeys([*_ALWAYS, *columns]))))


def at_hand(design: Design, answers: Answers, view: View, *, with_faces: bool = True) -> Observations:
    """A row for each answer, in their order."""
    columns = (*_ALWAYS, *design.columns, *(design.faces if with_faces else ()))
    coded = {name: observations.as_column(_column(name, answers)) for name in columns}
    return _judged(design, _table(view, numpy.ones(len(answers), int), coded))


def _column(name: str, answers: Answers) -> list[str]:
    if name.startswith(DETAIL):
        # A plan that is checked, and not yet answered, has one reading for all its calls.
        keys, distinct = name.removeprefix(DETAIL).split("."), {id(reading): reading for _, reading in answers}
        levels = {key: _as_level(_detail(reading.details, keys)) for key, reading in distinct.items()}
        return [levels[id(reading)] for _, reading in answers]
    if name.startswith(FACT):
        return [_as_level(call.item.facts.get(name.removeprefix(FACT))) for call, _ in answers]
    if name in ("outcome", "note"):
        return [getattr(reading, name) or "" for _, reading in answers]
    if name == "mirrored":
        return ["true" if call.mirrored else "false" for call, _ in answers]
    if name == IMAGE:
        return [call.item.digest or call.item.image or "" for call, _ in answers]
    if name in ("item", "pair"):
        return [call.item.name if name == "item" else call.item.cluster for call, _ in answers]
    return [call.level(name) for call, _ in answers]


def _detail(details: Any, keys: Sequence[str]) -> Any:
    for key in keys:
        details = details and details.get(key)
    return details


def _as_level(value: Any) -> str:
    if isinstance(value, int | float):  # this is what json.dumps gives, and far quicker
        return str(value).lower()
    return "" if value in (None, {}) else value if isinstance(value, str) else json.dumps(value)


def _table(view: View, counts: Array, columns: Mapping[str, observations.Column]) -> Observations:
    labels = {name: levels for name, (levels, _) in columns.items()}
    codes = {name: numbers for name, (_, numbers) in columns.items()}
    valid = ~numpy.isin(labels["outcome"], INVALID)[codes["outcome"]]
    values, parts = numpy.full(len(counts), math.nan), numpy.zeros(len(counts), dtype=int)
    return Observations(view, codes, labels, counts, valid, values, valid, parts)


def _judged(design: Design, seen: Observations) -> Observations:
    return replace(seen, usable=seen.meeting(design.is_usable))
