"""From a request to a plan. Whatever can be known to be wrong is refused here, before any money is spent."""

import asyncio
import math
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from evaluation.benchmarks.body import Body
from evaluation.core.digests import text_hash
from evaluation.core.errors import InvalidInput, about
from evaluation.core.manifest import (
    Manifest,
    ModelManifest,
    PromptsManifest,
    SettingManifest,
)
from evaluation.core.request import RunRequest
from evaluation.datasets import names, sent_digests
from evaluation.gates.checks import checked_baseline
from evaluation.runs.models import Models
from evaluation.runs.planning.forecast import RunEstimate, forecast, over_the_cap, too_small, why_not_in_batch
from evaluation.runs.planning.material import CheckedMaterial, Material, Materials
from evaluation.runs.planning.modes import Modes
from evaluation.runs.planning.probes import Probes
from evaluation.runs.planning.second_models import Found, SecondModels
from evaluation.runs.roles import as_asked_of
from evaluation.runs.second_plan import settings_of
from evaluation.runs.spending.accounts import Accounts
from evaluation.runs.spending.charges import payer_for
from evaluation.runs.target import Target, parameters_of
from evaluation.statistics.betting import BETTING_VERSION
from providers.base import Provider
from providers.errors import Unsupported
from providers.message_parts import field, naming
from providers.messages import AnswerMode, Parameters
from providers.prices import find_pricer
from storage.database import Database
from storage.records import Role
from storage.rows import Cursor


@dataclass(frozen=True)
class Plan:
    target: Target
    material: Material
    images: list[str]
    # The judge and the reader.
    seconds: list[Target]

    @property
    def is_priced(self) -> bool:
        return all(target.pricer for target in (self.target, *self.seconds))


class Planner:
    def __init__(self, database: Database, models: Models, materials: Materials, accounts: Accounts) -> None:
        self._database = database
        self._models = models
        self._materials = materials
        self._accounts = accounts
        self._modes = Modes()
        self.second_models = SecondModels(database, models, accounts)

    async def plan(self, project: str, request: RunRequest, *, may_call: bool = True, scheduled: bool = False) -> Plan:
        """Without `may_call`, the model's server is not asked anything, and its key is not needed."""
        request = await self._materials.with_body_settled(project, request)
        async with self._connected(project, request) as (provider, model):
            _check_batch(request, provider)
            # Stale answers must not pass a new build, or hide drift. A local model's weights name themselves.
            unpinned = (request.gates or scheduled) and not request.revision and provider.paid
            request = request.model_copy(update={"cache": request.cache or ("refresh" if unpinned else "reuse")})
            material = await self._materials.gather(project, request, Body.of(provider.config))
            return await self._plan(project, material, provider, model, may_call)

    async def check_model(self, project: str, request: RunRequest) -> None:
        """The part of a plan that asks the server whether it has the model."""
        async with self._connected(project, request) as (provider, model):
            pricer = await asyncio.to_thread(find_pricer, provider, model)
            budget = await self._accounts.budget(payer_for(project, request, provider.config.kind))
            await provider.check_model(model, Probes(self._database, provider, pricer, budget).send)

    async def estimate(self, project: str, request: RunRequest) -> RunEstimate:
        plan = await self.plan(project, request, may_call=False)
        target = plan.target
        estimate = await forecast(self._database, [target, *plan.seconds], plan.material, plan.images, self._models)
        is_generated = target.manifest.answer_mode is AnswerMode.GENERATE
        if is_generated and self._modes.may_differ(request, target.benchmark, target.provider, target.model):
            estimate.fewest_calls = estimate.calls // (1 if request.repeats else target.request.repeats or 1)
            estimate.assumptions.append(
                f"This counts written answers. If the model turns out to give probabilities, the run uses those, in "
                f"{estimate.fewest_calls:,} calls. " + naming("To settle it now, name an `answer_mode`.")
            )
        left = (await self._accounts.budget(payer_for(project, request, target.provider.config.kind))).room
        estimate.cap_left_usd = None if math.isinf(left) else round(left, 6)
        estimate.warnings += too_small(request.budget_usd, [estimate], "this run") + over_the_cap([estimate])
        # Some servers do name their models so, and so it cannot be refused.
        if request.endpoint and target.provider.is_model and self._models.is_configured(project, request.model):
            provider, _, model = request.model.partition("/")
            estimate.warnings.append(
                f"The endpoint is asked for the model {request.model}, and the provider {provider} is not used. If the "
                f"endpoint knows it as {model}, give that alone."
            )
        return estimate

    @asynccontextmanager
    async def _connected(self, project: str, request: RunRequest) -> AsyncIterator[tuple[Provider, str]]:
        try:
            async with self._models.connect(project, request, request.credentials) as connection:
                yield connection
        except Unsupported as refusal:
            raise InvalidInput(str(refusal), valid=refusal.valid or None) from refusal

    async def _plan(self, project: str, material: Material, provider: Provider, model: str, may_call: bool) -> Plan:
        request, benchmark, dataset = material.request, material.benchmark, material.dataset
        if (may_call or not provider.paid) and (problem := provider.missing_setup()):
            with about("model"):
                raise InvalidInput(problem)
        _check_pdfs(material, provider)
        pricer = await asyncio.to_thread(find_pricer, provider, model)
        payer = payer_for(project, request, provider.config.kind)
        self._accounts.check_price(payer, request.budget_usd, priced=pricer is not None, per_call=not provider.is_model)
        provider.check_additions(model, AnswerMode.GENERATE, Parameters())
        identity = await provider.identify(model, request.revision)
        if request.system:
            with_images = any(item.image for item in material.items)
            await provider.check_system(model, identity.weights, with_images=with_images)
        send = Probes(self._database, provider, pricer, await self._accounts.budget(payer)).send if may_call else None
        if send:
            await provider.check_model(model, send)
        mode = await self._modes.choose(request, benchmark, provider, model, send)
        material = material.answered_in(mode)
        request = material.request
        _check_generation(request, provider)

        checked = await self._database.compute(material.seconds, _checked, material)
        request.gates = checked.gates
        seconds, unneeded = await self._second_models(project, material, may_call)
        hashes = {name: list(map(text_hash, texts)) for name, texts in material.templates.items()}
        manifest = Manifest(
            benchmark=benchmark.name,
            definition=benchmark.definition,
            model=ModelManifest(
                asked=request.model,
                revision=request.revision,
                system=request.system,
                provider_kind=provider.config.kind,
                endpoint=identity.endpoint,
                weights=identity.weights,
                options=identity.options,
                callers_key=bool(request.credentials.key),
                callers_headers=sorted(request.credentials.headers),
            ),
            **{role.value: own.manifest for role, own in seconds.items()},
            dataset=checked.dataset,
            prompts=PromptsManifest(pack=request.prompts, hashes=hashes),
            answer_mode=mode,
            max_image_edge=request.generation.max_image_edge,
            settings={name: _setting_manifest(material, name, provider, model) for name in hashes},
            parser_version=benchmark.parser_version,
            betting_version=BETTING_VERSION,
            imported=False,
            warnings=[*checked.warnings, *unneeded],
        )
        if request.baseline:
            images, edge = checked.images, manifest.max_image_edge
            digests = (
                await sent_digests.look_up(self._database, dataset, images, edge, download=True) if dataset else {}
            )
            request.baseline = await self._database.compute(
                material.seconds, _baseline, project, material, manifest, digests
            )
        targets = [
            Target(project, benchmark, *as_asked_of(role, request, manifest), own.provider, own.model, own.pricer, role)
            for role, own in seconds.items()
        ]
        target = Target(project, benchmark, request, manifest, provider, model, pricer)
        return Plan(target, material, checked.images, targets)

    async def _second_models(
        self, project: str, material: Material, may_call: bool
    ) -> tuple[dict[Role, Found], list[str]]:
        """One that has nothing to do is left out with a warning, since an audit names it for all its benchmarks."""
        request, found, warnings = material.request, {}, []
        is_written = bool(request.answer_mode and request.answer_mode.is_written)
        for role in request.second_roles:
            if is_written and settings_of(role, material.benchmark, list(material.templates)):
                found[role] = await self.second_models.find(
                    project, request, role, request.credentials, may_call=may_call, probe=True
                )
            else:
                warnings.append(f"No setting of this run has replies for a {role}, so none is asked.")
        return found, warnings


def _checked(cursor: Cursor, material: Material) -> CheckedMaterial:
    return material.checked()


def _baseline(cursor: Cursor, project: str, material: Material, manifest: Manifest, digests: Mapping[str, str]) -> str:
    with about("baseline"):
        return checked_baseline(cursor, project, material.request, manifest, material.items, material.calls, digests)


def _check_batch(request: RunRequest, provider: Provider) -> None:
    if request.batch and (reason := why_not_in_batch(request, provider)):
        with about("batch"):
            raise InvalidInput(reason + naming(" Remove `batch`."))


def _check_pdfs(material: Material, provider: Provider) -> None:
    pdfs = (item.image for item in material.items if item.image and names.is_pdf(item.image))
    if provider.is_model and (pdf := next(pdfs, None)):
        with about("dataset"):
            raise InvalidInput(
                f"The rows have PDFs, such as {pdf}, and a chat model cannot be sent one. "
                + naming("Send them to an application, with `endpoint.files`. ")
                + "Or put their text into a column, and say image = false in the benchmark's file."
            )


def _check_generation(request: RunRequest, provider: Provider) -> None:
    generation = request.generation
    if request.answer_mode is AnswerMode.SCORE or not provider.is_model:
        why = naming(": in `answer_mode` score the model writes nothing.")
        if not provider.is_model:
            why = naming(": an application is sent its `endpoint.body` alone. Put there whatever it takes.")
        for name in ("max_tokens", "temperature", "reasoning_effort"):
            if getattr(generation, name) is not None:
                raise InvalidInput("Remove " + field(f"generation.{name}") + why)
    if request.repeats == 1:
        return
    if request.answer_mode and not request.answer_mode.is_written:
        raise InvalidInput(
            naming("Remove `repeats`: in `answer_mode`") + f" {request.answer_mode} every repeat would be the same."
        )
    if provider.greedy and not generation.temperature:
        raise InvalidInput(
            "A local model is greedy, so every repeat would be the same. "
            + naming("Set `generation.temperature`, or `repeats` to 1.")
        )


def _setting_manifest(material: Material, name: str, provider: Provider, model: str) -> SettingManifest:
    request, benchmark = material.request, material.benchmark
    setting, mode = benchmark.settings[name], request.answer_mode or AnswerMode.GENERATE
    scoring = mode is AnswerMode.SCORE
    usual_cap = 16 if mode is AnswerMode.LOGPROBS else setting.output_cap
    cap = None if scoring or not provider.is_model else request.generation.max_tokens or usual_cap
    parameters = parameters_of(request.generation, cap)
    provider.check_additions(model, mode, parameters)
    return SettingManifest(
        parameters=provider.wire_parameters(model, mode, parameters),
        output_cap=cap,
        options=list(setting.options) if scoring else [],
        chat_template=benchmark.uses_chat_template(request),
        levels=setting.levels,
        read_from=setting.read_from,
        rows=material.rows.get(name),
    )
