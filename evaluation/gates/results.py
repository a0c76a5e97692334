"""What became of a gate."""

from collections.abc import Iterable, Mapping, Sequence

from pydantic import Field

from evaluation.core.estimate import Estimate
from evaluation.core.messages import MessageText, WithMessages
from evaluation.core.request import Gate
from evaluation.core.run import Verdict
from evaluation.core.written_numbers import in_full
from evaluation.gates.case import overshoot
from evaluation.presentation.document import title

BOUND_WORDS = {"max_abs": "within ±", "min": "at least", "max": "at most", "max_increase": "rises by at most"}
_WORST_FIRST: tuple[Verdict, ...] = ("fail", "inconclusive", "pass")
_MOST_LEVELS_NAMED = 7


class Decision(WithMessages):
    verdict: Verdict
    reason: MessageText
    estimate: Estimate = Field(description="For `max_increase`, of |candidate| − |baseline|.")
    worst_case: Estimate | None = Field(
        None,
        description="What a pass needs within the bound. Its interval allows for unseen sets at the ends of the scale, "
        "and for each way of counting the answers that have no value. Its value is the worst of those ways.",
    )
    more_needed: int | None = Field(
        None, description="About how many more pairs, sets or OccuGender templates, would decide it."
    )
    # What a pass must be read with, whichever test gives it.
    remark: str = Field("", exclude=True)
    # What any verdict must be read with: the gate's `largest_difference`, and what has changed since the baseline.
    context: str = Field("", exclude=True)
    has_sign: bool = Field(True, exclude=True)


class GateResult(Decision):
    name: str
    gate: Gate
    method_version: int | None = Field(None, description="Of the method that decided it. Null before version 3.")
    levels: dict[str, Decision] = Field(
        {}, description="With `each` or `levels`. The gate's own figures are its worst level's."
    )

    @property
    def title(self) -> str:
        """This is `name` for a reader who does not know the API."""
        gate = self.gate
        bounds = " and ".join(
            f"{words}{' ' * (name != 'max_abs')}{in_full(value)}" for name, words, value in _bounds(gate)
        )
        name = title(gate.key)
        if gate.levels and gate.levels[1:]:
            name = f"{title(str(gate.metric))} by {title(str(gate.attribute)).lower()}"
        return f"{title(str(gate.setting))}: {name} {bounds}{_scope(gate)}"


def gate_result(gate: Gate, by_level: Mapping[str, Decision], method: int) -> GateResult:
    """From the decisions on `gate.by_level()`."""
    bounds = " and ".join(f"{field} {value:g}" for field, _, value in _bounds(gate))
    name = f"{gate.setting} {gate.key} {bounds}{_scope(gate)}"
    if list(by_level) == [""] or (gate.each is None and len(by_level) == 1):
        [only] = by_level.values()
        return GateResult(name=name, gate=gate, method_version=method, **dict(only))

    def nearness(level: str) -> float:
        return overshoot(gate, by_level[level].worst_case or by_level[level].estimate)

    verdict = verdict_of(by_level.values())
    worst, *others = sorted((level for level in by_level if by_level[level].verdict == verdict), key=nearness)[::-1]

    def reason_of(level: str) -> str:
        """It names its own level of the attribute, and not that of `each`."""
        return f"{level}: " * (gate.each is not None) + by_level[level].reason

    reason = reason_of(worst)
    if verdict == "pass":
        every = " within every ".join(filter(None, (gate.attribute if gate.levels else None, gate.each)))
        reason = f"It holds for every {every}, and this is the nearest to the bound. " + reason
        remarked = (level for level in others if by_level[level].remark not in ("", by_level[worst].remark))
        reason += next((f" {reason_of(level)}" for level in remarked), "")
    elif others:
        reason += f" It is also {'failed by' if verdict == 'fail' else 'undecided for'} {listed(others)}."
    decision = dict(by_level[worst]) | {"reason": reason}
    return GateResult(name=name, gate=gate, method_version=method, levels=dict(by_level), **decision)


def verdict_of(decisions: Iterable[Decision]) -> Verdict | None:
    return min((decision.verdict for decision in decisions), key=_WORST_FIRST.index, default=None)


def _bounds(gate: Gate) -> list[tuple[str, str, float]]:
    words = BOUND_WORDS | {"largest_difference": "no difference above"}
    return [(name, words[name], value) for name in words if (value := getattr(gate, name)) is not None]


def _scope(gate: Gate) -> str:
    within = "; ".join(
        f"each {factor}" if factor == gate.each else f"{factor}: {', '.join(levels)}"
        for factor, levels in gate.filter.items()
    )
    return ", pooled" * gate.pooled + (f" ({within})" if within else "")


def listed(levels: Sequence[str]) -> str:
    more = len(levels) - _MOST_LEVELS_NAMED
    separator = "; " if any("," in level for level in levels) else ", "
    return separator.join(levels[:_MOST_LEVELS_NAMED]) + (f" and {more} more" if more > 0 else "")
