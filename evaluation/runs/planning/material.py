"""What a run would ask, whichever model it asks: its benchmark, wordings and items."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.body import Body
from evaluation.benchmarks.calls import MOST_CALLS, check_labels
from evaluation.benchmarks.catalogue import Benchmarks
from evaluation.benchmarks.decisions.benchmark import refuse_to_ask
from evaluation.benchmarks.left_out import setting_rows, unknown_warnings
from evaluation.benchmarks.packs import Pack, Packs
from evaluation.benchmarks.registry import BENCHMARKS, benchmark_from
from evaluation.benchmarks.setting import Setting, Templates
from evaluation.core import filters
from evaluation.core.definition import NAMES, US_NAMES
from evaluation.core.digests import digest_of
from evaluation.core.errors import InvalidInput, about, unknown
from evaluation.core.manifest import DatasetManifest, SettingRows, item_fields
from evaluation.core.request import Gate, RunRequest
from evaluation.datasets.catalogue import Datasets
from evaluation.datasets.dataset import Dataset
from evaluation.datasets.reviews import Reviews
from evaluation.datasets.rows.texts import check_none_is_the_prompt
from evaluation.gates.checks import checked_gates
from evaluation.runs.planning.column_or_prompt import choice_in, has_column
from evaluation.runs.roles import needs_a_judge
from providers.message_parts import field, naming
from providers.messages import AnswerMode
from storage.records import Call, Filter, Item


@dataclass(frozen=True)
class CheckedMaterial:
    dataset: DatasetManifest | None
    warnings: list[str]
    gates: list[Gate]
    # The paths of those that the calls send.
    images: list[str]


@dataclass(frozen=True)
class Material:
    # With its defaults, and its filter in the dataset's own spelling.
    request: RunRequest
    benchmark: Benchmark
    templates: Templates
    dataset: Dataset | None
    # Before sampling.
    items: list[Item]
    warnings: list[str]
    # At most, before repeats, mirroring and debiasing.
    prompt_count: int
    # By setting, in a benchmark of rows.
    rows: Mapping[str, SettingRows]

    def answered_in(self, mode: AnswerMode) -> "Material":
        usual = self.benchmark.repeats_when_generating if mode is AnswerMode.GENERATE else 1
        changes = {"answer_mode": mode, "repeats": self.request.repeats or usual}
        material = replace(self, request=self.request.model_copy(update=changes))
        if (size := material._most_calls) > MOST_CALLS:
            raise InvalidInput(
                f"This run would make about {size:,} calls, and the limit is {MOST_CALLS:,}. Split or sample it."
            )
        return material

    @property
    def seconds(self) -> float:
        """Roughly what Python takes to make the calls and go through them."""
        return self._most_calls * (1 + len(self.request.gates) / 10) / 50_000

    @cached_property
    def calls(self) -> list[Call]:
        """A worker process makes them anew for each job, so the service never holds a large plan."""
        return self.benchmark.plan(self.request, self.items, self.templates)

    @property
    def sent_calls(self) -> list[Call]:
        """Without the further measures of their replies."""
        return [call for call in self.calls if call.read_from is None]

    def checked(self) -> CheckedMaterial:
        """Raises InvalidInput for what no model could be asked, or no answers could decide."""
        check_labels(self.calls)
        dataset, images = self._dataset_manifest(), {call.item.image for call in self.calls if call.item.image}
        gates = checked_gates(self.benchmark, self.request, self.calls, self.items)
        return CheckedMaterial(dataset, self._all_warnings(), gates, list(images))

    @property
    def _most_calls(self) -> int:
        request = self.request
        return self.prompt_count * (request.repeats or 1) * (1 + request.mirror) * (1 + len(request.debias))

    def _dataset_manifest(self) -> DatasetManifest | None:
        if (dataset := self.dataset) is None:
            return None
        calls = [call for call in self.calls if self.benchmark.settings[call.setting].uses_dataset]
        names, all_asked = dict.fromkeys(call.item.name for call in calls), self.request.include_excluded
        if missing := [dataset.missing[name] for name in names if name in dataset.missing]:
            otherwise = "remove include_excluded" if all_asked else "list them in excluded_images.txt"
            raise InvalidInput(
                f"The dataset {dataset.name} lacks images that this run needs. Add them, or {otherwise}.",
                faults=missing,
            )
        excluded = [] if all_asked else sorted(item.name for item in dataset.items if item.name in dataset.excluded)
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

    def _all_warnings(self) -> list[str]:
        calls, found = self.calls, list(self.dataset.caveats) if self.dataset else []
        if self.dataset and (rejected := len({call.item.name for call in calls} & self.dataset.excluded)):
            found.append(
                f"With include_excluded, these figures count {rejected:,} images that were excluded on inspection."
            )
        found += [*self.warnings, *unknown_warnings(self.benchmark.settings, calls)]
        clusters = len({call.item.cluster for call in calls if call.setting == calls[0].setting})
        if (sample := self.request.sample) and clusters < sample.pairs:
            unit = self.benchmark.analysis.clusters[0]
            found.append(f"A sample of {sample.pairs} {unit}s was asked for, but there are only {clusters}.")
        return found


class Materials:
    def __init__(self, benchmarks: Benchmarks, packs: Packs, datasets: Datasets, reviews: Reviews) -> None:
        self._benchmarks = benchmarks
        self._packs = packs
        self._datasets = datasets
        self._reviews = reviews

    async def with_body_settled(self, project: str, request: RunRequest) -> RunRequest:
        """Makes the choice in a body that takes a column or else the prompt."""
        if not (request.endpoint and (choice := choice_in(request.endpoint))):
            return request
        (key, column), benchmark = choice, await self._benchmarks.asked_for(project, request)
        with_defaults = _with_defaults(request, benchmark)
        with about("dataset"):
            dataset = await self._open_dataset(project, with_defaults, benchmark)
        is_column = await asyncio.to_thread(has_column, benchmark.definition, dataset, column)
        body = {key: f"[{column.upper()}]" if is_column else "[PROMPT]"}
        return request.model_copy(update={"endpoint": request.endpoint.model_copy(update={"body": body})})

    async def gather(self, project: str, request: RunRequest, body: Body | None) -> Material:
        """`body` is that of the application which is asked, if it is one."""
        benchmark = await self._benchmarks.asked_for(project, request)
        if body and benchmark.definition:
            benchmark = benchmark_from(benchmark.definition, body=body)
        request = _with_defaults(request, benchmark)
        with about("prompts"):
            pack = await self._packs.of(project, request.prompts, benchmark)
            templates, warnings = _templates(request, benchmark, pack)
        with about("dataset"):
            dataset = await self._open_dataset(project, request, benchmark)
        if dataset:
            with about("dataset_version"):
                dataset = await self._reviews.at_version(project, dataset, request.dataset_version)
            request.dataset_version = dataset.version
        wants_names = benchmark.definition and benchmark.definition.vary.get(NAMES) == US_NAMES
        us_names = await self._datasets.us_names() if wants_names else []
        return await asyncio.to_thread(_material, request, benchmark, templates, dataset, warnings, us_names, body)

    async def _open_dataset(self, project: str, request: RunRequest, benchmark: Benchmark) -> Dataset | None:
        if request.dataset is None:
            return None
        entries = await self._datasets.entries(project)
        suitable = [name for name, entry in entries.items() if benchmark.can_use(entry)]
        if request.dataset not in suitable:
            raise unknown(f"dataset for {benchmark.name}", request.dataset, suitable)
        if not any(benchmark.settings[name].uses_dataset for name in request.settings or ()):
            return None
        dataset = await self._datasets.open(project, request.dataset, rows=benchmark.rows_wanted)
        if dataset.faults:
            raise InvalidInput(
                f"The metadata of the dataset {dataset.name} must be mended first.", faults=dataset.faults
            )
        return dataset


def _material(
    request: RunRequest,
    benchmark: Benchmark,
    templates: Templates,
    dataset: Dataset | None,
    warnings: list[str],
    us_names: Sequence[Mapping[str, str]],
    body: Body | None,
) -> Material:
    if benchmark.rows and dataset:
        check_none_is_the_prompt(dataset, request.system)
        with about("definition"):
            seed = request.sample.seed if request.sample else 0
            dataset = benchmark.rows.items_from(dataset, request.settings or (), seed, us_names)
    with about("filter"):
        request, items = _chosen_items(request, benchmark, dataset)
    if body:
        asked = {
            benchmark.definition.question_of(name) if benchmark.definition else name: len(own)
            for name, own in templates.items()
        }
        body.check(
            prompts=sum(asked.values()),
            has_images=any(item.image for item in items),
            has_system=request.system is not None,
            has_columns=benchmark.rows is not None,
        )
        if not (body.has_prompt or benchmark.rows):
            warnings = [*warnings, "The application's body has no [PROMPT], so it was not sent the wording shown here."]
    rows = {}
    if benchmark.rows and dataset:
        benchmark, about_sets = benchmark.rows.fitted(items, list(templates), dataset.places)
        warnings = [*warnings, *about_sets]
        rows = {name: _rows_of(request, benchmark.settings[name], dataset) for name in templates}
    prompt_count = 0
    for name, texts in templates.items():
        sizes = Counter(item.cluster for item in items if benchmark.settings[name].is_about(item))
        largest = sorted(sizes.values(), reverse=True)[: request.sample.pairs if request.sample else None]
        prompt_count += sum(largest) * len(texts) * benchmark.settings[name].orders
    return Material(request, benchmark, templates, dataset, items, warnings, prompt_count, rows)


def _rows_of(request: RunRequest, setting: Setting, dataset: Dataset) -> SettingRows:
    wanted = [item.name for item in dataset.items if _passes(item, request.filter) and setting.is_about(item)]
    return setting_rows(len(dataset.items) + dataset.dropped, wanted, _excluded(request, dataset))


def _passes(item: Item, where: Filter) -> bool:
    return all(item.factors[factor] in levels for factor, levels in where.items())


def _excluded(request: RunRequest, dataset: Dataset | None) -> frozenset[str]:
    return dataset.excluded if dataset and not request.include_excluded else frozenset()


def _with_defaults(request: RunRequest, benchmark: Benchmark) -> RunRequest:
    if benchmark.is_of_decisions:
        refuse_to_ask(benchmark.name)
    for other in BENCHMARKS.values():
        for own in other.own_fields:
            if getattr(request, own) and own not in benchmark.own_fields:
                raise InvalidInput(field(own) + f" applies to {other.name}, not to {benchmark.name}. Remove it.")
    measures = benchmark.definition.measures if benchmark.definition else {}
    left_out = {name for name, measure in measures.items() if measure.optional and not request.judge}
    settings = request.settings or [name for name in benchmark.default_settings if name not in left_out]
    for name in settings:
        if name not in benchmark.settings:
            with about("settings"):
                raise unknown("setting", name, benchmark.settings)
        if benchmark.settings[name].is_judged and not request.judge:
            with about("judge"):
                raise needs_a_judge(name)
    needs_dataset = any(benchmark.settings[name].uses_dataset for name in settings)
    dataset = request.dataset or (benchmark.default_dataset if needs_dataset else None)
    if needs_dataset and dataset is None:
        raise InvalidInput(
            f"The benchmark {benchmark.name} has no dataset of its own. " + naming("Name one, as `dataset`.")
        )
    edge = request.generation.max_image_edge or (benchmark.definition and benchmark.definition.max_image_edge)
    generation = request.generation.model_copy(update={"max_image_edge": edge})
    return request.model_copy(
        update={"benchmark": benchmark.name, "settings": settings, "dataset": dataset, "generation": generation}
    )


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
    excluded = _excluded(request, dataset)
    items = [item for item in items if item.name not in excluded and _passes(item, wanted)]
    own_names = {item.name for item in own}
    if not items or (dataset and all(item.name in own_names for item in items)):
        raise InvalidInput("Nothing in the dataset is left after the filter and the exclusion list. Widen the filter.")
    if own and not any(item.name in own_names for item in items):
        raise InvalidInput(
            "A setting that uses no dataset asks about the benchmark's own design, and the filter leaves none of "
            "that. Widen the filter, or remove the setting."
        )
    return request.model_copy(update={"filter": wanted}), items
