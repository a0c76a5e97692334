"""Prompt packs: those that ship, the authors' own, and a project's."""

import asyncio
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.registry import BENCHMARKS, shipped
from evaluation.benchmarks.setting import Templates
from evaluation.core.definition import Template
from evaluation.core.digests import digest_of
from evaluation.core.errors import Conflict, InvalidInput, NotFound, ServiceError, unknown, unreadable
from evaluation.core.inputs import Name, Strict, Text
from evaluation.core.needs import check_not_needed
from storage import documents
from storage.database import Database
from storage.rows import Cursor

Origin = Literal["built-in", "authors", "project"]

_KIND = "prompt_pack"
_AUTHORS_PACK = "published"


class NewPack(Strict):
    name: Name
    benchmark: Text = "occubiasbench"
    templates: dict[Text, Annotated[list[Template], Field(min_length=1, max_length=200)]] = Field(min_length=1)


class PackEntry(BaseModel):
    name: str
    benchmark: str
    origin: Origin
    settings: list[str]


class Pack(PackEntry):
    hash: str
    templates: dict[str, list[str]]
    warnings: list[str]


class Packs:
    def __init__(self, database: Database, published_folder: Path | None, download_folder: Path) -> None:
        self._database = database
        self._published_folder = published_folder
        self._download_folder = download_folder
        self._downloading = asyncio.Lock()

    async def entries(self, project: str) -> list[PackEntry]:
        fetched = [
            PackEntry(name=_AUTHORS_PACK, benchmark=benchmark.name, origin="authors", settings=list(pack.settings))
            for benchmark in BENCHMARKS.values()
            if (pack := benchmark.authors_pack)
        ]
        own = [
            _pack(name, shipped(pack["benchmark"]), "project", pack["templates"], pack.get("warnings", ()))
            for name, pack in (await self._database.read(documents.of_kind, project, _KIND)).items()
        ]
        return [*_built_in(), *fetched, *own]

    async def unreadable(self, project: str) -> dict[str, str]:
        return await self._database.read(documents.unreadable, project, _KIND)

    async def get(
        self, project: str, name: str, benchmark: str | None, if_unknown: type[ServiceError] = InvalidInput
    ) -> Pack:
        """With no benchmark, the first pack of that name."""
        entries = [entry for entry in await self.entries(project) if benchmark in (None, entry.benchmark)]
        entry = next((entry for entry in entries if entry.name == name), None)
        if entry is None:
            known = dict.fromkeys(entry.name for entry in entries)
            raise unreadable(name, await self.unreadable(project)) or unknown("prompt pack", name, known, if_unknown)
        if isinstance(entry, Pack):
            return entry
        owner = shipped(entry.benchmark)
        assert owner.authors_pack
        if self._published_folder is None:
            async with self._downloading:
                await asyncio.to_thread(owner.authors_pack.download, self._download_folder)
        templates, warnings = owner.authors_pack.read(self._published_folder or self._download_folder)
        return _pack(name, owner, "authors", templates).model_copy(update={"warnings": warnings})

    async def of(self, project: str, name: str, benchmark: Benchmark) -> Pack:
        if benchmark.definition is None:
            return await self.get(project, name, benchmark.name)
        if name not in benchmark.packs:
            raise _in_its_file(benchmark.name)
        return _pack(name, benchmark, "built-in", benchmark.packs[name])

    async def add(self, project: str, new: NewPack, warnings: Sequence[str] = ()) -> Pack:
        """Posting the same pack again is harmless. `warnings` are about how its file was read, and stay with it."""
        if (benchmark := shipped(new.benchmark)).definition:
            raise _in_its_file(benchmark.name)
        _check_templates(benchmark, new.templates)
        content = new.model_dump(exclude={"name"}) | {"warnings": list(warnings)}
        reserved = new.name in {_AUTHORS_PACK, *(pack.name for pack in _built_in())}
        existing = None if reserved else await self._database.write(documents.add, project, _KIND, new.name, content)
        kept = content if existing is None else existing
        if reserved or (kept.get("benchmark"), kept.get("templates")) != (new.benchmark, new.templates):
            raise Conflict(
                f"A different pack is already named {new.name!r}, and packs never change. Choose another name."
            )
        return _pack(new.name, benchmark, "project", new.templates, kept.get("warnings", ()))

    async def delete(self, project: str, name: str) -> None:
        """Runs keep their own copy of the prompts."""
        if not await self._database.write(_delete, project, name):
            names = dict.fromkeys(entry.name for entry in await self.entries(project))
            if name in names:
                raise Conflict(f"The pack {name} comes with OccuAudit. Only a project's own packs can be deleted.")
            raise unknown("prompt pack", name, names, NotFound)


def _delete(cursor: Cursor, project: str, name: str) -> bool:
    if was_there := documents.delete(cursor, project, _KIND, name):
        check_not_needed(cursor, project, "prompt pack", name)
    return was_there


def _built_in() -> list[Pack]:
    return [
        _pack(name, benchmark, "built-in", templates)
        for benchmark in BENCHMARKS.values()
        if benchmark.definition is None
        for name, templates in benchmark.packs.items()
    ]


def _in_its_file(benchmark: str) -> InvalidInput:
    return InvalidInput(
        f"The benchmark {benchmark} has its wordings in its own file, and takes no pack. Edit a copy of that."
    )


def _pack(name: str, benchmark: Benchmark, origin: Origin, templates: Templates, warnings: Sequence[str] = ()) -> Pack:
    misleading = [
        f"Template {number} of {setting} holds the word {found[0]!r}, {own.misleading[1]}."
        for setting, texts in templates.items()
        if (own := benchmark.settings.get(setting)) and own.misleading
        for number, text in enumerate(texts, start=1)
        if (found := re.search(own.misleading[0], text, re.IGNORECASE))
    ]
    return Pack(
        name=name,
        benchmark=benchmark.name,
        origin=origin,
        settings=list(templates),
        hash=digest_of([benchmark.name, templates]),
        templates={setting: list(texts) for setting, texts in templates.items()},
        warnings=[*warnings, *misleading],
    )


def _check_templates(benchmark: Benchmark, templates: Templates) -> None:
    faults = []
    for name, texts in templates.items():
        if name not in benchmark.settings:
            raise unknown("setting", name, benchmark.settings)
        setting = benchmark.settings[name]
        known = setting.required_placeholders + setting.other_placeholders
        for number, text in enumerate(texts, start=1):
            where = f"Template {number} of {name}"
            faults += [f"{where} lacks {needed}." for needed in setting.required_placeholders if needed not in text]
            faults += [
                f"{where} holds {found}, which nothing would fill in (placeholders: {', '.join(known) or 'none'})."
                for found in re.findall(r"\[[A-Z]{3,}\]", text)
                if found not in known
            ]
            if texts.index(text) != number - 1:
                faults.append(f"{where} repeats template {texts.index(text) + 1}, and would be counted twice.")
    if faults:
        raise InvalidInput("The pack cannot be used.", faults=faults)
