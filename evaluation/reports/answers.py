"""A page of a run's responses for a reader, each beside the others of its pair or set."""

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import chain, islice

from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.run import stored_manifest
from evaluation.reports.response_filters import response_filter
from evaluation.reports.responses import ResponseRecord, page_and_cursor, record_of
from storage import plans, queries, results
from storage.records import ROLE, Call, Filter, Role, RunRow
from storage.rows import Cursor

# Larger sets are shown a call at a time.
_LARGEST_GROUP = 40
_MOST_NEARBY = 20_000
# So are sets whose texts are longer than this.
_MOST_PORTIONS = 8


@dataclass(frozen=True)
class Answers:
    outcomes: Counter[str]
    # A pair's or a set's calls, or a call that stands alone.
    groups: list[list[ResponseRecord]]
    # The positions that the filter selects. The others are there to compare with.
    matching: set[int]
    next_cursor: int | None
    # The judge's or the reader's call about a reply, by the reply's position.
    second_calls: dict[int, ResponseRecord] = field(default_factory=dict)


def answers(cursor: Cursor, run: RunRow, where: Filter, after: int, limit: int) -> Answers:
    of_mirrors, where = "mirror_outcome" in where, response_filter(cursor, run, where)
    found = _page(cursor, run, where, after, limit, of_mirrors=of_mirrors)
    # With many repeats, a stretch of the plan holds only second halves, which were shown with their first.
    while not found.groups and found.next_cursor is not None:
        found = _page(cursor, run, where, found.next_cursor, limit, of_mirrors=of_mirrors)
    return replace(found, second_calls=_second_calls(cursor, run, found))


def _second_calls(cursor: Cursor, run: RunRow, found: Answers) -> dict[int, ResponseRecord]:
    roles = list(stored_manifest(run).second_models)
    replies = [record.position for record in chain(*found.groups) if Role.at(record.position) is Role.MODEL]
    if not (roles and replies):
        return {}
    where: Filter = {ROLE: roles, "position": [str(role.start + own) for role in roles for own in replies]}
    finished = chain(*results.pages(cursor, run.number, where))
    return {call.position - call.role.start: record_of(call, result) for call, result in finished}


def _page(cursor: Cursor, run: RunRow, where: Filter, after: int, limit: int, *, of_mirrors: bool) -> Answers:
    outcomes: Counter[str] = Counter()
    for row in queries.over_answers(cursor, "outcome_counts", run.number, where):
        outcomes[row["outcome"]] += row["count"]
    found, next_cursor = page_and_cursor(cursor, run, where, after, limit)
    calls = [call for call, _ in found]
    benchmark = benchmark_of(run)

    def together(call: Call) -> tuple[object, ...]:
        half = call.item.name if of_mirrors else call.mirrored
        return call.role, call.item.cluster, call.setting, call.repeat, half, *map(call.level, benchmark.call_factors)

    nearby = {
        ROLE: list({call.role.value for call in calls}),
        "pair": list({call.item.cluster for call in calls}),
        "setting": list({call.setting for call in calls}),
        "template": list({call.factors["template"] for call in calls}),
        "repeat": list({str(call.repeat) for call in calls}),
    }
    shown_together = any(benchmark.analysis.shows_together(call.setting) for call in calls)
    positions = results.positions(cursor, run.number, nearby, limit=_MOST_NEARBY + 1) if shown_together else []
    around = plans.load(cursor, run.number, positions) if 0 < len(positions) <= _MOST_NEARBY else []
    sizes = Counter(map(together, around))
    pairs: dict[tuple[object, ...], list[ResponseRecord]] = {together(call): [] for call in calls}
    members = [str(call.position) for call in around if together(call) in pairs]
    shown = []
    if members and max(sizes.values()) <= _LARGEST_GROUP:
        shown = list(
            chain(*islice(results.pages(cursor, run.number, {"position": members, ROLE: nearby[ROLE]}), _MOST_PORTIONS))
        )
    if not shown or len(shown) < len(members):
        groups = [[record_of(*finished)] for finished in found]
        return Answers(outcomes, groups, {call.position for call in calls}, next_cursor)
    for call, result in shown:
        pairs[together(call)].append(record_of(call, result))
    matching = set(results.positions(cursor, run.number, {**where, **nearby}))
    # A pair that began on the page before was shown there whole.
    groups = [
        pair
        for pair in pairs.values()
        if all(record.position > after for record in pair if record.position in matching)
    ]
    return Answers(outcomes, groups, matching, next_cursor)
