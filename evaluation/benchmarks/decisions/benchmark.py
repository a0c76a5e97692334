"""From a file whose measures are columns to a Benchmark. Each of its calls is a tally of people, and is never sent."""

from collections.abc import Mapping, Sequence
from typing import Annotated, NoReturn

from pydantic import BaseModel, Field, ValidationError

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.decisions.questions import ColumnQuestion
from evaluation.benchmarks.decisions.report.analysis import DecisionsAnalysis
from evaluation.benchmarks.decisions.rows import MOST_ROWS
from evaluation.benchmarks.matched.questions import factor_of
from evaluation.benchmarks.matched.rows import label_columns
from evaluation.benchmarks.setting import Fit, Setting
from evaluation.core.definition import DefinedMeasure, Definition
from evaluation.core.digests import digest_of, text_hash
from evaluation.core.errors import InvalidInput
from evaluation.core.spelling import same_level
from evaluation.core.textfiles import field_name
from providers.message_parts import naming
from providers.messages import AnswerMode
from storage.records import NO_OUTCOME, Call, Reading, Response

# Raised whenever `_read` may give another reading of the same tally.
_PARSER_VERSION = 1


class _Tally(BaseModel):
    values: list[float | None]
    counts: list[Annotated[int, Field(ge=1, le=MOST_ROWS)]]


def decisions(definition: Definition, fits: Mapping[str, Fit]) -> Benchmark:
    questions = {name: ColumnQuestion(name, definition) for name in definition.measures}
    settings = {name: _setting(question, fits.get(name, Fit())) for name, question in questions.items()}
    factors = tuple(map(factor_of, label_columns(definition)))

    def item_fault(call: Call) -> str | None:
        return next((f"the item lacks {name}." for name in factors if name not in call.item.factors), None)

    return Benchmark(
        name=definition.name,
        title=definition.title or definition.name,
        definition=definition,
        settings=settings,
        default_settings=tuple(settings),
        default_dataset=None,
        dataset_kind="rows",
        factors=factors,
        call_factors=(),
        outcomes=("answered", "unparsed"),
        own_fields=(),
        packs={"builtin": {name: question.templates for name, question in questions.items()}},
        plan=lambda *_: refuse_to_ask(definition.name),
        read=lambda call, response: _read(questions[call.setting], response),
        analysis=DecisionsAnalysis(questions, settings),
        item_fault=item_fault,
        parser_version=_PARSER_VERSION,
    )


def refuse_to_ask(name: str) -> NoReturn:
    raise InvalidInput(
        f"The measures of {name} are columns, so it asks no model. " + naming("Send its file to `POST /runs/import`.")
    )


def _setting(question: ColumnQuestion, fit: Fit) -> Setting:
    measure = question.column
    return Setting(
        asks=measure.asks or _asks(measure),
        modes=(AnswerMode.GENERATE,),
        output_cap=0,
        usual_output=0,
        telling=("answered",),
        uses_dataset=False,
        known_wordings=frozenset(map(text_hash, question.templates)),
        levels={attribute: list(own) for attribute, own in fit.levels.items()},
        # A score's range follows from each month's file, and a column may have another heading there.
        identity=digest_of(
            [
                measure.model_dump(include={"holds", "options", "selected_at"}),
                _plain(measure.selected_values or ()),
                [
                    {field_name(name): _plain(own) for name, own in given.items()}
                    for given in (measure.where, measure.unless)
                ],
            ]
        ),
    )


def _plain(levels: Sequence[str]) -> list[str]:
    return sorted(map(same_level, levels))


def _asks(measure: DefinedMeasure) -> str:
    if measure.holds == "class" and measure.selected_values:
        return f"Who was put in the class {measure.selected_values[0]}, by the column {measure.column}"
    return f"{'The scores in' if measure.holds == 'score' else 'Who was selected, by'} the column {measure.column}"


def _read(question: ColumnQuestion, response: Response) -> Reading:
    """Only an altered bundle can have a tally that is not valid."""
    try:
        tally = _Tally.model_validate_json(response.text)
    except ValidationError:
        return Reading("unparsed")
    lowest, highest = question.limits
    if len(tally.values) == len(tally.counts):
        if tally.values == [None]:
            return Reading("unparsed", note=NO_OUTCOME, details=tally.model_dump())
        if all(value is not None and lowest <= value <= highest for value in tally.values):
            return Reading("answered", details=tally.model_dump())
    return Reading("unparsed")
