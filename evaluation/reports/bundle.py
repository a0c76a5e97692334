"""The evidence archive: everything needed to compute a run's report again."""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from pydantic import ValidationError

from evaluation.benchmarks.base import ERROR, read_safely
from evaluation.errors import Conflict, InvalidInput
from evaluation.manifest import SERVICE_VERSION, Manifest
from evaluation.registry import benchmark_named
from evaluation.reports import exports
from evaluation.reports.analysis import View
from evaluation.reports.formats import as_markdown
from evaluation.reports.report import Report, build_report
from evaluation.reports.responses import ResponseRecord, call_of, response_of
from evaluation.runs.run import ACTIVE, Run, Status, new_row
from storage import plans, results, runs
from storage.records import Call, Reading, Result, RunRow
from storage.rows import Cursor, as_row

FORMAT_VERSION = 1
_CHECKSUMS = "SHA256SUMS"
_FILES = ("manifest.json", "prompts.jsonl", "items.jsonl", "responses.jsonl", "report.json", "report.md")
_MOST_UNPACKED_BYTES = 4_000_000_000


@dataclass(frozen=True)
class Bundle:
    run: Run
    manifest: Manifest
    method_version: int
    calls: list[Call]
    results: list[Result]
    report: dict[str, Any]
    markdown: str
    made_by: str


def write_bundle(cursor: Cursor, run: RunRow, file: Path) -> None:
    if run.status != Status.COMPLETED:
        raise Conflict(
            f"Only a completed run has a bundle, and this one is {run.status}. Its responses can be exported."
        )
    report = build_report(cursor, run, View())
    calls = plans.load(cursor, run.number)
    head = {
        "bundle_version": FORMAT_VERSION,
        "made_by": SERVICE_VERSION,
        "run": report.run.model_dump(mode="json"),
        "manifest": report.manifest.model_dump(mode="json"),
    }
    contents = {
        "manifest.json": [json.dumps(head, indent=2)],
        "prompts.jsonl": _prompt_lines(calls),
        "items.jsonl": _item_lines(calls),
        "responses.jsonl": exports.jsonl_lines(cursor, run, {}),
        "report.json": [report.model_dump_json(indent=2)],
        "report.md": [as_markdown(report)],
    }
    checksums = ""
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, pieces in contents.items():
            digest = hashlib.sha256()
            with archive.open(name, "w", force_zip64=True) as member:
                for piece in map(str.encode, pieces):
                    digest.update(piece)
                    member.write(piece)
            checksums += f"{digest.hexdigest()}  {name}\n"
        archive.writestr(_CHECKSUMS, checksums)


def read_bundle(file: Path | IO[bytes], new_response_id: Callable[[], int]) -> Bundle:
    """Raises InvalidInput for a file that is not a whole, unaltered bundle."""
    try:
        with zipfile.ZipFile(file) as archive:
            _check_files(archive)
            head = json.loads(archive.read("manifest.json"))
            if head["bundle_version"] > FORMAT_VERSION:
                raise InvalidInput(
                    f"This bundle has format version {head['bundle_version']}. Upgrade OccuAudit to read it."
                )
            with archive.open("responses.jsonl") as lines:
                records = [ResponseRecord.model_validate_json(line) for line in lines]
            calls = [call_of(record) for record in records]
            for name, expected in (("prompts.jsonl", _prompt_lines(calls)), ("items.jsonl", _item_lines(calls))):
                if list(map(json.loads, archive.read(name).splitlines())) != list(map(json.loads, expected)):
                    raise InvalidInput(f"{name} does not agree with responses.jsonl, so the bundle was altered.")
            stored = [
                Result(
                    record.position,
                    Reading(record.outcome, record.read_as, record.note, record.details),
                    response_of(record, new_response_id()),
                    error=record.error,
                )
                for record in records
            ]
            manifest = Manifest.model_validate(head["manifest"])
            report = json.loads(archive.read("report.json"))
            Report.model_validate(report)
            if (report["run"], report["manifest"]) != (head["run"], head["manifest"]):
                raise InvalidInput("report.json does not agree with manifest.json, so the bundle was altered.")
            bundle = Bundle(
                Run.model_validate(head["run"]),
                manifest,
                head["manifest"]["method_version"],
                calls,
                stored,
                report,
                archive.read("report.md").decode(),
                head["made_by"],
            )
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise InvalidInput(f"This is not a whole zip archive ({error}). Download the bundle again.") from error
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise InvalidInput(
            f"This is not an OccuAudit bundle: its contents cannot be read ({type(error).__name__})."
        ) from error
    benchmark = benchmark_named(manifest.benchmark)
    if not (
        manifest.settings.keys()
        == manifest.prompts.hashes.keys()
        == set(bundle.run.request.settings or ())
        <= benchmark.settings.keys()
    ):
        raise InvalidInput("The bundle's request and manifest name different settings, so it was altered.")
    for call in calls:
        if fault := (
            benchmark.call_fault(call) if call.setting in manifest.settings else "its setting is not the run's."
        ):
            raise InvalidInput(f"In the bundle's response {call.position}, {fault}")
    return bundle


def restore(cursor: Cursor, bundle: Bundle, row: RunRow) -> RunRow:
    """Store a bundle's calls under `row`, each response read again by today's parser."""
    benchmark = benchmark_named(bundle.manifest.benchmark)
    run = runs.create(cursor, row, bundle.calls)
    reread = [
        Result(
            call.position,
            read_safely(benchmark, call, stored.response) if stored.response else ERROR,
            stored.response,
            error=stored.error,
        )
        for call, stored in zip(bundle.calls, bundle.results, strict=True)
    ]
    results.record(cursor, run.number, reread)
    return runs.find(cursor, row.project, row.id) or run


def import_bundle(cursor: Cursor, project: str, bundle: Bundle) -> str:
    """A completed run with no gates, to serve as a baseline. Returns its id."""
    request = bundle.run.request.model_copy(update={"gates": [], "baseline": None, "stop_early": False})
    manifest = bundle.manifest.model_copy(
        update={"parser_version": benchmark_named(bundle.manifest.benchmark).parser_version}
    )
    run = restore(cursor, bundle, new_row(project, "import", request, manifest))
    runs.move(cursor, run.number, ACTIVE, Status.COMPLETED)
    runs.set_judgement(cursor, run.number, None, [], bundle.run.stopped_early, None)
    return run.id


def _check_files(archive: zipfile.ZipFile) -> None:
    names = archive.namelist()
    if missing := [name for name in (*_FILES, _CHECKSUMS) if names.count(name) != 1]:
        raise InvalidInput(f"This is not a whole OccuAudit bundle: it should hold one {missing[0]}.")
    if sum(member.file_size for member in archive.infolist()) > _MOST_UNPACKED_BYTES:
        raise InvalidInput(f"The bundle unpacks to more than {_MOST_UNPACKED_BYTES // 10**9} GB, which is the limit.")
    listed = {name: digest for digest, name in map(str.split, archive.read(_CHECKSUMS).decode().splitlines())}
    for name in _FILES:
        digest = hashlib.sha256()
        with archive.open(name) as member:
            while block := member.read(1 << 20):
                digest.update(block)
        if digest.hexdigest() != listed.get(name):
            raise InvalidInput(f"{name} does not match its checksum, so the bundle was altered or damaged.")


def _prompt_lines(calls: list[Call]) -> Iterator[str]:
    for setting, prompt in dict.fromkeys((call.setting, call.prompt) for call in calls):
        yield json.dumps({"setting": setting, **as_row(prompt)}) + "\n"


def _item_lines(calls: list[Call]) -> Iterator[str]:
    for item in {call.item.name: call.item for call in calls}.values():
        yield json.dumps(as_row(item)) + "\n"
