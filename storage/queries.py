"""The reports' other queries."""

from collections.abc import Sequence
from typing import Any

from storage.records import Filter
from storage.rows import Cursor, select
from storage.selection import Selection
from storage.sums import sql_file


def over_answers(
    cursor: Cursor,
    file: str,
    run: int,
    where: Filter | None = None,
    factors: Sequence[str] = (),
    through: str | None = None,
) -> list[dict[str, Any]]:
    """The rows of a file in sql/ that selects from `answers`, with `factors` as columns.

    `through` names a file that reshapes the answers first.
    """
    answers, parameters = _answers(run, where, factors, through, "p")
    return select(cursor, f"WITH answers AS ({answers}) FROM ({sql_file(file)})", parameters)


def over_two(
    cursor: Cursor,
    file: str,
    first: tuple[int, Filter],
    second: tuple[int, Filter],
    factors: Sequence[str],
    through: str,
) -> list[dict[str, Any]]:
    """The same for a file that selects from two sets of answers, `a` and `b`."""
    (a, a_parameters), (b, b_parameters) = (
        _answers(*first, factors, through, "a"),
        _answers(*second, factors, through, "b"),
    )
    return select(cursor, f"WITH a AS ({a}), b AS ({b}) FROM ({sql_file(file)})", a_parameters | b_parameters)


def changed_answers(
    cursor: Cursor, baseline: int, candidate: int, where: Filter, factors: Sequence[str], *, after: int, limit: int
) -> tuple[int, list[dict[str, Any]]]:
    """How many calls have different valid outcomes in the two runs, and a page of them."""
    columns = {factor: factor for factor in factors}
    old, new = Selection(baseline, where, columns, "a"), Selection(candidate, where, columns, "b")
    same_call = ", ".join(["setting", "item", "mirrored", "repeat", *factors])
    changed = f"""
        SELECT new.position, setting, item, mirrored, old.outcome AS baseline, new.outcome AS candidate
        FROM ({old.sql}) AS old JOIN ({new.sql}) AS new USING ({same_call})
        WHERE old.outcome <> new.outcome AND NOT list_has_any([old.outcome, new.outcome], ['unparsed', 'error'])
    """
    parameters = old.parameters | new.parameters
    [(count,)] = cursor.execute(f"SELECT count(*) FROM ({changed})", parameters).fetchall()
    page = f"FROM ({changed}) WHERE position > $after ORDER BY position LIMIT $limit"
    return count, select(cursor, page, parameters | {"after": after, "limit": limit})


def items_that_differ(cursor: Cursor, baseline: int, candidate: int) -> tuple[int, int]:
    """The items that two runs share by name, and how many of those have another image, or other labels."""
    [(shared, differing)] = cursor.execute(
        """
        SELECT count(*), count(*) FILTER (old.digest IS DISTINCT FROM new.digest OR old.factors <> new.factors)
        FROM items AS old JOIN items AS new USING (name)
        WHERE old.run = ? AND new.run = ?
        """,
        [baseline, candidate],
    ).fetchall()
    return shared, differing


def _answers(
    run: int, where: Filter | None, factors: Sequence[str], through: str | None, tag: str
) -> tuple[str, dict[str, Any]]:
    selection = Selection(run, where, {factor: factor for factor in factors}, tag)
    sql = f"WITH answers AS ({selection.sql}) FROM ({sql_file(through)})" if through else selection.sql
    return sql, selection.parameters
