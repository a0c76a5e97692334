"""The client's access to audits, as `client.audits`."""

import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from occuaudit.records import Audit, Json, Ranking

if TYPE_CHECKING:
    from occuaudit.client import Client


class Audits:
    def __init__(self, client: "Client") -> None:
        self._client = client

    def submit(self, request: Mapping[str, Any], idempotency_key: str | None = None) -> Audit:
        """Always sends an Idempotency-Key, so that a retry cannot start a second paid audit."""
        headers = {"Idempotency-Key": idempotency_key or str(uuid.uuid4())}
        return Audit.from_json(self._client.call("POST", "/audits", json=request, headers=headers, repeatable=True))

    def estimate(self, request: Mapping[str, Any]) -> Json:
        """Calls no model."""
        return self._client.call("POST", "/audits/estimate", json=request, repeatable=True)

    def get(self, audit_id: str, wait: float = 0) -> Audit:
        return Audit.from_json(self._client.call("GET", _path(audit_id), params={"wait": wait}))

    def wait(self, audit_id: str, on_progress: Callable[[Audit], None] | None = None) -> Audit:
        """Until none of its runs is under way."""
        while True:
            audit = self.get(audit_id, wait=0.5 if on_progress else 30)
            if on_progress:
                on_progress(audit)
            if audit.stopped:
                return audit

    def newest(self, schedule: str | None = None) -> Iterator[Audit]:
        return map(Audit.from_json, self._client.items("/audits", schedule=schedule))

    def cancel(self, audit_id: str) -> Audit:
        return Audit.from_json(self._client.call("POST", _path(audit_id, "cancel"), repeatable=True))

    def resume(
        self,
        audit_id: str,
        *,
        budget_usd: float | None = None,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        abandon_batches: bool = False,
    ) -> Audit:
        """`api_key` and `headers` are those of its runs' own endpoint."""
        secrets = {"api_key": api_key, "headers": dict(headers or {})}
        changes = {"budget_usd": budget_usd, "abandon_batches": abandon_batches, **secrets}
        return Audit.from_json(self._client.call("POST", _path(audit_id, "resume"), json=changes))

    def delete(self, audit_id: str) -> None:
        """Its runs stay."""
        self._client.request("DELETE", _path(audit_id))

    def report(self, audit_id: str) -> Json:
        return self._client.call("GET", _path(audit_id, "report"))

    def rankings(self, audit_id: str) -> list[Ranking]:
        return list(map(Ranking.from_json, self.report(audit_id)["rankings"]))

    def report_text(self, audit_id: str, format: str = "markdown") -> str:
        """HTML stands alone, with no link to the service."""
        return self._client.request("GET", _path(audit_id, "report"), params={"format": format, "download": True}).text

    def bundle(self, audit_id: str) -> bytes:
        return self._client.request("GET", _path(audit_id, "bundle")).content


def _path(audit_id: str, *rest: str) -> str:
    return "/".join(("/audits", quote(audit_id, safe=""), *rest))
