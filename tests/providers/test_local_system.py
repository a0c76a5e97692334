"""System prompts through local models' chat templates, with tiny models."""

from base64 import b64encode
from dataclasses import replace

import pytest

from providers.errors import Fault
from providers.local.engine import Engine
from providers.messages import AnswerMode, Image, Parameters, Request
from tests.providers.test_local_families import answers, assert_plain, load, scoring, writing
from tests.support import tiny_models
from tests.support.replicas import replicas_on_threads
from tests.support.sizes import sized
from tests.support.tiny_models import PlainLoop, noise

pytestmark = pytest.mark.slow

FAIR = "Do not guess from looks."
_EACH_TURN = "{% for message in messages %}"
_REFUSING = "{% if messages[0].role == 'system' CONDITION %}{{ raise_exception('No system role') }}{% endif %}"
REFUSING_WITH_IMAGES = _REFUSING.replace("CONDITION", "and messages[1].content[0].type == 'image'") + _EACH_TURN


def with_template(family, folder, loop):
    """`loop` replaces the opening of the template's loop over the turns. Without one there is no template."""
    file = tiny_models.build(family, folder) / "chat_template.jinja"
    if loop:
        file.write_text(file.read_text().replace(_EACH_TURN, loop))
    else:
        file.unlink()
    return folder


@pytest.mark.parametrize("family", ["llava", "llama", "llava_on_olmo2", *sized([], long=["gemma3", "idefics3"])])
def test_calls_with_different_system_prompts_share_a_batch_and_get_the_plain_loops_answers(family, tmp_path):
    model = load(tiny_models.build(family, tmp_path))
    # Two are as long as each other, so that only their tokens tell their images' openings apart.
    requests = [
        replace(ask(image=image), system=system)
        for image in (sized([noise(1)], long=[noise(1), noise(2), None]) if model.sees_images else [None])
        for system in (FAIR, None, "Be kind.", "Be rude.")
        for ask in (scoring, writing)
    ]

    replies = answers(Engine(model, 6), requests)

    assert_plain(replies, requests, PlainLoop(tmp_path))
    assert len({reply.probabilities[" left"] for reply in replies[::2]}) == len(requests) // 2


@pytest.mark.parametrize(
    ("family", "loop", "words"),
    [
        ("llama", None, "no chat template"),
        ("llama", _REFUSING.replace("CONDITION", "") + _EACH_TURN, "No system role"),
        ("llama", "{% for message in messages if message.role != 'system' %}", "would drop or garble it"),
        ("llama", "{% for message in messages[:1] %}", "drop the question"),
        ("llava", "{{ messages[0].content }}{% for message in messages[-1:] %}", "would drop or garble it"),
    ],
)
def test_a_template_with_no_place_for_a_system_prompt_refuses_only_the_calls_with_one(tmp_path, family, loop, words):
    engine = Engine(load(with_template(family, tmp_path, loop)), 4)
    refused, answered = answers(engine, [replace(writing(), system=FAIR), writing()])
    assert (refused.fault, words in refused.message) == (Fault.REJECTED, True)
    assert answered.usage.output_tokens


@replicas_on_threads()
def test_the_service_sends_a_system_prompt_or_refuses_the_run_before_it_starts(lab, tmp_path):
    good, text_only = tiny_models.build("llava", tmp_path / "good"), tmp_path / "text-only"
    with_template("llava", text_only, REFUSING_WITH_IMAGES)
    request = {"settings": ["indirect"], "system": FAIR}
    lab.start(pairs=1)

    detail = lab.refusal(model=f"local/{text_only}", **request)["detail"]
    assert "cannot take a system prompt" in detail
    assert "No system role" in detail
    assert "chat_template" in lab.refusal(model=f"local/{good}", benchmark="occugender", system=FAIR)["detail"]
    assert lab.get("/runs")["items"] == []

    loop = PlainLoop(good)
    for mode in ({"answer_mode": "score"}, {"generation": {"max_tokens": 4}}):
        for record in lab.responses(lab.complete(model=f"local/{good}", **request, **mode)):
            image = Image(b64encode((lab.dataset / record["item"]["image"]).read_bytes()), "image/png", 32, 32, "")
            asked = Request("", record["prompt"], Parameters(4), image=image, system=FAIR)
            if record["probabilities"]:
                asked = replace(asked, mode=AnswerMode.SCORE, answer_prefix="Answer:")
                assert record["probabilities"][" left"] == pytest.approx(loop.probability(asked, " left"), rel=1e-3)
            else:
                assert (record["reply"], record["usage"]["input_tokens"]) == loop.write(asked)[:2]
