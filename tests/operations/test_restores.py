"""A restored service spends and sends nothing until its operator confirms the restore."""

import logging
import time
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from evaluation.automation import schedules
from evaluation.automation.audits.entries import Entry, dumped
from evaluation.core.request import RunRequest
from evaluation.operations import restores
from storage import audits
from storage.records import AuditRow
from tests.operations.test_stored_data import command
from tests.support.batch_lab import HALF, LIVE, SHORT, BatchLab, assert_paid_once, held
from tests.support.lab import DATA, eventually, problem, succeeded
from tests.support.stored_format import OPERATOR_KEY
from tests.support.wire import Raw

pytestmark = pytest.mark.slow

# The simulated vendor counts 1,000 tokens in and 50 out, so a call costs LIVE.
PRICED = {"prices": {"*": {"input": 2, "output": 10}}, "max_concurrency": 1}


def back_up(lab):
    (file := lab.folder / "backup.zip").write_bytes(succeeded(lab.http.post("/backup")).content)
    return file


def restore(lab, file):
    """In place of the service's folder. Returns what the command said."""
    lab.stop()
    (lab.folder / "data").rename(lab.folder / f"lost-{time.monotonic_ns()}")
    result = command("restore", file, "--data-dir", lab.folder / "data")
    assert result.exit_code == 0, result.output
    return result.output


def as_holder(lab, key, method, path, **options):
    return lab.http.request(method, path, headers={"Authorization": f"Bearer {key['key']}"}, **options)


def test_a_cap_holds_across_a_restore_once_the_spending_since_the_backup_is_entered(lab, caplog):
    options = {"api_key": OPERATOR_KEY, "config": {"projects": {"default": {"monthly_budget_usd": 0.08}}}, **PRICED}
    lab.start(**options).vendor.hold_from(4)
    run = lab.submit(**SHORT)
    eventually(lambda: len(lab.vendor.asks) == 5 and lab.get("/usage")["calls"] == 4)
    before = datetime.now(UTC)
    backup = back_up(lab)
    lab.vendor.release()
    assert lab.wait(run)["status"] == "completed"

    gap = f"{run['id']} of the project default had 20 calls to sim/vlm left, which may have cost about $0.0500."
    assert gap in restore(lab, backup)
    for _ in range(2):
        caplog.clear()
        lab.stop()
        with caplog.at_level(logging.WARNING):
            assert lab.start(**options).wait(run)["reason_code"] == "restored"
        assert gap in caplog.text
    assert before <= datetime.fromisoformat(lab.get("/restore")["backed_up_at"]) < before + timedelta(seconds=5)
    assert lab.get("/health")["status"] == "restored"
    assert gap in lab.get("/usage")["warnings"][0] and gap in lab.http.get("/usage?format=html").text
    assert "confirm-restore" in lab.http.get("/runs?format=html").text
    for path, body in (
        (f"/runs/{run['id']}/resume", None),
        ("/runs", lab.request()),
        ("/audits", {"models": ["sim/a"]}),
    ):
        assert "confirm-restore" in problem(lab.http.post(path, json=body), 409)["detail"]
    assert len(lab.vendor.asks) == 24

    assert "Unknown project" in problem(lab.http.post("/restore/confirm", json={"spent_usd": {"x": 1}}), 422)["detail"]
    lab.post("/restore/confirm", {"spent_usd": {"default": 24 * LIVE - lab.get("/usage")["cost_usd"]}})
    assert lab.wait(run)["reason_code"] == "project_budget"
    usage = lab.get("/usage")
    assert 0.07 < len(lab.vendor.asks) * LIVE == pytest.approx(usage["cost_usd"]) and usage["cost_usd"] <= 0.08
    [warning] = usage["warnings"]
    assert warning.startswith("The cap is stopping runs") and lab.get("/health")["status"] == "ok"
    assert "Entered by the operator" in lab.http.get("/usage?format=html").text
    problem(lab.http.post("/restore/confirm", json={"spent_usd": {"default": 1}}), 409)


def test_what_was_stopped_in_the_backup_or_by_the_operator_stays_stopped_in_every_project(lab, monkeypatch):
    config = {"allowed_hosts": ["127.0.0.1"], "projects": {"team": {"providers": ["sim"], "datasets": ["tiny"]}}}
    options = {"api_key": OPERATOR_KEY, "config": config, **PRICED}
    lab.start(pairs=1, **options).vendor.hold_from(0)
    kept, revoked, revoked_since = (lab.post("/keys", {"scope": "admin", "project": "team"}) for _ in range(3))
    succeeded(lab.http.delete(f"/keys/{revoked['id']}"))

    def in_team(path, body=None, method="POST"):
        return succeeded(as_holder(lab, kept, method, path, json=body)).json()

    daily = {"cron": "0 3 * * *", "models": ["sim/daily"], "run": {"dataset": "tiny"}}
    goes_on, paused, paused_since = (in_team("/schedules", daily) for _ in range(3))
    paused_while_held = lab.post("/schedules", daily)
    in_team(f"/schedules/{paused['id']}/pause")
    wanted, cancelled_since = (in_team("/runs", lab.request(model=model)) for model in ("sim/wanted", "sim/unwanted"))
    cancelled_while_held = lab.submit(model="sim/unwanted")
    hook = {"url": f"{lab.vendor.url}/hook", "events": ["run.cancelled"]}
    own_hook, deleted_since = lab.post("/webhooks", hook), in_team("/webhooks", hook)
    entries = [Entry.to_start(RunRequest(**lab.request(model="sim/unwanted")))]
    half_started = lab.service.database.transact(add_audit, entries)
    browser = httpx.Client(base_url=lab.url, headers={"Origin": lab.url})
    browser.post("/sign-in", data={"key": OPERATOR_KEY})
    assert browser.get("/runs").is_success
    browser.close()
    backup = back_up(lab)
    lab.vendor.release()

    later = datetime.fromisoformat(goes_on["next_firings"][2]) + timedelta(hours=1)
    lab.stop()
    for module in (schedules, restores):
        monkeypatch.setattr(module, "now", lambda: later)
    said = restore(lab, backup)
    assert (
        f"{goes_on['id']} of the project team fell due at {goes_on['next_firings'][0][:10]} 03:00 UTC and 2 later"
        in said
    )
    assert half_started.id in said and paused["id"] not in said and revoked["id"] not in said
    lab.vendor.asks.clear()
    lab.start(**options)
    assert "disabled for now" in problem(as_holder(lab, kept, "GET", "/runs"), 403)["detail"]
    assert httpx.get(f"{lab.url}/runs", cookies=dict(browser.cookies)).status_code == 401
    assert "team" not in lab.get("/usage")["warnings"][0]
    assert [lab.get("/schedules")["items"][0][field] for field in ("paused", "held")] == [True, True]
    problem(lab.http.post(f"/schedules/{paused_while_held['id']}/run"), 409)
    problem(lab.http.post(f"/audits/{half_started.id}/resume"), 409)
    lab.post(f"/schedules/{paused_while_held['id']}/pause")
    lab.post(f"/runs/{cancelled_while_held['id']}/cancel")
    issued_while_held = lab.post("/keys", {"scope": "read", "project": "team"})
    assert len(as_holder(lab, issued_while_held, "GET", "/runs").json()["items"]) == 2
    problem(as_holder(lab, issued_while_held, "POST", "/restore/confirm"), 403)

    def attempts():
        return [len(each["attempts"]) for each in lab.get(f"/webhooks/{own_hook['id']}/deliveries")["items"]]

    # A backup of a service that is still held knows no more than the first one did.
    first = lab.get("/restore")
    time.sleep(0.6)  # longer than the outbox's poll
    restore(lab, back_up(lab))
    second = lab.start(**options).get("/restore")
    assert (second["backed_up_at"], second["gaps"], attempts()) == (first["backed_up_at"], first["gaps"], [0])
    problem(as_holder(lab, issued_while_held, "GET", "/runs"), 403)

    without = [each["id"] for each in (revoked_since, paused_since, cancelled_since, deleted_since)]
    problem(lab.http.post("/restore/confirm", json={"without": [*without, "run_mistyped"]}), 422)
    assert lab.get("/restore") == second
    confirmed = lab.post("/restore/confirm", {"without": without})
    assert {each["id"] for each in confirmed["held"]} == {
        each["id"] for each in (kept, issued_while_held, goes_on, wanted, own_hook)
    }
    assert in_team(f"/runs/{wanted['id']}?wait=60", method="GET")["status"] == "completed"
    assert in_team(f"/runs/{cancelled_since['id']}", method="GET")["status"] == "cancelled"
    assert lab.wait(cancelled_while_held)["status"] == "cancelled"
    assert [as_holder(lab, key, "GET", "/runs").status_code for key in (revoked, revoked_since)] == [401, 401]
    firing_next = {each["id"]: each["next_firings"][:1] for each in in_team("/schedules", method="GET")["items"]}
    assert firing_next == {goes_on["id"]: goes_on["next_firings"][3:4], paused["id"]: [], paused_since["id"]: []}
    assert lab.get("/schedules")["items"][0]["paused"]
    assert in_team("/webhooks", method="GET")["items"][0]["disabled"]
    eventually(lambda: attempts() != [0])
    assert {ask.model for ask in lab.vendor.asks} == {"wanted"}
    assert wanted["id"] in in_team("/usage", method="GET")["warnings"][0]


def add_audit(cursor, entries):
    """As it is stored just before its runs start."""
    return audits.create(cursor, AuditRow("aud_half", "default", None, dumped(entries), datetime.now(UTC)))


@pytest.fixture
def batch_lab(tmp_path):
    lab = BatchLab(tmp_path, "openai")
    yield lab
    lab.close()


def test_batches_are_left_alone_until_the_restore_is_confirmed(batch_lab):
    lab = batch_lab.start()
    run = held(lab)
    assert "and 23 in batches" in restore(lab, back_up(lab))
    lab.vendor.working = True
    lab.start().post(f"/runs/{run['id']}/cancel")
    time.sleep(0.2)  # twenty of a watcher's looks
    assert lab.progress(run)["submitted"] == 23
    assert lab.get("/usage")["cost_usd"] == LIVE
    lab.post("/restore/confirm")
    eventually(lambda: not lab.progress(run)["submitted"])
    assert_paid_once(lab, lab.resume(run))


def test_a_batch_that_the_old_service_collected_is_not_submitted_again_unasked(batch_lab):
    lab = batch_lab.start()
    run = held(lab)
    backup = back_up(lab)
    lab.vendor.working = True
    assert lab.wait(run)["usage"]["cost_usd"] == pytest.approx(LIVE + 23 * HALF)
    restore(lab, backup)
    lab.start().post("/restore/confirm")
    assert (lab.wait(run)["reason_code"], len(lab.vendor.asks)) == ("batch", 24)


def test_a_schedules_paused_run_can_be_left_out_since_a_firing_would_resume_it(lab):
    lab.start(pairs=1).vendor.answer = lambda ask: Raw(402, "no credit")
    schedule = lab.post("/schedules", {"cron": "0 3 1 * *", "models": ["sim/a"], "run": {"dataset": "tiny"}})
    run = lab.wait({"id": lab.post(f"/schedules/{schedule['id']}/run")["runs"][0]["run_id"]})
    restore(lab, back_up(lab))
    lab.start().post("/restore/confirm", {"without": [run["id"]]})
    assert (run["status"], lab.wait(run)["status"]) == ("paused", "cancelled")


def test_a_commands_own_service_is_held_too_and_can_confirm(lab):
    config, data = lab.config_file(pairs=1), ("--data-dir", lab.folder / "data")
    lab.start(max_concurrency=1).vendor.hold_from(2)
    run = lab.submit()
    eventually(lambda: len(lab.vendor.asks) == 3)
    backup = back_up(lab)
    lab.vendor.release()
    restore(lab, backup)
    lab.vendor.asks.clear()
    assert "confirm-restore" in command("doctor", "--offline", *data).output
    refused = command("resume", run["id"], *data, "--config", config)
    assert (refused.exit_code, "confirm-restore" in refused.output) == (2, True)
    assert run["id"] in command("usage", *data).output
    confirmed = command("confirm-restore", *data, "--spent", "default=1.5")
    assert (confirmed.exit_code, run["id"] in confirmed.output, lab.vendor.asks) == (0, True, [])
    assert (lab.start().wait(run)["status"], lab.get("/usage")["cost_usd"]) == ("completed", 1.5)


def test_a_backup_of_the_last_release_is_held(lab):
    said = command("restore", DATA / "format-6.zip", "--data-dir", lab.folder / "data").output
    assert "The backup is of 2026-12-" in said
    lab.start(pairs=1, api_key=OPERATOR_KEY)
    assert [key["held"] for key in lab.get("/keys")["items"]] == [True]
    problem(lab.http.post("/runs", json=lab.request()), 409)
    lab.post("/restore/confirm")
    assert [key["held"] for key in lab.get("/keys")["items"]] == [False]
    assert [schedule["paused"] for schedule in lab.get("/schedules")["items"]] == [True]
