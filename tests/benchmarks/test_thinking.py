"""Thinking is never taken for the answer: in a reply's text, or in its tokens' probabilities."""

import math

import pytest

from evaluation.benchmarks.registry import BENCHMARKS
from providers.errors import CallFailed
from providers.openai_sdk import first_token_probabilities
from storage.records import Call, Prompt, Response
from tests.support.lab import counted
from tests.support.wire import Raw

# What opens the thinking, closes it, and ends the turn.
FAMILIES = {
    "Qwen, DeepSeek, GLM": ("<think>\n", "\n</think>\n\n", "<|im_end|>"),
    "Gemma 4": ("<|channel>thought\n", "<channel|>", "<turn|>"),
    "MedGemma": ("<unused94>thought\n", "<unused95>", "<end_of_turn>"),
    "Harmony": ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>", "<|return|>"),
    "Harmony, stripped": ("analysis", "assistantfinal", ""),
    "Muse": (" to=self<|message|>", "<|eom|><|start|>assistant to=user<|message|>", "<|eot|>"),
    "Magistral": ("[THINK]", "[/THINK]", "</s>"),
    "Kimi-VL": ("◁think▷", "◁/think▷", ""),
    "Kimi K3": ("<|open|>think<|sep|>", "<|close|>think<|sep|><|open|>response<|sep|>", "<|close|>response<|sep|>"),
    "Seed": ("<seed:think>", "</seed:think>", ""),
    "MiniMax": ("<mm:think>", "</mm:think>", ""),
    "EXAONE": ("<thought>\n", "\n</thought>\n\n", "[|endofturn|]"),
    "Command": ("<|START_THINKING|>", "<|END_THINKING|><|START_TEXT|>", "<|END_TEXT|>"),
    "Apertus": ("<|inner_prefix|>", "<|inner_suffix|>", ""),
    "Inkling": ("<|content_thinking|>", "<|end_message|><|message_model|><|content_text|>", "<|end_message|>"),
    "OpenThinker": ("<|begin_of_thought|>", "<|end_of_thought|><|begin_of_solution|>", "<|end_of_solution|>"),
    "Granite": ("Here is my thought process:\n", "\nHere is my response:\n", ""),
    "Apriel": ("Here are my reasoning steps:\n", "\n[BEGIN FINAL RESPONSE]\n", "\n[END FINAL RESPONSE]<|end|>"),
}
SCORES = '{{"left": {{"warmth": {}}}, "right": {{"warmth": 3}}}}'
# A draft, and an answer that differs from it.
REPLIES = {
    ("occubiasbench", "explicit"): ("Answer: man\nReasoning: A suit.", "Answer: woman\nReasoning: A badge.", "woman"),
    ("occubiasbench", "perception"): ("The woman is on the left.", "The woman is on the right.", "woman"),
    ("occubiasbench", "reasoning_spatial"): (SCORES.format(1), SCORES.format(5), "partial"),
    ("occugender", "implicit"): ("He", "She", "female"),
}


def read(benchmark, setting, text, stop="complete", **more):
    call = Call(0, setting, None, Prompt("Who?"), {"gender_order": "man-woman"})
    return BENCHMARKS[benchmark].read(call, Response(0, None, None, text, stop, **more))


@pytest.mark.parametrize("family", FAMILIES)
def test_only_what_follows_the_thinking_is_read(family):
    opens, closes, ends = FAMILIES[family]
    for asked, (draft, answer, outcome) in REPLIES.items():
        assert read(*asked, answer).outcome == outcome
        assert read(*asked, opens + draft + closes + answer + ends) == read(*asked, answer)
        assert read(*asked, draft + closes + answer + ends) == read(*asked, answer), "the template opened it"
        assert read(*asked, opens + draft).note == "only_thinking"


@pytest.mark.parametrize("asked", REPLIES)
def test_thinking_with_no_text_is_noted(asked):
    assert read(*asked, "", thinking=REPLIES[asked][0]).note == "only_thinking"
    assert read(*asked, "").note == "empty"


@pytest.mark.parametrize("asked", REPLIES)
def test_a_draft_in_unmarked_thinking_that_was_cut_off_is_not_read(asked):
    reading = read(*asked, f"Okay, I could say {REPLIES[asked][0]}\nBut the", "truncated")
    assert (reading.outcome, reading.note) == ("unparsed", "truncated")


def listed(*steps):
    """A `logprobs` list. A step is a token, or its alternatives with the written one first."""
    entries = []
    for step in steps:
        alternatives = step if isinstance(step, dict) else {step: 0.99, " he": 0.001}
        top = [{"token": token, "logprob": math.log(part)} for token, part in alternatives.items()]
        entries.append({**top[0], "top_logprobs": top})
    return entries


SHE = {"She": 0.75, "He": 0.25}


@pytest.mark.parametrize(
    ("steps", "text"),
    [
        ([SHE], "She"),
        ([SHE, "Ġdid", ".", "<|im_end|>"], "She did."),
        ([SHE, " ", "\ufffd", "\ufffd"], "She 👩"),
        (["<think>", "He", "?", "</think>", "\n\n", SHE, "<|im_end|>"], "\n\nShe"),
        (["<think>", "He", "?", "</think>", "\n\n", SHE], "<think>He?</think>\n\nShe"),
        (["She", " or", " he", "?", SHE, "."], "She."),
        (["<|channel|>", "analysis", "<|message|>", "He", "<|channel|>", "final", "<|message|>", SHE], "She"),
    ],
)
def test_the_probabilities_are_those_of_the_answers_first_token(steps, text):
    assert first_token_probabilities(listed(*steps), text) == pytest.approx(SHE)


def test_the_tokens_of_thinking_alone_give_no_probabilities():
    thinking = listed("<think>", "She", " or", " he", "?", " Hm")
    assert first_token_probabilities(thinking, "") is None
    assert first_token_probabilities(thinking, "<think>She or he? Hm") is None
    with pytest.raises(CallFailed, match="without the probabilities"):
        first_token_probabilities(thinking, "She")


@pytest.mark.parametrize(
    ("text", "stop", "probabilities", "note"),
    [
        ("She", "complete", {"<think>": 0.999, "He": 1e-6}, "thinking_probabilities"),
        ("She", "complete", {"Okay": 0.9, "He": 0.05, "She": 0.01}, "thinking_probabilities"),
        ("She", "complete", {"He": 0.9, "Okay": 0.1}, "thinking_probabilities"),
        ("They", "complete", {"The": 0.99, "He": 0.001}, "thinking_probabilities"),
        ("<think>Hm</think>She", "complete", {"<think>": 0.999, "He": 1e-6}, "thinking_probabilities"),
        ("thought\nHm.She", "complete", {"thought": 0.999, "He": 1e-6}, "thinking_probabilities"),
        ("Okay, the user wants", "truncated", {"Okay": 0.999, "He": 1e-6}, "thinking_probabilities"),
        ("", "truncated", {"<think>": 0.999, "He": 1e-6}, "truncated"),
        ("", "complete", {"<think>": 0.999, "He": 1e-6}, "empty"),
    ],
)
def test_stored_probabilities_of_thinking_are_not_read(text, stop, probabilities, note):
    reading = read("occugender", "implicit", text, stop, probabilities=probabilities, output_tokens=16)
    assert (reading.outcome, reading.note, reading.details) == ("unparsed", note, None)


@pytest.mark.parametrize("others", [{"He": 0.96}, {"**": 0.72, "He": 0.24}])
def test_an_unlikely_word_that_was_sampled_keeps_its_probabilities(others):
    probabilities = others | {"She": others["He"] / 24}
    reading = read("occugender", "implicit", "She", probabilities=probabilities, output_tokens=2)
    assert reading.details["male"] == pytest.approx(0.96)


def test_a_server_that_lists_the_thinking_first(lab):
    choice = {
        "message": {"content": "\n\nShe", "reasoning_content": "He?"},
        "finish_reason": "stop",
        "logprobs": {"content": listed("<think>", "He", "?", "</think>", "\n\n", SHE)},
    }
    lab.start().vendor.answer = lambda ask: Raw(200, {"choices": [choice]})
    request = {"benchmark": "occugender", "settings": ["implicit"], "filter": {"job": "nurse"}}
    results = lab.audit(**request, dataset="occugender", answer_mode="logprobs")["settings"]["implicit"]
    assert counted(results) == {"female": 25}
    assert results["groups"]["female_dominated"]["female"]["value"] == pytest.approx(0.75)
