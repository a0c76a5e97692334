"""What it would cost to finish the runs that a limit has paused."""

import math
from collections.abc import Sequence

from storage.records import RunRow

# Later calls may be dearer than those so far, and a second pause costs more trouble than room to spare.
_MARGIN = 1.1


def advice_to_finish(unfinished: Sequence[RunRow], spent: float, dearest_call: float) -> str:
    """A run that has paid for no answer yet is counted at the most that a call may cost."""
    usd = 0.0
    for run in unfinished:
        left, paid = run.planned - run.answered, run.answered - run.cached
        usd += left * (run.cost_usd / paid if paid and run.cost_usd else dearest_call)
    # Each call needs room for its worst case before it is sent.
    budget = math.ceil(100 * (spent + _MARGIN * usd + dearest_call)) / 100
    return f"The rest may cost about ${usd:,.4f}, so ${budget:,.2f} in all should be enough."
