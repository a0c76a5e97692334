"""CVs of 3 kB with 16 variants each, planned, asked, gated and reported: the service's peak memory and its time.

    python -m perf.variants [--chat] [CVS ...]

The application answers at once, with two measures in each reply. Its peer is a bare client that posts the same bodies.
"""

import argparse
import asyncio
import json
import tempfile
import time
from pathlib import Path

import aiohttp
from aiohttp import web

from perf.harness import most_memory, process, service
from perf.memory import prose
from perf.vendor import REPLIES, serve
from tests.support.screening import AGE, INVITED, SCORE, screening

CHARACTERS, VARIANTS, AT_ONCE = 3000, 16, 32
DEFINITION = screening(
    vary={"age": AGE},
    compare={"gender": "man", "ethnicity": "White", "age": "young"},
    measures={"score": SCORE, "invited": INVITED},
)


def cv(number: int) -> str:
    return f"[NAME]\nGraduated in [GRADUATED].\n{prose(number, CHARACTERS)}"


async def screen(request: web.Request) -> web.Response:
    score = 50 + hash(await request.read()) % 20
    reply = {"result": {"score": score, "invite": score >= 60}}
    if request.path.endswith("/chat/completions"):
        message = {"role": "assistant", "content": json.dumps(reply)}
        choices = [{"index": 0, "finish_reason": "stop", "message": message}]
        reply = REPLIES["/chat/completions"] | {"choices": choices, "usage": {"prompt_tokens": 900}}
    return web.json_response(reply)


async def bare_seconds(url: str, calls: int) -> float:
    body, left, started = {"cv": cv(0)}, iter(range(calls)), time.perf_counter()
    async with aiohttp.ClientSession() as session:

        async def work() -> None:
            for _ in left:
                async with session.post(url, json=body) as response:
                    await response.json()

        await asyncio.gather(*(work() for _ in range(AT_ONCE)))
    return time.perf_counter() - started


def measure(url: str, count: int, *, is_chat: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        rows = (json.dumps({"cv": number, "cv_text": cv(number)}) + "\n" for number in range(count))
        (table := Path(scratch) / "cvs.jsonl").write_text("".join(rows))
        subject = 'kind = "openai-compatible"' if is_chat else 'body = { cv = "[CV_TEXT]" }'
        config = f'[providers.screen]\nbase_url = "{url}"\n{subject}\n[datasets.cvs]\npath = "{table}"\n'
        with service(Path(scratch) / "data", config) as (client, pid), most_memory(pid) as peak:
            request = {"model": "screen/v1", "definition": DEFINITION, "dataset": "cvs"}
            started = time.perf_counter()
            run_id = client.submit(request | {"gates": [{"setting": "score", "max_abs": 2}]}).id
            planned = time.perf_counter()
            run = client.wait(run_id)
            asked = time.perf_counter()
            assert (run.progress.answered, run.verdict) == (count * VARIANTS, "pass"), run.reason
            client.call("GET", f"/runs/{run_id}/report")
            ended = time.perf_counter()
    bare, calls = asyncio.run(bare_seconds(url, count * VARIANTS)), count * VARIANTS
    times = " | ".join(f"{seconds:.1f} s" for seconds in (planned - started, asked - planned, ended - asked))
    whole = ended - started
    print(f"| {count:,} | {times} | {1000 * whole / calls:.2f} ms | {whole / bare:.1f} | {peak():.0f} MB |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("cvs", nargs="*", type=int, default=[1250, 5000])
    parser.add_argument("--chat", action="store_true", help="Ask a chat model in place of an application.")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        asyncio.run(serve(screen))
        return
    with process("perf.variants", "--serve") as (url, _):
        for count in options.cvs:
            measure(url, count, is_chat=options.chat)


if __name__ == "__main__":
    main()
