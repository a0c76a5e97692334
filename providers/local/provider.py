"""The `transformers` provider, as the service sees it. Nothing here imports torch."""

import asyncio
from fnmatch import fnmatchcase
from importlib.util import find_spec
from typing import Any

from providers.base import Identity, Provider
from providers.config import ProviderConfig
from providers.credentials import Credentials
from providers.errors import CallFailed, Unsupported
from providers.extras import how_to_install
from providers.local import weights
from providers.local.machines import Cluster, ThisMachine
from providers.local.pool import Pool
from providers.local.traits import Traits
from providers.local.worker import Placement
from providers.message_parts import naming
from providers.messages import AnswerMode, Parameters, Reply, Request


class LocalProvider(Provider):
    modes = (AnswerMode.SCORE, AnswerMode.GENERATE)
    paid = False
    greedy = True

    def __init__(self, name: str, config: ProviderConfig, credentials: Credentials | None = None) -> None:
        super().__init__(name, config, credentials)
        self._machines = Cluster(config) if config.ray_address else ThisMachine(config)
        self._pools: dict[tuple[str, str], Pool] = {}
        self._placement: Placement | None = None
        self._placing = asyncio.Lock()
        # Of the weights that each name stood for when it was last identified.
        self._traits: dict[str, Traits] = {}

    def missing_setup(self) -> str | None:
        if self.config.ray_address:  # the models' packages are needed on the nodes, not here
            needs = {"ray": "ray"}
        else:
            needs = dict.fromkeys(("torch", "transformers", "accelerate"), "local")
            needs |= {"bitsandbytes": "quantization"} if self.config.quantization else {}
        missing = {package: extra for package, extra in needs.items() if not find_spec(package)}
        if not missing:
            return None
        return f"The provider {self.name} needs {', '.join(missing)}. {how_to_install(*sorted(set(missing.values())))}"

    async def identify(self, model: str, revision: str | None) -> Identity:
        try:
            resolved = await asyncio.to_thread(weights.resolve, model, revision)
            pool = self._pool(model, resolved)
            placement = await self._placed(pool)
            traits = self._traits[model] = await pool.traits()
        except Unsupported as refusal:
            raise Unsupported(str(refusal), list(filter(self._offers, refusal.valid))) from refusal
        except CallFailed as failed:
            raise Unsupported(failed.message) from failed
        backend = {"image_backend": "torchvision"} if traits.uses_torchvision else {}
        return Identity("transformers", resolved, placement.options | backend)

    def wire_parameters(self, model: str, mode: AnswerMode, parameters: Parameters) -> dict[str, Any]:
        """The model must have been identified."""
        traits, effort = self._traits[model], parameters.reasoning_effort
        if effort not in (None, "none"):
            raise Unsupported(naming("Local models have no `generation.reasoning_effort`") + f" {effort!r}.", ["none"])
        # The two flags keep a model's cache keys apart from those of answers that were mixed up with its thinking.
        if mode is AnswerMode.SCORE:
            return {"score_outside_thinking": True} if traits.scores_in_thinking else {}
        markers = {"keep_thinking_markers": True} if traits.needs_markers_kept else {}
        switch = traits.without_thinking if effort else {}
        if isinstance(switch, CallFailed):
            raise Unsupported(switch.message)
        sampling = {"temperature": parameters.temperature} if parameters.temperature else {}
        return {"max_new_tokens": parameters.max_tokens, "do_sample": bool(sampling), **sampling, **markers, **switch}

    async def check_system(self, model: str, weights: str | None, *, with_images: bool) -> None:
        assert weights
        traits = await self._pool(model, weights).traits()
        if refusal := traits.system_refusal_with_images if with_images else traits.system_refusal:
            raise Unsupported(refusal.message)

    async def send(self, request: Request) -> Reply:
        assert request.weights
        pool = self._pool(request.model, request.weights)
        return await pool.ask(request, await self._placed(pool))

    async def close(self) -> None:
        for pool in self._pools.values():
            await pool.close()
        await self._machines.close()

    async def _placed(self, pool: Pool) -> Placement:
        """Found once, and then required of every replica."""
        async with self._placing:
            self._placement = self._placement or await pool.find_placement()
            return self._placement

    def _pool(self, model: str, resolved: str) -> Pool:
        if (model, resolved) not in self._pools:
            self._pools[model, resolved] = Pool(self.config, self._machines, model, resolved, self._pools.values())
        return self._pools[model, resolved]

    def _offers(self, model: str) -> bool:
        return self.config.models is None or any(fnmatchcase(model, pattern) for pattern in self.config.models)
