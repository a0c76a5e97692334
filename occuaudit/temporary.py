"""A service of one's own, for as long as it is needed."""

import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from occuaudit.client import Client
from occuaudit.errors import StartFailed
from occuaudit.installation import ROOT, require_service

ANNOUNCEMENT = "OccuAudit is serving at "


@contextmanager
def temporary_service(
    config: Path | str | None = None,
    data_dir: Path | str | None = None,
    *,
    datasets: Mapping[str, Path] | None = None,
    allowed_hosts: Sequence[str] = (),
) -> Iterator[Client]:
    """Start a service on a free loopback port. Without `data_dir`, its data goes when it does.

    `datasets` and `allowed_hosts` add to the configuration. It fires no schedule, and continues no run unasked.
    """
    require_service("Or use one that is running, with --server or Client(url).")
    key = secrets.token_hex(24)
    with tempfile.TemporaryDirectory(prefix="occuaudit-") as scratch, tempfile.TemporaryFile("w+") as log:
        # -P, and our own folder first on the path: the caller's repository may have an `api` package of its own.
        command = [sys.executable, "-P", "-m", "occuaudit", "serve", "--port=0", "--until-stdin-closes"]
        command += [f"--data-dir={data_dir}"] if data_dir else [f"--data-dir={scratch}", "--no-keeps-data"]
        command += [f"--config={config}"] if config else []
        command += [f"--dataset={name}={path}" for name, path in (datasets or {}).items()]
        command += [f"--allow-host={host}" for host in allowed_hosts]
        environment = {**os.environ, "OCCUAUDIT_API_KEY": key}
        if inherited := environment.get("PYTHONPATH"):
            environment["PYTHONPATH"] = os.pathsep.join((str(ROOT), inherited))
        # In a session of its own, so that Ctrl-C reaches only the caller, who then stops it in good order.
        with subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env=environment,
            start_new_session=True,
        ) as process:
            assert process.stdin and process.stdout
            try:
                announced = process.stdout.readline()
                if not announced.startswith(ANNOUNCEMENT):
                    process.wait()
                    log.seek(0)
                    raise StartFailed(
                        f"The service did not start. {log.read().strip()[-2000:].removeprefix('Error: ')}"
                    )
                with Client(announced.removeprefix(ANNOUNCEMENT).strip(), key, patience=10) as client:
                    yield client
            finally:
                process.stdin.close()
                process.wait()
