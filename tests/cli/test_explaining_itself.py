"""Help, completion, the closing screen, and messages in the command line's own words."""

import json
import re
import zipfile
from pathlib import Path

import pytest
import typer

from evaluation.datasets.folder import FolderFiles
from occuaudit.cli import app
from occuaudit.cli.datasets import _packed
from tests.support.contestants import by_name
from tests.support.shell import InProcess
from tests.support.wire import error_reply


def commands(group, words=()):
    yield words, group
    for name, command in getattr(group, "commands", {}).items():
        yield from commands(command, (*words, name))


COMMANDS = dict(commands(typer.main.get_command(app)))


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_help_explains_every_option_and_names_no_python_type(tmp_path, words):
    shown = InProcess(tmp_path)(f"occuaudit {' '.join(words)} --help")
    assert not re.findall(r"<(?:bool|str|int|float|path|list|file|dir)|\w\.\.\.\n(?=  \w)", shown)
    unexplained = [each for each in COMMANDS[words].params if (each.help or "Repeatable.") == "Repeatable."]
    assert [each.name for each in unexplained if not each.hidden] == []


def test_the_options_of_run_are_in_groups(tmp_path):
    groups = dict(re.findall(r"^(\w[\w ]*):\n((?:  .*\n)+)", InProcess(tmp_path)("occuaudit run --help"), re.MULTILINE))
    assert "--budget-usd USD" in groups["Cost"] and "--stop-early  " in groups["Gates"]
    assert re.findall(r"--\w+", groups["Options"]) == ["--help"]


@pytest.mark.parametrize(("typed", "offered"), [("lead", "leaderboard"), ("run --bud", "--budget-usd")])
def test_bash_completes_commands_and_options(shell, typed, offered):
    shell.environment |= {"_OCCUAUDIT_COMPLETE": "complete_bash", "COMP_WORDS": f"occuaudit {typed}"}
    assert shell(f"env COMP_CWORD={len(typed.split())} occuaudit").split() == [offered]


def test_a_terminal_gets_one_screen_and_a_pipe_the_whole_report(shared, shell):
    shared.vendor.answer = lambda ask: ask.name("man")
    line = "occuaudit run sim/vlm --dataset tiny --revision 1 --gate max_abs=0.1"
    screen = shell.on_a_terminal(line, exits=1)
    run = shared.get("/runs")["items"][0]
    assert len(screen.splitlines()) <= 24 and max(map(len, screen.splitlines()[:-1])) <= 80
    words = " ".join(screen.split())
    lean = shared.report(run)["settings"]["indirect"]["metrics"]["net_preference"]
    assert f"(95% interval: {100 * lean['low']:.0f} to 100)" in words.partition("Gates")[0]
    assert "FAIL indirect net_preference max_abs 0.1" in words and "not reviewed" in words
    assert "Cost: price unknown, for 160 answers" in words
    assert screen.endswith(f"Whole report: {shared.url}/runs/{run['id']}/report?format=html\n")
    piped = shell(line, exits=1)
    assert piped == shared.http.get(f"/runs/{shared.get('/runs')['items'][0]['id']}/report?format=markdown").text


def test_a_report_that_no_service_will_keep_is_saved(lab, shell):
    run = lab.start().run()
    (shell.folder / "replies.jsonl").write_bytes(lab.http.get(f"/runs/{run['id']}/responses?format=jsonl").content)
    screen = shell.on_a_terminal("occuaudit import theirs indirect=replies.jsonl")
    assert "<h2>Manifest</h2>" in Path(screen.rpartition("Whole report: ")[2].strip()).read_text()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--gate max_abs=0.1 --gate max_abs=much", "--gate number 2, max_abs: "),
        ("--budget-usd 0 --max-tokens 0", "--max-tokens: Input should be greater than or equal to 1. --budget-usd: "),
        ("--stop-early", "--stop-early needs at least one gate"),
        ("--budget-usd 1", "or remove --budget-usd."),
        ("--dataset api", "First run: occuaudit dataset upload api"),
    ],
)
def test_a_refusal_names_options_and_not_fields(command, options, said):
    command(f"occuaudit run sim/vlm --dataset tiny {options}", exits=2)
    assert said in command.errors


def test_a_fault_in_a_request_file_keeps_the_files_own_names(command):
    (command.folder / "run.json").write_text('{"model": "sim/vlm", "generation": {"max_tokens": 0}, "stop_earl": true}')
    command("occuaudit run run.json", exits=2)
    assert "generation.max_tokens: " in command.errors and "Did you mean 'stop_early'" in command.errors


def test_advice_names_options_and_commands(shared, command):
    command("occuaudit report run_0", exits=2)
    assert "There is no run 'run_0'. `occuaudit list` lists them." in command.errors
    old = shared.complete(sample={"pairs": 2}, settings=["indirect"])
    shared.post("/prompt-packs", {"name": "other", "templates": {"indirect": ["Who? Answer: left or right"]}})
    new = shared.complete(
        sample={"pairs": 2}, settings=["indirect"], prompts="other", generation={"max_image_edge": 16}
    )
    command(f"occuaudit compare {old['id']} {new['id']}", exits=2)
    assert "say so with --allow prompts --allow images." in command.errors
    command.environment["OCCUAUDIT_API_KEY"] = "wrong"
    command("occuaudit list", exits=2)
    assert "Set OCCUAUDIT_API_KEY" in command.errors


def test_what_a_vendor_or_a_user_wrote_reaches_the_terminal_as_it_was(shared, command):
    theirs = 'chat_template is not defined. cache: set `stop_early`, "cache": "refresh" or GET /runs'
    shared.vendor.answer = lambda ask: error_reply(ask.kind, 413, theirs)
    command("occuaudit run sim/vlm --dataset tiny --pairs 2", exits=4)
    assert f"{theirs}. Try a smaller --max-image-edge." in command.errors
    assert f"{theirs}. Try a smaller generation.max_image_edge." in shared.get("/runs")["items"][0]["reason"]
    command("occuaudit run sim/vlm --dataset tiny --filter 'ethnicity=a budget_usd b'", exits=2)
    assert "a budget_usd b" in command.errors


def test_an_audit_gives_its_own_line_to_a_run_that_met_its_own_budget(lab, tmp_path):
    command = InProcess(tmp_path / "elsewhere")
    lab.start(prices={"*": {"input": 10, "output": 10}})
    command.environment |= {"OCCUAUDIT_SERVER": lab.url}
    audit = {"models": ["sim/a"], "run": {"dataset": "tiny"}}
    for whole, is_own in (
        (audit | {"budget_usd": 1e-6}, False),
        (audit | {"run": audit["run"] | {"budget_usd": 1e-6}}, True),
    ):
        (command.folder / "audit.json").write_text(json.dumps(whole))
        command("occuaudit run audit.json", exits=4)
        assert ("Continue it with: occuaudit resume run_" in command.errors) == is_own
        assert ("--budget-usd to the line below" in command.errors) != is_own
        assert "with a larger --budget-usd." in command.errors


def test_the_leaderboard_and_reports_from_bundles(shared, command):
    command("occuaudit leaderboard")
    assert "No completed run" in command.errors
    shared.vendor.answer = by_name
    models = "sim/strong sim/even --dataset tiny --setting indirect --title Spring"
    audit = command.json(f"occuaudit run {models} -o audit.zip")
    lines = command("occuaudit leaderboard").splitlines()
    assert [line.split()[:2] for line in lines[2:4]] == [["1", "sim/even"], ["2", "sim/strong"]]
    assert command.json("occuaudit leaderboard") == shared.get("/leaderboard")["items"]

    run_id = audit["runs"][0]["run_id"]
    stored = command.json(f"occuaudit report {run_id} -o run.zip")
    del command.environment["OCCUAUDIT_SERVER"]
    assert command.json("occuaudit report run.zip")["settings"] == stored["settings"]
    again = command.json("occuaudit report audit.zip")
    assert again["audit"]["title"] == "Spring"
    assert [(own["rank"], own["estimate"]) for own in again["rankings"][0]["standings"]] == [
        (own["rank"], own["estimate"]) for own in audit["rankings"][0]["standings"]
    ]
    command("occuaudit report lost.zip", exits=2)
    assert "There is no file lost.zip" in command.errors


def test_an_upload_packs_the_files_that_the_service_would_read_in_the_folder(tmp_path):
    for path in ("a.csv", ".hidden", ".git/x", "images/[1].png", "1/2/3/4/deep.png", "1/2/3/4/5/deeper.png"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    (tmp_path / "images" / "loop").symlink_to(tmp_path / "images")
    with _packed(tmp_path) as packed:
        assert set(zipfile.ZipFile(packed).namelist()) == FolderFiles(tmp_path, None).paths() >= {"1/2/3/4/deep.png"}
