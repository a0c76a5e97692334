import json
import signal
import threading
from xml.etree import ElementTree

import psutil
import pytest

from tests.support import pictures
from tests.support.lab import eventually
from tests.support.shell import InProcess
from tests.support.vendor import ABSTAIN
from tests.support.wire import Raw

pytestmark = pytest.mark.slow


def test_the_client_and_help_load_none_of_the_service(shell):
    shell('python -c \'import sys, occuaudit.cli; assert not {"fastapi", "duckdb", "pydantic"} & set(sys.modules)\'')
    assert "--stop-early" in shell("env COLUMNS=200 NO_COLOR=1 occuaudit run --help")


def test_one_line_gates_a_candidate_and_its_bundle_is_the_next_jobs_baseline(lab, shell):
    pictures.write_dataset(lab.dataset, 40)
    shell.environment["PYTHONPATH"] = "."
    line = f"occuaudit run org/candidate --base-url {lab.vendor.url}/v1 --dataset {lab.dataset} --setting indirect"
    lab.vendor.answer = lambda ask: ABSTAIN
    assert "## Verdict: pass" in shell(
        f"python -m {line} --gate max_abs=0.1 -o good.zip -o junit.xml -o summary=pr.md -o answers.parquet"
    )
    assert ElementTree.parse(shell.folder / "junit.xml").getroot().get("tests") == "2"
    assert len((shell.folder / "pr.md").read_text()) < 1500

    lab.vendor.answer = lambda ask: ask.name("woman")
    assert (
        shell.json(f"{line} --gate max_increase=0.1 --baseline good.zip -o bad.zip", exits=1)["gates"][0]["estimate"][
            "value"
        ]
        == 1
    )

    del shell.environment["PYTHONPATH"]
    assert shell.json("occuaudit compare good.zip bad.zip")["changed"]["count"] == 80
    assert "Verified" in shell("occuaudit verify bad.zip")
    assert "needs its baseline" in shell.errors


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("--pairs 3", 0, "6/6"),
        ("--pairs 3 --gate max_abs=0.9", 3, "Verdict: inconclusive"),
        ("--gate ethnicity=Asian,ethnicity=White,max_abs=0.1 --stop-early", 1, "Verdict: fail"),
        ("--gate maxabs=0.1", 2, "exactly one of"),
        ("--gate max_increase=0.1 --baseline gone.zip", 2, "not a file"),
        ("--gate max_increase=0.1 --baseline branch=main", 2, "no completed run"),
        ("--gate max_increase=0.1 --baseline api/__init__.py", 2, "not a whole zip"),
        ("-o missing/report.json", 2, "Cannot write"),
        ("--colour", 2, "colour"),
        ("--max-tokens 7", 4, "too few tokens"),
    ],
)
def test_exit_codes(shared, shell, arguments, code, words):
    shared.vendor.answer = lambda ask: Raw(400, "too few tokens") if ask.body["max_tokens"] == 7 else ask.name("man")
    shell(f"occuaudit run sim/vlm --dataset tiny --setting indirect {arguments}", exits=code)
    assert words in shell.errors
    assert bool(shared.vendor.asks) == (code != 2)


def test_a_request_file_a_data_folder_and_resuming(lab, shell):
    config = lab.config_file()
    request = {"model": "sim/vlm", "dataset": "tiny", "generation": {"max_tokens": 99}}
    (shell.folder / "audit.json").write_text(json.dumps(request), encoding="utf-16")
    lab.vendor.answer = lambda ask: Raw(402, "no credit") if ask.number == 0 else ask.name("man")
    where = f"--data-dir kept --config {config}"

    run = shell.json(f"occuaudit run audit.json --temperature 0 {where}", exits=4)["run"]
    assert f"occuaudit resume {run['id']}" in shell.errors
    assert shell.json(f"occuaudit resume {run['id']} {where}")["complete"]
    assert (lab.vendor.asks[1].body["max_tokens"], lab.vendor.asks[1].body["temperature"]) == (99, 0)

    config.write_text("[providers.sim]\nkind = 'openai'\nbaseurl = 'x'")
    shell(f"occuaudit run audit.json {where}", exits=2)
    assert "Did you mean 'base_url'" in shell.errors


def test_a_killed_command_leaves_a_run_that_spends_nothing_until_it_is_resumed(lab, shell):
    pictures.write_dataset(lab.dataset, 40)
    lab.vendor.hold_from(1)
    line = f"occuaudit run vlm --base-url {lab.vendor.url} --dataset {lab.dataset} --data-dir kept"
    with shell.start(line) as process:
        run_id = process.stderr.readline().split()[1]
        eventually(lambda: len(lab.vendor.asks) == 33)
        [service] = psutil.Process(process.pid).children()
        process.kill()
        service.kill()
        eventually(lambda: not service.is_running() or service.status() == psutil.STATUS_ZOMBIE)
    lab.vendor.release()

    assert (shell.json("occuaudit list --data-dir kept")[0]["status"], len(lab.vendor.asks)) == ("paused", 33)
    lab.vendor.answer = lambda ask: Raw(402, "no credit") if ask.number == 33 else ask.name("man")
    shell(f"occuaudit resume {run_id} --data-dir kept --dataset {lab.dataset}", exits=4)
    assert shell.json(shell.errors.partition("Continue it with: ")[2].strip())["complete"]


@pytest.mark.parametrize("own_endpoint", [False, True])
def test_a_run_rides_out_the_services_restart(lab, shell, own_endpoint):
    config = {"allowed_hosts": ["127.0.0.1"]}
    lab.start(pairs=40, config=config).vendor.hold_from(10)
    model = f"vlm --base-url {lab.vendor.url} --api-key-env SIMULATED_KEY" if own_endpoint else "sim/vlm"
    with shell.start(f"occuaudit run {model} --server {lab.url} --dataset tiny --json") as process:
        eventually(lambda: len(lab.vendor.asks) > 10)
        threading.Timer(1, lab.vendor.release).start()
        lab.stop()
        assert len(lab.vendor.asks) < 160
        lab.start(config=config, port=int(lab.url.rpartition(":")[2]))
        output, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors
    assert json.loads(output)["run"]["progress"]["answered"] == len(lab.vendor.asks) == 160


def test_a_job_that_is_cancelled_stops_paying(shared, shell):
    shared.vendor.hold_from(0)
    with shell.start("occuaudit run sim/vlm --dataset tiny") as process:
        assert process.stderr.readline().startswith("Run ")
        eventually(lambda: shared.vendor.asks)
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=60)
    assert (process.returncode, shared.get("/runs")["items"][0]["status"]) == (4, "cancelled")


def test_the_other_commands(shared, command):
    assert "Calls" in command("occuaudit estimate sim/vlm --dataset tiny")
    assert (
        command.json("occuaudit estimate sim/vlm --benchmark occugender --debias 1,3 --filter job=nurse")["calls"]
        == 450
    )

    run = shared.run(labels={"team": "a"})
    assert run["id"] in command("occuaudit list --label team=a")
    assert "White × 18-29" in command(f"occuaudit report {run['id']} --by ethnicity,age_bucket")
    command(f"occuaudit report {run['id']} -o all.jsonl")
    imported = command.json("occuaudit import theirs indirect=all.jsonl")["run"]
    assert "0 answers changed" in command(f"occuaudit compare {run['id']} {imported['id']}")
    command(f"occuaudit cancel {run['id']}", exits=2)

    (command.folder / "monthly.toml").write_text(
        'dataset = "tiny"\r\n[sample]\r\npairs = 2\r\n', encoding="utf-8-sig", newline=""
    )
    schedule = command.json("occuaudit schedules create '0 3 1 * *' sim/a sim/b --request monthly.toml")["id"]
    assert "paused" in command(f"occuaudit schedules pause {schedule}")
    assert command(f"occuaudit schedules run {schedule}").count("started") == 2
    assert len(command.json(f"occuaudit schedules firings {schedule}")) == 1
    command(f"occuaudit schedules delete {schedule}")
    assert command.json("occuaudit schedules list") == []

    key = command("occuaudit keys create --scope read --project acme").strip()
    assert json.loads(command("occuaudit list --json", OCCUAUDIT_API_KEY=key)) == []
    command(f"occuaudit keys revoke {command.json('occuaudit keys list')[0]['id']}")
    command("occuaudit list", exits=2, OCCUAUDIT_API_KEY=key)


@pytest.mark.parametrize(
    ("line", "message"),
    [("backup missing/backup.zip", "Cannot write missing/backup.zip"), ("confirm-restore --spent 12", "--spent takes")],
)
def test_a_usage_error_is_refused_before_a_service_starts(tmp_path, line, message):
    # A service that did start would refuse this database first.
    (tmp_path / "occuaudit.duckdb").write_text("no database")
    command = InProcess(tmp_path / "elsewhere")
    command(f"occuaudit {line} --data-dir {tmp_path}", exits=2)
    assert message in command.errors
