"""A replica's loop: which calls to read next, when to write, and what to do when a batch fails."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue

import torch

from providers.errors import CallFailed, Fault
from providers.local import plain
from providers.local.batch_limit import BatchLimit
from providers.local.child import summary
from providers.local.generation import Generation
from providers.local.job import Group, Job
from providers.local.model import LocalModel, Prompt, out_of_memory
from providers.local.prefill import Prefill
from providers.local.prompts import Prompter
from providers.local.scoring import score
from providers.message_parts import naming
from providers.messages import AnswerMode, Reply, Request

# Groups are sized to be read in about this long, which bounds how long an answer or a cancellation waits.
_GROUP_SECONDS = 4
# Filling the batch first makes writing cheaper, but replies that are under way get a turn after this long.
_READING_SECONDS = 20
_WRITING_SECONDS = 5
# Caps are far above what most replies take, so memory is set aside for no more than this.
_RESERVED_TOKENS = 1024
_PREPARED_AHEAD = 8


class Engine:
    def __init__(self, model: LocalModel, max_batch_size: int) -> None:
        self._model = model
        self._limit = BatchLimit(max_batch_size if model.batches else 1)
        # Reading takes far more memory for each call than writing does, so it has a limit of its own.
        self._reading_limit = BatchLimit(self._limit.size)
        self._prompter = Prompter(model)
        self._preparing = ThreadPoolExecutor(1, "prompts")
        self._prefill = Prefill(model)
        self._generation = Generation(model)
        self._arrivals: SimpleQueue[list[Job]] = SimpleQueue()
        self._waiting: list[Job] = []
        self._group_sizes: dict[object, int] = {}
        self._seconds_reading = 0.0
        self._writing_until = 0.0
        self._crash: BaseException | None = None
        threading.Thread(target=self._run, name="engine", daemon=True).start()

    @property
    def batch_size(self) -> int:
        return self._limit.size

    def submit(self, requests: Sequence[Request]) -> list[Future[Reply | CallFailed]]:
        """Each future gives a reply or a failure, and may be cancelled at any time."""
        if jobs := [Job(request) for request in requests]:
            self._arrivals.put(jobs)
        return [job.reply for job in jobs]

    def check_alive(self) -> None:
        if self._crash:
            raise RuntimeError(summary(self._crash)) from self._crash

    def _run(self) -> None:
        try:
            if self._model.network.device.type == "cuda":
                torch.cuda.set_device(self._model.network.device)  # each thread has its own
            with torch.inference_mode():
                while True:
                    self._take_turn()
        except BaseException as error:
            self._crash = error

    def _take_turn(self) -> None:
        while not self._arrivals.empty() or not (self._waiting or self._generation):
            self._waiting += self._arrivals.get()
        self._waiting = [job for job in self._waiting if not job.reply.done()]
        group = self._next_group()
        try:
            if group:
                self._read(group)
            elif self._generation:
                self._write()
            self._generation.drop_finished()
            return
        except Exception as error:
            # After a fault in a kernel CUDA refuses all further work, so only a new process helps.
            if "CUDA error" in str(error) and not out_of_memory(error):
                raise
            failure = _as_failure(error)
        # Out here the traceback is gone, and with it the tensors that it held.
        if group:
            self._recover_from_reading([job for job, _ in group], failure)
        else:
            self._recover_from_writing(failure)

    def _next_group(self) -> Group:
        """Take the jobs to read now out of the queue. With none, it is the turn of the replies under way."""
        if not self._waiting:
            return []
        first, free = self._waiting[0], self._limit.size - len(self._generation)
        size = 1 if first.read_alone else min(self._group_sizes.get(first.kind, 2), self._reading_limit.size)
        alike = [job for job in self._waiting if job.kind == first.kind and job.read_alone == first.read_alone]
        prompts = [self._prepared(job) for job in alike[: size + max(size, _PREPARED_AHEAD)]][: max(0, min(size, free))]
        # Waiting until a quarter of the batch is free lets the newcomers be read together.
        if self._generation and (
            free < max(1, self._limit.size // 4) or time.monotonic() < self._writing_until or not prompts[-1].done()
        ):
            return []
        group: Group = []
        for job, prompt in zip(alike, prompts, strict=False):
            if error := prompt.exception():
                self._finish(job, _as_failure(error))
            elif self._fits([*group, (job, prompt.result())]):
                group.append((job, prompt.result()))
                self._waiting.remove(job)
                job.prompt = None
            else:
                break
        return group

    def _prepared(self, job: Job) -> Future[Prompt]:
        job.prompt = job.prompt or self._preparing.submit(self._prompter.prepare, job.request)
        return job.prompt

    def _fits(self, group: Group) -> bool:
        """Every row is as wide as the widest. One call alone is always tried."""
        rows = len(self._generation) + len(group)
        widths = (len(prompt.tokens) + min(prompt.cap, _RESERVED_TOKENS) for _, prompt in group)
        return rows == 1 or rows * max(self._generation.width, *widths) <= self._model.cache_tokens

    def _read(self, group: Group) -> None:
        if not self._model.fast:
            [(job, prompt)] = group
            return self._finish(job, plain.answer(self._model, prompt, job.reply.cancelled))
        started = time.monotonic()
        read = self._prefill.read([prompt for _, prompt in group])
        scored = [row for row, (job, _) in enumerate(group) if job.request.mode is AnswerMode.SCORE]
        if scored:
            jobs, prompts = zip(*(group[row] for row in scored), strict=True)
            # A prompt's options take several rows, each with a copy of its cache.
            room = self._model.cache_tokens // read.width - len(self._generation)
            most_rows = max(1, min(self._reading_limit.size, room))
            for job, outcome in zip(jobs, score(self._model, prompts, read.select(scored), most_rows), strict=True):
                self._finish(job, outcome)
        if written := [row for row in range(len(group)) if row not in scored]:
            self._generation.add([group[row] for row in written], read.select(written))
        return self._pace(group, time.monotonic() - started)

    def _pace(self, group: Group, seconds: float) -> None:
        kind = group[0][0].kind
        in_time = int(len(group) * _GROUP_SECONDS / max(seconds, 1e-3))
        self._group_sizes[kind] = max(1, min(in_time, max(2 * len(group), self._group_sizes.get(kind, 0))))
        self._seconds_reading = self._seconds_reading + seconds if self._generation else 0
        if self._seconds_reading > _READING_SECONDS:
            self._writing_until = time.monotonic() + _WRITING_SECONDS

    def _write(self) -> None:
        for job, outcome in self._generation.step():
            self._finish(job, outcome)
        self._seconds_reading = 0

    def _recover_from_reading(self, jobs: list[Job], failure: CallFailed) -> None:
        # The group may have joined the replies under way before the failure.
        under_way = self._generation.jobs
        jobs = [job for job in jobs if job not in under_way and not job.reply.done()]
        if not jobs:
            return self._recover_from_writing(failure)
        if failure.fault is not Fault.TRANSIENT:
            for job in jobs:
                job.read_alone = True
            return self._retry_or_fail(jobs, failure, retry=len(jobs) > 1)
        self._prefill.forget()
        # Even one call's options are scored together, so it has had its last chance only at a limit of one.
        retry = self._reading_limit.size > 1 or bool(under_way)
        if len(jobs) == 1 and under_way:
            self._limit.halve(len(under_way) + 1)
        else:
            self._reading_limit.halve(len(jobs))
        return self._retry_or_fail(jobs, failure, retry=retry)

    def _recover_from_writing(self, failure: CallFailed) -> None:
        """The replies start again in smaller batches. Being greedy or seeded, they come out the same."""
        jobs = [job for job in self._generation.abandon() if not job.reply.done()]
        self._prefill.forget()
        if len(jobs) > 1:
            self._limit.halve(len(jobs))
        self._retry_or_fail(jobs, failure, retry=len(jobs) != 1)

    def _retry_or_fail(self, jobs: list[Job], failure: CallFailed, *, retry: bool) -> None:
        if retry:
            self._waiting[:0] = jobs
        else:
            self._finish(jobs[0], failure)

    def _finish(self, job: Job, outcome: Reply | CallFailed) -> None:
        if isinstance(outcome, Reply):
            self._limit.note_answer()
            self._reading_limit.note_answer()
        with suppress(InvalidStateError):  # it was cancelled meanwhile
            job.reply.set_result(outcome)


def _as_failure(error: BaseException) -> CallFailed:
    """A new exception, with no traceback to keep tensors alive."""
    if isinstance(error, CallFailed):
        return CallFailed(error.fault, error.message)
    if out_of_memory(error):
        advice = naming(
            "Lower `generation.max_image_edge` or `generation.max_tokens`, or set the provider's device_map or "
            "quantization."
        )
        return CallFailed(Fault.TRANSIENT, "The model ran out of memory on this call alone. " + advice)
    return CallFailed(Fault.REJECTED, f"The model failed: {summary(error)}")
