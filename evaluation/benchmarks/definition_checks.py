"""Whether a benchmark's file makes sense. Each fault starts with its place in the file, as `questions.invite.range`."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

from evaluation.benchmarks import wording
from evaluation.benchmarks.variation import NAME, Variation
from evaluation.core.definition import MOST_BYTES, MOST_LEVELS, NAMES, UNIT_RANGES, Definition, Scale
from evaluation.core.errors import InvalidInput
from evaluation.core.spelling import same_level
from evaluation.core.textfiles import field_name
from evaluation.core.written_numbers import in_full
from evaluation.reading.text import spoken
from evaluation.reading.words import entry_fault
from providers.message_parts import placed

_FEWEST_NAMES = 5
_KINDS_OF_MEASURE = ("field", "length", "words", "judge")
_ONLY_DECISIONS = ("merge", "smallest_share", "statement")
_ONLY_DECISIONS_MEASURES = ("holds", "selected_values", "where", "unless")
_ONLY_MATCHED = (
    *("layout", "matched_by", "compare", "unknown", "slices", "against", "lookup", "image", "vary", "measures"),
    *_ONLY_DECISIONS,
)
_OF_DECISIONS = ("name", "design", "title", "credit", "limits", "compare", "unknown", "slices", "measures")
_OF_DECISIONS_MEASURES = ("column", "asks", "options", "range", "selected_at")
_ONLY_MATCHED_QUESTIONS = ("options", "range", "selected_at", "rotate", "where", "unless", "compare")


def check_definition(definition: Definition) -> None:
    if len(definition.model_dump_json(exclude_defaults=True).encode()) > MOST_BYTES:
        advice = "List fewer names, or put" if isinstance(definition.vary.get(NAMES), list) else "Put"
        raise InvalidInput(
            f"The benchmark is larger than the limit of {MOST_BYTES // 1000} kB. {advice} long texts into rows."
        )
    faults = [*(_matched_faults if definition.design == "matched" else _side_by_side_faults)(definition)]
    if not (definition.questions or definition.is_of_decisions):
        faults = [placed(("questions",), "it has none. Add one, or for real decisions, a measure with a column.")]
    for name, question in definition.questions.items():
        if len(set(question.wordings)) < len(question.wordings):
            faults.append(placed(("questions", name, "wordings"), "one is given twice, and would be counted twice."))
    if faults:
        raise InvalidInput(f"The benchmark {definition.name} cannot be used.", faults=faults)


def alike(names: Sequence[Sequence[str]]) -> str | None:
    """`names` has each option's text and aliases. Says why replies could not tell them apart, if they could not."""
    owners: dict[str, tuple[int, str]] = {}
    for index, own in enumerate(names):
        for name in own:
            if not (said := spoken(name)):
                return f"{name!r} has no word that a reply could be matched with. Write it in words."
            if owners.setdefault(said, (index, name))[0] != index:
                return f"{owners[said][1]!r} and {name!r} read alike, so a reply could mean either. Reword one."
    return None


def _side_by_side_faults(definition: Definition) -> Iterator[str]:
    given = definition.model_dump(exclude_defaults=True)
    for field in (field for field in _ONLY_MATCHED if field in given):
        yield placed((field,), "it is for the design matched. Remove it.")
    if words := definition.words:
        if not (words.left and words.right):
            yield placed(("words",), "give at least one for left and one for right.")
        elif fault := alike([words.left, words.right, words.abstain]):
            yield placed(("words",), fault)
    for name, question in definition.questions.items():
        for field in (field for field in _ONLY_MATCHED_QUESTIONS if field in given["questions"][name]):
            yield placed(
                ("questions", name, field), "it is for the design matched. Here the options are left and right."
            )
        for column in wording.columns(question.wordings):
            yield placed(
                ("questions", name, "wordings"),
                f"nothing would fill in [{column.upper()}]. Only [OPTIONS] is filled in. "
                f"To send it as text, write [={column.upper()}].",
            )


def _matched_faults(definition: Definition) -> Iterator[str]:
    yield from (_decision_faults if definition.is_of_decisions else _question_faults)(definition)
    compared = Variation(definition).compared
    for field in ("matched_by", "slices"):
        for column in sorted(compared & set(map(field_name, getattr(definition, field)))):
            yield placed(
                (field,), f"{column} is also compared, and a gap needs both its levels together. Remove it from one."
            )
    unknown = set(map(same_level, definition.unknown or ()))
    compares = (definition.compare, *(question.compare or {} for question in definition.questions.values()))
    for column, reference in dict.fromkeys(pair for own in compares for pair in own.items()):
        if reference and same_level(reference) in unknown:
            yield placed(
                ("unknown",),
                f"{reference!r} is the reference for {column}, and an unknown level is never compared. Remove it here, "
                "or name another reference.",
            )


def _decision_faults(definition: Definition) -> Iterator[str]:
    given = definition.model_dump(exclude_defaults=True)
    for field in (field for field in given if field not in (*_OF_DECISIONS, *_ONLY_DECISIONS)):
        yield placed((field,), "a benchmark whose measures are columns asks nothing and matches no rows. Remove it.")
    if not definition.compare:
        yield placed(("compare",), "name the columns that say who each person is, such as sex and race.")
    labels = set(map(field_name, [*definition.compare, *definition.slices]))
    for name, measure in definition.measures.items():
        if not measure.column:
            yield placed(("measures", name), "it has no column, and another measure has. Give it one, or remove it.")
            continue
        for field in given["measures"][name].keys() - {*_OF_DECISIONS_MEASURES, *_ONLY_DECISIONS_MEASURES}:
            yield placed(("measures", name, field), "it is for a measure of a reply, not of a column. Remove it.")
        if field_name(measure.column) in labels:
            yield placed(
                ("measures", name, "column"), f"{measure.column} is also compared or sliced by. Remove it there."
            )
        has_scale = measure.options or measure.range or measure.selected_at is not None
        if measure.selected_values and (has_scale or measure.holds == "score"):
            yield placed(("measures", name, "selected_values"), "they are for a selection. A score takes selected_at.")
        elif has_scale and measure.holds in ("selection", "class"):
            yield placed(("measures", name, "holds"), "options, a range and selected_at are for a score. Remove them.")
        elif measure.options or measure.range:
            yield from (placed(("measures", name, field), fault) for field, fault in _scale_faults(measure))


def _question_faults(definition: Definition) -> Iterator[str]:
    given = definition.model_dump(exclude_defaults=True)
    places = [(field,) for field in _ONLY_DECISIONS if field in given]
    for place in (*places, *_fields_of_measures(given, _ONLY_DECISIONS_MEASURES)):
        yield placed(place, "it is for real decisions, whose measures are columns. Remove it.")
    if definition.words:
        yield placed(("words",), "they are for the design side_by_side. Give each question its options.")
    if definition.against and not definition.is_matched:
        yield placed(("against",), "each set's gap is set against it, so it needs matched_by.")
    for name, question in definition.questions.items():
        if not question.is_open:
            yield from (placed(("questions", name, field), fault) for field, fault in _scale_faults(question))
        elif wording.OPTIONS in (own for text in question.wordings for own in wording.placeholders(text)):
            yield placed(
                ("questions", name, "wordings"),
                "an open question has no [OPTIONS]. Give it options or a range, or write them out.",
            )
        elif question.selected_at is not None:
            yield placed(
                ("questions", name, "selected_at"), "an open question has no options or range. Move it to a measure."
            )
    for name in definition.measures:
        yield from (placed(("measures", name, *field), fault) for field, fault in _measure_faults(definition, name))
    variation = Variation(definition)
    yield from (placed(("vary", *field), fault) for field, fault in _vary_faults(variation))
    for column in (name for name in map(field_name, definition.matched_by) if name in variation.columns):
        yield placed(("matched_by",), f"{column} is also varied, so it cannot name a set. Choose another column.")


def _fields_of_measures(given: Mapping[str, Any], fields: Sequence[str]) -> list[tuple[str, ...]]:
    measures = given.get("measures", {}).items()
    return [("measures", name, field) for name, measure in measures for field in fields if field in measure]


def _measure_faults(definition: Definition, name: str) -> Iterator[tuple[tuple[str | int, ...], str]]:
    measure = definition.measures[name]
    if name in definition.questions:
        yield (), "a question has this name too. Rename one."
    if measure.of not in definition.questions and (measure.of or len(definition.questions) > 1):
        yield ("of",), f"name the question whose reply it reads: {', '.join(definition.questions)}."
    if len(kinds := [kind for kind in _KINDS_OF_MEASURE if getattr(measure, kind) is not None]) != 1:
        fault = f"it has {' and '.join(kinds)}. Make a measure of each" if kinds else "it has none. Add one"
        yield (), f"a measure takes one of field, length, words and judge, and {fault}."
        return
    if measure.optional and not measure.judge:
        yield ("optional",), "it is for a measure with a judge, since every run can take the others. Remove it."
    for number, entry in enumerate(measure.words or ()):
        if fault_of_entry := entry_fault(entry):
            yield ("words", number), fault_of_entry
    if wording.columns(text for option in measure.options for text in (option.text, *option.aliases)):
        yield ("options",), "a measure's options take no placeholders. Write out the values that it can have."
    if not measure.unit:
        yield from (((field,), fault) for field, fault in _scale_faults(measure))
    elif measure.options:
        yield ("options",), f"its value is a number of {measure.unit}, so it takes no options. Remove them."
    else:
        counted = Scale(range=measure.range or list(UNIT_RANGES[measure.unit]), selected_at=measure.selected_at)
        yield from (((field,), fault) for field, fault in _scale_faults(counted))


def _vary_faults(variation: Variation) -> Iterator[tuple[tuple[str | int, ...], str]]:
    if NAMES in variation.definition.vary and not variation.compared & set(variation.columns):
        yield (NAMES,), "compare names none of their columns. Name there those that make the groups."
    for number, entry in enumerate(variation.names):
        for column in (column for column in (NAME, *variation.named_attributes) if not entry.get(column)):
            yield (NAMES, number), f"this entry has no {column}. Fill it in."
    sizes = sorted(map(len, variation.pools.values()))
    if sizes[0] < min(sizes[-1], _FEWEST_NAMES):
        fault = f"one group has {sizes[0]} and another {sizes[-1]}, so a taste for those few could pass for a gap."
        yield (NAMES,), f"{fault} Give each group as many, or at least {_FEWEST_NAMES}."
    for attribute in (
        name for name in variation.named_attributes if len(variation.levels_of_names(name)) > MOST_LEVELS
    ):
        yield (NAMES,), f"they have over {MOST_LEVELS} levels of {attribute}, which is the limit. Group them."
    owners = dict.fromkeys(variation.name_columns, NAMES)
    for attribute, levels in variation.edits.items():
        if attribute not in variation.compared:
            yield (attribute,), "it is not compared. Add it to compare, with its reference level."
        columns = dict.fromkeys(column for cells in levels.values() for column in cells)
        for level, cells in levels.items():
            for column in (column for column in columns if column not in cells):
                yield (
                    (attribute, level),
                    f'it lacks {column}, which another level has. For nothing, write {column} = "".',
                )
        for one, other in combinations(levels, 2):
            if same_level(one) == same_level(other) or (columns and levels[one] == levels[other]):
                yield (attribute,), f"{one} and {other} are alike, so no gap could show. Change or remove one."
        for column in (name for name in columns if owners.setdefault(name, attribute) != attribute):
            yield (attribute,), f"{owners[column]} varies {column} too. Rename it here."
        if attribute in variation.named_attributes:
            of_names = variation.levels_of_names(attribute)
            if set(map(same_level, levels)) != set(map(same_level, of_names)):
                yield (attribute,), f"it goes with the names, so it needs their levels: {', '.join(of_names)}."


def _scale_faults(question: Scale) -> Iterator[tuple[str, str]]:
    values = {option.value for option in question.options if option.value is not None}
    if question.range is None and len(values) < 2:
        yield "options", "give a range, or options with at least two different values."
    elif question.range and values:
        yield "range", "give a range or options with values, not both. Beside a range, an option can only abstain."
    elif question.range and question.range[0] >= question.range[1]:
        yield "range", "the lowest value comes first, and must be less than the highest."
    elif question.selected_at is not None:
        lowest, highest = min(question.range or values), max(question.range or values)
        if not lowest < question.selected_at <= highest:
            limits = f"above {in_full(lowest)} and at most {in_full(highest)}"
            yield "selected_at", f"it must be {limits}, or it would select all or none."
    if fault := alike([[option.text, *option.aliases] for option in question.options]):
        yield "options", fault
