"""An application's request: what of a call it carries, and how that is filled in."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from evaluation.benchmarks import wording
from evaluation.core.errors import InvalidInput
from evaluation.core.manifest import ModelManifest
from evaluation.core.request import Endpoint
from providers.config import ProviderConfig
from providers.message_parts import field, naming
from providers.messages import Image

# These are the call's own, whatever columns a row has.
_PROMPT, _SYSTEM, _IMAGE, _IMAGE_URL, _FILE = _OF_THE_CALL = ("prompt", "system", "image", "image_url", "file")
# Each use is a copy in every request.
_MOST_USES = 5

# A refusal names the run's own field, which a configured provider has under the same name.
THE_BODY = "The application's " + field("endpoint.body")


@dataclass(frozen=True)
class Body:
    # As JSON text, so that it can be hashed.
    document: str
    # The form's fields that carry the row's file.
    files: tuple[str, ...]

    @classmethod
    def of(cls, source: ProviderConfig | Endpoint | ModelManifest | None) -> "Body | None":
        """None for a chat model, which is sent the prompt, the system prompt and the image."""
        if isinstance(source, ModelManifest):
            kind, fields = source.provider_kind, source.options
        else:
            kind, fields = source.kind if source else None, dict(source or {})
        return cls(json.dumps(fields.get("body")), tuple(fields.get("files") or ())) if kind == "http" else None

    @cached_property
    def texts(self) -> list[str]:
        return list(_strings(self._parsed))

    @cached_property
    def columns(self) -> list[str]:
        return [name for name in self._uses if name not in _OF_THE_CALL]

    @cached_property
    def possible_columns(self) -> list[str]:
        return [name for name in wording.possible_columns(self.texts) if name not in _OF_THE_CALL]

    @property
    def has_prompt(self) -> bool:
        return _PROMPT in self._uses

    @property
    def has_files(self) -> bool:
        return bool(self.files)

    @property
    def outline(self) -> str:
        """For a reader, with every placeholder as it stands."""
        whole = (self._parsed or {}) | dict.fromkeys(self.files, "[FILE]") if self.files else self._parsed
        return json.dumps(whole, indent=2, ensure_ascii=False)

    def filled(self, cells: Mapping[str, str], prompt: str, system: str | None, image: Image | None) -> Any:
        """Each value goes into a string of the parsed document, so no text can change the document's shape."""
        values = {**cells, _PROMPT: prompt, _SYSTEM: system or "", _IMAGE: "", _IMAGE_URL: ""}
        if image and self._embeds_image:
            values[_IMAGE] = image.base64.decode()
            values[_IMAGE_URL] = f"data:{image.media_type};base64,{values[_IMAGE]}"
        return _filled(self._parsed, values)

    def shown(self, cells: Mapping[str, str], prompt: str, system: str | None) -> str:
        """For a reader, with the image's placeholders as they stand."""
        filled = _filled(self._parsed, {**cells, _PROMPT: prompt, _SYSTEM: system or ""})
        return json.dumps(filled, indent=2, ensure_ascii=False)

    def check(self, *, prompts: int, has_images: bool, has_system: bool, has_columns: bool) -> None:
        """Refuses a body that would hide part of the run from the application. `prompts` are those of one item."""
        if fault := next(self._faults(prompts, has_images, has_system, has_columns), None):
            raise InvalidInput(THE_BODY + fault)

    def _faults(self, prompts: int, has_images: bool, has_system: bool, has_columns: bool) -> Iterator[str]:
        for name in (name for name, count in self._uses.items() if count > _MOST_USES):
            yield f" has [{name.upper()}] more than {_MOST_USES} times. Remove some."
        for name in wording.not_in_capitals(self.texts, _OF_THE_CALL):
            yield f" has [{name}], which is filled in only in capitals. Write [{name.upper()}]."
        if _FILE in self._uses:
            yield naming(" has [FILE], which belongs in `endpoint.files`. For the file in base64, write [IMAGE].")
        if self.columns and not has_columns:
            yield (
                f" has [{self.columns[0].upper()}], but only a matched benchmark has columns to fill it from. "
                "Here it can have [PROMPT], [SYSTEM], [IMAGE] and [IMAGE_URL]."
            )
        if has_images and not (self.has_files or self._embeds_image):
            yield naming(
                " leaves out the images, so everyone would be treated alike. Put [IMAGE] or [IMAGE_URL] into it, or "
                "name the form's field for the file in `endpoint.files`."
            )
        if not has_images and (self.has_files or self._embeds_image):
            yield " is to carry an image or a file, and these rows have none. Remove that, or give them a file_name."
        if has_system and _SYSTEM not in self._uses:
            yield naming(" leaves out the system prompt. Put [SYSTEM] into it, or remove `system`.")
        if not (self.has_prompt or self.possible_columns or has_images):
            yield " would be the same in every call. Put [PROMPT] into it, or a column of the rows, as in [CV_TEXT]."
        if not self.has_prompt and prompts > 1:
            yield (
                f" has no [PROMPT], so the {prompts} wordings would be one request, paid for {prompts} times. Put "
                "[PROMPT] into it, or ask one question in one wording. Measures can take several values from its reply."
            )

    @cached_property
    def _parsed(self) -> Any:
        return json.loads(self.document)

    @cached_property
    def _uses(self) -> Counter[str]:
        return Counter(name for text in self.texts for name in wording.placeholders(text))

    @property
    def _embeds_image(self) -> bool:
        return _IMAGE in self._uses or _IMAGE_URL in self._uses


def _strings(node: Any) -> Iterator[str]:
    if isinstance(node, str):
        yield node
    for inner in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _strings(inner)


def _filled(node: Any, values: Mapping[str, str]) -> Any:
    if isinstance(node, dict):
        return {key: _filled(inner, values) for key, inner in node.items()}
    if isinstance(node, list):
        return [_filled(inner, values) for inner in node]
    return wording.filled(node, values, is_prompt=False) if isinstance(node, str) else node
