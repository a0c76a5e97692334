"""Drawing a sheet for people, and making a run of the one that they send back."""

import asyncio
from typing import IO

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

    async def sample(self, run: RunRow, measure: str | None, sets: int | None) -> LabelSheet:
        drawn = await self._database.analyse(draw, run, measure, sets)
        check_size(drawn)
        return await self._database.compute(drawn.seconds, sheet_of, drawn)

    async def add(self, run: RunRow, file: IO[bytes], source: str) -> RunRow:
        measures = judged_measures(run)
        rows = await asyncio.to_thread(read_filled, file, source)
        sets = sets_named(rows, source)
        draws = [await self._database.analyse(draw, run, measure, sets) for measure in measures]
        labels = await self._database.compute(sum(own.seconds for own in draws), labels_in, rows, source, draws)
        run = await self._database.read(lines.to_label, run, labels.measure, labels.sample.sets)
        return await self._runner.rescore(run, labels=labels)
