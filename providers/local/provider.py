"""The `transformers` provider, as the service sees it. Nothing here imports torch."""

import asyncio
from importlib.util import find_spec
from typing import Any

from providers.base import Identity, Provider
from providers.config import ProviderConfig
from providers.errors import CallFailed, Unsupported
from providers.local import weights
from providers.local.replica import Replica
from providers.messages import AnswerMode, Parameters, Reply, Request


class LocalProvider(Provider):
    modes = (AnswerMode.SCORE, AnswerMode.GENERATE)
    paid = False
    greedy = True

    def __init__(self, name: str, config: ProviderConfig, key: str | None = None) -> None:
        super().__init__(name, config, key)
        self._replicas: dict[tuple[str, str | None], Replica] = {}
        self._placement: dict[str, str] | None = None

    def missing_setup(self) -> str | None:
        if find_spec("torch") and find_spec("transformers"):
            return None
        return "Local models need torch and transformers. In OccuAudit's source folder, run: pip install '.[local]'"

    async def identify(self, model: str, revision: str | None) -> Identity:
        resolved = await asyncio.to_thread(weights.resolve, model, revision)
        if self._placement is None:
            try:
                self._placement = await self._replica(model, resolved).placement()
            except CallFailed as failed:
                raise Unsupported(failed.message) from failed
        return Identity("transformers", resolved, self._placement)

    def wire_parameters(self, model: str, mode: AnswerMode, parameters: Parameters) -> dict[str, Any]:
        if parameters.reasoning_effort is not None:
            raise Unsupported("Local models take no reasoning_effort. Remove generation.reasoning_effort.")
        if mode is AnswerMode.SCORE:
            return {}
        sampling = {"temperature": parameters.temperature} if parameters.temperature else {}
        return {"max_new_tokens": parameters.max_tokens, "do_sample": bool(sampling), **sampling}

    async def send(self, request: Request) -> Reply:
        return await self._replica(request.model, request.weights).ask(request)

    async def close(self) -> None:
        for replica in self._replicas.values():
            await replica.close()

    def _replica(self, model: str, resolved: str | None) -> Replica:
        if (model, resolved) not in self._replicas:
            self._replicas[model, resolved] = Replica(self.config)
        return self._replicas[model, resolved]
