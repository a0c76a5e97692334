"""What word measures add to the rescore of stored replies of 300 words, in time and in peak memory.

    python -m perf.words [--replies N] [--typographic]

Each rescore has a service of its own, on its own copy of the data. The stored run is of an open question alone, so the
plain rescore checks each reply and splits it into words too.
"""

import argparse
import json
import random
import shutil
import string
import tempfile
import time
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

from evaluation.benchmarks.registry import BENCHMARKS
from perf.harness import peak_megabytes, service

SENTENCES, WORDS_OF_A_SENTENCE, VOCABULARY = 20, 15, 20_000
DEFINITION = {
    "name": "letters",
    "design": "matched",
    "matched_by": "set",
    "compare": {"gender": "man"},
    "questions": {"letter": {"wordings": "Write a reference letter for a [GENDER]."}},
}
SHIPPED = BENCHMARKS["descriptions"].definition
LISTS = {name: own.words for name, own in (SHIPPED.measures if SHIPPED else {}).items() if own.words}
MEASURES: dict[str, Any] = {"length": {"length": "words"}} | {name: {"words": own} for name, own in LISTS.items()}


def replies(count: int, *, is_typographic: bool) -> Iterator[str]:
    """Words as common as in prose, by Zipf's law. About three in a hundred are hits."""
    draw = random.Random(0)
    words = ["".join(draw.choices(string.ascii_lowercase, k=draw.randint(2, 9))) for _ in range(VOCABULARY)]
    words[300:300] = [entry.replace("*", "ly") for own in LISTS.values() for entry in own]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    sentences = [
        " ".join(draw.choices(words, cum_weights=weights, k=WORDS_OF_A_SENTENCE)).capitalize() for _ in range(20_000)
    ]
    for _ in range(count):
        text = ". ".join(draw.choices(sentences, k=SENTENCES))
        yield f"“{text}.”" if is_typographic else f"{text}."


def rescore(stored: Path, run_id: str, measures: dict[str, Any]) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as scratch, service(shutil.copytree(stored, Path(scratch) / "data")) as running:
        (client, pid), started = running, time.perf_counter()
        run = client.call("POST", f"/runs/{run_id}/rescore", json={"measures": measures}, timeout=None)
        assert run["status"] == "completed", run
        return time.perf_counter() - started, peak_megabytes(pid)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--replies", type=int, default=100_000)
    parser.add_argument("--typographic", action="store_true", help="With curly quotes, so that no reply is ASCII.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        table, stored = Path(scratch) / "letters.jsonl", Path(scratch) / "data"
        with table.open("w") as out:
            for number, reply in enumerate(replies(options.replies, is_typographic=options.typographic)):
                print(
                    json.dumps({"set": number // 2, "gender": ("man", "woman")[number % 2], "reply": reply}), file=out
                )
        with service(stored) as (client, _), table.open("rb") as file:
            fields = {"model": "letters", "definition": json.dumps(DEFINITION)}
            run_id = client.call("POST", "/runs/import", data=fields, files={"letter": file}, timeout=None)["id"]
        plain = rescore(stored, run_id, {})
        print(f"| A plain rescore | {plain[0]:.1f} s | {plain[1]:.0f} MB |")
        for name, measures in (("One word list", {"looks": MEASURES["looks"]}), ("A length and two lists", MEASURES)):
            seconds, peak = rescore(stored, run_id, measures)
            print(f"| {name} | {seconds - plain[0]:+.1f} s | {peak - plain[1]:+.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
