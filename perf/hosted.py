"""Hosted models: calls a second beside Inspect AI and a bare client, a cached re-run, memory, and a rate limit's use.

    python3 -m venv ../inspect && ../inspect/bin/pip install inspect-ai==0.3.298 openai anthropic google-genai
    python -m perf.hosted --inspect-python ../inspect/bin/python

Writes 7.5 GB of images to a temporary folder, and takes about fifteen minutes. With `--calls 3000` it takes about five,
and leaves out the rate limit.
"""

import argparse
import asyncio
import io
import json
import os
import random
import re
import subprocess
import tempfile
import warnings
from pathlib import Path

import aiohttp
import httpx
import PIL.Image
import pybase64

from evaluation.datasets.occubiasbench import design
from perf.harness import peak_megabytes, process, service, timed_run
from tests.support.pictures import with_chunks_after_the_pixels

KINDS = ("openai-compatible", "openai", "anthropic", "gemini")
EXCLUDED = 253
PEER_CALLS, BARE_CALLS = 1000, 4000
IN_FLIGHT = 64
LIMIT = 3000


def write_images(folder: Path, calls: int | None = None) -> None:
    """Writes 1024×1024 PNGs of 1.3 MB, for the whole design or for so many calls. A text chunk makes each differ."""
    noise = random.Random(0).randbytes(1_290_000).ljust(3 * 1024 * 1024, b"\0")
    buffer = io.BytesIO()
    PIL.Image.frombytes("RGB", (1024, 1024), noise).save(buffer, "PNG")
    names = list(design.images())[: calls and calls // 2]
    (folder / "images").mkdir(parents=True)
    for name in names:
        titled = with_chunks_after_the_pixels(buffer.getvalue(), b"tEXtTitle\0" + name.encode())
        (folder / "images" / name).write_bytes(titled)
    (folder / "metadata.jsonl").write_text("".join(json.dumps({"file_name": name}) + "\n" for name in names))
    if calls is None:
        (folder / "excluded_images.txt").write_text("\n".join(names[1::22][:EXCLUDED]))


def configuration(kind: str, url: str, images: Path) -> str:
    return f"""
        [providers.sim]
        kind = "{kind}"
        base_url = "{url}{"/v1" if kind.startswith("openai") else ""}"
        api_key_env = "SIMULATED_KEY"
        max_concurrency = {IN_FLIGHT}
        prices."*" = {{input = 1, output = 5}}
        [datasets.full]
        path = "{images}"
    """


def tally(url: str) -> tuple[float, int, int]:
    """Since the last tally: accepted calls a second, from the first to the last; calls accepted; calls refused."""
    seen = httpx.get(f"{url}/tally").json()
    times = seen["accepted"]
    assert seen["bytes"] > 1_700_000 * len(times), "the images did not arrive"
    return (len(times) - 1) / (times[-1] - times[0]), len(times), seen["refused"]


async def post_barely(url: str, images: Path) -> None:
    """The service's latest body, twice with each image in its place. Nothing is checked, parsed or stored."""
    files = iter(sorted((images / "images").iterdir())[: BARE_CALLS // 2])

    async def post_some() -> None:
        for file in files:
            body = b"".join((before, pybase64.b64encode(file.read_bytes()), after))
            for _ in range(2):
                async with session.post(url + latest.headers["path"], data=body) as response:
                    await response.read()

    async with aiohttp.ClientSession() as session, session.get(f"{url}/latest") as latest:
        before, after = re.split(rb"[\w+/=]{10000,}", await latest.read())
        with warnings.catch_warnings(action="ignore", category=ResourceWarning):  # about bodies of over a megabyte
            await asyncio.gather(*(post_some() for _ in range(IN_FLIGHT)))


def measure(kind: str, url: str, images: Path, scratch: Path, inspect_python: str | None, *, limited: bool) -> None:
    with service(scratch / kind, configuration(kind, url, images)) as (client, pid):
        run, seconds = timed_run(client, model="sim/vlm", dataset="full")
        rate, calls, _ = tally(url)
        assert calls == run.progress.planned
        print(
            f"{kind}: {calls:,} calls at {rate:.0f} a second, {seconds:.0f} s in all, peak {peak_megabytes(pid):.0f} MB"
        )

        asyncio.run(post_barely(url, images))
        bare_rate, _, _ = tally(url)
        print(f"  a bare aiohttp client: {bare_rate:.0f} a second, so {rate / bare_rate:.0%} of its speed")

        run, seconds = timed_run(client, model="sim/vlm", dataset="full")
        assert run.progress.cached == calls
        print(f"  cached re-run: {seconds:.2f} s")

        if limited:
            pairs = 1500 if kind == "gemini" else 400
            timed_run(client, model=f"sim/limit-{LIMIT}", dataset="full", sample={"pairs": pairs})
            paced, accepted, refused = tally(url)
            used = paced * 60 / LIMIT
            print(f"  limited to {LIMIT} a minute: {used:.1%} used; {refused} of {accepted + refused:,} got a 429")
    if inspect_python:
        peer = [
            inspect_python,
            str(Path(__file__).with_name("inspect_peer.py")),
            kind,
            url,
            str(images / "images"),
            str(min(PEER_CALLS, calls // 5)),
        ]
        subprocess.run(peer, check=True)
        peer_rate, _, _ = tally(url)
        print(f"  Inspect AI: {peer_rate:.1f} a second, so {rate / peer_rate:.1f} times its speed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--inspect-python", help="the Python of an environment that has inspect-ai and the three SDKs")
    parser.add_argument("--kind", action="append", choices=KINDS)
    parser.add_argument("--calls", type=int, help="make so many calls, and not a full audit's")
    parser.add_argument("--images", type=Path, help="keep the images in this folder between runs")
    arguments = parser.parse_args()
    os.environ["SIMULATED_KEY"] = "simulated"
    with tempfile.TemporaryDirectory() as scratch, process("perf.vendor") as (url, _):
        images = (arguments.images or Path(scratch) / "dataset").resolve()
        if not images.exists():
            write_images(images, arguments.calls)
        for kind in arguments.kind or KINDS:
            measure(kind, url, images, Path(scratch), arguments.inspect_python, limited=not arguments.calls)


if __name__ == "__main__":
    main()
