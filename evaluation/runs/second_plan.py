"""A judge's and a reader's calls, which can be planned only once the replies that they are about are stored."""

import asyncio
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from evaluation.benchmarks import second_calls
from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.reader_model import NOTES_FOR_READER
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.grouping import grouped
from evaluation.core.manifest import Manifest
from providers.messages import Stop
from storage import plans, results
from storage.database import Database
from storage.records import AWAITED, NOT_JUDGED, ROLE_STRIDE, Call, Filter, Item, Reading, Response, Role
from storage.rows import Cursor, end_snapshot
from storage.spill import Spill

# How fast replies are masked, which decides whether a worker process does it.
_REPLIES_A_SECOND = 1000


def settings_of(role: Role, benchmark: Benchmark, names: Sequence[str]) -> list[str]:
    """Those of the settings whose replies the role may be asked about."""
    if role is Role.JUDGE:
        return [name for name in names if benchmark.settings[name].is_judged]
    return [name for name in names if name in benchmark.reader_settings]


async def plan_second_calls(database: Database, run: int, manifest: Manifest, role: Role) -> None:
    """For the replies that await the role. Each portion is committed whole, so this goes on after a kill."""
    benchmark, names = benchmark_of(manifest), list(manifest.settings)
    settings, notes = settings_of(role, benchmark, names), [NOT_JUDGED] if role is Role.JUDGE else NOTES_FOR_READER
    if awaiting := await database.analyse(plans.awaiting, run, role, settings, notes):
        where, portions = {"setting": settings, "note": notes}, Spill[list[Call]]()
        await database.compute(
            len(awaiting) / _REPLIES_A_SECOND, _plan, run, benchmark, role, where, awaiting, portions
        )
        waiting = iter(portions)
        while calls := await asyncio.to_thread(next, waiting, None):
            await database.write_patiently(_add, run, calls)
    await database.write_patiently(plans.count_again, run, settings_of(Role.JUDGE, benchmark, names))


def calls_due(
    cursor: Cursor, run: int, benchmark: Benchmark, role: Role, where: Filter, wanted: Collection[int]
) -> Iterator[list[Call]]:
    """In portions, the role's calls about the replies at the `wanted` positions, which `where` must select."""
    for page in results.pages(cursor, run, where, after=min(wanted, default=ROLE_STRIDE) - 1):
        page = [(call, result) for call, result in page if call.position in wanted]
        items = plans.items_beside(cursor, run, [call.position for call, _ in page]) if role is Role.JUDGE else []
        sets = sets_in_order(items)
        if due := [own for call, result in page if (own := call_due(benchmark, role, call, result.response, sets))]:
            yield due


def example_call(benchmark: Benchmark, role: Role, call: Call, reply: str) -> Call:
    """As it would be for a reply with this text."""
    response = Response(0, None, datetime.now(UTC), reply, Stop.COMPLETE)
    return second_calls.second_call(benchmark, role, call, response, [call.item])


def sets_in_order(items: Iterable[Item]) -> dict[str, list[Item]]:
    return grouped((item.cluster, item) for item in sorted(items, key=lambda item: item.name))


def call_due(
    benchmark: Benchmark, role: Role, call: Call, response: Response | None, sets: Mapping[str, Sequence[Item]]
) -> Call | None:
    """None if the reply does not await the role."""
    reading = benchmark.reading(call, response)
    if response is None or benchmark.awaited(call, reading) is not role:
        return None
    members = sets.get(call.item.cluster, [])
    return stored_for(call, reading, second_calls.second_call(benchmark, role, call, response, members))


def stored_for(call: Call, reading: Reading, second: Call) -> Call:
    """The second call as it is stored for this call, whose reply the rules have read so."""
    factors = call.factors | {AWAITED: str(reading.note)}
    return replace(
        call, position=second.role.start + call.position, prompt=second.prompt, factors=factors, read_from=None
    )


def _plan(
    cursor: Cursor,
    run: int,
    benchmark: Benchmark,
    role: Role,
    where: Filter,
    awaiting: Sequence[int],
    portions: Spill[list[Call]],
) -> None:
    end_snapshot(cursor)
    portions.clear()  # a read is tried again if its connection breaks
    for calls in calls_due(cursor, run, benchmark, role, where, set(awaiting)):
        portions.add(calls)


def _add(cursor: Cursor, run: int, calls: Sequence[Call]) -> None:
    # This may be tried again, since a commit can land and still report a failure.
    if calls and not plans.has(cursor, run, calls[0].position):
        plans.add_second_calls(cursor, run, calls)
