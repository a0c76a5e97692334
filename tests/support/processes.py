"""The command line in a process of its own. It is forked with its imports done, which would be most of its cost."""

import itertools
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from functools import partial
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from multiprocessing.util import get_temp_dir
from pathlib import Path
from subprocess import PIPE, TimeoutExpired
from types import SimpleNamespace

from occuaudit import temporary
from occuaudit.cli import app
from storage import long_values

BIN = Path(sys.executable).parent

multiprocessing.set_forkserver_preload(["tests.support.warm"])
# The fork server's socket goes here. A test's own TMPDIR would be too long a path for it.
get_temp_dir()
# As a new process does. Otherwise two services on one folder would give their long values the same ids.
os.register_at_fork(after_in_child=lambda: setattr(long_values, "_ids", itertools.count(time.time_ns())))


class Forked:
    """As much of `Popen` as the tests and `temporary_service` use, for a command that has the word `occuaudit`."""

    def __init__(self, command, *, stdin=None, stdout=None, stderr=None, by="forkserver", text=True, **surroundings):
        ours, its = {}, {}
        for number, stream in enumerate((stdin, stdout, stderr)):
            if stream == PIPE:
                read, write = os.pipe()
                ours[number], its[number] = (os.fdopen(write, "w"), read) if number == 0 else (os.fdopen(read), write)
            elif stream is not None:
                its[number] = os.dup(stream.fileno())
        self.stdin, self.stdout, self.stderr = map(ours.get, range(3))
        # A descriptor reaches the new process only as a Connection.
        streams = {number: Connection(descriptor) for number, descriptor in its.items()}
        inherited = [stream.fileno() for stream in ours.values()] if by == "fork" else []
        arguments = [str(word) for word in command[command.index("occuaudit") + 1 :]]
        surroundings = {"cwd": Path.cwd(), "env": dict(os.environ)} | surroundings
        if by == "forkserver":
            # It imports from the folder in which it starts.
            with chdir(Path(__file__).parents[2]):
                forkserver.ensure_running()
        self.process = multiprocessing.get_context(by).Process(
            target=_run, args=(arguments, streams, inherited), kwargs=surroundings
        )
        self.process.start()
        self.pid = self.process.pid
        for stream in streams.values():
            stream.close()

    @property
    def returncode(self):
        return self.process.exitcode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def wait(self, timeout=None):
        self.process.join(timeout)
        if self.returncode is None:
            self.kill()
            raise TimeoutExpired("occuaudit", timeout)
        return self.returncode

    def communicate(self, timeout):
        with ThreadPoolExecutor() as pool:
            texts = pool.map(lambda stream: stream.read(), (self.stdout, self.stderr))
            self.wait(timeout)
            return tuple(texts)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for stream in filter(None, (self.stdin, self.stdout, self.stderr)):
            stream.close()
        self.wait()


def forking(by="forkserver"):
    """What takes the place of `subprocess` in occuaudit/temporary.py."""
    return SimpleNamespace(PIPE=PIPE, Popen=partial(Forked, by=by))


def _run(arguments, streams, inherited, *, cwd, env, start_new_session=False):
    for descriptor in inherited:
        os.close(descriptor)
    for number, stream in streams.items():
        os.dup2(stream.fileno(), number)
        stream.close()
    if 0 in streams:
        sys.stdin = os.fdopen(0, closefd=False)
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    if start_new_session:
        os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    # The service that a command starts is that command's child.
    temporary.subprocess = forking("fork")
    sys.argv = [str(BIN / "occuaudit"), *arguments]
    app()


def serve_in_a_process(config, data_dir, log):
    with log.open("a") as errors:
        command = ["occuaudit", "serve", "--port=0", f"--config={config}", f"--data-dir={data_dir}"]
        service = Forked(command, stdout=PIPE, stderr=errors)
    with service.stdout as lines:
        return service.process, lines.readline().split()[-1]
