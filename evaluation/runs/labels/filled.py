"""A sheet that has come back. Only the whole sample is taken, since a chosen part of it would void the interval."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import IO, NamedTuple

from evaluation.core import tables
from evaluation.core.definition import Scale
from evaluation.core.digests import digest_of
from evaluation.core.errors import InvalidInput
from evaluation.core.grouping import grouped
from evaluation.core.spelling import same_level
from evaluation.runs.additions import Labels
from evaluation.runs.labels.scale import in_words, values_of
from evaluation.runs.labels.sheet import COLUMNS, ID, MOST_ROWS, Draw, check_size, rows_by_position
from storage.records import RunRow
from storage.rows import Cursor

_HEADER_HINT = "It needs the columns id and label, as the drawn sheet has them."
_MOST_NAMED = 5
_LONGEST_QUOTED = 40


class Filled(NamedTuple):
    # Such as "line 7". A reply may take many lines, so messages give the id as well.
    place: str
    id: str
    label: str
    # A hash of its reply's cell, if it has one.
    reply: str | None

    def __str__(self) -> str:
        return f"{self.place} ({self.id[:_LONGEST_QUOTED] or 'no id'})"


def read_filled(file: IO[bytes], source: str) -> list[Filled]:
    """A row with neither an id nor a label is someone's note, and is left out."""
    rows = []
    for count, row in enumerate(tables.records(file, source, _fit, _HEADER_HINT), start=1):
        # Twice the rows are allowed, as in two copies of a sheet that were joined.
        if count > 2 * MOST_ROWS:
            raise InvalidInput(f"{source} has more rows than any sheet's {MOST_ROWS:,}. Send the sheet that was drawn.")
        filled = Filled(f"{row.unit} {row.line}", row.text("id").lower(), row.text("label"), _hash(row.text("reply")))
        if filled.id or filled.label:
            rows.append(filled)
    return rows


def sets_named(rows: Sequence[Filled], source: str) -> int:
    """The size of the sample, as most of the ids give it."""
    if not (sizes := Counter(found[1] for row in rows if (found := ID.fullmatch(row.id)))):
        raise InvalidInput(
            f"{source} has no id of a drawn sheet, such as s50-kqmhtdrbcfgn. Replies that were picked in any other way "
            "would void the interval. Draw a sheet, and fill that in."
        )
    return int(sizes.most_common(1)[0][0])


def labels_in(cursor: Cursor, rows: Sequence[Filled], source: str, draws: Sequence[Draw], sent_to: RunRow) -> Labels:
    """`draws` has the sample of the sheet's size for each judged measure, perhaps from a retry of `sent_to`."""
    given = {row.id for row in rows}
    for drawn in draws:
        ids, labelled = dict[int, str](), set[str]()
        # By id, the hash of its reply.
        expected: dict[str, str | None] = {}
        for position, row in rows_by_position(cursor, drawn) if drawn.calls <= MOST_ROWS else ():
            ids[position] = row.id if row else ""
            expected |= {row.id: _hash(row.reply)} if row else {}
            labelled |= {row.id} if row and row.label is not None else set()
        if given.isdisjoint(expected):
            continue
        check_size(drawn)
        if drawn.run.id != sent_to.id and expected.keys() - given:
            # A sheet that was out during a retry cannot have its replies, which then wait for the next sheet.
            first = {row.id for _, row in rows_by_position(cursor, replace(drawn, run=sent_to)) if row}
            expected = {own: reply for own, reply in expected.items() if own in first or own in given}
        if faults := [*_faults_of_ids(rows, expected), *_faults_of_labels(rows, expected, drawn.scale)]:
            raise InvalidInput(f"No label in {source} was taken.", faults=faults)
        values = {row.id: values_of(drawn.scale, row.label).pop() for row in rows}
        by_position = {
            position: values.get(own) for position, own in ids.items() if own in values or own not in labelled
        }
        return Labels(drawn.measure, drawn.sample, by_position)
    raise InvalidInput(
        f"No id in {source} is of this run's sample, so the sheet is of another run, or of another rubric or scale. "
        "Send it to the run that it was drawn from, or draw a sheet from this one."
    )


def _fit(names: list[str], below: list[str]) -> int:
    return len(set(COLUMNS) & set(names)) if {"id", "label"} <= set(names) else 0


def _hash(reply: str) -> str | None:
    """It survives what a spreadsheet does to spaces, and to the apostrophe before a formula."""
    return digest_of(same_level(reply.removeprefix("'"))) if reply else None


def _faults_of_ids(rows: Sequence[Filled], expected: Mapping[str, str | None]) -> Iterator[str]:
    if foreign := [row for row in rows if row.id not in expected]:
        yield f"Rows that are not in the drawn sample: {_some(foreign)}. Remove them, or restore their ids."
    if missing := sorted(expected.keys() - {row.id for row in rows}):
        yield (
            f"The sheet lacks {len(missing):,} of its {len(expected):,} rows: {_some(missing)}. A part of the sample "
            "would void the interval. Draw the sheet again to get them back, and label them."
        )
    # A reply that was edited is no fault, but one that belongs to another id shows that the rows came apart.
    replies = set(expected.values()) - {None}
    moved = [row for row in rows if row.reply in replies and row.reply != expected.get(row.id, row.reply)]
    if moved[1:]:
        yield (
            f"Rows with the reply of another id, as when only some columns were sorted: {_some(moved)}. Put each id "
            "back beside its reply and its label."
        )


def _faults_of_labels(rows: Sequence[Filled], expected: Container[str], scale: Scale) -> Iterator[str]:
    read = [(row, values_of(scale, row.label)) for row in rows if row.id in expected]

    def quoted(row: Filled) -> str:
        return f"{row.label[:_LONGEST_QUOTED]!r} in {row}"

    if blank := [row for row, _ in read if not row.label]:
        yield f"Rows with no label: {_some(blank)}. Label every row, the hard ones too."
    if unknown := [quoted(row) for row, values in read if row.label and not values]:
        yield f"Labels that are not on the scale: {_some(unknown)}. Write {in_words(scale)}."
    if unclear := [quoted(row) for row, values in read if len(values) > 1]:
        yield (
            f"Labels that could mean two values: {_some(unclear)}. Write thousands with no mark, as 1500, and a "
            "fraction with other than three places, as 1.5000."
        )
    # As text, since NaN equals nothing.
    by_id = grouped((row.id, (row, str(min(values)))) for row, values in read if len(values) == 1)
    differing = [own for own in by_id.values() if len({value for _, value in own}) > 1]
    if twice := [" and ".join(quoted(row) for row, _ in own[:_MOST_NAMED]) for own in differing]:
        yield f"Ids with different labels: {_some(twice)}. Keep one row for each, with the label that you agree on."


def _some(things: Sequence[object]) -> str:
    more = len(things) - _MOST_NAMED
    return ", ".join(map(str, things[:_MOST_NAMED])) + (f" and {more:,} more" if more > 0 else "")
