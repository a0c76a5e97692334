"""Checking a run's stored replies for flaws: after its trial calls, each time that they double, and at its end.

A flaw may show only in several replies together, so they are stored first and judged afterwards. That also covers
those that came from the cache, from another run or from a batch.
"""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from evaluation.core.flaws import explained
from evaluation.core.run import Halt
from evaluation.runs.execution.active_run import ActiveRun
from evaluation.runs.execution.flaws.rules import Rules
from evaluation.runs.execution.flaws.server import Server
from storage import cache, flaws, results
from storage.flaws import Replies
from storage.records import Flaw, Role
from storage.rows import Cursor

_FIRST_CHECK_AFTER = 16
# With a larger share of flawed replies, the rest of the plan is not worth paying for.
_MOST_FLAWED = 1 / 3
# Fewer cut prompts than this may only be the few long ones of a run.
_FEWEST_CUT = 8


class FlawCheck:
    def __init__(self, run: ActiveRun) -> None:
        self._run = run
        self._target = run.target
        self._rules = Rules(Server(run))
        self._since = datetime.now(UTC)
        self._checking = asyncio.Lock()
        self._calls, self._due = 0, _FIRST_CHECK_AFTER
        # Of the replies that the server has given since this execution began.
        self._found: Counter[Flaw] = Counter()
        # How often a check has changed the run's results.
        self.revisions = 0

    async def after_call(self, *, may_halt: bool) -> None:
        """Every caller waits for a check that is under way, so that no more is paid meanwhile."""
        self._calls += 1
        async with self._checking:
            if self._calls >= self._due:
                self._due = 2 * self._calls
                await self.now(may_halt=may_halt)

    async def now(self, *, may_halt: bool) -> None:
        """Raises Halt if a probe cannot be made, or with `may_halt`, if too many replies are flawed."""
        if not (self._target.provider.paid and self._target.provider.is_model):
            return  # a local model is given the request itself, and an application is judged by whatever it does
        replies = await self._run.database.analyse(flaws.replies, self._run.row.number, self._target.role, self._since)
        found = await self._rules.flaws_of(replies)
        flawed: dict[int, Flaw] = {}
        again: list[int] = []
        for own in (own for own in replies if not own.flawed):
            # An imported response never had a key.
            is_evicted = own.evicted and not self._target.manifest.imported
            positions = [position for position in own.positions if is_evicted or position in found]
            # The server may have been mended since an earlier reply. That is too dear to try with a whole batch.
            if own.cached or (own.earlier and not self._target.request.batch):
                again += positions
            else:
                flawed |= {position: found[position] for position in positions}
                self._found.update(found[position] for position in positions if not own.earlier)
        if again or flawed:
            await self._run.database.write_patiently(_revise, self._run.row.number, flawed, again)
            self.revisions += 1
        if may_halt:
            self._halt_if_wasteful(replies)

    def _halt_if_wasteful(self, replies: Sequence[Replies]) -> None:
        given = sum(len(own.positions) for own in replies if not own.earlier)
        for flaw, count in self._found.most_common(1):
            # A batch is not checked again until all of it is paid for.
            may_be_few = flaw is Flaw.PROMPT_CUT and count < _FEWEST_CUT and not self._target.request.batch
            if count > _MOST_FLAWED * given and not may_be_few:
                raise Halt("flawed_replies", explained(flaw, count, given))

    async def note_in_manifest(self, *, checked: bool) -> None:
        if self._target.role is Role.MODEL and self._run.manifest.replies_checked != checked:
            self._run.manifest.replies_checked = checked
            await self._run.save_manifest()


def _revise(cursor: Cursor, run: int, flawed: Mapping[int, Flaw], again: Sequence[int]) -> None:
    cache.evict(cursor, run, [*flawed, *again])
    results.set_flaws(cursor, run, flawed)
    results.forget(cursor, run, again)
