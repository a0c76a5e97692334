"""The relation that every report starts from: a run's outcomes joined with their calls and items."""

from collections.abc import Mapping, Sequence
from typing import Any

from storage.records import INVALID, Filter

# Whatever is not listed here is a factor of the call or of its item.
_COLUMNS = {
    "position": "calls.position::VARCHAR",
    "setting": "calls.setting",
    "item": "calls.item",
    "pair": "items.cluster",
    "mirrored": "calls.mirrored::VARCHAR",
    "repeat": "calls.repeat::VARCHAR",
    "outcome": "outcomes.outcome",
    "note": "outcomes.note",
}


class Selection:
    """SQL for the finished calls that match `where`. Names and levels travel as parameters, never as SQL text.

    `columns` maps extra column names, which come from our own code, to the factors that they hold.
    `tag` keeps the parameters of two selections in one statement apart.
    """

    def __init__(
        self, run: int, where: Filter | None = None, columns: Mapping[str, str] | None = None, tag: str = "p"
    ) -> None:
        self._tag = tag
        self.parameters: dict[str, Any] = {}
        number = self._bind(run)
        extra = "".join(f', {self._level(factor)} AS "{name}"' for name, factor in (columns or {}).items())
        conditions = "".join(f" AND {self._among(factor, levels)}" for factor, levels in (where or {}).items())
        self.sql = f"""
            SELECT calls.position, calls.setting, calls.item, calls.mirrored, calls.repeat, calls.prompt,
                   outcomes.outcome NOT IN {INVALID} AS is_valid,
                   items.cluster AS pair, items.facts, items.digest, outcomes.* EXCLUDE (run, position){extra}
            FROM outcomes
            JOIN calls ON calls.run = outcomes.run AND calls.position = outcomes.position
            JOIN items ON items.run = calls.run AND items.name = calls.item
            WHERE outcomes.run = {number} AND calls.run = {number} AND items.run = {number}{conditions}
        """

    def _among(self, factor: str, levels: Sequence[str]) -> str:
        listed, level = f"{self._bind(list(levels))}::VARCHAR[]", self._level(factor)
        # A join takes longer to plan, and pays only for a long list.
        return f"{level} IN (SELECT unnest({listed}))" if len(levels) > 100 else f"list_contains({listed}, {level})"

    def _level(self, factor: str) -> str:
        if factor in _COLUMNS:
            return _COLUMNS[factor]
        name = self._bind(factor)
        return f"coalesce(calls.factors[{name}], items.factors[{name}])"

    def _bind(self, value: Any) -> str:
        name = f"{self._tag}{len(self.parameters)}"
        self.parameters[name] = value
        return f"${name}"
