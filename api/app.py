"""The FastAPI application."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.constants import REF_TEMPLATE
from starlette.types import ASGIApp, Receive, Scope, Send

from api import problems
from api.guards import limit_body, local_callers_only
from api.head import head_as_get
from api.request_log import log_request
from api.routers import (
    across_runs,
    audits,
    benchmark_forms,
    benchmarks,
    datasets,
    decision_forms,
    documentation,
    forms,
    imports,
    keys,
    labels,
    operations,
    prompt_packs,
    providers,
    reports,
    reviews,
    runs,
    schedules,
    sign_in,
    usage,
    webhooks,
)
from evaluation.core.manifest import SERVICE_VERSION
from evaluation.service import Service


class Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            problem = problems.Problem.model_json_schema(mode="serialization", ref_template=REF_TEMPLATE)
            schemas = super().openapi()["components"]["schemas"]
            schemas |= problem.pop("$defs") | schemas | {"Problem": problem}
        assert self.openapi_schema is not None
        return self.openapi_schema


def create_app(service: Service | None, api_key: str | None = None) -> FastAPI:
    """The app starts and closes the service. Without one it can only describe itself."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        assert service is not None
        await service.start()
        try:
            yield
        finally:
            await service.close()

    app = Application(
        title="OccuAudit",
        version=SERVICE_VERSION,
        summary="Audits vision-language models for occupational gender bias.",
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
    )
    app.state.service, app.state.api_key = service, api_key
    problems.install(app)
    # A request meets the last of these first.
    for layer in (head_as_get, limit_body, local_callers_only, log_request):
        app.add_middleware(_around_requests, layer=layer)
    for resource in (
        *(operations, documentation, sign_in, forms, imports, runs, reports, audits, across_runs, schedules, usage),
        *(datasets, reviews, labels, prompt_packs, benchmarks, benchmark_forms, decision_forms, providers, keys),
        webhooks,
    ):
        app.router.routes.extend(resource.router.routes)
    return app


def _around_requests(app: ASGIApp, layer: Callable[[ASGIApp, Scope, Receive, Send], Awaitable[None]]) -> ASGIApp:
    """Make middleware of a function. The app's start and stop go past it."""

    async def middleware(scope: Scope, receive: Receive, send: Send) -> None:
        await (layer(app, scope, receive, send) if scope["type"] == "http" else app(scope, receive, send))

    return middleware


def openapi_text() -> str:
    """The contract, as it is committed in openapi/."""
    return json.dumps(create_app(None).openapi(), indent=2, ensure_ascii=False) + "\n"
