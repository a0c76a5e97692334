"""The real service on a loopback port, with a simulated vendor and a small dataset."""

import json
import threading
import time
from collections import Counter
from pathlib import Path

import httpx
import pytest

from api.server import Server
from evaluation.core.config import Config
from storage import results, runs
from tests.support import pictures
from tests.support.processes import serve_in_a_process
from tests.support.sizes import IS_LONG
from tests.support.vendor import Vendor

KEY = "sk-simulated-0123456789abcdef"
DATA = Path(__file__).parents[1] / "data"
SHARED = Path(__file__).parents[3] / "shared" / "data"
needs_authors_data = pytest.mark.skipif(
    not SHARED.is_dir(), reason="the authors' files have no licence, and are not here"
)


def eventually(condition, seconds=30):
    start = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - start
        assert waited < seconds, "the condition never came true"
        # Ever less often, since many conditions are requests that take the CPU from what they wait for.
        time.sleep(min(0.01 + waited / 10, 0.05))
    return result


def failing_first(function, errors):
    """Takes each error out of the list and raises it, and works once the list is empty."""

    def unreliable(*arguments):
        if errors:
            raise errors.pop(0)
        return function(*arguments)

    return unreliable


class Lab:
    def __init__(self, folder, vendor=Vendor):
        self.folder = folder
        self.dataset = folder / "dataset"
        self.vendor = vendor().start()
        self.log = folder / "service.log"
        self._server = self.process = None

    def provider(self, kind="openai-compatible", **more):
        url = self.vendor.url + ("/v1" if kind.startswith("openai") else "")
        return {
            "kind": kind,
            "base_url": url,
            "api_key_env": "SIMULATED_KEY",
            "retry_wait_seconds": 0.005,
            "max_attempts": 3,
            **more,
        }

    def start(self, pairs=6, excluded=(), *, api_key=None, config=None, port=0, **provider):
        """`provider` configures the provider `sim`. The dataset is `tiny`."""
        if not self.dataset.exists():
            self.rows = pictures.write_dataset(self.dataset, pairs, excluded)
        config = dict(config or {})
        config["providers"] = {"sim": self.provider(**provider), **config.get("providers", {})}
        config["datasets"] = {"tiny": {"path": self.dataset}, **config.get("datasets", {})}
        self._server = Server(Config.model_validate(config), self.folder / "data", "127.0.0.1", port, api_key)
        self._thread = threading.Thread(target=self._server.run, daemon=True)
        self._thread.start()
        eventually(lambda: self._server.started)
        self.url, self.service = self._server.url, self._server.service
        if not IS_LONG and "database_memory" not in config:
            # For queries this small, DuckDB's other threads only add cost. What it holds in memory depends on them.
            self.service.database.transact(lambda cursor: cursor.execute("SET threads = 1"))
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self.http = httpx.Client(base_url=self.url, timeout=300, headers=headers, verify=False)
        return self

    def start_process(self, pairs=6, **provider):
        """As `occuaudit serve`, in a process that can be killed. Its log is in `log`."""
        self.process, self.url = serve_in_a_process(self.config_file(pairs, **provider), self.folder / "data", self.log)
        self.http = httpx.Client(base_url=self.url, timeout=300, verify=False)
        return self

    def stop(self):
        if self.process:
            self.http.close()
            self.process.kill()
            self.process.join()
            self.process = None
        if self._server:
            self.http.close()
            self._server.stop()
            self._thread.join()
            self._server = None

    def close(self):
        self.vendor.release()
        self.stop()
        self.vendor.stop()

    def config_file(self, pairs=6, *, more="", **provider):
        """For a service in another process. `more` has further sections."""
        if not self.dataset.exists():
            self.rows = pictures.write_dataset(self.dataset, pairs)
        lines = [
            "[providers.sim]",
            *(f"{name} = {_toml(value)}" for name, value in self.provider(**provider).items()),
        ]
        file = self.folder / "occuaudit.toml"
        file.write_text("\n".join([*lines, "[datasets.tiny]", 'path = "dataset"', more]))
        return file

    def request(self, **fields):
        images = {"dataset": "tiny"} if "benchmark" not in fields else {}
        return {"model": "sim/vlm", **images, **fields}

    def get(self, path, **query):
        return succeeded(self.http.get(path, params=query)).json()

    def post(self, path, body=None, **options):
        return succeeded(self.http.post(path, json=body, **options)).json()

    def submit(self, **fields):
        return self.post("/runs", self.request(**fields))

    def refusal(self, **fields):
        return problem(self.http.post("/runs", json=self.request(**fields)), 422)

    def wait(self, run):
        return self.get(f"/runs/{run['id']}", wait=280)

    def run(self, **fields):
        return self.wait(self.submit(**fields))

    def resume(self, run, **changes):
        return self.wait(self.post(f"/runs/{run['id']}/resume", changes or None))

    def report(self, run, **query):
        return self.get(f"/runs/{run['id']}/report", **query)

    def complete(self, **fields):
        run = self.run(**fields)
        assert run["status"] == "completed", run["reason"]
        return run

    def audit(self, **fields):
        return self.report(self.complete(**fields))

    def responses(self, run, **query):
        return self.get(f"/runs/{run['id']}/responses", limit=1000, **query)["items"]

    def outcomes(self, run):
        """As `counted` gives them, at a tenth of the cost of a report."""
        return Counter(record["outcome"] for record in self.responses(run))

    def cache_keys(self, run):
        """In the order of `responses`. No route gives them."""
        database = self.service.database
        number = database.transact(runs.find, "default", run["id"]).number
        return [result.response.cache_key for _, result in database.transact(results.page, number)]

    def export(self, run, format, **query):
        return succeeded(self.http.get(f"/runs/{run['id']}/responses", params={"format": format, **query})).content

    def import_files(self, data=None, **files):
        named = {
            field: (f"{field}.jsonl" if field != "excluded" else "excluded.txt", content)
            for field, content in files.items()
        }
        return self.http.post("/runs/import", data={"model": "imported", **(data or {})}, files=named)


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(name)} = {_toml(inner)}" for name, inner in value.items()) + "}"
    return json.dumps(value)


def succeeded(response):
    assert response.is_success, response.text
    return response


def problem(response, status):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    body = response.json()
    assert body["status"] == status
    return body


def values(figures):
    return {name: figure["value"] for name, figure in figures.items()}


def counted(results):
    """The outcomes that occurred."""
    return {outcome: count for outcome, count in results["counts"].items() if count}
