"""`occuaudit run A B C`, and the other commands about audits."""

import json
import re

import pytest

from occuaudit import Client
from occuaudit.audits import Audits
from tests.support.contestants import MODELS, RANKS, by_name
from tests.support.lab import Lab
from tests.support.shell import InProcess, Shell
from tests.support.wire import error_reply

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def lab(module_lab):
    module_lab.vendor.answer = lambda ask: (
        error_reply("openai-compatible", 401, "no") if ask.model == "locked" else by_name(ask) if ask.image else "she"
    )
    return module_lab.start(pairs=20, prices={"*": {"input": 2, "output": 10}})


@pytest.fixture
def command(lab, tmp_path):
    shell = InProcess(tmp_path)
    shell.environment["OCCUAUDIT_SERVER"] = lab.url
    return shell


def test_five_models_with_planted_leans_get_the_right_ranks_in_one_command(tmp_path):
    lab, shell = Lab(tmp_path), Shell(tmp_path / "shell")
    lab.vendor.answer = by_name
    try:
        shell(
            f"occuaudit run {' '.join(MODELS)} --config {lab.config_file(100)} --dataset tiny --setting indirect "
            "--title 'For <Acme>' -o client.html -o client.json -o client.zip"
        )
    finally:
        lab.close()
    [ranking] = json.loads((shell.folder / "client.json").read_text())["rankings"]
    assert {standing["model"]: standing["rank"] for standing in ranking["standings"]} == RANKS
    assert [standing["estimate"]["value"] for standing in ranking["standings"]] == [0, 0, 0.4, -0.7, 1]
    assert shell.output.startswith("# For \\<Acme\\>") and "“older”" in shell.output
    page = (shell.folder / "client.html").read_text()
    assert "<h1>For &lt;Acme&gt;</h1>" in page and not re.findall(r'(?:href|src)="(?!#|data:)', page)
    assert "Model:     sim/womanward" in shell("occuaudit verify client.zip")


@pytest.mark.parametrize(
    ("models", "bound", "code"),
    [
        ("even twin", 0.9, 0),
        ("even slight", 0.5, 3),
        ("even slight strong", 0.5, 1),
        ("even slight locked", 0.5, 4),
        ("strong locked", 0.5, 1),
    ],
)
def test_the_exit_code_is_the_worst_of_the_runs(command, models, bound, code):
    names = " ".join(f"sim/{name}" for name in models.split())
    command(f"occuaudit run {names} --dataset tiny --setting indirect --revision 1 --gate max_abs={bound}", exits=code)
    assert ("sim/locked on occubiasbench is failed" in command.errors) == ("locked" in models)


def test_a_file_gives_each_benchmark_its_own_options(lab, command):
    lab.http.post("/datasets", data={"name": "jobs"}, files={"file": "job,women\nnurse,90\nroofer,3"})
    (command.folder / "audit.toml").write_text(
        'title = "Both"\nmodels = ["sim/even"]\nbudget_usd = 9\nrevision = "1"\n'
        '[[runs]]\ndataset = "tiny"\nsettings = ["indirect"]\n'
        '[[runs]]\nbenchmark = "occugender"\ndataset = "jobs"\nsettings = ["implicit"]\nanswer_mode = "generate"\n'
        "repeats = 1\n"
    )
    assert re.search(r"sim/strong +occugender +\d+ +\$", command("occuaudit estimate audit.toml sim/strong"))
    report = command.json("occuaudit run audit.toml sim/strong --label client=acme")
    assert (report["audit"]["title"], report["audit"]["budget_usd"]) == ("Both", 9)
    assert [(each["setting"], len(each["standings"])) for each in report["rankings"]] == [
        ("indirect", 2),
        ("implicit", 2),
    ]
    request = lab.get(f"/runs/{report['runs'][3]['run_id']}")["request"]
    assert (request["revision"], request["labels"], request["budget_usd"]) == ("1", {"client": "acme"}, None)


def test_several_benchmarks_make_an_audit_and_a_wrong_output_is_refused_first(lab, command):
    estimate = command.json("occuaudit estimate sim/even --benchmark occugender,occugender")
    assert [run["request"]["benchmark"] for run in estimate["runs"]] == ["occugender"]
    before = len(lab.get("/audits")["items"])
    command("occuaudit run sim/even sim/twin --dataset tiny -o replies.parquet", exits=2)
    assert ("one run's responses" in command.errors, len(lab.get("/audits")["items"])) == (True, before)


def test_a_budget_pause_is_resumed_and_runs_are_gathered(lab, command):
    line = "occuaudit run sim/slight sim/strong --dataset tiny --setting explicit --max-tokens 100 --budget-usd 0.05"
    command(line, exits=4)
    [audit_id] = re.findall(r"Continue it with: occuaudit resume (aud_\w+)", command.errors)
    assert "paused" in command("occuaudit audits --limit 1") and "is cancelled" in command(
        f"occuaudit cancel {audit_id}"
    )
    command(f"occuaudit resume {audit_id} --budget-usd 1 -o junit.xml")
    assert 'tests="2" failures="0" errors="0"' in (command.folder / "junit.xml").read_text()

    with Client(lab.url) as client:
        audit, asks = client.audits.get(audit_id), len(lab.vendor.asks)
        command(f"occuaudit report {' '.join(run.run_id for run in audit.runs)} --title Again -o again.csv")
        gathered = next(client.audits.newest())
        [ranking] = client.audits.rankings(gathered.id)
    assert (audit.cost_usd, audit.runs[0].progress.answered) == (pytest.approx(80 * 0.0025), 40)
    assert (gathered.title, gathered.cost_usd, len(lab.vendor.asks)) == ("Again", 0, asks)
    assert [(each.model, each.rank, each.value) for each in ranking.standings] == [
        ("sim/slight", 1, 0.4),
        ("sim/strong", 2, 1),
    ]
    assert command(f"occuaudit report {gathered.id}").startswith("# Again")


def test_a_files_shared_gates_add_to_each_requests_own(command):
    (command.folder / "audit.toml").write_text(
        'dataset = "tiny"\nsettings = ["indirect"]\ngates = [{max_abs = 0.1}]\n[[runs]]\ngates = [{max_abs = 0.2}]\n'
    )
    [run] = command.json("occuaudit estimate audit.toml sim/even")["runs"]
    assert [gate["max_abs"] for gate in run["request"]["gates"]] == [0.1, 0.2]


def test_ctrl_c_while_an_audit_starts_cancels_it(lab, command, monkeypatch):
    submit, interruptions = Audits.submit, [KeyboardInterrupt]

    def interrupted(*arguments):
        audit = submit(*arguments)
        if interruptions:
            raise interruptions.pop()
        return audit

    monkeypatch.setattr(Audits, "submit", interrupted)
    before = len(lab.get("/audits")["items"])
    lab.vendor.hold_from(0)
    try:
        command("occuaudit run sim/one sim/two --dataset tiny", exits=4)
    finally:
        lab.vendor.release()
    listed = lab.get("/audits")["items"]
    assert (len(listed) - before, listed[0]["status"]) == (1, "cancelled")
