from pydantic import BaseModel, Field

from api.access import Project
from api.dependencies import Page, TheService
from api.routing import resource_router
from evaluation.core.errors import NotFound, unknown
from providers.config import Kind
from providers.messages import AnswerMode

router = resource_router("providers")


class ProviderInfo(BaseModel):
    name: str
    kind: Kind
    ready: bool
    problem: str | None = Field(description="What the operator must do before it can be used.")
    models: list[str] | None = Field(description="The patterns that the operator allows. Null allows any model.")
    answer_modes: list[AnswerMode] = Field(description="Those that some of its models may have.")
    requests_per_minute: float | None
    tokens_per_minute: float | None
    max_concurrency: int


@router.get("/providers")
async def list_providers(project: Project, service: TheService) -> Page[ProviderInfo]:
    return Page(items=[await get_provider(name, project, service) for name in service.config.providers_of(project)])


@router.get("/providers/{name}")
async def get_provider(name: str, project: Project, service: TheService) -> ProviderInfo:
    if name not in (granted := service.config.providers_of(project)):
        raise unknown("provider", name, granted, NotFound)
    provider = await service.providers.get(name)
    problem = provider.missing_setup()
    shown = provider.config.model_dump(include=set(ProviderInfo.model_fields))
    return ProviderInfo(name=name, ready=problem is None, problem=problem, answer_modes=list(provider.modes), **shown)
