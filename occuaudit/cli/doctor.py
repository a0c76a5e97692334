import asyncio
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from occuaudit.cli.commands import AsJson
from occuaudit.cli.options import DEFAULT_DATA_DIR, ServiceConfig, ServiceFolder
from occuaudit.cli.terminal import Exit, show_json, show_table
from occuaudit.installation import clashes
from occuaudit.records import Json


def doctor(
    config: ServiceConfig = None,
    data_dir: ServiceFolder = DEFAULT_DATA_DIR,
    offline: Annotated[bool, typer.Option("--offline", help="Do not look datasets up on the network.")] = False,
    as_json: AsJson = False,
) -> None:
    """Look for faults in the set-up.

    It checks the installation, configuration, data folder, keys, datasets and devices.
    Calls no model, and exits 1 on a problem.
    """
    findings: list[Json] = [{"level": "problem", "subject": "installation", "detail": clash} for clash in clashes()]
    try:
        findings += map(asdict, _examined(config, data_dir, offline))
    except ImportError as error:
        findings.append({"level": "problem", "subject": "installation", "detail": f"{error}. Install it again."})
    if as_json:
        show_json(findings)
    else:
        show_table(("Result", "Of", "Detail"), [list(finding.values()) for finding in findings])
    raise typer.Exit(Exit.FAIL if any(finding["level"] == "problem" for finding in findings) else Exit.PASS)


def _examined(config: Path | None, data_dir: Path, offline: bool) -> list[Any]:
    from api.server import api_key_from_environment, key_fault
    from evaluation.core.config import load_config
    from evaluation.core.errors import ServiceError
    from evaluation.operations.diagnosis import Check, diagnose

    try:
        loaded = load_config(config)
    except ServiceError as refusal:
        return [Check("problem", "configuration", str(refusal))]
    if (key := api_key_from_environment()) is None:
        detail = "OCCUAUDIT_API_KEY is not set, so the service listens only on loopback and issues no keys."
        of_key = Check("problem" if loaded.projects else "note", "operator's key", detail)
    else:
        fault = key_fault(key)
        of_key = Check("problem" if fault else "ok", "operator's key", fault or "Set.")
    valid = Check("ok", "configuration", f"{config} is valid." if config else "No file, so the defaults.")
    return [valid, of_key, *asyncio.run(diagnose(loaded, data_dir, offline=offline))]
