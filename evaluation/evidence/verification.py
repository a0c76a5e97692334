"""Checking a bundle. An audit's has its document, beside the bundle of each completed run."""

import hashlib
import shutil
import tempfile
import zipfile
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from evaluation.core.audit import Audit, member_of, status_of, verdict_of
from evaluation.core.errors import InvalidInput
from evaluation.core.manifest import SERVICE_VERSION
from evaluation.core.run import Status
from evaluation.core.validation import stored
from evaluation.evidence.attestation import check_archive, digests_of
from evaluation.evidence.bundle import Bundle, document, head_of, reading_archive
from evaluation.evidence.bundle_format import AUDIT_FILE, AUDIT_MARKDOWN, run_file
from evaluation.evidence.run_verification import Checked, Verification, abridged, differences, verify_stored
from evaluation.evidence.statement import AUDIT_PREDICATE
from evaluation.measurement.view import METHOD_VERSION
from evaluation.reports.audits.formats import as_markdown
from evaluation.reports.audits.report import AuditReport, assemble, contests, ranking_of
from evaluation.reports.report import Report
from storage import runs
from storage.database import FILE_NAME, Database


@dataclass
class AuditVerification(Checked):
    audit: Audit
    runs: list[Verification] = field(default_factory=list)


def verify(file: Path, key: Ed25519PublicKey | None = None) -> Verification | AuditVerification:
    """Check the checksums and the signature, read every raw response again, and compute the report again."""
    with (
        # The database is on disk, since a bundle may be large.
        tempfile.TemporaryDirectory(prefix="occuaudit-") as folder,
        closing(Database(Path(folder) / FILE_NAME)) as database,
        file.open("rb") as opened,
    ):
        file_digest = hashlib.file_digest(opened, "sha256").hexdigest()
        with reading_archive(opened) as archive:
            if AUDIT_FILE in archive.namelist():
                return _verify_audit(database, archive, file_digest, key)
        return database.transact(verify_stored, Bundle(opened, database.new_response_id, key), file_digest)


def _verify_audit(
    database: Database, archive: zipfile.ZipFile, file_digest: str, key: Ed25519PublicKey | None
) -> AuditVerification:
    """Verify each run's bundle, and compute the document again from them."""
    digests = digests_of(archive)
    attestation = check_archive(archive, digests, AUDIT_PREDICATE, key)
    head = head_of(archive, AUDIT_FILE)
    audit = stored(Audit, head["report"]["audit"])
    found = AuditVerification(audit.model_copy(deep=True), attestation=attestation, file_digest=file_digest)
    completed = {
        run_file(member.run_id): place for place, member in enumerate(audit.runs) if member.status == Status.COMPLETED
    }
    if absent := [name for name in (*completed, AUDIT_MARKDOWN) if name not in digests]:
        raise InvalidInput(f"This is not a whole bundle of an audit: it lacks {absent[0]!r:.80}.")
    if others := [name for name in digests if name not in (*completed, AUDIT_FILE, AUDIT_MARKDOWN) and not attestation]:
        found.unchecked.append(f"Only a signature can vouch for {', '.join(f'{name:.80}' for name in others[:3])}.")

    reports: dict[str, Report] = {}
    method = METHOD_VERSION
    for name, place in completed.items():
        # It is unpacked into a file, since a zip is read from its end.
        with tempfile.TemporaryFile() as inner, archive.open(name) as packed:
            shutil.copyfileobj(packed, inner)
            bundle = Bundle(inner, database.new_response_id, key)
        if run_file(bundle.run.id) != name:
            raise InvalidInput(f"{name!r:.80} holds another run, so the bundle was altered.")
        found.runs.append(own := database.transact(verify_stored, bundle, digests[name]))
        found.problems += [f"{name}: {problem}" for problem in own.problems]
        found.today += [f"{name}: {line}" for line in own.today]
        found.no_longer_passes |= own.no_longer_passes
        found.notes += [note for note in own.notes if note not in found.notes]
        found.unchecked += [note for note in own.unchecked if note not in found.unchecked]
        audit.runs[place] = member_of(bundle.run, gathered=audit.runs[place].gathered)
        report, method = stored(Report, bundle.report), min(method, bundle.method_version)
        if own.report:  # an earlier release's lacks the findings, and some of the fields that they are taken from
            report.settings, report.findings = own.report.settings, own.report.findings
        report.source = bundle.statement.source  # an earlier release's report lacks it too
        reports[bundle.run.id] = report
    if found.problems:
        return found

    audit.status, audit.verdict = status_of(audit.runs), verdict_of(audit.runs)
    rows = [row for run_id in reports if (row := database.transact(runs.find, "", run_id))]
    rankings = [database.transact(ranking_of, *contest, reports, method) for contest in contests(rows)]
    computed = assemble(audit, reports, rankings)
    same_version = head["made_by"] == SERVICE_VERSION and not found.notes
    if not same_version:
        found.unchecked.append("Another version made the document, so its figures were checked, but not its words.")
    found.problems += abridged(_report_differences(head["report"], computed, same_version=same_version))
    if same_version and not found.problems and document(archive, AUDIT_MARKDOWN) != as_markdown(computed):
        found.problems.append(f"{AUDIT_MARKDOWN} does not say what {AUDIT_FILE} says.")
    return found


def _report_differences(stated: dict[str, Any], report: AuditReport, *, same_version: bool) -> list[str]:
    computed = report.model_dump(mode="json")
    for each in (stated, computed):
        for ranking in each["rankings"]:
            for order in (ranking, *ranking["others"]):
                for standing in order["standings"]:
                    # A run's bundle does not say when its ancestor was made. And another version has other words.
                    for name in ("created_at",) if same_version else ("created_at", "unranked_because"):
                        standing.pop(name, None)
    if not same_version:
        for each in (stated, computed):
            each["runs"] = list(map(_figures_of, each["runs"]))
        parts = ("audit", "runs", "rankings")
        return [line for part in parts for line in differences(part, stated[part], computed[part])]
    found = list(differences("report", stated, computed))
    if not found and any(differences("report", computed, stated)):
        found.append("The document leaves out some of what its runs give.")
    return found


def _figures_of(run: dict[str, Any]) -> dict[str, Any]:
    findings = {
        name: {part: own[part] for part in ("shows_lean", "slices", "figures") if part in own}
        for name, own in run["findings"].items()
    }
    return {name: run[name] for name in ("run_id", "model", "status", "verdict", "source")} | {"findings": findings}
