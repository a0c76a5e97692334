"""Real replicas on threads of the test's process, which saves importing torch where processes are not the subject."""

import asyncio
import gc
import os
import pickle
from contextlib import contextmanager
from unittest import mock

from providers.local.machines import ThisMachine
from providers.local.worker import Worker
from tests.support.sizes import IS_LONG


class ThreadReplica:
    def __init__(self):
        # A worker expects a process of its own, and sets that up for itself.
        threshold = gc.get_threshold()
        with mock.patch.dict(os.environ):
            self._worker = Worker()
        gc.set_threshold(*threshold)

    async def call(self, method, *arguments):
        return _as_sent(await asyncio.to_thread(getattr(self._worker, method), *_as_sent(arguments)))

    async def close(self):
        pass


def _as_sent(value):
    return pickle.loads(pickle.dumps(value))


@contextmanager
def replicas_on_threads():
    """In `make test-long` they stay processes."""

    async def start(_machines, _slot):
        return ThreadReplica()

    with mock.patch.object(ThisMachine, "start", ThisMachine.start if IS_LONG else start):
        yield
