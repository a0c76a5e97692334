"""Why the service refuses something. Each message names the cause and the next step."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches

_MOST_LISTED = 12


class ServiceError(Exception):
    """`valid` lists what would have been accepted, and `faults` the separate things that are wrong."""

    def __init__(self, message: str, *, valid: Iterable[str] | None = None, faults: Sequence[str] = ()) -> None:
        self.valid = None if valid is None else list(valid)
        self.faults = list(faults)
        if self.faults:
            message += f" {_listed(self.faults, ' ')}"
        if self.valid is not None:
            message += f"{'' if message.endswith(':') else ' Valid:'} {_listed(self.valid, ', ') or 'none'}."
        super().__init__(message)


class InvalidInput(ServiceError):
    pass


class NotFound(ServiceError):
    pass


class Conflict(ServiceError):
    """The request is sound, but not in the present state of what it concerns."""


class TooMany(ServiceError):
    pass


class Unavailable(ServiceError):
    """Something that the service depends on cannot be reached."""


def unknown(what: str, name: str, valid: Iterable[str], kind: type[ServiceError] = InvalidInput) -> ServiceError:
    names = list(valid)
    guess = get_close_matches(name, names, n=1)
    return kind(f"Unknown {what} {name!r}." + (f" Did you mean {guess[0]!r}?" if guess else ""), valid=names)


def unreadable(name: str, reasons: Mapping[str, str]) -> Conflict | None:
    """The refusal, if this is the name of something that is stored and cannot be read."""
    return Conflict(reasons[name]) if name in reasons else None


def _listed(entries: Sequence[str], separator: str) -> str:
    more = len(entries) - _MOST_LISTED
    return separator.join(entries[:_MOST_LISTED]) + (f" (and {more} more)" if more > 0 else "")
