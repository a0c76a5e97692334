"""What a replica's process runs. Torch is imported inside the functions, so the service can name them."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from providers.config import ProviderConfig
from providers.errors import CallFailed, Fault
from providers.messages import AnswerMode, Reply, Request

if TYPE_CHECKING:
    from providers.local.model import LocalModel

_loaded: "LocalModel | None" = None


def start() -> None:
    # Ctrl-C reaches the whole process group, and the service decides when this process ends.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    threading.Thread(target=_exit_with_the_service, daemon=True).start()


def placement(config: ProviderConfig) -> dict[str, str]:
    try:
        from providers.local.model import choose_placement
    except Exception as error:
        raise CallFailed(Fault.DENIED, f"Could not import torch and transformers: {_summary(error)}") from None
    device, dtype = choose_placement(config)
    return {"device": device.partition(":")[0], "dtype": dtype}


def answer(config: ProviderConfig, requests: Sequence[Request]) -> list[Reply]:
    import torch

    from providers.local.scoring import score

    model = _load(config, requests[0])
    try:
        with torch.inference_mode():
            if requests[0].mode is AnswerMode.SCORE:
                return score(model, requests)
            return [model.generate(request) for request in requests]
    except CallFailed:
        raise
    except Exception as error:
        fault = Fault.TRANSIENT if isinstance(error, torch.OutOfMemoryError) else Fault.REJECTED
        raise CallFailed(fault, f"The model failed: {_summary(error)}") from None


def _load(config: ProviderConfig, request: Request) -> "LocalModel":
    from providers.local.model import LocalModel

    global _loaded
    if _loaded is None:
        try:
            _loaded = LocalModel(request.model, request.weights, config)
        except Exception as error:
            raise CallFailed(Fault.DENIED, f"Could not load {request.model}: {_summary(error)}") from None
    return _loaded


def _summary(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:500]}"


def _exit_with_the_service() -> None:
    service = multiprocessing.parent_process()
    assert service is not None
    service.join()
    os._exit(1)
