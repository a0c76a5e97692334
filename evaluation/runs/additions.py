"""What a rescore adds to a run, whose replies are paid for already."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import Field

from evaluation.benchmarks.definition_checks import check_definition
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.definition import MOST_QUESTIONS, DefinedMeasure, Definition, SettingName
from evaluation.core.errors import Conflict, InvalidInput, about
from evaluation.core.inputs import Text
from evaluation.core.manifest import LabelSample, Manifest, SecondModel
from evaluation.core.request import MOST_GATES, EndpointSecrets, Gate, RunRequest, Writing
from evaluation.core.validation import validated
from evaluation.gates.checks import checked_gates
from evaluation.runs.roles import needs_a_judge
from evaluation.runs.second_plan import settings_of
from providers.message_parts import naming, placed
from storage.records import Call, Role, RunRow


@dataclass(frozen=True)
class Labels:
    """What people said of the replies in a sample of a measure's sets."""

    measure: str
    sample: LabelSample
    # For each of the measure's positions in those sets. NaN is an abstention, and None a call with nothing to label.
    values: Mapping[int, float | None]


class Additions(EndpointSecrets):
    measures: dict[SettingName, DefinedMeasure] = Field(
        {}, max_length=MOST_QUESTIONS, description="As in a benchmark's file. Each replaces the run's of that name."
    )
    gates: list[Gate] = Field([], max_length=MOST_GATES, description="Beside the run's own.")
    definition: Definition | None = Field(
        None, description="The benchmark's whole file, for its `measures`. The rest must be as the run has it."
    )

    judge: Text | None = Field(None, description="As in a run. It scores the stored replies, in place of the run's.")
    reader: Text | None = Field(None, description="As in a run. It reads the replies that the rules leave unparsed.")
    judge_generation: Writing | None = Field(None, description="In place of the run's.")
    budget_usd: float | None = Field(None, gt=0, description="A new budget, including what the run has spent.")

    def applied_to(self, request: RunRequest) -> RunRequest:
        names = ("judge", "reader", "judge_generation", "budget_usd")
        return request.model_copy(update={name: own for name in names if (own := getattr(self, name)) is not None})

    def roles_to_ask(self, request: RunRequest) -> list[Role]:
        """`request` is the new one. A rescore pays only for what it names: a judge, a reader or a rubric."""
        rubrics = [name for name, measure in self.measures.items() if measure.judge]
        if rubrics and not request.judge:
            with about("judge"):
                raise needs_a_judge(rubrics[0])
        named = {Role.JUDGE: self.judge or rubrics, Role.READER: self.reader}
        return [role for role in request.second_roles if named[role] or self.judge_generation]

    def for_run(self, manifest: Manifest) -> "Additions":
        """With the definition's changed measures, and those that the run lacks, among `measures`."""
        old = manifest.definition
        # A judge brings in the measures that the run left out for want of one.
        if (new := self.definition or (old if self.judge and not manifest.judge else None)) is None:
            return self
        if old is None:
            raise InvalidInput(f"The run is of {manifest.benchmark}, which is no file, and takes no measures.")
        if differing := [name for name, value in new if name != "measures" and value != getattr(old, name)]:
            fault = (
                f"the benchmark differs from the run's in {', '.join(differing)}, and a rescore can change only its "
                "measures. Undo that, or make a new run."
            )
            raise InvalidInput(placed(("definition", differing[0]), fault))
        asked = set(map(old.question_of, manifest.settings))
        unread = {name for name in old.measures if name not in manifest.settings and old.question_of(name) in asked}
        changed = {
            name: own
            for name, own in new.measures.items()
            if (own != old.measures.get(name) or name in unread) and (self.definition or own.judge)
            if not own.optional or self.judge or manifest.judge or name in manifest.settings
        }
        return self.model_copy(update={"measures": changed | self.measures})


def with_measures(
    request: RunRequest, manifest: Manifest, measures: Mapping[str, DefinedMeasure]
) -> tuple[RunRequest, Manifest]:
    if not measures:
        return request, manifest
    if manifest.decisions:
        raise InvalidInput("Only the columns that were used are kept. For another measure, send the file again.")
    if (old := manifest.definition) is None or old.design != "matched" or not manifest.answer_mode.is_written:
        raise InvalidInput("Measures read the written replies of a matched benchmark, and this run has none.")
    definition = old.model_copy(update={"measures": old.measures | dict(measures)})
    check_definition(definition)
    manifest = manifest.model_copy(update={"definition": definition}, deep=True)
    settings, hashes = manifest.settings, manifest.prompts.hashes
    sent = {old.question_of(name): name for name, own in settings.items() if not own.read_from}
    against_baseline = {gate.setting for gate in request.gates if gate.max_increase is not None}
    for name, measure in measures.items():
        question = definition.question_of(name)
        if question not in sent or (name in settings and old.question_of(name) != question):
            fault = f"the run has no replies to {question} for it. Give it a new name, or post a run that asks that."
            raise InvalidInput(placed(("measures", name), fault))
        if name in against_baseline and measure != old.measures[name]:
            fault = "a gate sets it against a baseline that measured it otherwise. Give it a new name."
            raise InvalidInput(placed(("measures", name), fault))
        if name in settings and settings[name].labelled and not _is_same_task(measure, old.measures[name]):
            fault = "people have labelled it by its present rubric and scale. Give the new one a new name."
            raise InvalidInput(placed(("measures", name), fault))
        if name not in settings:
            settings[name] = settings[sent[question]].model_copy(update={"read_from": sent[question], "labelled": None})
            hashes[name] = hashes[sent[question]]
    # A request that names its benchmark can be posted again as it is, while the measures are that benchmark's own.
    changes = {"settings": list(settings), **({"definition": definition.model_dump()} if definition != old else {})}
    return validated(RunRequest, request.model_dump() | changes, "The run would have too many measures."), manifest


def _is_same_task(new: DefinedMeasure, old: DefinedMeasure) -> bool:
    return (new.judge, new.range, new.options) == (old.judge, old.range, old.options)


def with_second_models(request: RunRequest, manifest: Manifest, found: Mapping[Role, SecondModel]) -> Manifest:
    benchmark, old = benchmark_of(manifest), manifest.second_models
    against_baseline = {gate.setting for gate in request.gates if gate.max_increase is not None}
    for role, new in found.items():
        with about(role.value):
            if not (manifest.answer_mode.is_written and (own := settings_of(role, benchmark, list(manifest.settings)))):
                raise InvalidInput(f"No setting of this run has replies for a {role}. Remove it.")
            if against_baseline.intersection(own) and not (role in old and old[role].identity == new.identity):
                raise InvalidInput(
                    f"A gate sets this run against a baseline that has another {role}, or none. Rescore the baseline, "
                    + naming("and post the run again with `cache=reuse`.")
                )
    return manifest.model_copy(update={role.value: new for role, new in found.items()})


def with_labels(run: RunRow, request: RunRequest, manifest: Manifest, labels: Labels) -> tuple[RunRequest, Manifest]:
    if run.stopped_early:
        raise Conflict(naming("The run stopped early, so its sets are no fixed sample. Post it without `stop_early`."))
    manifest = manifest.model_copy(deep=True)
    manifest.settings[labels.measure].labelled = labels.sample.model_copy(update={"received_at": datetime.now(UTC)})
    # Its sequential test did not decide it, and cannot follow a corrected figure.
    return request.model_copy(update={"stop_early": False}), manifest


def with_gates(
    request: RunRequest, manifest: Manifest, added: Additions, calls: Sequence[Call]
) -> tuple[RunRequest, Manifest]:
    """`calls` are those of the new run, with its new measures."""
    with about("gates"):
        if added.gates and request.stop_early:
            raise InvalidInput(
                naming("A run with `stop_early` has only the answers that its own gates needed. Post it with them all.")
            )
        if any(gate.max_increase is not None for gate in added.gates):
            raise InvalidInput(
                naming("A `max_increase` gate cannot be added. Post the run with it, and `cache=reuse`.")
            )
    benchmark, items = benchmark_of(manifest), list({call.item.name: call.item for call in calls}.values())

    def checked(gates: list[Gate]) -> list[Gate]:
        asked = request.model_copy(update={"gates": gates, "baseline": None, "stop_early": False})
        return checked_gates(benchmark, asked, calls, items)

    # A measure that is replaced may no longer have the range that its gates were written for.
    # The plan of a run that stopped early is cut, so it says nothing of what they could decide.
    if not request.stop_early:
        checked([gate for gate in request.gates if gate.setting in added.measures and gate.max_increase is None])
    gates = [*request.gates, *(gate for gate in checked(added.gates) if gate not in request.gates)]
    gated = {_ungated(str(gate.setting)) for gate in gates}
    warnings = dict.fromkeys([*manifest.warnings, *(map(_ungated, added.measures) if gates else ())])
    request = validated(RunRequest, request.model_dump() | {"gates": gates}, "The run would have too many gates.")
    return request, manifest.model_copy(update={"warnings": [own for own in warnings if own not in gated]})


def _ungated(measure: str) -> str:
    return f"No gate is about {measure}, which was added later, so the verdict says nothing of it."
