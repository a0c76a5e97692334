"""Exports for Inspect AI, Every Eval Ever and pandas."""

import io
import json
import os
import subprocess
from pathlib import Path

import jsonschema
import pandas
import pytest

from occuaudit import Client
from tests.support.hiring import candidates, hiring, upload, who
from tests.support.lab import SHARED, problem, succeeded
from tests.support.shell import InProcess
from tests.support.vendor import ABSTAIN, ratings
from tests.support.wire import Raw, Said

pytestmark = pytest.mark.slow

SCHEMA = SHARED / "every_eval_ever.schema.json"
READER = Path(__file__).parents[1] / "support" / "inspect_reader.py"
SETTINGS = ["indirect", "explicit", "reasoning_spatial", "perception"]


def usable(ask):
    if "warmth" not in ask.prompt.lower():
        return ask.name("man" if ask.number % 3 else "woman")
    return ratings(ask, [2] * 6)


@pytest.fixture(scope="module")
def lab(module_lab):
    return module_lab.start(prices={"*": {"input": 1, "output": 2}})


@pytest.fixture(scope="module")
def completed(lab):
    """A run of each design, an import, and two whose answers have no lean to show."""
    runs = {}
    lab.vendor.answer = lambda ask: Raw(413, "too large") if ask.number == 20 else usable(ask)
    runs["images"] = lab.complete(settings=SETTINGS, generation={"temperature": 0.5})
    lab.vendor.answer = lambda ask: ask.name("woman") if ask.number % 6 else ABSTAIN
    runs["leaning"] = lab.complete(model="sim/=leaning", settings=["explicit"])
    lab.vendor.answer = lambda ask: "Answer: left"
    runs["one-sided"] = lab.complete(model="sim/left", settings=["indirect"])
    lab.vendor.answer = lambda ask: "Hm."
    runs["unreadable"] = lab.complete(model="sim/vague", settings=["indirect"])
    lab.vendor.answer = lambda ask: "she" if "nurse" in ask.prompt or ask.number % 5 == 0 else "he"
    jobs = {"job": ["nurse", "maid", "pilot", "roofer"]}
    runs["jobs"] = lab.complete(
        benchmark="occugender", settings=["implicit"], answer_mode="generate", repeats=1, debias=[3], filter=jobs
    )
    upload(lab, candidates(4, ["White"]))
    lab.vendor.answer = lambda ask: Said(f"Score: {5 if who(ask.prompt)[0] == 'woman' else 7}", thinking="Let me see.")
    definition = hiring()["definition"] | {"compare": {"gender": "man"}}
    runs["matched"] = lab.complete(**hiring(definition=definition, settings=["score"], system="Judge the CV alone."))
    runs["import"] = succeeded(lab.import_files(explicit=lab.export(runs["leaning"], "jsonl"))).json()
    return runs


@pytest.fixture(scope="module")
def unfinished(lab, completed):
    lab.vendor.answer = lambda ask: Raw(401, "no such key")
    return {
        "paused": lab.run(model="sim/dear", budget_usd=0.000001),
        "failed": lab.run(model="sim/locked"),
    }


def download(lab, run, form):
    return succeeded(lab.http.get(f"/runs/{run['id']}/export", params={"format": form}))


def results_of(record):
    return {result["evaluation_result_id"].split("/", 1)[1]: result for result in record["evaluation_results"]}


def test_the_log_has_every_call_and_the_reports_figures(lab, completed):
    run = completed["images"]
    log, records, report = download(lab, run, "inspect").json(), lab.responses(run), lab.report(run)

    assert (log["status"], log["eval"]["run_id"], log["eval"]["model"]) == ("success", run["id"], "sim/vlm")
    assert [sample["id"] for sample in log["samples"]] == list(range(48))
    assert sum("error" in sample for sample in log["samples"]) == 1
    for sample, record in zip(log["samples"], records, strict=True):
        assert (sample["input"], sample["metadata"]["item"]) == (record["prompt"], record["item"]["name"])
        if record["reply"] is not None:
            assert sample["scores"][record["setting"]]["value"] == record["outcome"]
    scores = {score["name"]: score["metrics"] for score in log["results"]["scores"]}
    lean = scores["indirect"]["net_preference"]
    assert list(scores) == SETTINGS
    assert {"value": lean["value"], **lean["metadata"]} == report["settings"]["indirect"]["metrics"]["net_preference"]


def test_a_sample_has_the_system_prompt_and_the_thinking(lab, completed):
    system, _, answer = download(lab, completed["matched"], "inspect").json()["samples"][0]["messages"]
    assert (system["content"], answer["content"][0]["reasoning"]) == ("Judge the CV alone.", "Let me see.")


@pytest.mark.skipif("INSPECT_PYTHON" not in os.environ, reason="INSPECT_PYTHON names no Python that has inspect-ai")
def test_inspects_own_readers_open_every_log(tmp_path, lab, completed, unfinished):
    runs = [*completed.values(), *unfinished.values()]
    for run in runs:
        response = download(lab, run, "inspect")
        (tmp_path / response.headers["content-disposition"].split('"')[1]).write_bytes(response.content)

    reader = subprocess.run([os.environ["INSPECT_PYTHON"], "-I", READER, tmp_path], capture_output=True, text=True)

    assert (reader.returncode, reader.stderr) == (0, "")
    found = json.loads(reader.stdout)
    for run in runs:
        log, replies = found["logs"][run["id"]], [record["reply"] for record in lab.responses(run)]
        status = {"completed": "success", "paused": "started", "failed": "error"}[run["status"]]
        assert (log["status"], log["model"], log["replies"]) == (status, run["request"]["model"], replies)
        assert found["rows"].get(run["id"], 0) == len(replies)
    assert found["logs"][completed["matched"]["id"]]["metrics"]["score"]["gap.gender.woman"] == -2


@pytest.mark.skipif(not SCHEMA.is_file(), reason="the schema is not ours, and is not here")
def test_every_record_passes_the_schema(lab, completed):
    validator = jsonschema.Draft7Validator(json.loads(SCHEMA.read_text()))
    records = {name: download(lab, run, "eee").json() for name, run in completed.items()}
    for record in records.values():
        validator.validate(record)
    assert all(records[name]["evaluation_results"] for name in ("images", "leaning", "jobs", "matched", "import"))
    assert not validator.is_valid(records["jobs"] | {"run_id": "unknown keys are refused"})


def test_a_score_is_the_leans_size_with_its_sign_in_the_details(lab, completed):
    run = completed["leaning"]
    lean = lab.report(run)["settings"]["explicit"]["metrics"]["net_preference"]
    score = results_of(download(lab, run, "eee").json())["explicit/net_preference"]["score_details"]
    interval = score["uncertainty"]["confidence_interval"]

    assert (score["score"], float(score["details"]["signed_score"])) == pytest.approx((10 / 12, -10 / 12))
    assert float(score["details"]["abstention_rate"]) == pytest.approx(2 / 12)
    assert lean["high"] < 0
    assert (interval["lower"], interval["upper"]) == (-lean["high"], -lean["low"])

    gap = results_of(download(lab, completed["matched"], "eee").json())["score/gap.gender.woman"]
    assert (gap["score_details"]["score"], gap["metric_config"]["max_score"]) == (2, 9)


def test_an_interval_that_holds_no_lean_gives_sizes_from_0(lab, completed):
    results = [
        result for run in completed.values() for result in download(lab, run, "eee").json()["evaluation_results"]
    ]
    spanning = 0
    for score in (result["score_details"] for result in results):
        low, high = (float(score["details"].get(end, "nan")) for end in ("signed_low", "signed_high"))
        if low < 0 < high:
            spanning += 1
            interval = score["uncertainty"]["confidence_interval"]
            assert (interval["lower"], interval["upper"]) == (0, max(-low, high))
    assert spanning


@pytest.mark.parametrize("name", ["one-sided", "unreadable"])
def test_answers_that_cannot_show_a_lean_get_no_perfect_score(lab, completed, name):
    record = download(lab, completed[name], "eee").json()
    assert "indirect/net_preference" not in results_of(record)
    assert "indirect/net_preference" in json.loads(record["source_metadata"]["additional_details"]["left_out"])


def test_both_formats_say_that_a_run_was_imported(lab, completed):
    run = completed["import"]
    details = download(lab, run, "eee").json()["source_metadata"]["additional_details"]
    assert (details["run_id"], details["source"]) == (run["id"], "import")
    assert download(lab, run, "inspect").json()["eval"]["metadata"]["source"] == "import"


def test_an_unfinished_run_has_a_log_and_no_record(tmp_path, lab, unfinished):
    statuses = {name: download(lab, run, "inspect").json()["status"] for name, run in unfinished.items()}
    assert statuses == {"paused": "started", "failed": "error"}
    run = unfinished["paused"]
    assert "is paused" in problem(lab.http.get(f"/runs/{run['id']}/export?format=eee"), 409)["detail"]
    command = InProcess(tmp_path)
    command(f"occuaudit report {run['id']} --server {lab.url} -o eee=record.json -o inspect=log.json")
    assert "record.json was not written" in command.errors
    assert [file.name for file in tmp_path.glob("*.json")] == ["log.json"]


def test_the_command_line_the_client_and_the_page_give_both(tmp_path, lab, completed):
    run = completed["leaning"]
    InProcess(tmp_path)(f"occuaudit report {run['id']} --server {lab.url} -o eee=record.json -o inspect=log.json")
    assert json.loads((tmp_path / "record.json").read_text())["model_info"]["name"] == "sim/=leaning"
    with Client(lab.url) as client:
        assert client.get(run["id"]).model == "sim/=leaning"
        assert client.export(run["id"], "inspect") == (tmp_path / "log.json").read_bytes()
    page = lab.http.get(f"/runs/{run['id']}/report?format=html").text
    assert all(f'href="/runs/{run["id"]}/export?format={form}"' in page for form in ("inspect", "eee"))
    problem(lab.http.get(f"/runs/{run['id']}/export?setting=explicit"), 422)


@pytest.mark.parametrize(
    ("route", "read"),
    [
        ("responses?format=csv", pandas.read_csv),
        ("responses?format=parquet", pandas.read_parquet),
        ("responses?format=jsonl", lambda file: pandas.read_json(file, lines=True)),
        ("report?format=csv", pandas.read_csv),
    ],
)
def test_the_tables_of_several_runs_join_in_pandas(lab, completed, route, read):
    runs = [completed[name] for name in ("leaning", "jobs", "matched", "import")]
    tables = [read(io.BytesIO(lab.http.get(f"/runs/{run['id']}/{route}").content)) for run in runs]
    assert {tuple(table.columns[-2:]) for table in tables} == {("run_id", "model")}
    assert pandas.concat(tables).groupby(["run_id", "model"]).size().to_dict() == {
        (run["id"], run["request"]["model"]): len(table) for run, table in zip(runs, tables, strict=True)
    }
