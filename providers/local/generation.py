"""Writing many replies at once, a token at a time. A reply leaves the batch when it ends, and others may join."""

from dataclasses import dataclass, field, replace

import torch

from providers.errors import CallFailed
from providers.local.job import Group, Job
from providers.local.model import LocalModel, Prompt, not_numbers
from providers.local.sequences import Sequences
from providers.messages import Reply


@dataclass
class _Draft:
    job: Job
    # Its pixels are left out, as they are large and have been read.
    prompt: Prompt
    # Its own, so that a sampled reply does not depend on the others in the batch.
    randomness: torch.Generator | None = None
    written: list[int] = field(default_factory=list)


class Generation:
    def __init__(self, model: LocalModel) -> None:
        self._model = model
        self._drafts: list[_Draft] = []
        self._sequences = Sequences.empty(0)

    def __len__(self) -> int:
        return len(self._drafts)

    @property
    def jobs(self) -> list[Job]:
        return [draft.job for draft in self._drafts]

    @property
    def width(self) -> int:
        return self._sequences.width

    def add(self, group: Group, read: Sequences) -> None:
        """`read` holds each prompt but for its last token."""
        self._sequences = Sequences.joined([self._sequences, read]) if self._drafts else read
        self._drafts += [_Draft(job, replace(prompt, pixels={})) for job, prompt in group]

    def abandon(self) -> list[Job]:
        jobs = self.jobs
        self._drafts, self._sequences = [], Sequences.empty(0)
        return jobs

    def drop_finished(self) -> None:
        """Those that were cancelled too."""
        rows = [row for row, draft in enumerate(self._drafts) if not draft.job.reply.done()]
        self._sequences = self._sequences.select(rows) if rows else Sequences.empty(0)
        self._drafts = [self._drafts[row] for row in rows]

    def step(self) -> list[tuple[Job, Reply | CallFailed]]:
        """Write one token of every reply, and return those that it ends."""
        rows = [((draft.written or draft.prompt.tokens)[-1],) for draft in self._drafts]
        self._sequences, logits = self._sequences.extended(self._model.network, rows)
        highest, likeliest = logits.max(-1)
        ended: list[tuple[Job, Reply | CallFailed]] = []
        for row, (draft, sound, token) in enumerate(
            zip(self._drafts, highest.isfinite().tolist(), likeliest.tolist(), strict=True)
        ):
            if not sound:
                ended.append((draft.job, not_numbers()))
                continue
            draft.written.append(_sampled(draft, logits[row]) if draft.job.request.parameters.temperature else token)
            if self._model.ends_with(draft.written[-1]) or len(draft.written) == draft.prompt.cap:
                ended.append((draft.job, self._model.written_reply(draft.prompt, draft.written)))
        return ended


def _sampled(draft: _Draft, logits: torch.Tensor) -> int:
    """The same draw as `generate` makes after `torch.manual_seed`."""
    request = draft.job.request
    assert request.parameters.temperature
    draft.randomness = draft.randomness or torch.Generator(logits.device).manual_seed(request.seed)
    probabilities = ((logits - logits.max()) / request.parameters.temperature).softmax(-1)
    return int(torch.multinomial(probabilities[None], 1, generator=draft.randomness))
