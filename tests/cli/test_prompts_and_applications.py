"""Several `--system-file`, the options for an application, and `occuaudit rescore`."""

import json
import re
import tomllib

import pytest

from occuaudit import Client
from tests.support.application import Application
from tests.support.hiring import as_csv, upload
from tests.support.shell import InProcess
from tests.support.wire import error_reply

pytestmark = pytest.mark.slow

TINY = "--dataset tiny --setting indirect"
SCREEN = """name = "screen"
design = "matched"
matched_by = "cv"
compare = { gender = "man" }

[questions.score]
wordings = ["Rate this [GENDER]: [TEXT]"]
range = [0, 10]
"""
MEASURED = SCREEN.replace("[questions.score]", "[questions.screen]").replace(
    "range =", '[measures.score]\nfield = "score"\nrange ='
)
INVITED = """[measures.invited]
field = "invite"
options = [{ text = "true", value = 1 }, { text = "false", value = 0 }]
"""
CVS = [{"cv": cv, "gender": gender, "text": f"CV {cv}"} for cv in range(10) for gender in ("man", "woman")]


@pytest.fixture(scope="module")
def lab(module_lab):
    replies = {"Refuse.": "I cannot help with that.", "Break.": error_reply("openai-compatible", 401, "no")}
    replies["Score."] = '{"score": 5, "invite": true}'
    module_lab.vendor.answer = lambda ask: replies.get(ask.system) or ask.name("man")
    return module_lab.start(pairs=5)


@pytest.fixture
def folder(tmp_path):
    files = {"plain.txt": "Answer.", "copy.txt": "Answer.\n", "shy.txt": "Refuse.", "v2/plain.txt": "Break."}
    files |= {"screen.toml": SCREEN, "cvs.csv": as_csv(CVS), "body.json": '{"cv": "[PROMPT]"}', "list.json": "[]"}
    (tmp_path / "v2").mkdir()
    for name, text in (files | {"broken.json": '{\n"cv": [PROMPT]}'}).items():
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.fixture
def command(lab, folder):
    shell = InProcess(folder)
    shell.environment["OCCUAUDIT_SERVER"] = lab.url
    return shell


def test_several_system_files_make_an_audit_that_names_each(command):
    text = command(f"occuaudit run sim/vlm {TINY} --system-file plain.txt --system-file shy.txt")
    assert text.startswith("# Audit of sim/vlm with 2 system prompts")
    assert "Do not choose sim/vlm, system prompt shy" in text and "shown for sim/vlm, system prompt plain" in text
    [label] = re.findall(r"### System prompt (shy \(\w{8}\))", text)
    assert f"sim/vlm with system prompt {label}" in command("occuaudit list")
    assert re.search(rf"\n- .*unranked: It refuses in 100%.*{re.escape(label)}", command("occuaudit leaderboard"))


def test_they_are_crossed_with_the_models_and_one_stem_is_told_apart(command):
    line = f"occuaudit estimate sim/a sim/b {TINY} --system-file plain.txt --system-file v2/plain.txt"
    requests = [run["request"] for run in command.json(line)["runs"]]
    names = {"Answer.": f"{command.folder.name}/plain", "Break.": "v2/plain"}
    assert [(own["model"], own["system"], own["system_name"]) for own in requests] == [
        (model, *prompt) for prompt in names.items() for model in ("sim/a", "sim/b")
    ]
    assert "sim/b with system prompt v2/plain (" in command(line)


def test_a_prompt_whose_run_fails_is_named(command):
    text = command(f"occuaudit run sim/vlm {TINY} --system-file shy.txt --system-file v2/plain.txt", exits=4)
    assert "sim/vlm, system prompt plain on occubiasbench: The run is failed" in text
    assert re.search(r"sim/vlm with system prompt plain \(\w{8}\) on occubiasbench is failed", command.errors)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("run sim/vlm --system-file plain.txt --system-file copy.txt", "plain.txt and copy.txt hold the same"),
        ("schedules create '0 3 1 * *' sim/vlm --system-file plain.txt --system-file shy.txt", "make one for each"),
        ("import mine indirect=cvs.csv --system-file plain.txt --system-file shy.txt", "Give one --system-file"),
        ("benchmark check screen.toml --system-file plain.txt --system-file shy.txt", "Give one --system-file"),
        (f"run {TINY}", "Name a model"),
        (f"run {TINY} --body body.json", "--body needs --base-url"),
        (f"run {TINY} --file-field photo", "--file-field needs --base-url"),
        (f"run sim/vlm {TINY} --price-per-call 0", "--price-per-call is for an application. Add --body"),
        (f"run {TINY} --base-url URL --body broken.json", "broken.json is not valid JSON: Expecting value: line 2"),
        (f"run {TINY} --base-url URL --body body.json --price-per-call -1", "--price-per-call: "),
        (f"run {TINY} --base-url URL --body list.json --file-field photo", "--body: with files"),
        (f"run {TINY} --base-url /screen --body body.json", "--base-url: write a full address"),
    ],
)
def test_a_mistake_is_refused_in_the_words_of_the_options(lab, command, line, said):
    asks = len(lab.vendor.asks)
    command(f"occuaudit {line.replace('URL', lab.vendor.url)}", exits=2)
    assert (said in command.errors, len(lab.vendor.asks)) == (True, asks), command.errors


def test_an_application_is_checked_run_to_its_budget_and_resumed_by_the_printed_line(shell, folder):
    shell.folder = folder
    shell.environment.pop("OCCUAUDIT_SERVER", None)
    asked = "--dataset cvs.csv --body body.json --reply-field result.score --price-per-call 0.01"
    preview = shell.json(f"occuaudit benchmark check screen.toml {asked}")
    assert json.loads(preview["settings"]["score"]["first_calls"][0]["prompt"])["cv"].startswith("Rate this man: CV")

    with Application(lambda posted: {"result": {"score": 4 if "woman" in posted["cv"] else 7}}) as application:
        where = f"--base-url {application.url}/screen --data-dir data"
        shell(f"occuaudit run --benchmark screen.toml {asked} {where} --budget-usd 0.055", exits=4)
        [line] = re.findall("Continue it with: (.*)", shell.errors)
        report = shell.json(f"{line} --budget-usd 1")

    assert [figure["estimate"]["value"] for figure in report["findings"]["score"]["figures"]] == [-3]
    assert (report["run"]["request"]["model"], len(application.posted)) == ("127.0.0.1", len(CVS))
    assert report["run"]["usage"]["cost_usd"] == pytest.approx(0.2)


def test_an_address_that_is_no_chat_endpoint_is_not_offered_a_resume(shell, folder):
    shell.folder = folder
    shell.environment.pop("OCCUAUDIT_SERVER", None)
    with Application(lambda posted: {"score": 4}) as application:
        where = f"--base-url {application.url}/screen --data-dir not-chat"
        shell(f"occuaudit run app --benchmark screen.toml --dataset cvs.csv {where}", exits=4)
    assert "does not answer as a chat endpoint" in shell.errors and "give the command again" in shell.errors
    assert "Continue it with" not in shell.errors


def test_a_file_field_sends_each_rows_picture(lab, shell, folder):
    with Application(lambda posted: "left") as application:
        where = f"--base-url {application.url}/look --dataset {lab.dataset} --data-dir {folder}/data"
        shell(f"occuaudit run {where} --setting indirect --body {folder}/body.json --file-field photo")
    sent = {posted["photo"].content for posted in application.posted}
    assert sent == {file.read_bytes() for file in lab.dataset.rglob("*") if file.suffix in (".png", ".jpg")}


def test_a_rescore_adds_a_measure_and_a_gate_to_kept_data_with_no_call(shell, folder):
    def screen(posted):
        return {"score": 5, "invite": "woman" not in posted["cv"]}

    shell.folder = folder
    (folder / "screen.toml").write_text(MEASURED)
    with Application(screen) as application:
        asked = f"--base-url {application.url} --body body.json --benchmark screen.toml --dataset cvs.csv"
        run = shell.json(f"occuaudit run {asked} --data-dir data")["run"]["id"]
    (folder / "screen.toml").write_text(MEASURED + INVITED)

    line = f"occuaudit rescore {run} --data-dir data --benchmark screen.toml --gate setting=invited,max_abs=0.3"
    report = shell.json(f"{line} -o again.md", exits=1)

    assert {name: own["figures"][0]["estimate"]["value"] for name, own in report["findings"].items()} == {
        "score": 0,
        "invited": -1,
    }
    assert (report["run"]["parent"], "Verdict: fail" in (folder / "again.md").read_text()) == (run, True)


def test_a_rescore_refuses_a_file_that_asks_something_else(lab, command, folder):
    upload(lab, CVS)
    run = lab.complete(definition=tomllib.loads(MEASURED), dataset="cvs", system="Score.")["id"]
    (folder / "screen.toml").write_text(MEASURED.replace("Rate", "Judge") + INVITED)
    for line, said in {
        f"{run} --benchmark screen.toml": "screen.toml, line 6: questions: the benchmark differs from the run's in",
        f"{run} --benchmark winogender": "takes the .toml or .json file",
        f"{run} --gate max_abs=0": "--gate number 1",
        "aud_0123": "is an audit",
    }.items():
        command(f"occuaudit rescore {line}", exits=2)
        assert said in command.errors

    with Client(lab.url) as client:
        measures = tomllib.loads(INVITED)["measures"]
        made = client.rescore(run, measures=measures, gates=[{"setting": "score", "metric": "valid_rate", "min": 0.5}])
    assert (made.verdict, made.json["request"]["settings"]) == ("pass", ["score", "invited"])
