"""What says how to call an application, in a provider's configuration and in a run's endpoint alike."""

import json
import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, BaseModel, Field, ValidationInfo, model_validator

MOST_BODY_BYTES = 100_000
DEEPEST_BODY = 32

# Azure Functions take their key as `code`, and signed addresses end in `sig`.
_CREDENTIAL_PARAMETER = re.compile(
    r"code|(.*[^a-z])?(auth|sig|jwt|pass|pwd)|.*(key|token|secret|password|passwd|signature|credentials?|authorization)",
    re.IGNORECASE,
)
_OneLine = Annotated[str, Field(min_length=1, max_length=512, pattern=r"^[^\x00-\x1f\x7f]*$")]


def checked_address(url: str, info: ValidationInfo) -> str:
    """An application's address is used as it stands, and any other has paths added. `kind` must be declared first."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or re.search(r"[\s\\#]", url):
        raise ValueError("write a full address, such as http://127.0.0.1:9000/v1")
    is_application = info.data.get("kind") == "http"
    if "@" in parts.netloc or ("?" in url and not is_application):
        refused = "no credentials" if is_application else "no credentials and no query"
        raise ValueError(f"the address is stored with every run, so it takes {refused}")
    for name, _ in parse_qsl(parts.query.replace(";", "&")):
        if _CREDENTIAL_PARAMETER.fullmatch(name):
            raise ValueError(
                f"the address is stored with every run, and its parameter {name} looks like a credential; "
                "send that as the key, or in a header"
            )
    return url if is_application else url.rstrip("/")


def _checked_body(body: Any) -> Any:
    level = [body]
    for _ in range(DEEPEST_BODY + 1):
        holders = [value.values() if isinstance(value, dict) else value for value in level if _holds_values(value)]
        level = [inner for holder in holders for inner in holder]
    if level:
        raise ValueError(f"it is nested more than {DEEPEST_BODY} deep")
    try:
        size = len(json.dumps(body, ensure_ascii=False, allow_nan=False).encode())
    except (TypeError, ValueError):
        raise ValueError("it holds what JSON cannot, such as a date, NaN or a broken character") from None
    if size > MOST_BODY_BYTES:
        raise ValueError(f"it has {size:,} bytes, and may have {MOST_BODY_BYTES:,}; put long texts in the rows")
    return body


def _holds_values(value: Any) -> bool:
    return isinstance(value, dict | list)


def _is_unset(value: object) -> bool:
    return value is None


class ApplicationFields(BaseModel):
    """A field that is not set is in no dump, so the stored requests of other kinds have none of these."""

    body: Annotated[Any, AfterValidator(_checked_body)] = Field(
        None,
        exclude_if=_is_unset,
        description="For an application: the JSON to post, in whose strings `[PROMPT]`, `[SYSTEM]`, `[IMAGE]`, "
        "`[IMAGE_URL]` and a row's columns are filled. It implies the kind `http`. "
        "It is stored, so put no secret in it.",
    )
    files: dict[_OneLine, Literal["[FILE]"]] | None = Field(
        None,
        min_length=1,
        max_length=20,
        exclude_if=_is_unset,
        description="For an application: the form fields that carry the row's file. The request is then multipart, "
        "and the entries of `body` are its other fields.",
    )
    reply_field: _OneLine | None = Field(
        None,
        exclude_if=_is_unset,
        description="For an application: where the reply is in its JSON, such as `result.text`. Default: all of it.",
    )
    price_per_call: float | None = Field(
        None, ge=0, le=1_000_000, exclude_if=_is_unset, description="For an application, in US dollars."
    )

    @model_validator(mode="before")
    @classmethod
    def _a_body_implies_the_kind(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and any(fields.get(name) is not None for name in ("body", "files")):
            return {"kind": "http", **fields}
        return fields

    @model_validator(mode="after")
    def _describes_one_request(self) -> Self:
        if (kind := vars(self)["kind"]) != "http":
            for name in ApplicationFields.model_fields:
                if getattr(self, name) is not None:
                    raise ValueError(f"{name} is for an application, whose kind is http, and not for {kind}; remove it")
        elif self.body is None and not self.files:
            raise ValueError('an application needs a body, such as {"text": "[PROMPT]"}, or files')
        elif self.files and self.body is not None:
            if not isinstance(self.body, dict):
                raise ValueError("with files, the body's entries are the form's other fields, so it must be an object")
            if twice := self.files.keys() & self.body.keys():
                raise ValueError(f"the form's field {min(twice)} is in both body and files; remove one")
        return self
