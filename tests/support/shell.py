"""The command line as its users run it: a process of its own, in a repository that has an `api` of its own."""

import json
import os
import pty
import shlex
import subprocess
from contextlib import chdir, suppress

from typer.testing import CliRunner

from occuaudit.cli import app
from tests.support.processes import BIN, Forked
from tests.support.sizes import IS_LONG

OPERATOR_KEY = "the-operators-long-key"


class Shell:
    def __init__(self, folder, own_packages=("api", "evaluation", "providers", "storage")):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.environment = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        for package in own_packages:
            (folder / package).mkdir()
            (folder / package / "__init__.py").write_text("raise SystemExit('the caller\\'s own package was imported')")

    def start(self, line):
        """A plain `occuaudit` line is forked. Any other starts from nothing, through bash."""
        options = {"cwd": self.folder, "env": self.environment, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        if line.startswith("occuaudit ") and "$" not in line and not IS_LONG:
            return Forked(shlex.split(line), **options)
        return subprocess.Popen(["bash", "-c", f"exec {line}"], text=True, **options)

    def __call__(self, line, exits=0):
        with self.start(line) as process:
            self.output, self.errors = process.communicate(timeout=200)
        assert process.returncode == exits, self.errors
        return self.output

    def on_a_terminal(self, line, exits=0):
        """What standard output shows on one of 80 columns."""
        ours, its = pty.openpty()
        shown, environment = b"", self.environment | {"COLUMNS": "80", "TMPDIR": str(self.folder)}
        with os.fdopen(its, "w") as terminal:
            process = Forked(shlex.split(line), cwd=self.folder, env=environment, stdout=terminal)
        # OSError is raised once the command has ended.
        with process, os.fdopen(ours, "rb", buffering=0) as screen, suppress(OSError):
            while block := screen.read(4096):
                shown += block
        assert process.returncode == exits
        return shown.decode().replace("\r\n", "\n")

    def json(self, line, exits=0):
        return json.loads(self(f"{line} --json", exits))


class InProcess(Shell):
    """For the many lines that only talk to a running service, where a process would cost more than the command."""

    def __call__(self, line, exits=0, **variables):
        with chdir(self.folder):
            result = CliRunner().invoke(
                app, shlex.split(line)[1:], env=self.environment | variables, catch_exceptions=False
            )
        self.output, self.errors = result.stdout, result.stderr
        assert result.exit_code == exits, self.errors
        return self.output
