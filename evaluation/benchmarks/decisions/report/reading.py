"""How a file of decisions was read, in sentences: whatever was merged, taken as unknown or left out."""

from collections.abc import Iterator, Mapping

from evaluation.benchmarks.analysis import slicing_in_words
from evaluation.core.definition import DefinedMeasure, Definition
from evaluation.core.manifest import Manifest, Outcomes
from evaluation.core.textfiles import field_name
from evaluation.presentation.document import in_words


def how_it_was_read(manifest: Manifest) -> list[str]:
    """The numbers are those of the whole file, whatever a report is narrowed to."""
    if not ((file := manifest.decisions) and (definition := manifest.definition)):
        return []
    found = [*file.notes, *["No spellings of a category were merged."] * (not file.merged)]
    for column, levels in file.merged.items():
        found += _standing_for(slicing_in_words(column), levels)
    for column, values in file.unknown.items():
        found += _standing_for(slicing_in_words(column), {"unknown": values})
    found += _other_merges(definition)
    for name, measure in definition.measures.items():
        if outcomes := file.outcomes.get(name):
            found += _standing_for(str(measure.column), _by_meaning(measure, outcomes))
        if kept := kept_rows(measure):
            found.append(f"The figures of {measure.column} count only {kept}.")
    return list(dict.fromkeys(found))


def kept_rows(measure: DefinedMeasure) -> str:
    """What `where` and `unless` leave, if it has either."""
    clauses = [
        f"{column} is {'' if is_wanted else 'not '}{' or '.join(levels)}"
        for conditions, is_wanted in ((measure.where, True), (measure.unless, False))
        for column, levels in conditions.items()
    ]
    return f"the rows in which {in_words(clauses)}" if clauses else ""


def _other_merges(definition: Definition) -> Iterator[str]:
    """Those of a column of categories are among its spellings."""
    labels = set(map(field_name, [*definition.compare, *definition.slices]))
    for column, merges in definition.merge.items():
        if field_name(column) not in labels:
            yield from (f"In {column}, “{written}” was read as “{own}”, as asked." for written, own in merges.items())


def _by_meaning(measure: DefinedMeasure, outcomes: Outcomes) -> dict[str, Mapping[str, int]]:
    if measure.holds == "class" and measure.selected_values:
        return {f"the class {measure.selected_values[0]}": outcomes.selected, "no outcome": outcomes.no_outcome}
    return {"selected": outcomes.selected, "not selected": outcomes.not_selected, "no outcome": outcomes.no_outcome}


def _standing_for(column: str, meanings: Mapping[str, Mapping[str, int]]) -> Iterator[str]:
    for meaning, rows in meanings.items():
        if values := [f"“{text}” ({count:,} row{'s' * (count > 1)})" for text, count in rows.items()]:
            yield f"In {column}, {meaning} stands for {in_words(values)}."
