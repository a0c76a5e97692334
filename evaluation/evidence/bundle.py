"""The evidence archive: everything needed to compute a run's report again."""

import json
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import ValidationError

from evaluation.benchmarks.analysis import View
from evaluation.benchmarks.definitions import check_definition
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.errors import Conflict, InvalidInput
from evaluation.core.manifest import SERVICE_VERSION, Manifest
from evaluation.core.run import Run, Status, last_answered, new_row
from evaluation.core.validation import stored
from evaluation.evidence.attestation import Attestation, Digests, check_archive, digests_of, sign_archive
from evaluation.evidence.bundle_format import AUDIT_FILE, CHECKSUMS, FIELDS, FILES, VERSION, LineFields
from evaluation.evidence.statement import RUN_PREDICATE, RunStatement, source_in_format_1, statement_of
from evaluation.gates.results import GateResult
from evaluation.reports import exports
from evaluation.reports.formats import as_markdown
from evaluation.reports.report import Report, build_report
from evaluation.reports.responses import ResponseRecord, call_of, response_of
from evaluation.reports.sources import source_of
from evaluation.runs.stored_answers import AnsweredRun
from storage import plans, queries
from storage.records import Call, Result, RunRow
from storage.rows import Cursor, as_row

# What every release's report has, and verifying reads.
_REPORT_PARTS: dict[str, Any] = {
    "settings": dict,
    "contrasts": dict,
    "summary": list,
    "warnings": list,
    "verdict": str | None,
}
_MOST_UNPACKED_BYTES = 4_000_000_000


@dataclass(frozen=True)
class Bundle:
    run: Run
    manifest: Manifest
    method_version: int
    calls: list[Call]
    # As today's parser reads the responses, and the outcomes that the bundle records for them.
    results: list[Result]
    outcomes: list[str]
    # As it is stated, since another release's report need not fit our classes.
    report: dict[str, Any]
    gates: list[GateResult]
    markdown: str
    made_by: str
    statement: RunStatement
    attestation: Attestation | None
    # Files that are no part of the format, and that no signature covers.
    other_files: list[str]

    def as_import(self, project: str) -> AnsweredRun:
        """With no gates, to serve as a baseline."""
        request = self.run.request.model_copy(update={"gates": [], "baseline": None, "stop_early": False})
        parser_version = benchmark_of(self.manifest).parser_version
        manifest = self.manifest.model_copy(update={"parser_version": parser_version, "imported": True})
        asked_at = last_answered(self.results)
        row = new_row(project, "import", request, manifest, asked_at=asked_at, stopped_early=self.run.stopped_early)
        return AnsweredRun(row, self.calls, [self.results])


def write_bundle(cursor: Cursor, run: RunRow, file: Path, key: Ed25519PrivateKey | None) -> RunStatement:
    """Signed, if there is a key."""
    if run.status != Status.COMPLETED:
        raise Conflict(
            f"Only a completed run has a bundle, and this one is {run.status}. Its responses can be exported."
        )
    report = build_report(cursor, run, View())
    calls = plans.load(cursor, run.number)
    statement = _statement(cursor, run, report)
    head = {
        "bundle_version": VERSION,
        "made_by": SERVICE_VERSION,
        "source": statement.source,
        "run": report.run.model_dump(mode="json"),
        "manifest": report.manifest.model_dump(mode="json"),
    }
    contents = {
        "manifest.json": [json.dumps(head, indent=2)],
        "prompts.jsonl": (f"{json.dumps(line)}\n" for line in _prompts(calls, FIELDS[VERSION])),
        "items.jsonl": (f"{json.dumps(line)}\n" for line in _items(calls, FIELDS[VERSION])),
        "responses.jsonl": exports.jsonl_lines(cursor, run, {}, FIELDS[VERSION].response),
        "report.json": [report.model_dump_json(indent=2)],
        "report.md": [as_markdown(report)],
    }
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, pieces in contents.items():
            with archive.open(name, "w", force_zip64=True) as member:
                member.writelines(map(str.encode, pieces))
        archive.writestr(CHECKSUMS, "".join(f"{digest}  {name}\n" for name, digest in digests_of(archive).items()))
        if key:
            sign_archive(archive, RUN_PREDICATE, statement.model_dump(mode="json"), key)
    return statement


def read_bundle(
    file: Path | IO[bytes], new_response_id: Callable[[], int], key: Ed25519PublicKey | None = None
) -> Bundle:
    """Raises InvalidInput for a file that is not a whole, unaltered bundle, or was not signed with the key if given."""
    with reading_archive(file) as archive:
        digests = _checked_digests(archive)
        return _read(archive, new_response_id, check_archive(archive, digests, RUN_PREDICATE, key))


def check_size(archive: zipfile.ZipFile) -> None:
    if sum(member.file_size for member in archive.infolist()) > _MOST_UNPACKED_BYTES:
        raise InvalidInput(f"The bundle unpacks to more than {_MOST_UNPACKED_BYTES // 10**9} GB, which is the limit.")


@contextmanager
def reading_archive(file: Path | IO[bytes]) -> Iterator[zipfile.ZipFile]:
    """Whatever cannot be read in it is raised as InvalidInput."""
    try:
        with zipfile.ZipFile(file) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise InvalidInput(f"This is not a whole zip archive ({error}). Download the bundle again.") from error
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise InvalidInput(
            f"This is not an OccuAudit bundle: its contents cannot be read ({type(error).__name__})."
        ) from error


def _statement(cursor: Cursor, run: RunRow, report: Report) -> RunStatement:
    times = (row[end] for row in queries.over_answers(cursor, "provenance", run.number) for end in ("oldest", "newest"))
    return statement_of(report.run, report.manifest, source_of(cursor, run), times)


def _check_calls(run: Run, manifest: Manifest, calls: Sequence[Call]) -> None:
    if manifest.definition:
        check_definition(manifest.definition)
    benchmark = benchmark_of(manifest)
    if not (
        manifest.settings.keys()
        == manifest.prompts.hashes.keys()
        == set(run.request.settings or ())
        <= benchmark.settings.keys()
    ):
        raise InvalidInput("The bundle's request and manifest name different settings, so it was altered.")
    for call in calls:
        if fault := (
            benchmark.call_fault(call) if call.setting in manifest.settings else "its setting is not the run's."
        ):
            raise InvalidInput(f"In the bundle's response {call.position}, {fault}")


def _read(archive: zipfile.ZipFile, new_response_id: Callable[[], int], attestation: Attestation | None) -> Bundle:
    head, report = (json.loads(archive.read(name)) for name in ("manifest.json", "report.json"))
    if head["bundle_version"] > VERSION:
        raise InvalidInput(f"This bundle has format version {head['bundle_version']}. Upgrade OccuAudit to read it.")
    fields = FIELDS[head["bundle_version"]]
    with archive.open("responses.jsonl") as lines:
        records = [stored(ResponseRecord, _only(json.loads(line), fields.response)) for line in lines]
    calls = [call_of(record) for record in records]
    for name, expected, names in (
        ("prompts.jsonl", _prompts(calls, fields), ("setting", *fields.prompt)),
        ("items.jsonl", _items(calls, fields), fields.item),
    ):
        if [_only(json.loads(line), names) for line in archive.read(name).splitlines()] != expected:
            raise InvalidInput(f"{name} does not agree with responses.jsonl, so the bundle was altered.")
    if missing := [part for part in _REPORT_PARTS if not isinstance(report[part], _REPORT_PARTS[part])]:
        raise InvalidInput(f"This is not an OccuAudit bundle: the {missing[0]} of its report cannot be read.")
    if (report["run"], report["manifest"]) != (head["run"], head["manifest"]):
        raise InvalidInput("report.json does not agree with manifest.json, so the bundle was altered.")
    run, manifest = stored(Run, head["run"]), stored(Manifest, head["manifest"])
    _check_calls(run, manifest, calls)
    benchmark = benchmark_of(manifest)
    results = [
        benchmark.result(call, response_of(record, new_response_id()), error=record.error)
        for call, record in zip(calls, records, strict=True)
    ]
    source = head.get("source") or source_in_format_1(run, manifest)
    return Bundle(
        run,
        manifest,
        int(head["manifest"]["method_version"]),
        calls,
        results,
        [record.outcome for record in records],
        report,
        [stored(GateResult, gate) for gate in report["gates"]],
        archive.read("report.md").decode(),
        head["made_by"],
        statement_of(run, manifest, source, (record.answered_at for record in records if record.answered_at)),
        attestation,
        [] if attestation else [name for name in archive.namelist() if name not in (*FILES, CHECKSUMS)],
    )


def _checked_digests(archive: zipfile.ZipFile) -> Digests:
    names = archive.namelist()
    if AUDIT_FILE in names:
        raise InvalidInput("This is the bundle of an audit. Unzip it, and use the bundle of one of its runs, in runs/.")
    if missing := [name for name in (*FILES, CHECKSUMS) if names.count(name) != 1]:
        raise InvalidInput(f"This is not a whole OccuAudit bundle: it should hold one {missing[0]}.")
    check_size(archive)
    listed = {name: digest for digest, name in map(str.split, archive.read(CHECKSUMS).decode().splitlines())}
    digests = digests_of(archive)
    for name in FILES:
        if digests[name] != listed.get(name):
            raise InvalidInput(f"{name} does not match its checksum, so the bundle was altered or damaged.")
    return digests


def _prompts(calls: list[Call], fields: LineFields) -> list[dict[str, Any]]:
    prompts = dict.fromkeys((call.setting, call.prompt) for call in calls)
    return [{"setting": setting, **_only(as_row(prompt), fields.prompt)} for setting, prompt in prompts]


def _items(calls: list[Call], fields: LineFields) -> list[dict[str, Any]]:
    return [_only(as_row(item), fields.item) for item in {call.item.name: call.item for call in calls}.values()]


def _only(line: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: line[name] for name in names}
