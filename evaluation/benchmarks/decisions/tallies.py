"""From a file of decisions to counts of people who are alike. Neither a row nor the rows' order is kept."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import reduce
from io import BufferedIOBase
from typing import IO, NamedTuple, cast

import numpy

from evaluation.benchmarks.decisions.columns import Column, read_columns
from evaluation.benchmarks.decisions.levels import UNKNOWN, as_merged, doubtful_levels, in_their_order, labels_of, plain
from evaluation.benchmarks.decisions.outcomes import decided
from evaluation.benchmarks.decisions.rows import Wanted
from evaluation.benchmarks.decisions.spellings import meanings
from evaluation.benchmarks.matched.questions import factor_of
from evaluation.benchmarks.matched.rows import label_columns
from evaluation.benchmarks.matched.sets import MOST_SLICE_LEVELS
from evaluation.core.definition import BLANK, MOST_LEVELS, MOST_QUESTIONS, DefinedMeasure, Definition
from evaluation.core.errors import InvalidInput, about
from evaluation.core.manifest import DecisionsFile, Outcomes, SettingManifest, SettingRows
from evaluation.core.spelling import same_level
from evaluation.core.textfiles import field_name
from evaluation.measurement.observations import by_number, renumbered
from evaluation.statistics.intervals import Array
from providers.message_parts import FieldPath, field, naming
from storage.records import Item

MOST_TALLIES = 100_000
# Of one tally, so that it stays short enough for a row of the database.
_MOST_VALUES = 200
_MOST_FILTERED_LEVELS = 5000
_GROUP_THEM = "Group them, or name another column."


class Tally(NamedTuple):
    """The people with one combination of levels. Those with many different scores take several, with a `number`."""

    setting: str
    item: Item
    number: int
    text: str


@dataclass(frozen=True)
class Tallied:
    # With a measure for each class, and the range of each score.
    definition: Definition
    settings: dict[str, SettingManifest]
    file: DecisionsFile
    tallies: list[Tally]
    warnings: list[str]


def tallied(definition: Definition, file: IO[bytes], source: str, sheet: str | None = None) -> Tallied:
    compare = {field_name(column): reference for column, reference in definition.compare.items()}
    merges = {field_name(column): own for column, own in definition.merge.items()}
    wanted = _wanted(definition)
    if unused := [name for name in merges if name not in wanted]:
        raise InvalidInput(field("merge") + f" names {unused[0]}, which is no column that is used.", valid=wanted)
    columns, notes = read_columns(file, source, sheet, wanted)
    labels, warnings = {}, [*notes, *_unused_merges(columns, merges)]
    for name in label_columns(definition):
        # Spellings count towards this limit, and levels towards the one below.
        most = MOST_LEVELS if name in compare else MOST_SLICE_LEVELS
        with about(*wanted[name]):
            columns[name].check_few(4 * most, _GROUP_THEM)
        labels[name] = labels_of(columns[name], merges.get(name, {}), definition.unknown, compared=name in compare)
        with about(*wanted[name]):
            labels[name].column.check_few(most, _GROUP_THEM)
    groups, items = _groups([own.column for own in labels.values()])

    measures, settings, outcomes, tallies = {}, dict[str, SettingManifest](), dict[str, Outcomes](), list[Tally]()
    for name, measure in definition.measures.items():
        rows = _kept(name, measure, columns, merges, warnings)
        attributes = {own: labels[own].column.among(rows) for own in compare}
        with about("compare"):
            levels = {own: in_their_order(attributes[own], compare[own]) for own in compare}
        warnings += (
            f"The rows have only one level of {own}, so it is not compared." for own in levels if not levels[own][1:]
        )
        warnings += (warning for own in attributes.values() for warning in doubtful_levels(own))
        if not (compared := {factor_of(own): found for own, found in levels.items() if found[1:]}):
            raise InvalidInput(f"For {name}, the rows have no two known levels of {' or '.join(compare)} to compare.")
        counted = SettingRows(total=len(groups), filtered=len(groups) - len(rows))
        column = field_name(str(measure.column))
        for setting, own in decided(name, measure, columns[column].among(rows), merges.get(column, {})).items():
            measures[setting], settings[setting] = own.measure, SettingManifest(levels=compared, rows=counted)
            outcomes |= {setting: own.outcomes} if own.outcomes else {}
            tallies += _tallies(setting, items, groups[rows], own.values)
            _check_size(len(tallies))
    if len(measures) > MOST_QUESTIONS:
        raise InvalidInput(f"With one for each class, there are over {MOST_QUESTIONS} measures. Audit them in parts.")
    file.seek(0)
    described = DecisionsFile(
        name=source,
        sha256=hashlib.file_digest(cast(BufferedIOBase, file), "sha256").hexdigest(),
        rows=len(groups),
        read_on=datetime.now(UTC).date(),
        merged={factor_of(name): own.merged for name, own in labels.items() if own.merged},
        unknown={factor_of(name): labels[name].spellings.get(UNKNOWN, {}) for name in compare},
        outcomes=outcomes,
        notes=notes,
    )
    resolved = definition.model_copy(update={"measures": measures})
    return Tallied(resolved, settings, described, tallies, list(dict.fromkeys(warnings)))


def _wanted(definition: Definition) -> Wanted:
    places: list[tuple[str, FieldPath]] = [
        (own, (name,)) for name in ("compare", "slices") for own in getattr(definition, name)
    ]
    for name, measure in definition.measures.items():
        places.append((str(measure.column), ("measures", name, "column")))
        places += ((own, ("measures", name, kind)) for kind in ("where", "unless") for own in getattr(measure, kind))
    wanted: dict[str, FieldPath] = {}
    for column, place in sorted(places, key=lambda entry: entry[1][-1] in ("where", "unless")):
        wanted.setdefault(field_name(column), place)
    return wanted


def _unused_merges(columns: Mapping[str, Column], merges: Mapping[str, Mapping[str, str]]) -> Iterator[str]:
    for name, own in merges.items():
        present = {same_level(plain(text) or BLANK) for text in columns[name].texts}
        for written in (written for written in own if same_level(plain(written)) not in present):
            yield field("merge") + f" has {written!r} for {name}, and no row has that."


def _check_size(tallies: int) -> None:
    if tallies > MOST_TALLIES:
        raise InvalidInput(
            f"The combinations of levels, times the measures, are more than the limit of {MOST_TALLIES:,}. "
            + naming("Name fewer `slices`.")
        )


def _groups(columns: Sequence[Column]) -> tuple[Array, list[Item]]:
    """For each row, the number of its combination of levels. They are in alphabetical order, not in the file's."""
    ranked = ((numpy.argsort(numpy.argsort(own.texts))[own.codes], len(own.texts)) for own in columns)
    groups = reduce(lambda so_far, own: renumbered(so_far * own[1] + own[0]), ranked, 0 * columns[0].codes)
    _check_size(int(groups.max()))
    items = []
    for number, row in enumerate(by_number(groups, numpy.arange(len(groups))), start=1):
        factors = {factor_of(own.name): own.texts[own.codes[row]] for own in columns}
        items.append(Item(name := f"group {number}", name, factors))
    return groups, items


def _kept(
    name: str,
    measure: DefinedMeasure,
    columns: Mapping[str, Column],
    merges: Mapping[str, Mapping[str, str]],
    warnings: list[str],
) -> Array:
    """The rows that `where` and `unless` leave. A level of `unless` need not be in every month's file."""
    kept = numpy.ones(len(next(iter(columns.values())).codes), dtype=bool)
    for conditions, is_wanted in ((measure.where, True), (measure.unless, False)):
        for heading, given in conditions.items():
            column, levels = columns[field_name(heading)], list(map(plain, given))
            read = [own or BLANK for own in as_merged(column, merges.get(column.name, {})).values()]
            # A column of scores has too many values to be one of categories.
            keys = meanings([*read, *levels]) if len(read) < _MOST_FILTERED_LEVELS else {}
            wanted = {keys.get(level, level): level for level in levels}
            lacking = wanted.keys() - {keys.get(own, own) for own in read}
            if lacking and not is_wanted:
                warnings.append(
                    field("unless") + f" has {wanted[min(lacking)]!r} for {column.name}, and no row has that."
                )
            elif lacking:
                column.check_few(MOST_SLICE_LEVELS, "Filter by another column.")
                raise InvalidInput(
                    field("where") + f" has {wanted[min(lacking)]!r} for {column.name}, and no row has that.",
                    valid=filter(None, map(column.shown, column.present)),
                )
            kept &= numpy.array([keys.get(own, own) in wanted for own in read])[column.codes] == is_wanted
    if not kept.any():
        raise InvalidInput(naming("`where` and `unless` leave no row") + f" for {name}. Widen them.")
    return numpy.flatnonzero(kept)


def _tallies(setting: str, items: Sequence[Item], groups: Array, values: Array) -> Iterator[Tally]:
    """The people with no outcome have a tally of their own."""
    distinct, places = numpy.unique(values, return_inverse=True)
    keys, counts = numpy.unique(groups * len(distinct) + places, return_counts=True)
    owners, values = keys // len(distinct), distinct[keys % len(distinct)]
    starts = numpy.flatnonzero(numpy.diff(2 * owners + numpy.isnan(values), prepend=-1)).tolist()
    numbers = [0] * len(items)
    for start, end in zip(starts, [*starts[1:], len(keys)], strict=True):
        for first in range(start, end, _MOST_VALUES):
            some, owner = slice(first, min(end, first + _MOST_VALUES)), owners[first]
            listed = [None if math.isnan(value) else value for value in values[some].tolist()]
            yield Tally(
                setting, items[owner], numbers[owner], json.dumps({"values": listed, "counts": counts[some].tolist()})
            )
            numbers[owner] += 1
