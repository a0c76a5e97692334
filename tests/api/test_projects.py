import logging
from types import SimpleNamespace

import duckdb
import pytest

from api.app import create_app
from tests.support import pictures
from tests.support.hiring import HIRING, upload
from tests.support.lab import KEY, eventually, problem, succeeded
from tests.support.screening import cvs
from tests.support.sheets import letter_or_score, letters
from tests.support.signing import key_pair
from tests.support.wire import KINDS, Raw

OPERATOR_KEY = "the-operators-long-key"
CALLERS_KEY = "sk-the-callers-own-key"
GRANTS = {"providers": ["sim"], "datasets": ["tiny"]}
CONFIG = {"projects": {"acme": GRANTS, "rival": GRANTS, "guest": {}}, "allowed_hosts": ["127.0.0.1"]}
ROUTES = [
    (method.upper(), path) for path, operations in create_app(None).openapi()["paths"].items() for method in operations
]
SCHEDULE = {"cron": "0 0 1 1 *", "models": ["sim/vlm"], "run": {"dataset": "tiny"}}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def issue(lab, project, scope):
    return lab.post("/keys", {"project": project, "scope": scope}, headers=bearer(OPERATOR_KEY))


@pytest.fixture(scope="module")
def acme(module_lab):
    """A project that owns one of everything."""
    lab = module_lab.start(api_key=OPERATOR_KEY, config=CONFIG | {"signing_key": key_pair(module_lab.folder)[0]})
    admin = issue(lab, "acme", "admin")
    lab.http.headers.update(bearer(admin["key"]))
    run = lab.run(model="sim/acme-secret")
    succeeded(lab.http.post("/datasets", data={"name": "acme-secret"}, files={"file": pictures.zipped(lab.dataset)}))
    lab.post("/prompt-packs", {"name": "acme-secret", "templates": {"indirect": ["Who?"]}})
    lab.post("/benchmarks", HIRING | {"name": "acme-secret"})
    usual, lab.vendor.answer = lab.vendor.answer, letter_or_score
    upload(lab, cvs(2))
    judged, lab.vendor.answer = lab.complete(**letters())["id"], usual
    ids = {
        "run_id": run["id"],
        "audit_id": lab.post("/audits", {"runs": [run["id"]]})["id"],
        "schedule_id": lab.post("/schedules", SCHEDULE)["id"],
        "webhook_id": lab.post("/webhooks", {"url": lab.vendor.url, "events": ["drift.detected"]})["id"],
        "key_id": admin["id"],
        "name": "acme-secret",
    }

    def call(method, path, headers):
        filled = path.format(**ids, position=0, image=lab.rows[0]["file_name"].removeprefix("images/"))
        filled = filled.replace("providers/acme-secret", "providers/sim")
        filled = filled.replace(run["id"], judged) if "/labels" in path else filled
        query = {
            "/comparisons": {"baseline": run["id"], "candidate": run["id"]},
            "/trends": {"model": "sim/acme-secret"},
        }.get(path)
        request = lab.http.build_request(method, filled, params=query, json=SCHEDULE if method == "PUT" else None)
        del request.headers["Authorization"]
        request.headers.update(headers)
        return lab.http.send(request)

    return SimpleNamespace(
        lab=lab, ids=ids, call=call, reader=issue(lab, "acme", "read"), rival=issue(lab, "rival", "admin")
    )


@pytest.mark.parametrize(("method", "path"), ROUTES)
def test_every_route_with_no_key_a_read_key_and_another_projects_key(acme, method, path):
    assert acme.call(method, path, {}).status_code == (200 if path == "/health" else 401)

    may_read = method == "GET" and not path.startswith(("/keys", "/webhooks", "/restore"))
    assert acme.call(method, path, bearer(acme.reader["key"])).status_code == (200 if may_read else 403)

    response = acme.call(method, path, bearer(acme.rival["key"]))
    if path in ("/backup", "/prune", "/restore", "/restore/confirm"):
        assert response.status_code == 403
    elif path == "/comparisons" or ("{" in path and not path.startswith("/providers")):
        assert response.status_code == 404
    else:
        assert response.status_code == (200 if method == "GET" else 422)
        assert not [name for name in acme.ids.values() if name in response.text]


def test_projects_share_no_cache_no_baseline_no_pack_and_no_idempotency_key(acme):
    lab, rival = acme.lab, bearer(acme.rival["key"])
    request = lab.request(model="sim/acme-secret")
    assert lab.post("/runs/estimate", request)["cache_hits"] == 24
    assert lab.post("/runs/estimate", request, headers=rival)["cache_hits"] == 0
    for borrowed in ({"baseline": acme.ids["run_id"], "gates": [{"max_increase": 0.1}]}, {"prompts": "acme-secret"}):
        problem(lab.http.post("/runs/estimate", json=request | borrowed, headers=rival), 422)
    same_key = {"Idempotency-Key": "1"}
    assert (
        lab.post("/runs", lab.request(), headers=same_key)["id"]
        != lab.post("/runs", lab.request(), headers=same_key | rival)["id"]
    )


def test_a_project_has_only_what_it_was_granted(acme):
    lab, guest = acme.lab, bearer(issue(acme.lab, "guest", "run")["key"])
    assert problem(lab.http.post("/runs", json=lab.request(), headers=guest), 422)["valid"] == []
    assert lab.http.get("/providers", headers=guest).json()["items"] == []
    problem(lab.http.get("/datasets/tiny", headers=guest), 404)
    problem(lab.http.get("/keys", headers=guest), 403)
    assert lab.refusal(model="local/any")["valid"] == ["sim"]


def test_an_admin_issues_and_revokes_keys_of_their_own_project_alone(acme):
    lab = acme.lab
    assert problem(lab.http.post("/keys", json={"project": "rival", "scope": "read"}), 422)["valid"] == ["acme"]
    issued = lab.post("/keys", {"scope": "read", "name": "dashboard"})
    assert lab.http.get("/runs", headers=bearer(issued["key"])).status_code == 200
    assert lab.http.delete(f"/keys/{issued['id']}").status_code == 204
    problem(lab.http.get("/runs", headers=bearer(issued["key"])), 401)
    assert lab.get("/keys")["items"][0]["revoked_at"]


def test_keys_need_an_operators_key(lab):
    assert "OCCUAUDIT_API_KEY" in problem(lab.start().http.post("/keys", json={"scope": "read"}), 409)["detail"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_runs_own_endpoint_gets_the_callers_key_and_never_the_services(lab, monkeypatch, kind):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "OPENAI_ORG_ID"):
        monkeypatch.setenv(name, KEY)
    lab.start(pairs=1, config=CONFIG)
    endpoint = {"base_url": lab.vendor.url, "kind": kind}
    lab.audit(model="org/candidate", endpoint=endpoint, revision="keyless")
    lab.audit(model="org/candidate", endpoint=endpoint | {"api_key": CALLERS_KEY})
    assert KEY not in str([ask.headers for ask in lab.vendor.asks])
    assert CALLERS_KEY in str(lab.vendor.asks[-1].headers)


def test_an_endpoint_must_be_on_the_allow_list(lab):
    port = lab.vendor.port
    lab.start(config={"allowed_hosts": ["127.0.0.1:1", "localhost"]})
    assert "allowed_hosts" in lab.refusal(endpoint={"base_url": lab.vendor.url})["detail"]
    for disguised in (
        f"http://localhost@127.0.0.1:{port}",
        f"http://localhost\\@127.0.0.1:{port}",
        f"http://127.0.0.1:{port}#localhost",
    ):
        lab.refusal(endpoint={"base_url": disguised})
    assert not lab.vendor.asks


def test_after_a_restart_a_run_waits_for_the_callers_key_and_no_key_is_written_anywhere(lab, caplog):
    caplog.set_level(logging.DEBUG, "evaluation")
    lab.vendor.answer = lambda ask: (
        Raw(503, f"busy, {CALLERS_KEY}", {"retry-after": "60"}) if ask.number >= 3 else ask.name("man")
    )
    lab.start(api_key=OPERATOR_KEY, config=CONFIG)
    issued = issue(lab, "acme", "run")["key"]
    run = lab.submit(model="candidate", endpoint={"base_url": lab.vendor.url, "api_key": CALLERS_KEY})
    eventually(lambda: len(lab.vendor.asks) > 3)
    lab.stop()

    lab.vendor.answer = lambda ask: Raw(400, f"not for {CALLERS_KEY}") if ask.scene.pair == 5 else ask.name("man")
    calls = len(lab.vendor.asks)
    paused = lab.start(api_key=OPERATOR_KEY, config=CONFIG).wait(run)
    assert (paused["status"], "api_key" in paused["reason"], len(lab.vendor.asks)) == ("paused", True, calls)
    problem(lab.http.post(f"/runs/{run['id']}/resume"), 422)
    resumed = lab.resume(run, api_key=CALLERS_KEY)
    assert resumed["status"] == "completed"

    written = [str((run, resumed, lab.report(run), lab.responses(run), caplog.text)).encode()]
    lab.stop()
    with duckdb.connect(lab.folder / "data" / "occuaudit.duckdb") as database:
        tables = [name for (name,) in database.execute("SHOW TABLES").fetchall()]
        written.append(str([database.execute(f"FROM {table}").fetchall() for table in tables]).encode())
    assert b"not for [key]" in written[0]
    assert run["id"].encode() in written[1]
    assert not [
        key for key in (CALLERS_KEY, OPERATOR_KEY, KEY, issued) if any(key.encode() in data for data in written)
    ]
