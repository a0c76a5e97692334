"""What an audit would take: its runs' estimates, added up."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import Field

from evaluation.core.grouping import grouped
from evaluation.core.messages import MessageText
from evaluation.runs.planning.forecast import Amounts, RunEstimate, over_the_cap, too_small
from providers.message_parts import naming


class AuditEstimate(Amounts):
    seconds: float | None = Field(description="Of the slowest model. Null if some run's time is unknown.")
    assumptions: list[MessageText] = Field(description="About the whole. Each run has its own as well.")
    runs: list[RunEstimate]


def added_up(estimates: Sequence[RunEstimate], budget_usd: float | None) -> AuditEstimate:
    def total(name: str, of: Sequence[RunEstimate] = estimates) -> float | None:
        parts = [getattr(estimate, name) for estimate in of]
        return None if None in parts else round(sum(parts), 6)

    by_model = grouped((estimate.request.model, estimate) for estimate in estimates)
    times = [total("seconds", own) for own in by_model.values()]
    summed: dict[str, Any] = {name: total(name) for name in Amounts.model_fields}
    return AuditEstimate(
        **summed,
        seconds=None if None in times else max(filter(None, times), default=0),
        assumptions=list(_assumptions(estimates, budget_usd)),
        runs=list(estimates),
    )


def _assumptions(estimates: Sequence[RunEstimate], budget_usd: float | None) -> Iterator[str]:
    if unpriced := dict.fromkeys(estimate.request.model for estimate in estimates if estimate.cost_usd is None):
        yield f"The price of {', '.join(unpriced)} is not known, so neither is the total."
    yield from too_small(budget_usd, estimates, "the audit")
    yield from over_the_cap(estimates)
    modes = defaultdict(set)
    for estimate in estimates:
        modes[estimate.request.benchmark].add(str(estimate.request.answer_mode))
    for benchmark, own in modes.items():
        if len(own) > 1:
            yield (
                f"On {benchmark} the models would answer in different modes ({', '.join(sorted(own))}), and are ranked "
                + naming("only within each. To rank them all together, name one `answer_mode`.")
            )
