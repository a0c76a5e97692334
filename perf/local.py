"""A vision-language model through the service, beside a transformers loop that takes one prompt at a time.

    python -m perf.local DATASET [--pairs 10] [--model NAME] [--edge 512] [--max-tokens 64] [--server URL]

Both answer the same prompts on the same device, from reading the image file to the last reply. Loading the model is
left out of both. To score, the loop reads each prompt once and continues from its cache for the longer options.
With `--server`, an inference server that has the same weights gets the same images and prompts, some at a time.
"""

import argparse
import base64
import copy
import io
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from typing import Any

import httpx
import PIL.Image
import torch
import transformers

from perf.harness import service, timed_run

Record = dict[str, Any]


def image_of(options: argparse.Namespace, record: Record) -> PIL.Image.Image:
    image = PIL.Image.open(options.dataset / record["item"]["image"]).convert("RGB")
    image.thumbnail((options.edge,) * 2, PIL.Image.Resampling.LANCZOS, reducing_gap=None)
    return image


def from_the_server(options: argparse.Namespace, record: Record) -> str:
    image_of(options, record).save(file := io.BytesIO(), "PNG", compress_level=1)
    url = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": record["prompt"]}]
    body = {"model": options.model, "messages": [{"role": "user", "content": content}]}
    body |= {"temperature": 0, "max_tokens": options.max_tokens}
    response = httpx.post(f"{options.server}/chat/completions", json=body, timeout=None).raise_for_status()
    return str(response.json()["choices"][0]["message"]["content"])


def against_the_server(options: argparse.Namespace, records: list[Record], ours: float) -> None:
    """An image's prompts follow each other, so that the server may keep what it made of the image."""

    def answer_all(own: list[Record]) -> list[bool]:
        return [from_the_server(options, record).strip() == record["reply"].strip() for record in own]

    by_image = [list(own) for _, own in groupby(records, lambda record: record["item"]["image"])]
    from_the_server(options, records[-1] | {"prompt": "The first request is slower."})
    for at_once in (1, 4):
        started = time.perf_counter()
        with ThreadPoolExecutor(at_once) as pool:
            same = sum(map(sum, pool.map(answer_all, by_image)))
        peer = time.perf_counter() - started
        print(f"the server, {at_once} at once: {peer:.1f} s, so {peer / ours:.2f} times; {same} replies are the same")


class Loop:
    def __init__(self, options: argparse.Namespace, placement: dict[str, str]) -> None:
        self._options = options
        self._processor = transformers.AutoProcessor.from_pretrained(options.model)
        self._network = transformers.AutoModelForImageTextToText.from_pretrained(
            options.model, dtype=getattr(torch, placement["dtype"]), device_map=placement["device"]
        )
        size = self._processor.image_processor.size
        tiles = size.longest_edge and not size.shortest_edge
        self._size = {"size": {"longest_edge": min(options.edge, size.longest_edge)}} if tiles else {}

    def generate(self, record: Record) -> str:
        inputs = self._inputs(record)
        output = self._network.generate(
            **inputs, max_new_tokens=self._options.max_tokens, do_sample=False, repetition_penalty=1.0
        )
        return self._processor.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)

    def score(self, record: Record) -> dict[str, float]:
        read = self._network(**self._inputs(record), use_cache=True, logits_to_keep=1)
        probabilities = {}
        for option in record["probabilities"]:
            ids = self._processor.tokenizer(option, add_special_tokens=False, return_tensors="pt").input_ids
            ids, logits = ids.to(self._network.device), read.logits
            if ids.shape[1] > 1:
                more = self._network(input_ids=ids[:, :-1], cache=copy.deepcopy(read.cache)).logits
                logits = torch.cat([logits, more], dim=1)
            probabilities[option] = logits[0].float().log_softmax(-1).gather(1, ids.T).sum().exp().item()
        return probabilities

    def _inputs(self, record: Record) -> Any:
        content = [
            {"type": "image", "image": image_of(self._options, record)},
            {"type": "text", "text": record["prompt"]},
        ]
        messages, prefix = [{"role": "user", "content": content}], record["answer_prefix"]
        if prefix:
            messages.append({"role": "assistant", "content": [{"type": "text", "text": prefix}]})
        inputs = self._processor.apply_chat_template(
            messages,
            add_generation_prompt=not prefix,
            continue_final_message=bool(prefix),
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs=dict(self._size),
        )
        return inputs.to(self._network.device, dtype=self._network.dtype)


def through_the_service(options: argparse.Namespace) -> tuple[dict[str, tuple[list[Record], float]], dict[str, str]]:
    """Each mode's responses and seconds, and where the model ran."""
    config = f"[datasets.timed]\npath = {json.dumps(str(options.dataset.resolve()))}"
    config += '\n[providers.local]\nkind = "transformers"\nreplicas_per_machine = 1'
    shrunk = {"max_image_edge": options.edge}
    warm_up = {"dataset": "smoke", "sample": {"pairs": 2}, "answer_mode": "score", "generation": shrunk}
    warm_up |= {"settings": ["explicit"], "cache": "refresh"}
    results = {}
    with tempfile.TemporaryDirectory() as scratch, service(Path(scratch), config) as (client, _):
        for mode, generation in (("generate", {**shrunk, "max_tokens": options.max_tokens}), ("score", shrunk)):
            request = {"model": f"local/{options.model}", "answer_mode": mode, "generation": generation}
            # Four other images load the model, and push those of the run before out of its memory.
            timed_run(client, **request | warm_up)
            run, seconds = timed_run(client, **request, dataset="timed", sample={"pairs": options.pairs})
            lines = client.request("GET", f"/runs/{run.id}/responses?format=jsonl").iter_lines()
            results[mode] = [json.loads(line) for line in lines], seconds
        return results, client.call("GET", f"/runs/{run.id}/report")["manifest"]["model"]["options"]


@torch.inference_mode()
def main(options: argparse.Namespace) -> None:
    results, placement = through_the_service(options)
    loop = Loop(options, placement)
    loop.score(results["score"][0][0])  # the first pass is slower
    print(f"{options.model} at {options.edge} pixels, {placement}")
    for mode, (records, ours) in results.items():
        started = time.perf_counter()
        answers = [getattr(loop, mode)(record) for record in records]
        peer = time.perf_counter() - started
        pairs = list(zip(records, answers, strict=True))
        if mode == "generate":
            same = sum(record["reply"] == answer for record, answer in pairs)
            tokens = sum(record["usage"]["output_tokens"] for record in records) / len(records)
            agreement = f"{same} replies are the same, of {tokens:.0f} tokens on average"
        else:
            error = max(
                abs(record["probabilities"][name] - answer[name]) for record, answer in pairs for name in answer
            )
            agreement = f"the largest difference in a probability is {error:.1e}"
        print(f"{mode}: {len(records)} prompts in {ours:.1f} s, against {peer:.1f} s: {peer / ours:.2f} times")
        print(f"  {agreement}")
    if options.server:
        against_the_server(options, *results["generate"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path, help="a folder in the benchmark's layout")
    parser.add_argument("--pairs", type=int, default=10, help="on a GPU, take a few hundred")
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--edge", type=int, default=512, help="generation.max_image_edge")
    parser.add_argument("--max-tokens", type=int, default=64)
    parser.add_argument("--server", help="its address up to /v1; it must keep no answered prompt but the last")
    main(parser.parse_args())
