"""What only the auditor knows about an audit of real decisions. It is printed as theirs, and never checked."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import Field, model_validator

from evaluation.core.inputs import Strict, Text
from evaluation.core.textfiles import field_name

_MOST_FIELDS = 40
_OTHER_NAMES = {
    "auditor": ("name", "auditor_name", "independent_auditor"),
    "independence": ("independent", "auditor_independence", "auditor_independent"),
    "data_source": ("source", "source_of_data"),
    "data_period": ("period",),
    "first_used": ("first_use", "tool_first_used", "first_use_date", "date_of_first_use", "distribution_date"),
    "audit_date": ("date", "date_of_audit"),
    "response": ("response_to_findings", "findings_response"),
}
_FIELD_OF = {other: name for name, others in _OTHER_NAMES.items() for other in others}

Passage = Annotated[str, Field(max_length=20_000)]


class Statement(Strict):
    """Any other field goes into `other`, and a string alone into `text`."""

    auditor: Passage = Field("", title="Auditor")
    independence: Passage = Field("", title="Independence", description="From the employer and the tool's vendor.")
    audit_date: Passage = Field("", title="Date of the audit", description="Default: the day of the figures.")
    data_source: Passage = Field("", title="Source and explanation of the data")
    data_period: Passage = Field("", title="Period of the data")
    test_data: Passage = Field(
        "", title="Use of test data", description="If the data is not from real use: why, and how it was made."
    )
    first_used: Passage = Field("", title="Date of the tool's first use")
    exclusions: Passage = Field(
        "", title="Reason for leaving out small categories", description="For `smallest_share`."
    )
    response: Passage = Field("", title="Response to the findings")
    text: Passage = Field("", title="Statement")
    other: dict[Text, Passage] = Field({}, description="Each is printed under its own name.")

    @model_validator(mode="before")
    @classmethod
    def _as_people_write_it(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return {"text": given} if isinstance(given, str) else given
        fields: dict[str, str] = {}
        for key, text in _flattened(given):
            if text and fields.setdefault(name := _FIELD_OF.get(key, key), text) != text:
                raise ValueError(f"it gives {name} twice, once as {key}; keep one")
        if len(fields) > _MOST_FIELDS:
            raise ValueError(f"it has over {_MOST_FIELDS} fields; put long passages into text")
        other = {name: fields.pop(name) for name in list(fields) if name not in cls.model_fields.keys() - {"other"}}
        return {**fields, "other": other}


def _flattened(given: Mapping[Any, Any], within: str = "") -> Iterator[tuple[str, str]]:
    """`source` in a table `data` is `data_source`."""
    for key, value in given.items():
        name = field_name(f"{within} {key}")
        if isinstance(value, Mapping):
            yield from _flattened(value, "" if name in ("statement", "other") else name)
        else:
            yield "text" if name == "statement" else name, _as_text(value)


def _as_text(value: Any) -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, list):
        return "\n".join(map(_as_text, value))
    return "" if value is None else str(value).strip()
