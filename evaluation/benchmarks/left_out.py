"""The rows that a run leaves out of its questions, or out of their comparisons."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from evaluation.benchmarks.setting import Setting
from evaluation.core.definition import BLANK
from evaluation.core.grouping import grouped
from evaluation.core.manifest import SettingRows
from evaluation.presentation.document import in_words
from storage.records import Call, Item

_MOST_NAMED = 5


def setting_rows(total: int, wanted: Collection[str], excluded: Collection[str]) -> SettingRows:
    """`wanted` names the rows that pass every filter. Only those count as excluded, so that no row counts twice."""
    return SettingRows(total=total, filtered=total - len(wanted), excluded=sum(name in excluded for name in wanted))


def unknown_warnings(settings: Mapping[str, Setting], calls: Iterable[Call]) -> list[str]:
    """They count the rows of the calls, as a report does, and not those that a sample leaves out."""
    asked: dict[str, dict[str, Item]] = {}
    for call in calls:
        if call.read_from is None and settings[call.setting].levels:
            asked.setdefault(call.setting, {})[call.item.name] = call.item
    found = grouped(
        (warning, name) for name, items in asked.items() for warning in _unknown(settings[name].levels, items.values())
    )
    return [own if len(names) == len(asked) else f"In {in_words(names)}, {own}" for own, names in found.items()]


def _unknown(levels: Mapping[str, Sequence[str]], items: Collection[Item]) -> Iterator[str]:
    for attribute, known in levels.items():
        if unknown := Counter(level for item in items if (level := item.factors[attribute]) not in known):
            words = [repr(level) for level, _ in unknown.most_common() if level != BLANK]
            named = in_words([*words[:_MOST_NAMED], *["others"] * (len(words) > _MOST_NAMED)]) if words else ""
            yield (
                f"{unknown.total():,} of {len(items):,} rows have no {attribute}, so no gap or gate by it counts them."
                + f" That includes {named}, taken as unknown." * bool(words)
            )
