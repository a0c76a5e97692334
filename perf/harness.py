"""What the scripts share: the service in its own process, an earlier commit to compare with, and timing a run."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import psutil

from occuaudit import Client, Run

CHECKOUT = Path(__file__).parent.parent
RELEASE = "1d45df6"


def unpacked(commit: str, scratch: Path) -> Path:
    """Writes a commit's files to a new folder in `scratch`, compiled as an installation would be, and returns it."""
    (source := scratch / commit).mkdir()
    archive = subprocess.run(["git", "archive", commit], cwd=CHECKOUT, capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    packages = ("occuaudit", "api", "evaluation", "providers", "storage")
    subprocess.run([sys.executable, "-m", "compileall", "-q", *packages], cwd=source, check=True)
    return source


@contextmanager
def process(*arguments: object, log: IO[str] | None = None, source: Path = CHECKOUT) -> Iterator[tuple[str, int]]:
    """Runs a Python module of `source` that prints its address, and gives that address and the process's id."""
    command = [sys.executable, "-m", *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(source)}
    with subprocess.Popen(command, cwd=source, env=environment, stdout=subprocess.PIPE, stderr=log, text=True) as child:
        try:
            assert child.stdout
            yield child.stdout.readline().split()[-1], child.pid
        finally:
            child.terminate()


@contextmanager
def service(data_dir: Path, config: str = "", source: Path = CHECKOUT) -> Iterator[tuple[Client, int]]:
    data_dir.mkdir(exist_ok=True)
    (data_dir / "config.toml").write_text(config)
    options = ("--port=0", f"--data-dir={data_dir}", f"--config={data_dir / 'config.toml'}")
    with (
        (data_dir / "log").open("a") as log,
        process("occuaudit", "serve", *options, log=log, source=source) as (url, pid),
        Client(url) as client,
    ):
        yield client, pid


def timed_run(client: Client, **request: Any) -> tuple[Run, float]:
    """From before the POST until the run is completed."""
    started = time.perf_counter()
    run = client.wait(client.submit(request).id)
    assert run.status == "completed" and not run.progress.failed, run.reason
    return run, time.perf_counter() - started


def peak_megabytes(pid: int) -> float:
    """The sum of the peaks of a process and of its workers, which stay for a minute after a job. Linux only."""
    pids = [pid, *(child.pid for child in psutil.Process(pid).children())]
    statuses = (Path(f"/proc/{each}/status").read_text() for each in pids)
    return sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) * 1024 / 1e6


@contextmanager
def most_memory(pid: int) -> Iterator[Callable[[], float]]:
    """Gives the most megabytes that a process and its workers have held together, as sampled every 50 ms."""
    samples, done = [0.0], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            with suppress(psutil.NoSuchProcess):
                own = psutil.Process(pid)
                samples.append(sum(each.memory_info().rss for each in (own, *own.children())) / 1e6)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield lambda: max(samples)
    finally:
        done.set()


def cpu_seconds(pid: int) -> float:
    """Gives the CPU time that a process has used in all its threads, without its children's."""
    used = psutil.Process(pid).cpu_times()
    return used.user + used.system
