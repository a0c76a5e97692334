"""Work whose length a caller decides, such as making a plan or reading an import."""

import asyncio
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from storage.turns import FairThreads

P = ParamSpec("P")
T = TypeVar("T")

_THREADS = FairThreads("compute", 12, each=3, gives_way=True)


async def compute(work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Not `asyncio.to_thread`, whose jobs may be awaited by every project: opening a shared dataset, or signing in."""
    return await asyncio.wrap_future(_THREADS.submit(work, *args, **kwargs))
