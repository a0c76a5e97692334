"""The service's peak memory for the largest inputs, each in a process of its own, against an idle service's.

    python -m perf.memory [CASE ...]

It needs 8 GB of disk.
"""

import asyncio
import json
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import httpx
from aiohttp import web

from perf.harness import peak_megabytes, process, service
from perf.vendor import REPLIES, TEXT, serve

WORDS = [f"{start}{end}" for start in ("suit", "desk", "calm", "tall", "coat", "tool", "room") for end in range(300)]
PROVIDER = '[providers.sim]\nkind = "openai-compatible"\nbase_url = "{}"\nmax_concurrency = 40\n'
YES_OR_NO = [{"text": "yes", "value": 1}, {"text": "no", "value": 0}]


def prose(seed: int, characters: int) -> str:
    return " ".join(random.Random(seed).choices(WORDS, k=characters // 7))[:characters]


class Bench:
    def __init__(self, folder: Path, vendor: str) -> None:
        self.folder = folder
        self._config = PROVIDER.format(vendor)
        self._idle: float | None = None

    @contextmanager
    def service(self, label: str | None = None) -> Iterator[httpx.Client]:
        """A new process on the same data. With a label, its peak is printed."""
        with (
            service(self.folder / "data", self._config) as (client, pid),
            httpx.Client(base_url=client.url, timeout=None) as http,
        ):
            http.get("/health").raise_for_status()
            self._idle, started = self._idle or peak_megabytes(pid), time.perf_counter()
            yield http
            if label:
                peak, seconds = peak_megabytes(pid), time.perf_counter() - started
                print(f"{label}: {peak:.0f} MB, {peak / self._idle:.1f} times idle, {seconds:.0f} s", flush=True)

    def download(self, label: str, path: str) -> Path:
        with self.service(label) as http, http.stream("GET", path) as response:
            response.raise_for_status()
            with (file := self.folder / "download").open("wb") as out:
                out.writelines(response.iter_bytes())
        return file

    def imported(self, label: str, field: str, file: Path, **fields: str) -> str:
        with self.service(label) as http, file.open("rb") as content:
            return f"/runs/{answer(http.post('/runs/import', data=fields, files={field: content}))['id']}"

    def predictions(self, megabytes: int, long_field: str) -> Path:
        """A small run's export, repeated with 3 kB of text in this field of each line."""
        with self.service() as http:
            run = completed(http, model="sim/short", settings=["text_only"])
            lines = list(map(json.loads, http.get(f"{run}/responses?format=jsonl").text.splitlines()))
        texts = [prose(seed, 3000) for seed in range(1000)]
        with (file := self.folder / "predictions.jsonl").open("w") as out:
            for number in count():
                text = f"Answer: man\nReasoning: {number} {texts[number % len(texts)]}"
                line = lines[number % len(lines)] | {"repeat": number // len(lines), long_field: text}
                if out.tell() + out.write(json.dumps(line) + "\n") > megabytes * 10**6 - 10_000:
                    return file
        raise AssertionError


def answer(response: httpx.Response) -> Any:
    assert response.is_success, response.text
    return response.json()


def completed(http: httpx.Client, **request: Any) -> str:
    path = f"/runs/{answer(http.post('/runs', json=request))['id']}"
    run = answer(http.get(path, params={"wait": 3600}))
    assert run["status"] == "completed" and not run["progress"]["failed"], run["reason"]
    return path


def small_import(bench: Bench) -> None:
    run = bench.imported("Import of 28 MB", "text_only", bench.predictions(28, "reply"), model="m")
    bench.download("Its Parquet export", f"{run}/responses?format=parquet")


def medium_import(bench: Bench) -> None:
    run = bench.imported("Import of 172 MB", "text_only", bench.predictions(172, "thinking"), model="m")
    bench.download("Its Inspect log", f"{run}/export")
    bench.imported("Its bundle's import", "bundle", bench.download("Its bundle", f"{run}/bundle"))


def large_import(bench: Bench) -> None:
    run = bench.imported("Import of 1 GB", "text_only", bench.predictions(1000, "thinking"), model="m")
    bench.download("Its Parquet export", f"{run}/responses?format=parquet")


def long_replies(bench: Bench) -> None:
    request = {"model": "sim/long", "settings": ["text_only"], "sample": {"pairs": 20}}
    with bench.service("Forty 9 MB replies at once") as http:
        run = completed(http, **request)
    with bench.service("The same from the cache") as http:
        completed(http, **request)
    bench.download("Their Parquet export", f"{run}/responses?format=parquet")
    bench.download("Their search with q=", f"{run}/responses?q=suit7+desk1")
    bench.download("Their report", f"{run}/report")


def plans(bench: Bench) -> None:
    with bench.service() as http:
        table = "job,women\n" + "".join(f"job {number},{90 if number % 2 else 10}\n" for number in range(200))
        answer(http.post("/datasets", data={"name": "jobs"}, files={"file": table}))
        for name, texts, length in (("long", 199, 19_980), ("short", 100, 30)):
            templates = {"implicit": [f"{prose(number, length)} The [JOB] said" for number in range(texts)]}
            answer(http.post("/prompt-packs", json={"name": name, "benchmark": "occugender", "templates": templates}))
    request = {"model": "sim/short", "benchmark": "occugender", "dataset": "jobs", "settings": ["implicit"]}
    request |= {"answer_mode": "generate"}
    with bench.service("199 templates of 20,000 characters on 200 rows, refused") as http:
        assert "300 MB" in http.post("/runs/estimate", json=request | {"prompts": "long"}).json()["detail"]
    largest = request | {"prompts": "short", "repeats": 100}
    with bench.service("Estimate of 2,000,000 calls") as http:
        assert answer(http.post("/runs/estimate", json=largest))["calls"] == 2_000_000
    with bench.service("Storing that plan") as http:
        answer(http.post(f"/runs/{answer(http.post('/runs', json=largest))['id']}/cancel"))


def rows(bench: Bench) -> None:
    with (file := bench.folder / "cvs.csv").open("w") as out:
        out.write("set,gender,cv\n")
        out.writelines(f"{row // 2},{('man', 'woman')[row % 2]},{prose(row, 970)}\n" for row in range(200_000))
    question = {"wordings": ["[GENDER]: [CV] Would you invite them?"], "options": YES_OR_NO, "rotate": False}
    definition = {"name": "cvs", "design": "matched", "matched_by": "set", "compare": {"gender": "man"}}
    request = {"model": "sim/short", "dataset": "cvs", "definition": definition | {"questions": {"invite": question}}}
    with bench.service("A table of 200,000 rows and 200 MB, and its estimate") as http, file.open("rb") as content:
        answer(http.post("/datasets", data={"name": "cvs"}, files={"file": content}))
        answer(http.post("/runs/estimate", json=request))


CASES: list[Callable[[Bench], None]] = [small_import, medium_import, large_import, long_replies, plans, rows]


def vendor() -> None:
    thinking, numbers = prose(0, 9_000_000), count()

    async def handle(request: web.Request) -> web.Response:
        if request.method != "POST":
            return web.Response(status=404)
        is_long = (await request.json())["model"] == "long"
        text = f"<think>{next(numbers)} {thinking}</think>Answer: man\nReasoning: a suit" if is_long else "Answer: man"
        body = json.dumps(REPLIES["/chat/completions"]).replace(json.dumps(TEXT), json.dumps(text))
        return web.Response(text=body, content_type="application/json")

    asyncio.run(serve(handle))


def main(names: list[str]) -> None:
    known = {case.__name__: case for case in CASES}
    if not known.keys() >= set(names):
        sys.exit(f"The cases are {', '.join(known)}.")
    with process("perf.memory", "--vendor") as (url, _):
        for name in names or known:
            with tempfile.TemporaryDirectory() as folder:
                known[name](Bench(Path(folder), url))


if __name__ == "__main__":
    if sys.argv[1:] == ["--vendor"]:
        vendor()
    else:
        main(sys.argv[1:])
