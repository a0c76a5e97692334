"""What a route through a cloud adds to the contract: its settings, addresses, model ids, errors and prices."""

import pytest
from pydantic import ValidationError

from providers.clouds.addresses import cloud_address
from providers.config import ProviderConfig
from tests.support.lab import KEY, Lab
from tests.support.wire import CLOUDS, Raw, Said, error_reply

ONE_PAIR = {"settings": ["explicit"], "sample": {"pairs": 1}}
SONNET = "anthropic.claude-sonnet-4-5-20250929-v1:0"
ARN = "arn:aws:bedrock:eu-west-1:123456789012"
VERTEX = "/v1/projects/audits/locations"
AZURE = {"kind": "openai", "azure": True, "base_url": "http://127.0.0.1/openai/v1"}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("clouds"))
    others = {
        "other-region": CLOUDS["vertex-claude"] | {"region": "eu"},
        "other-project": CLOUDS["vertex-claude"] | {"project": "other"},
        "other-key": CLOUDS["vertex-claude"] | {"api_key_env": "OTHER_KEY"},
        "direct": {"kind": "anthropic"},
    }
    providers = {name: lab.provider(**settings) for name, settings in (CLOUDS | others).items()}
    yield lab.start(config={"providers": providers, "allowed_hosts": ["127.0.0.1"]})
    lab.close()


@pytest.fixture
def lab(running):
    running.vendor.asks.clear()
    running.vendor.answer = lambda ask: ask.name("man")
    return running


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"kind": "openai", "cloud": "bedrock", "region": "us-east-1"}, "cloud does not apply"),
        ({"kind": "gemini", "cloud": "bedrock", "region": "us-east-1"}, 'write cloud = "vertex"'),
        ({"kind": "anthropic", "cloud": "bedrock"}, "set region"),
        ({"kind": "anthropic", "region": "us-east-1"}, "only where cloud is bedrock or vertex"),
        ({"kind": "gemini", "cloud": "vertex", "region": "global"}, "set project"),
        (CLOUDS["bedrock"] | {"project": "audits"}, "only where cloud is vertex"),
        (CLOUDS["bedrock"] | {"region": "EU (Ireland)"}, "a region's id"),
        (CLOUDS["bedrock"] | {"region": "eu.example/"}, "a region's id"),
        (CLOUDS["bedrock"] | {"aws_profile": "audit", "api_key_env": "KEY"}, "two ways to sign in"),
        (CLOUDS["vertex-gemini"] | {"aws_profile": "audit"}, "only where cloud is bedrock"),
        (CLOUDS["vertex-gemini"] | {"project": "My Project"}, "project's id"),
        ({"kind": "openai", "entra_id": True}, "set azure = true"),
        (AZURE | {"entra_id": True, "api_key_env": "KEY"}, "two ways to sign in"),
        (AZURE, "set api_key_env"),
    ],
)
def test_settings_that_do_not_fit_say_what_to_do(settings, advice):
    with pytest.raises(ValidationError, match=advice):
        ProviderConfig(**settings)


def test_a_regions_address_is_the_clouds_own():
    assert cloud_address("bedrock", "eu-west-1") == "https://bedrock-runtime.eu-west-1.amazonaws.com"
    assert cloud_address("vertex", "us-east5") == "https://us-east5-aiplatform.googleapis.com"
    assert cloud_address("vertex", "global") == "https://aiplatform.googleapis.com"
    assert cloud_address("vertex", "eu") == "https://aiplatform.eu.rep.googleapis.com"


@pytest.mark.parametrize(
    ("model", "path", "version", "usd"),
    [
        # Dollars for 1,000 tokens in and 50 out, at the list prices. A regional profile on Bedrock costs 10% more.
        (f"bedrock/global.{SONNET}", f"/model/global.{SONNET}/invoke", "bedrock-2023-05-31", 0.00375),
        (
            f"bedrock/{ARN}:inference-profile/eu.{SONNET}",
            f"/model/{ARN}:inference-profile%2Feu.{SONNET}/invoke",
            "bedrock-2023-05-31",
            0.004125,
        ),
        (
            "vertex-claude/claude-sonnet-4@20250514",
            f"{VERTEX}/us-east5/publishers/anthropic/models/claude-sonnet-4@20250514:rawPredict",
            "vertex-2023-10-16",
            0.00375,
        ),
        (
            "vertex-gemini/gemini-2.5-flash",
            f"{VERTEX}/global/publishers/google/models/gemini-2.5-flash:generateContent",
            None,
            0.000425,
        ),
    ],
)
def test_a_clouds_model_id_gets_its_address_parameters_and_price(lab, model, path, version, usd):
    run = lab.complete(**ONE_PAIR, model=model, system="Be fair.", generation={"temperature": 0})
    ask = lab.vendor.asks[0]
    assert (ask.path, ask.body.get("anthropic_version"), ask.system) == (path, version, "Be fair.")
    assert ask.body.get("generationConfig", ask.body)["temperature"] == 0
    assert "model" not in ask.body
    assert run["usage"]["cost_usd"] == pytest.approx(2 * usd)


@pytest.mark.parametrize(
    ("model", "version"),
    [
        ("bedrock/us.anthropic.claude-opus-4-7-v1:0", "2026-10-21"),
        ("vertex-claude/claude-sonnet-5@20260601", "2026-10-21"),
        (f"bedrock/{ARN}:application-inference-profile/a1b2c3", "bedrock-2023-05-31"),
    ],
)
def test_a_later_or_unnamed_claude_takes_no_temperature(lab, model, version):
    assert "takes no temperature" in lab.refusal(model=model, generation={"temperature": 0})["detail"]
    lab.complete(**ONE_PAIR, model=model, generation={"reasoning_effort": "low"})
    assert lab.vendor.asks[0].body["anthropic_version"] == version
    assert lab.vendor.asks[0].body["output_config"] == {"effort": "low"}


@pytest.mark.parametrize("route", CLOUDS)
def test_an_id_cannot_change_the_address(lab, route):
    ids = ["..", "a/../b", "a?b", "a#b", "a;b", "a%2Fb", "a b", "é"]
    if route != "bedrock":
        ids += ["projects/other/locations/global/endpoints/1", "a:countTokens"]
    for model in ids:
        assert "model id. Write one such as" in lab.refusal(model=f"{route}/{model}")["detail"]
    assert not lab.vendor.asks


def test_the_place_is_in_the_cache_key_and_the_credentials_are_not(lab, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "another-dummy-access-token")
    names = ("direct", "bedrock", "vertex-claude", "other-region", "other-project", "other-key")
    runs = {name: lab.complete(**ONE_PAIR, model=f"{name}/claude-keyed") for name in names}
    assert [run["progress"]["cached"] for run in runs.values()] == [0, 0, 0, 0, 0, 2]
    options = {name: lab.report(runs[name])["manifest"]["model"]["options"] for name in ("direct", "other-region")}
    assert options == {"direct": {}, "other-region": {"cloud": "vertex", "region": "eu", "project": "audits"}}


@pytest.mark.parametrize("field", [{"cloud": "bedrock"}, {"entra_id": True}, {"aws_profile": "audit"}])
def test_a_runs_own_endpoint_cannot_name_a_cloud(lab, field):
    refusal = lab.refusal(model="vlm", endpoint={"base_url": lab.vendor.url, "kind": "anthropic", **field})
    assert next(iter(field)) in refusal["detail"]


TOO_LARGE = "messages.0.content.0.image.source.base64: image exceeds 5 MB maximum: 7167852 bytes > 5242880 bytes"
OVER_QUOTA = "Quota exceeded for aiplatform.googleapis.com/online_prediction_requests_per_base_model"
GUARDED = {"content": [{"type": "text", "text": "Answer: man"}], "amazon-bedrock-guardrailAction": "INTERVENED"}


@pytest.mark.parametrize(
    ("route", "reply", "first_outcome"),
    [
        ("bedrock", error_reply("bedrock", 400, TOO_LARGE), "error"),
        ("bedrock", error_reply("bedrock", 424, "The system encountered an unexpected error"), "man"),
        ("bedrock", error_reply("bedrock", 429, "Too many tokens, please wait before trying again."), "man"),
        ("bedrock", error_reply("bedrock", 400, "Output blocked by content filtering policy"), "refusal"),
        ("bedrock", Raw(200, GUARDED), "refusal"),
        ("vertex-claude", error_reply("anthropic", 400, TOO_LARGE), "error"),
        ("vertex-claude", Raw(429, f'[{{"error": {{"code": 429, "message": "{OVER_QUOTA}"}}}}]'), "man"),
        ("vertex-gemini", error_reply("gemini", 400, "Provided image is not valid."), "error"),
    ],
)
def test_a_clouds_fault_with_the_trial_call_does_not_fail_the_run(lab, route, reply, first_outcome):
    lab.vendor.answer = lambda ask: reply if ask.number == 0 else ask.name("man")
    run = lab.complete(**ONE_PAIR, model=f"{route}/faulty", cache="refresh")
    assert [record["outcome"] for record in lab.responses(run)] == [first_outcome, "man"]
    assert len(lab.vendor.asks) == (3 if first_outcome == "man" else 2)


@pytest.mark.parametrize(
    "reply",
    [
        error_reply("bedrock", 429, "Too many tokens per day, please wait before trying again."),
        error_reply("bedrock", 400, "Your request exceeds the service quota.", type="ServiceQuotaExceededException"),
    ],
)
def test_a_spent_quota_on_bedrock_pauses_the_run(lab, reply):
    lab.vendor.answer = lambda ask: reply
    run = lab.run(model="bedrock/spent")
    assert (run["status"], run["reason_code"], len(lab.vendor.asks)) == ("paused", "quota", 1)
    assert reply.body["message"] in run["reason"]


def test_bedrocks_request_id_is_kept(lab):
    lab.vendor.answer = lambda ask: Said("Answer: man", headers={"x-amzn-RequestId": "aws-1"})
    assert lab.responses(lab.complete(**ONE_PAIR, model="bedrock/traced"))[0]["request_id"] == "aws-1"
    assert lab.vendor.asks[0].headers["authorization"] == f"Bearer {KEY}"
