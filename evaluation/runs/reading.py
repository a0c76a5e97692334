"""The computing that an answer sets off, which must not hold up the event loop."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from evaluation.benchmarks.base import Benchmark
from storage.database import Database
from storage.errors import WorkerLost
from storage.records import Call, Reading, Response, Result
from storage.turns import FairThreads

T = TypeVar("T")

logger = logging.getLogger(__name__)

# A shorter reply is read in less time than it takes to hand it to a thread and back.
_SHORT_CHARACTERS = 2000
# A longer one is read by a worker process, since a pattern holds the interpreter until it is through the whole reply.
_LONG_CHARACTERS = 100_000
# Threads of their own, so that a paid answer never waits behind a plan or a download.
_THREADS = FairThreads("reading", 4, each=1)


async def result_of(
    database: Database, benchmark: Benchmark, call: Call, response: Response, *, cached: bool = False
) -> Result:
    read = partial(read_reply, database, benchmark, call, response, cached=cached)
    return read() if len(response.text) <= _SHORT_CHARACTERS else await off_the_loop(read)


def read_reply(
    database: Database, benchmark: Benchmark, call: Call, response: Response, *, cached: bool = False
) -> Result:
    """This may block, so it is for a caller that is in a thread already."""
    if len(response.text) > _LONG_CHARACTERS:
        try:
            first, *others = database.workers.run(_readings, benchmark, call, response)
            return Result(call.position, first, response, cached, others=tuple(others))
        except WorkerLost as error:
            logger.warning("The service reads a long reply itself, since it is paid for. %s", error)
    return benchmark.result(call, response, cached=cached)


async def off_the_loop(work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work)


def _readings(benchmark: Benchmark, call: Call, response: Response) -> list[Reading]:
    return list(benchmark.result(call, response).readings.values())
