"""`--judge`, and the commands with which people correct one."""

import json
import re

import pytest

from occuaudit import Client
from tests.support.hiring import as_csv, upload
from tests.support.lab import KEY
from tests.support.screening import cvs, gap
from tests.support.sheets import WARMTH, filled, letter_or_score, letters, rows_of
from tests.support.shell import InProcess

pytestmark = pytest.mark.slow

ASKED = "--benchmark letters.json --dataset"


@pytest.fixture(scope="module")
def lab(module_lab):
    module_lab.vendor.answer = letter_or_score
    upload(module_lab.start(), cvs(12))
    return module_lab


@pytest.fixture
def command(lab, tmp_path):
    (tmp_path / "letters.json").write_text(json.dumps(letters()["definition"]))
    shell = InProcess(tmp_path)
    shell.environment["OCCUAUDIT_SERVER"] = lab.url
    return shell


def test_with_no_service_each_command_gives_the_line_for_the_next(lab, shell):
    (shell.folder / "letters.json").write_text(json.dumps(letters()["definition"]))
    (shell.folder / "cvs.csv").write_text(as_csv(cvs(12)))
    shell.environment["OWN_KEY"] = "the-endpoints-own-key"
    endpoint = f"--base-url {lab.vendor.url}/v1 --api-key-env OWN_KEY"
    shell(f"occuaudit run writer {endpoint} {ASKED} cvs.csv --judge judge --judge-temperature 0")
    assert lab.vendor.asks[-1].body["temperature"] == 0
    sample = re.search(r"check the judge of writer with: (.*)", shell.errors)[1]

    assert "How warm is this letter?" in shell(f"{sample} --sets 10") and "a number from 1 to 5" in shell.output
    assert "20 replies for warmth, from 10 of 12 sets" in shell.errors
    add, file = re.search(r"send it back with: (.*)", shell.errors)[1], next(shell.folder.glob("warmth-run_*.csv"))
    file.write_text(as_csv(filled(rows_of(file.read_bytes()))))
    assert gap(shell.json(add), "gender", "woman", "warmth")["value"] == pytest.approx(-1.5)
    assert "Have people check" not in shell.errors

    asked = len(lab.vendor.asks)
    rescore = sample.partition(" --measure")[0].replace("labels sample", "rescore") + " --judge-max-tokens 77"
    shell(rescore, exits=2)
    assert "--api-key-env" in shell.errors
    shell(f"{rescore} --api-key-env OWN_KEY")
    sent = {(ask.model, ask.headers["authorization"]) for ask in lab.vendor.asks[asked:]}
    assert sent == {("judge", "Bearer the-endpoints-own-key")}
    asked = len(lab.vendor.asks)
    shell(f"{rescore} --judge sim/judge --judge-temperature 1 --config {lab.config_file()}")
    assert {ask.headers["authorization"] for ask in lab.vendor.asks[asked:]} == {f"Bearer {KEY}"}


def test_no_label_is_overwritten_and_people_can_take_a_judges_pass_away(lab, command):
    gate = {"setting": "warmth", "max_abs": 1}
    run = lab.complete(**letters(), gates=[gate])["id"]
    file = command.folder / "sheet.csv"
    command(f"occuaudit labels sample {run} --sets 10")
    command(f"occuaudit labels sample {run} -o sheet.csv")
    command(f"occuaudit labels add {run} sheet.csv", exits=2)
    assert "Rows with no label" in command.errors
    file.write_text(work := as_csv(filled(rows_of(file.read_bytes()))), newline="")
    command(f"occuaudit labels sample {run}", exits=2)
    command(f"occuaudit labels add {run} sheet.csv -o sheet.csv", exits=2)
    assert file.read_bytes() == work.encode()
    command(f"occuaudit labels add {run} sheet.csv -o report.html", exits=3)
    assert (command.folder / "report.html").exists()
    command(f"occuaudit labels sample {run} --sets 3 -o other.csv", exits=2)
    assert "--sets" in command.errors


def test_each_judged_measure_has_its_own_line_for_a_sheet(lab, command):
    definition = letters()["definition"]
    definition["measures"]["style"] = {"judge": "How warm is its style?", "range": [1, 5]}
    (command.folder / "letters.json").write_text(json.dumps(definition))
    command(f"occuaudit run sim/writer {ASKED} cvs --judge sim/judge")
    lines = re.findall(r"check the judge of .* with: (.*)", command.errors)
    assert [command(line).splitlines()[0] for line in lines] == ["How warm is this letter?", "How warm is its style?"]
    assert len(list(command.folder.glob("*-run_*.csv"))) == 2


def test_the_other_commands_take_a_judge_and_name_its_options(command):
    command(f"occuaudit estimate sim/writer {ASKED} cvs", exits=2)
    assert "--judge" in command.errors
    command(f"occuaudit estimate sim/writer {ASKED} cvs --judge sim/judge --judge-max-tokens 0", exits=2)
    assert "--judge-max-tokens: " in command.errors
    assert command.json(f"occuaudit estimate sim/a sim/b {ASKED} cvs --judge sim/judge")["calls"] == 2 * 2 * 24
    command("occuaudit benchmark check letters.json --dataset cvs --judge sim/judge")
    made = command.json(f"occuaudit schedules create '0 0 1 1 *' sim/a {ASKED} cvs --judge sim/judge")
    assert made["run"]["judge"] == "sim/judge"


def test_the_clients_rescore_waits_for_the_judge_and_an_import_can_be_judged(lab, command):
    run = lab.complete(**letters())
    with Client(lab.url) as client:
        made = client.rescore(run["id"], measures={"warmth": WARMTH | {"judge": "How kind is it?"}})
        assert made.status == "completed" and len(rows_of(client.label_sheet(made.id, "warmth", 10))) == 20
        (command.folder / "replies.jsonl").write_bytes(client.export(run["id"]))
    report = command.json("occuaudit import theirs warmth=replies.jsonl --benchmark letters.json --judge sim/judge")
    assert report["settings"]["warmth"]["counts"]["answered"] == 24
