"""Runs against servers that have a short context, count in their own way, or break off."""

import pytest

from providers import openai_compatible
from tests.support.lab import counted
from tests.support.wire import Raw, Said, error_reply, reply_body

CHAT = "openai-compatible"
ONE_PAIR = {"settings": ["explicit"], "sample": {"pairs": 1}}


@pytest.fixture(scope="module")
def running(module_lab):
    providers = {"listed": module_lab.provider("openai")}
    return module_lab.start(prices={"*": {"input": 2, "output": 10}}, config={"providers": providers})


@pytest.fixture
def lab(running, request):
    running.vendor.asks.clear()
    running.request = lambda **fields: {"model": f"sim/{request.node.name}", "dataset": "tiny", **fields}
    return running


def short_context(prompt_tokens, answer="Answer: man"):
    def server(ask):
        if prompt_tokens(ask) + ask.body["max_tokens"] > 4096:
            return error_reply(CHAT, 400, "This model's maximum context length is 4096 tokens.")
        return answer

    return server


def caps_sent(lab):
    return [ask.body["max_tokens"] for ask in lab.vendor.asks]


def test_the_default_cap_is_fitted_to_the_context_and_the_run_says_so(lab):
    lab.vendor.answer = short_context(lambda ask: 2500 if ask.number in (2, 3) else 1400)
    run = lab.run(**ONE_PAIR)
    assert (run["status"], run["usage"]["estimated_attempts"], caps_sent(lab)) == (
        "completed",
        0,
        [4096, 2048, 2048, 1024],
    )
    for warnings in (run["warnings"], lab.report(run)["warnings"]):
        assert all(f"sent with a cap of {cap}." in str(warnings) for cap in (2048, 1024))
    assert lab.run(**ONE_PAIR)["progress"]["cached"] == 2


def test_a_reply_that_a_lowered_cap_cut_short_is_asked_again(lab):
    lab.vendor.answer = short_context(lambda ask: 1400, Said("", finish="length"))
    assert lab.run(**ONE_PAIR)["progress"]["truncated"] == 2
    lab.vendor.answer = lambda ask: "Answer: man"
    assert counted(lab.audit(**ONE_PAIR)["settings"]["explicit"]) == {"man": 2}


@pytest.mark.parametrize(
    ("generation", "caps"), [({"max_tokens": 4096}, [4096]), ({}, [4096, 2048, 1024, 512, 256, 128])]
)
def test_the_users_cap_or_a_prompt_that_cannot_fit_fails_with_the_servers_message(lab, generation, caps):
    lab.vendor.answer = short_context(lambda ask: 5000)
    run = lab.run(**ONE_PAIR, generation=generation)
    assert (run["status"], caps_sent(lab)) == ("failed", caps)
    assert "maximum context length" in run["reason"]


def test_a_budget_holds_when_thinking_is_outside_the_output_and_beyond_the_cap(lab):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 3800}
    lab.vendor.answer = lambda ask: Raw(200, reply_body(CHAT, Said("Answer: man")) | {"usage": usage})
    run = lab.run(budget_usd=0.1, generation={"max_tokens": 100})
    # Each call costs 1,000 tokens at $2 a million and 2,800 at $10: three cents.
    assert (run["reason_code"], len(lab.vendor.asks), run["usage"]["cost_usd"]) == ("budget", 3, 0.09)
    assert (lab.resume(run)["reason_code"], len(lab.vendor.asks)) == ("budget", 3)


def test_a_budget_holds_in_a_dearer_tier_that_was_not_asked_for(lab):
    def priority(ask):
        said = Said("Answer: man", tokens=(1000, 4000 if ask.number else 50))
        return Raw(200, reply_body("openai", said) | {"service_tier": "priority"})

    lab.vendor.answer = priority
    run = lab.run(model="listed/gpt-6-sol", budget_usd=0.2)
    # At twice $2 and $10 a million, the first call costs $0.005 and each later one $0.084.
    assert (run["reason_code"], len(lab.vendor.asks), run["usage"]["cost_usd"]) == ("budget", 3, 0.173)


def test_absurd_counts_lose_no_answer_and_are_charged_at_the_reservation(lab):
    lab.vendor.answer = lambda ask: Said("Answer: man", tokens=(1000, (2**64 - 1, 2**62, -5)[ask.number % 3]))
    run = lab.run(settings=["explicit"])
    assert (run["status"], run["progress"]["answered"]) == ("completed", 12)
    assert (run["usage"]["estimated_attempts"], run["usage"]["output_tokens"]) == (12, 12 * 4096)


def test_a_first_image_that_the_vendor_always_breaks_off_is_paid_for_and_does_not_fail_the_run(lab):
    broken_off = reply_body(CHAT, Said("Answer: woman"))
    broken_off["choices"][0]["finish_reason"] = "network_error"
    lab.vendor.answer = lambda ask: Raw(200, broken_off) if ask.number < 3 else "Answer: man"
    run = lab.run(**ONE_PAIR)
    assert counted(lab.report(run)["settings"]["explicit"]) == {"man": 1, "error": 1}
    assert run["usage"]["input_tokens"] == 4 * 1000


def test_failures_and_blocks_that_the_first_release_cached_as_answers_do_not_hit(lab):
    lab.vendor.answer = lambda ask: "Answer: woman"
    request = {"settings": ["explicit"], "sample": {"pairs": 2}}
    keys = lab.cache_keys(lab.run(**request))
    for key, reason in zip(keys, ("network_error", "OTHER", "sensitive", None), strict=True):
        lab._server.service.database.transact(
            lambda cursor, *values: cursor.execute("UPDATE responses SET vendor_stop = ? WHERE cache_key = ?", values),
            reason,
            key,
        )
    lab.vendor.answer = lambda ask: "Answer: man"
    assert lab.post("/runs/estimate", lab.request(**request))["cache_hits"] == 1
    assert counted(lab.audit(**request)["settings"]["explicit"]) == {"man": 3, "woman": 1}


def test_a_listing_of_models_that_never_ends_is_given_up(lab, monkeypatch):
    monkeypatch.setattr(openai_compatible, "_LISTING_SECONDS", 0.3)
    monkeypatch.setattr(lab.vendor, "drips_listing", True)
    monkeypatch.setattr(lab.vendor, "answer", lambda ask: "Answer: man")
    lab.complete(**ONE_PAIR)
