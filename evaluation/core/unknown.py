"""The words with which a table says that it does not know."""

import re
from collections.abc import Collection

from evaluation.core.spelling import same_level, slug

# As programs and spreadsheets write that a cell has nothing.
_MISSING = frozenset(map(slug, ("", "n/a", "na", "nan", "null", "blank", "missing", "unknown", "unk", "not available")))
_UNDISCLOSED = frozenset(
    slug(f"{opening} {ending}")
    for opening in (
        *("decline to", "declined to", "declines to", "i decline to", "refused to", "did not", "opted not to"),
        *("prefer not to", "prefers not to", "i prefer not to", "choose not to", "i choose not to", "chose not to"),
        *("do not wish to", "i do not wish to", "i don't wish to", "i do not want to", "i don't want to", "rather not"),
    )
    for ending in ("say", "answer", "state", "disclose", "identify", "self-identify", "respond", "specify")
) | frozenset(
    map(
        slug,
        (
            *("undisclosed", "unspecified", "unreported", "undeclared", "unidentified", "unanswered", "withheld"),
            *("declined", "decline", "refused", "opt out", "opted out", "no answer", "no response", "no data", "u"),
            *("not disclosed", "not specified", "not reported", "not declared", "not provided", "not stated"),
            *("not known", "not given", "not answered", "not recorded", "not collected", "not identified"),
            *("select one", "please select", "no selection", "none selected", "not applicable"),
        ),
    )
)


def is_missing(cell: str) -> bool:
    """A dash or a question mark is missing too, and a tick is not."""
    return slug(cell) in _MISSING and bool(slug(cell) or not cell.strip(" -–—?._"))


def is_unknown(level: str, listed: Collection[str] | None, *, usual: bool = True) -> bool:
    """`listed` is a benchmark's `unknown`. It adds to the `usual` words, unless it is empty."""
    if not level or same_level(level) in map(same_level, listed or ()):
        return True
    # A tracking system may add a country, as in "Declined (United States)".
    words = re.sub(r"(?<=\w) ?\([^()]*\)$", "", level)
    return usual and listed != [] and (is_missing(words) or slug(words) in _UNDISCLOSED)
