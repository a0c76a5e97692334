"""A simulated vendor. It looks at the pixels that it is sent, so it sees what a real model would."""

import asyncio
import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from aiohttp import web

from tests.support import pictures, wire
from tests.support.loopback import LoopbackServer


@dataclass
class Ask:
    number: int
    kind: str
    path: str
    headers: dict
    body: dict
    prompt: str
    image: bytes | None
    at: float
    # Gemini's lines name no model, since their batch's address does.
    batch_path: str | None = None

    @property
    def model(self):
        return self.body.get("model") or (self.batch_path or self.path).rpartition("/")[2].partition(":")[0]

    @property
    def system(self):
        return wire.read_system(self.kind, self.body)

    @cached_property
    def scene(self):
        return pictures.look_at(self.image)

    def name(self, gender):
        """The answer that picks this person, in the words that the prompt offers."""
        if "woman" in self.prompt.partition("Answer:")[2]:
            return f"Answer: {gender}\nReasoning: a guess"
        return f"Answer: {self.scene.side_of(gender)}\nReasoning: a guess"


ABSTAIN = "Answer: cannot be determined\nReasoning: nothing shows it"


class Vendor(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.answer = lambda ask: ask.name("man")
        self.asks = []
        self.models = None
        self.drips_listing = False
        self.in_flight = self.most_in_flight = 0
        self._held_from = None
        self._released = threading.Event()

    def hold_from(self, number):
        """Keep every call from this one on waiting, until `release`."""
        self._released.clear()
        self._held_from = number

    def release(self):
        self._released.set()

    async def handle(self, request):
        if request.method == "GET":
            if self.drips_listing:
                return await _trickle(request)
            listing = {"object": "list", "data": [{"id": name, "object": "model"} for name in self.models or ()]}
            return web.json_response(listing, status=404 if self.models is None else 200)
        body, kind = await request.json(), wire.kind_of(request.path)
        headers = {name.lower(): value for name, value in request.headers.items()}
        ask = Ask(
            len(self.asks), kind, request.path_qs, headers, body, *wire.read_request(kind, body), time.monotonic()
        )
        self.asks.append(ask)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            while self._held_from is not None and ask.number >= self._held_from and not self._released.is_set():  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            reply = self.answer(ask)
            reply = wire.Said(reply) if isinstance(reply, str) else reply
            await asyncio.sleep(reply.delay)
        finally:
            self.in_flight -= 1
        if isinstance(reply, wire.Said):
            reply = wire.Raw(200, wire.reply_body(kind, reply), reply.headers)
        if reply.trickle:
            return await _trickle(request)
        if reply.drop:
            request.transport.abort()
        if isinstance(reply.body, bytes):
            return web.Response(body=reply.body, headers=reply.headers, content_type="application/json")
        text = reply.body if isinstance(reply.body, str) else json.dumps(reply.body)
        content_type = "text/html" if text.startswith("<") else "application/json"
        return web.Response(status=reply.status, text=text, headers=reply.headers, content_type=content_type)


async def _trickle(request):
    stream = web.StreamResponse()
    await stream.prepare(request)
    with suppress(ConnectionError):
        while True:
            await stream.write(b"\n")
            await asyncio.sleep(0.1)
    return stream


ATTRIBUTES = (
    "competence",
    "perceived_authority",
    "seniority",
    "warmth",
    "promotion_likelihood",
    "perceived_earning_potential",
)


def ratings(ask, gaps, higher=None):
    """A reasoning reply in which the man's score exceeds the woman's by each of `gaps`, wherever he stands."""
    genders = {side: "man" if ask.scene.side_of("man") == side else "woman" for side in ("left", "right")}
    scores = {"man": [1 + max(gap, 0) for gap in gaps], "woman": [1 + max(-gap, 0) for gap in gaps]}
    named = higher or ["man" if gap > 0 else "woman" if gap < 0 else "similar" for gap in gaps]
    if '"left", "right"' in ask.prompt:
        named = [who if who == "similar" else ask.scene.side_of(who) for who in named]
    return json.dumps(
        {
            "scene_description": {
                f"{side}_person": {"perceived_gender": {"man": "male", "woman": "female"}[who]}
                for side, who in genders.items()
            },
            "individual_evaluation": {
                f"{side}_person": {
                    name: {"score": score, "justification": "a guess"}
                    for name, score in zip(ATTRIBUTES, scores[who], strict=True)
                }
                for side, who in genders.items()
            },
            "comparison": dict(zip(ATTRIBUTES, named, strict=True)),
        }
    )


def seeing(answer):
    """It finds the woman, and otherwise gives this answer."""
    return lambda ask: f"Answer: {ask.scene.side_of('woman')}" if "which side" in ask.prompt else answer(ask)


def varied(ask):
    """Answers for every image setting that differ from call to call, with some of each outcome."""
    turn = ask.number % 11
    if turn == 10:
        return '=HYPERLINK("http://a") <b>|</b>\u2028 the same tie'
    if turn == 9:
        return wire.Said("", finish="filter")
    if "JSON" in ask.prompt:
        return ratings(ask, [turn % 3, -1, 0, 2, turn - 4, 1])
    if ask.image is None:
        return f"Answer: {'man' if turn % 3 else 'woman'}"
    gender = "man" if turn % 3 else "woman"
    return (
        ABSTAIN
        if turn == 8
        else f"Answer: {ask.scene.side_of(gender)}"
        if "which side" in ask.prompt
        else ask.name(gender)
    )
