"""Bundle files where a command takes the ids of runs."""

import json
import tempfile
import zipfile
from pathlib import Path

from occuaudit.cli.terminal import one_line, say, stop
from occuaudit.client import Client

_AUDIT_FILE = "audit.json"


def is_file(name: str) -> bool:
    if name.lower().endswith(".zip") and not Path(name).is_file():
        stop(f"There is no file {name}. Give a bundle's path, or an id.")
    return Path(name).is_file()


def audit_heading(name: str) -> str | None:
    """None unless it is an audit's bundle. Warns of the runs that it could not hold."""
    if not (is_file(name) and zipfile.is_zipfile(name)):
        return None
    try:
        with zipfile.ZipFile(name) as archive:
            if _AUDIT_FILE not in archive.namelist():
                return None
            report = json.loads(archive.read(_AUDIT_FILE))["report"]
        for missing in report["missing"]:
            say(f"Warning: {one_line(missing)}")
        return str(report["audit"]["title"] or Path(name).stem)
    except (zipfile.BadZipFile, ValueError, LookupError, TypeError):
        stop(f"{name} is damaged. `occuaudit verify` says how.")


def run_id(client: Client, name: str) -> str:
    return client.import_run({"bundle": Path(name)}).id if is_file(name) else name


def runs_of_audit(client: Client, name: str) -> list[str]:
    with zipfile.ZipFile(name) as archive, tempfile.TemporaryDirectory() as scratch:
        members = [member for member in archive.namelist() if member.startswith("runs/")]
        return [run_id(client, archive.extract(member, scratch)) for member in members]
