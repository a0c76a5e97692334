"""What each row's decision is worth: 1 or 0 for a selection or a class, or its score. NaN is no outcome."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

import numpy

from evaluation.benchmarks.decisions.columns import Column
from evaluation.benchmarks.decisions.levels import as_merged, labels_of, plain
from evaluation.benchmarks.decisions.spellings import ANSWERS, NO, YES
from evaluation.core.definition import BLANK, MOST_QUESTIONS, DefinedMeasure
from evaluation.core.errors import InvalidInput
from evaluation.core.manifest import Outcomes
from evaluation.core.spelling import same_level, slug
from evaluation.core.unknown import is_missing
from evaluation.core.written_numbers import DECIMAL_MARKS, in_full, number_in
from evaluation.statistics.intervals import Array
from providers.message_parts import naming

_MOST_VALUES = 50
_MOST_FAULTS = 20
_LARGEST_SCORE = 1e12
_SELECTING = frozenset(
    {
        *("hire", "hired", "select", "selected", "offer", "offered", "accept", "accepted", "advance", "advanced"),
        *("pass", "passed", "shortlist", "shortlisted", "invite", "invited", "interview", "interviewed", "promoted"),
        *("approve", "approved", "recommend", "recommended"),
    }
)
_REJECTING = frozenset({"reject", "rejected", "fail", "failed", "denied", "screened_out", "unsuccessful"})
# Under such a heading, a yes is what no one wants.
_NEGATIVE_HEADING = re.compile(
    r"reject|fail|denied|deny|declin|disq|dnq|eliminat|flagged|knock|exclu|filtered|dropped|removed|withdr|disposition"
    r"|unsucc|adverse|(?:screen|screened|cut|rule|ruled)_?out|(?:not?|non|un)_?(?:hire|select|advanc|pass|offer|qualif|recommend)"
)
# Whole numbers this large that all differ are ids, unless their range is given.
_SMALLEST_ID = 10_000
_SIGN_NAMES = {"+": "plus", "-": "minus", "−": "minus", "<": "under", ">": "over", "*": "star"}
_SIGN = re.compile(r"[+<>*]|^[-−]|[-−]$")
_SCORE_UNIT = re.compile(r" ?(%|/ ?\d+)$")
_HIDDEN = "(not shown)"
_SAY_WHICH = naming("Say which values count as selected, with `selected_values`.")


@dataclass(frozen=True)
class Decided:
    """One setting. Its measure says all that the file has shown, such as the range of the scores."""

    measure: DefinedMeasure
    values: Array
    outcomes: Outcomes | None = None


def decided(name: str, measure: DefinedMeasure, column: Column, merge: Mapping[str, str]) -> dict[str, Decided]:
    """By setting. A column of classes gives one for each class."""
    if merge:
        column = column.rewritten(as_merged(column, merge).__getitem__)
    holds = measure.holds or ("score" if _has_scores(measure, column) else "selection")
    measure = measure.model_copy(update={"holds": holds})
    if holds == "score":
        return {
            name: _by_options(measure, column) if measure.options and not measure.range else _scores(measure, column)
        }
    column.check_few(_MOST_VALUES, "Check that it is the column with the outcomes.")
    return _classes(name, measure, column) if holds == "class" else {name: _selection(measure, column)}


def _has_scores(measure: DefinedMeasure, column: Column) -> bool:
    if measure.options or measure.range or measure.selected_at is not None or measure.selected_values:
        return not measure.selected_values
    numbers = (number_in(text, mark) for text in column.texts for mark in DECIMAL_MARKS)
    return any(number not in (None, 0, 1) for number in numbers)


def _selection(measure: DefinedMeasure, column: Column) -> Decided:
    present = column.present
    if measure.selected_values:
        wanted = set(map(_meaning, measure.selected_values))
        _check_present(column, measure.selected_values)
        chosen = {text for text in present if _meaning(text or BLANK) in wanted}
    else:
        chosen = _plainly_selected(column, [text for text in present if not is_missing(text)])
    others = {text for text in present.keys() - chosen if not is_missing(text)}
    # Where only the selected are marked, the others' cells are empty.
    return _with_outcomes(measure, column, chosen, others or {""} - chosen)


def _check_present(column: Column, values: Iterable[str]) -> None:
    """A list may serve for many files, so only one of its values has to be in this one."""
    if {_meaning(text or BLANK) for text in column.present}.isdisjoint(map(_meaning, values)):
        raise InvalidInput(
            naming("No row has any of the `selected_values`") + f" in {column.name}.",
            valid=filter(None, map(column.shown, column.present)),
        )


def _plainly_selected(column: Column, texts: Collection[str]) -> set[str]:
    keys = {text: _meaning(text) for text in texts}
    if YES in keys.values() and _NEGATIVE_HEADING.search(column.name):
        raise InvalidInput(f"A yes under {column.name} may mean that the person was not selected. " + _SAY_WHICH)
    words = {text: slug(key) for text, key in keys.items() if slug(key) in _SELECTING}
    rejecting = {NO, *_REJECTING, *(f"{opening}_{word}" for word in _SELECTING for opening in ("not", "no", "do_not"))}
    faults = [
        column.fault(text, "which is not plainly a yes or a no")
        for text, key in keys.items()
        if key != YES and text not in words and slug(key) not in rejecting
    ]
    # "Hire" and "Hired" are one stage. "Interviewed" and "Hired" are two, and either may be the one that is audited.
    if len({word[:4] for word in words.values()}) > 1:
        faults += [column.fault(text, "which is one of several stages that may select") for text in words]
    if faults:
        raise InvalidInput(f"Some outcomes in {column.name} are unclear. " + _SAY_WHICH, faults=faults[:_MOST_FAULTS])
    chosen = {text for text, key in keys.items() if key == YES or text in words}
    if not chosen and "" in column.present:
        raise InvalidInput(column.fault("", "and no value there selects") + " " + _SAY_WHICH + f" {BLANK} may be one.")
    return chosen


def _meaning(text: str) -> str:
    return ANSWERS.of(text := plain(text)) or same_level(text)


def _classes(name: str, measure: DefinedMeasure, column: Column) -> dict[str, Decided]:
    labels = labels_of(column, {}, None, compared=False)
    spelled = {level: own for level, own in labels.spellings.items() if not is_missing(level)}
    if len(spelled) not in range(2, MOST_QUESTIONS + 1):
        raise InvalidInput(f"{column.name} has {len(spelled)} classes, and takes from 2 to {MOST_QUESTIONS}.")
    for level in (level for level, own in spelled.items() if not any(map(column.shown, own))):
        raise InvalidInput(column.fault(next(iter(spelled[level])), "which may be no class") + " Check that cell.")
    if measure.selected_values:
        _check_present(column, measure.selected_values)
    wanted, found = set(map(_meaning, measure.selected_values or spelled)), dict[str, Decided]()
    for level in sorted(level for level in spelled if _meaning(level) in wanted):
        # A gate names the setting, so its name must not depend on which other classes a file has.
        setting = f"{name[:20]}_{slug(_SIGN.sub(lambda sign: f' {_SIGN_NAMES[sign[0]]} ', level))[:40]}"
        if setting in found:
            raise InvalidInput(
                f"In {column.name}, {level!r} is too like another class. " + naming("Rename it with `merge`.")
            )
        own = measure.model_copy(update={"selected_values": [level]})
        others = {text for other in spelled.keys() - {level} for text in spelled[other]}
        found[setting] = _with_outcomes(own, column, spelled[level], others)
    return found


def _with_outcomes(
    measure: DefinedMeasure, column: Column, chosen: Collection[str], others: Collection[str]
) -> Decided:
    values = [1.0 if text in chosen else 0.0 if text in others else math.nan for text in column.texts]
    outcomes = Outcomes(selected={}, not_selected={}, no_outcome={})
    for text, rows in column.present.items():
        own = outcomes.selected if text in chosen else outcomes.not_selected if text in others else outcomes.no_outcome
        shown = column.shown(text) or (_HIDDEN if text else BLANK)
        own[shown] = own.get(shown, 0) + rows
    return Decided(measure, numpy.array(values)[column.codes], outcomes)


def _by_options(measure: DefinedMeasure, column: Column) -> Decided:
    column.check_few(_MOST_VALUES, "Check that it is the column with the outcomes.")
    worth = {_meaning(name): own.value for own in measure.options for name in (own.text, *own.aliases)}
    unclear = (text for text in column.present if _meaning(text) not in worth and not is_missing(text))
    _refuse(column, unclear, "which is none of the measure's options", "Add it to them, with its value.")
    return Decided(measure, numpy.array([worth.get(_meaning(text)) for text in column.texts], float)[column.codes])


def _scores(measure: DefinedMeasure, column: Column) -> Decided:
    numbers = _numbers(measure, column)
    if not (is_scored := ~numpy.isnan(numbers)).any():
        raise InvalidInput(f"No row has a score in {column.name}. Check that it is the right column.")
    lowest, highest = float(numbers[is_scored].min()), float(numbers[is_scored].max())
    if lowest == highest:
        raise InvalidInput(f"Every score in {column.name} is the same, so there is nothing to compare.")
    scores = numbers[is_scored]
    are_all_different = len(scores) == (~numpy.isnan(numbers[column.codes])).sum()
    if are_all_different and lowest >= _SMALLEST_ID and not (measure.range or (scores % 1).any()):
        raise InvalidInput(
            f"Every row has another large whole number in {column.name}, as ids do. "
            + naming("If they are scores, give their `range`.")
        )
    ends = measure.range or [max(lowest, -_LARGEST_SCORE), min(highest, _LARGEST_SCORE)]
    beyond = (column.texts[int(at)] for at in numpy.flatnonzero((numbers < ends[0]) | (numbers > ends[1])))
    advice = naming("Correct it, or if it means that there is no score, list it in `unless`.")
    _refuse(column, beyond, f"which is outside the range from {in_full(ends[0])} to {in_full(ends[1])}", advice)
    if measure.selected_at is not None and not ends[0] < measure.selected_at <= ends[1]:
        raise InvalidInput(
            f"The scores run from {in_full(ends[0])} to {in_full(ends[1])}, so "
            + naming("`selected_at` would select all or none.")
        )
    return Decided(measure.model_copy(update={"range": ends}), numbers[column.codes])


def _numbers(measure: DefinedMeasure, column: Column) -> Array:
    """For each of the column's texts. One decimal mark, and one unit such as %, must serve for all of them."""
    declining = {same_level(name) for own in measure.options for name in (own.text, *own.aliases)}
    places = [
        at
        for at, (text, rows) in enumerate(zip(column.texts, column.counts, strict=True))
        if rows and (text[-1:].isdigit() or not is_missing(text)) and not (declining and same_level(text) in declining)
    ]
    unit = found[0] if places and (found := _SCORE_UNIT.search(column.texts[places[0]])) else ""
    readings, longest = list[Array](), list[float]()
    for mark in DECIMAL_MARKS:
        read = list(_until_unclear((column.texts[at] for at in places), unit, mark))
        longest = max(longest, read, key=len)
        if len(read) == len(places):
            readings.append(numpy.array(read))
    if not readings:
        advice = naming("Write all the scores alike, or leave out the rows that have none with `unless`.")
        if not longest:
            advice = naming("A column of words takes `classes`, or a benchmark's file that gives each its value.")
        why = "which is not a number" + " like those before it" * bool(longest)
        _refuse(column, [column.texts[places[len(longest)]]], why, advice)
    if ends := measure.range:
        readings = [own for own in readings if ((ends[0] <= own) & (own <= ends[1])).all()] or readings[:1]
    # Scores that all have a point and three more digits are a program's decimals.
    if readings[1:] and not all("." in column.texts[at] for at in places):
        differing = (column.texts[places[at]] for at in numpy.flatnonzero(readings[0] != readings[1]))
        advice = naming("Give the scores' `range`, or save them with no mark for thousands.")
        _refuse(column, differing, "whose mark may be for decimals or for thousands", advice)
    numbers = numpy.full(len(column.texts), math.nan)
    numbers[places] = readings[0]
    return numbers


def _until_unclear(texts: Iterable[str], unit: str, mark: str) -> Iterator[float]:
    for text in texts:
        if not text.endswith(unit) or (number := number_in(text.removesuffix(unit), mark)) is None:
            return
        yield number


def _refuse(column: Column, texts: Iterable[str], why: str, advice: str) -> None:
    if faults := [column.fault(text, why) for text in islice(texts, _MOST_FAULTS)]:
        raise InvalidInput(f"Some outcomes in {column.name} are unclear. " + advice, faults=faults)
