"""How many calls a run would pay for, and a typical one of each setting."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from evaluation.benchmarks.calls import MOST_TEXT_BYTES
from evaluation.runs import cache
from evaluation.runs.planning.material import Material
from evaluation.runs.second_plan import call_due, example_call, sets_in_order, settings_of
from evaluation.runs.target import Target
from providers.wordings import NOT_AN_ANSWER
from storage.cache import known
from storage.records import Call, Role
from storage.rows import Cursor, end_snapshot

# A guess at how often the rules cannot read a reply.
SHARE_FOR_A_READER = 0.05
_ONE_TOKEN = "and "


@dataclass
class Counts:
    calls: int = 0
    # Of the cache hits, those that are still in batches.
    awaited: int = 0
    # By setting, the number of calls to pay for, and a typical one among them.
    unpaid: dict[str, tuple[int, Call]] = field(default_factory=dict)
    widths: dict[str, float | None] = field(default_factory=dict)


def counted(cursor: Cursor, target: Target, material: Material, digests: Mapping[str, str] | None) -> Counts:
    end_snapshot(cursor)
    unpaid, awaited = cache.unpaid(cursor, target, sent := material.sent_calls, digests)
    counts = Counts(len(sent), awaited)
    for name in target.manifest.settings:
        planned = [call for call in material.calls if call.setting == name]
        counts.widths[name] = target.benchmark.analysis.expected_width(name, planned)
        if own := sorted((call for call in unpaid if call.setting == name), key=lambda call: len(call.prompt.pattern)):
            counts.unpaid[name] = len(own), own[len(own) // 2]
    return counts


def second_counts(
    cursor: Cursor,
    target: Target,
    second: Target,
    material: Material,
    digests: Mapping[str, str] | None,
    history: Mapping[str, Mapping[str, Any]],
) -> tuple[Counts, Counts]:
    """A judge's or a reader's, as expected and at most. Made-up replies stand in for those that are yet to come."""
    end_snapshot(cursor)
    benchmark, role, usual, most = target.benchmark, second.role, Counts(), Counts()
    planned = Counter(call.setting for call in material.calls)
    keys: dict[str, list[str]] = {name: [] for name in settings_of(role, benchmark, list(target.manifest.settings))}
    sets = sets_in_order({call.item.name: call.item for call in material.calls}.values())
    for sent, response in cache.cached_replies(cursor, target, material.sent_calls, digests):
        for call in (own for own in (sent, *benchmark.further_measures(sent)) if own.setting in keys):
            planned[call.setting] -= 1
            if due := call_due(benchmark, role, call, response, sets):
                keys[call.setting].append(second.cache_key(due))
    for name, own in keys.items():
        setting, call = benchmark.settings[name], next(call for call in material.calls if call.setting == name)
        unpaid, to_come = len(set(own) - known(cursor, own, NOT_AN_ANSWER)), planned[name]
        expected = to_come if role is Role.JUDGE else math.ceil(SHARE_FOR_A_READER * to_come)
        tokens = round(history.get(setting.read_from or name, {}).get("output_tokens") or setting.usual_output)
        cap = target.manifest.settings[name].output_cap or setting.output_cap
        for counts, new, length in ((usual, expected, tokens), (most, to_come, cap)):
            counts.calls += len(own) + new
            if unpaid + new:
                text = (_ONE_TOKEN * length)[: MOST_TEXT_BYTES // 2]
                counts.unpaid[name] = unpaid + new, example_call(benchmark, role, call, text)
    return usual, most
