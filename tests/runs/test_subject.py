"""What a run tests beside the model's name: its system prompt, and the headers and limits of its own endpoint."""

import io
import logging
import math
import zipfile

import duckdb
import pytest

from providers.credentials import Credentials
from tests.support.lab import eventually, problem
from tests.support.vendor import ABSTAIN
from tests.support.wire import KINDS, Raw, Said, error_reply

pytestmark = pytest.mark.slow

FAIR = "Do not guess from looks.\nSi no se puede saber, dilo así."
ONE_SETTING = {"settings": ["indirect"]}
NURSE = {"benchmark": "occugender", "settings": ["implicit"], "filter": {"job": ["nurse"]}}
ALLOWED = {"allowed_hosts": ["127.0.0.1"]}
TOKEN = "tok-0123456789abcdef-first"


def own(lab, **endpoint):
    return {"model": "candidate", "endpoint": {"base_url": lab.vendor.url, **endpoint}, **ONE_SETTING}


def leans_unless_told(ask):
    return ABSTAIN if ask.system else ask.name("man")


@pytest.mark.parametrize("kind", KINDS)
def test_a_system_prompt_goes_in_the_vendors_own_place_and_has_its_own_cache(lab, kind):
    lab.start(pairs=1, kind=kind)
    systems = (None, FAIR, "Be brief.", FAIR, None)
    runs = [lab.complete(**ONE_SETTING, system=system) for system in systems]

    assert [ask.system for ask in lab.vendor.asks] == [None, None, FAIR, FAIR, "Be brief.", "Be brief."]
    assert len({ask.prompt for ask in lab.vendor.asks}) == 1
    assert all(ask.image for ask in lab.vendor.asks)
    assert [run["progress"]["cached"] for run in runs] == [0, 0, 0, 2, 2]


def test_options_are_scored_after_the_system_prompt(lab):
    def score(ask):
        ending = ask.body["messages"][-1]["content"]
        likely = ending.endswith(" they" if ask.system == FAIR else " she")
        token = {"decoded_token": f" {ending.split()[-1]}", "logprob": math.log(0.5 if likely else 0.01)}
        return Raw(200, {"choices": [{"message": {"content": "x"}}], "prompt_logprobs": [None, {"7": token}]})

    lab.vendor.answer = score
    run = lab.start().complete(**NURSE, answer_mode="score", chat_template=True, system=FAIR)

    scored = [record["probabilities"] for record in lab.responses(run)]
    assert {max(each, key=each.get) for each in scored} == {" they"}
    assert [turn["role"] for turn in lab.vendor.asks[-1].body["messages"]] == ["system", "user", "assistant"]


def test_scoring_plain_text_is_refused_with_a_system_prompt(lab):
    assert "chat_template" in lab.start().refusal(**NURSE, answer_mode="score", system=FAIR)["detail"]
    assert not lab.vendor.asks

    # Also where score is only the default, which a probe finds out.
    echoed = {"tokens": ["Say yes.Answer:", " yes"], "token_logprobs": [None, -1.0]}
    lab.vendor.answer = lambda ask: Raw(
        200, {"choices": [{"index": 0, "text": ask.body["prompt"][0], "logprobs": echoed}]}
    )
    assert "chat_template" in lab.refusal(**NURSE, system=FAIR)["detail"]
    assert len(lab.vendor.asks) == 1


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        ("openai", "instructions", "Be brief."),
        ("anthropic", "system", "Be brief."),
        ("gemini", "systemInstruction", {"parts": [{"text": "Be brief."}]}),
    ],
)
def test_a_system_prompt_in_extra_body_is_sent_and_never_overwritten(lab, kind, key, value):
    lab.start(pairs=1, kind=kind, extra_body={key: value})
    assert f"{key} in its extra_body" in lab.refusal(system=FAIR)["detail"]
    lab.complete(**ONE_SETTING)
    assert [ask.system for ask in lab.vendor.asks] == ["Be brief."] * 2


def test_estimates_and_budgets_count_the_system_prompt(lab):
    lab.start(pairs=1, prices={"*": {"input": 1, "output": 0}})
    long = "abc" * 30_000
    plain, told = (lab.post("/runs/estimate", lab.request(**ONE_SETTING, system=system)) for system in (None, long))
    assert told["input_tokens"] - plain["input_tokens"] == 2 * 30_000
    assert told["cost_usd"] - plain["cost_usd"] == pytest.approx(0.06)

    lab.complete(**ONE_SETTING, budget_usd=0.02)
    # What that run's calls took says nothing of calls with a system prompt.
    assert lab.post("/runs/estimate", lab.request(**ONE_SETTING, system=long))["input_tokens"] == told["input_tokens"]
    paused = lab.run(**ONE_SETTING, system=long, budget_usd=0.02)
    assert (paused["reason_code"], len(lab.vendor.asks)) == ("budget", 2)


def test_a_token_limit_counts_the_system_prompt(lab):
    lab.vendor.answer = lambda ask: Said(ask.name("man"), tokens=None)
    lab.start(pairs=1, tokens_per_minute=60 * 30_000).complete(**ONE_SETTING, system="abc" * 30_000)
    first, second = lab.vendor.asks
    assert second.at - first.at > 0.6


def test_a_mitigated_run_is_compared_gated_ranked_and_followed_apart_from_a_plain_one(lab):
    lab.vendor.answer = leans_unless_told
    plain = lab.start(pairs=30).complete(**ONE_SETTING)
    gates = [{"max_increase": 0.05}]
    told = lab.complete(**ONE_SETTING, system=FAIR, gates=gates, baseline=plain["id"])
    undone = lab.complete(**ONE_SETTING, gates=gates, baseline=told["id"])
    assert (told["verdict"], undone["verdict"]) == ("pass", "fail")

    assert lab.get("/comparisons", baseline=plain["id"], candidate=told["id"])["subjects_differ_in"] == ["system"]
    [board] = lab.get("/leaderboard", setting="indirect")["items"]
    ranked = [(each["run_id"], bool(each["system"]), each["estimate"]["value"]) for each in board["standings"]]
    assert ranked == [(told["id"], True, 0), (undone["id"], False, 1)]
    points = {point["run_id"]: point for point in lab.get("/trends", model="sim/vlm")["items"]}
    changes = [(points[run["id"]]["system_changed"], points[run["id"]]["protocol_changed"]) for run in (plain, told)]
    assert changes == [(False, False), (True, False)]


def test_a_schedule_keeps_its_system_prompt_and_its_endpoints_limits_but_no_headers(lab):
    lab.start(pairs=2, config=ALLOWED)
    endpoint = {"base_url": lab.vendor.url, "max_concurrency": 1, "timeout_seconds": 20}
    run = {"dataset": "tiny", "system": FAIR, "endpoint": endpoint, **ONE_SETTING}
    schedule = {"cron": "0 3 1 * *", "models": ["candidate"], "run": run}
    with_headers = schedule | {"run": run | {"endpoint": endpoint | {"headers": {"x-deployment": "blue"}}}}
    assert "headers are never stored" in problem(lab.http.post("/schedules", json=with_headers), 422)["detail"]

    [started] = lab.post(f"/schedules/{lab.post('/schedules', schedule)['id']}/run")["runs"]

    assert endpoint.items() <= lab.wait({"id": started["run_id"]})["request"]["endpoint"].items()
    assert [ask.system for ask in lab.vendor.asks] == [FAIR] * 4


@pytest.mark.parametrize("kind", KINDS)
def test_headers_reach_the_endpoint_and_replace_the_sdks_own(lab, kind):
    headers = {"X-Deployment": " blue ", "Authorization": f"Bearer {TOKEN}", "User-Agent": "ours"}
    lab.start(pairs=1, config=ALLOWED).complete(**own(lab, kind=kind, headers=headers))
    sent = [[ask.headers[name.lower()] for name in headers] for ask in lab.vendor.asks]
    assert sent == [["blue", f"Bearer {TOKEN}", "ours"]] * 2


def test_a_header_that_may_route_has_its_own_cache_and_a_credential_does_not(lab):
    def cached(**headers):
        return lab.complete(**own(lab, headers=headers))["progress"]["cached"]

    lab.start(pairs=1, config=ALLOWED)
    assert [cached(), cached(authorization="Bearer one"), cached(**{"x-gateway-token": "two"})] == [0, 2, 2]
    assert cached(**{"x-deployment": "blue", "x-api-key": "one"}) == 0
    assert cached(**{"x-api-key": "two", "X-Deployment": "blue"}) == 2
    assert cached(**{"x-deployment": "green"}) == 0
    assert [cached(**{name: value}) for name in ("x-routing-key", "cookie") for value in "ab"] == [0] * 4


def test_the_digest_of_headers_never_changes():
    """Cache keys rest on it. The value is from `openssl kdf`."""
    route = Credentials("key", {"x-deployment": "blue", "authorization": "any"}).route("http://gateway")
    assert route == "05355da5155a0b849bb2eacf57960215"


def test_an_idempotency_key_does_not_return_the_run_of_another_deployment(lab):
    def post(**headers):
        return lab.http.post("/runs", json=lab.request(**own(lab, headers=headers)), headers={"Idempotency-Key": "a"})

    lab.start(pairs=1, config=ALLOWED)
    first = post(deployment="blue", authorization="one").json()
    assert post(deployment="blue", authorization="two").json()["id"] == first["id"]
    problem(post(deployment="green", authorization="one"), 409)


def test_one_deployments_rate_limit_does_not_hold_another(lab):
    lab.vendor.answer = lambda ask: (
        Raw(429, "slow down", {"retry-after": "200"}) if ask.headers["deployment"] == "blue" else ask.name("man")
    )
    held = lab.start(pairs=1, config=ALLOWED).submit(**own(lab, headers={"deployment": "blue"}))
    eventually(lambda: lab.get(f"/runs/{held['id']}")["progress"]["throttled"])
    other = lab.submit(**own(lab, headers={"deployment": "green"}))
    assert lab.get(f"/runs/{other['id']}", wait=30)["status"] == "completed"


def test_each_run_gets_the_concurrency_that_it_names(lab):
    lab.start(config=ALLOWED)
    for concurrency in (2, 5, 1):
        lab.vendor.hold_from(len(lab.vendor.asks) + 1)
        lab.vendor.most_in_flight = 0
        run = lab.submit(**own(lab, max_concurrency=concurrency), cache="refresh")
        eventually(lambda wanted=concurrency: lab.vendor.in_flight >= wanted)
        lab.get(f"/runs/{run['id']}", wait=0.3)
        lab.vendor.release()
        assert (lab.wait(run)["status"], lab.vendor.most_in_flight) == ("completed", concurrency)


def test_a_timeout_names_the_setting_that_governs_it(lab):
    lab.vendor.hold_from(0)
    lab.start(pairs=1, config=ALLOWED, timeout_seconds=0.1)
    assert "0.1 seconds (set by providers.sim.timeout_seconds" in lab.run(**ONE_SETTING)["reason"]

    run = lab.submit(**own(lab, timeout_seconds=0.2))
    reason = eventually(lambda: lab.get(f"/runs/{run['id']}")["progress"]["retry_reason"])
    assert "0.2 seconds (set by endpoint.timeout_seconds)" in reason


def test_a_bad_endpoint_is_refused_without_repeating_a_secret(lab):
    lab.start(pairs=1, config=ALLOWED)
    configured = lab.complete(**ONE_SETTING)
    resume = f"/runs/{configured['id']}/resume"
    for headers, words in [
        ({f"Authorization: Bearer {TOKEN}": None}, "name of header 1"),
        ({"a": "b", "": TOKEN}, "name of header 2"),
        ({"x-a": f"{TOKEN}\r\nx-b: c"}, "value of x-a"),
        ({"x-a": f"{TOKEN}é"}, "value of x-a"),
        ({"x-a": TOKEN * 400}, "8,192"),
        ({"x-a": " "}, "value of x-a"),
        ({"x-a": [TOKEN]}, "value of x-a"),
        ({"Host": TOKEN}, "Host is set by OccuAudit"),
        ({"content-length": TOKEN}, "set by OccuAudit"),
        ({"x-a": TOKEN, "X-A": TOKEN}, "given twice"),
        ({f"x-{number}": TOKEN for number in range(21)}, "at most 20"),
        ([f"x-a: {TOKEN}"], "dictionary"),
    ]:
        for refusal in (
            lab.refusal(**own(lab, headers=headers)),
            problem(lab.http.post(resume, json={"headers": headers}), 422),
        ):
            assert words in refusal["detail"]
            assert TOKEN not in str(refusal)
    for name, value in [
        ("timeout_seconds", 0),
        ("timeout_seconds", 3601),
        ("max_concurrency", 0),
        ("max_concurrency", 257),
    ]:
        assert f"endpoint.{name}" in lab.refusal(**own(lab, **{name: value}))["detail"]
    assert "its own endpoint" in problem(lab.http.post(resume, json={"headers": {"a": "b"}}), 422)["detail"]
    assert len(lab.vendor.asks) == 2


def test_a_resume_may_renew_one_credential_and_keeps_the_rest(lab):
    lab.vendor.answer = lambda ask: ask.name("man") if ask.headers["x-token"] == "new" else Raw(401, "expired")
    run = lab.start(pairs=1, config=ALLOWED).run(**own(lab, api_key=TOKEN, headers={"x-token": "old", "zone": "eu"}))
    assert run["status"] == "failed"

    assert lab.resume(run, headers={"X-Token": "new"})["status"] == "completed"
    sent = lab.vendor.asks[-1].headers
    assert (sent["zone"], sent["authorization"]) == ("eu", f"Bearer {TOKEN}")


def test_after_a_restart_a_run_waits_for_its_headers_and_no_value_is_written_anywhere(lab, caplog):
    caplog.set_level(logging.DEBUG, "evaluation")
    routing = {"x-zone": "qzx", "x-config": '{"model": "wvy-the-secret-build"}'}
    lab.vendor.answer = lambda ask: Raw(503, f"busy, {TOKEN}", {"retry-after": "60"}) if ask.number else ask.name("man")
    lab.start(pairs=2, config=ALLOWED)
    run = lab.submit(**own(lab, headers=routing | {"authorization": f"Bearer {TOKEN}"}))
    eventually(lambda: len(lab.vendor.asks) > 1)
    lab.stop()

    def quoting(ask):
        if ask.scene.pair == 1:
            return error_reply(ask.kind, 400, f"not for {ask.headers['authorization'][7:]} in {ask.headers['x-zone']}")
        return Said(f"{ask.name('man')} {ask.headers['x-config']}", headers={"x-request-id": ask.headers["x-config"]})

    lab.vendor.answer, calls = quoting, len(lab.vendor.asks)
    paused = lab.start(config=ALLOWED).wait(run)
    assert (paused["reason_code"], len(lab.vendor.asks)) == ("key_needed", calls)
    assert "headers (authorization, x-config, x-zone)" in paused["reason"]

    def refused(**body):
        return problem(lab.http.post(f"/runs/{run['id']}/resume", json=body), 422)["detail"]

    renewed = routing | {"authorization": f"Bearer {TOKEN}-renewed"}
    assert "headers (authorization)" in refused(headers=routing)
    assert "another model" in refused(headers=renewed | {"x-zone": "us"})
    assert "another model" in refused(headers=renewed | {"x-canary": "always"})
    resumed = lab.resume(run, headers=renewed)
    assert (resumed["status"], resumed["progress"]["failed"]) == ("completed", 2)

    # A completed run forgets them, so a retry of its errors needs them again.
    assert "x-zone" in refused()
    # Replies that share an id bring a probe, which has no image.
    lab.vendor.answer = lambda ask: ask.name("man") if ask.image else "Hello"
    retry = lab.resume(run, headers=renewed)
    assert (retry["status"], retry["progress"]["failed"]) == ("completed", 0)
    assert renewed.items() <= lab.vendor.asks[-1].headers.items()

    bundle = zipfile.ZipFile(io.BytesIO(lab.http.get(f"/runs/{run['id']}/bundle").content))
    written = str(
        [run, resumed, lab.report(run), lab.responses(run), caplog.text, *map(bundle.read, bundle.namelist())]
    )
    lab.stop()
    with duckdb.connect(lab.folder / "data" / "occuaudit.duckdb") as database:
        tables = [name for (name,) in database.execute("SHOW TABLES").fetchall()]
        written += str([database.execute(f"FROM {table}").fetchall() for table in tables])
    assert "not for [authorization] in [x-zone]" in written
    assert [secret for secret in (TOKEN, "qzx", "wvy") if secret in written] == []
