"""Readers of running runs neither queue for long nor get an old report when a new one is to be had."""

import asyncio
import itertools
import threading
from dataclasses import replace

from evaluation.measurement.view import View
from evaluation.reports import cache
from tests.support.audits import images


def test_a_reader_who_would_queue_gets_the_last_edition_unless_it_is_too_old(audits, monkeypatch):
    run = audits.answered(images(2), lambda call: "Answer: left")
    other, reports = replace(run, id="run_other"), cache.ReportCache(audits.database)
    editions, go = itertools.count(1), threading.Event()

    def read():
        return reports.get(make, run, View())

    def make(cursor, run, view):
        return go.wait(60) if run is other else next(editions)

    async def scenario():
        assert [await read(), await read()] == [1, 2]
        slow = asyncio.create_task(reports.get(make, other, View()))
        for _ in range(2):  # for its request, and then its making, to begin
            await asyncio.sleep(0)
        assert [await read(), await read()] == [2, 2]
        monkeypatch.setattr(cache, "OLDEST_EDITION_SECONDS", 0)
        waiting = asyncio.create_task(read())
        await asyncio.sleep(0)
        go.set()
        assert await asyncio.gather(slow, waiting) == [True, 3]

    asyncio.run(scenario())
