"""A sheet follows from its run, its measure and its size, so nothing about one is stored until it comes back."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import BaseModel, Field

from evaluation.benchmarks import second_calls
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.definition import DefinedMeasure
from evaluation.core.digests import digest_of, text_hash
from evaluation.core.errors import Conflict, InvalidInput, unknown
from evaluation.core.labelled_sets import drawn_sets
from evaluation.core.manifest import LabelSample
from evaluation.core.run import Status, stored_manifest
from evaluation.reports.formats import csv_text
from evaluation.runs.labels.scale import as_label, in_words
from evaluation.runs.second_plan import sets_in_order
from providers.message_parts import naming
from storage import plans, results
from storage.records import LABEL, UNSEEN, Call, Filter, Role, RunRow
from storage.rows import Cursor

COLUMNS = ("id", "reply", "label")
USUAL_SETS, FEWEST_SETS = 50, 10
MOST_ROWS, MOST_CHARACTERS = 10_000, 20_000_000
# The number of sets that were drawn, and letters that no spreadsheet takes for a number, a date or a word.
ID = re.compile(r"s([1-9][0-9]{0,6})-[a-z]+")
_LETTERS, _ID_LETTERS = str.maketrans("0123456789abcdef", "bcdfghjkmnpqrstv"), 12
# Excel spills a cell of over 32,767 UTF-16 units into the rows below it.
_LONGEST_CELL_BYTES = 2 * 32_000
_CUT = " [The rest is too long for a spreadsheet.]"
_CONTROL_CODES = re.compile(r"[\x00-\x08\x0b-\x1f]")
_FEWER = naming(" Draw fewer `sets`.")


class SheetRow(BaseModel):
    id: str
    reply: str = Field(description="Masked, as the judge saw it.")
    label: str | int | float | None = Field(description="The one that the run has already, if any.")


class LabelSheet(BaseModel):
    measure: str
    rubric: str
    scale: str = Field(description="What a label may be, in words.")
    sets: int
    of: int = Field(description="The sets that they were drawn from.")
    rows: list[SheetRow]

    def as_csv(self) -> bytes:
        # The mark makes Excel read a CSV as UTF-8.
        return csv_text([COLUMNS, *((row.id, row.reply, row.label) for row in self.rows)]).encode("utf-8-sig")


@dataclass(frozen=True)
class Draw:
    run: RunRow
    measure: str
    scale: DefinedMeasure
    sample: LabelSample
    sets: list[str]
    calls: int
    # The number of sets that the run has labels for already.
    labelled: int

    @property
    def where(self) -> Filter:
        return {"setting": [self.measure], "pair": self.sets}

    @property
    def seconds(self) -> float:
        """Roughly what masking its replies takes."""
        return self.calls / 1000


def judged_measures(run: RunRow) -> dict[str, DefinedMeasure]:
    """Refuses a run that has no sheet."""
    if run.status != Status.COMPLETED:
        raise Conflict(f"Only a completed run has a sheet, and this one is {run.status}. Wait for it, or resume it.")
    if run.stopped_early:
        raise Conflict(
            naming("The run stopped early, so its sets are no fair sample. Post it again without `stop_early`.")
        )
    manifest = stored_manifest(run)
    measures = manifest.definition.measures if manifest.definition else {}
    if not (judged := {name: own for name, own in measures.items() if own.judge and name in manifest.settings}):
        raise Conflict(
            naming("Labels correct a judge, and this run has no judged measure. Rescore it with one, and a `judge`.")
        )
    return judged


def draw(cursor: Cursor, run: RunRow, measure: str | None, sets: int | None) -> Draw:
    judged = judged_measures(run)
    if measure is None and len(judged) > 1:
        raise InvalidInput(naming("The run has several judged measures. Name one as `measure`."), valid=judged)
    if (measure := next(iter(judged)) if measure is None else measure) not in judged:
        raise unknown("judged measure", measure, judged)
    earlier = stored_manifest(run).settings[measure].labelled
    seed, labelled = (earlier.seed, earlier.sets) if earlier else (run.line, 0)
    calls = plans.calls_by_cluster(cursor, run.number, measure)
    names = drawn_sets(calls, measure, seed, sets or max(USUAL_SETS, labelled))
    sample = LabelSample(sets=len(names), of=len(calls), seed=seed)
    return Draw(run, measure, judged[measure], sample, names, sum(map(calls.__getitem__, names)), labelled)


def check_size(drawn: Draw) -> None:
    sets = drawn.sample.sets
    if sets < drawn.labelled:
        raise InvalidInput(
            f"The run has labels for {drawn.labelled:,} sets, and a sample of {sets:,} would drop some. "
            + naming("Draw at least as many `sets`: that sheet comes with those labels in it.")
        )
    if sets < (fewest := min(FEWEST_SETS, drawn.sample.of)):
        raise InvalidInput(
            f"A sample of {sets} is too small for an interval. Draw at least {fewest} " + naming("`sets`.")
        )
    if drawn.calls > MOST_ROWS:
        raise InvalidInput(
            f"{sets:,} sets have {drawn.calls:,} replies, and a sheet's limit is {MOST_ROWS:,}." + _FEWER
        )


def sheet_of(cursor: Cursor, drawn: Draw) -> LabelSheet:
    rows, characters = [], 0
    for row in filter(None, (row for _, row in rows_by_position(cursor, drawn))):
        if (characters := characters + len(row.reply)) > MOST_CHARACTERS:
            raise InvalidInput(f"The replies pass a sheet's limit of {MOST_CHARACTERS:,} characters." + _FEWER)
        rows.append(row)
    if not rows:
        raise Conflict("No reply in the drawn sets was for the judge to score. The run's report says what they were.")
    return LabelSheet(
        measure=drawn.measure,
        rubric=str(drawn.scale.judge),
        scale=in_words(drawn.scale),
        sets=drawn.sample.sets,
        of=drawn.sample.of,
        # An id is a hash, so this order shows neither the set nor the level.
        rows=sorted(rows, key=lambda row: row.id),
    )


def rows_by_position(cursor: Cursor, drawn: Draw) -> Iterator[tuple[int, SheetRow | None]]:
    """For each of the measure's calls in the drawn sets. One whose reply was not for the judge to score has no row."""
    benchmark, number = benchmark_of(drawn.run), drawn.run.number
    asked = digest_of([drawn.sample.seed, drawn.measure, drawn.scale.judge, drawn.scale.range, _options(drawn.scale)])
    for page in results.pages(cursor, number, drawn.where):
        items = plans.items_beside(cursor, number, [call.position for call, _ in page])
        members = sets_in_order(items)
        for call, result in page:
            # The stored reading is the judge's, so the rules are asked again whether the reply was for it.
            role = benchmark.awaited(call, benchmark.reading(call, result.response))
            if not (result.response and role is Role.JUDGE):
                yield call.position, None
                continue
            reply = _as_cell(second_calls.shown_to_judge(benchmark, call, result.response, members[call.item.cluster]))
            earlier = call.factors.get(LABEL + drawn.measure, UNSEEN)
            row = SheetRow(
                id=f"s{drawn.sample.sets}-{_letters(asked, call, result.response.text)}",
                reply=reply,
                label=None if earlier == UNSEEN else as_label(drawn.scale, float(earlier)),
            )
            yield call.position, row


def _options(scale: DefinedMeasure) -> list[tuple[str, float | None]]:
    """Aliases are left out, since adding one changes the meaning of no label."""
    return [(option.text, option.value) for option in scale.options]


def _letters(asked: str, call: Call, reply: str) -> str:
    """A call's position is left out, since a rescore that adds a measure shifts it."""
    identity = [call.item.name, call.factors["template"], call.factors["order"], call.repeat]
    return digest_of([asked, identity, text_hash(reply)])[:_ID_LETTERS].translate(_LETTERS)


def _as_cell(reply: str) -> str:
    text = _CONTROL_CODES.sub(" ", reply.replace("\r\n", "\n"))
    units = text.encode("utf-16-le")
    return (
        text if len(units) <= _LONGEST_CELL_BYTES else units[:_LONGEST_CELL_BYTES].decode("utf-16-le", "ignore") + _CUT
    )
