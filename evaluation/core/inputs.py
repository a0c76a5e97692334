"""The types that all of a caller's input is built from."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=64)]
Text = Annotated[str, Field(min_length=1, max_length=512, pattern=r"^[^\x00-\x1f\x7f]*$")]
# A dataset's own label, which planning copies into filters and gates. Only the limit on a whole item bounds it.
Level = Annotated[str, Field(min_length=1, max_length=100_000)]


def _as_levels(value: Any) -> Any:
    """One level may stand alone, and an age may be a number."""
    levels = value if isinstance(value, list) else [value]
    return [str(level) if type(level) is int else level for level in levels]


Levels = Annotated[
    list[Level],
    Field(min_length=1, max_length=1000),
    BeforeValidator(_as_levels, json_schema_input_type=list[str | int] | str | int),
]


class Strict(BaseModel):
    """Input from a caller: an unknown field is a mistake, not something to ignore."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
