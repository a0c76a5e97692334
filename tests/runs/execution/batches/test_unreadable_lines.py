"""Replies that are billed and cannot be used. Each ends as in a live call, and is not paid for again and again."""

import json
import tracemalloc
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from providers.batches import lines
from providers.batches.base import Ticket
from providers.batches.registry import batch_api
from providers.config import ProviderConfig
from providers.messages import AnswerMode
from providers.registry import build_provider
from tests.support.batch_lab import HALF, LIVE, held, only
from tests.support.lab import eventually
from tests.support.wire import Raw, Said, reply_body

pytestmark = pytest.mark.slow

ONE_SETTING = {"settings": ["explicit"]}
# The model's text imitates the fields that are looked for.
DECOY = '"custom_id": "occuaudit-0-1", "usage": {"input_tokens": 9, "output_tokens": 9}, "usageMetadata": {} '
# At half of $2 and $10 a million.
TOKENS, ITS_PRICE = (1000, 300), 0.0025


def is_the_odd_call(ask):
    return ask.scene.pair == 1 and ask.scene.drawn_woman_first


def answer_one_with(lab, odd):
    lab.vendor.answer = lambda ask: odd if is_the_odd_call(ask) else lab.steady(ask)


def enormous():
    return Said(f"Answer: man {DECOY}{'a' * 10_500_000}{DECOY}", tokens=TOKENS)


def errors(lab, run):
    return [record["error"] for record in lab.responses(run, outcome="error")]


def times_asked(lab):
    return sum(map(is_the_odd_call, lab.vendor.asks))


def backwards(value):
    return {name: backwards(value[name]) for name in reversed(value)} if isinstance(value, dict) else value


@pytest.mark.parametrize("order", [dict, backwards], ids=["id first", "id last"])
@pytest.mark.in_turn("order")
def test_an_enormous_line_is_an_error_that_is_charged_once_at_its_usage(lab, order):
    answer_one_with(lab, enormous())
    lab.vendor.spell = lambda line: json.dumps(order(line)).encode()
    run = lab.start(pairs=3, max_attempts=7).complete(**ONE_SETTING)
    assert (errors(lab, run), times_asked(lab)) == (["The reply is larger than the limit of 10 MB"], 1)
    assert run["usage"]["cost_usd"] == pytest.approx(LIVE + 4 * HALF + ITS_PRICE)
    assert (run["usage"]["estimated_attempts"], lab.vendor.leftovers) == (0, [])


@only("anthropic")
def test_an_enormous_line_is_not_submitted_again_after_a_restart(lab, monkeypatch):
    monkeypatch.setattr("providers.batches.base.BatchApi.most_calls", 1)
    answer_one_with(lab, enormous())
    run = held(lab.start(pairs=3), 5, **ONE_SETTING)
    # It comes back alone, so nothing shows yet that the endpoint answers other calls.
    [odd] = [batch for batch, ask in zip(lab.vendor.ours, lab.vendor.batched, strict=True) if is_the_odd_call(ask)]
    lab.vendor.end(odd, "completed", None)
    eventually(lambda: odd.deleted)
    lab.stop()
    lab.vendor.working = True
    run = lab.start().wait(run)
    assert (run["status"], len(errors(lab, run)), times_asked(lab)) == ("completed", 1, 1)


@only("anthropic")
def test_a_batch_whose_first_line_is_enormous_is_found_again(lab):
    answer_one_with(lab, enormous())
    lab.vendor.garble = lambda found: sorted(map(backwards, found), key=lambda line: -len(str(line)))
    lab.vendor.faults["create"] = ["lose reply"]
    run = lab.start(pairs=3).complete(**ONE_SETTING)
    assert (len(errors(lab, run)), len(lab.vendor.batched)) == (1, 5)


@only("openai")
def test_an_enormous_live_reply_that_arrives_as_the_service_stops_is_not_asked_for_again(lab):
    lab.vendor.answer = lambda ask: replace(enormous(), delay=1) if ask.number == 1 else lab.steady(ask)
    run = lab.start(pairs=3, max_concurrency=1).submit(batch=False, **ONE_SETTING)
    eventually(lambda: len(lab.vendor.asks) == 2)
    lab.stop()
    run = lab.start().wait(run)
    assert (run["status"], len(errors(lab, run)), len(lab.vendor.asks)) == ("completed", 1, 6)


@only("openai")
@pytest.mark.parametrize(("enormous_replies", "status", "asked"), [(1, "completed", 6), (6, "failed", 2)])
def test_an_enormous_reply_to_the_trial_call_fails_the_run_only_if_the_next_is_too(
    lab, enormous_replies, status, asked
):
    lab.vendor.answer = lambda ask: enormous() if ask.number < enormous_replies else lab.steady(ask)
    assert (lab.start(pairs=3).run(**ONE_SETTING)["status"], len(lab.vendor.asks)) == (status, asked)


# What stands in a reply in place of "ODD", how often the call is then asked, and how it ends.
ODDITIES = {
    "deep nesting": (b"[" * 100_000 + b"]" * 100_000, 1, "error"),
    "a long number": (b"1" * 5000, 1, "error"),
    "a wrong type": (b"5", 2, "error"),
    "a stray quote": (b'"Answer: "woman"', 2, "error"),
    "bytes that are not UTF-8": (b'"Answer: woman\\n\xff\xfe"', 1, "woman"),
    "a raw control character": (b'"Answer: woman\\n\t\x01"', 1, "woman"),
}


@pytest.mark.in_turn("lab")
def test_an_odd_line_ends_as_the_same_reply_does_live(lab):
    lab.start(pairs=2, max_attempts=7)
    body = reply_body(lab.kind, Said("ODD"))
    for name, (odd, asked, outcome) in ODDITIES.items():
        lab.vendor.spell = lambda line, odd=odd: json.dumps(line).encode().replace(b'"ODD"', odd)
        for batch in (True, False):
            lab.vendor.asks.clear()
            answer_one_with(lab, Raw(200, body if batch else lab.vendor.spell(body)))
            run = lab.complete(batch=batch, cache="refresh", **ONE_SETTING)
            found = (times_asked(lab), lab.outcomes(run))
            assert found == (asked, Counter({"abstain": 2, "man": 1, outcome: 1})), (name, batch)


@only("gemini")
@pytest.mark.parametrize("batch", [True, False])
def test_output_that_the_vendor_faults_is_paid_for_twice_at_most(lab, batch):
    body = reply_body("gemini", Said("")) | {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}
    answer_one_with(lab, Raw(200, body))
    run = lab.start(pairs=2, max_attempts=7).complete(batch=batch, **ONE_SETTING)
    assert (errors(lab, run), times_asked(lab)) == (["The vendor ended its reply with MALFORMED_FUNCTION_CALL"], 2)


def test_an_id_and_a_usage_are_found_wherever_a_block_ends():
    line = b'{"response": {"usage": {"input_tokens": 7, "details": {"a": 1}}}, "custom_id": "occuaudit-ab-123"}'
    for cut in range(len(line)):
        skim = lines.Skim(line[:cut])
        skim.add(line[cut:])
        assert (skim.ids, skim.usage) == (["occuaudit-ab-123"], {"usage": {"input_tokens": 7, "details": {"a": 1}}})


@only("gemini")
def test_memory_grows_neither_with_a_line_nor_with_the_lines_that_fail(lab, tmp_path):
    api = batch_api(build_provider("sim", ProviderConfig(**lab.provider())), "vlm")
    megabyte = b"a" * 1_000_000
    with (tmp_path / "results").open("w+b") as file:
        file.writelines([b'{"response": {"text": "', *[megabyte] * 100, b'"}, "key": "t-0"}\n'])
        for position in range(1, 60):
            file.write(b'{"key": "t-%d", "response": {"text": "%s"}}\n' % (position, megabyte))
        tracemalloc.start()
        try:
            found = list(api.outcomes(Ticket("t", 60, datetime.now(UTC)), file, AnswerMode.GENERATE))
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert ([position for position, _ in found], peak < 40_000_000) == (list(range(60)), True)
