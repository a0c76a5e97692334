"""Taking a stored run from wherever it stands to its end. A start, a resume and a restart are all this."""

import asyncio
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from evaluation import logs
from evaluation.benchmarks.base import read_safely
from evaluation.datasets import sent_digests
from evaluation.datasets.catalogue import Datasets
from evaluation.datasets.dataset import ImageFiles
from evaluation.errors import Refusal, Unavailable
from evaluation.manifest import images_hash
from evaluation.registry import BENCHMARKS
from evaluation.runs import conclusion, derived
from evaluation.runs.backlog import Backlog, keyed_calls
from evaluation.runs.budget import Budget
from evaluation.runs.caller import Caller
from evaluation.runs.dispatch import Dispatcher
from evaluation.runs.image_feed import ImageFeed
from evaluation.runs.journal import Journal
from evaluation.runs.meters import Meters, RunMeter
from evaluation.runs.models import Models
from evaluation.runs.output_caps import OutputCaps
from evaluation.runs.planning import check_budget
from evaluation.runs.run import ACTIVE, Halt, Status, stored_manifest, stored_request
from evaluation.runs.sharing import SharedCalls
from evaluation.runs.stopping import Watch, replay
from evaluation.runs.target import Target, parameters_of
from providers.base import Provider
from providers.errors import Unsupported
from providers.prices import find_pricer
from providers.wordings import NOT_AN_ANSWER
from storage import cache, plans, queries, results, runs
from storage.database import Database
from storage.errors import DiskFull, StorageError
from storage.records import Result, RunRow
from storage.rows import Cursor

logger = logging.getLogger(__name__)

_LOOKED_UP_AT_ONCE = 6000


@dataclass(frozen=True)
class Resources:
    """What all executions share."""

    database: Database
    models: Models
    datasets: Datasets
    shared: SharedCalls
    meters: Meters
    turnstile: asyncio.Lock


class Execution:
    def __init__(self, run: RunRow, resources: Resources, key: str | None) -> None:
        """`key` is the caller's own, for a run that brings its endpoint."""
        self._run = run
        self._database = resources.database
        self._models = resources.models
        self._datasets = resources.datasets
        self._shared = resources.shared
        self._turnstile = resources.turnstile
        self._key = key
        self._request = stored_request(run)
        self._meter = RunMeter(resources.meters, run.project, self._request.model)
        self._manifest = stored_manifest(run)
        self._benchmark = BENCHMARKS[self._manifest.benchmark]
        self._images: ImageFeed | None = None
        self._caller: Caller | None = None
        self._journal: Journal | None = None

    @property
    def latest(self) -> RunRow | None:
        """The stored run, while only this execution's commits are changing it."""
        return self._journal.latest if self._journal else None

    @property
    def live_progress(self) -> dict[str, Any]:
        downloads = self._images.downloads if self._images else None
        return {"downloads": downloads, **(self._caller.delays if self._caller else {})}

    async def run(self) -> bool:
        """Says whether the run is completed. If this is cancelled, an active run stays so, and continues later."""
        logs.run_id.set(self._run.id)
        try:
            if not await self._database.write_patiently(runs.move, self._run.number, ACTIVE, Status.RUNNING):
                return False
            logger.info(
                "The run is running", extra={"fields": {"project": self._run.project, "model": self._request.model}}
            )
            if self._manifest.parser_version != self._benchmark.parser_version:
                self._manifest = await self._database.write_patiently(derived.read_again, self._run)
            if self._manifest.model.callers_key and not self._key:
                raise Halt(
                    "key_needed",
                    "The endpoint's key is never stored, and the service has restarted. Resume the run with api_key.",
                )
            async with self._models.connect(self._run.project, self._request, self._key) as (provider, model):
                await self._answer_pending(await self._target(provider, model))
            await self._database.write_patiently(conclusion.complete, self._run)
            logger.info("The run is completed")
            return True
        except Halt as stop:
            halt = stop
        except (Refusal, Unsupported, StorageError) as error:
            if isinstance(error, DiskFull) and self._database.stopping:
                logger.error("The service stopped on a full disk. The answers that waited for room will be asked again")
                return False
            halt = Halt(
                "internal" if isinstance(error, StorageError) else "setup",
                f"{error} Resume the run once that is mended.",
            )
        except Exception as error:
            logger.exception("The run met an unexpected error")
            halt = Halt(
                "internal",
                f"An internal error ({type(error).__name__}) stopped the run; the service's log has the details.",
            )
        await self._database.write_patiently(conclusion.stop_short, self._run, ACTIVE, halt)
        logger.warning("The run is %s", halt.status, extra={"fields": {"reason": str(halt)}})
        return False

    async def _answer_pending(self, target: Target) -> None:
        self._images = images = ImageFeed(await self._pin_images(target), self._manifest.max_image_edge)
        number = self._run.number
        pending = await self._database.read(plans.pending, number)
        uncached = await self._answer_from_cache(target, pending) if self._request.cache == "reuse" else pending
        if not uncached:
            return
        answered = self._run.answered + len(pending) - len(uncached)
        await images.expect(await self._database.read(plans.unanswered_images, number))
        watch = Watch(target.provider.config.max_concurrency)
        if self._request.stop_early:
            watch.follow(await self._database.analyse(replay, number, self._request))
        self._journal = journal = Journal(self._database, number, watch.note, self._meter)
        self._caller = caller = Caller(
            target,
            self._benchmark,
            self._models.lane(target),
            self._turnstile,
            Budget(self._request.budget_usd, self._run.cost_usd or 0.0, self._run.answered - self._run.cached),
            OutputCaps(target, self._warn),
            images,
            journal,
            self._meter,
            self._shared,
            self._database.new_response_id,
            await self._database.read(self._known_input) if answered else {},
            self._record_libraries,
        )
        with self._shared.wanting() as wanted:
            try:
                await Dispatcher(target, self._benchmark, caller, journal, self._shared, wanted, watch, answered).run(
                    Backlog(self._database, number, target, uncached, wanted),
                    proven=self._run.answered > self._run.cached or self._run.origin == "retry",
                )
            finally:
                self._journal = self._caller = None
                await journal.drain()

    async def _warn(self, warning: str) -> None:
        if warning not in self._manifest.warnings:
            self._manifest.warnings.append(warning)
            manifest = self._manifest.model_dump(mode="json")
            await self._database.write_patiently(runs.set_manifest, self._run.number, manifest)

    async def _target(self, provider: Provider, model: str) -> Target:
        """One run must not mix the answers of two models, so the provider must still be what the manifest says."""
        manifest, planned = self._manifest, self._manifest.model
        identity = await provider.identify(model, planned.weights or planned.revision)
        differences = {
            "kind": provider.config.kind != planned.provider_kind,
            "address": identity.endpoint != planned.endpoint,
            "weights": identity.weights != planned.weights,
            "options": identity.options != planned.options,
            "parameters": any(
                setting.parameters
                != provider.wire_parameters(
                    model, manifest.answer_mode, parameters_of(self._request.generation, setting.output_cap)
                )
                for setting in manifest.settings.values()
            ),
        }
        if changed := [name for name, differs in differences.items() if differs]:
            raise Halt(
                "setup",
                f"The provider {provider.name} has changed its {' and '.join(changed)} since this run was planned. "
                "Restore it and resume, or post a new run.",
            )
        pricer = await asyncio.to_thread(find_pricer, provider, model)
        check_budget(self._request, priced=pricer is not None)
        return Target(self._run.project, self._request, manifest, provider, model, pricer)

    async def _pin_images(self, target: Target) -> ImageFiles | None:
        """Record the digests of the images that have no answer yet. This is how a replaced file is picked up."""
        planned = self._manifest.dataset
        if planned is None or self._benchmark.dataset_kind != "images":
            return None
        dataset = await self._datasets.open(self._run.project, planned.name, planned.revision)
        pinned = await self._database.read(plans.images, self._run.number)
        try:
            current = await sent_digests.look_up(
                self._database, dataset, list(pinned), self._manifest.max_image_edge, download=True
            )
        except Unavailable as error:
            raise Halt("dataset", f"{error} Resume the run to try again.") from error
        if corrected := {
            image: digest
            for image, digest in current.items()
            if digest != pinned[image] == sent_digests.of_file(digest)
        }:
            self._run = await self._database.write_patiently(self._record_corrections, target, corrected)
        recorded = await self._database.read(plans.unanswered_images, self._run.number)
        if missing := sorted(recorded.keys() - current.keys()):
            raise Halt(
                "dataset",
                f"{len(missing)} of the run's images cannot be read, such as {missing[0]}. Restore them and resume.",
            )
        if changed := {image: current[image] for image, digest in recorded.items() if digest != current[image]}:
            await self._database.write_patiently(self._record_digests, changed, any(map(recorded.get, changed)))
        return dataset.files

    def _record_corrections(self, cursor: Cursor, target: Target, digests: dict[str, str]) -> RunRow:
        """An earlier release sent these images uncorrected. Its answers about other pictures are asked again."""
        outdated = [
            call.position
            for call in plans.load(cursor, self._run.number)
            if (digest := digests.get(call.item.image or ""))
            and target.cache_key(call) != target.cache_key(replace(call, item=replace(call.item, digest=digest)))
        ]
        self._record_digests(cursor, digests, replaced=False)
        return results.forget(cursor, self._run.number, outdated)

    def _record_digests(self, cursor: Cursor, digests: dict[str, str], replaced: bool) -> None:
        assert self._manifest.dataset is not None
        if replaced and self._manifest.dataset.review == "complete":
            self._manifest.dataset.review = "partial"
            self._manifest.warnings.append("Some images were replaced during the run, after they had been reviewed.")
        plans.set_digests(cursor, self._run.number, digests)
        self._manifest.dataset.images_hash = images_hash(plans.image_digests(cursor, self._run.number))
        runs.set_manifest(cursor, self._run.number, self._manifest.model_dump(mode="json"))

    async def _record_libraries(self, versions: Mapping[str, str]) -> None:
        known = self._manifest.model.libraries
        if new := {name: version for name, version in versions.items() if version not in known.get(name, ())}:
            for name, version in new.items():
                known.setdefault(name, []).append(version)
            manifest = self._manifest.model_dump(mode="json")
            await self._database.write_patiently(runs.set_manifest, self._run.number, manifest)

    async def _answer_from_cache(self, target: Target, positions: Sequence[int]) -> list[int]:
        """Returns the positions that are left."""
        left = []
        for start in range(0, len(positions), _LOOKED_UP_AT_ONCE):
            page = positions[start : start + _LOOKED_UP_AT_ONCE]
            hits, misses = await self._database.analyse(self._look_up, target, page)
            if hits:
                await self._database.write_patiently(results.record_once, self._run.number, hits)
                self._meter.cached(len(hits))
            left += misses
        return left

    def _known_input(self, cursor: Cursor) -> dict[str, int]:
        rows = queries.over_answers(cursor, "usual_call", self._run.number)
        return {row["setting"]: math.ceil(row["input_tokens"]) for row in rows}

    def _look_up(self, cursor: Cursor, target: Target, positions: Sequence[int]) -> tuple[list[Result], list[int]]:
        keyed = keyed_calls(cursor, self._run.number, target, positions)
        found = cache.newest(cursor, [key for _, key in keyed], NOT_AN_ANSWER)
        hits = [
            Result(call.position, read_safely(self._benchmark, call, found[key]), found[key], cached=True)
            for call, key in keyed
            if key in found
        ]
        return hits, [call.position for call, key in keyed if key not in found]
