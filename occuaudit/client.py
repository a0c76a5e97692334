"""A small client for the HTTP API."""

import gzip
import json
import os
import ssl
import tempfile
import time
import uuid
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, Self
from urllib.parse import quote

import httpx
from socksio import SOCKSError

from occuaudit.audits import Audits
from occuaudit.errors import Problem, ServiceUnreachable
from occuaudit.proxies import is_this_machine, proxy_variable
from occuaudit.records import Json, Run

_RETRY_SECONDS = 0.5
# A proxy's answer while the service behind it restarts.
_GATEWAY_STATUSES = (502, 503, 504)
# httpx lets a SOCKS proxy's malformed answer through as it is.
_NETWORK_ERRORS = (httpx.TransportError, SOCKSError)


class Client:
    """`api_key` defaults to OCCUAUDIT_API_KEY. A request that is safe to repeat is tried for `patience` seconds."""

    def __init__(
        self, url: str = "http://127.0.0.1:8000", api_key: str | None = None, *, patience: float = 120
    ) -> None:
        self.url = url.rstrip("/")
        self._patience = patience
        self._has_answered = False
        self.audits = Audits(self)
        key = api_key or os.environ.get("OCCUAUDIT_API_KEY", "").strip()
        address = httpx.URL(self.url)
        self._proxy_variable = proxy_variable(address)
        is_local = is_this_machine(address.host)
        # Reading the certificates is slow, and a plain address needs none. This context trusts no one.
        verify = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_local and address.scheme == "http" else True
        try:
            self._http = httpx.Client(
                base_url=address, timeout=httpx.Timeout(600, connect=10), trust_env=not is_local, verify=verify
            )
        except (ValueError, httpx.InvalidURL):
            raise ServiceUnreachable(
                "HTTP_PROXY, HTTPS_PROXY, ALL_PROXY or NO_PROXY holds an address that cannot be used. A proxy's "
                "begins with http://, https://, socks5:// or socks5h://."
            ) from None
        if key:
            self._http.headers["Authorization"] = f"Bearer {key}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def submit(self, request: Mapping[str, Any], idempotency_key: str | None = None) -> Run:
        """Always sends an Idempotency-Key, so that a retry cannot start a second paid run."""
        headers = {"Idempotency-Key": idempotency_key or str(uuid.uuid4())}
        return Run.from_json(self.call("POST", "/runs", json=request, headers=headers, repeatable=True))

    def get(self, run_id: str, wait: float = 0) -> Run:
        return Run.from_json(self.call("GET", _run_path(run_id), params={"wait": wait}))

    def wait(self, run_id: str, on_progress: Callable[[Run], None] | None = None) -> Run:
        """Until the run stops."""
        while True:
            run = self.get(run_id, wait=0.5 if on_progress else 30)
            if on_progress:
                on_progress(run)
            if run.stopped:
                return run
            if run.status == "paused":
                time.sleep(_RETRY_SECONDS)

    def estimate(self, request: Mapping[str, Any]) -> Json:
        """Calls no model."""
        return self.call("POST", "/runs/estimate", json=request, repeatable=True)

    def runs(self, **filters: Any) -> Iterator[Run]:
        """Newest first. `filters` takes `status`, `verdict`, `model`, `benchmark`, `schedule` and `label`."""
        return map(Run.from_json, self.items("/runs", **filters))

    def cancel(self, run_id: str) -> Run:
        return Run.from_json(self.call("POST", _run_path(run_id, "cancel"), repeatable=True))

    def resume(
        self,
        run_id: str,
        *,
        budget_usd: float | None = None,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        abandon_batches: bool = False,
    ) -> Run:
        """`api_key` and `headers` are those of the run's own endpoint."""
        secrets = {"api_key": api_key, "headers": dict(headers or {})}
        changes = {"budget_usd": budget_usd, "abandon_batches": abandon_batches, **secrets}
        return Run.from_json(self.call("POST", _run_path(run_id, "resume"), json=changes))

    def rescore(
        self,
        run_id: str,
        *,
        measures: Mapping[str, Any] | None = None,
        gates: Sequence[Mapping[str, Any]] = (),
        definition: Mapping[str, Any] | None = None,
        judge: str | None = None,
        reader: str | None = None,
        judge_generation: Mapping[str, Any] | None = None,
        budget_usd: float | None = None,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        wait: bool = True,
    ) -> Run:
        """Make a new run from a completed one's replies, and `wait` until it stops. Only a judge or a reader is called.

        A `definition` may differ only in measures. `api_key` and `headers` are those of the run's own endpoint.
        """
        fields: Json = {"measures": measures, "gates": gates, "definition": definition, "budget_usd": budget_usd}
        fields |= {"judge": judge, "reader": reader, "judge_generation": judge_generation}
        fields |= {"api_key": api_key, "headers": dict(headers or {})}
        added = {name: value for name, value in fields.items() if value is not None}
        run = Run.from_json(self.call("POST", _run_path(run_id, "rescore"), json=added))
        return self.wait(run.id) if wait and not run.stopped else run

    def label_sheet(
        self, run_id: str, measure: str | None = None, sets: int | None = None, format: str = "csv"
    ) -> bytes:
        """A random sample of a judged measure's replies, for people to label. `json` has the rubric as well."""
        query = {name: value for name, value in (("measure", measure), ("sets", sets)) if value is not None}
        return self.request("GET", _run_path(run_id, "labels", "sample"), params={"format": format, **query}).content

    def add_labels(self, run_id: str, sheet: Path | str) -> Run:
        """Make a new run, in which the labels of this filled sheet correct the judge."""
        upload = {"sheet": (Path(sheet).name, Path(sheet).read_bytes())}
        return Run.from_json(self.call("POST", _run_path(run_id, "labels"), files=upload))

    def delete(self, run_id: str) -> None:
        self.request("DELETE", _run_path(run_id))

    def import_run(self, files: Mapping[str, Path], **fields: str) -> Run:
        """`files` maps settings, `excluded` or `bundle` to paths. `fields` takes `model` and the other text fields."""
        uploads = {field: _unpacked(file) for field, file in files.items()}
        return Run.from_json(self.call("POST", "/runs/import", data=fields, files=uploads))

    def import_decisions(self, file: Path | str, **fields: Any) -> Run:
        """Audit a table of real decisions. `fields` takes `compare`, `selected`, `score` and the route's others.

        `statement` may be a Path, as well as its fields or its text.
        """
        files = {"decisions": Path(file)}
        if isinstance(fields.get("statement"), Path):
            files["statement"] = fields.pop("statement")
        return self.import_run(files, **form_fields(fields))

    def compare(self, baseline: str, candidate: str, **query: Any) -> Json:
        return self.call("GET", "/comparisons", params={"baseline": baseline, "candidate": candidate, **query})

    def bundle(self, run_id: str) -> bytes:
        return self.request("GET", _run_path(run_id, "bundle")).content

    def signing_key(self) -> str:
        """The public key of the service's bundles, in PEM."""
        return self.request("GET", "/signing-key").text

    def responses(self, run_id: str, **filters: Any) -> Iterator[Json]:
        """`filters` takes factors, `setting`, `outcome` and the route's others. `q` searches the replies' text."""
        return self.items(_run_path(run_id, "responses"), **filters)

    def export(self, run_id: str, format: str = "jsonl", **filters: Any) -> bytes:
        """The responses as `jsonl`, `csv` or `parquet`. Or the whole run, with no filters, as `inspect` or `eee`."""
        route = "export" if format in ("inspect", "eee") else "responses"
        return self.request("GET", _run_path(run_id, route), params={"format": format, **filters}).content

    def report(self, run_id: str, **query: Any) -> Json:
        """`query` takes `by`, `cluster` and filters by factor."""
        return self.call("GET", _run_path(run_id, "report"), params=query)

    def report_text(self, run_id: str, format: str = "markdown", **query: Any) -> str:
        return self.request("GET", _run_path(run_id, "report"), params={"format": format, **query}).text

    def usage(self, month: str | None = None) -> Json:
        """What the project has spent in a month such as "2026-12", by default this one."""
        return self.call("GET", "/usage", params={"month": month} if month else {})

    def backup(self, file: Path) -> None:
        """Needs the operator's key. An earlier file of that name is replaced only by a whole new one."""
        # Readable by its owner alone, since it holds every project's data.
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=".") as scratch:
            partial = Path(scratch) / "backup"
            partial.touch(0o600)
            try:
                with self._http.stream("POST", "/backup", timeout=None) as response, partial.open("wb") as out:
                    if not response.is_success:
                        response.read()
                        self._refuse(response)
                    out.writelines(response.iter_bytes())
            except _NETWORK_ERRORS as error:
                raise self._unreachable(str(error)) from error
            partial.replace(file)

    def items(self, path: str, **query: Any) -> Iterator[Json]:
        """Every item of a list, page after page."""
        query = {name: value for name, value in query.items() if value is not None}
        while True:
            page = self.call("GET", path, params=query)
            yield from page["items"]
            if page["next_cursor"] is None:
                return
            query["cursor"] = page["next_cursor"]

    def call(self, method: str, path: str, **options: Any) -> Json:
        """`request`, for a route that answers with JSON."""
        response = self.request(method, path, **options)
        try:
            body: Json = response.json()
        except ValueError:
            raise ServiceUnreachable(
                f"{self.url} did not answer with JSON. Check that it is an OccuAudit service."
            ) from None
        return body

    def request(self, method: str, path: str, *, repeatable: bool = False, **options: Any) -> httpx.Response:
        """Any route. `options` are httpx's. Raises Problem or ServiceUnreachable."""
        if options.get("json") is not None:
            # httpx raises an error at NaN or a date. Sent as they are, the service names the field that is wrong.
            options["content"] = json.dumps(options.pop("json"), default=str)
            options["headers"] = {"Content-Type": "application/json", **(options.get("headers") or {})}
        # An address that has never answered is more likely wrong than restarting.
        deadline = time.monotonic() + (self._patience if self._has_answered else self._patience / 10)
        while True:
            try:
                response = self._http.request(method, path, **options)
                if _is_problem(response) or response.status_code not in _GATEWAY_STATUSES:
                    break
                cause, unsent = f"HTTP {response.status_code}", False
            except _NETWORK_ERRORS as error:
                cause, unsent = str(error) or type(error).__name__, isinstance(error, httpx.ConnectError)
            if time.monotonic() >= deadline or not (unsent or repeatable or method == "GET"):
                raise self._unreachable(cause)
            time.sleep(_RETRY_SECONDS)
        self._has_answered = True
        if not response.is_success:
            self._refuse(response)
        return response

    def _unreachable(self, cause: str) -> ServiceUnreachable:
        if self._proxy_variable:
            return ServiceUnreachable(
                f"No answer from {self.url} through the proxy in {self._proxy_variable} ({cause}). Check that proxy, "
                f"or add {self._http.base_url.host} to NO_PROXY. Then check that the service is running."
            )
        return ServiceUnreachable(
            f"No answer from {self.url} ({cause}). Check the address, and that the service is running."
        )

    def _refuse(self, response: httpx.Response) -> NoReturn:
        if _is_problem(response):
            body = response.json()
            raise Problem(response.status_code, body["detail"], body.get("valid", ()), body.get("errors", ()), body)
        if self._proxy_variable and response.status_code in (
            httpx.codes.FORBIDDEN,
            httpx.codes.PROXY_AUTHENTICATION_REQUIRED,
        ):
            raise self._unreachable(f"HTTP {response.status_code}")
        detail = f"{self.url} answered HTTP {response.status_code}. Check that it is an OccuAudit service."
        raise Problem(response.status_code, detail)


def form_fields(fields: Mapping[str, Any]) -> dict[str, str]:
    """A form has only text, so a list or an object goes as JSON."""
    return {
        name: json.dumps(value, default=str) if isinstance(value, dict | list | tuple) else str(value)
        for name, value in fields.items()
        if value is not None
    }


def _is_problem(response: httpx.Response) -> bool:
    return bool(response.headers.get("content-type", "").startswith("application/problem+json"))


def _run_path(run_id: str, *rest: str) -> str:
    return "/".join(("/runs", quote(run_id, safe=""), *rest))


def _unpacked(file: Path) -> tuple[str, bytes]:
    """The name and the content to send. The service takes no compressed table."""
    if file.suffix != ".gz":
        return file.name, file.read_bytes()
    try:
        return file.stem, gzip.decompress(file.read_bytes())
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise OSError(f"{file} is not a whole gzip file: {error}.") from None
