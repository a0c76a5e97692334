"""The configured providers, each built when it is first used."""

import asyncio
from collections.abc import Mapping
from pkgutil import resolve_name
from weakref import WeakValueDictionary

from cachetools import LRUCache

from providers.base import Provider
from providers.config import Cloud, Kind, ProviderConfig
from providers.credentials import Credentials
from providers.limits import Lane

# By name, since each SDK takes a second or two to import.
_CLASSES: dict[Kind, str] = {
    "openai": "providers.openai_responses:OpenAIProvider",
    "openai-compatible": "providers.openai_compatible:OpenAICompatibleProvider",
    "anthropic": "providers.anthropic_messages:AnthropicProvider",
    "gemini": "providers.gemini:GeminiProvider",
    "transformers": "providers.local.provider:LocalProvider",
    "http": "providers.application:ApplicationProvider",
}
_CLOUD_CLASSES: dict[tuple[Kind, Cloud], str] = {
    ("anthropic", "bedrock"): "providers.clouds.claude:BedrockClaude",
    ("anthropic", "vertex"): "providers.clouds.claude:VertexClaude",
    ("gemini", "vertex"): "providers.clouds.gemini:VertexGemini",
}
MOST_IDLE_LANES = 500


class Providers:
    def __init__(self, configs: Mapping[str, ProviderConfig]) -> None:
        self.configs = configs
        self._built: dict[str, Provider] = {}
        self._building = asyncio.Lock()
        # A lane lives while a run has it. The latest are kept for longer, with the limits that they have learnt.
        self._lanes: WeakValueDictionary[tuple[str, str | None, str, int], Lane] = WeakValueDictionary()
        self._latest_lanes: LRUCache[object, Lane] = LRUCache(MOST_IDLE_LANES)

    async def get(self, name: str) -> Provider:
        if name not in self._built:
            async with self._building:
                if name not in self._built:
                    self._built[name] = await asyncio.to_thread(build_provider, name, self.configs[name])
        return self._built[name]

    def lane(self, provider: Provider, model: str) -> Lane:
        # Runs that bring one endpoint may each name a concurrency, and the first must not decide for the rest.
        key = (provider.name, provider.route, model, provider.config.max_concurrency)
        lane = self._latest_lanes[key] = self._lanes.setdefault(key, Lane(provider.config))
        return lane

    async def close(self) -> None:
        for provider in self._built.values():
            await provider.close()


def build_provider(name: str, config: ProviderConfig, credentials: Credentials | None = None) -> Provider:
    path = _CLOUD_CLASSES[config.kind, config.cloud] if config.cloud else _CLASSES[config.kind]
    provider: Provider = resolve_name(path)(name, config, credentials)
    return provider
