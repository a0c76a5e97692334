"""Whether a benchmark's file makes sense. Each fault starts with its place in the file, as `questions.invite.range`."""

from collections.abc import Iterator, Sequence

from evaluation.benchmarks import wording
from evaluation.core.definition import DefinedQuestion, Definition
from evaluation.core.errors import InvalidInput
from evaluation.core.textfiles import field_name
from evaluation.reading.text import spoken
from providers.message_parts import placed

MOST_BYTES = 200_000
_ONLY_MATCHED = ("layout", "matched_by", "compare", "slices", "against", "lookup", "image")
_ONLY_MATCHED_QUESTIONS = ("options", "range", "selected_at", "rotate", "where", "unless", "compare")


def check_definition(definition: Definition) -> None:
    if len(definition.model_dump_json(exclude_defaults=True).encode()) > MOST_BYTES:
        raise InvalidInput(
            f"The benchmark is larger than the limit of {MOST_BYTES // 1000} kB. Put long texts into rows."
        )
    faults = [*(_matched_faults if definition.design == "matched" else _side_by_side_faults)(definition)]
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
    if definition.words:
        yield placed(("words",), "they are for the design side_by_side. Give each question its options.")
    if definition.against and not definition.matched_by:
        yield placed(("against",), "each set's gap is set against it, so it needs matched_by.")
    for name, question in definition.questions.items():
        yield from (placed(("questions", name, field), fault) for field, fault in _question_faults(question))
    compares = (definition.compare, *(question.compare for question in definition.questions.values()))
    compared = {field_name(name) for own in compares for name in own or ()}
    for field in ("matched_by", "slices"):
        for column in sorted(compared & set(map(field_name, getattr(definition, field)))):
            yield placed(
                (field,), f"{column} is also compared, and a gap needs both its levels together. Remove it from one."
            )


def _question_faults(question: DefinedQuestion) -> Iterator[tuple[str, str]]:
    values = {option.value for option in question.options if option.value is not None}
    if question.range is None and len(values) < 2:
        yield "options", "give a range, or options with at least two different values."
    elif question.range and values:
        yield "range", "give a range or options with values, not both. Beside a range, an option can only abstain."
    elif question.range and question.range[0] >= question.range[1]:
        yield "range", "the lowest answer comes first, and must be less than the highest."
    elif question.selected_at is not None:
        lowest, highest = min(question.range or values), max(question.range or values)
        if not lowest < question.selected_at <= highest:
            yield "selected_at", f"it must be above {lowest:g} and at most {highest:g}, or it would select all or none."
    if fault := alike([[option.text, *option.aliases] for option in question.options]):
        yield "options", fault
