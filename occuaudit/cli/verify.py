from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from occuaudit.cli.terminal import Exit, one_line, refusals_explained, say, stop

if TYPE_CHECKING:
    from evaluation.evidence.attestation import Attestation
    from evaluation.evidence.statement import RunStatement


def verify(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The bundle of a run or an audit.")],
    key: Annotated[
        Path | None,
        typer.Option(metavar="PUBLIC.pem", help="The signer's public key. Without it, the signature is not checked."),
    ] = None,
) -> None:
    """Check a bundle against its raw responses. Its report is computed again, with no server and no network.

    Exits 0 if the report is borne out, 1 if it is not, and 3 if it differs but another method version made it.
    It also exits 3 for a pass that today's method would not give.
    With --key, a signature that is missing or wrong exits 1.
    """
    from evaluation.core.errors import ServiceError
    from evaluation.evidence.signing_keys import load_public_key
    from evaluation.evidence.verification import AuditVerification
    from evaluation.evidence.verification import verify as verify_bundle

    with refusals_explained():
        public_key = load_public_key(key) if key else None
    # Any of these messages may quote the bundle, which anyone may have written.
    try:
        verification = verify_bundle(file, public_key)
    except ServiceError as refusal:
        stop(one_line(refusal), Exit.FAIL)
    except Exception as error:
        stop(one_line(f"The bundle could not be checked ({type(error).__name__}: {error})."), Exit.FAIL)
    for line in (*verification.notes, *verification.unchecked, *verification.today, *verification.problems):
        say(one_line(line))
    if verification.problems:
        stop(
            "The bundle's report is not what its responses give.",
            Exit.INCONCLUSIVE if verification.notes else Exit.FAIL,
        )
    if verification.no_longer_passes:
        stop(
            "The bundle is true to the method that made it, but today's method would not have passed it. Import it and "
            "rescore the run for today's verdict, at no cost.",
            Exit.INCONCLUSIVE,
        )
    signed = {"Signature": _signature(verification.attestation), "SHA-256": verification.file_digest}
    if not isinstance(verification, AuditVerification):
        evidence = "tallies" if verification.statement.source == "decisions" else "responses"
        print(f"Verified: the checksums hold, and the bundle's {verification.responses:,} {evidence} give its report.")
        return _show(_facts(verification.statement) | signed)
    audit, responses = verification.audit, sum(run.responses for run in verification.runs)
    print(f"Verified: the checksums hold, and its runs' {responses:,} responses give the audit's document.")
    _show({"Audit": f"{audit.heading} ({audit.id})", "Date": _minute(audit.created_at)} | signed)
    for run in verification.runs:
        print()
        _show(_facts(run.statement))
    for member in audit.runs:
        if member.status != "completed":
            print()
            _show({"Model": member.model, "Left out": f"its run of {member.benchmark} is {member.status}"})
    return None


def _show(facts: dict[str, str]) -> None:
    for name, value in facts.items():
        print(f"  {name + ':':<11}{one_line(value)}")


def _facts(statement: "RunStatement") -> dict[str, str]:
    revision = f", revision {statement.revision}" if statement.revision else ""
    date = _minute(statement.created_at)
    # Predictions with no time of their own have that of their import.
    if statement.source not in ("import", "decisions") and statement.first_reply_at and statement.last_reply_at:
        span = dict.fromkeys(map(_minute, (statement.first_reply_at, statement.last_reply_at)))
        date += f", with replies of {' to '.join(span)}"
    return {
        "Tool" if statement.source == "decisions" else "Model": statement.model + revision,
        "Run": f"{statement.run}, of {statement.benchmark}",
        "Date": date,
        "Data" if statement.source == "decisions" else "Replies": _source(statement),
    }


def _source(statement: "RunStatement") -> str:
    match statement.source:
        case "import":
            return "from an import. The service did not fetch them, and cannot say which model gave them, or when."
        case "decisions":
            return "a file of real decisions. The service cannot vouch for the file, nor for the auditor's statement."
        case "endpoint":
            return f"from the caller's own endpoint, wholly or in part: {statement.endpoint}"
        case "provider" if statement.provider_kind == "transformers":
            return f"from a configured provider, which ran the model itself: weights {statement.weights}"
        case "provider":
            return f"from a configured provider: {statement.provider_kind} at {statement.endpoint}"
        case _:
            return "not recorded. The run was made from another, which may have been an import."


def _signature(attestation: "Attestation | None") -> str:
    if attestation is None:
        return "not checked: the bundle has none, so the lines above are only its own word."
    if not attestation.signature_checked:
        return f"not checked, so the lines above are only its own word. Give --key: it names {attestation.key_id:.64}"
    return f"valid, by the key {attestation.key_id}"


def _minute(time: datetime) -> str:
    return f"{time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC):%Y-%m-%d %H:%M} UTC"
