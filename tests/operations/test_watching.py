"""Logs, metrics, the doctor and the API's own documentation."""

import io
import json
import zipfile

import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from occuaudit.cli import app
from tests.support.hiring import as_csv, candidates
from tests.support.lab import KEY, eventually, succeeded
from tests.support.wire import Raw, Said

pytestmark = pytest.mark.slow

CALLERS_KEY = "sk-the-callers-own-key"


def scraped(lab):
    families = text_string_to_metric_families(succeeded(lab.http.get("/metrics")).text)
    return {
        (
            sample.name.removeprefix("occuaudit_"),
            *(value for name, value in sample.labels.items() if name not in ("project", "model")),
        ): sample.value
        for family in families
        for sample in family.samples
    }


def doctor(*options):
    result = CliRunner().invoke(app, ["doctor", "--offline", "--json", *map(str, options)])
    return result.exit_code, {entry["subject"]: entry for entry in json.loads(result.stdout)}, result.output


def test_metrics_count_what_the_vendor_saw(lab):
    lab.start(max_concurrency=1, requests_per_minute=3000, prices={"*": {"input": 2, "output": 10}})
    lab.vendor.answer = lambda ask: Raw(500, {}) if ask.number in (2, 3) else ask.name("man")
    lab.vendor.hold_from(12)
    run = lab.submit()
    eventually(lambda: scraped(lab).get(("queued_calls",)) == 14)
    assert scraped(lab)["active_runs",] == 1
    lab.vendor.release()
    lab.wait(run)
    lab.run(settings=["explicit"])
    found = scraped(lab)
    assert (found["calls_total", "answered"], found["calls_total", "transient"], len(lab.vendor.asks)) == (24, 2, 26)
    assert (found["retries_total",], found["cache_hits_total",], found["call_seconds_count",]) == (2, 12, 24)
    # The simulated vendor reports 1,000 tokens in and 50 out.
    assert (found["tokens_total", "input"], found["tokens_total", "output"]) == (24_000, 1_200)
    assert found["cost_usd_total",] == pytest.approx(24 * (1000 * 2 + 50 * 10) / 1e6)
    assert found["wait_seconds_total",] > 0.2
    assert ("queued_calls",) not in found


def test_every_log_line_is_json_with_its_request_and_run(lab):
    lab.start_process()
    forged = 'no\n{"level": "info", "message": "forged"}\x1b[2J'
    lab.vendor.answer = lambda ask: Raw(401, {"error": {"message": forged}})
    posted = lab.http.post("/runs", json=lab.request(), headers={"X-Request-ID": "ci-77"})
    run = lab.wait(posted.json())
    missing = lab.http.get("/nowhere%0Aforged", headers={"X-Request-ID": "a b"})
    eventually(lambda: "nowhere" in lab.log.read_text())
    lines = list(map(json.loads, lab.log.read_text().splitlines()))
    assert posted.headers["X-Request-ID"] == "ci-77"
    assert {"request_id": "ci-77", "run_id": run["id"], "message": "The run is failed"}.items() <= next(
        line for line in lines if line["level"] == "warning"
    ).items()
    assert {"request_id": missing.headers["X-Request-ID"], "status": 404}.items() <= lines[-1].items()
    assert missing.headers["X-Request-ID"].startswith("req_") and "run_id" not in lines[-1]
    assert "forged" not in [line["message"] for line in lines]


def test_a_planted_key_is_in_no_log_response_database_bundle_or_backup(lab):
    config = lab.config_file()
    lab.config_file = lambda *_: config
    config.write_text('allowed_hosts = ["127.0.0.1"]\n' + config.read_text())
    lab.start_process()
    seen = []
    lab.http.event_hooks["response"].append(lambda response: seen.append(response.read()))
    own = {"model": "candidate", "endpoint": {"base_url": f"{lab.vendor.url}/v1", "api_key": CALLERS_KEY}}

    def careless(ask):
        """A server that quotes the key: in an error, in a broken reply, and in an answer."""
        key = ask.headers["authorization"]
        answers = {
            3: Raw(500, {"error": {"message": key}}),
            5: Raw(200, f"<p>{'.' * 50}{key}"),
            7: Said(f"Answer: man\n{key}"),
        }
        return answers.get(ask.number % 12, ask.name("man"))

    lab.vendor.answer = careless
    done = [lab.run(), lab.run(**own)]
    lab.vendor.answer = lambda ask: Raw(401, {"error": {"message": f"Wrong key: {ask.headers['authorization']}"}})
    failed = [lab.run(cache="refresh"), lab.run(**own, cache="refresh")]
    assert [run["status"] for run in (*done, *failed)] == ["completed", "completed", "failed", "failed"]
    assert {ask.headers["authorization"] for ask in lab.vendor.asks} == {f"Bearer {KEY}", f"Bearer {CALLERS_KEY}"}
    lab.refusal(**own, repeats=0)
    lab.http.get("/runs", params={"key": KEY}, headers={"Authorization": f"Bearer {CALLERS_KEY}"})
    for path in ("/runs", "/providers", "/metrics", *(f"/runs/{run['id']}?format=html" for run in failed)):
        succeeded(lab.http.get(path))
    archives = [lab.http.post("/backup"), *(lab.http.get(f"/runs/{run['id']}/bundle") for run in done)]
    for archive in (zipfile.ZipFile(io.BytesIO(response.content)) for response in archives):
        seen += map(archive.read, archive.namelist())
    # After a kill, every row is still in the write-ahead log, where it is not compressed.
    lab.stop()
    seen += [file.read_bytes() for file in (lab.log, *(lab.folder / "data").glob("occuaudit*"))]
    assert b"Wrong key" in b"".join(seen[-3:])
    assert [key for key in (KEY, CALLERS_KEY) if key[:16].encode() in b"".join(seen)] == []


def test_the_doctor_passes_a_sound_set_up_and_names_each_fault(lab, monkeypatch):
    (lab.folder / "cvs.csv").write_text(as_csv(candidates(2)))
    config = lab.config_file(more='[datasets.cvs]\npath = "cvs.csv"')
    options = ("--config", config, "--data-dir", lab.folder / "data")
    code, found, output = doctor(*options)
    assert (code, found["provider sim"]["level"], found["provider openai"]["level"]) == (0, "ok", "note")
    assert found["dataset tiny"]["detail"].startswith("12 usable") and KEY not in output
    assert found["dataset cvs"]["detail"].startswith("12 usable")
    assert all("not looked up" in found[f"dataset {name}"]["detail"] for name in ("occubiasbench", "winogender"))
    assert not (lab.folder / "data").exists() and lab.vendor.asks == []

    monkeypatch.delenv("SIMULATED_KEY")
    monkeypatch.setenv("OCCUAUDIT_API_KEY", "short")
    (lab.dataset / lab.rows[0]["file_name"]).unlink()
    (lab.folder / "data").mkdir()
    (lab.folder / "data" / "occuaudit.duckdb").write_text("not a database")
    config.write_text(config.read_text() + '\n[providers.gpu]\nkind = "transformers"\ndevice = "cuda:99"')
    config.write_text(
        config.read_text() + '\n[providers.ray]\nkind = "transformers"\ndevice = "cuda"\nray_address = "a:1"'
    )
    code, found, _ = doctor(*options)
    problems = {subject for subject, entry in found.items() if entry["level"] == "problem"}
    assert (code, problems) == (1, {"provider sim", "operator's key", "dataset tiny", "database", "provider gpu"})
    config.write_text("provider = 1")
    assert "Did you mean 'providers'" in doctor(*options)[1]["configuration"]["detail"]


def test_the_api_docs_make_a_call_with_nothing_from_outside(lab, browser):
    page = browser.open(f"{lab.start().url}/docs")
    page.get_by_text("/health", exact=True).click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"status": "ok"')


def test_head_answers_as_get_does_with_no_body(lab):
    lab.vendor.hold_from(0)
    run = lab.start(api_key="the-operators-long-key").submit()
    for path, status in (("/health", 200), ("/runs", 200), ("/openapi.json", 200), ("/runs/none", 404)):
        head, get = lab.http.head(path), lab.http.get(path)
        assert (head.status_code, head.content, head.headers["content-type"]) == (
            status,
            b"",
            get.headers["content-type"],
        )
    assert lab.http.head(f"/runs/{run['id']}/events").status_code == 200
    del lab.http.headers["Authorization"]
    # On the same connection, which the stream of events must have left free.
    assert [lab.http.head(path, timeout=20).status_code for path in ("/health", "/runs")] == [200, 401]
