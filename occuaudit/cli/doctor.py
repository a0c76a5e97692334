import asyncio
from dataclasses import asdict
from typing import Annotated

import typer

from occuaudit.cli.options import DEFAULT_DATA_DIR, AsJson, ServiceConfig, ServiceFolder
from occuaudit.cli.terminal import Exit, show_json, show_table


def doctor(
    config: ServiceConfig = None,
    data_dir: ServiceFolder = DEFAULT_DATA_DIR,
    offline: Annotated[bool, typer.Option("--offline", help="Do not look datasets up on the network.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check the configuration, data folder, keys, datasets and devices. Calls no model, and exits 1 on a problem."""
    from api.server import api_key_from_environment, key_fault
    from evaluation.core.config import load_config
    from evaluation.core.errors import ServiceError
    from evaluation.operations.diagnosis import Check, diagnose

    async def examine() -> list[Check]:
        try:
            loaded = load_config(config)
        except ServiceError as refusal:
            return [Check("problem", "configuration", str(refusal))]
        found = [Check("ok", "configuration", f"{config} is valid." if config else "No file, so the defaults.")]
        if (key := api_key_from_environment()) is None:
            detail = "OCCUAUDIT_API_KEY is not set, so the service listens only on loopback and issues no keys."
            found.append(Check("problem" if loaded.projects else "note", "operator's key", detail))
        elif fault := key_fault(key):
            found.append(Check("problem", "operator's key", fault))
        else:
            found.append(Check("ok", "operator's key", "Set."))
        return found + [finding async for finding in diagnose(loaded, data_dir, offline=offline)]

    findings = asyncio.run(examine())
    if as_json:
        show_json(list(map(asdict, findings)))
    else:
        show_table(("Result", "Of", "Detail"), [(entry.level, entry.subject, entry.detail) for entry in findings])
    raise typer.Exit(Exit.FAIL if any(finding.level == "problem" for finding in findings) else Exit.PASS)
