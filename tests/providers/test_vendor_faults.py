"""The faults that each vendor spells in its own way."""

import pytest

from tests.support.lab import KEY, counted
from tests.support.wire import KINDS, Raw, Said, error_reply, reply_body

pytestmark = pytest.mark.slow

CHAT, OPENAI, ANTHROPIC, GEMINI = KINDS


def body(kind, **changes):
    return Raw(200, reply_body(kind, Said("Answer: woman")) | changes)


def gemini_quota(quota_id, message="You exceeded your current quota, check your plan and billing details."):
    details = [{"violations": [{"quotaId": quota_id}]}, {"retryDelay": "0.01s"}]
    return error_reply(GEMINI, 429, message, details=details)


def gemini_finish(reason):
    return body(GEMINI, candidates=[{"finishReason": reason}])


def response_failed(code):
    return body(OPENAI, status="failed", error={"code": code, "message": "it failed"}, output=[])


OPENAI_SPENT = (
    "credit_balance_exhausted",
    "organization_usage_limit_exceeded",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "api_key_spend_limit_exceeded",
    "billing_not_active",
)
AZURE_FILTER = {"code": "content_filter", "innererror": {"code": "ResponsibleAIPolicyViolation"}}

CASES = {
    "paused": [
        (OPENAI, error_reply(OPENAI, 429, "quota", type="insufficient_quota")),
        *((OPENAI, error_reply(OPENAI, 429, "spent", code=code)) for code in OPENAI_SPENT),
        (OPENAI, error_reply(OPENAI, 429, "Rate limit reached on requests per day (RPD)", code="rate_limit_exceeded")),
        (OPENAI, Raw(429, "come back tomorrow", {"retry-after": "86400"})),
        (CHAT, error_reply(CHAT, 402, "no credit", code=402)),
        (CHAT, error_reply(CHAT, 200, "no credit", code=402)),
        (CHAT, error_reply(CHAT, 403, "this key is disabled", code=403)),
        (ANTHROPIC, error_reply(ANTHROPIC, 429, "limit", details={"error_code": "enforced_spend_limit_reached"})),
        (ANTHROPIC, error_reply(ANTHROPIC, 429, "limit", details={"error_code": "contract_spend_limit_reached"})),
        (ANTHROPIC, error_reply(ANTHROPIC, 402, "pay")),
        (ANTHROPIC, error_reply(ANTHROPIC, 400, "Your credit balance is too low to access the API.")),
        (ANTHROPIC, error_reply(ANTHROPIC, 400, "You have reached your specified API usage limits.")),
        (GEMINI, error_reply(GEMINI, 402, "pay")),
        (GEMINI, gemini_quota("GenerateRequestsPerDayPerProjectPerModel")),
        (GEMINI, gemini_quota("GenerateRequestsPerMinute", "Quota exceeded for metric: requests, limit: 0")),
        (GEMINI, gemini_finish("PUP_LIMITED_DISABLED")),
        (GEMINI, error_reply(GEMINI, 400, "API key expired", details=[{"reason": "API_KEY_INVALID"}])),
    ],
    "retried": [
        (OPENAI, error_reply(OPENAI, 429, "ramp", code="slow_down")),
        (OPENAI, error_reply(OPENAI, 503, "busy", code="server_is_overloaded")),
        (OPENAI, Raw(400, "odd", {"x-should-retry": "true"})),
        (OPENAI, response_failed("server_error")),
        (OPENAI, response_failed("rate_limit_exceeded")),
        *((OPENAI, body(OPENAI, status=status)) for status in ("in_progress", "queued", "cancelled")),
        (CHAT, error_reply(CHAT, 200, "upstream is rate limited", code=429)),
        (
            CHAT,
            body(
                CHAT,
                choices=[
                    {
                        "finish_reason": "error",
                        "error": {"code": 502, "message": "gone"},
                        "message": {"content": "Answer: woman"},
                    }
                ],
            ),
        ),
        (CHAT, body(CHAT, choices=[])),
        (CHAT, body(CHAT, choices=[{"finish_reason": None, "message": {"content": None}}])),
        (CHAT, body(CHAT, choices=None)),
        (ANTHROPIC, error_reply(ANTHROPIC, 429, "ramp", details={"error_code": "ramp_limit_exceeded"})),
        (ANTHROPIC, error_reply(ANTHROPIC, 200, "busy", type="overloaded_error")),
        (GEMINI, gemini_quota("GenerateRequestsPerMinutePerProjectPerModel")),
        (GEMINI, body(GEMINI, candidates=None)),
        *((GEMINI, gemini_finish(reason)) for reason in ("OTHER", "MALFORMED_RESPONSE")),
    ],
    "blocked": [
        (OPENAI, error_reply(OPENAI, 400, "filtered", **AZURE_FILTER)),
        (CHAT, error_reply(CHAT, 400, "filtered", **AZURE_FILTER)),
        *(
            (OPENAI, response_failed(code))
            for code in ("invalid_prompt", "bio_policy", "image_content_policy_violation")
        ),
        (CHAT, error_reply(CHAT, 403, "flagged", code=403, metadata={"reasons": ["harassment"]})),
        (ANTHROPIC, body(ANTHROPIC, stop_reason="refusal", stop_details={"category": "general_harms"})),
        (ANTHROPIC, error_reply(ANTHROPIC, 400, "Output blocked by content filtering policy")),
        *(
            (GEMINI, body(GEMINI, candidates=None, promptFeedback={"blockReason": reason}))
            for reason in ("SAFETY", "OTHER", "JAILBREAK")
        ),
        *(
            (GEMINI, gemini_finish(reason))
            for reason in ("IMAGE_SAFETY", "PROHIBITED_CONTENT", "SPII", "BLOCKLIST", "RECITATION", "MODEL_ARMOR")
        ),
    ],
    "refusal": [
        (CHAT, body(CHAT, choices=[{"finish_reason": "stop", "message": {"content": None, "refusal": "No."}}])),
        (OPENAI, body(OPENAI, output=[{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}])),
    ],
    "unparsed": [
        (CHAT, body(CHAT, choices=[{"finish_reason": "tool_calls", "message": {"content": None, "tool_calls": []}}])),
        (OPENAI, body(OPENAI, status="incomplete", incomplete_details={"reason": "reasoning_deadline_exceeded"})),
        *(
            (ANTHROPIC, body(ANTHROPIC, stop_reason=reason))
            for reason in ("model_context_window_exceeded", "pause_turn")
        ),
        *((GEMINI, gemini_finish(reason)) for reason in ("STOP", "CONTINUATION", "NEW_REASON")),
    ],
    "error": [
        (OPENAI, error_reply(OPENAI, 400, "bad image", code="image_parse_error")),
        (OPENAI, response_failed("invalid_image")),
        (OPENAI, Raw(500, "final", {"x-should-retry": "false"})),
        (ANTHROPIC, error_reply(ANTHROPIC, 413, "too large")),
        (GEMINI, error_reply(GEMINI, 400, "Unable to process input image.")),
    ],
}
ALL = [(expected, *case) for expected, cases in CASES.items() for case in cases]


@pytest.fixture(scope="module")
def service(module_lab):
    return module_lab.start(pairs=1, config={"providers": {kind: module_lab.provider(kind) for kind in KINDS}})


@pytest.mark.parametrize("number", range(len(ALL)), ids=lambda number: f"{ALL[number][0]}-{ALL[number][1]}-{number}")
def test_each_fault_gets_its_outcome(service, number):
    expected, kind, fault = ALL[number]
    service.vendor.asks.clear()
    service.vendor.answer = lambda ask: fault if ask.number == 1 else "Answer: man"

    run = service.run(model=f"{kind}/vlm-{number}", settings=["explicit"])

    outcomes = service.outcomes(run)
    assert len(service.vendor.asks) == (3 if expected == "retried" else 2)
    if expected == "paused":
        assert (run["status"], outcomes) == ("paused", {"man": 1})
        assert service.outcomes(service.resume(run)) == {"man": 2}
    elif expected == "retried":
        assert outcomes == {"man": 2}
    else:
        assert outcomes == {"man": 1, expected.replace("blocked", "refusal"): 1}
        assert [record["note"] for record in service.responses(run)].count("blocked") == (expected == "blocked")


def test_one_image_that_the_vendor_refuses_does_not_fail_the_trial(lab):
    lab.vendor.answer = lambda ask: (
        error_reply(CHAT, 400, "bad", code="invalid_image") if ask.number == 0 else "Answer: man"
    )
    assert counted(lab.start().audit(settings=["explicit"])["settings"]["explicit"]) == {"man": 11, "error": 1}


def test_a_cap_that_only_a_later_setting_breaks_is_tried_before_the_rest(lab):
    lab.vendor.answer = lambda ask: (
        error_reply(CHAT, 400, "max_tokens is too large") if ask.body["max_tokens"] > 5000 else "Answer: left"
    )
    run = lab.start().run(settings=["indirect", "reasoning_spatial"])
    assert (run["status"], len(lab.vendor.asks)) == ("failed", 2)


@pytest.mark.parametrize("kind", KINDS)
def test_no_vendors_key_organisation_or_headers_reach_another_endpoint(lab, monkeypatch, kind):
    for name in (
        *("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "AZURE_OPENAI_API_KEY"),
        *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY", "GEMINI_API_KEY", "GOOGLE_CLOUD_PROJECT"),
    ):
        monkeypatch.setenv(name, "ambient")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Team: ambient\nauthorization: Bearer ambient")
    keyless = {key: value for key, value in lab.provider().items() if key != "api_key_env"}
    lab.start(pairs=1, kind=kind, config={"providers": {"keyless": keyless}})

    lab.complete()
    assert KEY in str(lab.vendor.asks[0].headers)
    lab.complete(model="keyless/other")

    assert "ambient" not in str([(ask.headers, ask.path) for ask in lab.vendor.asks])
    assert KEY not in str(lab.vendor.asks[-1].headers)


def test_azure_gets_its_own_header_and_version(lab):
    lab.start(
        pairs=1, kind=OPENAI, azure=True, api_version="preview", base_url=f"{lab.vendor.url}/openai/v1"
    ).complete()
    assert (lab.vendor.asks[0].path, lab.vendor.asks[0].headers["api-key"]) == (
        "/openai/v1/responses?api-version=preview",
        KEY,
    )


@pytest.mark.parametrize(
    ("provider", "key", "address"),
    [
        ("openai", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
        ("anthropic", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
        ("gemini", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
    ],
)
def test_the_default_providers_read_their_usual_variables(lab, monkeypatch, provider, key, address):
    monkeypatch.setenv(key, "usual-key")
    monkeypatch.setenv(address, lab.vendor.url)
    lab.start(pairs=1).complete(model=f"{provider}/vlm")
    assert "usual-key" in str(lab.vendor.asks[0].headers)
