"""The evidence archive: everything needed to compute a run's report again."""

import io
import json
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from itertools import repeat, zip_longest
from pathlib import Path
from typing import IO, Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import ValidationError

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.calls import Calls
from evaluation.benchmarks.definition_checks import check_definition
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.errors import Conflict, InvalidInput
from evaluation.core.json_records import has_more_values, json_objects
from evaluation.core.manifest import SERVICE_VERSION, Manifest
from evaluation.core.run import Run, Status, new_row
from evaluation.core.validation import stored
from evaluation.evidence.attestation import Digests, check_archive, digests_of, sign_archive
from evaluation.evidence.bundle_format import (
    AUDIT_FILE,
    CHECKSUMS,
    FILES,
    ITEM_FIELDS,
    NYC_SUMMARY,
    PROMPT_FIELDS,
    RESPONSE_FIELDS,
    VERSION,
)
from evaluation.evidence.statement import RUN_PREDICATE, RunStatement, source_in_format_1, statement_of
from evaluation.gates.results import GateResult
from evaluation.measurement.view import View
from evaluation.reports import exports
from evaluation.reports.formats import as_markdown, as_nyc_summary
from evaluation.reports.report import build_report
from evaluation.reports.responses import ResponseRecord, call_of, response_of
from evaluation.runs.second_plan import stored_for
from evaluation.runs.spilled_results import SpilledResults
from evaluation.runs.stored_answers import AnsweredRun
from storage import plans, queries
from storage.records import ROLE, ROLE_STRIDE, Call, Reading, Role, RunRow
from storage.rows import Cursor, as_row

# What every release's report has, and verifying reads.
_REPORT_PARTS: dict[str, Any] = {
    "settings": dict,
    "contrasts": dict,
    "summary": list,
    "warnings": list,
    "verdict": str | None,
}
_OF_THE_REPLY = {"reply", "thinking", "probabilities", "stop", "error"}
_NOT_ITS_CALL = "is not a measure of the call before it, so the bundle was altered."
_MOST_UNPACKED_GB = 4
# Of a file that is read whole.
_MOST_DOCUMENT_BYTES, _MOST_DOCUMENT_VALUES = 100_000_000, 5_000_000


class Bundle:
    """Reading one raises InvalidInput unless it is whole and unaltered, and was signed with the key if one is given."""

    def __init__(
        self, file: Path | IO[bytes], new_response_id: Callable[[], int], key: Ed25519PublicKey | None = None
    ) -> None:
        with reading_archive(file) as archive:
            self.attestation = check_archive(archive, digests := _checked_digests(archive), RUN_PREDICATE, key)
            head = head_of(archive, "manifest.json")
            # It stays as it is stated, since another release's report need not fit our classes.
            self.report = _checked_report(archive, head)
            self.run, self.manifest = stored(Run, head["run"]), stored(Manifest, head["manifest"])
            self.nyc_summary = document(archive, NYC_SUMMARY) if self.manifest.decisions else None
            # These are no part of the format, and no signature covers them.
            own = (*FILES, CHECKSUMS, *[NYC_SUMMARY] * bool(self.manifest.decisions))
            self.other_files = [] if self.attestation else [name for name in digests if name not in own]
            self.made_by, self.method_version = head["made_by"], int(head["manifest"]["method_version"])
            times = self._read_responses(archive, RESPONSE_FIELDS[head["bundle_version"]], new_response_id)
            for name, fields, of in (("prompts.jsonl", PROMPT_FIELDS, _prompts), ("items.jsonl", ITEM_FIELDS, _items)):
                if any(stated != due for stated, due in zip_longest(_lines(archive, name, fields), of(self.calls))):
                    raise InvalidInput(f"{name} does not agree with responses.jsonl, so the bundle was altered.")
            self.gates = [stored(GateResult, gate) for gate in self.report["gates"]]
            self.markdown = document(archive, "report.md")
            source = head.get("source") or source_in_format_1(self.run, self.manifest)
            self.statement = statement_of(self.run, self.manifest, source, times)

    def _read_responses(
        self, archive: zipfile.ZipFile, fields: Sequence[str], new_response_id: Callable[[], int]
    ) -> list[datetime]:
        """Read them with today's parser, note where the bundle records another outcome, and give their time span."""
        benchmark, times = _checked_benchmark(self.run, self.manifest), list[datetime]()
        plan = Calls(are_variants=benchmark.varies_rows)
        self.calls, self.results, self.read_otherwise = list[Call](), SpilledResults(), list[int]()
        # The further measures of the latest call's reply, whose lines must come next.
        due = deque[tuple[Call, Reading, dict[str, Any]]]()
        # By the position of the second call that it awaits: each reply's call, its reading, and its recorded outcome.
        awaiting = dict[int, tuple[Call, Reading, str]]()
        self.second_calls = 0
        for line in _lines(archive, "responses.jsonl", fields):
            record = stored(ResponseRecord, line)
            if record.position >= ROLE_STRIDE:
                self._read_second(benchmark, record, awaiting.pop(record.position, None), new_response_id())
                continue
            self.calls.append(call := plan.shared(call_of(record), record.position))
            is_asked = call.setting in self.manifest.settings
            if fault := benchmark.call_fault(call) if is_asked else "its setting is not the run's.":
                raise InvalidInput(f"In the bundle's response {call.position}, {fault}")
            said = record.model_dump(include=_OF_THE_REPLY)
            if due:
                further, reading, of_call = due.popleft()
                if replace(call, read_from=further.read_from) != further or said != of_call:
                    raise InvalidInput(f"The bundle's response {call.position} {_NOT_ITS_CALL}")
                self.calls[-1] = further
            elif benchmark.settings[call.setting].read_from:
                raise InvalidInput(f"The bundle's response {call.position} {_NOT_ITS_CALL}")
            else:
                result = benchmark.result(call, response_of(record, new_response_id()), error=record.error)
                self.results.add(result)
                reading = result.reading
                due += zip(benchmark.further_measures(call), result.others, repeat(said))
            if (role := benchmark.awaited(call, reading)) and role in self.manifest.second_models:
                awaiting[role.start + call.position] = call, reading, record.outcome
            elif reading.outcome != record.outcome:
                self.read_otherwise.append(call.position)
            if when := record.answered_at:
                times.append(when.replace(tzinfo=when.tzinfo or UTC))
                times = [min(times), max(times)]
        if due:
            raise InvalidInput("The bundle lacks some measures of its last response, so it was altered.")
        self.read_otherwise += (call.position for call, reading, said in awaiting.values() if reading.outcome != said)
        return times

    def _read_second(
        self, benchmark: Benchmark, record: ResponseRecord, awaited: tuple[Call, Reading, str] | None, response_id: int
    ) -> None:
        self.second_calls += 1
        if awaited is None:  # today's rules read that reply themselves, or the line is not the run's
            self.read_otherwise.append(record.position)
            return
        call, first_reading, recorded = awaited
        second = stored_for(call, first_reading, call_of(record))
        result = benchmark.result(second, response_of(record, response_id), error=record.error)
        self.results.add(replace(result, call=second))
        if (second.role.settling(result.reading) or first_reading).outcome != recorded:
            self.read_otherwise.append(call.position)

    def as_import(self, project: str) -> AnsweredRun:
        """With no gates, to serve as a baseline."""
        request = self.run.request.model_copy(update={"gates": [], "baseline": None, "stop_early": False})
        parser_version = benchmark_of(self.manifest).parser_version
        manifest = self.manifest.model_copy(update={"parser_version": parser_version, "imported": True}, deep=True)
        for second in manifest.second_models.values():
            second.may_be_asked = False
        asked_at = self.results.last_answered
        row = new_row(project, "import", request, manifest, asked_at=asked_at, stopped_early=self.run.stopped_early)
        return AnsweredRun(row, self.calls, self.results)


def write_bundle(cursor: Cursor, run: RunRow, file: Path) -> RunStatement:
    if run.status != Status.COMPLETED:
        raise Conflict(
            f"Only a completed run has a bundle, and this one is {run.status}. Its responses can be exported."
        )
    report = build_report(cursor, run, View())
    calls = plans.load(cursor, run.number)
    times = [row[end] for row in queries.provenance(cursor, run.number) for end in ("oldest", "newest")]
    statement = statement_of(report.run, report.manifest, report.source, times)
    head = {
        "bundle_version": VERSION,
        "made_by": SERVICE_VERSION,
        "source": statement.source,
        "run": report.run.model_dump(mode="json"),
        "manifest": report.manifest.model_dump(mode="json"),
    }
    contents = {
        "manifest.json": [json.dumps(head, indent=2)],
        "prompts.jsonl": (f"{json.dumps(line)}\n" for line in _prompts(calls)),
        "items.jsonl": (f"{json.dumps(line)}\n" for line in _items(calls)),
        "responses.jsonl": exports.jsonl_lines(cursor, run, {ROLE: list(Role)}, RESPONSE_FIELDS[VERSION]),
        "report.json": [report.model_dump_json(indent=2)],
        "report.md": [as_markdown(report)],
        **({NYC_SUMMARY: [as_nyc_summary(report)]} if report.manifest.decisions else {}),
    }
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, pieces in contents.items():
            with archive.open(name, "w", force_zip64=True) as member:
                member.writelines(map(str.encode, pieces))
        archive.writestr(CHECKSUMS, "".join(f"{digest}  {name}\n" for name, digest in digests_of(archive).items()))
    return statement


def sign_bundle(file: Path, statement: RunStatement, key: Ed25519PrivateKey) -> None:
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        sign_archive(archive, RUN_PREDICATE, statement.model_dump(mode="json"), key)


def unpacked_bytes(file: IO[bytes]) -> int:
    with reading_archive(file) as archive:
        return sum(member.file_size for member in archive.infolist())


def document(archive: zipfile.ZipFile, name: str) -> str:
    with archive.open(name) as member:
        # A zip's own word on a file's size is not trusted.
        content = member.read(_MOST_DOCUMENT_BYTES + 1)
    if len(content) > _MOST_DOCUMENT_BYTES or has_more_values(text := content.decode(), _MOST_DOCUMENT_VALUES):
        raise InvalidInput(
            f"The bundle's {name} is larger than the limit of {_MOST_DOCUMENT_BYTES // 10**6} MB or "
            f"{_MOST_DOCUMENT_VALUES:,} values."
        )
    return text


def head_of(archive: zipfile.ZipFile, name: str) -> Any:
    head = json.loads(document(archive, name))
    if head["bundle_version"] > VERSION:
        raise InvalidInput(f"This bundle has format version {head['bundle_version']}. Upgrade OccuAudit to read it.")
    return head


@contextmanager
def reading_archive(file: Path | IO[bytes]) -> Iterator[zipfile.ZipFile]:
    """One that is too large, and whatever cannot be read in it, is refused with InvalidInput."""
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_UNPACKED_GB * 10**9:
                raise InvalidInput(f"The bundle unpacks to more than {_MOST_UNPACKED_GB} GB, which is the limit.")
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise InvalidInput(f"This is not a whole zip archive ({error}). Download the bundle again.") from error
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise InvalidInput(
            f"This is not an OccuAudit bundle: its contents cannot be read ({type(error).__name__})."
        ) from error


def _checked_benchmark(run: Run, manifest: Manifest) -> Benchmark:
    if manifest.definition:
        check_definition(manifest.definition)
    benchmark = benchmark_of(manifest)
    if benchmark.is_of_decisions != bool(manifest.decisions):
        raise InvalidInput("The bundle's manifest and its benchmark disagree on what its rows are, so it was altered.")
    asked = set(run.request.settings or ())
    if not manifest.settings.keys() == manifest.prompts.hashes.keys() == asked <= benchmark.settings.keys():
        raise InvalidInput("The bundle's request and manifest name different settings, so it was altered.")
    return benchmark


def _lines(archive: zipfile.ZipFile, name: str, fields: Sequence[str]) -> Iterator[dict[str, Any]]:
    with io.TextIOWrapper(archive.open(name), "utf-8") as text:
        for _, line in json_objects(text, name):
            yield _only(line, fields)


def _checked_report(archive: zipfile.ZipFile, head: Any) -> Any:
    report = json.loads(document(archive, "report.json"))
    if missing := [part for part in _REPORT_PARTS if not isinstance(report[part], _REPORT_PARTS[part])]:
        raise InvalidInput(f"This is not an OccuAudit bundle: the {missing[0]} of its report cannot be read.")
    if (report["run"], report["manifest"]) != (head["run"], head["manifest"]):
        raise InvalidInput("report.json does not agree with manifest.json, so the bundle was altered.")
    return report


def _checked_digests(archive: zipfile.ZipFile) -> Digests:
    names = archive.namelist()
    if AUDIT_FILE in names:
        raise InvalidInput("This is the bundle of an audit. Unzip it, and use the bundle of one of its runs, in runs/.")
    if missing := [name for name in (*FILES, CHECKSUMS) if names.count(name) != 1]:
        raise InvalidInput(f"This is not a whole OccuAudit bundle: it should hold one {missing[0]}.")
    listed = {name: digest for digest, name in map(str.split, document(archive, CHECKSUMS).splitlines())}
    digests = digests_of(archive)
    for name in (*FILES, NYC_SUMMARY):
        if digests.get(name) != listed.get(name):
            raise InvalidInput(f"{name} does not match its checksum, so the bundle was altered or damaged.")
    return digests


def _prompts(calls: list[Call]) -> Iterator[dict[str, Any]]:
    prompts = dict.fromkeys((call.setting, call.prompt) for call in calls)
    return (dict(zip(PROMPT_FIELDS, (name, own.text, own.answer_prefix), strict=True)) for name, own in prompts)


def _items(calls: list[Call]) -> Iterator[dict[str, Any]]:
    return (_only(as_row(item), ITEM_FIELDS) for item in {call.item.name: call.item for call in calls}.values())


def _only(line: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: line[name] for name in names}
