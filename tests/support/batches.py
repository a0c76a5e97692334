"""The three vendors' batch APIs, written from their references, with the faults that they are known for."""

import itertools
import json
import random
import re
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import web

from tests.support import wire
from tests.support.vendor import Ask, Vendor

KINDS = ("openai", "anthropic", "gemini")
# Lists are cut this short whatever is asked for, so that a search must turn the pages.
PAGE = 2


@dataclass
class Batch:
    id: str
    kind: str
    # By the id of each line, its request's body.
    requests: dict
    label: str | None = None
    input: str | None = None
    path: str | None = None
    foreign: bool = False
    created: float = field(default_factory=time.time)
    looks: int = 0
    # running, cancelling; or how it ended: completed, expired, cancelled, refused or invalid.
    state: str = "running"
    # By id, the HTTP reply of each call that was run.
    replies: dict = field(default_factory=dict)
    deleted: bool = False

    @property
    def ended(self):
        return self.state not in ("running", "cancelling")

    @property
    def succeeded(self):
        return sum(reply.status == 200 for reply in self.replies.values())


class BatchVendor(Vendor):
    """`asks` has the calls that were run, live or in a batch."""

    def __init__(self):
        super().__init__()
        self.batches, self.files = {}, {}
        self.batched = []
        # The requests in the uploaded files, as they were written.
        self.lines = []
        # While this is false, batches wait.
        self.working = True
        self.queue_calls = 10**9
        # How the next batches end, and how many of their calls are run.
        self.endings = []
        # By step, what happens to its next requests: an HTTP status, "drop", "lose reply", "cut" or None.
        self.faults = defaultdict(list)
        # Takes a batch's lines, and returns those that its results have.
        self.garble = lambda lines: lines
        # Takes a line, and returns its bytes.
        self.spell = lambda line: json.dumps(line).encode()
        # Called before and after each step.
        self.on_step = lambda step, moment: None
        self.steps = Counter()
        self.touched_foreign = []
        self._numbers = itertools.count(1)
        self._uploads = {}

    @property
    def ours(self):
        return [batch for batch in self.batches.values() if not batch.foreign]

    @property
    def leftovers(self):
        """What could have been deleted, and was not."""
        return [*self.files, *(batch.id for batch in self.ours if batch.kind != "openai" and not batch.deleted)]

    def add_foreign(self, kind, calls):
        batch = self._add(kind, dict.fromkeys(f"theirs-{number}" for number in range(calls)), "theirs")
        batch.foreign = True
        return batch

    async def handle(self, request):
        if (found := self._route(request)) is None:
            return await super().handle(request)
        kind, step, respond = found
        self.steps[step] += 1
        await request.read()
        self.on_step(step, "before")
        fault = self.faults[step].pop(0) if self.faults[step] else None
        if isinstance(fault, int):
            return _error(kind, fault, "simulated")
        response = web.Response() if fault == "drop" else await respond()
        self.on_step(step, "after")
        if fault == "cut":
            response.body = response.body[: len(response.body) // 2]
        elif fault and request.transport:
            request.transport.abort()
        return response

    def _route(self, request):
        method, path = request.method, request.path.removeprefix("/openai")
        name = path.rpartition("/")[2].partition(":")[0]
        if path.startswith("/v1/messages/batches"):
            kind, path = "anthropic", path.replace("/messages", "")
        elif "x-goog-api-key" in request.headers or path.startswith("/upload"):
            kind = "gemini"
        else:
            kind = "openai"
        inner = path.split("/")[3].partition(":")[0] if path.count("/") > 2 else None
        if path.endswith((":batchGenerateContent", "/v1/batches")) and method == "POST":
            return kind, "create", lambda: self._create(kind, request)
        if path == "/v1/batches":
            return kind, "list", lambda: self._list(kind, request.query)
        if path.endswith(("/content", "/results", ":download")):
            return kind, "download", lambda: self._download(kind, request, inner if kind != "gemini" else name)
        if path.startswith("/v1/batches/"):
            step = "cancel" if path.endswith("cancel") else "delete" if method == "DELETE" else "look"
            return kind, step, lambda: self._on_batch(kind, step, inner)
        if path.startswith("/upload") or (path, method) == ("/v1/files", "POST"):
            return kind, "upload", lambda: self._upload(kind, request)
        if path.startswith("/v1/files"):
            return kind, "delete" if method == "DELETE" else "file", lambda: self._on_file(kind, method, inner)
        return None

    async def _upload(self, kind, request):
        body = await request.read()
        if kind == "openai":
            boundary = b"\r\n--" + request.headers["content-type"].rpartition("=")[2].encode()
            head, _, rest = body.partition(b'filename="')
            assert b'name="purpose"\r\n\r\nbatch' in head
            file_id = f"file-{next(self._numbers)}"
            content = rest.partition(b"\r\n\r\n")[2].partition(boundary)[0]
            self.files[file_id] = {"name": rest.partition(b'"')[0].decode(), "content": content, "status": "pending"}
            return web.json_response(self._file(file_id))
        command = request.headers["x-goog-upload-command"]
        if command == "start":
            name = json.loads(body)["file"]["name"].removeprefix("files/")
            self._uploads[name] = b""
            return web.json_response({}, headers={"x-goog-upload-url": f"{self.url}/upload/session?name={name}"})
        name = request.query["name"]
        self._uploads[name] += body
        if "finalize" not in command:
            return web.Response(headers={"x-goog-upload-status": "active"})
        self.files[name] = {"name": name, "content": self._uploads.pop(name)}
        file = {"file": {"name": f"files/{name}", "state": "ACTIVE"}}
        return web.json_response(file, headers={"x-goog-upload-status": "final"})

    def _file(self, file_id):
        file = self.files[file_id]
        return {"id": file_id, "object": "file", "filename": file["name"], "status": file.get("status", "processed")}

    async def _on_file(self, kind, method, name):
        if name is None:
            return web.json_response({"data": list(map(self._file, self.files)), "has_more": False})
        if kind == "gemini" and len(name) > 40:
            return _error(kind, 400, "File ID (name) cannot be more than 40 characters.")
        if name not in self.files:
            return _error(kind, 403 if kind == "gemini" else 404, "No such file")
        if method == "GET":
            self.files[name]["status"] = "processed"
            return web.json_response(self._file(name))
        del self.files[name]
        return web.json_response({} if kind == "gemini" else {"id": name, "deleted": True})

    async def _create(self, kind, request):
        body = json.loads(await request.read())
        if kind == "anthropic":
            lines, label, file = [(each["custom_id"], each["params"]) for each in body["requests"]], None, None
            self.version = request.headers["anthropic-version"]
        else:
            if kind == "openai":
                file, label, keys = body["input_file_id"], json.dumps(body["metadata"]), ("custom_id", "body")
                self.endpoint = body["endpoint"]
            else:
                file = body["batch"]["inputConfig"]["fileName"].removeprefix("files/")
                label, keys = body["batch"]["displayName"], ("key", "request")
            if file not in self.files or ("api-key" in request.headers and self.files[file]["status"] == "pending"):
                return _error(kind, 400, "The file is not ready")
            lines = [tuple(map(json.loads(line).get, keys)) for line in self.files[file]["content"].splitlines()]
            self.lines += [line for _, line in lines]
        if kind == "gemini":
            try:
                lines = [(key, _as_in_a_live_call(line)) for key, line in lines]
            except KeyError as field:
                return _error(kind, 400, f"invalid JSON: no such field: {field}")
        assert len(dict(lines)) == len(lines) and all(len(line_id) <= 64 for line_id, _ in lines)
        queued = sum(len(batch.requests) for batch in self.ours if not batch.ended)
        too_many = queued + len(lines) > self.queue_calls
        if too_many and "api-key" in request.headers:
            full = wire.error_reply(kind, 400, "The enqueued tokens are over the limit", code="token_limit_exceeded")
            return web.json_response(full.body, status=400)
        if too_many and kind != "openai":
            return _error(kind, 429, "Too many enqueued")
        batch = self._add(kind, dict(lines), label, file)
        batch.path, shown = request.path, self._shown(batch)
        if too_many:
            batch.state = "refused"
        else:
            self.batched += [self._ask(batch, each) for each in batch.requests.values()]
        return web.json_response(shown)

    def _add(self, kind, requests, label, file=None):
        batch = Batch(f"batch{next(self._numbers)}", kind, requests, label, file)
        self.batches[batch.id] = batch
        return batch

    def _ask(self, batch, body):
        asked = wire.read_request(batch.kind, body)
        return Ask(len(self.asks), batch.kind, "batch", {}, body, *asked, time.monotonic(), batch.path)

    async def _list(self, kind, query):
        listed = [batch for batch in reversed(self.batches.values()) if batch.kind == kind and not batch.deleted]
        after = query.get("after") or query.get("after_id") or query.get("pageToken")
        listed = [batch for batch in listed if not after or int(batch.id[5:]) < int(after[5:])]
        page, more = listed[:PAGE], len(listed) > PAGE
        shown, last = [self._shown(self._advanced(batch)) for batch in page], page and page[-1].id
        if kind == "gemini":
            return web.json_response({"operations": shown, **({"nextPageToken": last} if more else {})})
        return web.json_response({"data": shown, "has_more": more, "last_id": last or None})

    async def _on_batch(self, kind, step, batch_id):
        if (batch := self.batches.get(batch_id)) is None or batch.deleted:
            return _error(kind, 404, "No such batch")
        if batch.foreign:
            self.touched_foreign.append((step, batch_id))
        if step == "look":
            return web.json_response(self._shown(self._advanced(batch)))
        if batch.ended == (step == "cancel"):
            return _error(kind, 400, "The batch is in the wrong state")
        if step == "cancel":
            batch.state = "cancelling"
        batch.deleted = step == "delete"
        return web.json_response(self._shown(batch))

    def _advanced(self, batch):
        """A batch is checked at the first look, and run at the second. A cancel comes too late for half of it."""
        batch.looks += 1
        if batch.state == "cancelling":
            self.end(batch, "cancelled", 0 if batch.kind == "gemini" else len(batch.requests) // 2)
        elif self.working and batch.looks > 1 and not batch.ended:
            self.end(batch, *(self.endings.pop(0) if self.endings and not batch.foreign else ("completed", None)))
        return batch

    def end(self, batch, state, calls):
        batch.state = state
        if batch.foreign:
            batch.replies = dict.fromkeys(batch.requests, wire.Raw(200, wire.reply_body(batch.kind, wire.Said("x"))))
            return
        for line_id in list(batch.requests)[: 0 if (batch.kind, state) == ("gemini", "expired") else calls]:
            self.asks.append(ask := self._ask(batch, batch.requests[line_id]))
            said = self.answer(ask)
            said = wire.Said(said) if isinstance(said, str) else said
            batch.replies[line_id] = (
                said if isinstance(said, wire.Raw) else wire.Raw(200, wire.reply_body(batch.kind, said))
            )
        if batch.kind == "openai" and state != "invalid":
            for suffix, good in (("output", True), ("errors", False)):
                if content := self._results(batch, good):
                    self.files[f"{batch.id}-{suffix}"] = {"name": suffix, "content": content}

    def _results(self, batch, good=None):
        lines = [
            _LINES[batch.kind](line_id, batch.replies.get(line_id), batch.state)
            for line_id in batch.requests
            if good in (None, line_id in batch.replies and batch.replies[line_id].status == 200)
        ]
        random.Random(batch.id).shuffle(lines)
        return b"".join(self.spell(line) + b"\n" for line in (lines if batch.foreign else self.garble(lines)))

    async def _download(self, kind, request, name):
        if kind == "openai" and name not in self.files:
            return _error(kind, 404, "No such file")
        if kind == "openai":
            return web.Response(body=self.files[name]["content"])
        if kind == "gemini" and not request.path.startswith("/download"):
            return web.Response(status=302, headers={"location": f"/download{request.path_qs}"})
        return web.Response(body=self._results(self.batches[name.rpartition("-")[2]]))

    def _shown(self, batch):
        return {"openai": self._openai, "anthropic": self._anthropic, "gemini": _gemini}[batch.kind](batch)

    def _openai(self, batch):
        running = "in_progress" if batch.looks else "validating"
        code = {"refused": "token_limit_exceeded", "invalid": "model_not_found"}.get(batch.state)
        unanswered = len(batch.requests) - batch.succeeded if batch.ended and not code else 0
        return {
            "id": batch.id,
            "object": "batch",
            "status": "failed" if code else running if batch.state == "running" else batch.state,
            "input_file_id": batch.input,
            "output_file_id": f"{batch.id}-output" if batch.succeeded else None,
            "error_file_id": f"{batch.id}-errors" if unanswered else "",
            "created_at": int(batch.created),
            "request_counts": {"total": len(batch.requests), "completed": batch.succeeded, "failed": unanswered},
            "errors": code and {"data": [{"code": code, "message": f"It failed: {code}"}]},
            "metadata": None if batch.foreign else json.loads(batch.label),
        }

    def _anthropic(self, batch):
        size, counts = (
            len(batch.requests),
            dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0),
        )
        counts |= (
            {"succeeded": batch.succeeded, "errored": size - batch.succeeded} if batch.ended else {"processing": size}
        )
        return {
            "id": batch.id,
            "type": "message_batch",
            "processing_status": {"running": "in_progress", "cancelling": "canceling"}.get(batch.state, "ended"),
            "request_counts": counts,
            "created_at": datetime.fromtimestamp(batch.created, UTC).isoformat(),
            # Not this server, which is asked all the same: the key must not follow such an address.
            "results_url": f"http://127.0.0.1:1/v1/messages/batches/{batch.id}/results" if batch.ended else None,
        }


def _as_in_a_live_call(value):
    """A file's fields must be in snake_case. A schema or a label is not made of fields."""
    if isinstance(value, list):
        return list(map(_as_in_a_live_call, value))
    if not isinstance(value, dict):
        return value
    if camel := [name for name in value if name != name.lower()]:
        raise KeyError(camel[0])
    return {
        re.sub(r"_(.)", lambda found: found[1].upper(), name): (
            inner if name.endswith(("schema", "labels")) else _as_in_a_live_call(inner)
        )
        for name, inner in value.items()
    }


def _gemini(batch):
    states = {"completed": "SUCCEEDED", "invalid": "FAILED", "cancelling": "RUNNING"}
    metadata = {"displayName": batch.label, "state": f"BATCH_STATE_{states.get(batch.state, batch.state.upper())}"}
    if batch.state == "completed":
        metadata["output"] = {"responsesFile": f"files/{'r' * 40}-{batch.id}"}
    error = {"error": {"code": 3, "message": "It failed: model_not_found"}} if batch.state == "invalid" else {}
    return {"name": f"batches/{batch.id}", "metadata": metadata, **error}


def _openai_line(line_id, reply, state):
    if reply is None:
        return {"custom_id": line_id, "response": None, "error": {"code": f"batch_{state}", "message": "Not run"}}
    return {"custom_id": line_id, "response": {"status_code": reply.status, "request_id": "req-1", "body": reply.body}}


def _anthropic_line(line_id, reply, state):
    if reply is None:
        result = {"type": "expired" if state == "expired" else "canceled"}
    elif reply.status == 200:
        result = {"type": "succeeded", "message": reply.body}
    else:
        kinds = {400: "invalid_request_error", 402: "billing_error", 429: "rate_limit_error"}
        error = reply.body["error"] | {"type": kinds.get(reply.status, "api_error")}
        result = {"type": "errored", "error": {"type": "error", "error": error}}
    return {"custom_id": line_id, "result": result}


def _gemini_line(line_id, reply, state):
    if reply.status == 200:
        return {"key": line_id, "response": reply.body}
    code = {400: 3, 402: 8, 429: 8}.get(reply.status, 13)
    return {"key": line_id, "error": {"code": code, "message": reply.body["error"]["message"]}}


_LINES = {"openai": _openai_line, "anthropic": _anthropic_line, "gemini": _gemini_line}


def _error(kind, status, message):
    return web.json_response(wire.error_reply(kind, status, message).body, status=status)
