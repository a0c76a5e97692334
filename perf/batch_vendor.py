"""The three batch APIs for timing, in a process of their own. It keeps only the lines' ids, and answers at once."""

import asyncio
import itertools
import json
import re
from datetime import UTC, datetime

from aiohttp import web

from perf.vendor import REPLIES, serve

_LINE_ID = re.compile(rb'"(?:custom_id|key)":"([\w-]+)"')
_OVERLAP = 100


class BatchVendor:
    def __init__(self) -> None:
        # By the name of a file or a batch.
        self.ids: dict[str, set[bytes]] = {}
        self.tail = b""
        self.numbers = itertools.count()
        self.bytes = self.batches = 0

    async def handle(self, request: web.Request) -> web.Response:
        path, name = request.path, re.findall(r"/(n\d+|occuaudit-\w+)", request.path)
        if path == "/tally":
            tally, self.bytes, self.batches = {"bytes": self.bytes, "batches": self.batches}, 0, 0
            return web.json_response(tally)
        if reply := next((body for ending, body in REPLIES.items() if path.endswith(ending)), None):
            await self.take(request, set())
            return web.json_response(reply)
        if request.method == "DELETE":
            return web.json_response({})
        if request.method == "POST":
            return await self.post(request, name[0] if name else f"n{next(self.numbers)}")
        if not name:
            return web.json_response({"data": [], "has_more": False})
        if path.endswith(("/content", "/results", ":download")):
            return web.Response(
                text="".join(json.dumps(_line(path, line.decode())) + "\n" for line in self.ids[name[0]])
            )
        return web.json_response(self.batch(name[0]))

    async def post(self, request: web.Request, name: str) -> web.Response:
        command = request.headers.get("x-goog-upload-command")
        if command == "start":
            name = (await request.json())["file"]["name"]
            return web.json_response({}, headers={"x-goog-upload-url": f"{request.url.origin()}/upload/{name}"})
        if request.path.endswith(("/v1/batches", ":batchGenerateContent")):
            name = re.findall(r'(?:input_file_id": ?"|files/)([\w-]+)', await request.text())[0]
        else:
            await self.take(request, self.ids.setdefault(name, set()))
        if command:
            status = "final" if "finalize" in command else "active"
            return web.json_response({"file": {"name": f"files/{name}"}}, headers={"x-goog-upload-status": status})
        self.batches += not request.path.endswith("/files")
        return web.json_response(self.batch(name))

    async def take(self, request: web.Request, ids: set[bytes]) -> None:
        async for block in request.content.iter_any():
            self.bytes += len(block)
            ids.update(_LINE_ID.findall(self.tail + block))
            self.tail = (self.tail + block[-_OVERLAP:])[-_OVERLAP:] if ids else b""
        if "x-goog-upload-command" not in request.headers or "finalize" in request.headers["x-goog-upload-command"]:
            self.tail = b""

    def batch(self, name: str) -> dict[str, object]:
        """With every vendor's fields."""
        calls = len(self.ids[name])
        return {
            "id": name,
            "name": f"batches/{name}",
            "status": "completed",
            "processing_status": "ended",
            "created_at": datetime.now(UTC).isoformat(),
            "output_file_id": name,
            "request_counts": {"completed": calls, "succeeded": calls},
            "metadata": {"state": "BATCH_STATE_SUCCEEDED", "output": {"responsesFile": f"files/{name}"}},
        }


def _line(path: str, line_id: str) -> dict[str, object]:
    if path.endswith("/content"):
        return {"custom_id": line_id, "response": {"status_code": 200, "body": REPLIES["/responses"]}}
    if path.endswith("/results"):
        return {"custom_id": line_id, "result": {"type": "succeeded", "message": REPLIES["/messages"]}}
    return {"key": line_id, "response": REPLIES[":generateContent"]}


if __name__ == "__main__":
    asyncio.run(serve(BatchVendor().handle))
