"""One model in a child process, so that neither its work nor its crash reaches the service."""

import asyncio
import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from providers.config import ProviderConfig
from providers.errors import CallFailed, Fault
from providers.local import worker
from providers.messages import AnswerMode, Reply, Request

T = TypeVar("T")

_TEXT_BATCH = 64
_GATHER_SECONDS = 0.01
_IDLE_SECONDS = 300


class Replica:
    def __init__(self, config: ProviderConfig) -> None:
        self._config = config
        self._waiting: deque[tuple[Request, asyncio.Future[Reply]]] = deque()
        self._serving: asyncio.Task[None] | None = None
        self._pool: ProcessPoolExecutor | None = None
        self._process_id: int | None = None
        self._one_job = asyncio.Lock()
        self._idle_timer: asyncio.TimerHandle | None = None

    async def placement(self) -> dict[str, str]:
        return await self._run(worker.placement, self._config)

    async def ask(self, request: Request) -> Reply:
        reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._waiting.append((request, reply))
        if self._serving is None or self._serving.done():
            self._serving = asyncio.create_task(self._serve())
        return await reply

    async def close(self) -> None:
        if self._serving:
            self._serving.cancel()
            await asyncio.wait([self._serving])
        self._unload()

    async def _serve(self) -> None:
        while self._waiting:
            await asyncio.sleep(_GATHER_SECONDS)
            if not (batch := self._next_batch()):
                continue
            try:
                replies = await self._run(worker.answer, self._config, [request for request, _ in batch])
            except CallFailed as failed:
                for _, future in batch:
                    if not future.done():
                        future.set_exception(CallFailed(failed.fault, failed.message))
            else:
                for (_, future), reply in zip(batch, replies, strict=True):
                    if not future.done():
                        future.set_result(reply)

    def _next_batch(self) -> list[tuple[Request, asyncio.Future[Reply]]]:
        """Text prompts to be scored go together. Anything else goes alone."""
        batch: list[tuple[Request, asyncio.Future[Reply]]] = []
        while self._waiting and len(batch) < _TEXT_BATCH:
            request, future = self._waiting[0]
            if batch and not (_scores_text(request) and _scores_text(batch[0][0])):
                break
            self._waiting.popleft()
            if not future.cancelled():
                batch.append((request, future))
        return batch

    async def _run(self, job: Callable[..., T], *arguments: Any) -> T:
        loop = asyncio.get_running_loop()
        async with self._one_job:
            if self._idle_timer:
                self._idle_timer.cancel()
            try:
                if self._pool is None:
                    self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), worker.start)
                    self._process_id = await loop.run_in_executor(self._pool, os.getpid)
                return await loop.run_in_executor(self._pool, job, *arguments)
            except BrokenExecutor as error:
                self._process_id = None
                self._unload()
                message = "The model's process died. The usual cause is too little memory for this model."
                raise CallFailed(Fault.TRANSIENT, message) from error
            finally:
                self._idle_timer = loop.call_later(_IDLE_SECONDS, self._unload)

    def _unload(self) -> None:
        """Ending the process is the one sure way to give the model's memory back."""
        if self._process_id is not None:
            with suppress(ProcessLookupError):
                os.kill(self._process_id, signal.SIGTERM)
        if self._pool is not None:
            self._pool.shutdown(wait=False, cancel_futures=True)
        self._pool = self._process_id = None


def _scores_text(request: Request) -> bool:
    return request.mode is AnswerMode.SCORE and request.image is None
