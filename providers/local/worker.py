"""A replica, in a child process or a Ray actor. Torch is imported inside the methods, so the service can name them.

Failures are returned, not raised: an exception that crosses to the service means that the replica is lost.
"""

import gc
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from providers.config import ProviderConfig
from providers.errors import CallFailed, Fault
from providers.extras import how_to_install
from providers.local.child import summary
from providers.local.traits import Traits, or_refusal
from providers.local.weights import forbid_hub_kernels, revision_to_load
from providers.messages import Reply, Request

# The longest that a new call or a cancellation waits to be passed on.
_EXCHANGE_SECONDS = 0.1


@dataclass(frozen=True)
class Placement:
    # All that decides a model's answers on a machine, beside its weights and traits.
    options: dict[str, Any]
    gpus: int


@dataclass(frozen=True)
class Progress:
    finished: dict[int, Reply | CallFailed]
    # How many calls the replica can work on together.
    batch_size: int


class Worker:
    def __init__(self) -> None:
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        # Without huge pages, Linux takes longer to hand torch a large tensor than torch takes to fill it.
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
        gc.set_threshold(100_000)  # at the default, a quarter of importing torch is garbage collection
        self._calls: dict[int, Future[Reply | CallFailed]] = {}

    def placement(self, config: ProviderConfig) -> Placement | CallFailed:
        def find() -> Placement:
            loading = _import_loading(config)
            return Placement(loading.choose_options(config), loading.gpu_count())

        return or_refusal(find)

    def traits(self, config: ProviderConfig, name: str, weights: str) -> Traits | CallFailed:
        """This needs no GPU."""
        return or_refusal(lambda: _import_loading(config).read_traits(name, weights, config))

    def load(
        self, config: ProviderConfig, name: str, weights: str, options: Mapping[str, Any], replica: int
    ) -> CallFailed | None:
        """`options` are those in the runs' manifests, and `replica` counts from 0 on each machine."""
        # A machine with other weights is asked again every minute, so it is refused before the slow import of torch.
        if isinstance(refusal := or_refusal(lambda: revision_to_load(name, weights)), CallFailed):
            return refusal
        if isinstance(own := self.placement(config), CallFailed):
            return own
        if own.options != options:
            message = f"This machine would run the model with {own.options}, and the run needs {options}."
            return CallFailed(Fault.DENIED, f"{message} Install the same packages on every node, and set dtype.")

        from providers.local import engine, loading

        try:
            self._engine = engine.Engine(loading.load(name, weights, config, replica), config.max_batch_size)
        except CallFailed as failed:
            return failed
        return None

    def exchange(self, new: Mapping[int, Request], cancelled: Sequence[int]) -> Progress:
        """Take calls, and hand back those that are finished. The engine works on meanwhile."""
        for number in cancelled:
            self._calls.pop(number).cancel()
        self._calls.update(zip(new, self._engine.submit(list(new.values())), strict=True))
        wait(self._calls.values(), _EXCHANGE_SECONDS, FIRST_COMPLETED)
        done = [number for number, call in self._calls.items() if call.done()]
        if not done:
            self._engine.check_alive()
        return Progress({number: self._calls.pop(number).result() for number in done}, self._engine.batch_size)


def _import_loading(config: ProviderConfig) -> ModuleType:
    if not config.trust_remote_code:
        forbid_hub_kernels()
    try:
        from providers.local import loading
    except Exception as error:
        message = f"Could not import torch and transformers ({summary(error)}). {how_to_install('local')}"
        raise CallFailed(Fault.DENIED, message) from error
    return loading
