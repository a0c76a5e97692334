"""Finding a run's judge and its reader, and refusing one that could not be asked."""

import asyncio
from dataclasses import dataclass

from evaluation.benchmarks.second_calls import PROMPTS_VERSION
from evaluation.core.errors import InvalidInput, about
from evaluation.core.manifest import SecondModel
from evaluation.core.messages import ended
from evaluation.core.request import RunRequest
from evaluation.runs.models import Models
from evaluation.runs.planning.probes import Probes
from evaluation.runs.roles import second_request
from evaluation.runs.spending.accounts import Accounts
from evaluation.runs.spending.charges import payer_for
from evaluation.runs.target import parameters_of
from providers.base import Provider
from providers.batches.registry import why_no_batches
from providers.credentials import Credentials
from providers.errors import CallFailed, Fault, Unsupported
from providers.message_parts import field
from providers.messages import AnswerMode, Request
from providers.prices import Pricer, find_pricer
from storage import ledger
from storage.database import Database
from storage.records import Role

# It leaves room for a model that thinks before it answers.
_OUTPUT_CAP, _PROBE_CAP = 4096, 16
_LASTING_FAULTS = (Fault.DENIED, Fault.REJECTED, Fault.SIGN_IN, Fault.UNREACHABLE)


@dataclass(frozen=True)
class Found:
    manifest: SecondModel
    provider: Provider
    model: str
    pricer: Pricer | None


@dataclass(frozen=True)
class SecondModels:
    database: Database
    models: Models
    accounts: Accounts

    async def find(
        self, project: str, request: RunRequest, role: Role, credentials: Credentials, *, may_call: bool, probe: bool
    ) -> Found:
        """With `probe`, one that the project has never asked is tried, before the model's replies are paid for."""
        name = request.second_roles[role]
        has_server = request.endpoint is not None and request.endpoint.kind != "http"
        at_endpoint = has_server and not self.models.is_configured(project, name)
        own = second_request(request, name, request.judge_generation, at_endpoint=at_endpoint)
        credentials = credentials if at_endpoint else Credentials()
        try:
            async with self.models.connect(project, own, credentials, named_by=role.value) as (provider, model):
                with about(role.value):
                    found = await self._described(project, own, role, provider, model, credentials, may_call)
                    if may_call:
                        await self._try(project, own, role, found, probe)
                    return found
        except Unsupported as refusal:
            with about(role.value):
                raise InvalidInput(str(refusal), valid=refusal.valid or None) from refusal

    async def _described(
        self,
        project: str,
        request: RunRequest,
        role: Role,
        provider: Provider,
        model: str,
        credentials: Credentials,
        may_call: bool,
    ) -> Found:
        if not provider.is_model:
            raise InvalidInput(
                f"{request.model} is an application, and the {role} must be a model that takes a prompt."
            )
        if (may_call or not provider.paid) and (problem := provider.missing_setup()):
            raise InvalidInput(problem)
        pricer = await asyncio.to_thread(find_pricer, provider, model)
        payer = payer_for(project, request, provider.config.kind)
        self.accounts.check_price(payer, request.budget_usd, priced=pricer is not None)
        cap = request.generation.max_tokens or _OUTPUT_CAP
        parameters = parameters_of(request.generation, cap)
        provider.check_additions(model, AnswerMode.GENERATE, parameters)
        identity = await provider.identify(model, None)
        manifest = SecondModel(
            asked=request.model,
            provider_kind=provider.config.kind,
            endpoint=identity.endpoint,
            weights=identity.weights,
            options=identity.options,
            callers_key=bool(credentials.key),
            callers_headers=sorted(credentials.headers),
            at_endpoint=request.endpoint is not None,
            generation=request.generation.model_dump(exclude={"max_image_edge"}),
            parameters=provider.wire_parameters(model, AnswerMode.GENERATE, parameters),
            output_cap=cap,
            batch=request.batch and not why_no_batches(provider),
            cache=request.cache,
            prompts_version=PROMPTS_VERSION,
        )
        return Found(manifest, provider, model, pricer)

    async def _try(self, project: str, request: RunRequest, role: Role, found: Found, probe: bool) -> None:
        provider, payer = found.provider, payer_for(project, request, found.provider.config.kind)
        send = Probes(self.database, provider, found.pricer, await self.accounts.budget(payer)).send
        await provider.check_model(found.model, send)
        if not (probe and provider.paid) or (await self.database.read(ledger.usual_call, payer)).input_tokens:
            return
        try:
            await send(Request(found.model, "Say yes.", parameters_of(request.generation, _PROBE_CAP)))
        except CallFailed as failed:
            if failed.fault in _LASTING_FAULTS:
                raise InvalidInput(
                    f"A trial call to the {role} {request.model} failed. "
                    + ended(failed.message)
                    + " Check its name, its key and "
                    + field("judge_generation")
                    + "."
                ) from failed
