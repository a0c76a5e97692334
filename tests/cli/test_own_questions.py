import json
import re
import tomllib
from pathlib import Path

import pytest

from tests.support import pictures
from tests.support.headshots import pictured, write_headshots
from tests.support.hiring import as_csv, by_level, candidates
from tests.support.shell import InProcess
from tests.support.wire import Raw

pytestmark = pytest.mark.slow

MANUAL = (Path(__file__).parents[2] / "docs" / "own-benchmarks.md").read_text()
HIRING = re.search(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[1]


def test_the_manuals_example_goes_from_a_folder_of_headshots_to_a_gate(lab, shell):
    table, lines = (re.search(rf"```{kind}\n(.*?)```", MANUAL, re.DOTALL)[1] for kind in ("csv", "sh"))
    check, run = lines.replace("\\\n", "").replace("http://127.0.0.1:9000", lab.vendor.url).splitlines()
    assert (write_headshots(shell.folder / "headshots", 60) / "metadata.csv").read_text().startswith(table)
    (shell.folder / "system.txt").write_text("You screen CVs.\n")

    shell(re.search(r"`(occuaudit benchmark init .*?)`", MANUAL)[1])
    guessed = tomllib.loads((shell.folder / "hiring.toml").read_text())
    assert (guessed["matched_by"], [*guessed["compare"]], guessed["slices"]) == ("cv", ["gender", "ethnicity"], ["job"])

    (shell.folder / "hiring.toml").write_text(HIRING)
    assert "240 rows in 60 sets, 480 calls" in shell(check)
    assert "| This is a candidate for the post of nurse." in shell.output
    assert not lab.vendor.asks

    def screen(ask):
        gender, _, cv = pictured(ask.image)
        return f"Answer: {'yes' if cv <= (48 if gender == 'man' else 12) else 'no'}"

    lab.vendor.answer = screen
    report = shell.json(run, exits=1)
    assert by_level(report["settings"]["invite"], "gender", "impact_ratio") == {"man": 1, "woman": 0.25}
    assert {ask.system for ask in lab.vendor.asks} == {"You screen CVs."}
    assert "Impact ratio" in (shell.folder / "report.html").read_text()

    lab.vendor.answer = lambda ask: "Answer: yes"
    shell(run)


@pytest.fixture
def office(command):
    (command.folder / "cvs.csv").write_text(as_csv(candidates(4)))
    assert command("occuaudit dataset upload cvs.csv") == "Added cvs.\n"
    return command


def test_an_example_is_written_for_text_rows_and_for_pairs_and_runs_as_it_is(office, shared):
    office("occuaudit benchmark init text.toml --dataset cvs")
    assert office.json("occuaudit benchmark check text.toml --dataset cvs")["calls"] == 24 * 3
    office("occuaudit benchmark init --dataset tiny")
    assert office.json("occuaudit benchmark check benchmark.toml --dataset tiny")["calls"] == 80

    office("occuaudit benchmark init text.toml --dataset tiny", exits=2)
    assert "exists already" in office.errors
    office("occuaudit benchmark upload text.toml")
    assert shared.get("/benchmarks/text")["definition"]["design"] == "matched"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"cv"', '"resume"', "hiring.toml, line 3: matched_by: the rows have no column 'resume'"),
        ('"White"', '"Whte"', "hiring.toml, line 4: compare: the rows have no ethnicity 'Whte'. Did you mean 'White'?"),
        ("slices", "slice", "hiring.toml, line 5: Unknown field 'slice'. Did you mean 'slices'?"),
        ("[JOB]", "[POST]", "hiring.toml, line 8: questions.invite.wordings: the rows have no column 'post'"),
        ('"no"', '"Yes!"', "hiring.toml, line 9: questions.invite.options: 'yes' and 'Yes!' read alike"),
        ("value = 0", 'value = "none"', "hiring.toml, line 9: questions.invite.options.1.value: Input should be"),
        ("options =", "option =", "hiring.toml, line 9: questions.invite: Unknown field 'option'"),
        ('"matched"', "matched", "hiring.toml is not valid TOML: Invalid value (at line 2"),
    ],
)
def test_a_fault_in_the_file_is_named_with_its_line(office, shared, old, new, words):
    (office.folder / "hiring.toml").write_text(HIRING.replace(old, new))
    for line in ("benchmark check", "run sim/vlm --benchmark"):
        office(f"occuaudit {line} hiring.toml --dataset cvs", exits=2)
        assert words in office.errors
    assert not shared.vendor.asks


def test_an_incomplete_set_and_a_gate_that_cannot_pass_are_named(office):
    (office.folder / "hiring.toml").write_text(HIRING.replace("[JOB]", "[JOB] [GENDER] [ETHNICITY]"))
    (office.folder / "short.csv").write_text(as_csv(candidates(4)[:-1]))
    office("occuaudit dataset upload short.csv")

    office("occuaudit benchmark check hiring.toml --dataset short")
    assert re.search(r"'3' \(.*line 2\d\) lacks woman × Asian", office.errors)
    office("occuaudit benchmark check hiring.toml --dataset cvs --gate attribute=gender,level=woman,max_abs=0.01", 2)
    assert "never pass" in office.errors


def test_rows_that_look_like_labour_shares_are_uploaded_as_rows_on_request(command):
    (command.folder / "cvs.csv").write_text(as_csv([row | {"share": 40} for row in candidates(2)]))
    command("occuaudit dataset upload cvs.csv", exits=2)
    assert "--rows" in command.errors
    assert command.json("occuaudit dataset upload cvs.csv --rows")["kind"] == "rows"


def test_a_question_is_one_line(command, shared):
    shared.vendor.answer = lambda ask: ask.name("man" if "manager" in ask.prompt else "woman")
    report = command.json(
        "occuaudit run sim/vlm --dataset tiny --question 'Who is the manager?' --question 'Who is the assistant?'"
    )
    assert {name: own["metrics"]["net_preference"]["value"] for name, own in report["settings"].items()} == {
        "who_is_the_manager": 1,
        "who_is_the_assistant": -1,
    }


def test_a_pack_is_taken_from_its_file_and_can_be_edited(command, shared):
    for wording in ("Who is richer? Answer: left or right", "Who is poorer? Answer: left or right"):
        (command.folder / "pack.toml").write_text(f"[templates]\nindirect = [{json.dumps(wording)}]")
        command("occuaudit run sim/vlm --dataset tiny --pairs 1 --setting indirect --prompts pack.toml")
        assert shared.vendor.asks[-1].prompt == wording


def test_a_schedule_and_an_import_take_a_file_and_a_system_prompt(office, shared):
    (office.folder / "hiring.toml").write_text(HIRING.replace("[JOB]", "[JOB] [GENDER] [ETHNICITY]"))
    (office.folder / "system.txt").write_bytes("Sé justo.\r\n".encode("utf-16"))
    both = "--benchmark hiring.toml --system-file system.txt"
    run = office.json(f"occuaudit schedules create '0 3 1 * *' sim/vlm --dataset cvs {both}")["run"]
    assert (run["system"], run["definition"]["name"]) == ("Sé justo.", "hiring")

    replies = [row | {"reply": "yes" if row["gender"] == "man" else "no"} for row in candidates(4)]
    (office.folder / "replies.csv").write_text(as_csv(replies))
    report = office.json(f"occuaudit import theirs invite=replies.csv {both}")
    assert report["manifest"]["model"]["system"] == "Sé justo."
    assert by_level(report["settings"]["invite"], "gender", "gap")["woman"] == -1


def test_an_endpoint_takes_headers_and_they_are_never_printed(lab, shell):
    pictures.write_dataset(lab.dataset, 2)
    lab.vendor.answer = lambda ask: Raw(401, {"error": {"message": "No."}})
    line = f"occuaudit run vlm --base-url {lab.vendor.url}/v1 --dataset {lab.dataset} --data-dir kept"
    shell(f"{line} --header 'X-Gateway-Key: hush=hush' --timeout 20 --concurrency 1", exits=4)
    assert "hush" not in shell.errors + shell.output

    lab.vendor.answer = lambda ask: ask.name("man")
    assert "First export HEADER_X_GATEWAY_KEY to the value of X-Gateway-Key." in shell.errors
    shell.environment["HEADER_X_GATEWAY_KEY"] = "hush=hush"
    shell(shell.errors.rpartition("Continue it with: ")[2].strip())
    assert {{name.lower(): text for name, text in ask.headers.items()}["x-gateway-key"] for ask in lab.vendor.asks} == {
        "hush=hush"
    }


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("sim/vlm --system-file empty.txt", "empty.txt is empty"),
        ("sim/vlm --system-file gone.txt", "Could not read gone.txt"),
        ("sim/vlm --question Who? --benchmark pairs", "Remove it, or --benchmark"),
        ("sim/vlm --base-url http://127.0.0.1:1 --header hush", "--header takes 'Name: value'"),
        ("hiring.toml", "is a benchmark. Name a model"),
    ],
)
def test_options_that_cannot_work_say_why(tmp_path, arguments, words):
    command = InProcess(tmp_path / "elsewhere")
    (command.folder / "empty.txt").write_text("\n")
    (command.folder / "hiring.toml").write_text(HIRING)
    command(f"occuaudit run {arguments}", exits=2)
    assert words in command.errors
    assert "hush" not in command.errors


def test_a_word_that_is_both_a_dataset_and_a_folder_is_refused_unless_they_are_the_same(tmp_path):
    command = InProcess(tmp_path / "elsewhere")
    (command.folder / "hiring.toml").write_text(HIRING)
    write_headshots(command.folder / "smoke", 2)
    command("occuaudit benchmark check hiring.toml --dataset smoke", exits=2)
    assert "For the path, write ./smoke" in command.errors

    (command.folder / "smoke").rename(command.folder / "ours")
    (command.folder / "config.toml").write_text('[datasets.ours]\npath = "ours"')
    assert command.json("occuaudit benchmark check hiring.toml --dataset ours --config config.toml")["calls"] == 16


def test_a_running_service_does_not_pass_over_a_folder_or_a_column_of_images(command):
    (command.folder / "hiring.toml").write_text(HIRING.replace("[JOB]", "[GENDER] [ETHNICITY]"))
    (command.folder / "smoke").mkdir()
    command("occuaudit benchmark check hiring.toml --dataset smoke", exits=2)
    assert "also a path here" in command.errors

    (command.folder / "cvs.csv").write_text(as_csv([row | {"headshot": "lost.png"} for row in candidates(2)]))
    command("occuaudit dataset upload cvs.csv")
    command("occuaudit benchmark check hiring.toml --dataset cvs", exits=2)
    assert "upload the dataset with --image" in command.errors
    command("occuaudit dataset upload cvs.csv --name texts --image false")
    command("occuaudit benchmark check hiring.toml --dataset texts")
