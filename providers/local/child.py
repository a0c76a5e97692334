"""An object in a child process, so that neither its work nor its crash reaches the service.

The standard process pool takes one call at a time, and cannot end a call or say how its process died.
"""

import asyncio
import itertools
import os
import pickle
import sys
import threading
import traceback
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any, Self

_HEADER = 8


class Lost(Exception):
    """The other process is gone, or can no longer be trusted to work."""


class Child:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process
        self._numbers = itertools.count()
        self._calls: dict[int, asyncio.Future[Any]] = {}
        self._listening = asyncio.create_task(self._listen())

    @classmethod
    async def start(cls, class_name: str) -> Self:
        """`class_name` is written as module:Class."""
        pipe = asyncio.subprocess.PIPE
        # In a session of its own, Ctrl-C does not reach it: the service decides when it ends.
        command = (sys.executable, "-P", "-m", __name__, class_name)
        return cls(await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, start_new_session=True))

    @property
    def alive(self) -> bool:
        return not self._listening.done()

    async def call(self, method: str, *arguments: Any) -> Any:
        """Calls may overlap. Raises Lost, also for an exception in the method."""
        if not self.alive:
            raise self._death()
        assert self._process.stdin
        number = next(self._numbers)
        self._calls[number] = asyncio.get_running_loop().create_future()
        try:
            self._process.stdin.write(pickle.dumps((number, method, arguments)))
            return await self._calls[number]
        finally:
            del self._calls[number]

    async def close(self) -> None:
        """Ending the process is the one sure way to give a model's memory back."""
        with suppress(ProcessLookupError):
            self._process.kill()
        await asyncio.shield(self._listening)

    async def _listen(self) -> None:
        assert self._process.stdout
        read = self._process.stdout.readexactly
        with suppress(asyncio.IncompleteReadError):
            while True:
                number, result, fault = pickle.loads(await read(int.from_bytes(await read(_HEADER))))
                if (call := self._calls.get(number)) and not call.done():
                    if fault:
                        call.set_exception(Lost(fault))
                    else:
                        call.set_result(result)
        await self._process.wait()
        for call in self._calls.values():
            if not call.done():
                call.set_exception(self._death())

    def _death(self) -> Lost:
        status = self._process.returncode or 0
        return Lost(f"it ended with signal {-status}" if status < 0 else f"it ended with status {status}")


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:500]}"


def _serve(class_name: str) -> None:
    # The pipes are moved aside, so that what a library prints goes to the service's log.
    calls, results = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    target, writing = resolve_name(class_name)(), threading.Lock()

    def answer(number: int, method: str, arguments: tuple[Any, ...]) -> None:
        try:
            data = pickle.dumps((number, getattr(target, method)(*arguments), None))
        except BaseException as error:  # whatever it is, the caller must not wait for ever
            traceback.print_exc()
            data = pickle.dumps((number, None, summary(error)))
        with writing:
            results.write(len(data).to_bytes(_HEADER) + data)
            results.flush()

    try:
        while True:
            threading.Thread(target=answer, args=pickle.load(calls), daemon=True).start()
    finally:
        os._exit(0)  # the service is gone, so no work in progress is worth waiting for


if __name__ == "__main__":
    _serve(sys.argv[1])
