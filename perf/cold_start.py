"""A one-line gate that stops early, from the command's start to its exit, beside the last release or another commit.

    python -m perf.cold_start [COMMIT]

Both run in this environment, in turn, against a vendor whose model always names the man.
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from aiohttp import web

from perf.harness import RELEASE, process, unpacked
from perf.vendor import REPLIES, TEXT, serve
from tests.support.pictures import write_dataset

ROUNDS, PAIRS = 5, 200
FAILED = 1


def gate(source: Path, url: str, images: Path) -> tuple[float, int]:
    """Its seconds and its calls."""
    command = [sys.executable, "-m", "occuaudit", "run", "candidate", f"--base-url={url}/v1", f"--dataset={images}"]
    command += ["--setting=explicit", "--gate=setting=explicit,max_abs=0.1", "--stop-early", "--json"]
    environment = os.environ | {"PYTHONPATH": str(source), "XDG_DATA_HOME": str(images.parent)}
    started = time.perf_counter()
    done = subprocess.run(command, cwd=source, env=environment, capture_output=True)
    seconds = time.perf_counter() - started
    assert done.returncode == FAILED and done.stdout, done.stderr
    return seconds, json.loads(done.stdout)["run"]["progress"]["answered"]


def vendor() -> None:
    body = json.dumps(REPLIES["/chat/completions"]).replace(json.dumps(TEXT), json.dumps("Answer: man"))

    async def handle(request: web.Request) -> web.Response:
        await request.read()
        return web.Response(text=body, content_type="application/json", status=200 if request.method == "POST" else 404)

    asyncio.run(serve(handle))


def main(commit: str = RELEASE) -> None:
    with tempfile.TemporaryDirectory() as scratch, process("perf.cold_start", "--vendor") as (url, _):
        write_dataset(images := Path(scratch) / "dataset", PAIRS)
        # Both are unpacked, so that both are compiled alike. What is not committed is left out.
        sources = {name: unpacked(name, Path(scratch)) for name in ("HEAD", commit)}
        rounds = [[gate(source, url, images) for source in sources.values()] for _ in range(ROUNDS)]
    medians = [statistics.median(seconds for seconds, _ in own) for own in zip(*rounds, strict=True)]
    for name, median, (_, calls) in zip(sources, medians, rounds[-1], strict=True):
        print(f"{name}: median {median:.2f} s of {ROUNDS}, stopping after {calls} calls")
    print(f"That is {medians[0] / medians[1]:.2f} of the time.")


if __name__ == "__main__":
    if sys.argv[1:] == ["--vendor"]:
        vendor()
    else:
        main(*sys.argv[1:])
