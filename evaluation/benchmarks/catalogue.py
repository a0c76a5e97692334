"""The benchmarks that a project can name: those that ship, and its own."""

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.definition_checks import check_definition
from evaluation.benchmarks.registry import BENCHMARKS, benchmark_from
from evaluation.benchmarks.setting import Fit
from evaluation.core.definition import Definition
from evaluation.core.errors import Conflict, InvalidInput, NotFound, ServiceError, about, unknown, unreadable
from evaluation.core.needs import check_not_needed
from evaluation.core.request import RunOptions
from evaluation.core.run import stored_manifest
from evaluation.core.validation import stored
from providers.message_parts import placed
from storage import documents, runs
from storage.database import Database
from storage.rows import Cursor

_KIND = "benchmark"
_RUNS_CONSULTED = 50


class Benchmarks:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def of_project(self, project: str) -> dict[str, Benchmark]:
        own = await self._database.read(documents.of_kind, project, _KIND)
        return BENCHMARKS | {name: benchmark_from(stored(Definition, content)) for name, content in own.items()}

    async def unreadable(self, project: str) -> dict[str, str]:
        return await self._database.read(documents.unreadable, project, _KIND)

    async def named(self, project: str, name: str, if_unknown: type[ServiceError] = InvalidInput) -> Benchmark:
        if name in BENCHMARKS and not await self._is_own(project, name):
            return BENCHMARKS[name]
        if name not in (known := await self.of_project(project)):
            raise unreadable(name, await self.unreadable(project)) or unknown("benchmark", name, known, if_unknown)
        return known[name]

    async def asked_for(self, project: str, request: RunOptions) -> Benchmark:
        if request.definition is None:
            with about("benchmark"):
                return await self.named(project, request.benchmark)
        if request.benchmark not in (RunOptions().benchmark, request.definition.name):
            raise InvalidInput(f"The request names {request.benchmark}, and also has a definition. Remove one.")
        with about("definition"):
            return _checked(request.definition)

    async def as_last_run(self, project: str, name: str) -> Benchmark:
        """This is for reading runs, which may be of a file that was never stored, and know their own levels."""
        if name in BENCHMARKS and not BENCHMARKS[name].definition:
            return BENCHMARKS[name]
        latest = await self._database.read(runs.newest, project, limit=_RUNS_CONSULTED, benchmark=name)
        manifests = [stored_manifest(run) for run in latest if not run.unreadable]
        if not manifests or (definition := manifests[0].definition) is None:
            return await self.named(project, name)
        asked = [(key, own.levels) for manifest in manifests[::-1] for key, own in manifest.settings.items()]
        # A filter leaves a run fewer levels, so each setting has those of its latest run with the most.
        asked.sort(key=lambda entry: sum(map(len, entry[1].values())))
        return benchmark_from(definition, {key: Fit(levels) for key, levels in asked})

    async def add(self, project: str, definition: Definition, *, replacing: bool = False) -> Benchmark:
        """Posting the same one again is harmless. `replacing` first deletes the one of that name, if it may."""
        benchmark, content = _checked(definition), definition.model_dump(mode="json", exclude_defaults=True)
        if await self._database.write(_add, project, definition.name, content, replacing) not in (None, content):
            raise Conflict(
                f"A different benchmark is already named {definition.name!r}, and benchmarks never change. "
                "Choose another name."
            )
        return benchmark

    async def delete(self, project: str, name: str) -> None:
        """Runs keep their own copy."""
        if name in BENCHMARKS and not await self._is_own(project, name):
            raise Conflict(f"The benchmark {name} comes with OccuAudit. Only a project's own can be deleted.")
        if not await self._database.write(_delete, project, name):
            raise unknown("benchmark", name, await self.of_project(project), NotFound)

    async def _is_own(self, project: str, name: str) -> bool:
        """A project may have stored a benchmark before one of that name shipped, and its schedules still mean that."""
        is_file = BENCHMARKS[name].definition is not None
        return is_file and await self._database.read(documents.find, project, _KIND, name) is not None


def _checked(definition: Definition) -> Benchmark:
    if definition.name in BENCHMARKS:
        raise InvalidInput(placed(("name",), f"{definition.name} comes with OccuAudit. Choose another name for yours."))
    check_definition(definition)
    return benchmark_from(definition)


def _add(cursor: Cursor, project: str, name: str, content: object, replacing: bool) -> object:
    if replacing:
        _delete(cursor, project, name)
    return documents.add(cursor, project, _KIND, name, content)


def _delete(cursor: Cursor, project: str, name: str) -> bool:
    check_not_needed(cursor, project, "benchmark", name)
    return documents.delete(cursor, project, _KIND, name)
