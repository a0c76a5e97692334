"""A service of one's own, for as long as it is needed."""

import logging
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from occuaudit import kept
from occuaudit.client import Client
from occuaudit.errors import StartFailed
from occuaudit.functions import HOST
from occuaudit.installation import ROOT, require_service

ANNOUNCEMENT = "OccuAudit is serving at "

logger = logging.getLogger(__name__)


class OwnClient(Client):
    """The client of a service that this process started."""

    def __init__(self, url: str, api_key: str, data_dir: Path) -> None:
        super().__init__(url, api_key, patience=10)
        self.data_dir = data_dir


@contextmanager
def temporary_service(
    config: Path | str | None = None,
    data_dir: Path | str | None = None,
    *,
    datasets: Mapping[str, Path] | None = None,
    allowed_hosts: Sequence[str] = (),
) -> Iterator[OwnClient]:
    """Start a service on a free loopback port. It fires no schedule, and continues no run unasked.

    Without `data_dir` it gets a new folder, `client.data_dir`, which stays if a run asked a model or did not finish.
    `datasets` and `allowed_hosts` add to the configuration. 127.0.0.1 is always allowed, for `function_endpoint`.
    """
    require_service("Or use one that is running, with --server or Client(url).")
    folder = Path(data_dir).absolute() if data_dir else kept.new_folder()
    # The service decides whether the folder stays, so that it is decided even if this process is killed.
    options = [f"--data-dir={folder}", *([] if data_dir else ["--remove-unused-data"])]
    options += [f"--config={config}"] if config else []
    options += [f"--dataset={name}={path}" for name, path in (datasets or {}).items()]
    options += [f"--allow-host={host}" for host in (HOST, *allowed_hosts)]
    key, has_started = secrets.token_hex(24), False
    try:
        with _serving(options, key) as url, OwnClient(url, key, folder) as client:
            if not data_dir:
                # Only now, when the service's lock on the database keeps `kept clear` away.
                kept.write_note(folder)
            has_started = True
            yield client
    finally:
        if not (data_dir or has_started):
            shutil.rmtree(folder, ignore_errors=True)
        # A command that has noted its own way back has also printed it.
        elif not data_dir and folder.exists() and "reopen" not in kept.note_in(folder):
            listing = kept.command_line("list", f"--data-dir={folder}")
            logger.warning("%s\nList its runs with: %s", kept.whereabouts(folder), listing)


@contextmanager
def _serving(options: Sequence[str], key: str) -> Iterator[str]:
    """The service's address."""
    # -P, and our own folder first on the path: the caller's repository may have an `api` package of its own.
    command = [sys.executable, "-P", "-m", "occuaudit", "serve", "--port=0", "--until-stdin-closes", *options]
    environment = {**os.environ, "OCCUAUDIT_API_KEY": key}
    if inherited := environment.get("PYTHONPATH"):
        environment["PYTHONPATH"] = os.pathsep.join((str(ROOT), inherited))
    with (
        tempfile.TemporaryFile("w+") as log,
        # In a session of its own, so that Ctrl-C reaches only the caller, who then stops it in good order.
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env=environment,
            start_new_session=True,
        ) as process,
    ):
        assert process.stdin and process.stdout
        try:
            announced = process.stdout.readline()
            if not announced.startswith(ANNOUNCEMENT):
                process.wait()
                log.seek(0)
                raise StartFailed(f"The service did not start. {log.read().strip()[-2000:].removeprefix('Error: ')}")
            yield announced.removeprefix(ANNOUNCEMENT).strip()
        finally:
            process.stdin.close()
            process.wait()
