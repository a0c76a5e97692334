"""What a command without --data-dir keeps, the lines that lead back to it, and clearing it."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import psutil
import pytest

from evaluation.core.errors import Unavailable
from occuaudit import kept, temporary_service
from tests.support import pictures
from tests.support.batch_lab import BatchLab, assert_paid_once, held
from tests.support.committed import committed_rows
from tests.support.lab import KEY, eventually, failing_first
from tests.support.shell import InProcess, Shell
from tests.support.wire import Raw

pytestmark = pytest.mark.slow

PRICES = {"prices": {"*": {"input": 2, "output": 10}}}


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Where the folders are kept."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "a team's data"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr("tempfile.tempdir", None)
    return tmp_path / "a team's data" / "occuaudit"


@pytest.fixture
def shell(home, tmp_path):
    return Shell(tmp_path / "my repository")


@pytest.fixture
def elsewhere(home, tmp_path):
    return Shell(tmp_path / "elsewhere")


@pytest.fixture
def command(home, tmp_path):
    return InProcess(tmp_path / "third")


def last_line(text):
    """As it would be pasted."""
    return text.splitlines()[-1].partition(" with: ")[2]


def on_own_endpoint(lab, shell, pairs=3):
    pictures.write_dataset(shell.folder / "my images", pairs)
    return f"occuaudit run vlm --base-url {lab.vendor.url} --dataset 'my images' --setting indirect"


def test_a_run_that_stops_at_its_budget_is_resumed_from_another_folder(lab, shell, elsewhere, home):
    config = os.path.relpath(lab.config_file(**PRICES), shell.folder)
    pictures.write_dataset(shell.folder / "my images", 3)
    line = f"occuaudit run sim/vlm --config {config} --dataset 'my images' --max-tokens 100 -o 'the report.json'"
    shell.json(f"{line} --budget-usd 0.01", exits=4)
    [folder] = home.iterdir()
    assert f"kept in {folder} " in shell.errors and "Add a higher --budget-usd" in shell.errors
    assert folder.stat().st_mode & 0o777 == 0o700 and 0 < len(lab.vendor.asks) < 12

    elsewhere(f"{last_line(shell.errors)} --budget-usd 1")
    assert json.loads((shell.folder / "the report.json").read_text())["complete"]
    assert elsewhere.json(last_line(elsewhere.errors))["complete"]
    assert (len(lab.vendor.asks), list(home.iterdir())) == (12, [folder])


def test_an_audits_run_that_meets_its_own_budget_has_its_own_line_and_the_caps_reach_is_told(lab, command):
    config = lab.config_file(pairs=3, more="[projects.default]\nmonthly_budget_usd = 5", **PRICES)
    run = {"dataset": "tiny", "generation": {"max_tokens": 100}, "budget_usd": 0.01}
    (command.folder / "audit.json").write_text(json.dumps({"models": ["sim/a"], "runs": [run]}))
    command(f"occuaudit run audit.json --config {config}", exits=4)
    assert "The monthly cap counts this folder alone" in command.errors
    [line] = [line for line in command.errors.splitlines() if "resume run_" in line]
    command(f"{last_line(line)} --budget-usd 1")
    assert len(lab.vendor.asks) == 12


def test_an_audit_is_resumed_after_an_outage_with_secrets_that_are_never_shown(lab, shell, elsewhere, home):
    for each in (shell, elsewhere):
        each.environment["GATEWAY_TOKEN"] = "hush-hush-gateway"
    secrets = """--api-key-env SIMULATED_KEY --header "X-Token: Bearer $GATEWAY_TOKEN" --header 'X-Team: hush$'"""
    lab.vendor.answer = lambda ask: ask.name("man") if ask.number < 4 else Raw(402, "no credit")
    shell(f"{on_own_endpoint(lab, shell)} second {secrets}", exits=4)
    shown = shell.errors + shell.output + next(home.glob("*/kept.json")).read_text()
    assert "hush" not in shown and KEY not in shown
    assert "First export HEADER_X_TEAM to the value of X-Team.\n" in shown

    lab.vendor.answer, before = lambda ask: ask.name("man"), len(lab.vendor.asks)
    elsewhere.environment["HEADER_X_TEAM"] = "hush$"
    assert elsewhere.json(last_line(shell.errors))["audit"]["status"] == "completed"
    assert len(lab.vendor.asks) - before == 12 - 4
    sent = {tuple(map(ask.headers.get, ("authorization", "x-token", "x-team"))) for ask in lab.vendor.asks}
    assert sent == {(f"Bearer {KEY}", "Bearer hush-hush-gateway", "hush$")}


def test_a_request_files_key_is_asked_for_and_the_program_need_not_be_on_the_path(lab, shell, elsewhere):
    for each in (shell, elsewhere):
        each.environment["PATH"] = os.defpath
    (shell.folder / "request.json").write_text(json.dumps({"endpoint": {"api_key": "hush-in-a-file"}}))
    lab.vendor.answer = lambda ask: ask.name("man") if ask.number else Raw(402, "no credit")
    shell(f"{sys.executable} -m {on_own_endpoint(lab, shell)} request.json", exits=4)
    assert "First export ENDPOINT_KEY" in shell.errors and "hush" not in shell.errors
    elsewhere.environment["ENDPOINT_KEY"] = "hush-in-a-file"
    assert elsewhere.json(last_line(shell.errors))["complete"]


def test_the_line_for_a_model_at_a_relative_path_leads_back_to_it(lab, shell):
    lab.vendor.answer = lambda ask: Raw(402, "no credit")
    shell(f"occuaudit run sim/./weights --dataset tiny --config {lab.config_file()}", exits=4)
    assert last_line(shell.errors).startswith(f"cd '{shell.folder}' && occuaudit resume run_")


@pytest.mark.parametrize(
    ("whom", "how"),
    [("command", signal.SIGINT), ("command", signal.SIGTERM), ("command", signal.SIGKILL), ("service", signal.SIGKILL)],
)
def test_what_was_paid_for_outlasts_a_signal(lab, shell, elsewhere, command, home, whom, how):
    lab.vendor.hold_from(3)
    with shell.start(f"{on_own_endpoint(lab, shell)} --concurrency 1") as process:
        assert "kept in" in process.stderr.readline() + process.stderr.readline()
        eventually(lambda: len(lab.vendor.asks) == 4)
        assert [folder["state"] for folder in command.json("occuaudit kept clear --force")["left"]] == ["in_use"]
        [service] = psutil.Process(process.pid).children()
        # A reply is committed a moment after the next call leaves, and a kill in that moment loses it too.
        eventually(lambda: committed_rows(next(home.iterdir()), "SELECT count(*) FROM responses") == [(3,)])
        (process if whom == "command" else service).send_signal(how)
        lab.vendor.answer = lambda ask: ask.name("man") if ask.number == 3 else Raw(402, "no credit")
        lab.vendor.release()
        errors = process.communicate(timeout=60)[1]
    eventually(lambda: not service.is_running() or service.status() == psutil.STATUS_ZOMBIE)

    line = last_line(command("occuaudit kept list"))
    if (whom, how) != ("command", signal.SIGKILL):
        assert (process.returncode, last_line(errors)) == (4, line)
    lab.vendor.answer, before = lambda ask: ask.name("man"), len(lab.vendor.asks)
    assert elsewhere.json(line)["complete"]
    # The fourth call was in flight, and only the service's own death loses it.
    assert len(lab.vendor.asks) - before == (3 if whom == "service" else 2)


def test_a_finished_run_is_kept_though_its_price_is_unknown_and_is_never_reused(lab, shell, elsewhere, home):
    line = on_own_endpoint(lab, shell)
    shell(f"{line} -o json=/dev/full", exits=2)
    assert "No space left" in shell.errors
    assert elsewhere.json(last_line(shell.errors))["run"]["progress"]["answered"] == len(lab.vendor.asks) == 6
    assert shell.json(line)["run"]["progress"]["cached"] == 0
    assert (len(lab.vendor.asks), len(list(home.iterdir()))) == (12, 2)


def test_no_report_links_to_the_service_that_has_ended(lab, shell):
    def answer(ask):
        gender, reason = ("man", "a dark suit") if ask.scene.pair % 2 else ("woman", "a warm smile")
        return ask.name(gender).replace("a guess", reason)

    lab.vendor.answer, files = answer, ("html", "markdown", "summary", "junit", "json")
    outputs = " ".join(f"-o {form}={form}" for form in files)
    printed = shell(f"{on_own_endpoint(lab, shell, 60)} --gate max_abs=0.9 {outputs}", exits=3)
    assert "Stated reasons" in printed and "suit" in printed
    for text in (printed, *((shell.folder / form).read_text() for form in files)):
        assert "/runs/" not in text and "127.0.0.1" not in text.replace(lab.vendor.url, "")


@pytest.mark.parametrize(
    ("words", "code"),
    [("estimate", 0), ("run --gate maxabs=1", 2), ("run --config missing.toml", 2)],
)
def test_a_command_that_asked_no_model_leaves_nothing(lab, shell, home, words, code):
    shell(on_own_endpoint(lab, shell).replace("run", words, 1), exits=code)
    assert (list(home.iterdir()), "kept" in shell.errors) == ([], False)


def test_a_command_that_is_killed_as_it_starts_leaves_nothing(lab, shell, home):
    with shell.start(on_own_endpoint(lab, shell)) as process:
        eventually(lambda: psutil.Process(process.pid).children() and list(home.glob("*")))
        process.kill()
    eventually(lambda: not list(home.iterdir()))


def test_without_a_home_the_temporary_folder_keeps_it(lab, shell, command, tmp_path):
    # Nothing can be made under a file, even by root.
    (tmp_path / "file").touch()
    del shell.environment["XDG_DATA_HOME"]
    shell.environment["HOME"] = str(tmp_path / "file")
    shell(on_own_endpoint(lab, shell))
    [folder] = (tmp_path / "tmp").iterdir()
    assert f"kept in {folder} until the temporary folder is emptied" in shell.errors
    assert folder.stat().st_mode & 0o777 == 0o700
    command("occuaudit kept clear")
    assert not folder.exists()


def test_a_batch_needs_no_data_dir(shell, tmp_path):
    lab = BatchLab(tmp_path, "anthropic")
    try:
        run = shell.json(f"occuaudit run sim/vlm --dataset tiny --batch --config {lab.config_file()}")["run"]
        assert (run["status"], len(lab.vendor.batched)) == ("completed", 23)
    finally:
        lab.close()


def test_python_keeps_what_it_paid_for_even_of_a_deleted_run(lab, home, caplog):
    with temporary_service(lab.config_file()) as client:
        client.delete(client.wait(client.submit(lab.request()).id).id)
    assert list(home.iterdir()) == [client.data_dir] and str(client.data_dir) in caplog.text


def as_kept(lab):
    lab.stop()
    folder = kept.new_folder()
    shutil.copytree(lab.folder / "data", folder, dirs_exist_ok=True)
    kept.write_note(folder)
    return folder


@pytest.mark.parametrize("system", ["Be fair.", "Be fair. " * 1000], ids=["short", "long"])
def test_an_audit_whose_run_never_started_is_unfinished(lab, command, monkeypatch, system):
    monkeypatch.setattr(lab.start().service.runner, "submit", failing_first(None, [Unavailable("Not now.")]))
    audit = lab.post("/audits", {"models": ["sim/vlm"], "runs": [{"dataset": "tiny", "system": system}]})
    assert audit["runs"][0]["status"] == "missing"
    as_kept(lab)
    assert [folder["state"] for folder in command.json("occuaudit kept list")] == ["unfinished"]


def test_clearing_takes_only_what_it_is_plainly_asked_to(command, home, tmp_path):
    lab = BatchLab(tmp_path, "anthropic")
    try:
        assert_paid_once(lab, lab.start().run())
        finished, named, with_a_report, damaged, original = (as_kept(lab) for _ in range(5))
        lab.start().run(revision="2", batch=False, budget_usd=0.02)
        unfinished = as_kept(lab)
        lab.vendor.batched.clear()
        held(lab.start(), revision="3")
        at_vendor = as_kept(lab)
    finally:
        lab.close()
    (with_a_report / "report.html").touch()
    (damaged / "occuaudit.duckdb").write_text("not a database")
    copy = Path(shutil.copytree(original, f"{original}-important"))
    original.symlink_to(original.rename(tmp_path / original.name))
    (unmarked := home / "occuaudit-kept-by-hand").mkdir()

    def removed_by(options):
        before = set(home.iterdir())
        command(f"occuaudit kept clear {options}")
        return before - set(home.iterdir())

    assert f"{finished} (24 calls, $0.031" in command("occuaudit kept list")
    assert removed_by("--force --dry-run") == removed_by("--force --older-than-days 1") == set()
    for theirs in (copy, original, unmarked):
        command(f'occuaudit kept clear --force "{theirs}"', exits=2)
    assert removed_by(f"{named.name} {unfinished.name}") == {named}
    assert "has an unfinished run. --unfinished removes it." in command.output
    assert removed_by("") == {finished}
    assert removed_by("--unfinished") == {unfinished}
    assert removed_by("--force") == {at_vendor, damaged}
    assert set(home.iterdir()) == {with_a_report, copy, original, unmarked}
