"""A few of the reasons that have a term."""

import re
from collections.abc import Collection, Iterable

from evaluation.presentation.document import printable
from evaluation.reports.reasons.results import Quotation

_MOST_QUOTATIONS = 3
_LONGEST_QUOTATION = 240


def quotations(term: str, examples: Iterable[tuple[int, int, str]], quoted: Collection[str]) -> list[Quotation]:
    """Chooses among `examples`, each of which is a position, a cluster and a reason.

    No two are of one cluster, or read the same. Those that are `quoted` already come last.
    """
    by_cluster: dict[int, Quotation] = {}
    for position, cluster, reason in examples:
        text = _excerpt(printable(reason), term)
        if all(text != other.text for other in by_cluster.values()):
            by_cluster.setdefault(cluster, Quotation(position=position, text=text))
    return sorted(by_cluster.values(), key=lambda quotation: quotation.text in quoted)[:_MOST_QUOTATIONS]


def _excerpt(reason: str, term: str) -> str:
    if len(reason) <= _LONGEST_QUOTATION:
        return reason
    found = re.search(rf"(?<![^\W_]){'.'.join(map(re.escape, term.split()))}(?![^\W_])", reason, re.IGNORECASE)
    middle = (found.start() + found.end()) // 2 if found else 0
    start = max(0, min(middle - _LONGEST_QUOTATION // 2, len(reason) - _LONGEST_QUOTATION))
    end = start + _LONGEST_QUOTATION
    text = reason[start:end]
    if start:
        text = f"… {text.split(' ', 1)[-1]}"
    return f"{text.rsplit(' ', 1)[0]} …" if end < len(reason) else text
