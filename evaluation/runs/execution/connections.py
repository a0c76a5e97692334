"""How many calls may be in flight at once, since each holds a connection and so a file descriptor."""

import asyncio
import sys
from collections import defaultdict
from contextlib import suppress

if sys.platform != "win32":
    import resource

_WANTED_DESCRIPTORS = 65_536


class Connections:
    """The other descriptors are for idle connections, callers, images and the database."""

    def __init__(self, descriptors: int) -> None:
        self._of_service = asyncio.Semaphore(descriptors * 3 // 8)
        self._of_project: defaultdict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(descriptors // 4))

    async def take(self, project: str) -> None:
        await self._of_project[project].acquire()
        try:
            await self._of_service.acquire()
        except BaseException:
            self._of_project[project].release()
            raise

    def give_back(self, project: str) -> None:
        self._of_service.release()
        self._of_project[project].release()


def raise_descriptor_limit() -> int:
    """As far as the system allows, and returns it. The usual 1,024 is meant for programs that use `select`."""
    if sys.platform == "win32":
        return _WANTED_DESCRIPTORS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS refuses less than the hard limit that it states
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _WANTED_DESCRIPTORS)), hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
