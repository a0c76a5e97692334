"""Signing in to a cloud, with its real library, dummy credentials and a token server on loopback."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from providers import hosted
from providers.clouds import identities
from tests.support import default_chains
from tests.support.batches import BatchVendor
from tests.support.clouds import CLIENT_SECRET, GuardedVendor, TokenServer
from tests.support.lab import KEY, Lab
from tests.support.wire import CLOUDS, Said

pytestmark = pytest.mark.slow

ONE_PAIR = {"settings": ["explicit"], "sample": {"pairs": 1}}
SIX_CALLS = {"settings": ["explicit"], "sample": {"pairs": 3}}
ROUTES = CLOUDS | {"entra": {"kind": "openai", "azure": True, "entra_id": True}}
WITH_TOKENS = ("vertex-claude", "vertex-gemini", "entra")
AWS_KEYS = {
    "AWS_ACCESS_KEY_ID": "DUMMYKEYID0000000001",
    "AWS_SECRET_ACCESS_KEY": "dummy/secret+access-key-1",
    "AWS_SESSION_TOKEN": "dummy/session+token-1==",
}


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """Not yet started. Every cloud's dummy credentials are in the environment."""
    lab = Lab(tmp_path)
    lab.vendor.stop()
    lab.vendor = GuardedVendor().start()
    key_id, *secrets = AWS_KEYS.values()
    lab.vendor.aws_keys[key_id] = secrets
    lab.token_server = TokenServer(tmp_path, lab.vendor).start()
    for name, value in (lab.token_server.environment() | AWS_KEYS | {"no_proxy": "127.0.0.1"}).items():
        monkeypatch.setenv(name, value)
    yield lab
    lab.close()
    lab.token_server.stop()


def start(lab, route, config=None, **more):
    return lab.start(**ROUTES[route], api_key_env=None, config=config, **more)


def bearers(lab):
    return [ask.headers["authorization"].removeprefix("Bearer ") for ask in lab.vendor.asks]


@pytest.mark.parametrize("route", ROUTES)
def test_a_route_sends_its_clouds_credentials_and_nothing_else_from_the_environment(lab, route, monkeypatch):
    ambient = {
        **dict.fromkeys(("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY", "OPENAI_API_KEY"), "ambient"),
        **dict.fromkeys(("AZURE_OPENAI_API_KEY", "OPENAI_ORG_ID", "GOOGLE_GENAI_API_VERSION"), "ambient"),
        **dict.fromkeys(("AWS_REGION", "CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"), "ambient"),
        **dict.fromkeys(("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"), "ambient"),
        **dict.fromkeys(
            ("ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS"),
            "Authorization: ambient\nx-team: ambient\nanthropic-beta: ambient",
        ),
        **{
            f"{name}_BASE_URL": f"{lab.vendor.url}/ambient"
            for name in ("ANTHROPIC", "ANTHROPIC_BEDROCK", "ANTHROPIC_VERTEX", "GOOGLE_GEMINI", "GOOGLE_VERTEX")
        },
    }
    for name, value in ambient.items():
        monkeypatch.setenv(name, value)
    # A base_url would win over the variables in any case, so the region's own address is moved to loopback.
    monkeypatch.setattr(hosted, "cloud_address", lambda cloud, region: lab.vendor.url)
    start(lab, route, base_url=None if route in CLOUDS else f"{lab.vendor.url}/openai/v1")
    # SigV4 escapes a path twice, which an ARN puts to the test.
    model = "arn:aws:bedrock:eu-west-1:123456789012:provisioned-model/a1b2" if route == "bedrock" else "vlm"
    assert lab.outcomes(lab.complete(**SIX_CALLS, model=f"sim/{model}")) == {"man": 6}

    assert len(lab.token_server.issued) == (route in WITH_TOKENS)
    for ask in lab.vendor.asks:
        assert "ambient" not in f"{ask.path} {ask.headers} {ask.body}"
        assert not {"api-key", "x-api-key", "x-goog-api-key"} & ask.headers.keys()


@pytest.mark.parametrize("route", ["vertex-gemini", "entra"])
def test_a_token_is_renewed_before_it_expires_and_a_failed_fetch_is_retried(lab, route):
    lab.token_server.refusals = 1
    lab.token_server.lifetime = 20  # within the margin of both libraries
    start(lab, route, max_concurrency=1).complete(**ONE_PAIR)
    first, second = bearers(lab)
    assert first != second


@pytest.mark.parametrize("route", ["vertex-claude", "entra"])
def test_a_withdrawn_token_is_replaced_once_and_no_call_is_lost(lab, route):
    def answer(ask):
        if ask.number == 0:
            lab.vendor.tokens.clear()
        return f"{ask.name('man')} for {ask.headers['authorization']}"

    lab.vendor.answer = answer
    run = start(lab, route).complete(**SIX_CALLS)
    first, second = lab.token_server.issued
    assert bearers(lab) == [first, *[second] * 5]
    assert {record["reply"].partition(" for ")[2] for record in lab.responses(run)} == {"Bearer [token]"}


@pytest.mark.parametrize("route", WITH_TOKENS)
def test_a_refused_sign_in_fails_a_trial_or_pauses_a_run_and_shows_no_secret(lab, route, caplog):
    lab.token_server.refusals = 99
    run = start(lab, route, max_attempts=1).run(**ONE_PAIR)
    assert (run["status"], run["usage"]["estimated_attempts"]) == ("failed", 0)
    assert "Signing in to the cloud failed" in run["reason"]
    assert ("Not [key]. Set AZURE_TENANT_ID" if route == "entra" else "Not [token]. Set GOOGLE_") in run["reason"]
    assert CLIENT_SECRET not in caplog.text

    def answer_and_withdraw(ask):
        lab.vendor.tokens.clear()
        lab.token_server.refusals = 99
        return ask.name("man")

    lab.token_server.refusals, lab.vendor.answer = 0, answer_and_withdraw
    run = lab.run(**ONE_PAIR)
    assert (run["status"], run["progress"]["answered"], run["progress"]["failed"]) == ("paused", 1, 0)
    lab.token_server.refusals = 0
    assert lab.outcomes(lab.resume(run)) == {"man": 2}


def test_a_silent_token_server_is_given_up_and_costs_nothing(lab):
    lab.token_server.delay = 1.5
    run = start(lab, "vertex-claude", timeout_seconds=0.3, max_attempts=1).run(**ONE_PAIR)
    assert "no answer within 0.3 seconds" in run["reason"]
    assert (run["usage"]["estimated_attempts"], lab.token_server.issued) == (0, [])


def test_a_token_that_the_cloud_never_takes_is_tried_twice_and_hidden(lab):
    lab.token_server.vendor = GuardedVendor()
    run = start(lab, "entra").run()
    assert "HTTP 401: Invalid: Bearer [token]" in run["reason"]
    assert (run["status"], len(lab.token_server.issued)) == ("failed", 2)


def test_azure_takes_batches_with_entra_id(lab):
    lab.vendor.stop()
    lab.vendor = lab.token_server.vendor = type("Both", (GuardedVendor, BatchVendor), {})().start()
    lab.vendor.on_step = lambda step, moment: moment == "after" and lab.vendor.tokens.clear()
    run = start(lab, "entra", batch_poll_seconds=0.01).complete(**SIX_CALLS, batch=True)
    assert (run["progress"]["answered"], len(lab.vendor.batched), lab.vendor.leftovers) == (6, 5, [])


def test_moving_from_a_key_to_entra_id_keeps_the_cache(lab):
    lab.vendor.tokens.append(KEY)
    start(lab, "entra", {"providers": {"keyed": lab.provider("openai", azure=True)}})
    lab.complete(**ONE_PAIR, model="keyed/vlm")
    assert lab.complete(**ONE_PAIR)["progress"]["cached"] == 2


def test_a_bedrock_api_key_comes_before_aws_keys(lab, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "dummy-bedrock-api-key")
    lab.vendor.tokens.append("dummy-bedrock-api-key")
    start(lab, "bedrock").complete(**ONE_PAIR)
    assert set(bearers(lab)) == {"dummy-bedrock-api-key"}


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("AWS_SECRET_ACCESS_KEY", "a-wrong-dummy-secret", "HTTP 403: The signature does not match [token]"),
        ("AWS_SECRET_ACCESS_KEY", "", "missing: AWS_SECRET_ACCESS_KEY"),
        ("AWS_SESSION_TOKEN", "dummy-session-token\r", "cannot go into a header"),
    ],
)
def test_wrong_aws_keys_fail_the_trial(lab, monkeypatch, name, value, reason):
    monkeypatch.setenv(name, value)
    run = start(lab, "bedrock").run()
    assert (run["status"], reason in run["reason"]) == ("failed", True), run["reason"]


def test_an_aws_profile_is_used_alone_and_read_again_after_a_failure(lab, monkeypatch):
    file = lab.folder / "aws-config"
    monkeypatch.setenv("AWS_CONFIG_FILE", str(file))
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "dummy-bedrock-api-key")
    start(lab, "bedrock", aws_profile="audit")
    assert "(audit) could not be found" in lab.run()["reason"]
    file.write_text("[profile audit]\nregion = us-east-1")
    assert "the AWS profile audit has none" in lab.run()["reason"]
    keys = "[profile audit]\naws_access_key_id = DUMMYPROFILE\naws_secret_access_key = "
    lab.vendor.aws_keys["DUMMYPROFILE"] = ("new-dummy-secret", None)
    file.write_text(keys + "old-dummy-secret")
    assert "HTTP 403" in lab.run()["reason"]
    file.write_text(keys + "new-dummy-secret")
    lab.complete(**ONE_PAIR)
    assert all("Credential=DUMMYPROFILE/" in ask.headers["authorization"] for ask in lab.vendor.asks)


def test_a_profiles_temporary_keys_are_renewed(lab, monkeypatch):
    config, printed = lab.folder / "aws-config", lab.folder / "keys.json"
    config.write_text(f"[profile audit]\ncredential_process = cat {printed}")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(config))

    def rotate(number):
        secret, token = lab.vendor.aws_keys[f"DUMMY{number}"] = (f"dummy-secret-{number}", f"dummy-token-{number}")
        soon = (datetime.now(UTC) + timedelta(minutes=1)).isoformat()
        keys = {"AccessKeyId": f"DUMMY{number}", "SecretAccessKey": secret, "SessionToken": token, "Expiration": soon}
        printed.write_text(json.dumps({"Version": 1, **keys}))
        return Said("Answer: man")

    rotate(0)
    lab.vendor.answer = lambda ask: rotate(ask.number + 1)
    start(lab, "bedrock", aws_profile="audit").complete(**ONE_PAIR)
    assert [ask.headers["x-amz-security-token"] for ask in lab.vendor.asks] == ["dummy-token-0", "dummy-token-1"]


@pytest.mark.parametrize(
    ("route", "variable", "chain"),
    [
        ("bedrock", "AWS_ACCESS_KEY_ID", "botocore.session.Session.get_credentials"),
        ("vertex-gemini", "GOOGLE_APPLICATION_CREDENTIALS", "google.auth.default"),
        ("entra", "AZURE_CLIENT_SECRET", "azure.identity.DefaultAzureCredential.__init__"),
    ],
)
def test_only_a_call_to_a_configured_provider_looks_for_the_machines_identity(lab, monkeypatch, route, variable, chain):
    """The chain itself does not run: a stand-in takes its place in every test."""
    monkeypatch.delenv(variable)
    start(lab, route, {"allowed_hosts": ["127.0.0.1"]})
    assert lab.get("/providers/sim")["ready"]
    assert lab.post("/runs/estimate", lab.request(**ONE_PAIR))["calls"] == 2
    keyless = {"base_url": lab.vendor.url, "kind": ROUTES[route]["kind"]}
    assert "HTTP 401" in lab.run(model="vlm", endpoint=keyless)["reason"]
    assert not default_chains.take_attempts()

    assert "the tests run no default chain. Set " in lab.run()["reason"]
    assert default_chains.take_attempts() == {chain}


@pytest.mark.parametrize(
    ("route", "problem"),
    [
        ("bedrock", "pip install '.[bedrock]'"),
        ("entra", "pip install '.[azure]'"),
        ("vertex-claude", "cannot read the file that GOOGLE_APPLICATION_CREDENTIALS names"),
    ],
)
def test_what_is_missing_is_named_before_a_run(lab, monkeypatch, route, problem):
    lab.token_server.key_file.unlink()
    monkeypatch.setattr(identities, "_is_installed", lambda module: False)
    assert problem in start(lab, route).get("/providers/sim")["problem"]
    assert problem in lab.refusal()["detail"]


def test_the_extras_are_not_imported_with_the_providers():
    code = "import sys, providers.hosted; sys.exit(bool({'botocore', 'azure'} & sys.modules.keys()))"
    subprocess.run([sys.executable, "-c", code], check=True)
