"""Finding the model that a request names, within what its project may use."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase

from evaluation.core.config import Config
from evaluation.core.errors import InvalidInput, about
from evaluation.core.manifest import ModelManifest
from evaluation.core.request import RunRequest
from evaluation.runs.target import Target
from providers.base import Provider
from providers.config import ProviderConfig
from providers.credentials import Credentials
from providers.limits import Lane
from providers.message_parts import field, joined
from providers.registry import Providers, build_provider


class Models:
    def __init__(self, config: Config, providers: Providers) -> None:
        self._config = config
        self._providers = providers

    @asynccontextmanager
    async def connect(
        self, project: str, request: RunRequest, credentials: Credentials, *, named_by: str = "model"
    ) -> AsyncIterator[tuple[Provider, str]]:
        """The provider and the model's id there."""
        if (endpoint := request.endpoint) is None:
            with about(named_by):
                configured = await self._configured(project, request.model)
            yield configured
            return
        with about("endpoint", "base_url"):
            self._config.check_allowed(endpoint.base_url)
        config = ProviderConfig.model_construct(**endpoint.model_dump(exclude_none=True))
        # Even empty credentials are passed on, so that none of the service's own keys can go to this address.
        provider = await asyncio.to_thread(build_provider, f"{endpoint.base_url} (for {project})", config, credentials)
        try:
            yield provider, request.model
        finally:
            await provider.close()

    def is_configured(self, project: str, qualified_model: str) -> bool:
        name, slash, _ = qualified_model.partition("/")
        return bool(slash) and name in self._config.providers_of(project)

    def lane(self, target: Target) -> Lane:
        return self._providers.lane(target.provider, target.model)

    async def _configured(self, project: str, qualified_model: str) -> tuple[Provider, str]:
        name, _, model = qualified_model.partition("/")
        granted = self._config.providers_of(project)
        # An application has no models, so an id is only a label, which may be left out.
        if name not in granted or not (model.strip() or self._providers.configs[name].kind == "http"):
            message = f"{qualified_model!r} names no model of this project's providers. Write <provider>/<model id>."
            raise InvalidInput(message, valid=granted)
        allowed = self._providers.configs[name].models
        if allowed is not None and (".." in model or not any(fnmatchcase(model, pattern) for pattern in allowed)):
            raise InvalidInput(
                f"The provider {name} does not offer {model!r}.", valid=[f"{name}/{pattern}" for pattern in allowed]
            )
        return await self._providers.get(name), model


def missing_secrets(model: ModelManifest, held: Credentials) -> str:
    """Name the secrets that a run was planned with and that are not at hand, if there are any."""
    missing = [field("api_key")] if model.callers_key and not held.key else []
    if names := [name for name in model.callers_headers if name not in held.headers]:
        missing.append(field("headers") + f" ({', '.join(names)})")
    return joined(missing, " and ")
