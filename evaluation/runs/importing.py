"""A run made from prediction files, with no model and no images."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import replace

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.calls import MOST_IMPORTED_CALLS
from evaluation.benchmarks.left_out import setting_rows, unknown_warnings
from evaluation.benchmarks.packs import Pack
from evaluation.benchmarks.registry import benchmark_from
from evaluation.benchmarks.setting import Fit
from evaluation.core import textfiles
from evaluation.core.digests import digest_of
from evaluation.core.errors import InvalidInput
from evaluation.core.grouping import grouped
from evaluation.core.manifest import (
    UNKNOWN_PACK,
    DatasetManifest,
    Manifest,
    ModelManifest,
    PromptsManifest,
    SettingManifest,
    SettingRows,
    item_fields,
)
from evaluation.core.request import RunRequest
from evaluation.core.run import new_row
from evaluation.datasets.exclusions import Exclusions, read_exclusions
from evaluation.gates.checks import checked_gates
from evaluation.runs.prediction_files import Predictions, Upload
from evaluation.runs.spilled_results import SpilledResults
from evaluation.runs.stored_answers import AnsweredRun
from providers.messages import AnswerMode
from storage.records import Call

_MOST_EXCLUSION_BYTES = 20_000_000


def read_import(
    project: str,
    request: RunRequest,
    benchmark: Benchmark,
    files: Mapping[str, Upload],
    exclusions: Upload | None,
    pack: Pack | None,
    new_response_id: Callable[[], int],
) -> AnsweredRun:
    """`pack` is the one that the caller says the predictions were made with."""
    if not files:
        raise InvalidInput(
            "Send at least one predictions file, in a field named after its setting.", valid=benchmark.settings
        )
    predictions = Predictions(benchmark, files, pack)
    calls = predictions.calls
    names = {call.item.name for call in calls}
    listed = _exclusions(exclusions, names, predictions.paths) if exclusions else Exclusions()
    excluded = listed.names
    warnings = [*predictions.warnings, *listed.warnings]
    warnings += dict.fromkeys(
        warning
        for upload in files.values()
        for warning in textfiles.encoding_warnings(textfiles.telling_part(upload.file), upload.name)
    )
    if listed == Exclusions() and benchmark.dataset_kind == "images" and not any(call.item.digest for call in calls):
        warnings.append("No exclusion list came with these predictions, so every image in them is counted.")
    items = {call.item.name: call.item for call in calls if call.item.name not in excluded}
    if not items:
        raise InvalidInput("The exclusion list names every image in the predictions. Check that it is the right file.")
    if benchmark.rows:
        benchmark, about_sets = benchmark.rows.fitted(list(items.values()), list(files), None)
        warnings += about_sets
    served = {name: [name] for name in files}
    if next(iter(predictions.answers)).mode.is_written:
        benchmark, served, unjudged = _with_measures(benchmark, list(files))
        warnings += (f"{name} needs a judge, so it is left out. Rescore the run with one." for name in unjudged)
    if sum(len(served[call.setting]) for call in calls) > MOST_IMPORTED_CALLS:
        raise InvalidInput(
            f"The replies times their measures are more than the limit of {MOST_IMPORTED_CALLS:,}. Split the file."
        )
    rows = _rows(predictions, served, excluded) if benchmark.rows else {}

    results, modes, kept, position = SpilledResults(), set[AnswerMode](), 0, 0
    hashes: dict[str, dict[int, str]] = {setting: {} for own in served.values() for setting in own}
    for call, answer in zip(calls, predictions.answers, strict=True):
        if call.item.name in excluded:
            continue
        modes.add(answer.mode)
        if len(modes) > 1:
            raise InvalidInput(
                "The files mix answer modes, which are never pooled. Import each mode as a run of its own."
            )
        for setting in (settings := served[call.setting]):
            hashes[setting][int(call.factors["template"])] = answer.template_hash or UNKNOWN_PACK
        # In place, so that the calls are never held twice.
        calls[kept] = replace(call, position=position, setting=settings[0])
        response = answer.response and replace(answer.response, id=new_response_id())
        results.add(benchmark.result(calls[kept], response, error=answer.error))
        kept, position = kept + 1, position + len(settings)
    calls[:] = [own for call in calls[:kept] for own in (call, *benchmark.further_measures(call))]
    warnings += unknown_warnings(benchmark.settings, calls)
    [mode] = modes
    request = request.model_copy(
        update={
            "benchmark": benchmark.name,
            "settings": list(hashes),
            "prompts": pack.name if pack else UNKNOWN_PACK,
            "answer_mode": mode,
            "mirror": any(call.mirrored for call in calls),
            "repeats": min(100, len({call.repeat for call in calls})),
        }
    )
    request.gates = checked_gates(benchmark, request, calls, ())
    manifest = Manifest(
        benchmark=benchmark.name,
        definition=benchmark.definition,
        model=ModelManifest(asked=request.model, revision=request.revision, system=request.system),
        dataset=_dataset(benchmark, calls, names, excluded),
        prompts=PromptsManifest(pack=request.prompts, hashes={name: _in_order(own) for name, own in hashes.items()}),
        answer_mode=mode,
        settings={
            name: SettingManifest(
                levels=benchmark.settings[name].levels,
                read_from=benchmark.settings[name].read_from,
                rows=rows.get(name),
            )
            for name in hashes
        },
        parser_version=benchmark.parser_version,
        imported=True,
        warnings=warnings,
    )
    return AnsweredRun(new_row(project, "import", request, manifest, asked_at=results.last_answered), calls, results)


def _with_measures(benchmark: Benchmark, sent: Sequence[str]) -> tuple[Benchmark, dict[str, list[str]], list[str]]:
    """A question's first file also serves those of its measures that have none.

    Gives the settings of each file, in the order of their calls, and the measures that would need a judge.
    """
    served = {name: [name] for name in sent}
    if not ((definition := benchmark.definition) and definition.measures):
        return benchmark, served, []
    firsts = {definition.question_of(name): name for name in reversed(sent)}
    lacking = [name for name in definition.measures if name not in sent and definition.question_of(name) in firsts]
    fits: dict[str, Fit] = {}
    for name in sent:
        more = [own for own in lacking if firsts[definition.question_of(own)] == name]
        more = [own for own in more if not benchmark.settings[own].is_judged]
        # As in a run, an open question's measures take its place.
        first, *others = more if more and name not in benchmark.default_settings else [name, *more]
        served[name], levels = [first, *sorted(others)], benchmark.settings[name].levels
        fits |= {first: Fit(levels)} | dict.fromkeys(others, Fit(levels, read_from=first))
    unjudged = [name for name in lacking if name not in fits and not definition.measures[name].optional]
    return benchmark_from(definition, fits), served, unjudged


def _rows(predictions: Predictions, served: Mapping[str, Sequence[str]], excluded: Set[str]) -> dict[str, SettingRows]:
    """A setting's rows are those of the file that serves it."""
    found: dict[str, SettingRows] = {}
    for sent, names in grouped((call.setting, call.item.name) for call in predictions.calls).items():
        wanted = set(names)
        found |= dict.fromkeys(served[sent], setting_rows(len(wanted) + predictions.dropped[sent], wanted, excluded))
    return found


def _exclusions(upload: Upload, names: set[str], paths: Mapping[str, str]) -> Exclusions:
    upload.file.seek(0)
    if len(data := upload.file.read(_MOST_EXCLUSION_BYTES + 1)) > _MOST_EXCLUSION_BYTES:
        raise InvalidInput(
            f"{upload.name} is larger than the limit of {_MOST_EXCLUSION_BYTES // 10**6} MB for an exclusion list. "
            "Check that it is the right file."
        )
    return read_exclusions(data, upload.name, names, paths)


def _dataset(benchmark: Benchmark, calls: Sequence[Call], names: Set[str], listed: Set[str]) -> DatasetManifest | None:
    """`names` are those of all the files' items, and `listed` those that the exclusion list has."""
    if not (calls := [call for call in calls if benchmark.settings[call.setting].uses_dataset]):
        return None
    excluded = sorted(names & listed)
    return DatasetManifest(
        name="imported",
        source="import",
        review="exclusion_list" if listed else None,
        **item_fields(calls),
        excluded=len(excluded),
        exclusions_hash=digest_of(excluded) if excluded else None,
    )


def _in_order(hashes: Mapping[int, str]) -> list[str]:
    """Lists a setting's hashes by the numbers of their templates, of which the files may lack some."""
    return [hashes.get(number, UNKNOWN_PACK) for number in range(1, max(hashes, default=0) + 1)]
