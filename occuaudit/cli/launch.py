"""The commands that spend money."""

import shlex
import signal
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NoReturn, TypeVar

import typer

from occuaudit.cli import options
from occuaudit.cli.outputs import (
    Files,
    Outputs,
    check_for_audit,
    output_files,
    write_audit_outputs,
    write_outputs,
)
from occuaudit.cli.request import RequestOptions, is_audit, with_request_options
from occuaudit.cli.screen import Keeping, show_audit, show_run
from occuaudit.cli.terminal import (
    Exit,
    explained,
    follow,
    follow_audit,
    held_by_vendor,
    say,
    stop,
)
from occuaudit.cli.wording import in_options
from occuaudit.client import Client
from occuaudit.errors import OccuAuditError
from occuaudit.records import Audit, Json, Run

T = TypeVar("T", Run, Audit)

_EXIT_OF_VERDICT = {None: Exit.PASS, "pass": Exit.PASS, "fail": Exit.FAIL, "inconclusive": Exit.INCONCLUSIVE}


@dataclass(frozen=True)
class _Place:
    """The options that lead back to a run or an audit."""

    server: str | None
    data_dir: Path | None
    config: Path | None
    dataset: str | None
    api_key_env: str | None
    headers: dict[str, str]

    @property
    def has_secrets(self) -> bool:
        return bool(self.api_key_env or self.headers)

    def how_to_resume(self, run: Run | Audit) -> str:
        if not (self.server or self.data_dir):
            return f"With --data-dir, {'a run' if isinstance(run, Run) else 'an audit'} can be resumed."
        path = options.dataset_at(self.dataset) and self.dataset
        needed = options.given(**vars(self) | {"dataset": path, "headers": None})
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in needed.items()]
        flags += [f"--header={name}: VALUE" for name in self.headers]
        return f"Continue it with: {shlex.join(['occuaudit', 'resume', run.id, *flags])}"


@with_request_options
def run(asked: RequestOptions, output: Outputs = None, as_json: options.AsJson = False) -> None:
    """Audit one model or several.

    Several make an audit, with one document and one budget. A terminal gets a summary, and a pipe the whole report.

    Exits 0 for a pass or no gates, 1 for a fail, 2 for a usage error, 3 if inconclusive, and 4 if unfinished. An audit
    exits as the worst of its runs: a fail, then unfinished, then inconclusive.
    """
    files = output_files(output)
    place = _Place(
        asked.server, asked.data_dir, asked.config, asked.dataset, asked.api_key_env, options.headers(asked.header)
    )
    with explained(), asked.prepared() as (client, request):
        if is_audit(request):
            check_for_audit(files)
            _see_audit_through(
                client, _submitted(client.audits.submit, client.audits.cancel, request, place), files, as_json, place
            )
        _see_through(client, _submitted(client.submit, client.cancel, request, place), files, as_json, place)


def resume(
    run_id: options.RunOrAudit,
    budget_usd: Annotated[float | None, typer.Option(help="A new budget for the whole run or audit.")] = None,
    abandon_batches: Annotated[
        bool, typer.Option("--abandon-batches", help="Submit again what is in batches that cannot be followed.")
    ] = False,
    api_key_env: options.KeyVariable = None,
    header: options.Headers = None,
    dataset: Annotated[str | None, typer.Option(help="The path that the run was given as its dataset, if any.")] = None,
    output: Outputs = None,
    as_json: options.AsJson = False,
    server: options.Server = None,
    data_dir: options.DataDir = None,
    config: options.ConfigFile = None,
) -> None:
    """Continue a run or an audit. A completed one's errors are tried again. Exits as `run` does."""
    files, key, headers = output_files(output), options.secret_in(api_key_env), options.headers(header)
    # A folder's own runs may go on to whichever endpoint they began with.
    with options.connected(
        server, data_dir, config, datasets=options.dataset_at(dataset), allowed_hosts=["*"]
    ) as client:
        place = _Place(server or (None if data_dir else client.url), data_dir, config, dataset, api_key_env, headers)
        changes: dict[str, Any] = {
            "budget_usd": budget_usd,
            "api_key": key,
            "headers": headers,
            "abandon_batches": abandon_batches,
        }
        if options.names_audit(run_id):
            check_for_audit(files)
            audit = client.audits.get(run_id)
            audit = client.audits.resume(run_id, **changes) if audit.stopped or budget_usd else audit
            _see_audit_through(client, audit, files, as_json, place)
        found = client.get(run_id)
        found = client.resume(run_id, **changes) if found.stopped or budget_usd else found
        _see_through(client, found, files, as_json, place)


def _submitted(submit: Callable[[Json, str], T], cancel: Callable[[str], T], request: Json, place: _Place) -> T:
    """A shared service goes on with a request that was broken off, so that one is found by its key and cancelled."""
    key = str(uuid.uuid4())
    _cancel_on_sigterm()
    try:
        return submit(request, key)
    except KeyboardInterrupt:
        if not place.server:
            raise
    say("Cancelling it as soon as the service has started it.")
    started = submit(request, key)
    with suppress(OccuAuditError):
        return cancel(started.id)
    return started


def _see_through(client: Client, run: Run, files: Files, as_json: bool, place: _Place) -> NoReturn:
    say(f"Run {run.id}")
    _cancel_on_sigterm()
    try:
        run = follow(client, run)
        # A service that restarts forgets the endpoint's secrets, which we still have.
        while place.has_secrets and run.reason_code == "key_needed":
            key = options.secret_in(place.api_key_env)
            run = follow(client, client.resume(run.id, api_key=key, headers=place.headers))
    except KeyboardInterrupt:
        with suppress(OccuAuditError):
            client.cancel(run.id)
        run = client.get(run.id)
    write_outputs(client, run, files)
    if as_json or run.progress.answered:
        show_run(client, run, as_json, Keeping(files, place.server, place.data_dir))
    if run.status != "completed":
        lines = (f"The run is {run.status}. {in_options(run.reason)}", held_by_vendor(run), place.how_to_resume(run))
        stop("\n".join(filter(None, lines)), Exit.UNFINISHED)
    if run.verdict:
        say(f"Verdict: {run.verdict}")
    raise typer.Exit(_EXIT_OF_VERDICT[run.verdict])


def _see_audit_through(client: Client, audit: Audit, files: Files, as_json: bool, place: _Place) -> NoReturn:
    say(f"Audit {audit.id}")
    _cancel_on_sigterm()
    try:
        audit = follow_audit(client, audit)
        while place.has_secrets and any(run.reason_code == "key_needed" and not run.gathered for run in audit.runs):
            key = options.secret_in(place.api_key_env)
            audit = follow_audit(client, client.audits.resume(audit.id, api_key=key, headers=place.headers))
    except KeyboardInterrupt:
        with suppress(OccuAuditError):
            client.audits.cancel(audit.id)
        audit = client.audits.get(audit.id)
    write_audit_outputs(client, audit, files)
    show_audit(client, audit, as_json, Keeping(files, place.server, place.data_dir))
    if audit.verdict:
        say(f"Verdict: {audit.verdict}")
    if audit.status != "completed":
        unfinished = [run for run in audit.runs if run.status != "completed"]
        lines = [
            f"{run.model} on {run.benchmark} is {run.status}. {in_options(run.reason or '')}" for run in unfinished
        ]
        message = "\n".join([f"The audit is {audit.status}.", *lines, place.how_to_resume(audit)])
        # No retry will mend a gate that has failed, so a job that tolerates outages must still be stopped.
        stop(message, Exit.FAIL if audit.verdict == "fail" else Exit.UNFINISHED)
    raise typer.Exit(_EXIT_OF_VERDICT[audit.verdict])


def _cancel_on_sigterm() -> None:
    """A CI job that is cancelled should stop paying."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
