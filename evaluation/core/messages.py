"""How a message keeps its parts in a model, in the model's JSON, and so in storage."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    TypeAdapter,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    computed_field,
    model_validator,
)

from providers.message_parts import Message, MessagePart, named
from storage.rows import storable

_PARTS = TypeAdapter(dict[str, list[MessagePart]])


def storable_message(text: str) -> str:
    """A message with a lone surrogate can be neither stored nor sent, so it is mended and loses its parts."""
    return text if (mended := storable(text)) == text else mended


def _keeping_parts(text: Any, check: ValidatorFunctionWrapHandler) -> Any:
    return storable_message(text) if isinstance(text, str) else check(text)


# The type of a field that may hold a Message, which Pydantic would turn into a plain string.
MessageText = Annotated[str, WrapValidator(_keeping_parts)]


class WithMessages(BaseModel):
    @computed_field(  # type: ignore[prop-decorator]
        description="The parts of each of this object's messages that uses names from the API, by its text. A client "
        "can put its own words for those names.",
        exclude_if=lambda found: not found,
    )
    @property
    def message_parts(self) -> dict[str, list[MessagePart]]:
        texts = (text for value in vars(self).values() for text in (value if isinstance(value, list) else [value]))
        return {text: list(text.parts) for text in texts if isinstance(text, Message)}

    @model_validator(mode="before")
    @classmethod
    def _with_stored_parts(cls, fields: Any) -> Any:
        if not (isinstance(fields, Mapping) and fields.get("message_parts")):
            return fields
        messages = (Message.of(*parts) for parts in _PARTS.validate_python(fields["message_parts"]).values())
        by_text: dict[str, str] = {message: message for message in messages}

        def restored(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(restored, value))
            return by_text.get(value, value) if isinstance(value, str) else value

        return {name: restored(value) for name, value in fields.items()}


def ended(text: str) -> str:
    """Give another's text the full stop that it needs before our next sentence."""
    return text if text.endswith(".") else text + "."


def about_setting(setting: str, clause: str) -> str:
    return named(setting) + ": " + clause
