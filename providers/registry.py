"""The configured providers, each built when it is first used."""

import asyncio
from collections.abc import Mapping
from importlib import import_module

from providers.base import Provider
from providers.config import Kind, ProviderConfig
from providers.limits import Lane

# By name, since each SDK takes a second or two to import.
_CLASSES: dict[Kind, str] = {
    "openai": "providers.openai_responses:OpenAIProvider",
    "openai-compatible": "providers.openai_compatible:OpenAICompatibleProvider",
    "anthropic": "providers.anthropic_messages:AnthropicProvider",
    "gemini": "providers.gemini:GeminiProvider",
    "transformers": "providers.local.provider:LocalProvider",
}


class Providers:
    def __init__(self, configs: Mapping[str, ProviderConfig]) -> None:
        self.configs = configs
        self._built: dict[str, Provider] = {}
        self._building = asyncio.Lock()
        self._lanes: dict[tuple[str, str], Lane] = {}

    async def get(self, name: str) -> Provider:
        if name not in self._built:
            async with self._building:
                if name not in self._built:
                    self._built[name] = await asyncio.to_thread(build_provider, name, self.configs[name])
        return self._built[name]

    def lane(self, provider: Provider, model: str) -> Lane:
        if (provider.name, model) not in self._lanes:
            self._lanes[provider.name, model] = Lane(provider.config)
        return self._lanes[provider.name, model]

    async def close(self) -> None:
        for provider in self._built.values():
            await provider.close()


def build_provider(name: str, config: ProviderConfig, key: str | None = None) -> Provider:
    module, _, class_name = _CLASSES[config.kind].partition(":")
    provider: Provider = getattr(import_module(module), class_name)(name, config, key)
    return provider
