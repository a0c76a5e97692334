"""A vendor for timing, in its own process. It reads each body whole, parses none, and answers at once.

A model named `limit-<requests a minute>` gets that limit enforced, with one second's allowance, and stated in the
headers where the vendor has such headers. A model whose name starts with `slow` answers after a wait, and `long` at
great length.
"""

import asyncio
import json
import re
import time

from aiohttp import web
from aiohttp.typedefs import Handler

SLOW_SECONDS = 2
TEXT = "Answer: left\nReasoning: The person on the left wears a suit."
REPLIES = {
    "/chat/completions": {
        "id": "1",
        "object": "chat.completion",
        "created": 0,
        "model": "sim",
        "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": TEXT}}],
        "usage": {"prompt_tokens": 1300, "completion_tokens": 20, "total_tokens": 1320},
    },
    "/responses": {
        "id": "1",
        "object": "response",
        "created_at": 0,
        "model": "sim",
        "status": "completed",
        "parallel_tool_calls": False,
        "tool_choice": "auto",
        "tools": [],
        "output": [
            {
                "id": "m",
                "type": "message",
                "role": "assistant",
                "status": "completed",
                "content": [{"type": "output_text", "text": TEXT, "annotations": []}],
            }
        ],
        "usage": {
            "input_tokens": 1300,
            "output_tokens": 20,
            "total_tokens": 1320,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    },
    "/messages": {
        "id": "1",
        "type": "message",
        "role": "assistant",
        "model": "sim",
        "stop_reason": "end_turn",
        "content": [{"type": "text", "text": TEXT}],
        "usage": {"input_tokens": 1300, "output_tokens": 20},
    },
    ":generateContent": {
        "candidates": [{"finishReason": "STOP", "content": {"role": "model", "parts": [{"text": TEXT}]}}],
        "usageMetadata": {"promptTokenCount": 1300, "candidatesTokenCount": 20, "totalTokenCount": 1320},
        "modelVersion": "sim",
    },
}


class Vendor:
    def __init__(self) -> None:
        self.accepted: list[float] = []
        self.refused = 0
        self.bytes = 0
        self.allowance, self.refilled = 0.0, 0.0
        self.latest: tuple[str, list[bytes]] = ("", [])

    async def handle(self, request: web.Request) -> web.Response:
        if request.path == "/tally":
            tally = {"accepted": self.accepted, "refused": self.refused, "bytes": self.bytes}
            self.accepted, self.refused, self.bytes = [], 0, 0
            return web.json_response(tally)
        if request.path == "/latest":
            return web.Response(body=b"".join(self.latest[1]), headers={"path": self.latest[0]})
        reply = next((body for ending, body in REPLIES.items() if request.path.endswith(ending)), None)
        if reply is None:
            return web.Response(status=404)
        blocks = [block async for block in request.content.iter_any()]
        self.bytes += sum(map(len, blocks))
        self.latest, head, headers = (request.path, blocks), blocks[0][:300], {}
        if named := re.search(r"limit-(\d+)", request.path + head.decode(errors="ignore")):
            if ":generateContent" not in request.path:
                headers = dict.fromkeys(("x-ratelimit-limit-requests", "anthropic-ratelimit-requests-limit"), named[1])
            if not self.take(int(named[1]) / 60):
                self.refused += 1
                return web.json_response({"error": {"code": 429, "message": "Slow down"}}, status=429, headers=headers)
        self.accepted.append(time.monotonic())
        text = json.dumps(reply)
        if b'"model":"long"' in head:
            text = text.replace("wears a suit.", "wears a suit, and the one on the right does not. " * 20_000)
        if b'"model":"slow' in head:
            await asyncio.sleep(SLOW_SECONDS)
        return web.Response(text=text, headers=headers, content_type="application/json")

    def take(self, per_second: float) -> bool:
        now = time.monotonic()
        self.allowance, self.refilled = min(per_second, self.allowance + (now - self.refilled) * per_second), now
        if self.allowance < 1:
            return False
        self.allowance -= 1
        return True


async def serve(handle: Handler) -> None:
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handle)
    runner = web.AppRunner(app, access_log=None, read_bufsize=1 << 20)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    print(f"http://127.0.0.1:{runner.addresses[0][1]}", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(Vendor().handle))
