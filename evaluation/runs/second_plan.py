"""A judge's and a reader's calls, which can be planned only once the replies that they are about are stored."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from evaluation.benchmarks import second_calls
from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.reader_model import NOTES_FOR_READER
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.grouping import grouped
from evaluation.core.manifest import Manifest
from storage import plans, results
from storage.database import Database
from storage.records import AWAITED, NOT_JUDGED, Call, Item, Reading, Response, Role
from storage.rows import Cursor

_AT_ONCE = 1000


def settings_of(role: Role, benchmark: Benchmark, names: Sequence[str]) -> list[str]:
    """Those of the settings whose replies the role may be asked about."""
    if role is Role.JUDGE:
        return [name for name in names if benchmark.settings[name].is_judged]
    return [name for name in names if name in benchmark.reader_settings]


async def plan_second_calls(database: Database, run: int, manifest: Manifest, role: Role) -> None:
    """For the replies that await the role. Each portion is committed whole, so this goes on after a kill."""
    benchmark, names = benchmark_of(manifest), list(manifest.settings)
    notes = [NOT_JUDGED] if role is Role.JUDGE else NOTES_FOR_READER
    awaiting = await database.analyse(plans.awaiting, run, role, settings_of(role, benchmark, names), notes)
    while awaiting:
        calls = await database.analyse(_first_portion, run, benchmark, role, awaiting[:_AT_ONCE])
        await database.write_patiently(_add, run, [call for call in calls if call])
        awaiting = awaiting[len(calls) :]
    await database.write_patiently(plans.count_again, run, settings_of(Role.JUDGE, benchmark, names))


def second_calls_for(
    cursor: Cursor, run: int, benchmark: Benchmark, role: Role, positions: Sequence[int]
) -> Iterator[Call | None]:
    """For each of the model's replies at these positions, the call that the role is due, or None."""
    while positions:
        yield from (calls := _first_portion(cursor, run, benchmark, role, positions[:_AT_ONCE]))
        positions = positions[max(1, len(calls)) :]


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
    return about(call, reading, second_calls.second_call(benchmark, role, call, response, members))


def about(call: Call, reading: Reading, second: Call) -> Call:
    """The second call as it is stored for this call, whose reply the rules have read so."""
    factors = call.factors | {AWAITED: str(reading.note)}
    return replace(
        call, position=second.role.start + call.position, prompt=second.prompt, factors=factors, read_from=None
    )


def _first_portion(
    cursor: Cursor, run: int, benchmark: Benchmark, role: Role, positions: Sequence[int]
) -> list[Call | None]:
    page = results.page(cursor, run, where={"position": list(map(str, positions))}, after=positions[0] - 1)
    items = plans.items_beside(cursor, run, [call.position for call, _ in page]) if role is Role.JUDGE else []
    sets = sets_in_order(items)
    return [call_due(benchmark, role, call, result.response, sets) for call, result in page]


def _add(cursor: Cursor, run: int, calls: Sequence[Call]) -> None:
    # This may be tried again, since a commit can land and still report a failure.
    if calls and not plans.has(cursor, run, calls[0].position):
        plans.add_second_calls(cursor, run, calls)
