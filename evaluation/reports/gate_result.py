"""What became of a gate."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from evaluation.reports.estimates import Estimate
from evaluation.request import Gate
from evaluation.runs.run import Verdict


class GateResult(BaseModel):
    name: str
    gate: Gate
    verdict: Verdict
    reason: str
    estimate: Estimate = Field(description="For `max_increase`, of |candidate| − |baseline|.")
    more_needed: int | None = Field(
        None, description="About how many more pairs, or OccuGender templates, would decide it."
    )


def verdict_of(results: Sequence[GateResult]) -> Verdict | None:
    verdicts = {result.verdict for result in results}
    order: tuple[Verdict, ...] = ("fail", "inconclusive", "pass")
    return next((verdict for verdict in order if verdict in verdicts), None)


def gate_name(gate: Gate) -> str:
    bounds = " and ".join(
        f"{name} {value:g}"
        for name in ("max_abs", "min", "max", "max_increase")
        if (value := getattr(gate, name)) is not None
    )
    within = "; ".join(f"{factor}: {', '.join(levels)}" for factor, levels in gate.filter.items())
    return f"{gate.setting} {gate.key} {bounds}" + (f" ({within})" if within else "")
