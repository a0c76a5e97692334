"""The lines that resume or reopen a run or an audit, from any folder. None holds a secret."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from occuaudit import kept
from occuaudit.cli.options import dataset_at
from occuaudit.cli.outputs import Files
from occuaudit.cli.terminal import explained, say
from occuaudit.client import Client
from occuaudit.records import Json
from occuaudit.temporary import OwnClient

_SCHEME = re.compile(r"(?:Bearer|Basic|Token) |", re.IGNORECASE)
# A shorter value may be in some variable by chance.
_SHORTEST_SOUGHT = 8
_VARIABLE = re.compile(r"[A-Za-z]\w*", re.ASCII)


@dataclass(frozen=True)
class Secrets:
    """Of a run's own endpoint. No service stores them, so a resume sends them again."""

    api_key: str | None = None
    headers: dict[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.api_key or self.headers)

    @classmethod
    def of(cls, requests: Sequence[Json]) -> "Secrets":
        """Empty if there are several endpoints' secrets, since one's must not go to another."""
        endpoints = [request.get("endpoint") or {} for request in requests]
        found = [(own.get("base_url"), cls(own.get("api_key"), own.get("headers") or {})) for own in endpoints]
        found = [pair for pair in found if pair[1]]
        return found[0][1] if found and all(pair == found[0] for pair in found) else cls()


@dataclass
class WayBack:
    client: Client
    id: str
    files: Files
    config: Path | None = None
    dataset: str | None = None
    secrets: Secrets = field(default_factory=Secrets)
    key_variable: str | None = None
    # A local model that is named by a relative path is found only from here.
    needs_this_folder: bool = False
    # As far as is known. A service that has died can no longer be asked.
    is_completed: bool = False
    # Its request is at fault, and a resume cannot change that.
    needs_new_run: bool = False

    @property
    def data_dir(self) -> Path | None:
        return self.client.data_dir if isinstance(self.client, OwnClient) else None

    @contextmanager
    def told(self) -> Iterator[None]:
        """A kept folder is named at once, in case of a kill. However else the command ends, the line comes last."""
        resume, reopen = self.how_to_resume(), f"Read it again with: {self.line('report')}"
        is_kept = False
        try:
            with explained():
                if self.data_dir and (is_kept := bool(kept.note_in(self.data_dir))):
                    kept.write_note(self.data_dir, resume=resume, reopen=reopen)
                    say(kept.whereabouts(self.data_dir))
                    if self.config and self.client.call("GET", "/usage")["monthly_budget_usd"] is not None:
                        say("The monthly cap counts this folder alone. To share it, give your commands one --data-dir.")
                yield
        finally:
            if self.needs_new_run:
                say("Change that and give the command again: a resume would ask in the same way.")
            elif not self.is_completed:
                say(resume)
            elif is_kept:
                say(reopen)

    def line(self, command: str, *more: str) -> str:
        where = [f"--data-dir={self.data_dir}" if self.data_dir else f"--server={self.client.url}"]
        where += [f"--config={self.config.absolute()}"] if self.config else []
        return kept.command_line(*command.split(), self.id, *where, *more)

    def how_to_resume(self) -> str:
        options = [f"--dataset={path.absolute()}" for path in dataset_at(self.dataset).values() if self.data_dir]
        options += [f"--output={form}={file.absolute()}" for form, file in self.files]
        unset: list[str] = []

        def variable_for(secret: str, otherwise: str, what: str) -> str:
            if not (name := _variable_with(secret)):
                unset.append(f"{otherwise} to {what}")
            return name or otherwise

        if key := self.secrets.api_key:
            options.append(f"--api-key-env={self.key_variable or variable_for(key, 'ENDPOINT_KEY', 'the key')}")
        line = self.line("resume", *options)
        for name, value in self.secrets.headers.items():
            token = _SCHEME.sub("", value, count=1)
            scheme = value.removesuffix(token) if _variable_with(token) else ""
            own_name = "HEADER_" + re.sub(r"\W", "_", name.upper())
            variable = variable_for(value.removeprefix(scheme), own_name, f"the value of {name}")
            line += f' {shlex.quote(f"--header={name}: {scheme}")}"${variable}"'
        if self.needs_this_folder and self.data_dir:
            line = f"cd {shlex.quote(str(Path.cwd()))} && {line}"
        first = f"First export {' and '.join(unset)}.\n" if unset else ""
        return f"{first}Continue it with: {line}"


def _variable_with(secret: str) -> str | None:
    names = (name for name, value in os.environ.items() if value == secret and _VARIABLE.fullmatch(name))
    return min(names, default=None) if len(secret) >= _SHORTEST_SOUGHT else None
