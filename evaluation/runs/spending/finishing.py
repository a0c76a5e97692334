"""What it would cost to finish the runs that a limit has paused."""

import math
from collections.abc import Sequence

from evaluation.runs.spending.charges import Reservation
from storage.records import RunRow

# Later calls may be dearer than those so far, and a second pause costs more trouble than room to spare.
_MARGIN = 1.1


def advice_to_finish(unfinished: Sequence[RunRow], spent: float, unstored: float, call: Reservation) -> str:
    """`unstored` is the part of `spent` that paid for answers which these rows do not count yet.

    A run that has paid for no answer yet is counted at the likely cost of the `call` that found no room.
    """
    usd, may_be_dearer, likely = 0.0, False, call.likely_usd or call.usd
    for run in unfinished:
        left, paid = run.planned - run.answered, run.answered - run.cached
        each = run.cost_usd / paid if paid and run.cost_usd else likely
        usd += left * each
        may_be_dearer |= not math.isclose(each, call.usd)
    usd = max(usd - unstored, min(usd, likely))
    # Each call needs room for its worst case before it is sent. At a fixed price, that is what it costs.
    needed = _MARGIN * usd + call.usd if may_be_dearer else usd
    advice = f"The rest may cost about ${usd:,.4f}, so ${in_whole_cents(spent + needed):,.2f} in all should be enough."
    is_guess = may_be_dearer and not (unstored or any(run.cost_usd for run in unfinished))
    return advice + " That is a guess, since no answer is paid for yet." * is_guess


def in_whole_cents(usd: float) -> float:
    return math.ceil(round(100 * usd, 6)) / 100
