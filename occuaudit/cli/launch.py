"""The commands that make a run or continue one, and exit by its verdict."""

import signal
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Annotated, NoReturn

import typer

from occuaudit.audits import Audits
from occuaudit.cli import asking, options
from occuaudit.cli.commands import AsJson
from occuaudit.cli.files import faults_located
from occuaudit.cli.names import read_names
from occuaudit.cli.outputs import Outputs, check_for_audit, output_files, write_outputs
from occuaudit.cli.request import Asked, gate_in, is_audit, requests_in
from occuaudit.cli.screen import show_result
from occuaudit.cli.terminal import Exit, follow, held_by_vendor, refuse, say, stop
from occuaudit.cli.way_back import Secrets, WayBack
from occuaudit.cli.wording import in_options, parts_of, place_as_option, subject_in_audit, subject_of
from occuaudit.client import Client
from occuaudit.errors import OccuAuditError, Problem
from occuaudit.records import Audit, Json, Run

EXIT_OF_VERDICT = {None: Exit.PASS, "pass": Exit.PASS, "fail": Exit.FAIL, "inconclusive": Exit.INCONCLUSIVE}
# A folder's own runs may go on to whichever endpoint they began with.
_ANY_HOST = ("*",)


def run(asked: Asked, output: Outputs = None, as_json: AsJson = False) -> None:
    """Audit one model or several.

    Several make an audit, with one document and one budget. A terminal gets a summary, and a pipe the whole report.

    Exits 0 for a pass or no gates, 1 for a fail, 2 for a usage error, 3 if inconclusive, and 4 if unfinished. An audit
    exits as the worst of its runs: a fail, then unfinished, then inconclusive.
    """
    files = output_files(output)
    with asked.prepared() as (client, request):
        if is_audit(request):
            check_for_audit(files)
        started = _submitted(client.audits if is_audit(request) else client, request, is_shared=bool(asked.server))
        secrets = Secrets.of(requests_in(request))
        way_back = WayBack(client, started.id, files, asked.config, asked.dataset, secrets, asked.api_key_env)
        see_through(started, way_back, as_json)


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
    as_json: AsJson = False,
    server: options.Server = None,
    data_dir: options.DataDir = None,
    config: options.ConfigFile = None,
) -> None:
    """Continue a run or an audit. A completed one's errors are tried again. Exits as `run` does."""
    files, key, headers = output_files(output), options.secret_in(api_key_env), options.headers(header)
    with options.connected(
        server, data_dir, config, datasets=options.dataset_at(dataset), allowed_hosts=_ANY_HOST
    ) as client:
        if options.names_audit(run_id):
            check_for_audit(files)
        routes = client.audits if options.names_audit(run_id) else client
        found = routes.get(run_id)
        if found.stopped or budget_usd:
            found = routes.resume(
                run_id, budget_usd=budget_usd, api_key=key, headers=headers, abandon_batches=abandon_batches
            )
        way_back = WayBack(client, found.id, files, config, dataset, Secrets(key, headers), api_key_env)
        see_through(found, way_back, as_json)


def rescore(
    run_id: options.CompletedRun,
    judging: options.Judging,
    benchmark: Annotated[
        str | None, typer.Option(metavar="FILE", help="The run's benchmark, with new or mended measures.")
    ] = None,
    gate: options.Gates = None,
    budget_usd: Annotated[
        float | None, typer.Option(help="A new budget, which includes what the run has spent.")
    ] = None,
    api_key_env: options.KeyVariable = None,
    header: options.Headers = None,
    output: Outputs = None,
    as_json: AsJson = False,
    server: options.Server = None,
    data_dir: options.DataDir = None,
    config: options.ConfigFile = None,
) -> None:
    """Read a run's replies again, with more measures or gates. Only a judge or a reader is called.

    It makes a new run, and exits as `run` does.
    """
    options.refuse_audit(run_id, "Rescore")
    if (file := asking.benchmark_file(benchmark)) is None and benchmark is not None:
        stop("Here --benchmark takes the .toml or .json file that has the measures.")
    files, gates = output_files(output, of_decisions=None), list(map(gate_in, gate or ()))
    definition = asking.with_benchmark({}, benchmark).get("definition")
    secrets = Secrets(options.secret_in(api_key_env), options.headers(header))
    asked: Json = judging.judge_fields() | asdict(secrets) | {"budget_usd": budget_usd}
    with options.connected(server, data_dir, config, allowed_hosts=_ANY_HOST) as client:
        read_names(client, definition or {})
        try:
            with faults_located(file):
                made = client.rescore(run_id, gates=gates, definition=definition, wait=False, **asked)
        except Problem as problem:
            refuse(problem, place_as_option)
        see_through(made, WayBack(client, made.id, files, config, None, secrets, api_key_env), as_json)


def see_through(started: Run | Audit, way_back: WayBack, as_json: bool) -> NoReturn:
    """Follow it until it stops, write and show what came of it, and exit by its verdict."""
    _cancel_on_sigterm()
    say(f"{'Run' if isinstance(started, Run) else 'Audit'} {started.id}")
    client, files = way_back.client, way_back.files
    requests = [run.json["request"] for run in _runs_of(client, started)]
    models = [request.get(role) or "" for request in requests for role in ("judge", "reader")]
    models += [started.model] if isinstance(started, Run) else [run.model for run in started.runs]
    way_back.needs_this_folder = any(model.partition("/")[2].startswith(".") for model in models)
    with way_back.told():
        stopped = _followed(client, started, way_back.secrets)
        way_back.is_completed = stopped.status == "completed"
        way_back.needs_new_run = _needs_new_run(stopped)
        write_outputs(client, stopped, files)
        if isinstance(stopped, Audit) or stopped.progress.answered or as_json:
            show_result(client, stopped, as_json, files, way_back.data_dir)
        if any(request.get("judge") for request in requests):
            for run in filter(_can_be_labelled, _runs_of(client, stopped)):
                _offer_sheets(run, replace(way_back, id=run.id))
        if stopped.verdict:
            say(f"Verdict: {stopped.verdict}")
        if not way_back.is_completed:
            # No retry will mend a gate that has failed, so a job that tolerates outages must still be stopped.
            code = Exit.FAIL if stopped.verdict == "fail" else Exit.UNFINISHED
            stop("\n".join(filter(None, _why_unfinished(stopped, way_back))), code)
        raise typer.Exit(EXIT_OF_VERDICT[stopped.verdict])


def _runs_of(client: Client, found: Run | Audit) -> list[Run]:
    return [found] if isinstance(found, Run) else [client.get(run.run_id) for run in found.runs if run.run_id]


def _can_be_labelled(run: Run) -> bool:
    return run.status == "completed" and "judge" in run.json["request"] and not run.json["stopped_early"]


def _offer_sheets(run: Run, way_back: WayBack) -> None:
    for name, question in way_back.client.report(run.id)["questions"].items():
        if (judge := question.get("judge")) and judge["example"] and not judge["labelled_sets"]:
            line = way_back.line("labels sample", f"--measure={name}", f"--output={name}-{run.id}.csv")
            say(f"Have people check the judge of {subject_of(run.json['request'])} with: {line}")


def _submitted(routes: Client | Audits, request: Json, *, is_shared: bool) -> Run | Audit:
    """A shared service goes on with a request that was broken off, so that one is found by its key and cancelled."""
    key = str(uuid.uuid4())
    _cancel_on_sigterm()
    try:
        return routes.submit(request, key)
    except KeyboardInterrupt:
        if not is_shared:
            raise
    say("Cancelling it as soon as the service has started it.")
    started = routes.submit(request, key)
    with suppress(OccuAuditError):
        return routes.cancel(started.id)
    return started


def _followed(client: Client, state: Run | Audit, secrets: Secrets) -> Run | Audit:
    """Wait until it has stopped. An interrupt cancels it."""
    routes = client if isinstance(state, Run) else client.audits
    try:
        state = follow(client, state)
        # A service that restarts forgets the endpoint's secrets, which we still have.
        while secrets and _needs_key(state):
            state = follow(client, routes.resume(state.id, api_key=secrets.api_key, headers=secrets.headers))
    except KeyboardInterrupt:
        with suppress(OccuAuditError):
            routes.cancel(state.id)
        state = routes.get(state.id)
    return state


def _needs_key(state: Run | Audit) -> bool:
    if isinstance(state, Run):
        return state.reason_code == "key_needed"
    return any(run.reason_code == "key_needed" and not run.gathered for run in state.runs)


def _needs_new_run(stopped: Run | Audit) -> bool:
    """Every run has failed for want of another address or body."""
    return all(
        run["status"] == "failed"
        and any(part.get("path") == ["endpoint", "body"] for part in parts_of(run, run["reason"]))
        for run in ([stopped.json] if isinstance(stopped, Run) else stopped.json["runs"])
    )


def _why_unfinished(stopped: Run | Audit, way_back: WayBack) -> Iterator[str]:
    if isinstance(stopped, Run):
        yield f"The run is {stopped.status}. {in_options(stopped.json, stopped.reason)}"
        yield held_by_vendor(stopped)
        runs = [stopped.json]
    else:
        yield f"The audit is {stopped.status}."
        runs = [run for run in stopped.json["runs"] if run["status"] != "completed"]
        for run in runs:
            yield f"{subject_in_audit(run)} on {run['benchmark']} is {run['status']}. {in_options(run, run['reason'])}"
        for run in list(filter(_met_its_own_budget, runs)):
            runs.remove(run)
            yield f"Add a higher --budget-usd to the next line, for {subject_in_audit(run)} alone."
            yield replace(way_back, id=run["run_id"], files=[]).how_to_resume()
    # The line that resumes is pasted unread, so it never raises a budget by itself.
    if any(run["reason_code"] == "budget" for run in runs):
        yield "Add a higher --budget-usd to the line below."


def _met_its_own_budget(run: Json) -> bool:
    """No resume of its audit can raise that."""
    return any(part.get("path") == ["budget_usd"] and "run" in part for part in parts_of(run, run["reason"]))


def _cancel_on_sigterm() -> None:
    """A CI job that is cancelled should stop paying."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
