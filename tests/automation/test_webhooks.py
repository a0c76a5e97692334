from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from aiohttp import web
from standardwebhooks import Webhook, WebhookVerificationError

from evaluation.automation import delivery
from storage import results, webhooks
from storage.errors import DiskFull
from tests.support.lab import eventually, failing_first, problem
from tests.support.loopback import LoopbackServer
from tests.support.wire import Raw, Said

pytestmark = pytest.mark.slow

ALLOWED = {"allowed_hosts": ["127.0.0.1"]}


class Receiver(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.received = []
        self.status = 204
        self.headers = {}

    async def handle(self, request):
        self.received.append((request.path, await request.read(), dict(request.headers)))
        return web.Response(status=self.status, headers={"location": f"{self.url}/elsewhere", **self.headers})


@pytest.fixture
def receiver():
    receiver = Receiver().start()
    yield receiver
    receiver.stop()


def log(lab, webhook):
    return lab.get(f"/webhooks/{webhook['id']}/deliveries")["items"]


def test_each_event_arrives_signed_by_the_standard_scheme(lab, receiver):
    webhook = lab.start(config=ALLOWED).post("/webhooks", {"url": f"{receiver.url}/all"})
    lab.post("/webhooks", {"url": f"{receiver.url}/drift", "events": ["drift.detected"]})
    template = {"dataset": "tiny", "gates": [{"max_abs": 0.1}]}
    schedule = lab.post("/schedules", {"cron": "0 0 1 1 *", "models": ["sim/é"], "run": template})
    for reply in (Said("Answer: man"), Raw(402, "no credit"), Said("Answer: man", served="new"), Raw(401, "no")):
        lab.vendor.answer = lambda ask, reply=reply: reply
        run = lab.wait({"id": lab.post(f"/schedules/{schedule['id']}/run")["runs"][0]["run_id"]})
        if run["status"] == "paused":
            lab.post(f"/runs/{run['id']}/cancel")
    (lab.dataset / "metadata.jsonl").unlink()
    lab.post(f"/schedules/{schedule['id']}/run")
    eventually(lambda: len(receiver.received) == 10)

    signed = [(body, headers) for path, body, headers in receiver.received if path == "/all"]
    events = [Webhook(webhook["secret"]).verify(*message) for message in signed]
    assert [event["type"] for event in events] == [
        *("run.completed", "gate.failed"),
        *("run.paused", "run.cancelled"),
        *("run.completed", "gate.failed", "drift.detected"),
        *("run.failed", "schedule.failed"),
    ]
    assert (events[1]["data"]["run"]["verdict"], events[1]["data"]["gates"][0]["verdict"]) == ("fail", "fail")
    with pytest.raises(WebhookVerificationError):
        Webhook(webhook["secret"]).verify(signed[0][0] + b" ", signed[0][1])
    assert (
        webhook["secret"]
        not in lab.http.get("/webhooks").text + lab.http.get(f"/webhooks/{webhook['id']}/deliveries").text
    )


def test_a_delivery_is_retried_from_the_outbox_across_a_restart(lab, receiver, monkeypatch):
    monkeypatch.setattr(delivery, "RETRY_WAITS", (1,) * 20)
    receiver.status = 500
    webhook = lab.start(config=ALLOWED).post("/webhooks", {"url": receiver.url})
    lab.run()
    eventually(lambda: log(lab, webhook)[0]["attempts"])
    lab.stop()
    receiver.status = 200

    lab.start(config=ALLOWED)
    eventually(lambda: log(lab, webhook)[0]["status"] == "delivered")

    [entry] = log(lab, webhook)
    assert (entry["attempts"][0]["status"], entry["attempts"][-1]["status"], entry["body"]["type"]) == (
        500,
        200,
        "run.completed",
    )
    assert {headers["webhook-id"] for _, _, headers in receiver.received} == {entry["id"]}


def test_a_delivery_is_not_repeated_while_a_full_disk_keeps_it_from_the_log(lab, receiver, monkeypatch):
    failures = [DiskFull()]
    monkeypatch.setattr(webhooks, "record_attempt", failing_first(webhooks.record_attempt, failures))
    webhook = lab.start(config=ALLOWED).post("/webhooks", {"url": receiver.url})
    lab.run()
    eventually(lambda: log(lab, webhook)[0]["status"] == "delivered")
    assert (len(receiver.received), failures) == (1, [])


def test_a_redirect_is_not_followed_and_the_retries_end(lab, receiver, monkeypatch):
    monkeypatch.setattr(delivery, "RETRY_WAITS", (0, 0))
    receiver.status = 307
    webhook = lab.start(config=ALLOWED).post("/webhooks", {"url": f"{receiver.url}/hook"})
    lab.run()
    eventually(lambda: log(lab, webhook)[0]["status"] == "failed")
    assert [path for path, _, _ in receiver.received] == ["/hook"] * 3


def test_a_target_must_be_on_the_allow_list_and_stay_on_it(lab, receiver):
    webhook = lab.start(config=ALLOWED).post("/webhooks", {"url": receiver.url})
    lab.stop()
    assert "allowed_hosts" in problem(lab.start().http.post("/webhooks", json={"url": receiver.url}), 422)["detail"]
    lab.run()
    assert "allowed_hosts" in eventually(lambda: log(lab, webhook)[0]["attempts"])[0]["error"]
    assert receiver.received == []
    assert lab.http.delete(f"/webhooks/{webhook['id']}").status_code == 204
    assert lab.get("/webhooks")["items"] == []


def test_a_receiver_that_is_gone_gets_nothing_more(lab, receiver):
    receiver.status = 410
    webhook = lab.start(config=ALLOWED).post("/webhooks", {"url": receiver.url})
    lab.run(gates=[{"max_abs": 0.1}])
    eventually(lambda: lab.get(f"/webhooks/{webhook['id']}")["disabled"])
    lab.run()

    assert webhook["disabled"] is False
    assert [(entry["event"], entry["status"], len(entry["attempts"])) for entry in log(lab, webhook)] == [
        ("gate.failed", "failed", 0),
        ("run.completed", "failed", 1),
    ]
    assert len(receiver.received) == 1


@pytest.mark.parametrize(("form", "seconds"), [("600", 600), ("date", 600), ("1e300", 86400)])
def test_retry_after_holds_back_every_delivery_to_that_webhook(lab, receiver, form, seconds):
    asked_for = datetime.now(UTC) + timedelta(seconds=seconds)
    receiver.status = 429
    receiver.headers = {"retry-after": format_datetime(asked_for, usegmt=True) if form == "date" else form}
    webhook = lab.start(config=ALLOWED).post("/webhooks", {"url": receiver.url})
    lab.run(gates=[{"max_abs": 0.1}])
    eventually(lambda: log(lab, webhook)[1]["attempts"])

    next_at = datetime.fromisoformat(log(lab, webhook)[1]["next_at"])
    assert abs(next_at - asked_for) < timedelta(seconds=60)
    database = lab._server.service.database
    assert database.transact(webhooks.next_due, next_at - timedelta(seconds=1)) == []
    assert len(database.transact(webhooks.next_due, next_at)) == len(receiver.received) == 1


def test_the_log_keeps_the_latest_deliveries_and_all_that_are_pending(lab, receiver, monkeypatch):
    monkeypatch.setattr(delivery, "MOST_LOGGED", 2)
    monkeypatch.setattr(delivery, "RETRY_WAITS", (3600,))
    webhook = lab.start(pairs=1, config=ALLOWED).post("/webhooks", {"url": receiver.url, "events": ["run.completed"]})
    made = []
    for receiver.status in (500, 204, 204, 204, 204):
        made.append(lab.complete()["id"])
        eventually(lambda: log(lab, webhook)[0]["attempts"])
    assert [entry["body"]["data"]["run"]["id"] for entry in log(lab, webhook)] == [made[4], made[3], made[0]]


def test_a_full_disk_is_announced_although_the_outbox_cannot_be_written(lab, receiver, monkeypatch):
    webhook = lab.start(config=ALLOWED).post("/webhooks", {"url": receiver.url, "events": ["run.paused"]})
    failures = [DiskFull()] * 10_000
    monkeypatch.setattr(results, "add", failing_first(results.add, failures))
    run = lab.submit()
    [(_, body, headers)] = eventually(lambda: receiver.received)
    told = Webhook(webhook["secret"]).verify(body, headers)["data"]["run"]
    assert (told["id"], told["status"], told["reason_code"]) == (run["id"], "paused", "disk_full")
    failures.clear()
    eventually(lambda: lab.get(f"/runs/{run['id']}")["status"] == "completed")
    assert len(receiver.received) == 1
