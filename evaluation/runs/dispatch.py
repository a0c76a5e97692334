"""Making a run's calls side by side, and telling a call that fails from an endpoint that has."""

import asyncio

from evaluation.benchmarks.base import ERROR, Benchmark, read_safely
from evaluation.reports.usability import MOST_UNUSABLE
from evaluation.runs.backlog import PAGE, Backlog, Keyed
from evaluation.runs.caller import Caller
from evaluation.runs.journal import Journal
from evaluation.runs.run import Halt, ReasonCode, Status
from evaluation.runs.sharing import SharedCalls, Wanted
from evaluation.runs.stopping import Decided, Watch
from evaluation.runs.target import Target
from providers.errors import CallFailed, Fault
from storage.records import Call, Result

# This many items that fail for good, with no answer in between, look like an outage.
_OUTAGE = 5
_ADVICE = {
    Fault.QUOTA: ("The quota or credit at the vendor is used up.", "Resume the run when there is more."),
    Fault.THROTTLED: ("The vendor's rate limit did not lift.", "Resume the run later, or set a lower limit."),
    Fault.UNREACHABLE: ("The endpoint cannot be reached.", "Resume the run when it is up."),
    Fault.PROXY: ("The proxy failed.", "Then resume the run."),
    Fault.TRANSIENT: ("The endpoint keeps failing.", "Resume the run when it has recovered."),
    Fault.DENIED: ("The key or the model was refused.", "Check both, and the provider's base_url."),
    Fault.REJECTED: ("The request was refused.", "Change what the message names, and post the run again."),
    Fault.BAD_ITEM: ("The images were refused.", "Try a smaller generation.max_image_edge."),
}
_REASON_CODES: dict[Fault, ReasonCode] = {
    **dict.fromkeys((Fault.QUOTA, Fault.THROTTLED), "quota"),
    **dict.fromkeys((Fault.DENIED, Fault.REJECTED, Fault.BAD_ITEM), "rejected"),
}
_CONCERNS_ONE_CALL = (Fault.TRANSIENT, Fault.REJECTED, Fault.BAD_ITEM)


class Dispatcher:
    def __init__(
        self,
        target: Target,
        benchmark: Benchmark,
        caller: Caller,
        journal: Journal,
        shared: SharedCalls,
        wanted: Wanted,
        watch: Watch,
        answered: int,
    ) -> None:
        self._target = target
        self._benchmark = benchmark
        self._caller = caller
        self._journal = journal
        self._shared = shared
        self._wanted = wanted
        self._watch = watch
        # Calls that failed for good since the endpoint last showed life. They are errors only if it shows life again.
        self._suspects: list[tuple[float, Call, CallFailed]] = []
        self._answered = answered
        self._last_few = False
        self._probing = asyncio.Lock()

    async def run(self, calls: Backlog, *, proven: bool) -> None:
        """`proven` says that this run has had an answer from the endpoint before. Raises Halt."""
        # Someone who asks again for a run's last few calls should get its report, even if they always fail.
        self._last_few = len(calls) <= MOST_UNUSABLE * self._answered
        try:
            await self._make(calls, proven)
            if not self._last_few and (self._looks_down() or len(self._suspects) > self._answered):
                raise _halt(self._suspects[-1][2])
        except Decided:
            pass
        except Halt:
            await self._journal.drain()
            if not self._watch.decided:  # the answers that were still on their way may have been enough
                raise
        await self._convict(before=float("inf"))

    async def _make(self, calls: Backlog, proven: bool) -> None:
        self._watch.check()
        await self._trials(calls, proven)
        try:
            async with asyncio.TaskGroup() as workers:
                # A few more than can be in flight: a worker also spends time reading its image and committing.
                for _ in range(min(len(calls), self._target.provider.config.max_concurrency + 8)):
                    workers.create_task(self._work(calls))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _trials(self, calls: Backlog, proven: bool) -> None:
        """One call with each output cap goes alone, so that a wrong key, model or parameter wastes no others."""
        rest: list[Keyed] = []
        tried_caps: set[int | None] = set()
        # An answer in the cache shows that this very request is sound, though not that the key still is.
        sound = proven or self._answered > 0
        while len(rest) < PAGE // 2 and (taken := await calls.take()):
            call, key = taken
            cap = self._target.manifest.settings[call.setting].output_cap
            if cap in tried_caps:
                rest.append(taken)
                continue
            try:
                await self._answer(call, key, trial=not proven)
            except CallFailed as failed:
                if failed.fault is Fault.BAD_ITEM or failed.accepted or (sound and failed.fault in _CONCERNS_ONE_CALL):
                    self._suspect(call, failed)
                elif proven or failed.fault in (Fault.QUOTA, Fault.THROTTLED):
                    raise _halt(failed) from failed
                else:
                    raise _halt(failed, Status.FAILED) from failed
            tried_caps.add(cap)
        calls.put_back(rest)

    async def _work(self, calls: Backlog) -> None:
        while taken := await calls.take():
            call, key = taken
            await self._watch.room_for(call)
            await self._try(call, key)
            if self._looks_down() and not self._last_few:
                await self._probe(calls)
            await self._convict(before=self._caller.last_alive)
            self._watch.check()

    async def _probe(self, calls: Backlog) -> None:
        """Bad images can lie side by side, so a call from the far end of the plan says whether it is an outage."""
        async with self._probing:
            if (
                self._looks_down()
                and (last := await calls.take_last())
                and (failed := await self._try(*last))
                and self._looks_down()
            ):
                raise _halt(failed)

    async def _try(self, call: Call, key: str) -> CallFailed | None:
        try:
            await self._answer(call, key)
        except CallFailed as failed:
            if failed.fault not in _CONCERNS_ONE_CALL:
                raise _halt(failed) from failed
            self._suspect(call, failed)
            return failed
        return None

    async def _answer(self, call: Call, key: str, *, trial: bool = False) -> None:
        response = None
        if self._target.request.cache == "refresh":
            await self._caller.ask(call, key, trial=trial)
        else:
            async with self._shared.lock(key):
                try:
                    if (response := self._wanted.responses.get(key)) is None:
                        await self._caller.ask(call, key, trial=trial)
                finally:
                    self._wanted.remove(key)
        if response:
            self._caller.note_shared(response)
            reading = read_safely(self._benchmark, call, response)
            await self._journal.record(Result(call.position, reading, response, cached=True))
        self._answered += 1

    def _suspect(self, call: Call, failed: CallFailed) -> None:
        self._suspects.append((failed.failing_since, call, failed))
        self._watch.note(call.position, ERROR)

    def _looks_down(self) -> bool:
        return len({call.item.name for since, call, _ in self._suspects if since >= self._caller.last_alive}) >= _OUTAGE

    async def _convict(self, before: float) -> None:
        guilty = [(call, failed) for since, call, failed in self._suspects if since < before]
        if guilty:
            self._suspects = [suspect for suspect in self._suspects if suspect[0] >= before]
            errors = (Result(call.position, ERROR, error=failed.message) for call, failed in guilty)
            await asyncio.gather(*map(self._journal.record, errors))


def _halt(failed: CallFailed, status: Status = Status.PAUSED) -> Halt:
    what, next_step = _ADVICE[failed.fault]
    trial = "The trial call failed. " if status is Status.FAILED else ""
    return Halt(
        _REASON_CODES.get(failed.fault, "endpoint"), f"{trial}{what} {failed.message.rstrip('.')}. {next_step}", status
    )
