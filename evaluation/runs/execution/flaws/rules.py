"""The flaws of a run's stored replies. Each rule says what suggests its flaw, and has a probe settle that."""

from collections.abc import Iterable, Sequence

from evaluation.runs.execution.flaws.cuts import Cuts
from evaluation.runs.execution.flaws.drops import Drops
from evaluation.runs.execution.flaws.server import Part, Server
from storage import flaws
from storage.flaws import Replies
from storage.records import Flaw

# An empty block of thinking is counted by some servers.
_MOST_EMPTY_THINKING = 4
# Ids that are short or come from a clock repeat by chance in fewer replies than this.
_MOST_CHANCE_COPIES = 0.1
# A shorter id that every reply has is a constant of the server's, and not that of one stored reply.
_SHORTEST_UNIQUE_ID = 16
_MOST_HALF_ASKED_SETS = 4


class Rules:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._request = server.run.target.request
        self._answers_from_cache: bool | None = None
        # One flaw can look like a later one, so each rule sees the replies that the earlier ones left.
        self._in_turn = {
            Flaw.PROMPT_CUT: Cuts(server).among,
            Flaw.IMAGE_DROPPED: Drops(server, Part.IMAGE).among,
            Flaw.SYSTEM_DROPPED: Drops(server, Part.SYSTEM).among,
            Flaw.THINKING_NOT_OFF: self._thinking,
        }

    async def flaws_of(self, replies: Sequence[Replies]) -> dict[int, Flaw]:
        """By position."""
        found = dict.fromkeys(await self._from_gateway_cache(replies), Flaw.GATEWAY_CACHE)
        for flaw, rule in self._in_turn.items():
            replies = [own for own in replies if not all(position in found for position in own.positions)]
            found = dict.fromkeys(_positions(await rule(replies)), flaw) | found
        return found

    async def _thinking(self, replies: Sequence[Replies]) -> list[Replies]:
        is_off = self._request.generation.reasoning_effort == "none"
        return [own for own in replies if is_off and own.reasoning_tokens > _MOST_EMPTY_THINKING]

    async def _from_gateway_cache(self, replies: Sequence[Replies]) -> set[int]:
        """A hit for the very same request is sound, unless the call needed a reply of its own."""
        suspects = _positions(own for own in replies if (own.replayed or own.shares_id) and not own.checked)
        if not suspects:
            return set()
        hits = _positions(own for own in replies if own.replayed)
        if self._request.cache == "refresh" and hits:
            return _positions(own for own in replies if own.replayed and not own.checked)
        run = self._server.run
        alike = await run.database.analyse(flaws.likeness, run.row.number, run.target.role)
        copied = set[int]().union(*alike.copies.values())
        is_by_chance = copied.isdisjoint(hits) and len(copied) <= _MOST_CHANCE_COPIES * len(_positions(replies))
        is_made_up = alike.has_one_id and all(len(name) < _SHORTEST_UNIQUE_ID for name in alike.copies)
        copies = {} if is_by_chance or is_made_up else alike.copies
        # Where no copy is marked as a hit, there is no telling which was the original.
        borrowed = hits.union(*(own for own in copies.values() if own.isdisjoint(hits)))
        if not (doubted := borrowed & suspects):
            return set()
        # A reply from our cache is only asked again, so its id is evidence enough.
        is_plain = copied & doubted & (hits | _positions(own for own in replies if own.cached))
        if copies and is_plain and not alike.has_one_id:
            return borrowed
        # An exact cache holds all of a set's members or none, unless an earlier run ended between them.
        if len(alike.repeating_a_member) > max(_MOST_HALF_ASKED_SETS, len(hits) / 2):
            return borrowed
        first = min(doubted)
        reply_id = next((name for name, own in copies.items() if first in own), None)
        if self._answers_from_cache is None:
            self._answers_from_cache = await self._server.answers_from_cache(first, reply_id, is_marked=bool(hits))
        if self._answers_from_cache:
            return borrowed
        # The probe cannot speak for the cache as it was earlier.
        return doubted & hits & (alike.asked_again | _positions(own for own in replies if own.earlier))


def _positions(replies: Iterable[Replies]) -> set[int]:
    return {position for own in replies for position in own.positions}
