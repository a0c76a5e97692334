"""The computing that an answer sets off, which must not hold up the event loop."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from evaluation.benchmarks.base import Benchmark
from storage.records import Call, Response, Result
from storage.turns import FairThreads

T = TypeVar("T")

# A shorter reply is read in less time than it takes to hand it to a thread and back.
_SHORT_CHARACTERS = 2000
# Threads of their own, so that a paid answer never waits behind a plan or a download.
_THREADS = FairThreads("reading", 4, each=1, gives_way=True)


async def result_of(benchmark: Benchmark, call: Call, response: Response, *, cached: bool = False) -> Result:
    read = partial(benchmark.result, call, response, cached=cached)
    return read() if len(response.text) <= _SHORT_CHARACTERS else await off_the_loop(read)


async def off_the_loop(work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work)
