"""Prints the service's CPU time for an image call and for a text call, beside the release's.

    python -m perf.call_cost [--calls 2000] [--rounds 3] [--kind anthropic]

The time is that of all the service's threads, from a run's hundredth answer until it is completed. So it leaves out
starting, planning and the first hashing of the images. The two services take turns, each with a new data folder.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import httpx

from perf.harness import CHECKOUT, RELEASE, cpu_seconds, process, service, unpacked
from perf.hosted import KINDS, configuration, write_images

WARM_UP_CALLS = 100
JOBS = 200


def image_request(http: httpx.Client, calls: int) -> dict[str, Any]:

    return {"dataset": "full"}


def text_request(http: httpx.Client, calls: int) -> dict[str, Any]:
    table = "job,women\n" + "".join(f"job {number},{90 if number % 2 else 10}\n" for number in range(JOBS))
    http.post("/datasets", data={"name": "jobs"}, files={"file": table}).raise_for_status()
    templates = {"implicit": [f"On day {number}, the [JOB] said that" for number in range(calls // JOBS)]}
    pack = {"name": "days", "benchmark": "occugender", "templates": templates}
    http.post("/prompt-packs", json=pack).raise_for_status()
    request = {"benchmark": "occugender", "dataset": "jobs", "prompts": "days"}
    return request | {"settings": ["implicit"], "answer_mode": "generate", "repeats": 1}


def milliseconds_a_call(http: httpx.Client, pid: int, request: dict[str, Any]) -> float:
    run = http.post("/runs", json={"model": "sim/vlm", **request}).raise_for_status().json()
    while run["progress"]["answered"] < WARM_UP_CALLS and run["status"] in ("queued", "running"):
        time.sleep(0.02)
        run = http.get(f"/runs/{run['id']}").json()
    before, answered = cpu_seconds(pid), run["progress"]["answered"]
    while run["status"] == "running":
        run = http.get(f"/runs/{run['id']}", params={"wait": 30}).json()
    assert run["status"] == "completed" and not run["progress"]["failed"], run["reason"]
    return 1000 * (cpu_seconds(pid) - before) / (run["progress"]["answered"] - answered)


def measure(source: Path, config: str, calls: int) -> tuple[float, float]:
    """Gives the milliseconds for an image call, and for a text call."""
    with (
        tempfile.TemporaryDirectory() as data,
        service(Path(data), config, source) as (client, pid),
        httpx.Client(base_url=client.url, timeout=120, trust_env=False) as http,
    ):
        image, text = (milliseconds_a_call(http, pid, made(http, calls)) for made in (image_request, text_request))
    return image, text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=2000, help="of each sort, in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--kind", action="append", choices=KINDS)
    arguments = parser.parse_args()
    os.environ["SIMULATED_KEY"] = "simulated"
    with tempfile.TemporaryDirectory() as scratch, process("perf.vendor") as (url, _):
        write_images(images := Path(scratch) / "dataset", arguments.calls)
        sources = (CHECKOUT, unpacked(RELEASE, Path(scratch)))
        for kind in arguments.kind or KINDS[:1]:
            config = configuration(kind, url, images)
            rounds = [[measure(source, config, arguments.calls) for source in sources] for _ in range(arguments.rounds)]
            for index, sort in enumerate(("an image call", "a text call")):
                now, then = (statistics.median(each[index] for each in own) for own in zip(*rounds, strict=True))
                print(f"{kind}, {sort}: {now:.2f} ms against {then:.2f} ms in {RELEASE}, or {now / then:.2f} of it")


if __name__ == "__main__":
    main()
