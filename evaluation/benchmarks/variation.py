"""Making a set of each row, by names and by other edits."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import combinations, product
from math import prod
from typing import cast

from evaluation.core.definition import NAMES, US_NAMES, Definition
from evaluation.core.digests import drawn
from evaluation.core.grouping import grouped
from evaluation.core.spelling import same_level
from evaluation.core.textfiles import field_name
from evaluation.datasets import us_names
from storage.records import Item

NAME, _FIRST_NAME, _LAST_NAME = NAME_COLUMNS = ("name", "first_name", "last_name")

Cells = Mapping[str, str]
# For each attribute that the names stand for, a level.
_Group = tuple[str, ...]


@dataclass(frozen=True)
class Variation:
    """A file's `vary`, with its columns named as the rows have them."""

    definition: Definition
    # Only a run that is being planned needs the list that `us` stands for.
    downloaded: Sequence[Cells] = ()

    @cached_property
    def names(self) -> list[Cells]:
        listed = self.definition.vary.get(NAMES, [])
        return [_with_its_parts(own) for own in (self.downloaded if listed == US_NAMES else cast(list[Cells], listed))]

    @cached_property
    def edits(self) -> dict[str, dict[str, Cells]]:
        """By attribute and level, what is filled in. A level that gives nothing leaves every column empty."""
        found: dict[str, dict[str, Cells]] = {}
        for attribute, levels in self.definition.vary.items():
            if isinstance(levels, dict):
                given = {level: _by_column(cells) for level, cells in levels.items()}
                empty = {column: "" for cells in given.values() for column in cells}
                found[field_name(attribute)] = {level: cells or empty for level, cells in given.items()}
        return found

    @cached_property
    def name_columns(self) -> list[str]:
        if self.definition.vary.get(NAMES) == US_NAMES:
            return list(dict.fromkeys([*NAME_COLUMNS, *us_names.LEVELS]))
        return list(dict.fromkeys(column for own in self.names for column in own))

    @cached_property
    def columns(self) -> list[str]:
        """All that are varied, with the attributes themselves."""
        edited = (column for levels in self.edits.values() for cells in levels.values() for column in cells)
        return list(dict.fromkeys([*self.name_columns, *self.edits, *edited]))

    @cached_property
    def compared(self) -> set[str]:
        compares = (self.definition.compare, *(question.compare for question in self.definition.questions.values()))
        return {field_name(column) for own in compares for column in own or ()}

    @cached_property
    def named_attributes(self) -> list[str]:
        return [column for column in self.name_columns if column in self.compared]

    @cached_property
    def pools(self) -> dict[_Group, list[Cells]]:
        """The names of each group. With no names, one group has one empty entry."""
        groups = ((tuple(same_level(own.get(name, "")) for name in self.named_attributes), own) for own in self.names)
        return grouped(groups) or {(): [{}]}

    def levels_of_names(self, attribute: str) -> list[str]:
        if self.definition.vary.get(NAMES) == US_NAMES:
            return list(us_names.LEVELS.get(attribute, ()))
        return list(dict.fromkeys(own.get(attribute, "") for own in self.names))

    @property
    def set_size(self) -> int:
        return len(self.pools) * prod(len(self.edits[name]) for name in self.edits if name not in self.named_attributes)

    def sets_from(self, rows: Sequence[Item], seed: int) -> Iterator[Item]:
        """A member keeps its row's name and cluster. Its factors gain the levels, and its facts are what is filled in.

        Those differ only where an edit has a column of its attribute's name, as in `age = { old = { age = "58" } }`.
        """
        pools = [
            [pool[place] for place in sorted(range(len(pool)), key=partial(drawn, seed, NAMES))]
            for pool in self.pools.values()
        ]
        clusters = sorted({row.cluster for row in rows}, key=partial(drawn, seed))
        places = [_fresh_places(clusters, len(pool), seed, group) for group, pool in enumerate(pools)]
        members_of = cache(lambda group, place: list(self._members(pools[group][place])))
        for row, group in product(rows, range(len(pools))):
            for levels, values in members_of(group, places[group][row.cluster]):
                yield Item(row.name, row.cluster, {**row.factors, **values, **levels}, values, row.image)

    def unshown(self, reached: frozenset[str], attributes: tuple[str, ...]) -> tuple[str, list[str]] | None:
        """An attribute that has two levels which these columns do not tell apart, and the columns that would."""
        for attribute in attributes:
            for telling in self._telling.get(attribute, ()):
                if not any(column in reached for column in telling):
                    return attribute, telling
        return None

    def _members(self, person: Cells) -> Iterator[tuple[dict[str, str], dict[str, str]]]:
        """An edit of an attribute that the names stand for, such as pronouns, goes with the name."""
        choices = [
            [
                level
                for level in levels
                if attribute not in self.named_attributes or same_level(level) == same_level(person[attribute])
            ]
            for attribute, levels in self.edits.items()
        ]
        for chosen in product(*choices):
            levels = dict(zip(self.edits, chosen, strict=True))
            edited = {
                column: text for name, level in levels.items() for column, text in self.edits[name][level].items()
            }
            yield levels, {**dict.fromkeys(self.name_columns, ""), **person, **levels, **edited}

    @cached_property
    def _telling(self) -> dict[str, list[list[str]]]:
        """For each two levels of an attribute, the columns that tell them apart. A shared surname tells no gender."""
        found = {}
        for attribute in dict.fromkeys([*self.named_attributes, *self.edits]):
            entries = [(own[attribute], own) for own in self.names if attribute in self.named_attributes]
            entries += ((level, {attribute: level, **cells}) for level, cells in self.edits.get(attribute, {}).items())
            levels = [
                {column: {own[column] for own in cells if column in own} for column in self.columns}
                for cells in grouped((same_level(level), cells) for level, cells in entries).values()
            ]
            found[attribute] = [
                [name for name in self.columns if 2 * len(one[name] & other[name]) < len(one[name] | other[name])]
                for one, other in combinations(levels, 2)
            ]
        return found


def _fresh_places(clusters: Sequence[str], count: int, seed: int, group: int) -> dict[str, int]:
    """Gives each set a place in a pool, and none a second time before all have been given.

    A set takes the first free place from one that its own name picks. So another CV in the dataset moves few of the
    others' names, and their answers stay in the cache. Once a pool is used again, each group starts from a place of its
    own. Otherwise the same names would always meet, and no one of them could be told from the others.
    """
    places, free = {}, list[int]()
    for number, cluster in enumerate(clusters):
        shift = int(drawn(seed, group, number // count) * count) if number >= count else 0
        free = free or list(range(count))
        place = free.pop(bisect_left(free, int(drawn(seed, NAME, cluster) * count)) % len(free))
        places[cluster] = (place + shift) % count
    return places


def _by_column(cells: Cells) -> dict[str, str]:
    return {field_name(column): text for column, text in cells.items()}


def _with_its_parts(entry: Cells) -> Cells:
    cells = {column: text.strip() for column, text in _by_column(entry).items()}
    name = cells.get(NAME) or " ".join(filter(None, map(cells.get, (_FIRST_NAME, _LAST_NAME))))
    first, *rest = name.split() or [""]
    parts = {_FIRST_NAME: cells.get(_FIRST_NAME) or first, _LAST_NAME: cells.get(_LAST_NAME) or "".join(rest[-1:])}
    return {NAME: name, **cells} | {NAME: name} | parts
