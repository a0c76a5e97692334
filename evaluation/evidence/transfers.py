"""Runs leaving the service as bundles, and coming in as bundles or prediction files."""

import asyncio
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.packs import Packs
from evaluation.core.computing import compute
from evaluation.core.errors import Conflict, NotFound
from evaluation.core.request import RunRequest
from evaluation.core.run import Status
from evaluation.evidence import audit_bundle
from evaluation.evidence.bundle import read_bundle, write_bundle
from evaluation.evidence.signing_keys import public_pem
from evaluation.reports.audits.report import AuditReport
from evaluation.runs.importing import read_import
from evaluation.runs.prediction_files import Upload
from evaluation.runs.runner import Runner
from storage.database import Database
from storage.records import RunRow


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

    async def write_bundle(self, run: RunRow, file: Path) -> None:
        await self._database.export(write_bundle, run, file, self._signing_key)

    async def write_audit_bundle(
        self, report: AuditReport, rows: Sequence[RunRow | None], page: bytes, file: Path
    ) -> None:
        completed = [row for row in rows if row and row.status == Status.COMPLETED]
        if report.audit.status == Status.RUNNING or not completed:
            raise Conflict("An audit has a bundle once none of its runs is under way, and at least one is completed.")
        statements, inner = [], file.with_name("run.zip")
        with zipfile.ZipFile(file, "w") as archive:
            for run in completed:
                statements.append(await self._database.export(write_bundle, run, inner, self._signing_key))
                await asyncio.to_thread(archive.write, inner, audit_bundle.run_file(run.id))
            await compute(audit_bundle.finish, archive, report, page, statements, self._signing_key)

    async def import_bundle(self, project: str, file: IO[bytes]) -> RunRow:
        bundle = await compute(read_bundle, file, self._database.new_response_id)
        return await self._runner.add(bundle.as_import(project))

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
        answered = await compute(
            read_import, project, request, benchmark, files, exclusions, pack, self._database.new_response_id
        )
        return await self._runner.add(answered)
