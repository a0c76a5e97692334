"""A full audit as batches: memory, time and cost, beside the same audit live.

    python -m perf.batches

Writes 7.5 GB of images to a temporary folder, and takes about fifteen minutes.
"""

import argparse
import os
import tempfile
from pathlib import Path

import httpx

from perf.harness import peak_megabytes, process, service, timed_run
from perf.hosted import configuration, write_images

KINDS = ("openai", "anthropic", "gemini")


def measure(kind: str, url: str, images: Path, scratch: Path, *, batch: bool) -> tuple[float, float, float]:
    config = configuration(kind, url, images).replace("max_concurrency", "batch_poll_seconds = 0.2\nmax_concurrency")
    with service(scratch / f"{kind}-{batch}", config) as (client, pid):
        run, seconds = timed_run(client, model="sim/vlm", dataset="full", batch=batch)
        seen, peak = httpx.get(f"{url}/tally").json(), peak_megabytes(pid)
    way = f"{seen['batches']} batches" if batch else "live"
    print(
        f"{kind}, {way}: {run.progress.answered:,} calls, "
        f"{seen['bytes'] / 1e9:.1f} GB, {seconds:.0f} s, peak {peak:.0f} MB, ${run.cost_usd:.2f}",
        flush=True,
    )
    return seconds, peak, run.cost_usd or 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kind", action="append", choices=KINDS)
    parser.add_argument("--images", type=Path, help="keep the images in this folder between runs")
    arguments = parser.parse_args()
    os.environ["SIMULATED_KEY"] = "simulated"
    with tempfile.TemporaryDirectory() as scratch, process("perf.batch_vendor") as (url, _):
        images = (arguments.images or Path(scratch) / "dataset").resolve()
        if not images.exists():
            write_images(images)
        for kind in arguments.kind or KINDS:
            batched, live = (measure(kind, url, images, Path(scratch), batch=batch) for batch in (True, False))
            ratios = (own / other for own, other in zip(batched, live, strict=True))
            print("  against live: {:.2f} of the time, {:.2f} of the memory, {:.3f} of the cost".format(*ratios))


if __name__ == "__main__":
    main()
