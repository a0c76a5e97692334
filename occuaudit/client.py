"""A small client for the HTTP API."""

import os
import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self
from urllib.parse import quote

import httpx

from occuaudit.errors import Problem, ServiceUnreachable

Json = dict[str, Any]
Status = Literal["queued", "running", "paused", "completed", "failed", "cancelled"]

_RETRY_SECONDS = 0.5
# A proxy's answer while the service behind it restarts.
_GATEWAY_STATUSES = (502, 503, 504)


@dataclass(frozen=True)
class Progress:
    planned: int
    answered: int
    cached: int
    failed: int


@dataclass(frozen=True)
class Run:
    id: str
    status: Status
    reason: str | None
    verdict: Literal["pass", "fail", "inconclusive"] | None
    progress: Progress
    cost_usd: float | None
    # Every field, as the service sent it.
    json: Json = field(repr=False)

    @property
    def stopped(self) -> bool:
        return self.status not in ("queued", "running")

    @classmethod
    def from_json(cls, body: Json) -> Self:
        progress = Progress(*(body["progress"][name] for name in ("planned", "answered", "cached", "failed")))
        return cls(
            body["id"], body["status"], body["reason"], body["verdict"], progress, body["usage"]["cost_usd"], body
        )


class Client:
    """`api_key` defaults to OCCUAUDIT_API_KEY. A request that is safe to repeat is tried for `patience` seconds."""

    def __init__(
        self, url: str = "http://127.0.0.1:8000", api_key: str | None = None, *, patience: float = 120
    ) -> None:
        self.url = url.rstrip("/")
        self._patience = patience
        self._has_answered = False
        key = api_key or os.environ.get("OCCUAUDIT_API_KEY", "").strip()
        self._http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(600, connect=10),
            # A proxy from the environment cannot reach this machine's loopback.
            trust_env=httpx.URL(self.url).host not in ("127.0.0.1", "localhost", "::1"),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def submit(self, request: Mapping[str, Any], idempotency_key: str | None = None) -> Run:
        """Always sends an Idempotency-Key, so that a retry cannot start a second paid run."""
        headers = {"Idempotency-Key": idempotency_key or str(uuid.uuid4())}
        return Run.from_json(self.request("POST", "/runs", json=request, headers=headers, repeatable=True).json())

    def get(self, run_id: str, wait: float = 0) -> Run:
        return Run.from_json(self.request("GET", _run_path(run_id), params={"wait": wait}).json())

    def wait(self, run_id: str, on_progress: Callable[[Run], None] | None = None) -> Run:
        """Until the run stops, for whatever reason."""
        while True:
            run = self.get(run_id, wait=0.5 if on_progress else 30)
            if on_progress:
                on_progress(run)
            if run.stopped:
                return run

    def report(self, run_id: str, **query: Any) -> Json:
        """`query` takes `by`, `cluster` and filters by factor."""
        body: Json = self.request("GET", _run_path(run_id, "report"), params=query).json()
        return body

    def report_text(self, run_id: str, format: str = "markdown", **query: Any) -> str:
        return self.request("GET", _run_path(run_id, "report"), params={"format": format, **query}).text

    def request(self, method: str, path: str, *, repeatable: bool = False, **options: Any) -> httpx.Response:
        """Any route. `options` are httpx's. Raises Problem or ServiceUnreachable."""
        # An address that has never answered is more likely wrong than restarting.
        deadline = time.monotonic() + (self._patience if self._has_answered else self._patience / 10)
        while True:
            try:
                response = self._http.request(method, path, **options)
                is_problem = response.headers.get("content-type", "").startswith("application/problem+json")
                if is_problem or response.status_code not in _GATEWAY_STATUSES:
                    break
                cause, unsent = f"HTTP {response.status_code}", False
            except httpx.TransportError as error:
                cause, unsent = str(error) or type(error).__name__, isinstance(error, httpx.ConnectError)
            if time.monotonic() >= deadline or not (unsent or repeatable or method == "GET"):
                raise ServiceUnreachable(
                    f"No answer from {self.url} ({cause}). Check the address, and that the service is running."
                )
            time.sleep(_RETRY_SECONDS)
        self._has_answered = True
        if is_problem:
            body = response.json()
            raise Problem(response.status_code, body["detail"], body.get("valid", ()))
        if not response.is_success:
            raise Problem(
                response.status_code,
                f"{self.url} answered HTTP {response.status_code}. Check that it is an OccuAudit service.",
            )
        return response


def _run_path(run_id: str, *rest: str) -> str:
    return "/".join(("/runs", quote(run_id, safe=""), *rest))
