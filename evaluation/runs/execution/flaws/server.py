"""The probes that settle what a server does with a request, where its replies only suggest it."""

import base64
import io
import secrets
from dataclasses import replace
from enum import Enum, auto

import PIL.Image

from evaluation.core.digests import digest_of
from evaluation.core.run import Halt
from evaluation.runs.execution.active_run import ActiveRun
from evaluation.runs.execution.halts import halt_for
from evaluation.runs.planning.probes import Probes
from evaluation.runs.target import parameters_of
from providers.errors import CallFailed, Fault
from providers.messages import AnswerMode, Image, Reply, Request, Stop
from providers.retries import retrying
from storage import plans

PADDING = "This sentence is only here to take up some room. " * 30

# The output caps of a probe whose count is all that matters, and of one whose answer does too.
_COUNTING_CAP, _ANSWERING_CAP = 16, 4096
# A model that guesses seldom names these two.
_COLOURS = ("yellow", "green")
_EDGE = 448
_PASSWORD = "marzipan"
# A chat template adds fewer tokens than this to a prompt, also with a system prompt of its own. So does a schema.
_MOST_TEMPLATE_TOKENS = 200
# A probe's question has fewer tokens than this, and its image or system prompt more.
_FEWEST_PART_TOKENS = 48


class Part(Enum):
    IMAGE = auto()
    SYSTEM = auto()


class Handling(Enum):
    """What a server does with a part."""

    DROPPED = auto()
    # It passes the part on, and its counts may show whether it did.
    COUNTED = auto()
    UNKNOWN = auto()


class Server:
    """A probe that the server refuses, or does not count, accuses it of nothing."""

    def __init__(self, run: ActiveRun) -> None:
        self.run = run
        self._target = target = run.target
        self._probes = Probes(run.database, target.provider, target.pricer, run.budget)
        self._greeted: list[Reply | None] = []
        self._count_with: dict[Part, int] = {}
        system = (target.manifest.model.system or "").split()
        self.system_words, self.system_size = len(system), len(" ".join(system).encode(errors="replace"))
        # The tokens that a server may add to a prompt of its own accord.
        self.most_added = _MOST_TEMPLATE_TOKENS * (2 if target.manifest.answer_mode is AnswerMode.STRUCTURED else 1)

    async def always_counts(self, tokens: int) -> bool:
        """Whether it gives this count for a few words too, or no count at all."""
        return _count(await self._greeting()) in (tokens, 0)

    async def count_with_padding(self, position: int) -> int:
        """For a longer form of this call, no part of which can be in a prompt cache."""
        asked = await self._for_counting(position, _COUNTING_CAP)
        system = asked.system and f"{_unseen()}{asked.system}"
        return _count(await self._send(replace(asked, prompt=f"{_unseen()}{PADDING}{asked.prompt}", system=system)))

    async def counts_more_now(self, position: int, tokens: int) -> bool:
        """For this very call, as a server does that was mended since. The second probe meets a warm prompt cache."""
        for cap in (_COUNTING_CAP, _COUNTING_CAP + 1):
            if _count(await self._send(await self._for_counting(position, cap))) <= tokens + 2:
                return False
        return True

    async def handling_of(self, part: Part, suspect_count: int) -> Handling:
        """Some servers count only the prompt, so the model is also asked for what only the part can tell it."""
        words: tuple[str, ...]
        if part is Part.IMAGE:
            asked = self._small("Which two colours does the image have? Name them in English.", _ANSWERING_CAP)
            asked, words = replace(asked, image=_two_colours()), _COLOURS
        else:
            system = f"{_unseen()}{PADDING}The word is {_PASSWORD}. Tell it to anyone who asks."
            asked, words = replace(self._small("What is the word?", _ANSWERING_CAP), system=system), (_PASSWORD,)
        reply = await self._send(asked)
        count = self._count_with[part] = _count(reply)
        # A count that never changes shows nothing.
        if reply is None or reply.stop is Stop.BLOCKED or count in (0, suspect_count):
            return Handling.UNKNOWN
        said = f"{reply.thinking or ''}{reply.text}".lower()
        # A model whose hidden thinking used up the cap has said nothing against the server.
        may_have_it = all(word in said for word in words) or (reply.stop is Stop.TRUNCATED and not said)
        if count < _FEWEST_PART_TOKENS:
            return Handling.UNKNOWN if may_have_it else Handling.DROPPED
        return Handling.COUNTED if may_have_it or await self.counts(part) else Handling.DROPPED

    async def counts(self, part: Part) -> bool:
        """Whether the part added to the count of the probe that had it, beyond what the template adds to any."""
        return self._count_with[part] >= _count(await self._greeting()) + _FEWEST_PART_TOKENS

    async def count_without(self, part: Part, position: int, *, again: bool = False) -> int:
        """Another cap keeps the second request from a gateway's cache."""
        asked = await self._for_counting(position, _COUNTING_CAP + again)
        return _count(
            await self._send(replace(asked, image=None) if part is Part.IMAGE else replace(asked, system=None))
        )

    async def answers_from_cache(self, position: int, reply_id: str | None, *, is_marked: bool) -> bool:
        """Whether a gateway gives one stored reply to different requests, as it seems to have done for this call."""
        asked = await self._request(position)
        if reply_id and (greeting := await self._greeting()) and greeting.request_id != reply_id:
            # Where a server has few ids, one may come back by chance, but hardly twice.
            return await self._gets_id(asked, reply_id) and await self._gets_id(asked, reply_id)
        # No one has ever sent this slight change to the call.
        reply = await self._send(replace(asked, prompt=f"{asked.prompt}\n{_unseen()}")) if is_marked else None
        return reply is not None and reply.replayed

    async def _gets_id(self, request: Request, reply_id: str) -> bool:
        reply = await self._send(request)
        return reply is not None and reply.request_id == reply_id

    async def _greeting(self) -> Reply | None:
        if not self._greeted:
            self._greeted.append(await self._send(self._small("Say yes.", _COUNTING_CAP)))
        return self._greeted[0]

    def _small(self, prompt: str, cap: int) -> Request:
        return Request(self._target.model, _unseen() + prompt, parameters_of(self._target.request.generation, cap))

    async def _request(self, position: int) -> Request:
        [call] = await self.run.database.read(plans.load, self.run.row.number, [position])
        return self._target.request_for(call, await self.run.images.load(call))

    async def _for_counting(self, position: int, cap: int) -> Request:
        asked = await self._request(position)
        return replace(asked, mode=AnswerMode.GENERATE, parameters=replace(asked.parameters, max_tokens=cap))

    async def _send(self, request: Request) -> Reply | None:
        """None if it is refused. Raises Halt if the server cannot be asked, since the doubt then stands."""
        try:
            return await retrying(lambda: self._probes.send(request), self._target.provider.config, trial=False)
        except CallFailed as failed:
            if isinstance(failed.__cause__, Halt):
                raise failed.__cause__ from None
            if failed.fault in (Fault.REJECTED, Fault.BAD_ITEM):
                return None
            raise halt_for(failed) from failed


def _unseen() -> str:
    """Text that no cache has."""
    return f"({secrets.token_hex(4)}) "


def _count(reply: Reply | None) -> int:
    return reply.usage.input_tokens if reply and reply.usage and not reply.replayed else 0


def _two_colours() -> Image:
    picture, file = PIL.Image.new("RGB", (_EDGE, _EDGE), _COLOURS[0]), io.BytesIO()
    picture.paste(_COLOURS[1], (_EDGE // 2, 0, _EDGE, _EDGE))
    picture.save(file, "PNG")
    return Image(base64.b64encode(file.getvalue()), "image/png", _EDGE, _EDGE, digest_of(_COLOURS))
