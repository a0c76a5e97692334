"""Making a run's calls side by side: first a trial alone, then the rest, until they end or the run must halt."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from evaluation.core.run import Halt, Status
from evaluation.runs.cache import Keyed, RunCache
from evaluation.runs.execution.backlog import PAGE, Backlog
from evaluation.runs.execution.early_stop import Decided, EarlyStop
from evaluation.runs.execution.flaws.check import FlawCheck
from evaluation.runs.execution.halts import CONCERNS_ONE_CALL, halt_for, is_final
from evaluation.runs.execution.journal import Journal
from evaluation.runs.execution.outages import are_last_few
from evaluation.runs.execution.sender import Sender
from evaluation.runs.target import Target
from providers.errors import CallFailed, Fault
from storage.records import Call

# An application that refuses so many rows, and has answered none, is being asked in the wrong way.
_MOST_REFUSED_ROWS = 3


@dataclass
class Dispatcher:
    target: Target
    sender: Sender
    cache: RunCache
    journal: Journal
    early_stop: EarlyStop
    check: FlawCheck
    answered: int

    def __post_init__(self) -> None:
        self._outages = self.sender.outages
        self._last_few = False
        self._probing = asyncio.Lock()

    async def run(self, calls: Backlog, *, proven: bool) -> None:
        """`proven` says that this run has had an answer from the endpoint before. Raises Halt."""
        self._last_few = are_last_few(len(calls), self.answered)
        try:
            await self._make(calls, proven)
            if not self._last_few and self._outages.are_too_many(self.answered):
                raise self._outages.halt()
        except Decided:
            pass
        except Halt:
            await self.journal.drain()
            if not self.early_stop.decided:  # the answers that were still on their way may have been enough
                raise
        await self._record(self._outages.take_errors(run_is_over=not calls.left_in_batch))
        if calls.left_in_batch:
            raise self.cache.wait_for(calls.left_in_batch)

    async def _make(self, calls: Backlog, proven: bool) -> None:
        self.early_stop.check()
        await self.trials(calls, proven)
        try:
            async with asyncio.TaskGroup() as workers:
                # A few more than can be in flight: a worker also spends time reading its image and committing.
                for _ in range(min(len(calls), self.target.provider.config.max_concurrency + 8)):
                    workers.create_task(self._work(calls))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def trials(self, calls: Backlog, proven: bool) -> None:
        """One call with each output cap goes alone, so that a wrong key, model or parameter wastes no others."""
        rest: list[Keyed] = []
        tried_caps: set[int | None] = set()
        # An answer in the cache shows that this very request is sound, though not that the key still is.
        sound = proven or self.answered > 0
        # By cluster, since one CV's variants would all be refused alike.
        refused: dict[object, CallFailed] = {}
        while len(rest) < PAGE // 2 and (taken := await calls.take()):
            call, key = taken
            cap = self.target.manifest.settings[call.setting].output_cap
            if cap in tried_caps or call.item.cluster in refused:
                rest.append(taken)
                continue
            try:
                await self._answer(call, key, trial=not proven)
            except CallFailed as failed:
                if failed.fault is Fault.BAD_ITEM or failed.accepted or (sound and failed.fault in CONCERNS_ONE_CALL):
                    await self._hold(call, failed)
                elif failed.of_the_row:
                    await self._hold(call, failed)
                    refused[call.item.cluster] = failed
                    if len(refused) == _MOST_REFUSED_ROWS:
                        break
                    continue
                elif is_final(failed) and failed.fault is Fault.REJECTED and len(self._outages.held) == 1:
                    # One reply that is too large may be that call's alone, so the next call is the trial.
                    await self._hold(call, failed)
                    continue
                elif proven or failed.fault in (Fault.QUOTA, Fault.THROTTLED):
                    raise halt_for(failed) from failed
                else:
                    raise halt_for(failed, Status.FAILED) from failed
            tried_caps.add(cap)
        if refused and not self.answered:
            raise halt_for(next(iter(refused.values())), Status.FAILED)
        calls.put_back(rest)
        await self.record_final_errors()
        await self.check.now(may_halt=bool(calls))

    async def _work(self, calls: Backlog) -> None:
        while taken := await calls.take():
            call, key = taken
            await self.early_stop.room_for(call)
            await self._try(call, key)
            await self.check.after_call(may_halt=bool(calls))
            if self._outages.looks_down and not self._last_few:
                await self._probe(calls)
            await self._record(self._outages.take_errors())
            self.early_stop.check()

    async def _probe(self, calls: Backlog) -> None:
        """Bad images can lie side by side, so a call from the far end of the plan says whether it is an outage."""
        async with self._probing:
            if (
                self._outages.looks_down
                and (last := await calls.take_last())
                and (failed := await self._try(*last))
                and self._outages.looks_down
            ):
                raise halt_for(failed)

    async def _try(self, call: Call, key: str) -> CallFailed | None:
        try:
            await self._answer(call, key)
        except CallFailed as failed:
            if failed.fault not in CONCERNS_ONE_CALL:
                raise halt_for(failed) from failed
            await self._hold(call, failed)
            return failed
        return None

    async def _answer(self, call: Call, key: str, *, trial: bool = False) -> None:
        async with self.cache.claim(key) as response:
            if response is None:
                await self.sender.send(call, key, trial=trial)
        if response:
            # Another run's answer shows, as one of our own would, when the endpoint was alive.
            age = (datetime.now(UTC) - response.created_at).total_seconds() + (response.latency_ms or 0) / 1000
            self._outages.alive_at(time.monotonic() - age)
            await self.journal.record([await self.cache.hit(call, response)])
        self.answered += 1

    async def _hold(self, call: Call, failed: CallFailed) -> None:
        if not is_final(failed):  # the sender holds those
            self._outages.held.append((call, failed))
        await self.early_stop.note([self.target.benchmark.result(call, None)])

    async def record_final_errors(self) -> None:
        """However the calls end, so that none is paid for again unasked. Those of an outage are still no errors."""
        if not self._outages.are_too_many(self.answered):
            await self._record(self._outages.take(is_final))

    async def _record(self, errors: Sequence[tuple[Call, CallFailed]]) -> None:
        if errors:
            benchmark = self.target.benchmark
            await self.journal.record([benchmark.result(call, None, error=failed.message) for call, failed in errors])
