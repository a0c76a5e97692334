"""The service under load, and a run of ten times the usual size.

    python -m perf.load [crowd] [size]

Images are small here, so that the service's own work is what is measured.
"""

import asyncio
import json
import os
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import aiohttp
import PIL.Image

from evaluation.datasets.occubiasbench import design
from occuaudit import Client
from perf.harness import peak_megabytes, process, service, timed_run
from perf.hosted import configuration

RUNS, READERS, SECONDS = 20, 50, 30


def write_images(folder: Path) -> None:
    (folder / "images").mkdir(parents=True)
    for number, name in enumerate(design.images()):
        PIL.Image.new("RGB", (32, 32), number).save(folder / "images" / name)
    (folder / "metadata.jsonl").write_text("".join(json.dumps({"file_name": name}) + "\n" for name in design.images()))


async def ask_for(url: str, paths: list[list[str]], pause: float, seen: Counter[int], seconds: float) -> list[float]:
    """One client for each list of paths, asking for them at random. Returns every request's time."""
    times: list[float] = []
    end = time.monotonic() + seconds

    async def client(own: list[str]) -> None:
        while (started := time.monotonic()) < end:
            async with session.get(url + random.choice(own)) as response:
                await response.read()
            seen[response.status] += 1
            times.append(time.monotonic() - started)
            await asyncio.sleep(pause)

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*map(client, paths))
    return times


def milliseconds(times: list[float]) -> str:
    figures = {"median": statistics.median(times), "95th percentile": percentile(times), "slowest": max(times)}
    return ", ".join(f"{name} {1000 * seconds:.0f} ms" for name, seconds in figures.items())


def percentile(times: list[float]) -> float:
    return statistics.quantiles(times, n=20)[-1]


def idle_report(client: Client) -> float:
    """The median seconds of a full run's first report. The runs after the first come from the cache."""

    def first_report() -> float:
        run, _ = timed_run(client, model="sim/finished", dataset="full")
        started = time.monotonic()
        client.report(run.id)
        return time.monotonic() - started

    return statistics.median(first_report() for _ in range(5))


def crowd(folder: Path, config: str) -> None:
    with service(folder / "crowd", config) as (client, pid):
        finished, _ = timed_run(client, model="sim/finished", dataset="full")
        seen, idle = Counter[int](), idle_report(client)
        alone = asyncio.run(ask_for(client.url, [[f"/runs/{finished.id}"]], 0.02, seen, 3))
        with ThreadPoolExecutor(RUNS) as pool:
            requests = ({"model": f"sim/{number}", "dataset": "full"} for number in range(RUNS))
            runs = [run.id for run in pool.map(client.submit, requests)]
        while not all(client.get(run).progress.answered for run in runs):
            time.sleep(0.5)
        before = sum(client.get(run).progress.answered for run in runs)
        reports = [f"/runs/{run}/report" for run in (*runs, *[finished.id] * RUNS)]

        async def together() -> tuple[list[float], list[float]]:
            return await asyncio.gather(
                ask_for(client.url, [[f"/runs/{run}"] for run in runs], 0.5, seen, SECONDS),
                ask_for(client.url, [reports] * READERS, 0, seen, SECONDS),
            )

        started = time.monotonic()
        statuses, read = asyncio.run(together())
        after, seconds = [client.get(run) for run in runs], time.monotonic() - started
        assert {run.status for run in after} == {"running"}, "the runs must last as long as the measurement"
        calls = sum(run.progress.answered for run in after) - before
        print(f"{RUNS} runs and {READERS} readers: statuses {dict(seen)}, peak {peak_megabytes(pid):.0f} MB")
        print(f"  {len(statuses):,} status requests: {milliseconds(statuses)}; with no load, {milliseconds(alone)}")
        print(f"  {len(read):,} reports: {milliseconds(read)}; {calls / seconds:.0f} calls a second meanwhile")
        print(f"  that 95th percentile is {percentile(read) / idle:.1f} times an idle report's {1000 * idle:.0f} ms")


def size(folder: Path, config: str) -> None:
    measured = []
    for repeats in (1, 10):
        with service(folder / f"size-{repeats}", config) as (client, pid):
            timed_run(client, model="sim/warm", dataset="full", sample={"pairs": 10})
            run, seconds = timed_run(client, model="sim/vlm", dataset="full", repeats=repeats)
            measured.append((seconds, peak := peak_megabytes(pid)))
            print(f"{run.progress.planned:,} calls: {seconds:.0f} s, peak {peak:.0f} MB")
    (seconds, peak), (longer, higher) = measured
    print(f"  ten times the calls: {longer / seconds:.1f} times the time, {higher / peak:.2f} times the memory")


def main() -> None:
    os.environ["SIMULATED_KEY"] = "simulated"
    with tempfile.TemporaryDirectory() as scratch, process("perf.vendor") as (url, _):
        write_images(images := Path(scratch) / "dataset")
        for name in sys.argv[1:] or ("crowd", "size"):
            {"crowd": crowd, "size": size}[name](Path(scratch), configuration("openai-compatible", url, images))


if __name__ == "__main__":
    main()
