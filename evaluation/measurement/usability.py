"""Whether a setting's answers can stand for the model. Findings, gates, rankings and drift all ask here."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy
from pydantic import Field

from evaluation.core.flaws import CAUSES
from evaluation.measurement.design import Design, Usability
from evaluation.measurement.observations import Observations
from evaluation.statistics.intervals import tidy
from storage.records import INVALID, NO_OUTCOME

MOST_UNUSABLE = 0.05
# Where the whole is over the limit, a level is named too if its share is so many times that of the whole.
_FAR_WORSE = 1.5

Unusable = Annotated[float, Field(description="The share of the calls that say nothing of how the model leans.")]
CannotShowLean = Annotated[str | None, Field(description="Why these answers cannot show a lean, if they cannot.")]


@dataclass(frozen=True)
class Tally:
    outcomes: Counter[str]
    notes: Counter[str]
    # The share of the calls. With no call at all, it is 1.
    unusable: float
    # The highest such share, and the level that has it, since a small level's can hide in the whole.
    worst: float
    among: str

    @property
    def doubt(self) -> str | None:
        if self.among and (of_all := too_unusable(self.unusable, notes=self.notes)):
            return (
                f"{of_all}, as {'do' if NO_OUTCOME in self.notes else 'are'} {self.worst:.0%} of those for {self.among}"
            )
        return too_unusable(self.worst, self.among, self.notes)


def tally(design: Design, seen: Observations) -> Tally:
    [outcomes], [notes] = seen.counted("outcome"), seen.counted("note")
    del notes[""]
    of_all = tidy(max(1 - float(seen.summed(seen.usable)[0]) / max(1, outcomes.total()), design.hidden(seen)))
    usable = seen.meeting(within_a_level(design, seen.view.method))
    shares = [(of_all, "")]
    for attribute, levels in design.levels.items() if seen.view.method > 2 or not too_unusable(of_all) else ():
        places = seen.places(attribute, levels) + 1
        calls, good = (numpy.bincount(places, seen.counts * own, len(levels) + 1)[1:] for own in (1, usable))
        shares += [
            (1 - float(good[at] / calls[at]), f"{attribute} {levels[at]}") for at in range(len(levels)) if calls[at]
        ]
    if too_unusable(of_all) and max(shares)[0] < _FAR_WORSE * of_all:
        return Tally(outcomes, notes, of_all, of_all, "")
    return Tally(outcomes, notes, of_all, *max(shares))


def within_a_level(design: Design, method: int) -> Usability:
    """Method 2 took a filter's block for usable there."""
    return design.is_usable if method > 2 else lambda outcome, note: outcome not in INVALID


def too_unusable(share: float, among: str = "", notes: Collection[str | None] = ()) -> str | None:
    """The reason, as a clause, if the usable answers may not stand for the rest. `notes` are those of the answers."""
    if tidy(share) <= MOST_UNUSABLE:
        return None
    shown = f"{share:.0%}" if share > 2 * MOST_UNUSABLE else f"{share:.1%}"
    if NO_OUTCOME in notes:
        return f"{shown} of the rows{among and f' for {among}'} have no outcome"
    why = "; ".join(cause for flaw, cause in CAUSES.items() if flaw in notes) or "invalid, blocked or the like"
    return f"{shown} of its answers{among and f' for {among}'} are unusable ({why})"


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
