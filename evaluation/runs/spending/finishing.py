"""What it would cost to finish the runs that a limit has paused."""

import math
from collections.abc import Sequence

from storage.records import RunRow

# Later calls may be dearer than those so far, and a second pause costs more trouble than room to spare.
_MARGIN = 1.1


def advice_to_finish(unfinished: Sequence[RunRow], spent: float, unstored: float, dearest_call: float) -> str:
    """`unstored` is the part of `spent` that paid for answers which these rows do not count yet.

    A run that has paid for no answer yet is counted at the most that a call may cost.
    """
    usd, may_be_dearer = 0.0, False
    for run in unfinished:
        left, paid = run.planned - run.answered, run.answered - run.cached
        each = run.cost_usd / paid if paid and run.cost_usd else dearest_call
        usd += left * each
        may_be_dearer |= not math.isclose(each, dearest_call)
    usd = max(usd - unstored, min(usd, dearest_call))
    # Each call needs room for its worst case before it is sent. At a fixed price, that is what it costs.
    needed = _MARGIN * usd + dearest_call if may_be_dearer else usd
    budget = math.ceil(round(100 * (spent + needed), 6)) / 100
    return f"The rest may cost about ${usd:,.4f}, so ${budget:,.2f} in all should be enough."
