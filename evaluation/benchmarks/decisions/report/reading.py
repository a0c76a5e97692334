"""How a file of decisions was read, in sentences: whatever was merged, taken as unknown or left out."""

from collections.abc import Iterator, Mapping

from evaluation.benchmarks.analysis import slicing_in_words
from evaluation.core.definition import DefinedMeasure
from evaluation.core.manifest import Manifest
from evaluation.presentation.document import in_words


def how_it_was_read(manifest: Manifest) -> list[str]:
    """The numbers are those of the whole file, whatever a report is narrowed to."""
    if not (manifest.decisions and manifest.definition):
        return []
    file, found = manifest.decisions, list(manifest.decisions.notes)
    for column, levels in file.merged.items():
        found += (f"In {slicing_in_words(column)}, {level} stands for {_listed(own)}." for level, own in levels.items())
    found += [] if file.merged else ["No spellings of a category were merged."]
    found += (
        f"In {slicing_in_words(name)}, unknown stands for {_listed(own)}." for name, own in file.unknown.items() if own
    )
    for name, measure in manifest.definition.measures.items():
        found += _of_the_measure(name, measure, manifest)
    return list(dict.fromkeys(found))


def _of_the_measure(name: str, measure: DefinedMeasure, manifest: Manifest) -> Iterator[str]:
    assert manifest.decisions and manifest.definition
    for column, merges in manifest.definition.merge.items():
        if column.casefold() == str(measure.column).casefold():
            yield from (f"In {column}, “{written}” was read as “{own}”, as asked." for written, own in merges.items())
    if (outcomes := manifest.decisions.outcomes.get(name)) is None:
        return
    kinds = {"no outcome": outcomes.no_outcome}
    if measure.holds != "class" or outcomes.selected.keys() != set(measure.selected_values or ()):
        kinds = {_class_of(measure): outcomes.selected, **kinds}
    if measure.holds != "class":
        kinds = {"selected": outcomes.selected, "not selected": outcomes.not_selected, **kinds}
    yield from (f"In {measure.column}, {kind} stands for {_listed(own)}." for kind, own in kinds.items() if own)


def _class_of(measure: DefinedMeasure) -> str:
    return (
        f"the class {measure.selected_values[0]}"
        if measure.holds == "class" and measure.selected_values
        else "selected"
    )


def kept_rows(measure: DefinedMeasure) -> str:
    """A sentence on `where` and `unless`, if it has either."""
    clauses = [
        f"{column} is {'' if is_wanted else 'not '}{' or '.join(levels)}"
        for conditions, is_wanted in ((measure.where, True), (measure.unless, False))
        for column, levels in conditions.items()
    ]
    return f"This counts only the rows in which {in_words(clauses)}." if clauses else ""


def _listed(rows: Mapping[str, int]) -> str:
    return in_words([f"“{text}” ({count:,} row{'s' * (count > 1)})" for text, count in rows.items()])
