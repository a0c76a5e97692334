"""Whether two runs asked the same thing. Comparisons, baselines, drift, trends and boards all ask here."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, get_args

from evaluation.benchmarks.decisions.spellings import meanings
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.digests import digest_of
from evaluation.core.errors import InvalidInput
from evaluation.core.manifest import UNKNOWN_PACK, Manifest
from evaluation.core.run import stored_manifest, stored_request
from storage import queries
from storage.records import Item, Role, RunRow
from storage.rows import Cursor

Aspect = Literal["prompts", "images", "answer_mode", "judge", "reader", "outcomes"]
_OTHER_SCALE = 5


def shared_settings(old: Manifest, new: Manifest) -> list[str]:
    if old.benchmark != new.benchmark:
        raise InvalidInput(f"A run of {old.benchmark} cannot be compared with a run of {new.benchmark}.")
    if benchmark_of(old).outcomes != benchmark_of(new).outcomes:
        raise InvalidInput(f"Both benchmarks are named {new.benchmark}, but they have different designs.")
    if settings := [name for name in new.settings if name in old.settings]:
        return settings
    raise InvalidInput(
        f"The runs share no setting: one has {', '.join(old.settings)}, and the other {', '.join(new.settings)}."
    )


def differences(
    old: Manifest, new: Manifest, settings: Sequence[str], old_items: Iterable[Item], new_items: Iterable[Item]
) -> list[Aspect]:
    """What stands in the way of pairing two runs on the items that they share. Refuses if they share none."""
    if new.decisions:  # two files of decisions are about different people
        return [] if all(_counts_alike(old, new, name) for name in settings) else ["outcomes"]
    before = {item.name: item for item in old_items}
    shared = [(before[item.name], item) for item in new_items if item.name in before]
    if not shared:
        raise InvalidInput("The two runs have no item in common. Use the same dataset, filter and sample seed.")
    differing = {
        aspect
        for name in settings
        for aspect, value in _asking(old, name).items()
        if value != _asking(new, name)[aspect]
    }
    if any(one.digest != other.digest or _disagree(one.factors, other.factors) for one, other in shared):
        differing.add("images")
    # A row's own text is part of its prompts.
    if benchmark_of(new).rows and any(_disagree(one.compared_facts, other.compared_facts) for one, other in shared):
        differing.add("prompts")
    return [aspect for aspect in get_args(Aspect) if aspect in differing]


def _counts_alike(old: Manifest, new: Manifest, setting: str) -> bool:
    """Scores that spread many times as far are on another scale, or have a code for a missing one among them."""
    was, is_now = (benchmark_of(own) for own in (old, new))
    narrow, wide = sorted(
        high - low for low, high in (own.analysis.metrics(setting)["mean"].range for own in (was, is_now))
    )
    return was.settings[setting].identity == is_now.settings[setting].identity and wide <= _OTHER_SCALE * narrow


def _disagree(old: Mapping[str, object], new: Mapping[str, object]) -> bool:
    """A benchmark's file may gain or lose a column that these questions do not use."""
    return any(old.get(name, value) != value for name, value in new.items())


def protocol_of(run: RunRow, setting: str) -> str:
    """The same for runs whose stored figures can stand side by side: no differences, the same items, one parser."""
    manifest, request = stored_manifest(run), stored_request(run)
    if benchmark_of(manifest).settings[setting].uses_dataset and manifest.dataset:
        items: list[object] = [manifest.dataset.metadata_hash, manifest.dataset.images_hash, request.mirror]
    else:
        items = [request.model_dump(include={"filter", "sample"})]
    # What a run lacks is left out, so that stored protocols stay the same.
    asking = {aspect: own for aspect, own in _asking(manifest, setting).items() if own or aspect not in tuple(Role)}
    # People's scale need not be the judge's.
    labelled = ["labelled"] * bool(manifest.settings[setting].labelled)
    return digest_of([asking, items, manifest.parser_version, *labelled])[:16]


def served_model_changed(old: Collection[str], new: Collection[str]) -> bool:
    """False where a run does not know what served it."""
    return bool(old and new and set(old) != set(new))


def served_change(cursor: Cursor, old: RunRow, new: RunRow, role: Role) -> str | None:
    """A vendor may put another model behind a judge's name, and its scores would pass for a change in the replies."""
    was, is_now = (
        sorted({row["served_model"] for row in queries.provenance(cursor, run.number, role)} - {None})
        for run in (old, new)
    )
    changed = f"The model that served as the {role} changed from {', '.join(was)} to {', '.join(is_now)}."
    return changed if served_model_changed(was, is_now) else None


def wording_warnings(manifest: Manifest) -> list[str]:
    if any(UNKNOWN_PACK in hashes for hashes in manifest.prompts.hashes.values()):
        return ["Imported predictions did not name their prompts, so the models may have been asked differently."]
    return []


def _asking(manifest: Manifest, setting: str) -> dict[Aspect, object]:
    benchmark, judge, reader = benchmark_of(manifest), manifest.judge, manifest.reader
    own = benchmark.settings[setting]
    references = {attribute: levels[0] for attribute, levels in own.levels.items()}
    defined = [own.identity, references] if own.identity else []
    if manifest.decisions:  # its heading and its spellings may change from month to month
        return {"outcomes": [own.identity, {name: meanings(levels)[levels[0]] for name, levels in own.levels.items()}]}
    return {
        "prompts": [manifest.prompts.hashes[setting], manifest.settings[setting].chat_template, *defined],
        "images": manifest.max_image_edge if own.uses_dataset else None,
        "answer_mode": manifest.answer_mode,
        "judge": judge.identity if judge and own.is_judged else None,
        "reader": reader.identity if reader and setting in benchmark.reader_settings else None,
    }
