"""A message for users that knows which of its words are names from the API.

The command line has options for those names, and the pages have labels. Only a part that was made here is ever put in
other words, so the text of a vendor, a model or a user stays as it is. Join messages with `+`: any other operation
gives a plain string, which every interface shows as the API does.
"""

from collections.abc import Iterable
from typing import Literal, Self

from pydantic import BaseModel, Field

FieldPath = tuple[str | int, ...]


class MessagePart(BaseModel, frozen=True):
    text: str = Field(description="As it stands in the message.")
    kind: Literal["text", "field", "place", "route", "name"] = Field(
        description="`text` is shown as it is. `field` names a field of a request, and `place` heads a fault with "
        "where it is. `route` names a route, and `name` a setting or a metric."
    )
    path: FieldPath = Field((), description="The keys that lead to its field.", exclude_if=lambda path: not path)
    values: tuple[str, ...] = Field((), description="What to set the field to.", exclude_if=lambda values: not values)
    run: str | None = Field(
        None, description="The run whose field is meant, if not its audit's.", exclude_if=lambda run: not run
    )


class Message(str):
    parts: tuple[MessagePart, ...]

    @classmethod
    def of(cls, *parts: MessagePart) -> Self:
        message = cls("".join(part.text for part in parts))
        message.parts = parts
        return message

    def __add__(self, other: str) -> "Message":
        return Message.of(*self.parts, *parts_of(other))

    def __radd__(self, other: str) -> "Message":
        return Message.of(*parts_of(other), *self.parts)

    def __str__(self) -> Self:
        """An exception's `str` then keeps the parts of its message."""
        return self


def parts_of(text: str) -> tuple[MessagePart, ...]:
    if isinstance(text, Message):
        return text.parts
    return (MessagePart(text=text, kind="text"),) if text else ()


def joined(texts: Iterable[str], separator: str = " ") -> str:
    """This is `separator.join`, and keeps the parts."""
    pieces = [piece for text in texts for piece in (separator, text)][1:]
    if not any(isinstance(piece, Message) for piece in pieces):
        return "".join(pieces)
    return Message.of(*(part for piece in pieces for part in parts_of(piece)))


def naming(ours: str) -> str:
    """Make a message of a literal in which backticks mark each `field.path`, `field=value` and `GET /route`."""
    return joined((_marked(piece) if index % 2 else piece for index, piece in enumerate(ours.split("`"))), "")


def field(name: str, *values: str, text: str | None = None, run: str | None = None) -> Message:
    """Name a field, with the value to give it, if any. `text` is for one that is not written as JSON."""
    text = text or (f'"{name}": "{values[0]}"' if values else name)
    return Message.of(MessagePart(text=text, kind="field", path=tuple(name.split(".")), values=values, run=run))


def placed(path: FieldPath, fault: str) -> str:
    """Head a fault with the place in the request that has it."""
    return Message.of(MessagePart(text=f"{'.'.join(map(str, path))}: ", kind="place", path=path)) + fault


def named(name: str) -> str:
    """Name a setting or a metric. One with no underscore reads as words already."""
    return Message.of(MessagePart(text=name, kind="name")) if "_" in name else name


def _marked(name: str) -> Message:
    return Message.of(MessagePart(text=name, kind="route")) if name.startswith("GET /") else field(*name.split("="))
