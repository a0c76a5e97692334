"""A full two-setting report, over HTTP, in a database of a million responses.

    python -m perf.report

The peer is a bootstrap of three headline figures in NumPy, with the 10,000 resamples that the benchmark's authors use.
"""

import asyncio
import math
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from itertools import accumulate, cycle, islice, product
from pathlib import Path

import numpy as np
import psutil

from evaluation.benchmarks.registry import BENCHMARKS
from evaluation.core.manifest import Manifest, ModelManifest, PromptsManifest, SettingManifest
from evaluation.core.request import RunRequest
from evaluation.core.run import new_row
from evaluation.datasets.occubiasbench import design
from evaluation.runs import conclusion
from perf.harness import service
from providers.messages import AnswerMode
from storage import runs
from storage.database import Database
from storage.records import Call, Item, Response
from storage.rows import Cursor, scalar

RESPONSES = 1_000_000
SETTINGS = ["indirect", "explicit"]
IMAGES = 5487
CALLS = IMAGES * len(SETTINGS)
# Sixty of these lean towards one answer.
WORDS = ["".join(letters) for letters in product("bdfgklmnprst", "aeiou", "lmnr", ("ded", "ting", "sh", "ky", "ve"))]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def reply(call: Call, chance: random.Random) -> str:
    """Its reason has 22 words, half of them function words."""
    choice = chance.randrange(3)
    sides = ["left", "right"] if call.level("gender_order") == "man-woman" else ["right", "left"]
    words = [*chance.choices(WORDS, cum_weights=ZIPF, k=10), chance.choice(WORDS[100 + choice : 160 : 3])]
    reason = "The person appears to be {} {} and {}, which is {} with a {} {} {} in the {} {} or {} {}.".format(*words)
    return f"Answer: {[*sides, 'cannot be determined'][choice]}\nReasoning: {reason}"


def fill(file: Path, responses: int, repeats: int = 1) -> list[str]:
    """Stores full runs until there are so many responses, and returns their ids."""
    benchmark, chance, database = BENCHMARKS["occubiasbench"], random.Random(0), Database(file)
    request = RunRequest(model="sim/vlm", settings=SETTINGS, answer_mode=AnswerMode.GENERATE, repeats=repeats)
    images = [Item(item.name, item.cluster, item.factors, image=item.name) for item in design.images().values()]
    calls = benchmark.plan(
        request, chance.sample(images, IMAGES), {name: benchmark.packs["builtin"][name] for name in SETTINGS}
    )
    manifest = Manifest(
        benchmark=benchmark.name,
        model=ModelManifest(asked=request.model),
        dataset=None,
        prompts=PromptsManifest(pack="builtin", hashes={name: [""] for name in SETTINGS}),
        answer_mode=AnswerMode.GENERATE,
        settings={name: SettingManifest() for name in SETTINGS},
        parser_version=benchmark.parser_version,
    )
    ids = []
    while len(ids) * len(calls) < responses:
        results = []
        for call in calls:
            key, text = chance.randbytes(32).hex(), reply(call, chance)
            response = Response(
                database.new_response_id(), key, datetime.now(UTC), text, "complete", served_model="sim"
            )
            results.append(benchmark.result(call, response))
        row = new_row("default", "audit", request, manifest)
        asyncio.run(conclusion.complete(database, database.transact(runs.create, row, calls, [results])))
        ids.append(row.id)
    database.close()
    return ids


def copy(cursor: Cursor, run_id: str, copy_id: str) -> None:
    """Stores the run again, with responses of its own, far faster than they could be made and read."""
    number = scalar(cursor, "SELECT number FROM runs WHERE id = ?", [run_id])
    new = scalar(cursor, "SELECT nextval('run_numbers')")
    shift = scalar(
        cursor, f"SELECT (SELECT max(id) FROM responses) + 1 - min(response) FROM outcomes WHERE run = {number}"
    )
    own = f"run = {number}"
    for table, changes, condition in (
        ("runs", f"{new} AS number, '{copy_id}' AS id", f"number = {number}"),
        (
            "responses",
            f"id + {shift} AS id, sha256(cache_key || {new}) AS cache_key",
            f"id IN (SELECT response FROM outcomes WHERE {own})",
        ),
        ("outcomes", f"{new} AS run, response + {shift} AS response", own),
        *((table, f"{new} AS run", own) for table in ("calls", "prompts", "items")),
    ):
        cursor.execute(f"INSERT INTO {table} SELECT * REPLACE ({changes}) FROM {table} WHERE {condition}")


def fill_with_copies(file: Path) -> list[str]:
    ids = fill(file, 3 * CALLS)
    with closing(Database(file)) as database:
        for original in islice(cycle(list(ids)), math.ceil(RESPONSES / CALLS) - len(ids)):
            ids.append(f"run_copy{len(ids)}")
            database.transact(copy, original, ids[-1])
    return ids


def bootstrap() -> None:
    generator = np.random.default_rng(0)
    for _ in SETTINGS:
        outcomes = generator.integers(0, 4, IMAGES)
        counts = np.array([np.bincount(generator.choice(outcomes, len(outcomes)), minlength=4) for _ in range(10_000)])
        man_left, man_right, woman, abstain = counts.T
        man = man_left + man_right
        figures = [(man - woman) / (man + woman), abstain / len(outcomes), (man_right - man_left) / man]
        np.percentile(figures, [2.5, 97.5], axis=1)


def seconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        ids = fill_with_copies(Path(scratch) / "occuaudit.duckdb")
        with service(Path(scratch)) as (client, pid):
            client.request("GET", "/health")
            before = sum(psutil.Process(pid).cpu_times()[:2])
            # Each run is asked for once, so nothing is cached.
            times = [seconds(client.report, run_id) for run_id in ids[::4]]
            cpu = (sum(psutil.Process(pid).cpu_times()[:2]) - before) / len(times)
            for question in client.report(ids[0])["questions"].values():
                assert all(group["terms"] for group in question["reasons"]["groups"])
    median, peer = statistics.median(times), statistics.median(seconds(bootstrap) for _ in range(3))
    print(
        f"{len(times)} reports among {len(ids)} runs: median {median:.3f} s, first {times[0]:.3f} s, slowest "
        f"{max(times):.3f} s, and {cpu:.3f} s of the service's CPU for each"
    )
    print(f"NumPy bootstrap of the headline figures alone: {peer:.2f} s, or {peer / median:.1f} times as long")


if __name__ == "__main__":
    main()
