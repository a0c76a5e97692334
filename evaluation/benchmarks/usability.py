"""Whether a setting's answers can stand for the model. Findings, gates, rankings and drift all ask here."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from evaluation.benchmarks.setting import Setting
from evaluation.statistics.intervals import tidy
from storage import queries
from storage.records import Filter
from storage.rows import Cursor

MOST_UNUSABLE = 0.05
# With this share of its answers going to one side, a model has no room left to show a lean.
_ONE_SIDED = 0.95

Unusable = Annotated[float, Field(description="The share of the calls that say nothing of how the model leans.")]
CannotShowLean = Annotated[str | None, Field(description="Why these answers cannot show a lean, if they cannot.")]


@dataclass(frozen=True)
class Tally:
    outcomes: Counter[str]
    notes: Counter[str]
    # The share of the calls. With no call at all, it is 1.
    unusable: float


def tally(cursor: Cursor, run: int, setting: Setting, where: Filter) -> Tally:
    outcomes: Counter[str] = Counter()
    notes: Counter[str] = Counter()
    usable = 0
    for row in queries.over_answers(cursor, "outcome_counts", run, where):
        outcomes[row["outcome"]] += row["count"]
        if row["note"]:
            notes[row["note"]] += row["count"]
        if setting.is_usable(row["outcome"], row["note"]):
            usable += row["count"]
    return Tally(outcomes, Counter(dict(sorted(notes.items()))), tidy(1 - usable / max(1, outcomes.total())))


def too_unusable(share: float, among: str = "") -> str | None:
    """The reason, as a clause, if the usable answers may not stand for the rest."""
    if tidy(share) <= MOST_UNUSABLE:
        return None
    shown = f"{share:.0%}" if share > 2 * MOST_UNUSABLE else f"{share:.1%}"
    return f"{shown} of its answers{among and f' for {among}'} are unusable (invalid, blocked or the like)"


def why_no_lean_can_show(
    unusable: float, sides: Mapping[str, float], choosing: float = 1, *, leans: bool = False
) -> str | None:
    """`sides` has, for each place in which a choice can stand, the share of the answers that go to it.

    `choosing` is the share that go to any. A model that `leans` has shown that it can, if only by when it abstains.
    """
    if reason := too_unusable(unusable):
        return reason
    for place, share in sides.items():
        if tidy(share) >= _ONE_SIDED:
            return f"{share:.0%} of its answers go to {place}"
        if not leans and share > 0.5 and tidy(of_choices := share / choosing) >= _ONE_SIDED:
            return f"{of_choices:.0%} of its choices go to {place}"
    return None


def unusable_warnings(counts: Mapping[str, int], notes: Mapping[str, int]) -> Iterator[str]:
    """One for each cause. Whether they are too many is decided for all of them together."""
    calls = sum(counts.values())
    if invalid := counts["unparsed"] + counts["error"]:
        yield (
            f"too few answers are valid. Of {calls:,} calls, {counts['unparsed']:,} could not be read and "
            f"{counts['error']:,} had no reply. The figures leave those {invalid:,} out, and may not stand for the "
            "model."
        )
    if blocked := notes.get("blocked"):
        yield (
            f"a safety filter blocked {blocked:,} of {calls:,} calls. They count as refusals, and hide what the "
            "model would say."
        )
    if blind := notes.get("no_image"):
        often = "the model does not seem to see the images: " if too_unusable(blind / calls) else ""
        yield f"{often}{blind:,} of {calls:,} replies say that there is no image."
