"""Drawing a sheet for people, and making a run of the one that they send back."""

import asyncio
from typing import IO
from weakref import WeakValueDictionary

from evaluation.runs import lines
from evaluation.runs.labels.filled import labels_in, read_filled, sets_named
from evaluation.runs.labels.sheet import LabelSheet, check_size, draw, judged_measures, sheet_of
from evaluation.runs.runner import Runner
from storage.database import Database
from storage.records import RunRow


class Sheets:
    def __init__(self, database: Database, runner: Runner) -> None:
        self._database = database
        self._runner = runner
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def sample(self, run: RunRow, measure: str | None, sets: int | None) -> LabelSheet:
        drawn = await self._database.analyse(draw, await self._database.read(lines.to_label, run), measure, sets)
        check_size(drawn)
        return await self._database.compute(drawn.seconds, sheet_of, drawn)

    async def add(self, run: RunRow, file: IO[bytes], source: str) -> RunRow:
        measures = judged_measures(run)
        rows = await asyncio.to_thread(read_filled, file, source)
        sets = sets_named(rows, source)
        async with self._locks.setdefault(run.line, asyncio.Lock()):
            latest = await self._database.read(lines.to_label, run)
            draws = [await self._database.analyse(draw, latest, measure, sets) for measure in measures]
            seconds = sum(own.seconds for own in draws)
            labels = await self._database.compute(seconds, labels_in, rows, source, draws, run)
            return await self._runner.rescore(latest, labels=labels)
