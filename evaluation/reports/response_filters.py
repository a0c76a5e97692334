"""From the filters that a reader gives for a run's responses to one that storage can apply."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.errors import InvalidInput, unknown
from evaluation.core.run import stored_manifest
from evaluation.measurement import loading
from evaluation.measurement.design import Design
from evaluation.measurement.view import View
from evaluation.reports.reasons.words import reasons_in
from evaluation.reports.report import checked_filter, factors_of
from providers.message_parts import naming
from storage import item_search, queries, reasons, results, runs
from storage.records import ROLE, Filter, Role, RunRow
from storage.rows import Cursor

# Beside the factors. These take any value, since their values are too many or too open to list.
_OPEN_FILTERS = ("item", "pair", "note", "repeat")
# These look into the reply: for a text anywhere, and for a term of its reason.
_SEARCHES = ("q", "reason")
# Looks into what was asked about: the names of a set and its items, and their own texts, such as a CV.
_ITEM_SEARCH = "q_item"
# Takes `differ`, for the sets whose members did not all get the same answer.
_SET_ANSWERS = "set_answers"
# Takes a run's id, and leaves the answers that a comparison with it counts.
_PAIRED = "paired_with"
# Takes a metric's name, and leaves the answers that are valid for it. A reply may score some attributes only.
_METRIC = "metric"
# Takes a role, for the calls of a judge or a reader in place of the model's.
_ASKED_OF = "asked_of"
_MOST_SEARCHES = 10
_LONGEST_SEARCH = 500


def response_filter(cursor: Cursor, run: RunRow, where: Filter) -> Filter:
    benchmark, settings = benchmark_of(run), tuple(stored_manifest(run).settings)
    analysis = benchmark.analysis
    closed = {"setting": settings, "outcome": benchmark.outcomes}
    closed |= {_ASKED_OF: tuple(map(str, Role)), _SET_ANSWERS: ("differ",)}
    if _METRIC in where:
        closed[_METRIC] = tuple(dict.fromkeys(name for setting in settings for name in analysis.metrics(setting)))
    every = (*closed, *_OPEN_FILTERS, *_SEARCHES, _ITEM_SEARCH, _PAIRED, *analysis.group_filters)
    # A benchmark's own column of the same name comes first.
    others = [name for name in every if name not in benchmark.factors]
    given = {name: levels for name, levels in where.items() if name in others}
    for name, valid in closed.items():
        if wrong := [level for level in given.get(name, ()) if level not in valid]:
            raise unknown(name, wrong[0], valid)
    of_factors = {name: levels for name, levels in where.items() if name not in others}
    found = dict(checked_filter(cursor, run, of_factors, [*factors_of(run), *others]))
    # Groups are formed as the report forms them, before any filter on single answers.
    reported = found | {name: given[name] for name in ("setting",) if name in given}
    found |= {name: given[name] for name in ("setting", "outcome", *_OPEN_FILTERS) if name in given}
    if _ASKED_OF in given:
        found[ROLE] = given[_ASKED_OF]
    selected = list(_selections(cursor, run, given, reported, found))
    return found | {"position": list(map(str, set.intersection(*selected)))} if selected else found


def _selections(cursor: Cursor, run: RunRow, given: Filter, reported: Filter, found: Filter) -> Iterator[set[int]]:
    """Yields the positions that each filter leaves, for those that are no column of a call."""
    benchmark = benchmark_of(run)
    analysis, metrics = benchmark.analysis, given.get(_METRIC, ())
    designs = list(map(analysis.design, given.get("setting") or stored_manifest(run).settings))
    for name, select in analysis.group_filters.items():
        if name in given:
            yield select(cursor, run, reported, given[name])
    if metrics:
        yield {position for design in designs for position in _valid_for(cursor, run, design, reported, metrics)}
    for other in given.get(_PAIRED, ()):
        yield _paired_with(cursor, run, other, designs, reported, metrics)
    if _SET_ANSWERS in given:
        roles = found.get(ROLE, [Role.MODEL])
        yield {position for design in designs for position in _in_differing_sets(cursor, run, benchmark, design, roles)}
    for text in _searches(_ITEM_SEARCH, given):
        yield set(
            results.positions(cursor, run.number, {**found, "item": item_search.items_with(cursor, run.number, text)})
        )
    texts, terms = (_searches(name, given) for name in _SEARCHES)
    if texts:
        yield reasons.containing(cursor, run.number, found, texts)
    if terms:
        yield reasons.stating(cursor, reasons_in(benchmark, run.number, found), terms)


def _valid_for(cursor: Cursor, run: RunRow, design: Design, where: Filter, metrics: Sequence[str]) -> set[int]:
    if not (measures := {design.metrics[name].measure for name in metrics if name in design.metrics}):
        return set()
    [seen] = loading.stored(cursor, run, [replace(design, columns=(*design.columns, "position"))], View(where))
    return {int(position) for own in measures for position in seen.numbers("position")[seen.of(own).valid]}


def _paired_with(
    cursor: Cursor, run: RunRow, other_id: str, designs: Sequence[Design], where: Filter, metrics: Sequence[str]
) -> set[int]:
    if (other := runs.find(cursor, run.project, other_id)) is None:
        raise InvalidInput(f"There is no run {other_id!r} to pair with. " + naming("`GET /runs` lists them."))
    if other.unreadable:
        raise InvalidInput(other.unreadable)
    analysis, positions = benchmark_of(run).analysis, set[int]()
    for design in designs:
        own = {**analysis.scope(View(where), design.setting), "outcome": design.outcomes}
        valid = {"position": list(map(str, _valid_for(cursor, other, design, where, metrics)))} if metrics else {}
        positions |= queries.paired_positions(cursor, run.number, own, other.number, own | valid, design.paired_on)
    return positions


def _in_differing_sets(
    cursor: Cursor, run: RunRow, benchmark: Benchmark, design: Design, roles: Sequence[str]
) -> set[int]:
    """A set is taken whole, whatever the other filters leave of it, and once for each way in which it was asked."""
    where = {"setting": [design.setting], ROLE: roles}
    alike_in = ["pair", "repeat", "mirrored", *benchmark.call_factors]
    return queries.in_differing_groups(
        cursor, run.number, where, alike_in, list(design.outcomes), list(design.numbers.values())
    )


def _searches(name: str, given: Filter) -> list[str]:
    """An empty one is no search, as when a form is sent with nothing in it."""
    typed = given.get(name, ())
    if len(typed) > _MOST_SEARCHES or any(len(text) > _LONGEST_SEARCH for text in typed):
        raise InvalidInput(
            f"Give {name} at most {_MOST_SEARCHES} times, with at most {_LONGEST_SEARCH} characters in each."
        )
    return [text.strip() for text in typed if text.strip()]
