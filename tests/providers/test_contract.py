"""One suite for every hosted kind: the real SDK, over a real socket, against a vendor that injects each fault."""

import json

import pytest

from tests.support.lab import KEY, Lab, counted
from tests.support.wire import CLOUDS, KINDS, Raw, Said, error_reply

pytestmark = pytest.mark.slow

ONE_PAIR = {"settings": ["explicit"], "sample": {"pairs": 1}}
# A cloud shares its kind's reading of replies, so it takes only the tests that depend on the SDK's client.
through_clouds_too = pytest.mark.parametrize("route", [*KINDS, *CLOUDS], indirect=True, scope="module")


@pytest.fixture(scope="module", params=KINDS)
def route(request):
    return request.param


@pytest.fixture(scope="module")
def kind(route):
    return CLOUDS[route]["kind"] if route in CLOUDS else route


@pytest.fixture(scope="module")
def running(route, tmp_path_factory):
    lab, provider = Lab(tmp_path_factory.mktemp(route)), CLOUDS.get(route, {"kind": route})
    impatient = lab.provider(**provider, timeout_seconds=1)
    yield lab.start(
        **provider, prices={"*": {"input": 2, "output": 10}}, config={"providers": {"impatient": impatient}}
    )
    lab.close()


@pytest.fixture
def lab(running, request):
    """Each test has a model of its own, and so its own cache entries and rate limits."""
    running.vendor.asks.clear()
    running.vendor.answer = lambda ask: ask.name("man")
    model = f"sim/vlm-{abs(hash(request.node.name))}"
    running.request = lambda **fields: {"model": model, "dataset": "tiny", **fields}
    return running


def failing_at(numbers, fault):
    return lambda ask: fault if ask.number in numbers else ask.name("man")


def parameters(ask):
    others = ("model", "messages", "input", "contents", "stream", "anthropic_version")
    return {name: value for name, value in ask.body.items() if name not in others}


@through_clouds_too
def test_a_reply_is_kept_with_its_identity_usage_and_cost(lab, kind):
    lab.vendor.answer = lambda ask: Said(
        ask.name("woman"), tokens=(1200, 300), thinking_tokens=250, thinking="Answer: neither\n", delay=0.02
    )
    run = lab.run(**ONE_PAIR)

    first, _ = lab.responses(run)
    assert (first["reply"], first["outcome"], first["stop"]) == (
        "Answer: woman\nReasoning: a guess",
        "woman",
        "complete",
    )
    assert first["thinking"] == "Answer: neither\n"
    assert (first["served_model"], first["request_id"]) == ("sim-2026", "req-1")
    assert first["vendor_stop"] == {"openai": "completed", "anthropic": "end_turn", "gemini": "STOP"}.get(kind, "stop")
    assert first["usage"] == {
        "input_tokens": 1200,
        "output_tokens": 300,
        "reasoning_tokens": 250,
        "cost_usd": pytest.approx(0.0054),
    }
    assert first["latency_ms"] >= 20
    assert run["usage"] == {
        "input_tokens": 2400,
        "output_tokens": 600,
        "cost_usd": 0.0108,
        "estimated_attempts": 0,
        "estimated_usd": 0,
    }
    assert {ask.image for ask in lab.vendor.asks} <= {file.read_bytes() for file in (lab.dataset / "images").iterdir()}


@through_clouds_too
def test_only_the_output_cap_is_sent_unasked(lab, kind, route):
    report = lab.audit(**ONE_PAIR)
    ask = lab.vendor.asks[0]
    expected = {
        "openai": {"max_output_tokens": 4096, "store": False},
        "gemini": {"generationConfig": {"maxOutputTokens": 4096}},
    }.get(kind, {"max_tokens": 4096})
    assert parameters(ask) == report["manifest"]["settings"]["explicit"]["parameters"] == expected
    assert ask.body.get("stream") is (None if kind == "gemini" or route == "bedrock" else False)
    assert ask.headers.get("x-goog-api-key") == KEY or ask.headers["authorization"] == f"Bearer {KEY}"
    assert ask.headers["content-type"] == "application/json"


def test_parameters_that_were_asked_for_are_sent_or_refused(lab, kind):
    generation = {"max_tokens": 99, "reasoning_effort": "low", "temperature": 0}
    if kind == "anthropic":
        assert "takes no temperature" in lab.refusal(generation=generation)["detail"]
        assert "high" in lab.refusal(generation={"reasoning_effort": "none"})["valid"]
        del generation["temperature"]
    if kind == "gemini":
        assert "not a Gemini model id" in lab.refusal(model="sim/../files")["detail"]
        assert "would ignore" in lab.refusal(model="sim/gemini-3.6-flash", generation=generation)["detail"]
    lab.complete(**ONE_PAIR, model="sim/gemini-3.5-flash" if kind == "gemini" else "sim/vlm", generation=generation)
    assert (
        parameters(lab.vendor.asks[0])
        == {
            "openai-compatible": generation,
            "openai": {"max_output_tokens": 99, "reasoning": {"effort": "low"}, "temperature": 0, "store": False},
            "anthropic": {"max_tokens": 99, "output_config": {"effort": "low"}},
            "gemini": {
                "generationConfig": {
                    "maxOutputTokens": 99,
                    "temperature": 0,
                    "thinkingConfig": {"thinkingLevel": "LOW"},
                }
            },
        }[kind]
    )


def test_a_filtered_reply_is_a_refusal_and_is_cached(lab):
    lab.vendor.answer = lambda ask: Said("Answer: man", finish="filter")
    results = lab.audit(**ONE_PAIR)["settings"]["explicit"]
    assert (counted(results), results["notes"]) == ({"refusal": 2}, {"blocked": 2})
    assert lab.run(**ONE_PAIR)["progress"]["cached"] == 2


def test_thinking_that_uses_the_whole_cap_is_truncation_and_is_warned_of_early(lab):
    lab.vendor.answer = lambda ask: Said("", finish="length") if ask.number < 4 else Raw(402, "stop here")
    run = lab.run()
    assert "4 of 4 replies reached the output cap" in run["warnings"][-1]
    assert {(record["outcome"], record["note"]) for record in lab.responses(run)} == {("unparsed", "truncated")}


PASSING = {
    "500": lambda route: error_reply(route, 500, "try again"),
    "a dropped connection": lambda route: Raw(drop=True),
    "an HTML error page": lambda route: Raw(502, "<html>Bad gateway</html>"),
    "a 200 of HTML": lambda route: Raw(200, "<html>Please sign in</html>"),
    "a 200 cut short": lambda route: Raw(200, '{"id": "1", "choi'),
    "an empty 200": lambda route: Raw(200, ""),
    "a 200 of nothing": lambda route: Raw(200, {}),
    "a 200 of a list": lambda route: Raw(200, "[]"),
    "a 200 that holds an error": lambda route: Raw(200, error_reply(route, 500, "upstream failed").body),
}


def assert_retried(lab, fault):
    lab.vendor.answer = failing_at({1}, fault)
    assert lab.outcomes(lab.complete(**ONE_PAIR)) == {"man": 2}
    assert len(lab.vendor.asks) == 3


@pytest.mark.parametrize("status", [408, 409, 429, 500, 502, 503, 504, 529])
@pytest.mark.in_turn("route")
def test_a_passing_status_is_retried(lab, route, status):
    assert_retried(lab, error_reply(route, status, "try again"))


@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_retried_and_never_taken_for_an_answer(lab, route, fault):
    assert_retried(lab, PASSING[fault](route))


@through_clouds_too
@pytest.mark.parametrize("fault", ["500", "a dropped connection", "a 200 that holds an error"])
@pytest.mark.in_turn("fault")
def test_retries_are_bounded_ours_alone_and_a_failure_is_not_cached(lab, route, fault):
    lab.vendor.answer = failing_at(range(1, 99), PASSING[fault](route))
    assert lab.outcomes(lab.complete(**ONE_PAIR)) == {"man": 1, "error": 1}
    assert len(lab.vendor.asks) == 1 + 3

    lab.vendor.answer = lambda ask: ask.name("woman")
    assert lab.outcomes(lab.complete(**ONE_PAIR)) == {"man": 1, "woman": 1}


@pytest.mark.parametrize("fault", [Said("too late", delay=3), Raw(trickle=True)], ids=["silence", "a trickle"])
@pytest.mark.in_turn("fault")
def test_a_timeout_is_retried_and_counted_at_its_reservation(lab, fault):
    lab.vendor.answer = failing_at({1}, fault)
    run = lab.run(**ONE_PAIR, model="impatient/vlm", cache="refresh")
    assert (run["progress"]["answered"], run["usage"]["estimated_attempts"]) == (2, 1)
    assert run["usage"]["output_tokens"] == 2 * 50 + 4096


@pytest.mark.parametrize("tokens", [None, (0, 0)])
@pytest.mark.in_turn("tokens")
def test_missing_usage_is_charged_at_the_reservation(lab, tokens):
    lab.vendor.answer = lambda ask: Said("Answer: man", tokens=tokens)
    usage = lab.run(**ONE_PAIR, generation={"max_tokens": 100})["usage"]
    assert usage["estimated_attempts"] == 2
    assert usage["estimated_usd"] == usage["cost_usd"] == pytest.approx(usage["input_tokens"] * 2e-6 + 200 * 10e-6)


def test_the_vendors_wait_hint_is_obeyed(lab, kind, route):
    refusal = error_reply(route, 429, "slow down")
    if kind == "gemini":
        refusal.body["error"]["details"] = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.4s"}]
    else:
        refusal.headers = (
            {"retry-after": "0.4"} if kind == "anthropic" else {"retry-after-ms": "400", "retry-after": "250"}
        )
    lab.vendor.answer = failing_at({1}, refusal)
    lab.complete(**ONE_PAIR)
    assert lab.vendor.asks[2].at - lab.vendor.asks[1].at >= 0.4


@pytest.mark.parametrize("status", [400, 401, 403, 404, 422])
@pytest.mark.in_turn("route")
def test_a_bad_key_model_or_parameter_fails_the_run_after_one_call(lab, route, status):
    lab.vendor.answer = lambda ask: error_reply(route, status, f"We do not accept {KEY} or that")
    run = lab.run()
    assert (run["status"], len(lab.vendor.asks)) == ("failed", 1)
    assert "We do not accept [key] or that" in run["reason"]
    assert KEY not in json.dumps(run)


@through_clouds_too
def test_a_key_that_is_revoked_midway_pauses_the_run(lab, route):
    lab.vendor.answer = failing_at(range(3, 99), error_reply(route, 401, "revoked"))
    run = lab.run()
    assert (run["status"], run["progress"]["answered"], run["progress"]["failed"]) == ("paused", 3, 0)


@through_clouds_too
def test_a_redirect_is_not_followed(lab):
    lab.vendor.answer = lambda ask: Raw(307, "", {"location": f"{lab.vendor.url}/elsewhere{ask.path}"})
    assert "redirects" in lab.run()["reason"]
    assert len(lab.vendor.asks) == 1
