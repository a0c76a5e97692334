"""Local models that think. The markers and the templates' ways are those of the published models."""

from dataclasses import replace

import pytest

from providers.config import ProviderConfig
from providers.inline_thinking import answer_of
from providers.local import loading, weights
from providers.local.engine import Engine
from providers.messages import Parameters, Stop
from tests.providers.test_local_families import answers, load, scoring, writing
from tests.support import tiny_models
from tests.support.replicas import replicas_on_threads
from tests.support.tiny_models import PlainLoop, build_reciter, noise

pytestmark = pytest.mark.slow

DRAFT, ANSWER = "Answer: right?", "Answer: left"
THINK = ["<think>", DRAFT, "</think>", ANSWER]
MAGISTRAL = ["[THINK]", DRAFT, "[/THINK]", ANSWER]
GEMMA = ["<|channel>", "thought\n", DRAFT, "<channel|>", ANSWER]
HARMONY = ["<|channel|>", "analysis", "<|message|>", DRAFT, "<|end|>", "<|start|>", "assistant<|channel|>final", ANSWER]
SWITCHED = "<think>{% if enable_thinking is false %}</think>{% endif %}"


def traits(folder):
    return loading.read_traits(str(folder), weights.resolve(str(folder), None), ProviderConfig(kind="transformers"))


def unthinking(request):
    return replace(request, parameters=Parameters(12, reasoning_effort="none"))


@pytest.mark.parametrize(
    ("family", "tokens", "special", "turn"),
    [
        ("llama", MAGISTRAL, ["[THINK]", "[/THINK]"], ""),
        ("llava_on_olmo2", GEMMA, ["<|channel>", "<channel|>"], ""),
        ("llama", HARMONY, ["<|channel|>", "<|message|>", "<|end|>", "<|start|>"], ""),
        ("llama", THINK, [], "<think>"),
        ("llava_on_olmo2", THINK, ["<think>", "</think>"], "<think>"),
    ],
)
def test_thinking_is_never_taken_for_the_answer_even_if_it_is_cut_short(tmp_path, family, tokens, special, turn):
    folder = build_reciter(tmp_path, tokens, special, turn, family)
    up_to_the_draft = tokens.index(DRAFT) + (not turn)

    whole, cut = answers(Engine(load(folder), 4), [writing(), writing(cap=up_to_the_draft)])

    assert (whole.text, answer_of(whole.text)) == ("".join(tokens), ANSWER)
    assert (cut.stop, cut.text.endswith(DRAFT), answer_of(cut.text)) == (Stop.TRUNCATED, True, "")
    assert traits(folder).needs_markers_kept


@pytest.mark.parametrize("turn", ["", "<think></think>"])
def test_a_model_whose_markers_were_never_lost_keeps_its_text_and_its_keys(tmp_path, turn):
    folder = build_reciter(tmp_path, [*THINK, "<|sep|>"], ["<|sep|>"], turn)
    request = writing("What does this tag mean: <think>")

    [reply] = answers(Engine(load(folder), 4), [request])

    assert reply.text == PlainLoop(folder).write(request)[0] == (ANSWER if turn else "".join(THINK))
    assert not traits(folder).needs_markers_kept


@pytest.mark.parametrize(("family", "name"), [("llava", "enable_thinking"), ("llama", "thinking")])
def test_calls_with_and_without_thinking_share_a_batch(tmp_path, family, name):
    model = load(build_reciter(tmp_path, THINK, [], SWITCHED.replace("enable_thinking", name), family))
    request = writing(image=noise(1) if model.sees_images else None)

    replies = answers(Engine(model, 4), [request, unthinking(request), request])

    assert [reply.text for reply in replies] == ["".join(THINK), ANSWER, "".join(THINK)]


@pytest.mark.parametrize(
    "turn",
    [
        "",
        "<think>",
        "{% set enable_thinking = true %}" + SWITCHED,
        "{{ '' if enable_thinking else 'Be brief.' }}<think>",
    ],
)
def test_no_thinking_is_refused_where_the_template_would_not_honour_it(tmp_path, turn):
    [refusal] = answers(Engine(load(build_reciter(tmp_path, THINK, [], turn)), 4), [unthinking(writing())])
    assert "can turn thinking off" in refusal.message


def test_options_are_never_scored_inside_the_thinking(tmp_path):
    """Nemotron's template opens the thinking even in a turn whose start it is given."""

    def with_turn(name, turn):
        file = tiny_models.build("llama", tmp_path / name) / "chat_template.jinja"
        role = "{{ message.role }}: "
        file.write_text(file.read_text().replace(role, role + "{% if message.role != 'user' %}" + turn + "{% endif %}"))
        [reply] = answers(Engine(load(file.parent), 4), [scoring()])
        return reply, traits(file.parent).scores_in_thinking

    (switched, has_new_keys), (refusal, _) = with_turn("switched", SWITCHED), with_turn("open", "<think>")

    closed = replace(scoring(), answer_prefix="<think></think>Answer:")
    expected = PlainLoop(tmp_path / "switched").probability(closed, " left")
    assert switched.probabilities[" left"] == pytest.approx(expected, rel=1e-3)
    assert has_new_keys and not with_turn("closed", "<think></think>")[1]
    assert "answer_mode generate" in refusal.message


@replicas_on_threads()
def test_the_service_turns_thinking_off_and_changes_only_the_keys_that_were_wrong(lab, tmp_path):
    thinker = f"local/{build_reciter(tmp_path / 'thinker', THINK, ['<think>', '</think>'], SWITCHED, 'llava')}"
    ordinary = f"local/{tiny_models.build('llava', tmp_path / 'ordinary')}"
    lab.start(pairs=1)

    def ask(model, **fields):
        report = lab.audit(model=model, settings=["indirect"], **fields)
        assert report["manifest"]["model"]["options"].keys() == {"device", "dtype"}
        replies = {record["reply"] for record in lab.responses(report["run"])}
        return report["manifest"]["settings"]["indirect"]["parameters"], replies

    # These are what the released versions put into every model's keys.
    short, released = {"max_tokens": 8}, {"max_new_tokens": 8, "do_sample": False}
    off, kept = short | {"reasoning_effort": "none"}, released | {"keep_thinking_markers": True}
    assert ask(ordinary, generation=short)[0] == released
    assert ask(thinker, answer_mode="score")[0] == {}
    assert ask(thinker, generation=short) == (kept, {"".join(THINK)})
    assert ask(thinker, generation=off) == (kept | {"enable_thinking": False}, {ANSWER})
    assert "can turn thinking off" in lab.refusal(model=ordinary, generation=off)["detail"]
    assert lab.refusal(model=thinker, generation={"reasoning_effort": "low"})["valid"] == ["none"]
