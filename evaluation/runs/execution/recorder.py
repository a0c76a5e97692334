"""What a reply becomes: a charge, a response, a reading, and a commit."""

from collections.abc import Mapping
from datetime import UTC, datetime

from evaluation.runs.cache import RunCache
from evaluation.runs.execution.budget import Reservation
from evaluation.runs.execution.journal import Journal
from evaluation.runs.target import Target
from providers.errors import CallFailed
from providers.messages import Reply, Stop, Usage
from storage.database import Database
from storage.records import Call, Charge, Response
from storage.rows import storable


class Recorder:
    def __init__(self, database: Database, target: Target, journal: Journal, cache: RunCache) -> None:
        self.journal = journal
        self._database = database
        self._target = target
        self._cache = cache

    def charge_for(self, outcome: Reply | CallFailed, reservation: Reservation) -> Charge | None:
        """At the usage that the vendor reports. If it reports none but may have billed, at the reservation."""
        pricer = self._target.pricer
        if usage := counted_usage(outcome):
            return Charge(usage.input_tokens, usage.output_tokens, pricer(usage) if pricer else None)
        # A filter that reports no usage stopped the call before the model.
        billed = outcome.stop is not Stop.BLOCKED if isinstance(outcome, Reply) else outcome.maybe_billed
        if not billed:
            return None
        most = reservation.usage
        return Charge(most.input_tokens, most.output_tokens, reservation.usd if pricer else None, estimated=True)

    async def record_reply(
        self, call: Call, key: str | None, reply: Reply, charge: Charge | None, seconds: float
    ) -> None:
        """With no `key`, the response serves this run alone."""
        response = Response(
            id=self._database.new_response_id(),
            cache_key=key,
            created_at=datetime.now(UTC),
            text=storable(reply.text),
            stop=reply.stop,
            vendor_stop=reply.vendor_stop,
            probabilities=reply.probabilities,
            served_model=reply.served_model,
            request_id=reply.request_id,
            input_tokens=reply.usage.input_tokens if reply.usage else None,
            output_tokens=reply.usage.output_tokens if reply.usage else None,
            reasoning_tokens=reply.usage.reasoning_tokens if reply.usage else None,
            cost_usd=charge.usd if charge else None,
            latency_ms=round(seconds * 1000, 1),
            thinking=storable(reply.thinking) if reply.thinking else None,
        )
        await self._record_libraries(reply.libraries)
        await self.journal.record([self._target.benchmark.result(call, response)], charge)
        if key:
            self._cache.publish(key, response)

    async def warn(self, warning: str) -> None:
        manifest = self._target.manifest
        if warning not in manifest.warnings:
            manifest.warnings.append(warning)
            await self.journal.save_manifest(manifest)

    async def _record_libraries(self, versions: Mapping[str, str]) -> None:
        known = self._target.manifest.model.libraries
        if new := {name: version for name, version in versions.items() if version not in known.get(name, ())}:
            for name, version in new.items():
                known.setdefault(name, []).append(version)
            await self.journal.save_manifest(self._target.manifest)


def counted_usage(outcome: Reply | CallFailed) -> Usage | None:
    """Some servers report zeros for "not counted", with a reply."""
    return None if isinstance(outcome, Reply) and outcome.usage and not outcome.usage.input_tokens else outcome.usage
