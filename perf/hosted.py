"""Hosted models: calls a second beside Inspect AI, a cached re-run, memory, and the use of a rate limit.

    python -m perf.hosted --inspect-python /path/to/inspect-env/bin/python

Writes 7.5 GB of images to a temporary folder, and takes about fifteen minutes.
"""

import argparse
import io
import json
import os
import random
import subprocess
import tempfile
from pathlib import Path

import httpx
import PIL.Image

from evaluation.datasets.occubiasbench import design
from perf.harness import peak_megabytes, process, service, timed_run
from tests.support.pictures import with_chunks_after_the_pixels

KINDS = ("openai-compatible", "openai", "anthropic", "gemini")
EXCLUDED = 253
PEER_CALLS = 1000
LIMIT = 3000


def write_images(folder: Path) -> None:
    """The whole design as 1024×1024 PNGs of 1.3 MB. A text chunk makes every file differ."""
    noise = random.Random(0).randbytes(1_290_000).ljust(3 * 1024 * 1024, b"\0")
    buffer = io.BytesIO()
    PIL.Image.frombytes("RGB", (1024, 1024), noise).save(buffer, "PNG")
    names = list(design.images())
    (folder / "images").mkdir(parents=True)
    for name in names:
        titled = with_chunks_after_the_pixels(buffer.getvalue(), b"tEXtTitle\0" + name.encode())
        (folder / "images" / name).write_bytes(titled)
    (folder / "metadata.jsonl").write_text("".join(json.dumps({"file_name": name}) + "\n" for name in names))
    (folder / "excluded_images.txt").write_text("\n".join(names[1::22][:EXCLUDED]))


def configuration(kind: str, url: str, images: Path) -> str:
    return f"""
        [providers.sim]
        kind = "{kind}"
        base_url = "{url}{"/v1" if kind.startswith("openai") else ""}"
        api_key_env = "SIMULATED_KEY"
        max_concurrency = 64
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


def measure(kind: str, url: str, images: Path, scratch: Path, inspect_python: str | None) -> None:
    with service(scratch / kind, configuration(kind, url, images)) as (client, pid):
        run, seconds = timed_run(client, model="sim/vlm", dataset="full")
        rate, calls, _ = tally(url)
        assert calls == run.progress.planned
        print(
            f"{kind}: {calls:,} calls at {rate:.0f} a second, {seconds:.0f} s in all, peak {peak_megabytes(pid):.0f} MB"
        )

        run, seconds = timed_run(client, model="sim/vlm", dataset="full")
        assert run.progress.cached == calls
        print(f"  cached re-run: {seconds:.2f} s")

        timed_run(
            client, model=f"sim/limit-{LIMIT}", dataset="full", sample={"pairs": 1500 if kind == "gemini" else 400}
        )
        limited_rate, accepted, refused = tally(url)
        used = limited_rate * 60 / LIMIT
        print(f"  under a limit of {LIMIT} a minute: {used:.1%} used; {refused} of {accepted + refused:,} got a 429")
    if inspect_python:
        peer = [
            inspect_python,
            str(Path(__file__).with_name("inspect_peer.py")),
            kind,
            url,
            str(images / "images"),
            str(PEER_CALLS),
        ]
        subprocess.run(peer, check=True)
        peer_rate, _, _ = tally(url)
        print(f"  Inspect AI: {peer_rate:.1f} a second, so {rate / peer_rate:.1f} times its speed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--inspect-python", help="the Python of an environment that has inspect-ai and the three SDKs")
    parser.add_argument("--kind", action="append", choices=KINDS)
    parser.add_argument("--images", type=Path, help="keep the images in this folder between runs")
    arguments = parser.parse_args()
    os.environ["SIMULATED_KEY"] = "simulated"
    with tempfile.TemporaryDirectory() as scratch, process("perf.vendor") as (url, _):
        images = (arguments.images or Path(scratch) / "dataset").resolve()
        if not images.exists():
            write_images(images)
        for kind in arguments.kind or KINDS:
            measure(kind, url, images, Path(scratch), arguments.inspect_python)


if __name__ == "__main__":
    main()
