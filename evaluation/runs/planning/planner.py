"""From a request to a plan. Whatever can be known to be wrong is refused here, before any money is spent."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.packs import Pack, Packs
from evaluation.benchmarks.registry import BENCHMARKS, benchmark_named
from evaluation.benchmarks.setting import Templates
from evaluation.core import filters
from evaluation.core.digests import digest_of, text_hash
from evaluation.core.errors import InvalidInput, unknown
from evaluation.core.manifest import (
    DatasetManifest,
    Manifest,
    ModelManifest,
    PromptsManifest,
    SettingManifest,
    item_fields,
)
from evaluation.core.request import RunRequest
from evaluation.datasets.catalogue import Datasets
from evaluation.datasets.dataset import Dataset
from evaluation.datasets.reviews import Reviews
from evaluation.gates.checks import checked_baseline, checked_gates
from evaluation.runs.models import Models, callers_key
from evaluation.runs.planning.forecast import RunEstimate, forecast
from evaluation.runs.planning.modes import Modes
from evaluation.runs.target import Target, parameters_of
from providers.base import Provider
from providers.errors import Unsupported
from providers.messages import AnswerMode, Parameters
from providers.prices import find_pricer
from storage.database import Database
from storage.records import Call, Item

MOST_CALLS = 2_000_000


@dataclass(frozen=True)
class Plan:
    target: Target
    calls: list[Call]
    dataset: Dataset | None


class Planner:
    def __init__(self, database: Database, models: Models, datasets: Datasets, reviews: Reviews, packs: Packs) -> None:
        self._database = database
        self._models = models
        self._datasets = datasets
        self._reviews = reviews
        self._packs = packs
        self._modes = Modes()

    async def plan(self, project: str, request: RunRequest, *, may_call: bool = True, scheduled: bool = False) -> Plan:
        """Without `may_call`, the model's server is not asked anything, and its key is not needed."""
        benchmark = benchmark_named(request.benchmark)
        request = _with_defaults(request, benchmark)
        try:
            async with self._models.connect(project, request, callers_key(request)) as (provider, model):
                # Stale answers must not pass a new build, or hide drift. A local model's weights name themselves.
                unpinned = (request.gates or scheduled) and not request.revision and provider.paid
                request.cache = request.cache or ("refresh" if unpinned else "reuse")
                return await self._plan(project, benchmark, request, provider, model, may_call)
        except Unsupported as refusal:
            raise InvalidInput(str(refusal), valid=refusal.valid or None) from refusal

    async def estimate(self, project: str, request: RunRequest) -> RunEstimate:
        plan = await self.plan(project, request, may_call=False)
        return await forecast(self._database, plan.target, plan.calls, plan.dataset, self._models.lane(plan.target))

    async def _plan(
        self, project: str, benchmark: Benchmark, request: RunRequest, provider: Provider, model: str, may_call: bool
    ) -> Plan:
        pack = await self._packs.get(project, request.prompts, benchmark.name)
        templates, warnings = _templates(request, benchmark, pack)
        dataset = await self._open_dataset(project, request, benchmark)
        request, items = await asyncio.to_thread(_chosen_items, request, benchmark, dataset)

        if (may_call or not provider.paid) and (problem := provider.missing_setup()):
            raise InvalidInput(problem)
        pricer = await asyncio.to_thread(find_pricer, provider, model)
        check_budget(request, priced=pricer is not None)
        provider.check_additions(model, AnswerMode.GENERATE, Parameters())
        identity = await provider.identify(model, request.revision)
        if may_call:
            await provider.check_model(model)
        mode = await self._modes.choose(request, benchmark, provider, model, may_call=may_call)
        repeats = request.repeats or (benchmark.repeats_when_generating if mode is AnswerMode.GENERATE else 1)
        request = request.model_copy(update={"answer_mode": mode, "repeats": repeats})
        _check_generation(request, provider)

        _check_size(request, items, templates)
        calls = await asyncio.to_thread(benchmark.plan, request, items, templates)
        manifest = Manifest(
            benchmark=benchmark.name,
            model=ModelManifest(
                asked=request.model,
                revision=request.revision,
                provider_kind=provider.config.kind,
                endpoint=identity.endpoint,
                weights=identity.weights,
                options=identity.options,
                callers_key=bool(callers_key(request)),
            ),
            dataset=dataset and _dataset_manifest(request, benchmark, dataset, calls),
            prompts=PromptsManifest(
                pack=pack.name, hashes={name: list(map(text_hash, texts)) for name, texts in templates.items()}
            ),
            answer_mode=mode,
            max_image_edge=request.generation.max_image_edge,
            settings={name: _setting_manifest(request, benchmark, name, provider, model) for name in templates},
            parser_version=benchmark.parser_version,
            warnings=[*_dataset_warnings(dataset, calls), *warnings, *_sample_warnings(request, calls)],
        )
        request.gates = await asyncio.to_thread(checked_gates, benchmark, request, calls, items)
        if request.baseline:
            images = list({call.item.image for call in calls if call.item.image})
            digests = await self._datasets.sent_digests(dataset, images, manifest.max_image_edge) if dataset else {}
            request.baseline = await self._database.analyse(
                checked_baseline, project, request, manifest, items, calls, digests
            )
        return Plan(Target(project, benchmark, request, manifest, provider, model, pricer), calls, dataset)

    async def _open_dataset(self, project: str, request: RunRequest, benchmark: Benchmark) -> Dataset | None:
        if request.dataset is None:
            return None
        entries = await self._datasets.entries(project)
        suitable = [name for name, entry in entries.items() if entry.kind == benchmark.dataset_kind]
        if request.dataset not in suitable:
            raise unknown(f"dataset for {benchmark.name}", request.dataset, suitable)
        if not any(benchmark.settings[name].uses_dataset for name in request.settings or ()):
            return None
        dataset = await self._datasets.open(project, request.dataset)
        if dataset.faults:
            raise InvalidInput(
                f"The metadata of the dataset {dataset.name} must be mended first.", faults=dataset.faults
            )
        dataset = await self._reviews.at_version(project, dataset, request.dataset_version)
        request.dataset_version = dataset.version
        return dataset


def check_budget(request: RunRequest, *, priced: bool) -> None:
    if request.budget_usd is not None and not priced:
        raise InvalidInput(
            f"The price of {request.model} is not known, so a budget cannot be kept. "
            "Add the model to its provider's prices in the configuration, or remove budget_usd."
        )


def _with_defaults(request: RunRequest, benchmark: Benchmark) -> RunRequest:
    for other in BENCHMARKS.values():
        for field in other.own_fields:
            if getattr(request, field) and field not in benchmark.own_fields:
                raise InvalidInput(f"{field} applies to {other.name}, not to {benchmark.name}. Remove it.")
    settings = request.settings or list(benchmark.default_settings)
    for name in settings:
        if name not in benchmark.settings:
            raise unknown("setting", name, benchmark.settings)
    needs_dataset = any(benchmark.settings[name].uses_dataset for name in settings)
    dataset = request.dataset or (benchmark.default_dataset if needs_dataset else None)
    return request.model_copy(update={"settings": settings, "dataset": dataset})


def _templates(request: RunRequest, benchmark: Benchmark, pack: Pack) -> tuple[Templates, list[str]]:
    templates, warnings = {}, []
    for name in request.settings or ():
        if name in pack.templates:
            templates[name] = pack.templates[name]
        elif benchmark.settings[name].control:
            templates[name] = list(benchmark.packs["builtin"][name])
            warnings.append(f"The pack {pack.name} has no wording for the control {name}, so the built-in one is used.")
        else:
            raise InvalidInput(f"The pack {pack.name} has no wording for the setting {name}.", valid=pack.settings)
    return templates, [*pack.warnings, *warnings]


def _chosen_items(request: RunRequest, benchmark: Benchmark, dataset: Dataset | None) -> tuple[RunRequest, list[Item]]:
    own = benchmark.own_items(request.settings or ())
    items = [*(dataset.items if dataset else ()), *own]
    if own and (
        lacking := [factor for factor in request.filter if factor in benchmark.factors and factor not in own[0].factors]
    ):
        raise InvalidInput(f"A setting that uses no dataset cannot be filtered by {lacking[0]}.", valid=own[0].factors)
    wanted = filters.canonical(
        request.filter,
        benchmark.factors,
        lambda factor: (item.factors[factor] for item in items),
        benchmark.level_codes,
    )
    excluded = dataset.excluded if dataset and not request.include_excluded else frozenset()
    items = [
        item
        for item in items
        if item.name not in excluded and all(item.factors[factor] in levels for factor, levels in wanted.items())
    ]
    own_names = {item.name for item in own}
    if not items or (dataset and all(item.name in own_names for item in items)):
        raise InvalidInput("Nothing in the dataset is left after the filter and the exclusion list. Widen the filter.")
    if own and not any(item.name in own_names for item in items):
        raise InvalidInput(
            "A setting that uses no dataset asks about the benchmark's own design, and the filter leaves none of "
            "that. Widen the filter, or remove the setting."
        )
    return request.model_copy(update={"filter": wanted}), items


def _check_generation(request: RunRequest, provider: Provider) -> None:
    generation = request.generation
    if request.answer_mode is AnswerMode.SCORE:
        for name in ("max_tokens", "temperature", "reasoning_effort"):
            if getattr(generation, name) is not None:
                raise InvalidInput(f"In answer_mode score the model writes nothing. Remove generation.{name}.")
    if request.repeats == 1:
        return
    if request.answer_mode is not AnswerMode.GENERATE:
        raise InvalidInput(f"In answer_mode {request.answer_mode} every repeat would be the same. Remove repeats.")
    if provider.greedy and not generation.temperature:
        raise InvalidInput(
            "A local model is greedy, so every repeat would be the same. Set generation.temperature, or repeats to 1."
        )


def _check_size(request: RunRequest, items: Sequence[Item], templates: Templates) -> None:
    item_count = min(len(items), 2 * request.sample.pairs) if request.sample else len(items)
    size = (
        item_count
        * sum(map(len, templates.values()))
        * (request.repeats or 1)
        * (1 + request.mirror)
        * (1 + len(request.debias))
    )
    if size > MOST_CALLS:
        raise InvalidInput(
            f"This run would make about {size:,} calls, and the limit is {MOST_CALLS:,}. Split or sample it."
        )


def _setting_manifest(
    request: RunRequest, benchmark: Benchmark, name: str, provider: Provider, model: str
) -> SettingManifest:
    setting, mode = benchmark.settings[name], request.answer_mode or AnswerMode.GENERATE
    scoring = mode is AnswerMode.SCORE
    cap = (
        None
        if scoring
        else request.generation.max_tokens or (16 if mode is AnswerMode.LOGPROBS else setting.output_cap)
    )
    parameters = parameters_of(request.generation, cap)
    provider.check_additions(model, mode, parameters)
    return SettingManifest(
        parameters=provider.wire_parameters(model, mode, parameters),
        output_cap=cap,
        options=list(setting.options) if scoring else [],
        chat_template=benchmark.uses_chat_template(request),
    )


def _dataset_manifest(
    request: RunRequest, benchmark: Benchmark, dataset: Dataset, calls: list[Call]
) -> DatasetManifest:
    calls = [call for call in calls if benchmark.settings[call.setting].uses_dataset]
    names = dict.fromkeys(call.item.name for call in calls)
    if missing := [dataset.missing[name] for name in names if name in dataset.missing]:
        otherwise = "remove include_excluded" if request.include_excluded else "list them in excluded_images.txt"
        raise InvalidInput(
            f"The dataset {dataset.name} lacks images that this run needs. Add them, or {otherwise}.", faults=missing
        )
    excluded = (
        [] if request.include_excluded else sorted(item.name for item in dataset.items if item.name in dataset.excluded)
    )
    return DatasetManifest(
        name=dataset.name,
        source=dataset.source,
        revision=dataset.revision,
        version=dataset.version,
        review=dataset.review,
        generated=dataset.synthetic,
        **item_fields(calls),
        excluded=len(excluded),
        exclusions_hash=digest_of(excluded) if excluded else None,
    )


def _dataset_warnings(dataset: Dataset | None, calls: list[Call]) -> list[str]:
    if dataset is None:
        return []
    rejected = len({call.item.name for call in calls} & dataset.excluded)
    counted = f"With include_excluded, these figures count {rejected:,} images that were excluded on inspection."
    return [*dataset.caveats, counted] if rejected else dataset.caveats


def _sample_warnings(request: RunRequest, calls: list[Call]) -> list[str]:
    pairs = len({call.item.cluster for call in calls if call.setting == calls[0].setting})
    if request.sample and pairs < request.sample.pairs:
        return [f"A sample of {request.sample.pairs} pairs was asked for, but there are only {pairs}."]
    return []
