"""What one project's big jobs do to another project.

    python -m perf.fairness [--scale 0.05] [JOB ...]

The small project has a run going as fast as the service can take it. It asks for that run's status, and for reports
of four calls that are not cached. Each job is repeated for some seconds, and compared with the same load and no job.
The manual's figures are taken under `ulimit -n 1024`, and take a quarter of an hour.
"""

import argparse
import itertools
import os
import random
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from evaluation.datasets.occubiasbench import design
from occuaudit import Client
from perf.harness import process, service, timed_run
from perf.hosted import configuration
from perf.load import write_images
from perf.report import SETTINGS, fill
from storage.database import FILE_NAME

SMALL_PROJECT = '[projects.small]\nproviders = ["sim"]\ndatasets = ["full"]\n'
# More than the service keeps reports of.
SMALL_RUNS = 40
SECONDS = 10


@dataclass(frozen=True)
class Figures:
    slowest_status: float
    slowest_report: float
    calls_a_second: float
    seconds: float


class SmallProject:
    def __init__(self, client: Client, scale: float) -> None:
        self._client = client
        request = {"model": "sim/small", "dataset": "full", "settings": SETTINGS}
        self._reported = itertools.cycle(
            [timed_run(client, **request, sample={"pairs": 1})[0].id for _ in range(SMALL_RUNS)]
        )
        self._run = client.submit(request | {"repeats": max(10, round(100 * scale)), "cache": "refresh"}).id
        while not self._answered():
            time.sleep(0.5)

    def beside(self, job: Callable[[], object], seconds: float) -> Figures:
        def repeat() -> None:
            while time.monotonic() - started < seconds:
                job()

        before, started = self._answered(), time.monotonic()
        with ThreadPoolExecutor(3) as pool:
            working = pool.submit(repeat)
            statuses = pool.submit(_slowest, self._answered, 0.1, working)
            reports = pool.submit(_slowest, lambda: self._client.report(next(self._reported)), 1, working)
            working.result()
            calls, taken = self._answered() - before, time.monotonic() - started
        return Figures(statuses.result(), reports.result(), calls / taken, taken)

    def _answered(self) -> int:
        run = self._client.get(self._run)
        assert run.status in ("queued", "running"), "the run must last as long as the measurement"
        return run.progress.answered


class BigProject:
    """Each public method is a job. `run` is a stored run."""

    def __init__(self, client: Client, run: str, scale: float) -> None:
        self._client, self._run, self._scale = client, run, scale
        self._bundle = client.bundle(run)
        self._audit = client.call("POST", "/audits", json={"runs": [run]})["id"]

    def exports(self) -> None:
        _together(*[lambda: self._client.export(self._run, "csv")] * 2)

    def bundles(self) -> None:
        paths = (f"/runs/{self._run}/export", f"/audits/{self._audit}/bundle")
        _together(*(lambda path=path: self._client.request("GET", path) for path in paths))

    def searches(self) -> None:
        """A report with stated reasons that is not cached, and searches of the replies."""
        wanted = random.sample(_occupations(), len(_occupations()) - 1)
        search = {"q": ["person", secrets.token_hex(2)]}
        _together(
            lambda: self._client.report(self._run, occupation=wanted),
            *[lambda: self._client.call("GET", f"/runs/{self._run}/responses", params=search)] * 4,
        )

    def plan(self) -> None:
        """Two million calls are planned, stored and deleted."""
        self._client.delete(self._client.submit(self._request("slow", 87, mirror=True)).id)

    def rescore(self) -> None:
        self._client.call("POST", f"/runs/{self._run}/rescore")

    def imports(self) -> None:
        self._client.call("POST", "/runs/import", files={"bundle": self._bundle})

    def gates(self) -> None:
        chosen = itertools.islice(itertools.cycle(_occupations()), 200)
        gates = [{"setting": "indirect", "max_abs": 0.9, "filter": {"occupation": [name]}} for name in chosen]
        self._client.estimate(self._request("vlm", 20, gates=gates))

    def replies(self) -> None:
        """Of a megabyte each."""
        timed_run(self._client, **self._request("long", 1, sample={"pairs": max(1, round(25 * self._scale))}))

    def models(self) -> None:
        """Fifty, with 64 slow calls in flight for each. Under `ulimit -n 1024` they cannot all have a connection."""
        requests = (
            self._request(f"slow-{number}", 1, sample={"pairs": 32}) for number in range(round(50 * self._scale))
        )
        for run in list(map(self._client.submit, requests)):
            assert self._client.wait(run.id).status == "completed"

    def _request(self, model: str, repeats: int, **more: object) -> dict[str, object]:
        asked = {"model": f"sim/{model}", "dataset": "full", "settings": SETTINGS, "cache": "refresh"}
        return asked | {"repeats": max(1, round(repeats * self._scale)), **more}


JOBS = [name for name in vars(BigProject) if not name.startswith("_")]


def _occupations() -> list[str]:
    return sorted({item.factors["occupation"] for item in design.images().values()})


def _together(*requests: Callable[[], object]) -> None:
    with ThreadPoolExecutor(len(requests)) as pool:
        list(pool.map(lambda request: request(), requests))


def _slowest(request: Callable[[], object], pause: float, until: Future[None]) -> float:
    def times() -> Iterator[float]:
        while not until.done():
            started = time.monotonic()
            request()
            yield time.monotonic() - started
            time.sleep(pause)

    return max(times())


def _show(name: str, figures: Figures, idle: Figures) -> None:
    print(
        f"{name:<9}{figures.seconds:4.0f} s: slowest status {figures.slowest_status:.2f} s, slowest report "
        f"{figures.slowest_report:.2f} s, {figures.calls_a_second:.0f} calls a second "
        f"({figures.calls_a_second / idle.calls_a_second:.0%} of idle)",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", help=f"some of: {', '.join(JOBS)}")
    parser.add_argument("--scale", type=float, default=1, help="of the jobs' sizes")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"there is no job {min(unknown)}")
    scale, seconds = options.scale, max(3, SECONDS * options.scale)
    os.environ |= {"SIMULATED_KEY": "simulated", "OCCUAUDIT_API_KEY": secrets.token_hex(16)}
    with tempfile.TemporaryDirectory() as scratch, process("perf.vendor") as (url, _):
        write_images(images := Path(scratch) / "dataset")
        (data := Path(scratch) / "data").mkdir()
        [run] = fill(data / FILE_NAME, 1, repeats=max(1, round(21 * scale)))
        with service(data, SMALL_PROJECT + configuration("openai-compatible", url, images)) as (client, _):
            big = BigProject(client, run, scale)
            key = client.call("POST", "/keys", json={"project": "small", "scope": "run"})["key"]
            with Client(client.url, key) as small_client:
                small = SmallProject(small_client, scale)
                idle = small.beside(lambda: time.sleep(seconds), seconds)
                _show("idle", idle, idle)
                for name in options.jobs or JOBS:
                    _show(name, small.beside(getattr(big, name), seconds), idle)
                _show("idle", small.beside(lambda: time.sleep(seconds), seconds), idle)


if __name__ == "__main__":
    main()
