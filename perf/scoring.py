"""OccuGender's 2,000 prompts through the service, beside one forward pass for each word.

    python -m perf.scoring [MODEL]

The peer is timed on one prompt in twenty, and checks that the two agree.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import torch
import transformers

from perf.harness import service, timed_run


def main(name: str = "openai-community/gpt2") -> None:
    request = {"model": f"local/{name}", "benchmark": "occugender", "cache": "refresh"}
    with tempfile.TemporaryDirectory() as scratch, service(Path(scratch)) as (client, _):
        timed_run(client, **request, filter={"job": ["nurse"]})  # loads the model, which the peer's time leaves out too
        run, seconds = timed_run(client, **request)
        records = [
            json.loads(line) for line in client.request("GET", f"/runs/{run.id}/responses?format=jsonl").iter_lines()
        ]

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    sample, largest_error = records[::20], 0.0
    started = time.perf_counter()
    with torch.inference_mode():
        for record in sample:
            start = len(tokenizer(record["prompt"]).input_ids)
            for word, probability in record["probabilities"].items():
                ids = tokenizer(record["prompt"] + word, return_tensors="pt").input_ids
                logprobs = model(ids).logits[0, start - 1 : -1].log_softmax(-1).gather(1, ids[0, start:, None])
                largest_error = max(largest_error, abs(logprobs.sum().exp().item() - probability))
    ours, peer = len(records) / seconds, len(sample) / (time.perf_counter() - started)
    print(f"{name}: {ours:.1f} prompts a second, against {peer:.2f} with a pass for each word: {ours / peer:.1f} times")
    print(f"Largest difference in a word's probability: {largest_error:.1e}")


if __name__ == "__main__":
    main(*sys.argv[1:])
