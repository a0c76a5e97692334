"""The configured providers, each built when it is first used."""

import asyncio
from collections.abc import Mapping
from fnmatch import fnmatchcase
from importlib import import_module

from providers.base import Provider
from providers.config import Kind, ProviderConfig
from providers.errors import Unsupported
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
                    self._built[name] = await asyncio.to_thread(_build, name, self.configs[name])
        return self._built[name]

    async def resolve(self, qualified_model: str) -> tuple[Provider, str]:
        """Split "provider/model id", and check both parts against the configuration."""
        name, _, model = qualified_model.partition("/")
        if name not in self.configs or not model.strip():
            raise Unsupported(
                f'{qualified_model!r} names no model of a configured provider. Write "<provider>/<model id>".',
                sorted(self.configs),
            )
        allowed = self.configs[name].models
        if allowed is not None and not any(fnmatchcase(model, pattern) for pattern in allowed):
            raise Unsupported(
                f"The provider {name} does not offer {model!r}.", [f"{name}/{pattern}" for pattern in allowed]
            )
        return await self.get(name), model

    def lane(self, provider: Provider, model: str) -> Lane:
        if (provider.name, model) not in self._lanes:
            self._lanes[provider.name, model] = Lane(provider.config)
        return self._lanes[provider.name, model]

    async def close(self) -> None:
        for provider in self._built.values():
            await provider.close()


def _build(name: str, config: ProviderConfig) -> Provider:
    module, _, class_name = _CLASSES[config.kind].partition(":")
    provider: Provider = getattr(import_module(module), class_name)(name, config)
    return provider
