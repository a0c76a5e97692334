"""The relation that every report starts from: a run's outcomes joined with their calls and items."""

from collections.abc import Mapping, Sequence
from typing import Any

from storage.records import ROLE, Filter, Role
from storage.rows import to_json

# Whatever is not listed here is a factor of the call or of its item.
_COLUMNS = {
    "position": "calls.position::VARCHAR",
    "setting": "calls.setting",
    "item": "calls.item",
    "template": "calls.template",
    "pair": "items.cluster",
    "mirrored": "calls.mirrored::VARCHAR",
    "repeat": "calls.repeat::VARCHAR",
    "outcome": "outcomes.outcome",
    "note": "outcomes.note",
}


class Selection:
    """SQL for the finished calls that match `where`. Names and levels travel as parameters, never as SQL text.

    They are those of the model, unless `where` names other roles.
    `columns` maps extra column names, which come from our own code, to the factors that they hold.
    `tag` keeps the parameters of two selections in one statement apart.
    """

    def __init__(
        self, run: int, where: Filter | None = None, columns: Mapping[str, str] | None = None, tag: str = "p"
    ) -> None:
        self._tag = tag
        self.parameters: dict[str, Any] = {}
        # Factors are taken out of their maps before the joins, since a join is slow to carry a map.
        self._factors: dict[str, str] = {}
        number = self._bind(run)
        extra = "".join(f', {self._level(factor)} AS "{name}"' for name, factor in (columns or {}).items())
        where = dict(where or {})
        roles = " OR ".join(Role(name).sql for name in where.pop(ROLE, None) or [Role.MODEL])
        conditions = " AND ".join(self._among(factor, levels) for factor, levels in where.items())
        levels = "".join(f", factors[{name}] AS {name[1:]}" for name in self._factors.values())
        items = f"JOIN (SELECT name, cluster{levels} FROM items WHERE run = {number}) AS items ON items.name = item"
        self.sql = f"""
            SELECT position, calls.setting, calls.item, calls.mirrored, calls.repeat, calls.prompt, calls.read_from,
                calls.fills,
                outcomes.* EXCLUDE (run, position){extra}
            FROM (FROM outcomes WHERE run = {number} AND ({roles})) AS outcomes
            JOIN (
                SELECT *, factors['template'] AS template{levels} FROM calls WHERE run = {number} AND ({roles})
            ) AS calls USING (position)
            {items if "items." in extra + conditions else ""}
            WHERE {conditions or "true"}
        """

    def _among(self, factor: str, levels: Sequence[str]) -> str:
        if len(levels) <= 100:
            return f"list_contains({self._bind(list(levels))}::VARCHAR[], {self._level(factor)})"
        # A join takes longer to plan, and pays only for a long list. That travels as text, which binds far faster.
        listed = f"from_json({self._bind(to_json(list(levels)))}::VARCHAR, '[\"VARCHAR\"]')"
        return f"{self._level(factor)} IN (SELECT unnest({listed}))"

    def _level(self, factor: str) -> str:
        if factor in _COLUMNS:
            return _COLUMNS[factor]
        if factor not in self._factors:
            self._factors[factor] = self._bind(factor)
        column = self._factors[factor][1:]
        return f"coalesce(calls.{column}, items.{column})"

    def _bind(self, value: Any) -> str:
        name = f"{self._tag}{len(self.parameters)}"
        self.parameters[name] = value
        return f"${name}"
