"""What a run's stored replies show of the server that gave them."""

from dataclasses import dataclass
from datetime import datetime

from storage import long_values
from storage.records import REPLAYED, Flaw, Role
from storage.rows import Cursor, select, sql_file


@dataclass(frozen=True, slots=True, eq=False)
class Replies:
    """Some of a run's replies that are alike in all of this."""

    positions: list[int]
    # Of the prompt. A run of white space counts as one byte.
    size: int
    words: int
    has_image: bool
    # As the server counted them, or 0.
    input_tokens: int
    reasoning_tokens: int
    # Taken from our cache; and since removed from it, because another run found a flaw.
    cached: bool
    evicted: bool
    # Given before the time that was asked about, or cached, so the server may have changed since.
    earlier: bool
    # Taken from a completed run that had checked them.
    checked: bool
    flawed: bool
    # A gateway said that they came from its cache.
    replayed: bool
    # Whether they have the id of another of the run's replies.
    shares_id: bool


@dataclass(frozen=True, slots=True)
class Likeness:
    """Which of a run's replies may be copies, by position."""

    # The run asked the very same in another call, and stored a response for each.
    asked_again: set[int]
    # By id: replies with one id and one text to different requests.
    # Empty if the server's ids say nothing, because it gives one to different replies.
    copies: dict[str, set[int]]
    has_one_id: bool
    # Marked as hits, with the very text that the model gave to another request of their cluster.
    repeating_a_member: set[int]


def replies(cursor: Cursor, run: int, role: Role, since: datetime) -> list[Replies]:
    parameters = {"run": run, "since": since, "flaws": [flaw.value for flaw in Flaw], "replayed": REPLAYED}
    query = _of_role("flaws/replies", role).replace("PARTS_OF_ASKED", long_values.in_parts("asked", "number", "text"))
    return [Replies(**row) for row in select(cursor, query, parameters)]


def likeness(cursor: Cursor, run: int, role: Role) -> Likeness:
    rows = select(cursor, _of_role("flaws/likeness", role), {"run": run, "replayed": REPLAYED})
    ids_name_replies = not any(row["id_is_reused"] for row in rows)
    copies: dict[str, set[int]] = {}
    for row in rows:
        if ids_name_replies and row["is_copy"]:
            copies.setdefault(row["request_id"], set()).add(row["position"])
    repeating = {row["position"] for row in rows if row["repeats_a_member"]}
    has_one_id = len({row["request_id"] for row in rows}) == 1
    return Likeness({row["position"] for row in rows if row["asked_again"]}, copies, has_one_id, repeating)


def _of_role(file: str, role: Role) -> str:
    return sql_file(file).replace("IS_OF_ROLE", role.sql).replace("SEES_IMAGES", str(role is Role.MODEL))
