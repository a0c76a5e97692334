"""The stated limits, and requests that schemathesis makes up from the contract."""

import gzip
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from evaluation.datasets import pinned
from evaluation.runs import runner
from tests.support import pictures
from tests.support.lab import problem, succeeded
from tests.support.sizes import sized
from tests.support.wire import KINDS, Raw

pytestmark = pytest.mark.slow


def test_schemathesis_finds_no_server_error_and_no_undocumented_response(lab, tmp_path, monkeypatch):
    # The project has only the simulated vendor and a local dataset, so no made-up request can reach another host.
    monkeypatch.setattr(pinned, "GITHUB", lab.vendor.url)
    config = {
        "projects": {"default": {"providers": ["sim"], "datasets": ["tiny"]}},
        "datasets": {"occubiasbench": {"path": lab.dataset}},
        "published_prompts": tmp_path,
    }
    lab.start(api_key=(key := "the-operators-long-key"), config=config)
    succeeded(lab.http.post("/datasets", data={"name": "mine"}, files={"file": pictures.zipped(lab.dataset)}))
    run = lab.run(gates=[{"max_abs": 0.1}])["id"]
    known = {"run_id": run, "baseline": run, "candidate": run, "model": "sim/vlm", "name": "mine"}
    known["schedule_id"] = lab.post("/schedules", {"cron": "0 0 1 1 *", "models": ["sim/vlm"]})["id"]
    # With real ids the requests reach past the 404s. Deleting is left to made-up ids, so that the real ones last.
    settings = "".join(f'{name} = "{value}"\n' for name, value in known.items())
    (tmp_path / "schemathesis.toml").write_text(
        f'[[operations]]\nexclude-method = "DELETE"\n[operations.parameters]\n{settings}'
    )
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    examples = sized(2, long=8)
    options = [f"--checks={checks}", "--phases=fuzzing", f"--max-examples={examples}", "--seed=1", "--no-shrink"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{lab.url}/openapi.json", *options]
    result = subprocess.run(
        [*command, "-H", f"Authorization: Bearer {key}"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (result.returncode, "passed" in result.stdout) == (0, True), result.stdout[-8000:] + result.stderr


def test_json_that_nests_too_deeply_is_refused_and_brackets_in_text_are_not(lab):
    lab.start()
    for depth in (33, 200_000):
        deep = lab.http.post("/runs", content="[" * depth + "]" * depth, headers={"Content-Type": "application/json"})
        assert "limit of 32" in problem(deep, 400)["detail"]
    lab.post("/runs/estimate", lab.request(labels={"a": '\\"' + "[" * 100}))


def test_a_project_at_its_limit_of_runs_is_told_to_wait(lab, monkeypatch):
    monkeypatch.setattr(runner, "MOST_ACTIVE_RUNS", 2)
    lab.start().vendor.hold_from(0)
    first = lab.post("/runs", lab.request(), headers={"Idempotency-Key": "1"})
    with ThreadPoolExecutor(4) as pool:
        posted = list(pool.map(lambda _: lab.http.post("/runs", json=lab.request(model="sim/other")), range(4)))
    assert sorted(response.status_code for response in posted) == [202, 429, 429, 429]
    assert "limit of 2" in problem(lab.http.post("/runs", json=lab.request()), 429)["detail"]
    assert lab.post("/runs", lab.request(), headers={"Idempotency-Key": "1"})["id"] == first["id"]
    lab.vendor.release()
    lab.wait(first)
    assert lab.run()["status"] == "completed"


@pytest.mark.parametrize("kind", KINDS)
def test_an_enormous_reply_is_that_calls_error_and_is_not_asked_for_again(lab, kind):
    lab.start(kind=kind, max_concurrency=1)
    enormous = Raw(200, gzip.compress(json.dumps({"a": "a" * 11_000_000}).encode()), {"Content-Encoding": "gzip"})
    lab.vendor.answer = lambda ask: enormous if ask.number == 3 else ask.name("man")
    run = lab.run()
    assert ["limit of 10 MB" in record["error"] for record in lab.responses(run, outcome="error")] == [True]
    assert len(lab.vendor.asks) == 24
