"""Runs leaving the service as bundles, and coming in as bundles or prediction files."""

import asyncio
import itertools
import json
import os
import zipfile
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import IO

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.calls import MOST_IMPORTED_CALLS, check_labels
from evaluation.benchmarks.packs import Packs
from evaluation.core.definition import Definition
from evaluation.core.errors import Conflict, NotFound
from evaluation.core.manifest import SERVICE_VERSION
from evaluation.core.request import RunRequest
from evaluation.core.run import Status
from evaluation.evidence.attestation import sign_archive
from evaluation.evidence.bundle import Bundle, sign_bundle, unpacked_bytes, write_bundle
from evaluation.evidence.bundle_format import AUDIT_FILE, AUDIT_MARKDOWN, AUDIT_PAGE, VERSION, run_file
from evaluation.evidence.signing_keys import public_pem
from evaluation.evidence.statement import AUDIT_PREDICATE, RunStatement
from evaluation.reports import exports
from evaluation.reports.audits.formats import as_markdown
from evaluation.reports.audits.report import AuditReport
from evaluation.runs.decisions import read_decisions, with_baseline
from evaluation.runs.importing import read_import
from evaluation.runs.prediction_files import Upload
from evaluation.runs.runner import Runner
from evaluation.runs.stored_answers import AnsweredRun
from storage.database import Database
from storage.records import RunRow
from storage.rows import Cursor

# How fast a file is read, which decides whether a worker process does it. A bundle's lines are long and alike.
_BUNDLE_BYTES_A_SECOND, _PREDICTION_BYTES_A_SECOND = 10_000_000, 1_000_000
# A workbook or a Parquet file holds many rows in few bytes.
_DECISION_BYTES_A_SECOND = 500_000
# It reads an import, given what makes the ids of its responses.
_Reader = Callable[[Callable[[], int]], AnsweredRun]


class Transfers:
    def __init__(self, database: Database, packs: Packs, runner: Runner, signing_key: Ed25519PrivateKey | None) -> None:
        self._database = database
        self._packs = packs
        self._runner = runner
        self._signing_key = signing_key

    def public_key(self) -> str:
        """In PEM."""
        if self._signing_key is None:
            raise NotFound("This service does not sign its bundles. Ask the operator to configure a signing_key.")
        return public_pem(self._signing_key.public_key())

    async def write_bundle(self, run: RunRow, file: Path) -> RunStatement:
        statement = await exports.written(self._database, write_bundle, run, file)
        # The key never leaves this process.
        if self._signing_key:
            await asyncio.to_thread(sign_bundle, file, statement, self._signing_key)
        return statement

    async def write_audit_bundle(
        self, report: AuditReport, rows: Sequence[RunRow | None], page: bytes, file: Path
    ) -> None:
        completed = [row for row in rows if row and row.status == Status.COMPLETED]
        if report.audit.status == Status.RUNNING or not completed:
            raise Conflict("An audit has a bundle once none of its runs is under way, and at least one is completed.")
        statements, inner = [], file.with_name("run.zip")
        with zipfile.ZipFile(file, "w") as archive:
            for run in completed:
                statements.append((await self.write_bundle(run, inner)).model_dump(mode="json"))
                await asyncio.to_thread(archive.write, inner, run_file(run.id))
            await asyncio.to_thread(self._add_document, archive, report, page, statements)

    def _add_document(self, archive: zipfile.ZipFile, report: AuditReport, page: bytes, runs: Sequence[object]) -> None:
        head = {"bundle_version": VERSION, "made_by": SERVICE_VERSION, "report": report.model_dump(mode="json")}
        texts = {AUDIT_FILE: json.dumps(head, indent=2), AUDIT_MARKDOWN: as_markdown(report), AUDIT_PAGE: page.decode()}
        for name, content in texts.items():
            archive.writestr(name, content, zipfile.ZIP_DEFLATED)
        if self._signing_key:
            about = report.audit.model_dump(mode="json", include={"title", "created_at", "verdict"})
            predicate = {"audit": report.audit.id, **about, "runs": runs, "missing": report.missing}
            sign_archive(archive, AUDIT_PREDICATE, predicate, self._signing_key)

    async def import_bundle(self, project: str, file: IO[bytes]) -> RunRow:
        size = await asyncio.to_thread(unpacked_bytes, file)
        return await self._add(size / _BUNDLE_BYTES_A_SECOND, partial(_from_bundle, project, file))

    async def import_predictions(
        self,
        project: str,
        request: RunRequest,
        benchmark: Benchmark,
        files: Mapping[str, Upload],
        exclusions: Upload | None,
    ) -> RunRow:
        """`files` are by setting. The request names `prompts` only if the caller knows which were used."""
        pack = None
        if "prompts" in request.model_fields_set:
            pack = await self._packs.of(project, request.prompts, benchmark)
        size = sum(upload.file.seek(0, os.SEEK_END) for upload in files.values())
        read = partial(read_import, project, request, benchmark, files, exclusions, pack)
        return await self._add(size / _PREDICTION_BYTES_A_SECOND, read)

    async def import_decisions(
        self,
        project: str,
        request: RunRequest,
        definition: Definition,
        upload: Upload,
        sheet: str | None,
        as_of: date | None,
    ) -> RunRow:
        seconds = upload.file.seek(0, os.SEEK_END) / _DECISION_BYTES_A_SECOND
        return await self._add(seconds, partial(read_decisions, project, request, definition, upload, sheet, as_of))

    async def _add(self, seconds: float, read: _Reader) -> RunRow:
        # A worker could not ask for each id in time.
        first_id = self._database.new_response_id(MOST_IMPORTED_CALLS)
        return await self._runner.add(seconds, partial(_imported, read=read, first_id=first_id))


def _from_bundle(project: str, file: IO[bytes], new_response_id: Callable[[], int]) -> AnsweredRun:
    return Bundle(file, new_response_id).as_import(project)


def _imported(cursor: Cursor, *, read: _Reader, first_id: int) -> AnsweredRun:
    answered = read(itertools.count(first_id).__next__)
    check_labels(answered.calls)
    return with_baseline(cursor, answered)
