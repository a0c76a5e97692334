"""A call inside a replica."""

from concurrent.futures import Future
from dataclasses import dataclass, field

from providers.errors import CallFailed
from providers.local.model import Prompt
from providers.messages import Reply, Request


@dataclass(eq=False)
class Job:
    request: Request
    # Never marked as running, so that it can be cancelled to the end.
    reply: Future[Reply | CallFailed] = field(default_factory=Future)
    # Held only from shortly before its turn until it is read, as pixels are large.
    prompt: Future[Prompt] | None = None
    # It was in a group that failed, and may be the cause.
    read_alone: bool = False

    @property
    def kind(self) -> tuple[bool, int | None]:
        """Jobs of a kind take about as long to read."""
        return self.request.image is not None, self.request.parameters.max_image_edge


Group = list[tuple[Job, Prompt]]
