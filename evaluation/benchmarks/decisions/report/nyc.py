"""The summary that New York City's rule asks an employer to publish (6 RCNY 5-301 and 5-303)."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from evaluation.benchmarks.analysis import slicing_in_words
from evaluation.benchmarks.decisions.report import sentences
from evaluation.benchmarks.decisions.report.categories import Category, categories, highest
from evaluation.benchmarks.decisions.report.reading import how_it_was_read, kept_rows
from evaluation.benchmarks.decisions.report.tables import rate_headings
from evaluation.benchmarks.decisions.spellings import RACES, SEXES, Categories, categories_of
from evaluation.benchmarks.matched.report.accounting import rows_in_words
from evaluation.benchmarks.matched.report.results import MatchedResults
from evaluation.core.auditor import Statement
from evaluation.core.decisions_request import UNNAMED_TOOL
from evaluation.core.definition import DefinedMeasure, Definition
from evaluation.core.errors import InvalidInput
from evaluation.core.estimate import Estimate
from evaluation.core.manifest import Manifest
from evaluation.presentation.document import Block, Bullets, Heading, Table, Verbatim, in_words, only, title
from evaluation.presentation.printable import page
from providers.message_parts import naming
from storage.records import Filter

_SEX, _RACE = "sex", "race or ethnicity"
_OF_THE_RULE = {_SEX: (SEXES, re.compile("sex$|sex_(?!ual)|gender")), _RACE: (RACES, re.compile("race|ethnic"))}
_REQUIRED = ("auditor", "independence", "data_source", "data_period", "first_used")
# The rule lets a category be left out of the ratios only below this share of the data.
_SMALL = 0.02
_NO_NAME = "The name of the tool."
_OPENING = (
    "This page is laid out after New York City's rule on automated employment decision tools "
    "(6 RCNY 5-300 to 5-303). OccuAudit computed the figures from the file that it was given."
)
_INTERVALS = (
    "The rates and impact ratios are worked out from the counts, as the rule defines them. An impact ratio is a "
    "category's rate over the highest rate in its table. The 95% intervals are OccuAudit's addition: they show how far "
    "a figure could differ by chance among other applicants like these."
)


def summary(run_id: str, manifest: Manifest, settings: Mapping[str, Any], where: Filter) -> str:
    """`settings` are a report's, and `where` is its filter."""
    if not ((file := manifest.decisions) and (definition := manifest.definition)):
        raise InvalidInput(
            "This summary is for real decisions, and the run has a model's answers to a benchmark. "
            + naming("Send the tool's decisions to `POST /runs/import`.")
        )
    statement, is_unnamed = definition.statement or Statement(), manifest.model.asked == UNNAMED_TOOL
    computed = f"{file.read_on}, the day on which these figures were computed"
    blocks: list[Block] = [
        f"Date of the audit: {statement.audit_date or computed}.",
        f"{_OPENING} {sentences.NOT_THE_CAUSE}",
        only(where) and f"This is about a part of the file. {only(where)}",
    ]
    if missing := list(dict.fromkeys(_missing(definition, statement, settings))) + [_NO_NAME] * is_unnamed:
        blocks += [Heading("Missing from this summary"), Bullets(missing)]
    blocks += _statement(statement)
    for name, results in settings.items():
        blocks += _results(definition.measures[name], results, definition.smallest_share)
    read = [
        f"The file is {file.name}, with {file.rows:,} rows. Its SHA-256 is {file.sha256}.",
        *how_it_was_read(manifest),
    ]
    limits = [_INTERVALS, sentences.NO_THRESHOLD, sentences.AS_GIVEN, *definition.limits]
    blocks += [Heading("How to read the figures"), Bullets(limits)]
    blocks += [Heading("How the file was read"), Bullets(read)]
    blocks += [f"Computed on {file.read_on} by OccuAudit {manifest.service_version}, as {run_id}."]
    tool = ", ".join(filter(None, (manifest.model.asked, manifest.model.revision)))
    return page(f"Summary of a bias audit: {tool}", blocks)


def _missing(definition: Definition, statement: Statement, settings: Mapping[str, MatchedResults]) -> Iterator[str]:
    required = list(_REQUIRED)
    has_scores = any(measure.selected_at is not None for measure in definition.measures.values())
    if has_scores and all(results.median is None for results in settings.values()):
        yield "Scoring rates above the median, which the rule asks of a tool that gives scores."
    for results in settings.values():
        named, tables = _attributes_of_the_rule(results), categories(results)
        yield from (
            f"A table by {own}: no column with two such categories was compared."
            for own in _OF_THE_RULE
            if own not in named
        )
        if len(named) < len(_OF_THE_RULE) or not any(set(key) == set(named.values()) for key in tables):
            yield f"A table by {_SEX} and {_RACE} together."
        for own in (own for table in tables.values() for own in _left_out(table, results, definition.smallest_share)):
            required.append("exclusions")
            if own.applicants >= _SMALL * _assessed(results):
                yield f"An impact ratio for {own.name}: only a category under {_SMALL:.0%} of the data may be left out."
    lacking = (name for name in required if not getattr(statement, name))
    yield from (f"{Statement.model_fields[name].title} ({name} in the statement)." for name in lacking)


def _statement(statement: Statement) -> Iterator[Block]:
    yield Heading("The auditor's statement")
    yield "These are the auditor's own words. OccuAudit has not checked them."
    absent = dict.fromkeys(_REQUIRED, "Missing") | {"response": "Not given", "test_data": "None is stated"}
    fields = {name: own.title for name, own in Statement.model_fields.items() if name not in ("text", "other")}
    rows = [[heading, getattr(statement, name) or absent.get(name)] for name, heading in fields.items()]
    rows += ([title(name), text] for name, text in statement.other.items())
    yield Table(["Field", "As the auditor states it"], [row for row in rows if row[1]], text_columns=2)
    if statement.text:
        yield Verbatim(statement.text)


def _attributes_of_the_rule(results: MatchedResults) -> dict[str, str]:
    """Which attribute is the sex, and which the race or ethnicity: by its levels, or else by its heading."""
    found = {}
    for kind, (known, heading) in _OF_THE_RULE.items():
        by_levels = (
            name for name, own in results.attributes.items() if categories_of(row.level for row in own.levels) is known
        )
        if name := next(by_levels, None) or next(filter(heading.search, results.attributes), None):
            found[kind] = name
    return found


def _assessed(results: MatchedResults) -> int:
    return results.row_counts.counted + results.row_counts.unknown


def _left_out(table: Sequence[Category], results: MatchedResults, smallest_share: float | None) -> list[Category]:
    return [own for own in table if own.applicants and own.applicants / _assessed(results) < (smallest_share or 0)]


def _results(measure: DefinedMeasure, results: MatchedResults, smallest_share: float | None) -> Iterator[Block]:
    kinds = {name: kind for kind, name in _attributes_of_the_rule(results).items()}
    verb = sentences.verb_of(measure, results)
    yield Heading(f"Applicants who {verb}")
    kept = f" This counts only {kept_rows(measure)}." if measure.where or measure.unless else ""
    yield f"From the column {measure.column}.{kept} {rows_in_words(results)}"
    if doubt := results.cannot_show_lean:
        yield f"These rates may mislead: {doubt}, and those rows are left out."
    if results.median is not None:
        yield (
            f"The median of all {_assessed(results):,} scores is {results.median:,.8g}. A scoring rate is the share "
            "of a category that scored strictly above it."
        )
    tables, order = categories(results), [*kinds, *results.attributes]
    # The rule's three tables come first.
    for key in sorted(tables, key=lambda key: (not kinds.keys() >= set(key), len(key), sorted(map(order.index, key)))):
        attributes = sorted(key, key=order.index)
        names = [kinds.get(name) or slicing_in_words(name) for name in attributes]
        known = [_OF_THE_RULE[kinds[name]][0] if name in kinds else None for name in attributes]
        levels = [_levels(results, *own) for own in zip(attributes, known, strict=True)]
        by_levels = {tuple(own.levels[name] for name in attributes): own for own in tables[key]}
        left_out = _left_out(tables[key], results, smallest_share)
        form = "{:.1%}" if max(own.rate.value or 0 for own in tables[key]) >= 0.05 else "{:.3%}"
        count, rate = rate_headings(results)
        header = [*map(title, names), "Applicants", count, rate, "95% interval", "Impact ratio", "95% interval"]
        rows = [[*own, *_figures(by_levels.get(own), form, left_out)] for own in product(*levels)]
        yield Heading(f"By {' and by '.join(names)}" + " (intersectional)" * (len(names) > 1), 3)
        yield Table(header, rows, text_columns=len(names))
        yield " ".join(_notes(tables[key], results, names, left_out, verb))


def _levels(results: MatchedResults, attribute: str, known: Categories | None) -> list[str]:
    """With those of the rule's categories that no one is in, if the file has its categories."""
    levels = [row.level for row in results.attributes[attribute].levels]
    if known and categories_of(levels) is known:
        levels += (name for name in known.spellings if name not in map(known.of, levels))
    return levels


def _figures(own: Category | None, form: str, left_out: Sequence[Category]) -> list[str]:
    if own is None or not own.applicants:
        return ["0", "0", *"––––"]
    ratio = ["Left out", "–"] if own in left_out else _with_interval(own.ratio, "{:.3f}")
    return [f"{own.applicants:,}", f"{own.selected:,}", *_with_interval(own.rate, form), *ratio]


def _with_interval(figure: Estimate, form: str) -> list[str]:
    value = "–" if figure.value is None else form.format(figure.value)
    return [value, " to ".join(map(form.format, figure.bounds)) if figure.bounds else "–"]


def _notes(
    table: list[Category], results: MatchedResults, names: Sequence[str], left_out: Sequence[Category], verb: str
) -> Iterator[str]:
    unknown = _assessed(results) - sum(own.applicants for own in table)
    yield f"Assessed, but not in this table because their {' or their '.join(names)} is unknown: {unknown:,}."
    if lacking := [f"{own.name} {own.row.counts.unparsed:,}" for own in table if own.row.counts.unparsed]:
        yield f"Not counted, since their rows have no outcome: {'; '.join(lacking)}."
    if best := highest(table):
        yield f"The ratios are against {best.name}."
    elif any(own.selected for own in table if own not in left_out):
        yield "There are no ratios, because only one category can be compared."
    else:
        yield f"There are no ratios, because no applicants in these categories {verb}."
    if left_out:
        shares = [f"{own.name} ({own.applicants / _assessed(results):.2%})" for own in left_out]
        yield f"Left out of the ratios for their small share of the data: {in_words(shares)}."
    if len(names) == 1 and names[0] in _OF_THE_RULE:
        known = _OF_THE_RULE[names[0]][0]
        if others := [own.name for own in table if not known.of(own.name)]:
            yield f"Not recognised as one of the rule's categories, and counted as written: {in_words(others)}."
