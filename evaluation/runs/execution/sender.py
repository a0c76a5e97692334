"""One call, through its attempts, to a recorded reply."""

import logging
import time
from datetime import UTC, datetime
from typing import Any

from evaluation.runs.execution.active_run import ActiveRun
from evaluation.runs.execution.admission import Admission, Attempt
from evaluation.runs.execution.halts import is_final
from evaluation.runs.execution.journal import Journal
from evaluation.runs.execution.outages import Outages
from evaluation.runs.execution.output_caps import OutputCaps
from evaluation.runs.execution.uninterrupted import uninterrupted
from evaluation.runs.reading import result_of
from evaluation.runs.spending.charges import charge_for, counted_usage
from providers.errors import CallFailed, Fault
from providers.messages import Reply
from providers.retries import retrying
from storage.database import Database
from storage.records import REPLAYED, Call, Charge, Response
from storage.rows import storable

logger = logging.getLogger(__name__)


class Sender:
    def __init__(self, run: ActiveRun, journal: Journal, admission: Admission) -> None:
        self.outages = Outages()
        self._run = run
        self._provider = run.target.provider
        self._journal = journal
        self._admission = admission
        self._caps = OutputCaps(run)
        # The latest failure of each call that is being tried again, by position, oldest first.
        self._retrying: dict[int, CallFailed] = {}

    @property
    def delays(self) -> dict[str, Any]:
        """What is holding the run up now, as fields of its Progress."""
        failures = list(self._retrying.values())
        throttled = self._admission.lane.is_throttled or any(failed.fault is Fault.THROTTLED for failed in failures)
        reason = storable(failures[-1].message) if failures else None
        return {"throttled": throttled, "retrying": len(failures), "retry_reason": reason}

    async def send(self, call: Call, key: str, *, trial: bool = False) -> None:
        """Raises CallFailed when the retries are used up."""
        try:
            await retrying(lambda: self._attempt(call, key), self._provider.config, trial=trial)
        finally:
            self._retrying.pop(call.position, None)

    async def _attempt(self, call: Call, key: str) -> None:
        attempt = await self._admission.admit(call)
        self._run.meter.admitted(attempt.seconds_waited, retry=call.position in self._retrying)
        if not self._provider.paid:
            return await self._exchange(attempt, key)
        # From here on the call is paid for. Whatever stops the run, its answer is awaited and stored.
        return await uninterrupted(self._exchange(attempt, key))

    async def _exchange(self, attempt: Attempt, key: str) -> None:
        call = attempt.call
        try:
            if self._provider.paid:
                await self._journal.sending(call.position, attempt.reservation.usd)
            started = time.monotonic()
            reply, cacheable = await self._caps.send(call.setting, attempt.request)
        except CallFailed as failed:
            self._note_failure(attempt, failed)
            if self._settle(attempt, failed):
                await self._journal.record([])
            raise
        except BaseException:
            self._journal.settled(call.position, None)
            self._admission.release(attempt, None, {}, None)
            raise
        seconds = time.monotonic() - started
        self.outages.alive_at(started)
        self._run.meter.attempted("answered", seconds)
        charge = self._settle(attempt, reply)
        response = response_of(self._run.database, key if cacheable else None, reply, charge, seconds)
        await self._record(call, response, reply.libraries)

    async def _record(self, call: Call, response: Response, libraries: dict[str, str]) -> None:
        run, known = self._run, self._run.target.manifest.model.libraries
        if new := {name: version for name, version in libraries.items() if version not in known.get(name, ())}:
            for name, version in new.items():
                known.setdefault(name, []).append(version)
            await run.save_manifest()
        await self._journal.record([await result_of(run.database, run.target.benchmark, call, response)])
        run.resources.shared.publish(response)

    def _settle(self, attempt: Attempt, outcome: Reply | CallFailed) -> Charge | None:
        charge = charge_for(outcome, attempt.reservation, self._run.target.pricer)
        self._journal.settled(attempt.call.position, charge)
        self._admission.release(attempt, counted_usage(outcome), outcome.limits, charge)
        return charge

    def _note_failure(self, attempt: Attempt, failed: CallFailed) -> None:
        position = attempt.call.position
        if earlier := self._retrying.pop(position, None):
            failed.follow(earlier)
        self._retrying[position] = failed
        if is_final(failed):
            # Held here, since a caller that was cancelled meanwhile never sees the failure.
            self.outages.held.append((attempt.call, failed))
        if failed.of_the_row:
            self.outages.alive_at(time.monotonic())
        if failed.fault is Fault.THROTTLED:
            self._admission.lane.throttled(attempt.permit, failed.wait)
        self._run.meter.attempted(failed.fault)
        fields = {"position": position, "fault": failed.fault, "detail": failed.message}
        logger.info("An attempt failed", extra={"fields": fields})


def response_of(
    database: Database, key: str | None, reply: Reply, charge: Charge | None, seconds: float | None = None
) -> Response:
    """With no `key`, the response serves its own run alone."""
    return Response(
        id=database.new_response_id(),
        cache_key=key,
        created_at=datetime.now(UTC),
        text=storable(reply.text),
        stop=reply.stop,
        vendor_stop=f"{reply.vendor_stop or ''} {REPLAYED}".lstrip() if reply.replayed else reply.vendor_stop,
        probabilities=reply.probabilities,
        served_model=reply.served_model,
        request_id=reply.request_id,
        input_tokens=reply.usage.input_tokens if reply.usage else None,
        output_tokens=reply.usage.output_tokens if reply.usage else None,
        reasoning_tokens=reply.usage.reasoning_tokens if reply.usage else None,
        cost_usd=charge.usd if charge else None,
        latency_ms=None if seconds is None else round(seconds * 1000, 1),
        thinking=storable(reply.thinking) if reply.thinking else None,
    )
