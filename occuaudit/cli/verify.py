from pathlib import Path
from typing import Annotated

import typer

from occuaudit.cli.terminal import Exit, say, stop


def verify(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="From GET /runs/{id}/bundle.")],
) -> None:
    """Check a bundle, and compute its report again from the raw responses. Needs no server and no network.

    Exits 0 if the report is borne out, 1 if it is not, and 3 if it differs but another method version made it.
    """
    from evaluation.core.errors import ServiceError
    from evaluation.evidence.verification import verify as verify_bundle

    try:
        verification = verify_bundle(file)
    except ServiceError as refusal:
        stop(refusal, Exit.FAIL)
    for line in (*verification.notes, *verification.unchecked, *verification.problems):
        say(line)
    if verification.problems:
        stop(
            "The bundle's report is not what its responses give.",
            Exit.INCONCLUSIVE if verification.notes else Exit.FAIL,
        )
    print(f"Verified: the checksums hold, and the bundle's {verification.responses:,} responses give its report.")
