"""What a reply becomes: a response, a reading, and a commit."""

from collections.abc import Mapping
from datetime import UTC, datetime

from evaluation.runs.cache import SharedCalls
from evaluation.runs.execution.journal import Journal
from evaluation.runs.reading import result_of
from evaluation.runs.target import Target
from providers.messages import Reply
from storage.database import Database
from storage.records import REPLAYED, Call, Charge, Response
from storage.rows import storable


class Recorder:
    def __init__(self, database: Database, target: Target, journal: Journal, shared: SharedCalls) -> None:
        self.journal = journal
        self._database = database
        self._target = target
        self._shared = shared

    async def record_reply(
        self, call: Call, key: str | None, reply: Reply, charge: Charge | None, seconds: float
    ) -> None:
        """With no `key`, the response serves this run alone."""
        response = response_of(self._database, key, reply, charge, seconds)
        await self._record_libraries(reply.libraries)
        await self.journal.record([await result_of(self._database, self._target.benchmark, call, response)])
        self._shared.publish(response)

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


def response_of(
    database: Database, key: str | None, reply: Reply, charge: Charge | None, seconds: float | None = None
) -> Response:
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
