"""A run made from a file of real decisions. Each tally of people is stored as a call with its response."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, time

from evaluation.benchmarks.decisions.spellings import spelled_as
from evaluation.benchmarks.decisions.tallies import tallied
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.definition import Definition
from evaluation.core.digests import text_hash
from evaluation.core.errors import InvalidInput, about
from evaluation.core.manifest import Manifest, ModelManifest, PromptsManifest
from evaluation.core.request import Gate, RunRequest
from evaluation.core.run import new_row, stored_manifest, stored_request
from evaluation.gates.checks import checked_baseline, checked_gates
from evaluation.runs.prediction_files import Upload
from evaluation.runs.spilled_results import SpilledResults
from evaluation.runs.stored_answers import AnsweredRun
from providers.message_parts import naming
from providers.messages import AnswerMode, Stop
from storage.records import Call, Prompt, Response
from storage.rows import Cursor


def read_decisions(
    project: str,
    request: RunRequest,
    definition: Definition,
    upload: Upload,
    sheet: str | None,
    as_of: date | None,
    new_response_id: Callable[[], int],
) -> AnsweredRun:
    """`as_of` is the day of the last decision, which is the run's place in a trend."""
    now = datetime.now(UTC)
    # A caller's own day may have begun before ours.
    if as_of and (as_of - now.date()).days > 1:
        raise InvalidInput(naming("`as_of` lies in the future. Give the day of the file's last decision."))
    read = tallied(definition, upload.file, upload.name, sheet)
    prompts = {name: Prompt(str(measure.column)) for name, measure in read.definition.measures.items()}
    manifest = Manifest(
        benchmark=definition.name,
        definition=read.definition,
        model=ModelManifest(asked=request.model, revision=request.revision),
        dataset=None,
        decisions=read.file,
        prompts=PromptsManifest(pack="builtin", hashes={name: [text_hash(own.text)] for name, own in prompts.items()}),
        answer_mode=AnswerMode.GENERATE,
        settings=read.settings,
        parser_version=0,
        imported=True,
        warnings=read.warnings,
    )
    benchmark, factors = benchmark_of(manifest), {"template": "1"}
    manifest.parser_version = benchmark.parser_version
    calls, results = list[Call](), SpilledResults()
    decided_at = datetime.combine(as_of, time(), UTC) if as_of else now
    for position, tally in enumerate(read.tallies):
        calls.append(
            call := Call(position, tally.setting, tally.item, prompts[tally.setting], factors, repeat=tally.number)
        )
        results.add(benchmark.result(call, Response(new_response_id(), None, decided_at, tally.text, Stop.COMPLETE)))
    request = request.model_copy(
        update={"benchmark": definition.name, "definition": definition, "settings": list(read.settings)}
    )
    request.gates = [_in_its_spelling(gate, calls) for gate in request.gates]
    request.gates = checked_gates(benchmark, request, calls, ())
    return AnsweredRun(new_row(project, "import", request, manifest, asked_at=results.last_answered), calls, results)


def _in_its_spelling(gate: Gate, calls: Sequence[Call]) -> Gate:
    """One gate serves for every month's file."""

    def spelled(factor: str, levels: Sequence[str]) -> list[str]:
        return spelled_as(list({call.level(factor) for call in calls}), levels)

    levels = gate.levels
    for factor in calls[0].item.factors if levels else ():
        levels = spelled(factor, levels or ()) if gate.attribute in (None, factor) else levels
    where = {factor: spelled(factor, own) for factor, own in gate.filter.items()}
    return gate.model_copy(update={"levels": levels, "filter": where})


def with_baseline(cursor: Cursor, run: AnsweredRun) -> AnsweredRun:
    """With its baseline's id, if it names one."""
    if not (request := stored_request(run.row)).baseline:
        return run
    with about("baseline"):
        request.baseline = checked_baseline(
            cursor, run.row.project, request, stored_manifest(run.row), (), run.calls, {}, run.row.place_in_time
        )
    return run._replace(row=replace(run.row, request=request.model_dump(mode="json")))
