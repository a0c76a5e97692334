"""`occuaudit serve` in a process of its own. It is forked with its imports done, since some tests start fifty."""

import multiprocessing
import os
import sys

from occuaudit.cli import app

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.support.warm"])


def serve_in_a_process(config, data_dir, log):
    announcements, announcer = _context.Pipe(duplex=False)
    arguments = ["serve", "--port=0", f"--config={config}", f"--data-dir={data_dir}"]
    process = _context.Process(target=_serve, args=(arguments, announcer, log))
    process.start()
    announcer.close()
    with announcements, open(announcements.fileno(), closefd=False) as lines:
        return process, lines.readline().split()[-1]


def _serve(arguments, announcer, log):
    os.dup2(announcer.fileno(), 1)
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    app(arguments)
