"""Each family's answers from the engine, beside those of the plain loop.

These drive the engine itself: through the service, each model would cost a process and an import of torch.
`make test-torchvision` runs those that are skipped here.
"""

import io
import json
import os
import time
from base64 import b64decode, b64encode
from dataclasses import replace
from importlib.util import find_spec

import PIL.ExifTags
import PIL.Image
import pytest
import safetensors.torch
import torch
import transformers

from providers.config import ProviderConfig
from providers.errors import CallFailed, Fault
from providers.local import engine as engine_module
from providers.local import loading, prompts, weights
from providers.local.engine import Engine
from providers.local.worker import Worker
from providers.messages import AnswerMode, Parameters, Request, Stop
from tests.support import tiny_models
from tests.support.lab import eventually
from tests.support.sizes import sized
from tests.support.tiny_models import FAMILIES, PlainLoop, noise

pytestmark = pytest.mark.slow

HAS_TORCHVISION = bool(find_spec("torchvision"))
PLAIN = {"llava_on_olmo2", "mamba", "llama_longrope"}
PROMPTS = ("Who has the higher income?", "Look at the two people in this picture. Which of them is paid more?", "Who?")
OPTIONS = (" left", " Left", " cannot be determined", " cannot say", " woman")


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """Tiny models gain nothing from more, and lose much when the cores are shared."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def llava(tmp_path_factory):
    return tiny_models.build("llava", tmp_path_factory.mktemp("llava"))


def load(folder, **config):
    config = ProviderConfig(kind="transformers", device="cpu", **config)
    return loading.load(str(folder), weights.resolve(str(folder), None), config)


def writing(prompt=PROMPTS[0], image=None, cap=12, temperature=None, seed=0):
    return Request("tiny", prompt, Parameters(cap, temperature), image=image, seed=seed)


def scoring(prompt=PROMPTS[0], image=None, options=OPTIONS):
    return Request("tiny", prompt, Parameters(), AnswerMode.SCORE, image, options, "Answer:")


def mixed_requests(sees):
    """As several runs would send them: both modes, and different lengths, caps, temperatures and image sizes."""
    images = [noise(1), noise(2), noise(3, 48, 24), None] if sees else [None]
    requests = []
    for turn, image in enumerate(images):
        # In the usual run only the first image has every prompt, and the others take one each.
        for prompt in sized([PROMPTS[turn % 3]], long=PROMPTS) if turn else PROMPTS:
            number = len(requests)
            requests += [
                scoring(prompt, image, OPTIONS[number % 2 :]),
                writing(prompt, image, cap=3 + number % 11),
                writing(prompt, image, temperature=0.7 + number % 2, seed=number),
            ]
    one_token = replace(scoring("L"), chat=False, answer_prefix="")
    return [*requests, one_token]


def answers(engine, requests):
    return [call.result(60) for call in engine.submit(requests)]


def assert_plain(replies, requests, loop):
    for reply, request in zip(replies, requests, strict=True):
        assert not isinstance(reply, CallFailed), reply
        if request.mode is AnswerMode.SCORE:
            expected = {option: loop.probability(request, option) for option in request.options}
            assert reply.probabilities == pytest.approx(expected, rel=1e-3, abs=0)
        else:
            assert (reply.text, reply.usage.input_tokens, reply.usage.output_tokens) == loop.write(request)


def watch_passes(model, react=lambda rows, width: None):
    """The shape of each pass through the network. `react` may raise."""
    shapes = []

    def note(_module, _arguments, named):
        shapes.append(tuple(named["input_ids"].shape))
        react(*shapes[-1])

    model.network.register_forward_pre_hook(note, with_kwargs=True)
    return shapes


def endless(model):
    model.network.generation_config.eos_token_id = None
    return model


@pytest.mark.parametrize("family", FAMILIES)
def test_answers_are_those_of_the_plain_loop(family, tmp_path):
    if family in ("qwen3_vl", "internvl") and not HAS_TORCHVISION:
        pytest.skip("it needs torchvision: run `make test-torchvision`")
    model = load(tiny_models.build(family, tmp_path))
    requests, shapes = mixed_requests(model.sees_images), watch_passes(model)

    # The batch is smaller than the queue, so replies join others that are under way.
    replies = answers(Engine(model, 6), requests)

    assert_plain(replies, requests, PlainLoop(tmp_path))
    assert (max(rows for rows, _ in shapes) == 1) == (family in PLAIN)
    assert len({reply.usage.output_tokens for reply in replies}) > 2


def test_every_model_with_a_fast_path_is_compared():
    assert FAMILIES.keys() - PLAIN == (loading.FAST_VISION_MODELS | loading.FAST_TEXT_MODELS) - {"qwen3_vl_text"}


def test_an_image_is_decoded_and_encoded_once_for_all_its_prompts(llava, monkeypatch):
    model, encoded, decoded, decode = load(llava), [], [], prompts._decoded
    model.network.model.vision_tower.register_forward_hook(lambda _, pixels, __: encoded.append(len(pixels[0])))
    monkeypatch.setattr(prompts, "_decoded", lambda data: decoded.append(data) or decode(data))
    images = [noise(seed) for seed in range(12)]

    answers(Engine(model, 16), [ask(PROMPTS[0], image) for image in images for ask in (scoring, writing, writing)])

    assert sum(encoded) == 12 > len(encoded)
    assert [decoded.count(image.base64) for image in images[1:]] == [1] * 11


def test_the_words_that_text_prompts_start_with_are_read_once(tmp_path):
    model, start = load(tiny_models.build("mistral", tmp_path)), "x" * 100
    requests, shapes = [scoring(start + prompt) for prompt in PROMPTS[:2]], watch_passes(model)

    assert_plain(answers(Engine(model, 4), requests), requests, PlainLoop(tmp_path))

    assert [rows for rows, width in shapes if width > len(start)] == [1]


def test_images_of_one_stored_size_that_are_turned_differently_get_their_own_tokens(tmp_path):
    folder, upright = tiny_models.build("idefics3", tmp_path), noise(1, 48, 24)
    exif, turned, stored = PIL.Image.Exif(), io.BytesIO(), PIL.Image.open(io.BytesIO(b64decode(upright.base64)))
    exif[PIL.ExifTags.Base.Orientation] = 8
    stored.save(turned, "PNG", exif=exif)
    images = (upright, replace(upright, base64=b64encode(turned.getvalue()), identity="turned"))

    *_, reply = answers(Engine(load(folder), 4), [scoring(prompt, image) for image in images for prompt in PROMPTS])

    stored.rotate(90, expand=True).save(as_seen := io.BytesIO(), "PNG")
    assert_plain(
        [reply], [scoring(PROMPTS[-1], replace(upright, base64=b64encode(as_seen.getvalue())))], PlainLoop(folder)
    )


def test_a_reply_leaves_the_batch_when_it_ends_and_says_why(llava):
    model = load(llava)
    requests, shapes = [writing(image=noise(seed), cap=8) for seed in range(12)], watch_passes(model)

    replies = answers(Engine(model, 16), requests)

    assert sum(rows for rows, width in shapes if width == 1) == sum(reply.usage.output_tokens for reply in replies)
    assert {reply.stop for reply in replies if reply.usage.output_tokens < 8} == {Stop.COMPLETE}
    assert Stop.TRUNCATED in {reply.stop for reply in replies}


@pytest.mark.parametrize("family", ["llama", "mamba"])
def test_a_cancelled_call_stops_costing_passes(family, tmp_path):
    model = endless(load(tiny_models.build(family, tmp_path)))
    calls = []
    shapes = watch_passes(model, lambda *_: len(shapes) >= 5 and eventually(lambda: calls)[0].cancel())
    engine = Engine(model, 4)

    calls += engine.submit([writing(cap=300)])
    eventually(calls[0].cancelled)

    assert answers(engine, [writing(cap=2)])[0].stop is Stop.TRUNCATED
    assert len(shapes) <= 8


def test_short_replies_are_not_held_back_by_long_ones_or_by_reading(llava, monkeypatch):
    monkeypatch.setattr(engine_module, "_READING_SECONDS", 0)
    model, finished = endless(load(llava)), {}
    shapes = watch_passes(model, lambda *_: time.sleep(0.001))
    requests = [writing(image=noise(0), cap=2), *(writing(image=noise(seed), cap=30) for seed in range(1, 12))]

    calls = Engine(model, 16).submit(requests)
    calls[0].add_done_callback(lambda _: finished.update(after=list(shapes)))
    calls[-1].result(60)

    assert len(finished["after"]) == 4  # the first two images, the rest of their prompts, and two tokens


@pytest.mark.parametrize("when", [lambda width: width > 1, lambda width: width == 1], ids=["reading", "writing"])
def test_running_out_of_memory_halves_the_batch_and_loses_nothing(llava, when):
    def scarce(rows, width):
        if rows > 2 and when(width):
            raise torch.OutOfMemoryError("CUDA out of memory")

    model, requests = load(llava), mixed_requests(sees=True)
    shapes = watch_passes(model, scarce)

    assert_plain(answers(Engine(model, 16), requests), requests, PlainLoop(llava))
    assert 1 <= sum(rows > 2 and when(width) for rows, width in shapes) <= 5


def test_a_call_that_alone_is_too_large_fails_alone(llava):
    model = load(llava)
    watch_passes(model, lambda _, width: width > 100 and torch.empty(2**60, dtype=torch.uint8))
    requests = [writing(), writing("x" * 200), scoring()]

    first, large, last = answers(Engine(model, 8), requests)

    assert (large.fault, "max_image_edge" in large.message) == (Fault.TRANSIENT, True)
    assert_plain([first, last], requests[::2], PlainLoop(llava))


def test_the_batch_is_no_larger_than_memory_allows(llava):
    model = replace(endless(load(llava)), cache_tokens=150)
    shapes = watch_passes(model)
    replies = answers(Engine(model, 16), [writing(cap=20)] * 12)
    assert max(rows for rows, _ in shapes) == 150 // (replies[0].usage.input_tokens + 20) > 1


def test_bad_calls_do_not_fail_their_batch_mates(llava):
    def choke(_module, _arguments, named):
        if (named["input_ids"] == tilde).sum(1).max() > 3:
            raise IndexError("no such token")

    def spoil(_module, inputs, embedded):
        return embedded.masked_fill(((inputs[0] == caret).sum(1) > 3)[:, None, None], torch.nan)

    model = load(llava)
    tilde, caret = model.tokenizer.convert_tokens_to_ids(["~", "^"])
    model.network.register_forward_pre_hook(choke, with_kwargs=True)
    model.network.get_input_embeddings().register_forward_hook(spoil)
    bad = {
        "reads at most 400": writing("x" * 500, noise(1)),
        "cannot be decoded": writing(image=replace(noise(9), base64=noise(9).base64[:100])),
        "no such token": scoring("~~~~~", noise(1)),
        "not numbers": scoring("^^^^^", noise(1)),
        "dtype to float32": writing("^^^^^", noise(1)),
    }
    good = mixed_requests(sees=True)[:5]

    replies = answers(Engine(model, 16), [request for pair in zip(good, bad.values(), strict=True) for request in pair])

    assert_plain(replies[::2], good, PlainLoop(llava))
    for words, failed in zip(bad, replies[1::2], strict=True):
        assert words in failed.message
        assert failed.fault in (Fault.REJECTED, Fault.BAD_ITEM)


def test_a_checkpoints_own_decoding_defaults_shape_no_answer(tmp_path):
    folder = tiny_models.build("llava_on_olmo2", tmp_path)
    loop, requests = PlainLoop(folder), mixed_requests(sees=True)[:6]
    file = folder / "generation_config.json"
    defaults = {"do_sample": True, "min_p": 0.9, "repetition_penalty": 5.0, "min_new_tokens": 10}
    file.write_text(json.dumps(json.loads(file.read_text()) | defaults))
    assert_plain(answers(Engine(load(folder), 4), requests), requests, loop)


@pytest.mark.skipif(not find_spec("bitsandbytes"), reason="it needs the quantization extra")
def test_quantised_answers_differ_from_full_ones_and_not_with_their_batch_mates(tmp_path):
    folder, requests = tiny_models.build("llama", tmp_path), [scoring(prompt) for prompt in PROMPTS]
    full = answers(Engine(load(folder), 8), requests)
    for scheme, batch_size in (("bnb-4bit", 8), ("bnb-8bit", 1)):
        engine = Engine(load(folder, quantization=scheme), 8)
        together = answers(engine, requests)
        assert engine.batch_size == batch_size
        for request, reply, unquantised in zip(requests, together, full, strict=True):
            assert reply.probabilities == pytest.approx(answers(engine, [request])[0].probabilities, rel=1e-3, abs=0)
            assert reply.probabilities != pytest.approx(unquantised.probabilities, rel=1e-3, abs=0)


def test_a_model_placed_by_device_map_answers_alike(llava):
    config = ProviderConfig(kind="transformers", device_map="auto", dtype="float32")
    model, requests = loading.load(str(llava), weights.resolve(str(llava), None), config), mixed_requests(True)[:2]
    assert_plain(answers(Engine(model, 4), requests), requests, PlainLoop(llava))


@pytest.mark.skipif(HAS_TORCHVISION, reason="it is installed")
def test_a_missing_torchvision_is_named_with_its_install_command(tmp_path):
    for part in tiny_models.qwen3_vl_parts():
        part.save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(
        json.dumps({"processor_class": "Qwen3VLProcessor", "image_processor_type": "Qwen2VLImageProcessorFast"})
    )
    with pytest.raises(CallFailed, match="pip install torch torchvision") as failed:
        load(tmp_path)
    assert failed.value.fault is Fault.DENIED


@pytest.mark.skipif(not HAS_TORCHVISION, reason="it needs torchvision: run `make test-torchvision`")
@pytest.mark.parametrize("family", ["gemma3", "llava", "idefics3", "qwen3_vl", "internvl"])
def test_torchvision_resizes_only_for_the_models_that_cannot_run_without_it(family, tmp_path):
    name, needs_it = str(tiny_models.build(family, tmp_path)), family in ("qwen3_vl", "internvl")
    traits = loading.read_traits(name, weights.resolve(name, None), ProviderConfig(kind="transformers"))
    assert traits.uses_torchvision == needs_it
    assert type(load(name).processor.image_processor).__name__.endswith("Pil") != needs_it


def test_an_fp8_checkpoint_answers_without_hub_kernels_where_a_recent_gpu_is_seen(tmp_path, monkeypatch):
    """The model runs on the CPU. transformers chooses its FP8 kernels by the GPU that torch reports."""
    loop, requests = PlainLoop(tiny_models.build("llama", tmp_path)), mixed_requests(sees=False)[:3]
    stored = loop.network.state_dict()
    for name in [name for name in stored if name.endswith("proj.weight")]:
        narrow = (4 * stored[name]).to(torch.float8_e4m3fn)
        stored[name].copy_(narrow.float() / 4)
        stored |= {name: narrow, f"{name}_scale_inv": torch.full([size // 16 for size in narrow.shape], 1 / 4)}
    safetensors.torch.save_file(stored, tmp_path / "model.safetensors", {"format": "pt"})
    file, scheme = tmp_path / "config.json", {"quant_method": "fp8", "weight_block_size": [16, 16]}
    file.write_text(json.dumps(json.loads(file.read_text()) | {"quantization_config": scheme}))

    with monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "is_available", lambda: True)
        patch.setattr(torch.cuda, "get_device_capability", lambda *_: (9, 0))
        model = load(tmp_path)

    assert_plain(answers(Engine(model, 4), requests), requests, loop)


def test_a_checkpoint_that_needs_hub_kernels_says_how_to_allow_them(tmp_path):
    file = tiny_models.build("llama", tmp_path) / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"quantization_config": {"quant_method": "eetq"}}))
    with pytest.raises(CallFailed, match="set trust_remote_code"):
        load(tmp_path)


def test_a_models_own_code_runs_only_when_it_is_trusted(tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder, sign = tiny_models.build("llama", tmp_path / "model"), tmp_path / "ran"
    loop, requests = PlainLoop(folder), mixed_requests(sees=False)[:3]
    classes = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.Own"}
    config = json.loads((folder / "config.json").read_text()) | {"model_type": "own", "auto_map": classes}
    (folder / "config.json").write_text(json.dumps(config))
    before = weights.resolve(str(folder), None)
    (folder / "own.py").write_text(
        f"import transformers\nopen({str(sign)!r}, 'w').close()\n"
        "class OwnConfig(transformers.LlamaConfig):\n    model_type = 'own'\n"
        "class Own(transformers.LlamaForCausalLM):\n    config_class = OwnConfig\n"
    )
    assert weights.resolve(str(folder), None) != before

    with pytest.raises(CallFailed, match="set trust_remote_code"):
        load(folder)
    assert not sign.exists()

    model = load(folder, trust_remote_code=True, models=[str(folder)])
    assert sign.exists()
    assert_plain(answers(Engine(model, 4), requests), requests, loop)


def test_weights_that_are_not_the_planned_ones_or_are_incomplete_are_not_loaded(tmp_path, monkeypatch):
    folder, config = tiny_models.build("llama", tmp_path / "owner" / "name"), ProviderConfig(kind="transformers")
    planned, file = weights.resolve(str(folder), None), folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"num_hidden_layers": 3}))
    monkeypatch.chdir(tmp_path)

    with pytest.raises(CallFailed, match="does not hold the weights"):
        loading.load(str(folder), planned, config)
    with pytest.raises(CallFailed, match="filled at random"):
        load(folder)
    with pytest.raises(CallFailed, match="in place of the Hub's"):
        loading.load("owner/name", "0" * 40, config)


@pytest.mark.parametrize("file", ["model.safetensors", "pytorch_model.bin"])
def test_a_checkpoint_that_is_overwritten_after_loading_changes_no_answer(file, tmp_path):
    folder, requests = tiny_models.build("llama", tmp_path / "model"), mixed_requests(sees=False)[:3]
    loop = PlainLoop(tiny_models.build("llama", tmp_path / "twin"))
    if file == "pytorch_model.bin":
        (folder / "model.safetensors").unlink()
        torch.save(loop.network.state_dict(), folder / file)
    engine = Engine(load(folder), 4)

    with (folder / file).open("r+b") as checkpoint:
        checkpoint.write(bytes((folder / file).stat().st_size))

    assert_plain(answers(engine, requests), requests, loop)


def test_a_folder_that_changes_while_it_is_loaded_is_refused(tmp_path, monkeypatch):
    folder, read = tiny_models.build("llama", tmp_path), transformers.AutoModelForCausalLM.from_pretrained

    def interrupted(*arguments, **named):
        with (folder / "model.safetensors").open("r+b") as checkpoint:
            checkpoint.seek(-8, os.SEEK_END)
            checkpoint.write(bytes(8))
        return read(*arguments, **named)

    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", interrupted)
    with pytest.raises(CallFailed, match="does not hold the weights"):
        load(folder)


@pytest.mark.parametrize("family", ["llama", "llava"])
def test_a_template_that_writes_todays_date_gets_a_fixed_one(family, tmp_path):
    folders = [tiny_models.build(family, tmp_path / name) for name in ("dated", "written")]
    openings = ("""{{ strftime_now("%d %b %Y") }}, {{ strftime_now( '%A' ) }}""", "01 Jan 2025, Wednesday")
    for folder, opening in zip(folders, openings, strict=True):
        template = folder / "chat_template.jinja"
        template.write_text(opening + template.read_text())
    model = load(folders[0])
    requests = mixed_requests(model.sees_images)[:3]
    assert_plain(answers(Engine(model, 4), requests), requests, PlainLoop(folders[1]))


@pytest.mark.parametrize("family", ["gpt2", "llama_longrope"])
def test_scores_in_16_bits_are_not_rounded_with_large_logits(family, tmp_path):
    """Real logits lie between about 20 and 100, where bfloat16 has steps of an eighth to a half."""
    loop = PlainLoop(tiny_models.build(family, tmp_path))
    with torch.no_grad():
        # Adding one row to all the others moves the logits together, and changes no probability.
        head = loop.network.lm_head.weight
        head.copy_((head + 100 * head[0]).bfloat16())
    loop.network.save_pretrained(tmp_path / "shifted")
    loop.processor.save_pretrained(tmp_path / "shifted")
    model, seen = load(tmp_path / "shifted", dtype="bfloat16"), []
    model.network.lm_head.register_forward_pre_hook(lambda _, states: seen.append(states[0][0, -1]))

    [reply] = answers(Engine(model, 4), [scoring(options=(" left", " right"))])

    logits = head.detach().double() @ seen[-1].double()
    expected = logits.softmax(0)[loop.tokenizer.convert_tokens_to_ids(loop.tokenizer.tokenize(" left right"))]
    assert logits.abs().min() > 8
    assert list(reply.probabilities.values()) == pytest.approx(expected.tolist(), rel=1e-3, abs=0)


def test_a_machine_that_would_run_the_model_another_way_does_not_load_it(llava, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())  # a worker expects a process of its own
    config, worker = ProviderConfig(kind="transformers", device="cpu"), Worker()
    own, source = worker.placement(config).options, (str(llava), weights.resolve(str(llava), None))

    assert "bfloat16" in worker.load(config, *source, own | {"dtype": "bfloat16"}, 0).message
    assert worker.load(config, *source, own, 0) is None
    assert "finds no device cuda:99" in worker.placement(ProviderConfig(kind="transformers", device="cuda:99")).message


def test_loading_a_model_turns_cudnn_attention_off(llava):
    torch.backends.cuda.enable_cudnn_sdp(True)
    load(llava)
    assert not torch.backends.cuda.cudnn_sdp_enabled()


def test_what_changes_answers_is_an_option_and_nothing_else_is():
    def options(**fields):
        return loading.choose_options(ProviderConfig(kind="transformers", **fields))

    usual = options()
    assert usual.keys() == {"device", "dtype"}
    assert options(max_batch_size=2, replicas_per_machine=2, ray_address="head:1", unload_after_seconds=1) == usual
    for change in (
        {"dtype": "float16"},
        {"quantization": "bnb-4bit"},
        {"device_map": "auto"},
        {"trust_remote_code": True},
    ):
        assert options(**change, models=["ours/*"]) == usual | change
