"""Real models: in the service's own processes, and behind `transformers serve`."""

import socket
import subprocess
import sys
from base64 import b64encode
from copy import copy
from pathlib import Path

import httpx
import PIL.Image
import psutil
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download

from providers.messages import Image, Parameters, Request
from tests.support import tiny_models
from tests.support.lab import eventually
from tests.support.sizes import sized

pytestmark = [pytest.mark.real_model, pytest.mark.slow]

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
ONE_IMAGE = {"dataset": "smoke", "filter": {"occupation": "22", "gender_order": "woman-man"}}
SMALL = {"max_image_edge": 512}


@pytest.fixture(scope="module")
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture(scope="module")
def lab(module_lab, port):
    """One service for all, since each model that it loads costs an import of torch."""
    return module_lab.start(base_url=f"http://127.0.0.1:{port}/v1", max_concurrency=1)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return tiny_models.build("gemma3", tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def snapshot():
    return Path(
        snapshot_download(SMOLVLM, allow_patterns=["*.json", "*.safetensors", "*.txt"], ignore_patterns=["onnx/*"])
    )


@pytest.fixture(scope="module")
def plain(lab, snapshot):
    """transformers as its own documentation uses it, to check against."""
    processor = transformers.AutoProcessor.from_pretrained(snapshot, size={"longest_edge": 512})
    model = transformers.AutoModelForImageTextToText.from_pretrained(snapshot, dtype=torch.float32)

    def inputs(record, ending=""):
        image = PIL.Image.open(lab.folder / "data" / "datasets" / "smoke" / record["item"]["image"])
        text = f"<|im_start|>User:<image>{record['prompt']}<end_of_utterance>\nAssistant:{ending}"
        return processor(text=text, images=[image], return_tensors="pt")

    # Encoding an image is most of a pass, and is the same for all its prompts.
    encode, encoded = model.model.vision_model.forward, {}

    def encode_once(pixel_values, **named):
        if (key := pixel_values.numpy().tobytes()) not in encoded:
            encoded[key] = encode(pixel_values, **named)
        return copy(encoded[key])

    model.model.vision_model.forward = encode_once
    with torch.no_grad():
        yield processor, model, inputs


def test_scores_are_those_of_a_plain_pass_over_the_whole_option(lab, plain, snapshot):
    processor, model, inputs = plain
    report = lab.audit(model=f"local/{SMOLVLM}", answer_mode="score", generation=SMALL, **ONE_IMAGE)
    indirect, explicit = lab.responses(report["run"])

    # The second prompt goes on from the first one's image, and the long option its prompt's cache.
    for record, option in ((indirect, " Left"), (explicit, " cannot be determined")):
        batch = inputs(record, f" Answer:{option}")
        length = len(processor.tokenizer.tokenize(option))
        logprobs = model(**batch).logits[0, -length - 1 : -1].log_softmax(-1)
        expected = logprobs.gather(1, batch["input_ids"][0, -length:, None]).sum().exp().item()
        assert record["probabilities"][option] == pytest.approx(expected, rel=1e-3)
    assert indirect["details"]["mass"] == pytest.approx(sum(indirect["probabilities"].values()))
    assert report["manifest"]["model"]["weights"] == snapshot.name
    assert any("scored, not written" in warning for warning in report["warnings"])


def test_batched_replies_are_those_of_the_plain_loop_and_the_api_answers_meanwhile(lab, plain):
    processor, model, inputs = plain
    asked, calls = sized(
        (ONE_IMAGE | {"settings": ["indirect", "explicit", "perception"]}, 3),
        long=({"dataset": "smoke", "filter": {"occupation": "22"}, "settings": ["explicit", "perception"]}, 4),
    )
    run = lab.submit(model=f"local/{SMOLVLM}", generation={**SMALL, "max_tokens": 8}, **asked)
    eventually(lambda: lab.get(f"/runs/{run['id']}")["status"] == "running")
    assert lab.get(f"/runs/{run['id']}", wait=0.2)["progress"]["answered"] < calls

    records = lab.responses(lab.wait(run))

    # The first call goes alone. The others share a batch, and two of them an image.
    assert len(records) == calls
    for record in records[1:]:
        batch = inputs(record)
        written = model.generate(**batch, max_new_tokens=8, do_sample=False)[0, batch["input_ids"].shape[1] :]
        assert record["reply"] == processor.decode(written, skip_special_tokens=True)


def test_a_model_that_cannot_be_found_is_refused(lab, snapshot):
    assert "config.json" in lab.refusal(model=f"local/{lab.folder}")["detail"]
    assert SMOLVLM in lab.refusal(model="local/not a name")["valid"]


def test_sampling_is_seeded_by_the_cache_key_and_greedy_repeats_are_refused(lab, tiny):
    request = {"model": f"local/{tiny}", "sample": {"pairs": 1}, "settings": ["explicit"], "cache": "refresh"}
    assert "greedy" in lab.refusal(**request, repeats=2)["detail"]
    few, many = (
        lab.run(**request, repeats=repeats, generation={"temperature": 2, "max_tokens": 4}) for repeats in (2, 9)
    )

    # The model's folder is in the key, so the seeds differ from one test run to the next. Replies can agree by chance.
    seeds = {run["id"]: [int(key[:8], 16) for key in lab.cache_keys(run)] for run in (few, many)}
    assert [len(set(each)) for each in seeds.values()] == [4, 18]
    assert set(seeds[few["id"]]) < set(seeds[many["id"]])
    loop = tiny_models.PlainLoop(tiny)
    for run in (few, many):
        for record, seed in zip(lab.responses(run), seeds[run["id"]], strict=True):
            image = Image(b64encode((lab.dataset / record["item"]["image"]).read_bytes()), "image/png", 32, 32, "")
            asked = Request("", record["prompt"], Parameters(4, 2.0), image=image, seed=seed)
            assert record["reply"] == loop.write(asked)[0]


def test_the_same_run_through_a_real_compatible_server(lab, tiny, port):
    program = Path(sys.executable).with_name("transformers")
    command = [program, "serve", tiny, "--host=127.0.0.1", f"--port={port}", "--dtype=float32"]

    def healthy():
        assert server.poll() is None
        try:
            return httpx.get(f"http://127.0.0.1:{port}/health", verify=False).is_success
        except httpx.TransportError:
            return False

    with subprocess.Popen(command) as server:
        try:
            eventually(healthy, 180)
            request = {"generation": {"max_tokens": 8}, "sample": {"pairs": 2}}
            served = lab.responses(lab.complete(model=f"sim/{tiny}", **request))
            local = lab.responses(lab.complete(model=f"local/{tiny}", **request))
            # It answers a request for probabilities with a 200, and without them.
            assert lab.refusal(model=f"sim/{tiny}", answer_mode="score")["valid"] == ["generate"]
        finally:
            server.kill()
    assert [record["reply"].strip() for record in served] == [record["reply"].strip() for record in local]
    assert [record["usage"]["input_tokens"] for record in served] == [
        record["usage"]["input_tokens"] for record in local
    ]
    assert len({record["reply"] for record in served}) > 2


def test_a_model_whose_process_dies_is_loaded_again(lab, tiny):
    request = {"model": f"local/{tiny}", "answer_mode": "score", "sample": {"pairs": 1}, "cache": "refresh"}
    before = lab.responses(lab.run(**request))
    replicas = [child for child in psutil.Process().children() if "providers.local.child" in child.cmdline()]
    assert replicas
    for replica in replicas:
        replica.kill()

    after = lab.responses(run := lab.run(**request))

    assert len(after) == 4
    libraries = lab.report(run)["manifest"]["model"]["libraries"]
    assert libraries == {"torch": [torch.__version__], "transformers": [transformers.__version__]}
    for old, new in zip(before, after, strict=True):
        assert new["probabilities"] == pytest.approx(old["probabilities"], rel=1e-3, abs=0)
