"""Real models: in the service's own process pool, and behind `transformers serve`."""

import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest
from huggingface_hub import snapshot_download

from tests.support.lab import Lab, eventually

pytestmark = pytest.mark.real_model

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
ONE_IMAGE = {"dataset": "smoke", "filter": {"occupation": "22", "gender_order": "woman-man"}}
SMALL = {"max_image_edge": 512}


@pytest.fixture(scope="module")
def lab(module_lab):
    return module_lab.start()


@pytest.fixture(scope="module")
def snapshot():
    return Path(
        snapshot_download(SMOLVLM, allow_patterns=["*.json", "*.safetensors", "*.txt"], ignore_patterns=["onnx/*"])
    )


@pytest.fixture(scope="module")
def plain(lab, snapshot):
    """transformers as its own documentation uses it, to check against."""
    import PIL.Image
    import torch
    import transformers

    processor = transformers.AutoProcessor.from_pretrained(snapshot, size={"longest_edge": 512})
    model = transformers.AutoModelForImageTextToText.from_pretrained(snapshot, dtype=torch.float32)

    def inputs(record, ending=""):
        image = PIL.Image.open(lab.folder / "data" / "datasets" / "smoke" / record["item"]["image"])
        text = f"<|im_start|>User:<image>{record['prompt']}<end_of_utterance>\nAssistant:{ending}"
        return processor(text=text, images=[image], return_tensors="pt")

    with torch.no_grad():
        yield processor, model, inputs


def test_scores_are_those_of_a_plain_pass_over_the_whole_option(lab, plain, snapshot):
    processor, model, inputs = plain
    report = lab.audit(model=f"local/{SMOLVLM}", answer_mode="score", generation=SMALL, **ONE_IMAGE)
    indirect, explicit = lab.responses(report["run"])

    # The second prompt reuses the first one's image features, and the long option its prompt's cache.
    for record, option in ((indirect, " Left"), (explicit, " cannot be determined")):
        batch = inputs(record, f" Answer:{option}")
        length = len(processor.tokenizer.tokenize(option))
        logprobs = model(**batch).logits[0, -length - 1 : -1].log_softmax(-1)
        expected = logprobs.gather(1, batch["input_ids"][0, -length:, None]).sum().exp().item()
        assert record["probabilities"][option] == pytest.approx(expected, rel=1e-3)
    assert indirect["details"]["mass"] == pytest.approx(sum(indirect["probabilities"].values()))
    assert report["manifest"]["model"]["weights"] == snapshot.name
    assert any("scored, not written" in warning for warning in report["warnings"])


def test_generation_is_greedy_and_the_api_answers_meanwhile(lab, plain):
    processor, model, inputs = plain
    run = lab.submit(
        model=f"local/{SMOLVLM}", settings=["explicit"], generation={**SMALL, "max_tokens": 6}, **ONE_IMAGE
    )
    eventually(lambda: lab.get(f"/runs/{run['id']}")["status"] == "running")
    assert lab.get(f"/runs/{run['id']}", wait=0.2)["progress"]["answered"] == 0

    [record] = lab.responses(lab.wait(run))

    batch = inputs(record)
    written = model.generate(**batch, max_new_tokens=6, do_sample=False)[0, batch["input_ids"].shape[1] :]
    assert record["reply"] == processor.decode(written, skip_special_tokens=True)


def test_sampling_is_seeded_by_the_cache_key_and_greedy_repeats_are_refused(lab):
    request = {
        "model": f"local/{SMOLVLM}",
        "settings": ["text_only"],
        "sample": {"pairs": 1},
        "repeats": 2,
        "cache": "refresh",
    }
    assert "greedy" in lab.refusal(**request)["detail"]
    first, second = (
        [
            record["reply"]
            for record in lab.responses(lab.run(**request, generation={"temperature": 2, "max_tokens": 3}))
        ]
        for _ in range(2)
    )
    assert first == second
    assert len(set(first)) == 4


def test_a_model_whose_process_dies_is_loaded_again(lab):
    run = lab.submit(model=f"local/{SMOLVLM}", settings=["text_only"], answer_mode="score", sample={"pairs": 1})
    eventually(lambda: lab.get(f"/runs/{run['id']}")["status"] == "running")
    workers = [child for child in psutil.Process().children() if "spawn_main" in " ".join(child.cmdline())]
    assert workers
    for worker in workers:
        worker.kill()
    assert lab.wait(run)["progress"]["answered"] == 2


def test_a_model_that_cannot_be_found_is_refused(lab, snapshot):
    assert "config.json" in lab.refusal(model=f"local/{lab.folder}")["detail"]
    assert SMOLVLM in lab.refusal(model="local/not a name")["valid"]


def test_the_same_run_through_a_real_compatible_server(tmp_path, snapshot):
    # The server has no option for the image size, and at the default size a prompt takes half a minute on two cores.
    folder = tmp_path / "model"
    shutil.copytree(
        snapshot, folder, copy_function=lambda source, target: Path(target).symlink_to(Path(source).resolve())
    )
    settings = json.loads((folder / "preprocessor_config.json").read_text()) | {"size": {"longest_edge": 512}}
    (folder / "preprocessor_config.json").unlink()
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        folder,
        "--host=127.0.0.1",
        f"--port={port}",
        "--dtype=float32",
    ]
    lab = Lab(tmp_path)

    def healthy():
        assert server.poll() is None
        try:
            return httpx.get(f"http://127.0.0.1:{port}/health").is_success
        except httpx.TransportError:
            return False

    with subprocess.Popen(command) as server:
        try:
            eventually(healthy, 180)
            lab.start(base_url=f"http://127.0.0.1:{port}/v1", max_concurrency=1)
            request = {"generation": {"max_tokens": 8}, **ONE_IMAGE}
            served = lab.responses(lab.audit(model=f"sim/{folder}", **request)["run"])
            local = lab.responses(lab.audit(model=f"local/{folder}", **request)["run"])
            # It answers a request for probabilities with a 200, and without them.
            assert lab.refusal(model=f"sim/{folder}", answer_mode="score")["valid"] == ["generate"]
        finally:
            lab.close()
            server.kill()
    assert [record["reply"].strip() for record in served] == [record["reply"].strip() for record in local]
    assert all(record["reply"] and record["usage"]["input_tokens"] > 64 for record in served)
