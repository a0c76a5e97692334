"""Taking a batch's calls back, with their replies or without. Doing any of it twice changes nothing."""

import asyncio
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from evaluation.benchmarks.registry import benchmark_of
from evaluation.runs.execution.halts import is_final
from evaluation.runs.execution.meters import RunMeter
from evaluation.runs.execution.resources import Resources
from evaluation.runs.execution.sender import response_of
from evaluation.runs.reading import read_reply
from evaluation.runs.spending.budget import Budget
from evaluation.runs.spending.charges import Reservation, charge_for, charges_for_lost, may_be_billed
from providers.batches.base import BatchApi, Outcome, State, Ticket
from providers.errors import CallFailed, Fault
from providers.messages import AnswerMode, Reply, Usage
from providers.prices import Pricer
from storage import batches, plans, results, runs
from storage.database import Database
from storage.portions import portions
from storage.records import BatchRow, Charge, Payer, Response, Result, Role, Stage, Submitted
from storage.responses import add as add_responses
from storage.rows import Cursor

_LINES_AT_ONCE = 500


@dataclass
class Ending:
    """What became of a batch."""

    batch: BatchRow
    refusal: CallFailed | None = None
    replies: int = 0
    # By position, the calls that have no reply: how each failed, or None if the vendor did not run it.
    unanswered: dict[int, CallFailed | None] = field(default_factory=dict)
    # Those of them that the vendor says it answered, and that its results lack.
    lost: list[int] = field(default_factory=list)


def ticket_of(batch: BatchRow) -> Ticket:
    return Ticket(batch.token, batch.calls, batch.sent_at, batch.upload, batch.vendor_id)


class Collector:
    def __init__(self, resources: Resources, budget: Budget, pricer: Pricer | None, payer: Payer) -> None:
        self._resources = resources
        self._database = resources.database
        self._budget = budget
        self._pricer = pricer
        self._meter = RunMeter(resources.meters, payer.project, payer.model)

    async def store_replies(self, api: BatchApi[Any], batch: BatchRow, state: State) -> Ending:
        """The other calls stay in the batch until `close`."""
        left, ending = await self._database.read(batches.calls_of, batch.token), Ending(batch, state.refusal)
        failures: dict[int, CallFailed | None] = {}
        # The vendor does not count these as answered, though they may be replies to us.
        unbilled: set[int] = set()
        with tempfile.TemporaryFile(dir=self._resources.scratch) as file:
            await api.fetch(state, file)
            outcomes = api.outcomes(ticket_of(batch), file, AnswerMode(batch.answer_mode))
            while page := await asyncio.to_thread(_next_page, outcomes):
                replies = []
                for position, outcome in page:
                    if not (outcome and may_be_billed(outcome)):
                        unbilled.add(position)
                    if not isinstance(outcome, Reply):
                        failures[position] = outcome
                    elif call := left.pop(position, None):
                        replies.append((call, outcome))
                await self._store(batch, replies)
        ending.replies = batch.calls - len(left)
        ending.unanswered = {position: failures.get(position) for position in left}
        absent = [position for position in left if position not in failures]
        accounted_for = batch.calls - len(absent) - len(unbilled)
        ending.lost = absent if state.answered is None else absent[: max(0, state.answered - accounted_for)]
        for position in ending.lost:
            ending.unanswered[position] = CallFailed(
                Fault.TRANSIENT, "The batch's results have no readable line for this call", may_recur=True
            )
        return ending

    async def close(self, ending: Ending) -> BatchRow:
        """The calls that are left become pending again, but for those that would only be paid for in vain."""
        batch = replace(ending.batch, stage=Stage.REMOVING)
        left = await self._database.read(batches.calls_of, batch.token)
        lost = [left[position].usd for position in ending.lost if position in left]
        role = Role.at(next(iter(left), 0))
        charges = await self._database.read(charges_for_lost, batch.payer, batch.run, role, lost)
        failures = {position: failed for position, failed in ending.unanswered.items() if failed and position in left}
        for position, failed in failures.items():
            self._meter.attempted(failed.fault)
            charges += filter(None, [self._charge(left[position], failed)])
        # These end with their charge, since no other memory of them would outlast a restart.
        final = {position: failed.message for position, failed in failures.items() if is_final(failed)}
        await self._take_back(batch, left.values(), final, charges)
        return batch

    async def write_off(self, batch: BatchRow) -> BatchRow:
        """If the vendor ever had it, it may have answered all of it."""
        calls = {} if batch.stage == Stage.UPLOADING else await self._database.read(batches.calls_of, batch.token)
        return await self.close(Ending(batch, lost=list(calls)))

    async def _store(self, batch: BatchRow, replies: Sequence[tuple[Submitted, Reply]]) -> None:
        if not replies:
            return
        responses: dict[int, Response] = {}
        charges: list[Charge] = []
        for call, reply in replies:
            charge = self._charge(call, reply)
            responses[call.position] = response_of(self._database, call.cache_key, reply, charge)
            charges += filter(None, [charge])
        await self._take_back(batch, [call for call, _ in replies], responses, charges)
        for response in responses.values():
            self._resources.shared.publish(response)
            self._meter.attempted("answered")

    async def _take_back(
        self, batch: BatchRow, calls: Collection[Submitted], ends: Mapping[int, Response | str], charges: list[Charge]
    ) -> None:
        """The calls leave the batch in the transaction that stores their results and their charges."""
        read = await self._database.analyse(_results, self._database, batch, ends) if ends else []

        def record(cursor: Cursor) -> None:
            if batches.take_back(cursor, batch, [call.position for call in calls]):
                self._budget.record(cursor, charges)
                if runs.numbered(cursor, batch.run):
                    results.record(cursor, batch.run, read)
                else:  # its run is deleted, but they are paid for
                    add_responses(cursor, (end for end in ends.values() if isinstance(end, Response)))
            batches.save_progress(cursor, batch)

        await self._database.write_patiently(record)
        self._budget.settle_batch(sum(call.usd for call in calls), charges)
        self._meter.charged(charges)

    def _charge(self, call: Submitted, outcome: Reply | CallFailed) -> Charge | None:
        return charge_for(outcome, Reservation(Usage(call.input_tokens, call.output_tokens), call.usd), self._pricer)


def _next_page(outcomes: Iterator[tuple[int, Outcome]]) -> list[tuple[int, Outcome]]:
    def size_of(line: tuple[int, Outcome]) -> int:
        return len(reply.text) + len(reply.thinking or "") if isinstance(reply := line[1], Reply) else 0

    return next(portions(islice(outcomes, _LINES_AT_ONCE), size_of), [])


def _results(cursor: Cursor, database: Database, batch: BatchRow, ends: Mapping[int, Response | str]) -> list[Result]:
    """`ends` has each call's response, or its error."""
    if (run := runs.numbered(cursor, batch.run)) is None:
        return []
    benchmark = benchmark_of(run)
    return [
        benchmark.result(call, None, error=end)
        if isinstance(end := ends[call.position], str)
        else read_reply(database, benchmark, call, end)
        for call in plans.load(cursor, run.number, list(ends))
    ]
