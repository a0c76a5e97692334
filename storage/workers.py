"""Worker processes, so that long work in Python does not hold the service's interpreter.

A job is a function and its arguments, which are pickled. A cursor or a spill among them stays in the service, and the
worker calls its methods from afar. The standard pools cannot do that, and one death breaks them whole.
"""

import copyreg
import gc
import os
import pickle
import shutil
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from tempfile import SpooledTemporaryFile, TemporaryFile
from typing import IO, Any, ParamSpec, TypeVar

from storage.errors import WorkerLost
from storage.rows import Cursor
from storage.spill import Spill

P = ParamSpec("P")
T = TypeVar("T")

_IDLE_SECONDS = 60
# Each call from afar waits for the service's interpreter, so a file is read in large blocks.
_BLOCK_BYTES = 1 << 20
# Fetching and pickling rows holds the service's interpreter, so they come a few at a time.
_ROWS_AT_ONCE = 500
_CALL, _RESULT, _ERROR = range(3)


class Workers:
    """A job takes an idle process or starts one, so there are never more than the threads that wait for them."""

    def __init__(self) -> None:
        self._changing = threading.Lock()
        self._idle: dict[_Worker, threading.Timer] = {}
        self._busy: set[_Worker] = set()
        self._is_closed = False

    def run(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Blocks until the job is done. Raises what it raised, or WorkerLost."""
        worker = self._take()
        try:
            kind, value = worker.run(partial(work, *args, **kwargs))
        except BaseException:
            worker.end()
            raise
        finally:
            self._put_back(worker)
        result: T = _unwrapped(kind, value)
        return result

    def close(self) -> None:
        """Jobs that are under way fail."""
        with self._changing:
            self._is_closed = True
            idle, busy = list(self._idle), list(self._busy)
        for worker in idle:
            self._retire(worker)
        for worker in busy:
            worker.process.kill()

    def _take(self) -> "_Worker":
        with self._changing:
            if self._is_closed:
                raise WorkerLost("The service is stopping. Try again once it has started.")
            worker = next((idle for idle in reversed(self._idle) if idle.process.poll() is None), None) or _Worker()
            if timer := self._idle.pop(worker, None):
                timer.cancel()
            self._busy.add(worker)
            return worker

    def _put_back(self, worker: "_Worker") -> None:
        with self._changing:
            self._busy.remove(worker)
            self._idle[worker] = timer = threading.Timer(
                0 if self._is_closed else _IDLE_SECONDS, self._retire, [worker]
            )
            timer.daemon = True
            timer.start()

    def _retire(self, worker: "_Worker") -> None:
        with self._changing:
            timer = self._idle.pop(worker, None)
        if timer:
            timer.cancel()
            worker.end()


class _Worker:
    def __init__(self) -> None:
        command = [sys.executable, "-P", "-c", f"import {__name__}; {__name__}.serve()"]
        environment, pipe = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}, subprocess.PIPE
        try:
            # In a session of its own, Ctrl-C does not reach it: the service decides when it ends.
            self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, start_new_session=True)
        except OSError as error:
            raise WorkerLost(f"A process for this large job could not start: {error.strerror}. Try again.") from error

    def run(self, job: Callable[[], object]) -> tuple[int, Any]:
        to_worker, from_worker, lent = self.process.stdin, self.process.stdout, list[object]()
        assert to_worker and from_worker

        def lend(stand_in: Callable[[int], object], value: object) -> tuple[Any, ...]:
            lent.append(value)
            return stand_in, (len(lent) - 1,)

        stand_ins = {Cursor: _LentCursor, Spill: _Lent, SpooledTemporaryFile: _copy_of_file}
        pickler = pickle.Pickler(to_worker)
        pickler.dispatch_table = copyreg.dispatch_table | {kind: partial(lend, own) for kind, own in stand_ins.items()}
        try:
            pickler.dump(job)
            del pickler  # it remembers every object of the job
            to_worker.flush()
            while (message := pickle.load(from_worker))[0] == _CALL:
                _, number, name, arguments = message
                _send(to_worker, _outcome(partial(_use, lent[number], name, arguments)))
        except (EOFError, ConnectionError, pickle.UnpicklingError) as error:
            self.end()
            raise WorkerLost(
                f"The process for this large job ended with status {self.process.returncode}, as when memory runs out "
                "or the service stops. Nothing was changed. Try again, or split the job."
            ) from error
        return message[0], message[1]

    def end(self) -> None:
        self.process.kill()
        with suppress(ValueError):  # its pipes are closed if it has ended before
            self.process.communicate()


def _use(lent: Any, name: str, arguments: tuple[Any, ...]) -> Any:
    if name == "description":
        return [(column, str(kind)) for column, kind, *_ in lent.description]
    result = getattr(lent, name)(*arguments)
    return None if result is lent else result


def _outcome(work: Callable[[], object]) -> tuple[int, Any]:
    try:
        return _RESULT, work()
    except Exception as error:
        # A traceback is not pickled.
        error.add_note(traceback.format_exc())
        return _ERROR, error


def _unwrapped(kind: int, value: Any) -> Any:
    if kind == _ERROR:
        raise value
    return value


def _send(channel: IO[bytes], message: object) -> None:
    pickle.dump(message, channel)
    channel.flush()


# The rest runs in the worker.

_to_service: IO[bytes]
_copies: dict[int, IO[bytes]] = {}


def serve() -> None:
    # Its jobs build hundreds of thousands of small objects, which the default threshold would look through many times.
    gc.set_threshold(50_000)
    global _to_service
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    # What a library prints then goes to the service's log.
    _to_service = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with suppress(EOFError, ConnectionError):
        while True:
            _send(_to_service, _outcome(partial(_with_its_files, pickle.load(sys.stdin.buffer))))


def _with_its_files(job: Callable[[], T]) -> T:
    try:
        for number, copy in _copies.items():
            _Lent(number).seek(0)
            shutil.copyfileobj(_Lent(number), copy, _BLOCK_BYTES)
            copy.seek(0)
        return job()
    finally:
        _copies.clear()


def _end_with(service: int) -> None:
    """A service that is killed cannot end its workers, and a busy worker would not notice its closed pipe."""
    while os.getppid() == service:
        time.sleep(0.2)
    os._exit(0)


class _Lent:
    def __init__(self, number: int) -> None:
        self._number = number

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self._call, name)

    def _call(self, name: str, *arguments: object) -> Any:
        _send(_to_service, (_CALL, self._number, name, arguments))
        return _unwrapped(*pickle.load(sys.stdin.buffer))


class _LentCursor(_Lent):
    def execute(self, *arguments: object) -> "_LentCursor":
        self._call("execute", *arguments)
        return self

    def fetchmany(self, most: int) -> list[Any]:
        return list(self._call("fetchmany", min(most, _ROWS_AT_ONCE)))

    def fetchall(self) -> list[Any]:
        return [row for rows in iter(partial(self.fetchmany, _ROWS_AT_ONCE), []) for row in rows]

    @property
    def description(self) -> Any:
        return self._call("description")


def _copy_of_file(number: int) -> IO[bytes]:
    """No call can be made while the job is being unpickled, so the copy is filled after that."""
    _copies[number] = TemporaryFile()  # noqa: SIM115 - it is closed when the job lets go of it
    return _copies[number]
