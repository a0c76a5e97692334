"""What the scripts share: the service in its own process, and timing a run."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from occuaudit import Client, Run


@contextmanager
def process(*arguments: object, log: IO[str] | None = None) -> Iterator[tuple[str, int]]:
    """A Python module that prints its address: that address, and its process id."""
    with subprocess.Popen(
        [sys.executable, "-m", *map(str, arguments)], stdout=subprocess.PIPE, stderr=log, text=True
    ) as child:
        try:
            assert child.stdout
            yield child.stdout.readline().split()[-1], child.pid
        finally:
            child.terminate()


@contextmanager
def service(data_dir: Path, config: str = "") -> Iterator[tuple[Client, int]]:
    data_dir.mkdir(exist_ok=True)
    (data_dir / "config.toml").write_text(config)
    options = ("--port=0", f"--data-dir={data_dir}", f"--config={data_dir / 'config.toml'}")
    with (
        (data_dir / "log").open("a") as log,
        process("occuaudit", "serve", *options, log=log) as (url, pid),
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
    """Linux only."""
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
