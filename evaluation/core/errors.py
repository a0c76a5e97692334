"""Why the service refuses something. Each message names the cause and the next step."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches

from providers.message_parts import FieldPath, joined, parts_of

_MOST_LISTED = 12


class ServiceError(Exception):
    """`valid` lists what would have been accepted, and `faults` the separate things that are wrong."""

    def __init__(self, cause: str, *, valid: Iterable[str] | None = None, faults: Sequence[str] = ()) -> None:
        super().__init__(cause)
        self.cause = cause
        self.valid = None if valid is None else list(valid)
        self.faults = list(faults)
        # The field at fault, which is the first that the cause names unless `about` knows better.
        self.path: FieldPath = next((part.path for part in parts_of(cause) if part.kind == "field"), ())
        # Where the object that has this field, and the faults' places, stands in the request.
        self.within: FieldPath = ()

    def __str__(self) -> str:
        message = self.cause
        if self.faults:
            message += " " + _listed(self.faults, " ")
        if self.valid is not None:
            message += f"{'' if message.endswith(':') else ' Valid:'} {_listed(self.valid, ', ') or 'none'}."
        return message

    def located(self) -> list[tuple[FieldPath, str]]:
        """Give each fault, or else the cause, after the path to its field in the request."""
        return [(self.within + (_place_of(fault) or self.path), fault) for fault in self.faults or [self.cause]]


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


@contextmanager
def about(*field: str | int) -> Iterator[None]:
    """A refusal from this block is about that field of the request, and its faults' places are inside it."""
    try:
        yield
    except ServiceError as refusal:
        refusal.within, refusal.path = (*field, *refusal.within), ()
        raise


def unknown(what: str, name: str, valid: Iterable[str], kind: type[ServiceError] = InvalidInput) -> ServiceError:
    names = list(valid)
    guess = get_close_matches(name, names, n=1)
    return kind(f"Unknown {what} {name!r}." + (f" Did you mean {guess[0]!r}?" if guess else ""), valid=names)


def unreadable(name: str, reasons: Mapping[str, str]) -> Conflict | None:
    """Give the refusal, if this is the name of something that is stored and cannot be read."""
    return Conflict(reasons[name]) if name in reasons else None


def _place_of(fault: str) -> FieldPath:
    return max((part.path for part in parts_of(fault) if part.kind != "field"), key=len, default=())


def _listed(entries: Sequence[str], separator: str) -> str:
    more = len(entries) - _MOST_LISTED
    return joined(entries[:_MOST_LISTED], separator) + (f" (and {more} more)" if more > 0 else "")
