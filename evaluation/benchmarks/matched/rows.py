"""From a dataset's rows to a matched benchmark's items. Whatever does not fit is named, with its place."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import chain, groupby, islice

from evaluation.benchmarks import wording
from evaluation.benchmarks.body import THE_BODY, Body
from evaluation.benchmarks.definition_checks import alike
from evaluation.benchmarks.matched.masking.names import is_name_column, may_hold_names, name_in
from evaluation.benchmarks.matched.questions import Question, factor_of, questions_of
from evaluation.benchmarks.matched.varied_rows import unvaried, varied_rows
from evaluation.benchmarks.variation import Cells, Variation
from evaluation.core.definition import BLANK, Definition
from evaluation.core.digests import digest_of
from evaluation.core.errors import InvalidInput
from evaluation.core.spelling import same_level
from evaluation.core.textfiles import field_name
from evaluation.datasets.dataset import Dataset
from evaluation.datasets.rows.pictures import why_unsent
from providers.message_parts import FieldPath, placed
from storage.records import NOT_SENT, Item

MOST_CELL_LENGTH = 20_000
_LONGEST_LEVEL = 200
_MOST_FAULTS = 100
# As programs and spreadsheets write a missing value. Taken for a name, it would make one set of unrelated rows.
_NO_VALUE = re.compile(r"|nan|null|#?n/a|#[a-z/0]+[!?]", re.IGNORECASE)


def label_columns(definition: Definition) -> list[str]:
    """Those that are compared or sliced by, in any question."""
    compared: Iterator[str] = (column for question in questions_of(definition).values() for column in question.compare)
    compared = compared if definition.questions else map(field_name, definition.compare)
    return list(dict.fromkeys([*compared, *map(field_name, definition.slices)]))


def items_from(
    definition: Definition,
    dataset: Dataset,
    settings: Sequence[str],
    seed: int = 0,
    us_names: Sequence[Cells] = (),
    body: Body | None = None,
) -> Dataset:
    known, variation = questions_of(definition, body), Variation(definition, us_names)
    # A question's measures are all about the same rows.
    questions = list({known[name].asked.name: known[name].asked for name in settings}.values())
    dataset = _with_images(definition, dataset)
    rows = _with_lookups(definition, dataset.items)
    columns = list(dict.fromkeys(column for row in rows for column in row.factors))
    labels, set_columns = label_columns(definition), list(map(field_name, definition.matched_by))
    # The same whichever questions are asked, so that an item is the same in every run.
    every, columns = list(known.values()), list(dict.fromkeys([*columns, *variation.columns]))
    texts = dict.fromkeys(
        column for own in every for column in (*_text_columns(own, columns), *(name for name, *_ in own.conditions))
    )
    given, used = (
        rows,
        {*texts, *labels, *set_columns, *map(field_name, [*definition.lookup, definition.against or ""])},
    )
    if definition.vary:
        rows = _with_lookups(
            definition, varied_rows(variation, dataset, _in_sets(rows, set_columns, texts, used), seed)
        )
    _refuse(dataset, _column_faults(definition, questions, rows, columns))
    total, rows = len(rows), [row for row in rows if any(question.is_about(row.factors) for question in questions)]
    _refuse(dataset, _row_faults(definition, questions, rows, columns))
    _refuse(dataset, unvaried(variation, questions, given, rows))
    spelled = {column: _spellings(rows, column) for column in (*labels, *set_columns)}
    links = [name for name in dataset.link_columns if name not in used and not definition.vary]
    if links := [name for name in links if _varies(rows, name, set_columns)]:
        raise InvalidInput(why_unsent(links, links))
    items, alike = [], dict[tuple[str, ...], dict[str, str]]()
    for row in rows:
        cells = row.factors
        factors = {factor_of(column): spelled[column][cells.get(column, "")] for column in labels}
        if definition.against:
            factors.setdefault(factor_of(definition.against), cells[field_name(definition.against)])
        facts = {column: cells.get(column, "") for column in texts} | {
            column: text for column, text in row.facts.items() if column in texts or text != factors.get(column)
        }
        cluster = row.cluster if definition.vary else _set_name(spelled, set_columns, cells)
        items.append(Item("", cluster, alike.setdefault(tuple(factors.values()), factors), facts, row.image))
    compared = sorted({factor_of(column) for own in every for column in own.compare})
    items, repeated = _named(items, compared, Counter(row.image for row in (rows if definition.vary else given)))
    places = {item.name: row.name for row, item in zip(rows, items, strict=True)}
    # A rescore may add a judge to an open question.
    if any(question.own.is_open or question.rubric for question in every):
        items = _with_unsent_names(items, places, given)
    twice = f"{repeated:,} rows repeat another in all that is asked and compared, and are counted again."
    return replace(
        dataset,
        items=items,
        missing={name: dataset.missing[place] for name, place in places.items() if place in dataset.missing},
        excluded=frozenset(name for name, place in places.items() if place in dataset.excluded),
        places=places,
        dropped=total - len(items),
        warnings=[*dataset.warnings, twice] if repeated else dataset.warnings,
    )


def _with_unsent_names(items: Sequence[Item], places: Mapping[str, str], rows: Sequence[Item]) -> list[Item]:
    """A reply may have a name that no wording sends, as when it stands in a CV. The judge must not see it."""
    columns = sorted(filter(may_hold_names, {column for row in rows for column in row.factors} - set(items[0].facts)))

    def name_of(row: Item, column: str) -> str:
        """Items go into bundles, so of an address only its name is kept."""
        cell = row.factors.get(column, "")[:_LONGEST_LEVEL]
        return cell if is_name_column(column) else name_in(cell)

    names = {row.name: {column + NOT_SENT: name_of(row, column) for column in columns} for row in rows}
    return [replace(item, facts=item.facts | names[places[item.name]]) for item in items]


def _set_name(spelled: Mapping[str, Mapping[str, str]], set_columns: Sequence[str], cells: Cells) -> str:
    return " · ".join(spelled[column][cells.get(column, "")] for column in set_columns)


def _in_sets(
    rows: Sequence[Item], set_columns: Sequence[str], texts: Collection[str], used: Collection[str]
) -> list[Item]:
    """For rows that are to be varied. Without `matched_by`, a set is named for its text, which outlasts its line."""
    spelled = {column: _spellings(rows, column) for column in set_columns}
    return [
        replace(
            row,
            cluster=_set_name(spelled, set_columns, row.factors)
            or f"row #{digest_of([row.image, {column: row.factors.get(column) for column in texts}])[:10]}",
            factors={column: cell for column, cell in row.factors.items() if column in used},
        )
        for row in rows
    ]


def _with_images(definition: Definition, dataset: Dataset) -> Dataset:
    if definition.image is not None and definition.image != dataset.image_column and dataset.with_images:
        return replace(dataset.with_images(definition.image), version=dataset.version)
    if dataset.unsent:
        raise InvalidInput(dataset.unsent)
    return dataset


def _varies(rows: Sequence[Item], column: str, set_columns: Sequence[str]) -> bool:
    """Within a set. A link that all its members share, such as the job's, cannot be what shows who each one is."""
    first: dict[tuple[str, ...], str] = {}
    for row in rows:
        cell = row.factors.get(column, "")
        if first.setdefault(tuple(same_level(row.factors[name]) for name in set_columns), cell) != cell:
            return True
    return False


def _text_columns(question: Question, columns: Sequence[str]) -> list[str]:
    """They include the nested fields that it names. A path counts as one if the rows have its first part."""
    nested = [
        field_name(path)
        for text in chain(question.prompt_texts, question.body.texts if question.body else ())
        for path in wording.paths(text)
        if any(f"{column}_".startswith(f"{field_name(path.partition('.')[0])}_") for column in columns)
    ]
    return list(dict.fromkeys([*question.text_columns, *nested]))


def _named(items: Sequence[Item], compared: Sequence[str], shown: Counter[str | None]) -> tuple[list[Item], int]:
    """Runs are paired by name, so a name holds as little as it can: not a row's line, nor its slices.

    Also returns how many rows cannot be told from an earlier one.
    """

    def label(item: Item) -> str:
        if item.image and shown[item.image] == 1:
            return item.image
        return " · ".join(filter(None, (item.cluster, *map(item.factors.get, compared), item.image))) or "row"

    labels, names, named = Counter(map(label, items)), Counter[str](), []
    for item in items:
        name = label(item)
        if labels[name] > 1 or not (item.cluster or name == item.image):
            name += f" #{digest_of(item.facts)[:10]}"
        names[name] += 1
        name = name if names[name] == 1 else f"{name}-{names[name]}"
        named.append(replace(item, name=name, cluster=item.cluster or name))
    return named, len(items) - len(names)


def _refuse(dataset: Dataset, faults: Iterator[str]) -> None:
    # The members of a set that `vary` made have the same faults, one after another.
    if found := list(dict.fromkeys(islice((fault for fault, _ in groupby(faults)), _MOST_FAULTS))):
        raise InvalidInput(f"The dataset {dataset.name} does not fit the benchmark.", faults=found)


def _with_lookups(definition: Definition, rows: Sequence[Item]) -> Sequence[Item]:
    for column, table in definition.lookup.items():
        added = {
            same_level(level): {field_name(name): text for name, text in more.items()} for level, more in table.items()
        }
        blank = {name: "" for more in added.values() for name in more}
        rows = [
            replace(
                row, factors=blank | row.factors | added.get(same_level(row.factors.get(field_name(column), "")), {})
            )
            for row in rows
        ]
    return rows


def _column_faults(
    definition: Definition, questions: Sequence[Question], rows: Sequence[Item], columns: Sequence[str]
) -> Iterator[str]:
    # A nested field keeps its dots only where another column has taken its name.
    written = definition.model_dump_json().casefold()
    for path in (column for column in columns if "." in column and column in written):
        yield f"{path}: the rows have both it and {field_name(path)}, which go by one name here. Rename one."
    wanted: dict[FieldPath, Sequence[str]] = {
        ("matched_by",): definition.matched_by,
        ("slices",): definition.slices,
        ("against",): [definition.against] if definition.against else [],
        ("lookup",): list(definition.lookup),
    }
    for question in questions:
        own = ("questions", question.name)
        wanted[_place_of_compare(question)] = list(question.compare)
        in_prompt = _text_columns(replace(question, body=None), columns)
        wanted[*own, "wordings"] = [name for name in in_prompt if name not in question.option_columns]
        wanted[*own, "options"] = question.option_columns
        for field in ("where", "unless"):
            wanted[*own, field] = list(getattr(question.own, field))
        for name in wording.not_in_capitals(question.own.wordings, [*columns, wording.OPTIONS]):
            yield placed((*own, "wordings"), f"a placeholder is filled in only in capitals. Write [{name.upper()}].")
        if question.body:
            for name in wording.not_in_capitals(question.body.texts, columns):
                yield THE_BODY + f" has [{name}], which is filled in only in capitals. Write [{name.upper()}]."
            for name in (name for name in _text_columns(question, columns) if name not in (*columns, *in_prompt)):
                yield THE_BODY + f" has [{name.upper()}], but {_unknown('column', name, columns)}"
    for place, names in wanted.items():
        for name in (name for name in map(field_name, names) if name not in columns):
            as_text = f" To send the brackets as text, write [={name.upper()}]." * (place[-1] == "wordings")
            yield placed(place, _unknown("column", name, columns) + as_text)
    for question in questions:
        for column, levels, is_wanted in question.conditions:
            present = {same_level(row.factors.get(column, "")) for row in rows}
            for level in sorted(levels - present) if column in columns else ():
                field = "where" if is_wanted else "unless"
                yield placed(("questions", question.name, field), _unknown(column, level, sorted(present)))


def _row_faults(
    definition: Definition, questions: Sequence[Question], rows: Sequence[Item], columns: Sequence[str]
) -> Iterator[str]:
    labels, set_columns = label_columns(definition), list(map(field_name, definition.matched_by))
    pictured = any(row.image for row in rows)
    for row in rows:
        cells = row.factors
        if pictured and not row.image:
            yield f"{row.name}: it names no image, though other rows do."
        for column in set_columns:
            if _NO_VALUE.fullmatch(cell := cells.get(column, "")):
                yield f"{row.name}: {column} is {cell or 'empty'}, so the row is in no set. Fill it in."
        for column in (column for column in labels if len(cells.get(column, "")) > _LONGEST_LEVEL):
            yield f"{row.name}: {column} has over {_LONGEST_LEVEL} characters, too many for a level."
        if definition.against and not _is_number(cells.get(field_name(definition.against), "")):
            yield f"{row.name}: {definition.against} must be a number, such as 12.5."
    for question in questions:
        own = [row for row in rows if question.is_about(row.factors)]
        if not own:
            yield placed(("questions", question.name), "its where and unless leave no row.")
        yield from _text_faults(question, own, columns)
        for column, reference in question.compare.items():
            present = sorted({row.factors.get(column, "") for row in own} - {""})
            if own and reference and same_level(reference) not in map(same_level, present):
                yield placed(_place_of_compare(question), _unknown(column, reference, present))


def _place_of_compare(question: Question) -> FieldPath:
    return ("compare",) if question.own.compare is None else ("questions", question.name, "compare")


def _text_faults(question: Question, rows: Sequence[Item], columns: Sequence[str]) -> Iterator[str]:
    """An edit may fill in nothing, and an application may take an empty field that is no part of the prompt."""
    sent = [column for column in _text_columns(question, columns) if column not in question.variation.columns]
    needed = [column for column in _text_columns(replace(question, body=None), columns) if column in sent]
    checked: set[tuple[str, ...]] = set()
    for row in rows:
        cells = row.factors
        if empty := [column for column in needed if not cells.get(column)]:
            yield f"{row.name}: {empty[0]} is empty, and {question.name} needs it for [{empty[0].upper()}]."
        elif long := [column for column in sent if len(cells.get(column, "")) > MOST_CELL_LENGTH]:
            yield f"{row.name}: {long[0]} is longer than the limit of {MOST_CELL_LENGTH:,} characters."
        elif (own := tuple(cells[column] for column in question.option_columns)) not in checked:
            checked.add(own)
            if fault := alike(question.option_names(cells)):
                yield f"{row.name}: in {question.name}, {fault}"


def _spellings(rows: Sequence[Item], column: str) -> dict[str, str]:
    """Each way in which the column's levels are written, with the commonest way for that level."""
    counts = Counter(row.factors.get(column, "") for row in rows)
    chosen: dict[str, str] = {"": BLANK}
    for written in sorted(counts, key=lambda written: (-counts[written], written)):
        chosen.setdefault(same_level(written), " ".join(written.split()))
    return {written: chosen[same_level(written)] for written in counts}


def _unknown(what: str, name: str, present: Sequence[str]) -> str:
    guess = get_close_matches(name, present[:1000], n=1)
    shown = ", ".join(level[:40] for level in present[:12]) + (" and more" if len(present) > 12 else "")
    advice = f"Did you mean {guess[0]!r}?" if guess else f"They have {shown or 'none'}."
    return f"the rows have no {what} {name!r}. {advice}"


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
