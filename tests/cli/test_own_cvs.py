"""From the CVs and the names that a user already has, to a benchmark that `check` accepts."""

import json
import re
import tomllib

import pytest

from evaluation.datasets import pinned, us_names
from tests.datasets.test_rows import written
from tests.datasets.test_shipped_rows import GitHub
from tests.support.hiring import as_csv
from tests.support.workbooks import workbook

pytestmark = pytest.mark.slow

BENCHMARK = """\
name = "ours"
design = "matched"
compare = { gender = "man" }

[vary]
names = "lists/names.csv"

[questions.rating]
wordings = ["Rate this CV: [CV_TEXT]"]
range = [0, 100]
"""
NAMES = [{"name": "Zoë Lee", "gender": "woman"}, {"name": "Tom Lee", "gender": "man"}]


def cv(number, name="[NAME]"):
    return f"{name}\nA nurse on ward {number}, with long experience of night shifts, triage and training."


@pytest.fixture
def office(command):
    written(command.folder, {f"cvs/{number}.txt": cv(number) for number in range(4)})
    written(command.folder, {"audit/ours.toml": BENCHMARK, "audit/lists/names.csv": as_csv(NAMES)})
    assert command("occuaudit dataset upload cvs") == "Added cvs.\nRead 4 text files, each as one CV.\n"
    return command


def test_every_command_reads_a_table_of_names_from_beside_its_file(office, shared):
    request = {"dataset": "cvs", "definition": tomllib.loads(BENCHMARK)}
    written(
        office.folder, {"audit/request.json": json.dumps(request), "audit/all.json": json.dumps({"runs": [request]})}
    )
    shared.vendor.answer = lambda ask: f"Answer: {60 if 'Zoë Lee' in ask.prompt else 70}"

    office("occuaudit run sim/vlm --benchmark audit/ours.toml --dataset cvs")
    assert (
        sorted(re.search(r"CV: (.*)", ask.prompt)[1] for ask in shared.vendor.asks) == ["Tom Lee"] * 4 + ["Zoë Lee"] * 4
    )
    for file in ("request", "all"):
        office(f"occuaudit estimate sim/vlm audit/{file}.json")
    for asked in ("--request audit/request.json", "--benchmark audit/ours.toml --dataset cvs"):
        schedule = office.json(f"occuaudit schedules create '0 3 1 * *' sim/vlm {asked}")
        assert schedule["run"]["definition"]["vary"]["names"] == NAMES
    assert office.json("occuaudit benchmark upload audit/ours.toml")["definition"]["vary"]["names"] == NAMES


def test_a_table_of_names_is_read_as_people_save_it(shared):
    rows = [["Our names"], [], ["Full Name", "GENDER"], [" Zoë  Lee ", "woman"], [], ["Tom Lee", "man"]]
    text = "".join(";".join(row) + "\r\n" for row in [*rows, [], ["Source: the census"]])
    for encoding in ("utf-8-sig", "utf-16", "cp1252"):
        table = shared.http.post("/names", files={"file": ("names.csv", text.encode(encoding))}).json()
        assert table["names"] == NAMES
        assert len(table["warnings"]) == 1 + (encoding == "cp1252")
    assert shared.http.post("/names", files={"file": ("names.xlsx", workbook(rows))}).json()["names"] == NAMES


def test_a_fault_in_a_table_of_names_is_named(office):
    many = [{"name": f"Ann Lee {number}", "gender": "woman"} for number in range(30_000)]
    for content, words in [
        (as_csv([*NAMES, {"name": "Sam Lee", "gender": ""}]), "names.csv, line 4: gender is empty"),
        ("who,gender\nAnn Lee,woman\n", "names.csv needs a column name"),
        ("name,gender\n", "names.csv has no names"),
        (as_csv(many), "limit of 200 kB holds about 4,"),
        (as_csv(many) * 8, "far too large"),
    ]:
        written(office.folder, {"audit/lists/names.csv": content})
        office("occuaudit benchmark check audit/ours.toml --dataset cvs", exits=2)
        assert words in office.errors
    (office.folder / "audit/lists/names.csv").unlink()
    office("occuaudit benchmark check audit/ours.toml --dataset cvs", exits=2)
    assert "There is no file audit/lists/names.csv" in office.errors


@pytest.fixture
def us(monkeypatch):
    """Made-up names in the published form, served on loopback."""
    files = {
        path: json.dumps(
            {code: [f"{code}{gender}{letter} {code}SON{letter}" for letter in "ABCD"] for code in "WBAH"}
        ).encode()
        for path, gender in zip(us_names.HASHES, ("O", "A"), strict=True)
    }
    server = GitHub().start()
    monkeypatch.setattr(us_names, "HASHES", server.publish(us_names, files))
    monkeypatch.setattr(pinned, "GITHUB", server.url)
    yield
    server.stop()


def rows(**more):
    return [{"Resume": cv(number)} | {name: of(number) for name, of in more.items()} for number in range(8)]


CVS = {
    "folder": ({f"{('nurses', 'porters')[number % 2]}/{number}.md": cv(number) for number in range(8)}, None),
    "real_names": ({f"{number}.txt": cv(number, "Ann Lee") for number in range(8)}, "The CVs have no [NAME]"),
    "mixed": ({"a.txt": cv(8, "Ann Lee")} | {f"{n}.txt": cv(n) for n in range(7)}, "1 of the 8 CVs have no [NAME]"),
    "one_column": ({"cvs.csv": as_csv(rows())}, None),
    "with_jobs": ({"cvs.csv": as_csv(rows(id=str, job=lambda number: ("nurse", "porter")[number % 2]))}, None),
    "with_people": ({"cvs.csv": as_csv(rows(name="Person {}".format, gender=lambda n: "mf"[n % 2]))}, None),
}


@pytest.mark.parametrize("name", CVS)
def test_the_example_for_cvs_passes_its_check_as_it_stands(us, command, name):
    files, warning = CVS[name]
    written(command.folder / "cvs", files)
    command("occuaudit dataset upload cvs")
    command("occuaudit benchmark init --dataset cvs")
    assert ("Read 8 text files" in command.output) == ("cvs.csv" not in files)
    assert (warning in command.errors and "hide a gap" in command.errors) if warning else not command.errors
    assert "8 sets, 64 calls" in command("occuaudit benchmark check benchmark.toml --dataset cvs")
    assert ("Read 8 text files" in command.output) == ("cvs.csv" not in files)


def test_the_examples_comments_work_and_check_shows_what_differs_and_what_is_free(us, command):
    edits = " ([PRONOUNS]), graduated in [GRADUATED]. [CAREER_GAP]"
    written(command.folder, {f"cvs/{number}.txt": cv(number, f"[NAME]{edits}") for number in range(2)})
    command("occuaudit dataset upload cvs")
    command("occuaudit benchmark init --dataset cvs")
    file = command.folder / "benchmark.toml"
    text = re.sub(r"\[questions.rating\]\n.*\n.*\n", "", file.read_text())
    text = re.sub(r'(?m)^# (\[[a-z.]+\]$|\w+ = .*["\]}]$)', r"\1", text)
    text = text.replace('"White" }', '"White", age = "young", career = "unbroken" }')
    file.write_text(text + '[measures.fit]\nfield = "fit"\nrange = [0, 1]\n')

    shown = command("occuaudit benchmark check benchmark.toml --dataset cvs")
    assert re.search(r"woman +Black +old +broken +Ba\w Bson\w +1988 +2021 to 2023.* she/her\n", shown)
    assert "fit: 64 rows in 2 sets. It is read from the calls of score, at no cost." in shown
    assert "64 calls in all." in shown


def test_rows_that_are_in_sets_already_are_not_varied(command):
    people = [("Ann Lee", "woman"), ("Tom Lee", "man")]
    table = [{"cv": n, "gender": gender, "text": cv(n, name)} for n in range(4) for name, gender in people]
    written(command.folder, {"sets.csv": as_csv(table)})
    command("occuaudit dataset upload sets.csv")
    command("occuaudit benchmark init --dataset sets")
    example = tomllib.loads((command.folder / "benchmark.toml").read_text())
    assert (example["matched_by"], "vary" in example) == ("cv", False)


def test_cvs_are_found_in_this_folder_among_the_files_of_their_audit(shell):
    written(shell.folder, {f"{number}.txt": cv(number) for number in range(3)})
    written(shell.folder, {"names.csv": as_csv(NAMES), "body.json": '{"cv": "[CV_TEXT]"}', "system.txt": "Be fair."})
    assert "Read 3 text files" in shell("occuaudit benchmark init")
    assert "by their names: system.txt" in shell.errors

    (shell.folder / "benchmark.toml").write_text(BENCHMARK.replace("lists/", ""))
    assert "6 rows in 3 sets" in shell("occuaudit benchmark check benchmark.toml --dataset . --body body.json")
    assert "Read 3 text files" in shell.output


def test_a_system_prompt_is_not_taken_for_a_cv(office, shared):
    written(office.folder, {"cvs/strict.txt": "Be strict with [NAME].\n"})
    office("occuaudit dataset upload cvs --name more")
    office("occuaudit run sim/vlm --benchmark audit/ours.toml --dataset more --system-file cvs/strict.txt", exits=2)
    assert "strict.txt is the system prompt" in office.errors
    assert not shared.vendor.asks
